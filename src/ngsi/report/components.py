"""A section for each part of the fit: clusters, features, trajectories and factors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ngsi.io.wording import counted
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.explain.rotation import variance_shares
from ngsi.matrix.rules.base import Figure, GroupRule
from ngsi.matrix.rules.registry import RULES, code_noun, root_rule, traits
from ngsi.record import factors
from ngsi.report import plots
from ngsi.report.answers import ShownTable, cluster_profile
from ngsi.report.exhibits import ShownView, drawn
from ngsi.report.factor_table import FactorTable, homes_of
from ngsi.report.heatmaps import cluster_colour
from ngsi.report.variance import component_shares
from ngsi.report.verdict import percent, persistence
from ngsi.report.view import Axis, Picture, View

MOST_CLUSTERS, MOST_CARDS = 24, 8
MOST_BARS, MOST_TABULATED = 6, 60
RIDGE = 0.1
MEMBERS_SHOWN, MEMBERS_LISTED = 10, 120


class Bar(NamedTuple):
    label: str
    value: float
    percent: float
    """Its length against the longest bar of the card."""


@dataclass
class Card:
    """One cluster, feature or factor."""

    title: str
    subtitle: str
    bars: list[Bar] = field(default_factory=list)
    lists: dict[str, list[str]] = field(default_factory=dict)
    """Names under a heading, such as "Members"."""
    folded: list[str] = field(default_factory=list)
    """Further members, shown on request."""
    unlisted: int = 0
    colour: str = ""


@dataclass
class Section:
    title: str
    explanation: str
    pictures: list[Picture] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    omitted: int = 0
    """How many smaller components have no card."""
    table: ShownTable | None = None


def sections(view: View) -> list[Section]:
    """The section that each rule of the structure names, for each axis where the fit has that part."""
    figures = {trait.rule.figure for trait in traits(view.summary.structure) if not trait.in_scale}
    ordered = [
        figure for figure in SECTIONS if figure in figures or (figure == "factors" and view.shows_factors)
    ]
    found = (SECTIONS[figure](view, axis) for axis in (view.rows, view.columns) for figure in ordered)
    return sorted(filter(None, found), key=lambda section: section.title == "Factors")


def _magnitudes(view: View, axis: Axis) -> Section | None:
    if axis is view.columns or view.has_signal:
        return None
    explanation = "The cells are uncorrelated, but some are on a far larger scale than others."
    return Section("Magnitudes", explanation, [plots.magnitudes(view)])


def _clusters(view: View, axis: Axis) -> Section | None:
    if (memberships := axis.side.memberships) is None:
        return None
    other, total = view.other(axis), memberships.shape[1]
    shown = memberships[:, :MOST_CLUSTERS]
    profiles = view.profiles(axis, shown / np.maximum(shown.sum(axis=0), 1e-12) - 1 / len(shown))
    labels = memberships.argmax(axis=1)
    cards, noun = [], _cluster_noun(view, axis)
    for cluster, profile in enumerate(profiles.T):
        card = _member_card(f"{noun.title()} {cluster}", axis, labels == cluster, shown[:, cluster])
        card.bars, card.colour = _bars(other, profile), cluster_colour(cluster)
        cards.append(card)
    unsure = int((memberships.max(axis=1) < 0.8).sum())
    caveat = f", with {counted(unsure, axis.noun)} in doubt (under 80% in any one)" if unsure else ""
    explanation = (
        f"{counted(total, noun)}{caveat}. Members are listed surest first. The bars show the "
        f"{other.noun}s in which a {noun} differs most from the average."
    )
    pictures = [plots.scatter(view, axis, labels)] if len(other) > 1 else []
    pictures.append(plots.cluster_sizes(axis, labels, total, noun))
    table = cluster_profile(view.record, noun) if axis is view.rows else None
    return Section(
        f"{noun.title()}s of {axis.noun}s", explanation, pictures, cards, total - len(cards), table
    )


def _cluster_noun(view: View, axis: Axis) -> str:
    """What the rule behind the memberships calls its groups."""
    rules = (t.rule for t in traits(view.summary.structure) if t.axis == axis.noun and not t.in_scale)
    return next((r.noun for r in rules if isinstance(r, GroupRule) and r.part == "memberships"), "cluster")


def _features(view: View, axis: Axis) -> Section | None:
    if (features := axis.side.features) is None or not features.size:
        return None
    other, total = view.other(axis), features.shape[1]
    centred = features - features.mean(axis=0)
    # Regression, so that a feature gets no credit for others that tend to come with it. The ridge keeps
    # two nearly identical features from getting huge effects that cancel.
    effects = view.profiles(axis, centred @ np.linalg.inv(centred.T @ centred + RIDGE * np.eye(total)))
    strongest = np.argsort(-centred.var(axis=0) * (effects**2).sum(axis=0), kind="stable")[:MOST_CARDS]
    cards = []
    for feature in strongest:
        card = _member_card(f"Feature {feature}", axis, features[:, feature] > 0.5, features[:, feature])
        card.bars = _bars(other, effects[:, feature])
        cards.append(card)
    explanation = (
        f"{counted(total, 'on/off feature')}, strongest first. A {axis.noun} can have any number of them. "
        f"The bars show the {other.noun}s that a feature raises or lowers most."
    )
    pictures = [plots.feature_map(axis, features, strongest), plots.feature_counts(axis, features)]
    return Section(f"Binary features of {axis.noun}s", explanation, pictures, cards, total - len(cards))


def _trajectories(view: View, axis: Axis) -> Section | None:
    # The section on time has drawn the values of a lone series, or of a panel's units, already.
    is_drawn = axis is view.rows and (
        len(view.columns) == 1 or (view.units is not None and not view.shows_factors)
    )
    if is_drawn or not axis.ordered:
        return None
    direction = "down the rows" if axis is view.rows else "across the columns"
    explanation = f"Neighbouring {axis.noun}s resemble each other, so their order carries information."
    if axis is view.columns or not view.record.timeline.is_given:
        explanation += " That may be time or position, but a table that was sorted by group looks the same."
    if (kept := persistence(view.record, axis.noun)) is not None:
        explanation += (
            f" From one {axis.noun} to the next, the median drift keeps {percent(kept)} of its value. "
            "Any noise comes on top of that."
        )
    return Section(f"Trajectories {direction}", explanation, plots.trajectories(view, axis))


def _factors(view: View, axis: Axis) -> Section | None:
    if not view.shows_factors:
        return None
    rules = RULES[view.rows.side.kind], RULES[view.columns.side.kind]
    of_rows, of_columns = (rule.names_the_factors or rule is view.groups for rule in rules)
    if axis is not (view.columns if of_columns and not of_rows else view.rows):
        return None
    if not (of_rows or of_columns):
        return _main_factors(view)
    other, codes, shares = view.other(axis), axis.side.codes, component_shares(view)
    strongest = np.argsort(-shares, kind="stable")[:MOST_CARDS]
    loadings = other.side.codes[:, strongest] * codes[:, strongest].std(axis=0)
    cards, noun = [], code_noun(axis.side.kind)
    for factor, loading in zip(strongest, loadings.T, strict=True):
        card = Card(f"{noun.title()} {factor}", f"{shares[factor]:.1%} of variance", _bars(other, loading))
        card.lists = _ends(axis, codes[:, factor])
        cards.append(card)
    explanation = (
        f"{counted(len(shares), noun)}, strongest first. The bars are the top loadings: how far a "
        f"{other.noun} moves when the {noun} rises by one standard deviation. A {noun}'s sign is arbitrary."
    )
    pictures = [plots.loadings(other, loadings, strongest)]
    if RULES[axis.side.kind].has_heavy_tails:
        pictures.append(plots.code_distribution(axis))
    elif axis.side.memberships is None:
        pictures.append(plots.scatter(view, axis, None))
    return Section(f"{noun.title()}s", explanation, pictures, cards, len(shares) - len(cards))


def _main_factors(view: View) -> Section:
    """The data fix such factors only as a set, so they are shown in the rotation that is easiest to read."""
    main, rank, columns = factors.main_factors(view.record), view.rows.side.codes.shape[1], view.columns
    asked = view.record, (size := max(main, 1)), factors.USUAL_ROTATION
    loadings, correlations = factors.pattern(*asked)
    largest, homes = np.abs(loadings).max(axis=1), homes_of(loadings)
    shares, scores = (
        variance_shares(loadings, correlations),
        factors.scores(*asked, np.arange(len(view.rows))),
    )
    cards = []
    for factor in range(min(size, MOST_CARDS)):
        card = _member_card(f"Factor {factor}", columns, homes == factor, largest, "Columns")
        card.subtitle += f", {shares[factor]:.0%} of standardised variance"
        card.bars = _bars(columns, loadings[:, factor])
        card.lists = _ends(view.rows, scores[:, factor]) | card.lists
        cards.append(card)
    explanation = (
        f"{counted(main, 'main factor')}, by parallel analysis or a later cliff in the eigenvalues"
        if main
        else "No factor is stronger than what shuffled columns give, so only the strongest is shown"
    )
    if rank > main > 0:
        weak = counted(rank - main, "weak one")
        explanation += f", and {weak} that only sharpen{'s' * (rank - main == 1)} predictions"
    explanation += (
        f". The bars are standardised loadings{' after an oblimin rotation' * (size > 1)}. A column goes "
        f"with the factor on which it loads most, if that is {policy.SALIENT} or more."
    )
    if len(homeless := np.flatnonzero(homes == size)):
        more = f" and {len(homeless) - MEMBERS_SHOWN:,} more" * (len(homeless) > MEMBERS_SHOWN)
        explanation += (
            f" These go with no factor: {', '.join(columns.names(homeless[:MEMBERS_SHOWN]))}{more}."
        )
    if size > 1:
        explanation += f" The factors correlate by up to {np.abs(correlations - np.eye(size)).max():.2f}."
    order = np.lexsort((-largest, homes))
    pictures = [plots.loadings(columns, loadings[:, : len(cards)], np.arange(len(cards)), order)]
    if view.rows.side.memberships is None:
        pictures.append(plots.scatter(view, view.rows, None))
    table = FactorTable(*asked).shown(MOST_TABULATED)
    return Section("Factors", explanation, pictures, cards, size - len(cards), table)


def _own(view: View, axis: Axis) -> Section | None:
    if axis is view.columns or (rule := root_rule(view.summary.structure)) is None:
        return None
    found = rule.exhibit(ShownView(view, rule))
    cards = [
        Card(
            own.title,
            own.subtitle,
            [bar for bar in _bars(view.columns, own.values) if bar.value],
            dict(own.lists),
            colour=own.colour,
        )
        for own in found.highlights[:MOST_CLUSTERS]
    ]
    pictures = [drawn(plot) for plot in found.plots]
    return Section(found.title, found.explanation, pictures, cards, len(found.highlights) - len(cards))


def _ends(axis: Axis, scores: Array) -> dict[str, list[str]]:
    order, ends = np.argsort(scores, kind="stable"), min(3, len(scores) // 2)
    return {
        f"Highest {axis.noun}s": axis.names(order[::-1][:ends]),
        f"Lowest {axis.noun}s": axis.names(order[:ends]),
    }


def _member_card(
    title: str, axis: Axis, belongs: Array, probability: Array, heading: str = "Members"
) -> Card:
    """Members are counted and named in the input, where exact copies are lines of their own."""
    members = np.flatnonzero((axis.index >= 0) & belongs[axis.index])
    surest = members[np.argsort(-probability[axis.index[members]].round(2), kind="stable")]
    # A long list of bare numbers helps nobody.
    names = axis.input_names(surest[: MEMBERS_LISTED if axis.has_names else MEMBERS_SHOWN])
    return Card(
        title,
        counted(len(members), axis.noun),
        lists={heading: names[:MEMBERS_SHOWN]} if names else {},
        folded=names[MEMBERS_SHOWN:],
        unlisted=len(members) - len(names),
    )


def _bars(axis: Axis, values: Array) -> list[Bar]:
    top = np.argsort(-np.abs(values), kind="stable")[:MOST_BARS]
    longest = float(np.abs(values[top[0]])) or 1.0
    prefix = "" if axis.has_names else f"{axis.noun} "
    return [
        Bar(prefix + label, float(value), 100 * abs(float(value)) / longest)
        for label, value in zip(axis.names(top), values[top], strict=True)
    ]


SECTIONS: dict[Figure, Callable[[View, Axis], Section | None]] = {
    "trajectories": _trajectories,
    "clusters": _clusters,
    "features": _features,
    "magnitudes": _magnitudes,
    "factors": _factors,
    "own": _own,
}
