"""Holds the pick to the groups that stand apart.

A held-out score cannot tell groups from a tiling, since many round clusters follow any shape. So once the
search has stalled, the rows are asked directly, and the search goes on among the structures that agree.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.grammar.structure import Structure, head
from ngsi.matrix.groups import claims
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.outcome import Summary
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import LOW_RANK, group_rule, has_factors, ordered_axes, parse
from ngsi.matrix.select.trials import Demand, Trial, Trials

PLAIN_CLUSTERINGS = (parse("MG+G"), parse("(MG+G)G+G"))


def clusters_rows(structure: Structure) -> bool:
    return row_source(structure) == row_source(PLAIN_CLUSTERINGS[0]) and "row" not in ordered_axes(structure)


def _leaves_rows_whole(structure: Structure) -> bool:
    return group_rule(row_source(structure)) is None or "row" in ordered_axes(structure)


GROUPED = Demand(clusters_rows, "it misses the groups of rows that stand apart")
UNGROUPED = Demand(_leaves_rows_whole, "it only divides up a continuum: no groups of rows stand apart")
COLUMNS_UNGROUPED = Demand(
    lambda structure: _leaves_rows_whole(structure.T), "it only divides up a continuum of columns"
)


def hold_to_groups(trials: Trials, finder: GroupFinder, depth: int) -> bool:
    """Strike out what disagrees with the rows' groups, and say whether that was the pick."""
    picked = trials.pick()
    with np.errstate(all="ignore"):
        demand = _demand(trials, picked, finder)
    if demand is None:
        return False
    plain = [s for s in (LOW_RANK, *PLAIN_CLUSTERINGS) if demand.allows(s) and s.depth <= depth]
    trials.finish(plain)
    if demand is GROUPED and not any(_is_sound(trials, trials.all[structure]) for structure in plain):
        return False
    narrow = finder.prepared.values.shape[1] < policy.NARROW
    trials.insist(replace(demand, luck=policy.TILING_LUCK) if demand is GROUPED and narrow else demand)
    return trials.pick() is not picked


def hold_to_column_groups(trials: Trials) -> bool:
    """Strike out clusters of columns that only tile their loadings, and say whether the pick had such."""
    structure, engine = trials.pick().structure, trials.workers.problem.engine(0)[0]
    # Beside groups of rows there are few directions, however real the columns' clusters are.
    if not clusters_rows(structure.T) or group_rule(row_source(structure)):
        return False
    model = engine.fit(structure)
    assert isinstance(model, Factorisation)
    memberships, spectrum = model.right.parts(model.loadings)["memberships"], engine.spectrum
    if spectrum.is_faint or not claims.columns_are_tiled(
        spectrum.points(True)[0], spectrum.rank, memberships
    ):
        return False
    trials.finish([LOW_RANK])
    trials.insist(COLUMNS_UNGROUPED)
    return True


def _is_sound(trials: Trials, trial: Trial) -> bool:
    return trial.usable and not trial.weakness and trials.beats(trial, trials.root)


def _demand(trials: Trials, picked: Trial, finder: GroupFinder) -> Demand | None:
    """None where the pick needs no correction."""
    structure = picked.structure
    if picked is trials.root or "row" in ordered_axes(structure):
        return None
    # Heavy tails can outscore the groups whose noise they are, but only related columns hold groups.
    if not has_factors(structure) and (LOW_RANK not in trials.all or trials.all[LOW_RANK].weakness):
        return None
    engine = trials.workers.problem.engine(0)[0]
    if engine.block.observation is None and engine.spectrum.is_faint:
        return None
    rows, parts = _row_parts(trials, structure)
    memberships, features = parts.get("memberships"), parts.get("features")
    at_the_root = LOW_RANK not in (head(structure), head(structure.children[-1]))
    if memberships is not None and claims.clusters_are_real(finder, rows, memberships):
        return None
    if features is not None and _features_are_real(trials, picked, finder, rows, features):
        return None
    # Codes of another kind claim no groups, and tile nothing.
    if memberships is None and features is None and (ordered_axes(structure) or len(rows)):
        return None
    if ((len(rows) or finder.can_be_cut()) and finder.groups.apart) or _classes_do_as_well(
        trials, picked, finder
    ):
        return GROUPED
    blurred = (
        memberships is not None
        and _each_has_a_direction(trials, memberships.shape[1])
        and (at_the_root or claims.clusters_are_blurred(finder, rows, memberships))
    )
    return None if blurred or not len(rows) else UNGROUPED


