"""Holds the pick to the groups that stand apart.

A held-out score cannot tell groups from a tiling, since many round clusters follow any shape. So once the
search has stalled, the rows are asked directly, and the search goes on among the structures that agree.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure, head
from ngsi.matrix.groups import claims
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import LOW_RANK, group_rule, has_factors, ordered_axes, parse
from ngsi.matrix.select.trials import Demand, Trials

PLAIN_CLUSTERINGS = (parse("MG+G"), parse("(MG+G)G+G"))


def clusters_rows(structure: Structure) -> bool:
    return row_source(structure) == row_source(PLAIN_CLUSTERINGS[0]) and "row" not in ordered_axes(structure)


def _leaves_rows_whole(structure: Structure) -> bool:
    return group_rule(row_source(structure)) is None or "row" in ordered_axes(structure)


GROUPED = Demand(clusters_rows, "it misses the groups of rows that stand apart", instead=PLAIN_CLUSTERINGS)
UNGROUPED = Demand(_leaves_rows_whole, "it only divides up a continuum: no groups of rows stand apart")
COLUMNS_UNGROUPED = Demand(
    lambda structure: _leaves_rows_whole(structure.T), "it only divides up a continuum of columns"
)


def hold_to(trials: Trials, demand: Demand | None, depth: int) -> bool:
    """Strike out what disagrees with a demand, and say whether that was the pick."""
    if demand is None:
        return False
    picked = trials.pick()
    plain = [s for s in (LOW_RANK, *demand.instead) if demand.allows(s) and s.depth <= depth]
    trials.finish(plain)
    if demand.instead and not any(trials.is_sound(trials.all[structure]) for structure in plain):
        return False
    trials.insist(demand)
    return trials.pick() is not picked


def try_classes(trials: Trials, finder: GroupFinder) -> bool:
    """Let latent classes rival the features of a table of answers, and say whether the pick changed.

    Any feature of such a table lies at a valley, so nothing later would question it.
    """
    picked = trials.pick()
    if finder.holds_answers and not (_leaves_rows_whole(picked.structure) or clusters_rows(picked.structure)):
        trials.tried(PLAIN_CLUSTERINGS[0])
    return trials.pick() is not picked


def column_demand(trials: Trials) -> Demand | None:
    """One that the pick fails, if its clusters of columns only tile their loadings."""
    structure, engine = trials.pick().structure, trials.engine
    # Beside groups of rows there are few directions, however real the columns' clusters are.
    if not clusters_rows(structure.T) or group_rule(row_source(structure)):
        return None
    model, spectrum = engine.fit(structure), engine.spectrum
    assert isinstance(model, Factorisation)
    memberships = model.right.parts(model.loadings)["memberships"]
    if spectrum.is_faint or not claims.columns_are_tiled(
        spectrum.points(True)[0], spectrum.rank, memberships
    ):
        return None
    return COLUMNS_UNGROUPED


def row_demand(trials: Trials, finder: GroupFinder) -> Demand | None:
    """What the rows' groups ask of the pick, or None where it needs no correction."""
    picked = _Pick(trials, finder)
    with np.errstate(all="ignore"):
        if not picked.can_be_judged() or picked.stands():
            return None
        if picked.misses_groups():
            return GROUPED if picked.is_wide else replace(GROUPED, luck=policy.TILING_LUCK)
        if not picked.parts or picked.has_blurred_clusters():
            return None
    # Groups that only those of the other axis bring out from under the noise show no valleys.
    return replace(
        UNGROUPED, allows=lambda other: UNGROUPED.allows(other) or trials.engine.starts_afresh(other)
    )


