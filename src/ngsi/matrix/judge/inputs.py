"""What each of the Judge's trees is shown. A structure is described by what it claims, never by its name, so
that a new rule is judged before the Judge has been trained on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.comparison import Gain
from ngsi.matrix.judge.degeneracy import degeneracies
from ngsi.matrix.judge.findings import GROUPS, Family, Finding, agreement
from ngsi.matrix.judge.ranking import Ranking, ranked
from ngsi.matrix.judge.trees import Inputs
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.rules.base import Part
from ngsi.matrix.rules.grouping import leaves_rows_whole
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.names import family, main_size, main_size_name
from ngsi.matrix.rules.registry import LOW_RANK, group_rule, has_factors, ordered_axes, traits

COMPARED = {
    "silhouette": 1,
    "variance_ratio": 1,
    "shared_gain": 1,
    "own_gain": 1,
    "shared_evidence": 1,
    "own_evidence": 1,
    "least_gap": 1,
    "least_dip_errors": 1,
    "most_dip": -1,
    "most_mixing": -1,
    "own_entropy": -1,
}
"""These are also shown against partitions with fewer, as many and more groups. At -1, less is better."""

BRIEF = (
    *("count", "smallest", "silhouette", "shared_gain", "own_gain", "own_evidence", "least_gap", "spacing"),
    *("least_dip", "most_dip", "mean_dip", "least_dip_errors", "mean_dip_errors", "most_dip_errors"),
    *("mixing", "most_mixing", "crossings", "own_entropy", "directions_a_group", "second_column"),
    *("patterns_a_feature", "certainty", "rarest", "agreement_with_same"),
)
"""What the trees that weigh findings see of any groups, beside their quality."""

RISING = ("_gain_errors", "_gain_nats", "_gain_share", "quality")
"""The probability of a finding never falls as an input that ends so rises, unless it is of a rival."""


def _numbers(found: Mapping[str, Any], prefix: str = "", names: Iterable[str] | None = None) -> Inputs:
    kept = found if names is None else (name for name in names if name in found)
    return {prefix + name: float(found[name]) for name in kept if isinstance(found[name], int | float)}


def partition_inputs(own: Sequence[Diagnostics], table: Diagnostics) -> list[Inputs]:
    """Each of some partitions, beside those on the model path."""
    path, cloud = table["partitions"], _numbers(table["cloud"], "table_")
    signs, counts = np.array(list(COMPARED.values())), np.array([other["count"] for other in path])

    def merits(partition: Diagnostics) -> list[float]:
        return [partition.get(name, np.nan) for name in COMPARED]

    others = np.array(list(map(merits, path))).reshape(-1, len(signs)) * signs
    shown = []
    for partition in own:
        found, step = cloud | _numbers(partition), counts - partition["count"]
        rivals = {
            "fewer": step < 0,
            "same": step == 0,
            "more": step > 0,
            "next": step == 1,
            "all": counts > 0,
        }
        for name, kept in rivals.items():
            if kept.any():
                leads = signs * merits(partition) - np.fmax.reduce(others[kept])
                found |= {f"{merit}_over_{name}": lead for merit, lead in zip(COMPARED, leads, strict=True)}
        shown.append(found | {"count_share": partition["count"] / counts.max(initial=2)})
    return shown


def clustering_of(trial: Trial) -> Diagnostics:
    """Its clusters of rows, as a partition on the model path is described."""
    return dict(trial.diagnostics.get("row_groups", {}) | trial.diagnostics.get("among_partitions", {}))


def _claims(structure: Structure) -> Inputs:
    found = list(traits(structure))
    rows, columns = (group_rule(row_source(own)) for own in (structure, structure.T))
    return {
        "depth": structure.depth,
        "claims": sum(trait.rule.claims for trait in found),
        "distinct_claims": len(family(structure)),
        "has_factors": has_factors(structure),
        **{f"rows_have_{part}": bool(rows and rows.part == part) for part in get_args(Part)},
        **{f"columns_have_{part}": bool(columns and columns.part == part) for part in get_args(Part)},
        "row_order": "row" in ordered_axes(structure),
        "column_order": "column" in ordered_axes(structure),
        "heavy_tails": sum(trait.rule.has_heavy_tails for trait in found),
        "heavy_columns": any(trait.rule.has_heavy_tails and trait.axis == "column" for trait in found),
        "in_scale": sum(trait.in_scale for trait in found),
        "of_steps": sum(trait.of_steps for trait in found),
    }


@dataclass
class Case:
    """All that is known of one search."""

    ranking: Ranking
    families: Sequence[Family]
    qualities: Mapping[Finding, float]
    """The expected adjusted Rand index of each finding of clusters, once the model path is known."""
    series: float
    """The probability that the order of the rows is time."""

    @cached_property
    def _table(self) -> Inputs:
        table = self.ranking.table
        names = ("rows", "columns", "typed", "holds_out_columns")
        return _numbers(table["cloud"], "table_") | _numbers(table, "table_", names)

    @cached_property
    def _rivals(self) -> list[Trial]:
        return [own.forms[0] for own in self.families if own.forms]

    @cached_property
    def _leader(self) -> Trial:
        return self.ranking.pick()

    @cached_property
    def _whole_gain(self) -> float:
        return max(1e-3, *(trial.gain_over(self.ranking.root).value for trial in self._rivals))

    def _gain(self, trial: Trial, other: Trial) -> Gain:
        """As all the folds would give it. A plain lead is scored on fewer, which must not weaken it."""
        gain, share = trial.gain_over(other), self.ranking.scored_share(trial, other)
        return Gain(gain.value, gain.stderr * share**0.5, round(gain.units / share))

    def _lead(self, name: str, trial: Trial, other: Trial | None) -> Inputs:
        if other is None or not other.usable:
            return {}
        gain = self._gain(trial, other)
        return {
            f"{name}_gain_errors": gain.value / (gain.stderr + 1e-6),
            f"{name}_gain_nats": gain.value * gain.units,
            f"{name}_gain_share": gain.value / self._whole_gain,
        }

    def _described(self, finding: Finding) -> Diagnostics:
        if finding.trial:
            return clustering_of(finding.trial)
        return dict(self.ranking.table["partitions"][finding.partition])

    def _groups(self, finding: Finding, prefix: str) -> Inputs:
        quality = {prefix + "quality": self.qualities[finding]} if finding in self.qualities else {}
        return _numbers(self._described(finding), prefix, BRIEF) | quality

    @cached_property
    def _context(self) -> Inputs:
        """What every family is shown of the table's best groups, of its factors, and of the leader."""
        root, leader, factors = self.ranking.root, self._leader, self.ranking.candidates.get(LOW_RANK)
        found = self._table | {"series": self.series, "has_path": "partitions" in self.ranking.table}
        found |= {"whole_gain": self._whole_gain} | _numbers(_claims(leader.structure), "rival_leader_")
        found |= _numbers(leader.diagnostics.get("row_groups", {}), "rival_leader_", BRIEF)
        found |= self._lead("rival_leader_over_factors", leader, factors)
        if factors is not None and factors.usable:
            found |= self._lead("rival_factors", factors, root) | {"rank": factors.sizes.get("rank", 0)}
        for own in self.families:
            if family(own.structure) == GROUPS:
                best = max(own.findings, key=lambda finding: self.qualities.get(finding, 0))
                found |= self._groups(best, "rival_groups_")
                found |= self._lead("rival_groups", own.forms[0], factors) if own.forms else {}
        return found

    def of_family(self, own: Family) -> Inputs:
        found = self._context | _claims(own.structure)
        found["quality"] = max(
            (self.qualities.get(finding, np.nan) for finding in own.findings), default=np.nan
        )
        if not own.forms:
            return found
        ranking, trial = self.ranking, own.forms[0]
        others = [other for other in self._rivals if other is not trial]
        alike = [
            other
            for other in self._rivals
            if leaves_rows_whole(other.structure) == leaves_rows_whole(trial.structure)
            and ranking.is_finished(other)
        ]
        rivals = {
            "noise": [ranking.root],
            "factors": [other for other in self._rivals if other.structure == LOW_RANK],
            "all": others,
            "simpler": [other for other in others if other.complexity < trial.complexity],
            "richer": [other for other in others if other.complexity > trial.complexity],
            "alike": [other for other in alike if other is not trial],
            "fewer_claims": [other for other in others if family(other.structure) < family(trial.structure)],
            "more_claims": [other for other in others if family(other.structure) > family(trial.structure)],
        }
        for name, some in rivals.items():
            found |= self._lead(name, trial, ranked(some)[0] if some else None)
        found |= self._folds(trial) | self._fit(trial)
        found |= {
            "leads": family(self._leader.structure) == family(trial.structure),
            "leads_its_like": bool(alike) and ranking.pick(alike) is trial,
            "beaten_by": sum(ranking.beats(other, trial) for other in others),
            "ties_with_simpler": sum(not ranking.beats(trial, other) for other in rivals["simpler"]),
        }
        found |= _numbers(trial.diagnostics.get("row_groups", {}), "row_", BRIEF)
        return found | _numbers(trial.diagnostics.get("column_groups", {}), "column_", BRIEF)

    def _folds(self, trial: Trial) -> Inputs:
        """How far the folds got and agreed."""
        found = {
            "scored_share": self.ranking.scored_share(trial, trial) if trial.is_dropped else 1.0,
            "degenerate_share": float(np.mean([bool(why) for why in degeneracies(trial)])),
        }
        if size := main_size(trial.structure, trial.sizes):
            counts = trial.diagnostics.get(f"{main_size_name(trial.structure)}_by_fold", [])
            found["size_spread"] = np.ptp([size, *counts]) / size
        return found

    def _fit(self, trial: Trial) -> Inputs:
        """Its size, and the median of each number that the folds' fits gave."""
        found: Inputs = {"cold_start": trial.diagnostics.get("cold_start", False)}
        if size := main_size(trial.structure, trial.sizes):
            found |= {
                "size": size,
                "size_a_direction": size / (self.ranking.table["cloud"]["visible_rank"] + 1),
            }
        for name in {name for own, _ in trial.findings for name in own}:
            found[f"fit_{name}"] = float(np.median(trial.diagnostics[f"{name}_by_fold"]))
        return found | _numbers(trial.diagnostics.get("codes", {}), "codes_")

    def of_size(self, own: Family, finding: Finding) -> Inputs:
        """No rival family has a part in it, so a structure that is given gets its size as in a search.

        Nor have the sizes in the folds, which would only tie it to the seed.
        """
        found = self._table | _claims(finding.structure) | {"is_fitted": finding.trial is not None}
        if trial := finding.trial:
            gain, size = self._gain(trial, self.ranking.root), finding.size or 0
            found |= self._fit(trial) | {
                "nats_a_code": gain.value * gain.units / max(size, 1),
                "behind_its_family": own.forms[0].gain_over(trial).value / max(gain.value, 1e-3),
                "beyond_its_fit": size - (main_size(trial.structure, trial.sizes) or 0),
            }
            found |= _numbers(trial.diagnostics.get("column_groups", {}), "column_", BRIEF)
            found |= self._spectrum(trial, size)
        found["size"] = finding.size or 0
        return found | self._groups(finding, "") | self._among_counts(own, finding)

    def _spectrum(self, trial: Trial, size: int) -> Inputs:
        """How the last direction that this size takes, and the first that it leaves, stand against noise."""
        found: Inputs = {}
        spectra = {"plain": self.ranking.table["variances"], "white": trial.diagnostics.get("strengths", [])}
        for name, values in spectra.items():
            for step in (-1, 0, 1, 2):
                if 0 <= (at := size - 1 + step) < len(values):
                    found[f"{name}_strength_{step}"] = values[at]
                    if rest := values[at + 1 :]:
                        found[f"{name}_drop_{step}"] = values[at] / (rest[0] + 1e-9)
                        found[f"{name}_over_rest_{step}"] = values[at] / (np.mean(rest) + 1e-9)
        return found | {"columns_a_code": self.ranking.table["columns"] / max(size, 1)}

    def _among_counts(self, own: Family, finding: Finding) -> Inputs:
        if finding not in self.qualities:
            return {}
        quality, found = self.qualities[finding], {}
        others = [other for other in own.findings if other is not finding]
        for name, kept in {
            "other": [other for other in others if other.size != finding.size],
            "same": [other for other in others if other.size == finding.size],
            "larger": [other for other in others if (other.size or 0) > (finding.size or 0)],
        }.items():
            if kept:
                found[f"over_{name}_quality"] = quality - max(self.qualities[other] for other in kept)
        # Among many plain groups, one too few or too many hardly lowers the expected index.
        merits = [_numbers(self._described(x), names=COMPARED) for x in others if x.size != finding.size]
        for name, merit in _numbers(self._described(finding), names=COMPARED).items():
            if leads := [COMPARED[name] * (merit - other[name]) for other in merits if name in other]:
                found[f"{name}_over_other_counts"] = min(leads)
        if own.forms:
            rounds = [other.size or 0 for other in own.findings if other.trial] or [1]
            found["beyond_round_clusters"] = min(((finding.size or 0) - n for n in rounds), key=abs)
            if finding.partition is not None:
                found["agrees_with_round_clusters"] = max(agreement(t, finding.partition) for t in own.forms)
        return found