def _each_has_a_direction(trials: Trials, size: int) -> bool:
    """Whether a wide table has about a direction for each of so many groups. A tiling needs several each."""
    engine = trials.workers.problem.engine(0)[0]
    return (
        engine.block.shape[1] >= policy.NARROW
        and size <= 1 + policy.GROUPS_A_DIRECTION * engine.spectrum.rank
    )


def _features_are_real(
    trials: Trials, picked: Trial, finder: GroupFinder, rows: Array, features: Array
) -> bool:
    if claims.only_number_clusters(features):
        return False
    if (parting := claims.share_at_a_valley(finder, rows, features)) >= policy.MOSTLY:
        return True
    nested = head(picked.structure) == LOW_RANK
    if finder.prepared.values.shape[1] < policy.NARROW or (nested and parting < 0.5):
        return False
    # Noise may hide their valleys. Had they tiled anything, clustered factors would do better.
    rival = trials.tried(PLAIN_CLUSTERINGS[1])
    if not rival.usable or trials.beats(picked, rival):
        return True
    return trials.gain(picked, rival).value > 0 and _each_has_a_direction(trials, features.shape[1])


def _classes_do_as_well(trials: Trials, picked: Trial, finder: GroupFinder) -> bool:
    """Whether crisp latent classes predict a table of answers no worse than the pick."""
    if not finder.holds_answers:
        return False
    # Slices of a single factor predict as well as it does, and are sure of their members too.
    on_a_line = trials.workers.problem.engine(0)[0].spectrum.rank == 1
    if on_a_line and not claims.totals_have_two_humps(finder):
        return False
    classes = trials.tried(PLAIN_CLUSTERINGS[0])
    if classes not in trials.finished() or not _is_sound(trials, classes):
        return False
    if on_a_line:
        return not trials.gain(picked, classes).exceeds(policy.CLEAR)
    own, other = (trials.gain(trial, trials.root).value for trial in (classes, picked))
    if own < policy.CLASSES_OF_THE_GAIN * other or trials.beats(picked, classes):
        return False
    parts = _row_parts(trials, classes.structure)[1]
    return any(claims.are_latent_classes(finder, memberships) for memberships in parts.values())


def _row_parts(trials: Trials, structure: Structure) -> tuple[Array, dict[str, Array]]:
    """The first fold's training rows, and their memberships or features."""
    if _leaves_rows_whole(structure):
        return np.zeros(0, int), {}
    try:
        model = trials.workers.problem.engine(0)[0].fit(structure)
    except NUMERICAL_FAILURES:
        model = None
    if not isinstance(model, Factorisation):
        return np.zeros(0, int), {}
    folds = trials.workers.problem.folds
    return folds.rows[folds.row_folds != 0], model.left.parts(model.codes)


@dataclass(frozen=True)
class Regrouping:
    """Groups that are reported in place of a fit's own, finer clusters."""

    finder: GroupFinder
    mean_codes: Array
    """Of each group's rows."""

    def memberships(self, values: Array, observation: Observation | None) -> Array:
        """Of further prepared rows."""
        return self.finder.groups.memberships(self.finder.new_cloud(values, observation))


def regrouped(summary: Summary, finder: GroupFinder) -> tuple[Summary, Regrouping | None]:
    """With the groups that stand apart as its row clusters. Its codes, and so its signal, are kept."""
    own = summary.rows.memberships
    if own is None or not clusters_rows(summary.structure):
        return summary, None
    with np.errstate(all="ignore"):
        if claims.clusters_are_real(finder, finder.rows, own[finder.rows]) or not finder.groups.apart:
            return summary, None
        memberships = finder.memberships(finder.groups)
    mean_codes = (memberships / memberships.sum(axis=0)).T @ summary.rows.codes
    rows, sizes = replace(summary.rows, memberships=memberships), {"row_clusters": memberships.shape[1]}
    return replace(summary, rows=rows, sizes=summary.sizes | sizes), Regrouping(finder, mean_codes)