class _Pick:
    """The picked structure's claim about the rows, as fitted to the first fold."""

    def __init__(self, trials: Trials, finder: GroupFinder) -> None:
        self.trials, self.finder, self.engine = trials, finder, trials.engine
        self.trial = trials.pick()
        self.structure = self.trial.structure
        self.parts = self._parts_of(self.structure)
        folds = trials.problem.folds
        self.rows = folds.rows[folds.row_folds != 0]
        self.is_wide = finder.prepared.values.shape[1] >= policy.NARROW

    def _parts_of(self, structure: Structure) -> dict[str, Array]:
        """The memberships or features of the fold's rows."""
        if _leaves_rows_whole(structure):
            return {}
        model = self.engine.fit(structure)
        return model.left.parts(model.codes) if isinstance(model, Factorisation) else {}

    def can_be_judged(self) -> bool:
        trials, structure = self.trials, self.structure
        if self.trial is trials.root or "row" in ordered_axes(structure):
            return False
        # Heavy tails can outscore the groups whose noise they are, but only related columns hold groups.
        if not has_factors(structure) and (LOW_RANK not in trials.all or trials.all[LOW_RANK].weakness):
            return False
        faint = self.engine.block.observation is None and self.engine.spectrum.is_faint
        return not (faint or self.engine.starts_afresh(structure))

    def stands(self) -> bool:
        if "memberships" in self.parts:
            return claims.clusters_are_real(self.finder, self.rows, self.parts["memberships"])
        if "features" in self.parts:
            return self._features_are_real(self.parts["features"])
        # A chain, or codes of another kind, claim no groups and tile nothing.
        return bool(ordered_axes(self.structure)) or not _leaves_rows_whole(self.structure)

    def misses_groups(self) -> bool:
        apart = (self.parts or self.finder.can_be_cut()) and self.finder.groups.apart
        return apart or self._classes_do_as_well()

    def has_blurred_clusters(self) -> bool:
        """Whether noise alone may be what fills the valleys between them."""
        memberships = self.parts.get("memberships")
        if memberships is None or not self._each_has_a_direction(memberships.shape[1]):
            return False
        at_the_root = LOW_RANK not in (head(self.structure), head(self.structure.children[-1]))
        return at_the_root or claims.clusters_are_blurred(self.finder, self.rows, memberships)

    def _each_has_a_direction(self, size: int) -> bool:
        """Whether a wide table has about a direction for each of so many groups. Tiles need several each."""
        wide = self.engine.block.shape[1] >= policy.NARROW
        return wide and size <= 1 + policy.GROUPS_A_DIRECTION * self.engine.spectrum.rank

    def _features_are_real(self, features: Array) -> bool:
        if claims.only_number_clusters(features):
            return False
        if (parting := claims.share_at_a_valley(self.finder, self.rows, features)) >= policy.MOSTLY:
            return True
        if not self.is_wide or (head(self.structure) == LOW_RANK and parting < 0.5):
            return False
        # Noise may hide their valleys. Had they tiled anything, clustered factors would do better.
        trials = self.trials
        rival = trials.tried(PLAIN_CLUSTERINGS[1])
        if not rival.usable or trials.beats(self.trial, rival):
            return True
        return trials.gain(self.trial, rival).value > 0 and self._each_has_a_direction(features.shape[1])

    def _classes_do_as_well(self) -> bool:
        """Whether crisp latent classes predict a table of answers no worse than the pick."""
        trials, finder = self.trials, self.finder
        if not finder.holds_answers:
            return False
        # Slices of a single factor predict as well as it does, and are sure of their members too.
        on_a_line = self.engine.spectrum.rank == 1
        if on_a_line and not claims.totals_have_two_humps(finder):
            return False
        classes = trials.tried(PLAIN_CLUSTERINGS[0])
        if classes not in trials.finished() or not trials.is_sound(classes):
            return False
        if on_a_line:
            return not trials.gain(self.trial, classes).exceeds(policy.CLEAR)
        own, other = (trials.gain(trial, trials.root).value for trial in (classes, self.trial))
        if own < policy.CLASSES_OF_THE_GAIN * other or trials.beats(self.trial, classes):
            return False
        return claims.are_latent_classes(finder, self._parts_of(classes.structure)["memberships"])
