"""Where round clusters only tile the groups, a fit that gives each group a shape takes their place."""

from __future__ import annotations

from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS
from ngsi.matrix.grammar.structure import G, Product, Structure
from ngsi.matrix.judge import separation
from ngsi.matrix.judge.confidence import OTHER_COUNTS
from ngsi.matrix.judge.ranking import CLEAR_AMONG_EQUALS, Ranking, readings
from ngsi.matrix.judge.readings import Unmeasured
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import SHAPED_SCORE, Want
from ngsi.matrix.rules.grouping import CLUSTERS, clusters_rows
from ngsi.matrix.rules.registry import has_factors

TILES = "its round clusters only tile the groups of rows"
NO_GROUPS = "no groups stand apart"
"""The note on rows that must be divided all the same."""
TOO_MANY = "a fit of that many round clusters leaves some empty"
"""The note on rows that must be divided into more clusters than they show."""


def shaped_form(structure: Structure) -> Structure:
    """The nearest that can have shapes. They are inner noise, so ``M(GX+G)+G`` needs ``(MG+G)X+G``."""
    left, right = structure.children
    if isinstance(left, Product):
        return Product(CLUSTERS, right)
    if has_factors(right) and right.children[0] == G:
        return Product(CLUSTERS, right.children[1])
    return CLUSTERS


def with_shapes(ranking: Ranking, picked: Trial) -> Trial:
    """The pick, or the shaped fit that is to be reported instead."""
    structure, table = picked.structure, ranking.table
    if not (clusters_rows(structure) and has_factors(structure) and table["tests_groups"]):
        return picked
    given, forms = picked.diagnostics.get("given"), [shaped_form(structure)]
    if given and (forms != [structure] or table["clusters_asked"] == 1):
        return picked
    if table["must_divide"] and not _has_groups(ranking, picked):
        ranking.notes["shapes"] = NO_GROUPS
    if table["clusters_asked"]:
        return _with_as_many_as_asked(ranking, picked, forms)
    # The rows alone cannot show what was found with the help of the columns' groups.
    if (clusters_rows(structure.T) and table["low_signal_to_noise"]) or _are_real(ranking, picked):
        return picked
    if not ((apart := separation.groups_stand_apart(table)) or table["must_divide"]):
        return picked
    # Factors that were fitted without the groups can miss the direction that parts them.
    if not given and table["columns"] <= MOST_DIMENSIONS:
        forms = list(dict.fromkeys([CLUSTERS, *forms]))
    count = table["separated_groups" if apart else "coarse_groups"]
    shaped = _scored(ranking, forms, count)
    # As many round clusters as there are groups tile nothing, however much they overlap.
    if not shaped or (not _any_leads(shaped, picked) and _always_has(picked, count)):
        return picked
    if not given:
        # The level of the verdict needs them, and once the search is over nothing can measure them.
        for name in OTHER_COUNTS:
            table.require(name)
        ranking.impose("row groups")
    kept = [trial.structure for trial in shaped]
    ranking.exclusions = {s: why for s, why in ranking.exclusions.items() if s not in kept} | {
        trial.structure: TILES
        for trial in ranking.candidates.values()
        if clusters_rows(trial.structure) and trial.structure not in kept and not ranking.objection(trial)
    }
    return ranking.pick(shaped)


def _with_as_many_as_asked(ranking: Ranking, picked: Trial, forms: list[Structure]) -> Trial:
    """Neither kind can then gain by tiling, so the score decides, unless the round clusters fall short."""
    asked = ranking.table["clusters_asked"]
    shaped = _scored(ranking, forms, asked)
    if falls_short := readings(picked, "whole_")["filled_clusters"] < asked:
        ranking.notes["count"] = TOO_MANY
    return shaped[0] if shaped and (falls_short or _any_leads(shaped, picked)) else picked


def _has_groups(ranking: Ranking, trial: Trial) -> bool:
    """The table's own mixture misses only those that are many and small."""
    many = len(readings(trial)["cluster_sizes"]) > separation.MANY_GROUPS
    return separation.groups_stand_apart(ranking.table) or (many and _are_real(ranking, trial))


def _any_leads(shaped: list[Trial], picked: Trial) -> bool:
    """Round clusters win a near tie."""
    return any(trial.gain_over(picked).exceeds(CLEAR_AMONG_EQUALS) for trial in shaped)


def _always_has(trial: Trial, count: int) -> bool:
    return all(len(readings(trial, prefix)["cluster_sizes"]) == count for prefix in ("", "whole_"))


def _are_real(ranking: Ranking, trial: Trial) -> bool:
    """In the first fold, and among all the rows too, if more rows bring another number of them."""
    fold, whole = readings(trial), readings(trial, "whole_")
    if not separation.clusters_are_real(fold, ranking.table):
        return False
    same = len(whole["cluster_sizes"]) == len(fold["cluster_sizes"])
    return same or separation.clusters_are_real(whole, ranking.table)


def _scored(ranking: Ranking, structures: list[Structure], groups: int) -> list[Trial]:
    """The shaped fits that succeeded."""
    ranking.groups = groups
    found = {s: s in ranking.candidates and ranking.candidates[s].shaped for s in structures}
    if due := [structure for structure, trial in found.items() if not trial]:
        raise Unmeasured(*(Want(SHAPED_SCORE, structure) for structure in due))
    return [trial for trial in found.values() if trial and trial.usable]
