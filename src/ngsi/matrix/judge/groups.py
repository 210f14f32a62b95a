"""Holds the pick to the groups that stand apart.

A held-out score cannot tell groups from a tiling, since many round clusters follow any shape.
"""

from __future__ import annotations

from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import Structure, head
from ngsi.matrix.judge import separation
from ngsi.matrix.judge.ranking import CLEAR, Ranking, readings
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.rules.grouping import (
    CLUSTERED_FACTORS,
    CLUSTERS,
    PLAIN_CLUSTERINGS,
    clusters_rows,
    leaves_rows_whole,
)
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import LOW_RANK, group_rule, has_factors, ordered_axes

GROUPS_A_DIRECTION, TILES_A_DIRECTION = 1.2, 2.0
"""Real groups bring about a direction each, though noise may hide a few. A tiling needs several for each."""

CLASSES_OF_THE_GAIN = 0.95
"""What crisp classes must keep of the factors' gain to be preferred. Slices of a factor keep less."""


def check_classes(ranking: Ranking) -> None:
    """Any feature of a table of answers lies at a dip, so only latent classes can question it."""
    structure = ranking.pick().structure
    has_features = not (leaves_rows_whole(structure) or clusters_rows(structure))
    if has_features and ranking.table["tests_groups"] and separation.holds_answers(ranking.table):
        ranking.scored(CLUSTERS)


def check_row_groups(ranking: Ranking) -> None:
    picked, eligible = ranking.pick(), ranking.eligible()
    whole = [trial for trial in eligible if leaves_rows_whole(trial.structure)]
    # Groups that are not picked still decide, if they alone beat a simpler structure than the pick.
    if picked in whole and ranking.pick(whole) is not picked:
        _hold_to_groups(ranking, ranking.pick([trial for trial in eligible if trial not in whole]))
    if ranking.pick() is picked:
        _hold_to_groups(ranking, picked)


def _hold_to_groups(ranking: Ranking, trial: Trial) -> None:
    claim = _RowClaim(ranking, trial)
    if not claim.can_be_tested() or claim.stands():
        return
    if claim.misses_groups():
        forms = [structure for structure in PLAIN_CLUSTERINGS if structure.depth <= ranking.table["depth"]]
        # Clusterings that fell behind another clustering stay behind it.
        is_clustering = claim.part == "memberships"
        plain = [trial, *map(ranking.scored, forms)] if is_clustering else ranking.scored_in_full(*forms)
        if any(map(ranking.is_sound, plain)):
            ranking.impose("row groups" if claim.is_wide else "row groups in few columns")
    elif claim.part and not claim.has_overlapping_clusters():
        ranking.scored_in_full(LOW_RANK)
        ranking.impose("no row groups")


def check_column_groups(ranking: Ranking) -> None:
    """They only tile their loadings if they far outnumber the directions, and many show no dip."""
    picked, table = ranking.pick(), ranking.table
    # Beside groups of rows there are few directions, however real the columns' clusters are.
    if not clusters_rows(picked.structure.T) or group_rule(row_source(picked.structure)):
        return
    own = readings(picked, "column_")
    if table["below_detection"] or len(own["cluster_sizes"]) <= TILES_A_DIRECTION * (table["rank"] + 1):
        return
    if own["groups_at_sure_deep_dips"] < policy.MOSTLY * sum(map(bool, own["cluster_sizes"])):
        ranking.scored_in_full(LOW_RANK)
        ranking.impose("no column groups")


class _RowClaim:
    """What a candidate says of the rows: that they form clusters, that they have features, or neither."""

    def __init__(self, ranking: Ranking, trial: Trial) -> None:
        self.ranking, self.table, self.trial = ranking, ranking.table, trial
        self.structure, self.own = self.trial.structure, readings(self.trial)
        self.is_wide = self.table["columns"] >= policy.NARROW

    @property
    def part(self) -> str:
        if leaves_rows_whole(self.structure):
            return ""
        return "memberships" if self.own["cluster_sizes"] else "features" if self.own["features"] else ""

    def can_be_tested(self) -> bool:
        ranking, structure = self.ranking, self.structure
        if self.trial is ranking.root or "row" in ordered_axes(structure) or not self.table["tests_groups"]:
            return False
        # Heavy tails can outscore the groups whose noise they are, but only related columns hold groups.
        factors = ranking.candidates.get(LOW_RANK)
        if not has_factors(structure) and (factors is None or ranking.objection(factors)):
            return False
        return not (self.own["cold_start"] or (not self.table["typed"] and self.table["below_detection"]))

    def stands(self) -> bool:
        if self.part == "memberships":
            return separation.clusters_are_real(self.own, self.table)
        if self.part == "features":
            return self._features_are_real()
        # A chain, or codes of another kind, claim no groups and tile nothing.
        return bool(ordered_axes(self.structure)) or group_rule(row_source(self.structure)) is not None

    def misses_groups(self) -> bool:
        # The gain of a few clusters is far quicker to measure than the dips.
        hopeful = self.part or self.table["gain_of_three_clusters"] > 0
        return (hopeful and separation.groups_stand_apart(self.table)) or self._classes_do_as_well()

    def has_overlapping_clusters(self) -> bool:
        """Whether noise alone may be what fills the dips between them."""
        if self.part != "memberships" or not self._each_has_a_direction(len(self.own["cluster_sizes"])):
            return False
        return _is_at_the_root(self.structure) or separation.clusters_only_overlap(self.own)

    def _each_has_a_direction(self, size: int) -> bool:
        """Whether a wide table has about a direction for each of so many groups. Tiles need several each."""
        wide = self.table["training_columns"] >= policy.NARROW
        return bool(wide and size <= 1 + GROUPS_A_DIRECTION * self.table["rank"])

    def _features_are_real(self) -> bool:
        # With no more patterns than that, as many clusters would say the same.
        if self.own["common_patterns"] <= self.own["features"] + 1:
            return False
        if (parting := self.own["share_of_features_at_dips"]) >= policy.MOSTLY:
            return True
        if not self.is_wide or (head(self.structure) == LOW_RANK and parting < 0.5):
            return False
        # Noise may hide their dips. Had they tiled anything, clustered factors would do better.
        other = self.ranking.scored(CLUSTERED_FACTORS)
        if not other.usable or self.ranking.beats(self.trial, other):
            return True
        return self.trial.gain_over(other).value > 0 and self._each_has_a_direction(self.own["features"])

    def _classes_do_as_well(self) -> bool:
        """Whether crisp latent classes predict a table of answers no worse than the pick."""
        ranking, table = self.ranking, self.table
        if not separation.holds_answers(table):
            return False
        # Slices of a single factor predict as well as it does, and are sure of their members too.
        on_a_line = table["rank"] == 1
        if on_a_line and not table["modes_of_the_total"] > 1:
            return False
        classes = ranking.scored(CLUSTERS)
        if not (ranking.is_finished(classes) and ranking.is_sound(classes)):
            return False
        if on_a_line:
            return not self.trial.gain_over(classes).exceeds(CLEAR)
        own, other = (trial.gain_over(ranking.root).value for trial in (classes, self.trial))
        if own < CLASSES_OF_THE_GAIN * other or ranking.beats(self.trial, classes):
            return False
        return separation.are_latent_classes(readings(classes), table)


def _is_at_the_root(structure: Structure) -> bool:
    return LOW_RANK not in (head(structure), head(structure.children[-1]))
