"""Excludes structures that merely trace each column's own histogram, and tie no columns together.

In a narrow table, one cluster or feature for each part of a column's histogram is affordable, and in a
sparse one, a factor for a few cells.
"""

from __future__ import annotations

from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import G, Product, Structure, head
from ngsi.matrix.judge.ranking import Ranking, readings
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.rules.registry import LOW_RANK, has_factors, ordered_axes, traits

REASON = "it does as well when each column is shuffled alone"

SPIKY_SHARE = 0.03
"""With this share of its columns mostly at one value, a table can be traced however wide it is."""

TRACED_SHARE = 0.7
"""A pick that keeps this share of its gain when each column is shuffled alone only traces histograms."""

BIMODAL = 0.8
"""The share of a column's variance that one cut must explain for it to hold groups. A flat one gives 0.75."""


def baseline_of(structure: Structure) -> Structure:
    """What its gain is measured against. For a pattern in the magnitudes, the heavy tails that it refines."""
    return G if has_factors(structure) else head(structure)


def check_margins(ranking: Ranking) -> None:
    """Where a column is bimodal, its groups are real, and earn only a note."""
    picked, table = ranking.pick(), ranking.table
    ranking.notes.pop("margins", None)

    def suspect(structure: Structure) -> bool:
        elaborate = (has_factors(structure) or structure.depth > 1) and not ordered_axes(structure)
        return _traces_histograms(structure) or (elaborate and table["spiky_share"] > SPIKY_SHARE)

    if not suspect(picked.structure) or (
        table["columns"] >= policy.NARROW and table["spiky_share"] <= SPIKY_SHARE
    ):
        return
    baseline = ranking.candidates.get(baseline_of(picked.structure), ranking.root)
    factors = ranking.candidates.get(LOW_RANK)
    unrelated = factors is not None and factors.usable and not factors.gain_over(ranking.root).exceeds(1)

    def explained(trial: Trial) -> bool:
        # A refit finds more or fewer levels by chance, so uncorrelated columns need no more proof.
        if unrelated and table["best_cut_share"] <= BIMODAL:
            return True
        return bool(readings(picked)["shuffled_gain"] > TRACED_SHARE * trial.gain_over(baseline).value)

    if not explained(picked):
        return
    if table["best_cut_share"] > BIMODAL:
        ranking.notes["margins"] = (
            f"{picked.structure} mostly describes the shapes of single columns: {REASON}."
        )
        return
    trials = ranking.candidates.values()
    ranking.exclusions |= {
        t.structure: REASON for t in trials if t.usable and suspect(t.structure) and explained(t)
    }
    # Plain alternatives may have been dropped early for falling behind what is now excluded.
    ranking.scored_in_full(
        *(t.structure for t in trials if _is_plain(t.structure) and not ranking.objection(t))
    )


def _traces_histograms(structure: Structure) -> bool:
    return isinstance(structure, Product) and any(
        t.rule.claims and not t.rule.needs_order for t in traits(structure)
    )


def _is_plain(structure: Structure) -> bool:
    return structure == LOW_RANK or (structure.depth == 1 and bool(ordered_axes(structure)))
