"""All that an analysis found. The report, the saved format and ``Result`` read it."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ngsi.errors import whole_number
from ngsi.io.frames.fingerprint import Fingerprint
from ngsi.io.roles.dropped import Dropped
from ngsi.io.table import Table
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.fit.whole import Fit
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.verdict import Answer, Verdict
from ngsi.matrix.outcome import Candidate, Diagnostics, PredictiveMoments, Summary
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.select.clusterings import column_clustering, regime_clustering, row_clustering
from ngsi.model.coding import Coding
from ngsi.model.distribution import Distribution
from ngsi.model.model import Model
from ngsi.model.odd import Usual
from ngsi.model.schema import Schema
from ngsi.model.time_choice import read_timeline
from ngsi.model.timeline import Timeline
from ngsi.model.timing import KeyNames
from ngsi.options import Options, one_of
from ngsi.progress import stage
from ngsi.record import modelling, tables
from ngsi.record.modelling import Calibrated
from ngsi.record.usual import usual_of
from ngsi.saved import Saved


@dataclass(eq=False, repr=False)
class Record(Saved, saved_as="result"):
    table: Table
    prepared: Prepared
    fitted: Summary
    """The final fit. Answers read ``summary``."""
    candidates: list[Candidate]
    options: Options
    notes: list[str]
    complete: bool
    seconds: float
    picks: list[tuple[int, Structure]] = field(default_factory=list)
    """Each seed with its pick, where the search was repeated."""
    clusterings: dict[tuple[str, int | None], tuple[Array, str]] = field(default_factory=dict)
    """Memberships and their warning, by axis and count. These and the guesses are fitted on request."""
    stabilities: dict[tuple[bool, int | None], Array] = field(default_factory=dict)
    """Of clusters of rows, by whether they are the pick's own and by the count that was asked for."""
    guesses: PredictiveMoments | None = None
    coding: Coding = field(default_factory=Coding)
    dropped: Dropped | None = None
    """The values that ``table`` lacks. They are for the filled table alone, and are not saved."""
    verdict: Verdict | None = None
    statistics: Diagnostics = field(default_factory=dict)
    """How the search took the rows, and what was measured on request, such as the eigenvalues."""
    fingerprint: Fingerprint | None = None
    """Of the table's numbers, where they may be the caller's own memory."""
    row_model: RowModel | None = None
    """The final fit's, for new rows. None where it is fitted on request: for a chain, or from an old file."""
    calibrated: Calibrated | None = None
    keeps_its_axes: bool = False
    """A file of format 1 or 2 shows its factors as it stored them, and not along the main ones."""
    keys: KeyNames | None = None
    """The time and the units that the fit went by. None if it looked for none."""
    round_clusterings: list[int | None] = field(default_factory=list)
    """The counts for which the clusters of rows that were fitted on request have no shapes."""

    def state(self) -> dict[str, Any]:
        return super().state() | {"dropped": None, "fingerprint": None}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        record = cls(**state)
        prepared = record.prepared = record.prepared.replay(record.modelled.values)
        fitted_shape = len(record.fitted.rows.codes), len(record.fitted.columns.codes)
        given_shape = len(prepared.row_index), len(prepared.constants)
        if fitted_shape != prepared.values.shape or given_shape != record.modelled.shape:
            raise ValueError("the fit does not match the data")
        return record

    @property
    def summary(self) -> Summary:
        """The final fit, with the rows placed by the very model that places new ones, where that can."""
        rows = self.row_model
        if self.calibrated is None and rows and modelling.places_rows(self.prepared, self.fitted, rows):
            self._calibrate()
        return self.fitted

    @cached_property
    def schema(self) -> Schema:
        """Without the screen for cell outliers, which only the model needs, for new rows."""
        return modelling.schema_of(self.table, self.coding, self.modelled, self.prepared, self.timeline)

    @cached_property
    def usual(self) -> Usual:
        return usual_of(self.prepared, self.summary)

    @cached_property
    @stage("Preparing the model")
    def model(self) -> Model:
        from ngsi.record.factors import main_axes
        from ngsi.record.forecasting import model_dynamics  # which reads a record

        calibrated, dynamics = self._calibrate(), model_dynamics(self)
        parts = calibrated.distribution, calibrated.reading.turned(main_axes(self)), dynamics, self.usual
        schema = replace(self.schema, screen=modelling.screen_of(self.prepared, self.modelled))
        return Model(self.structure, self.sizes, self.name, schema, *parts)

    @property
    def distribution(self) -> Distribution:
        """It needs no rows placed, which would take another pass over them."""
        return self.calibrated.distribution if self.calibrated else self._warped[1]

    @cached_property
    def _warped(self) -> tuple[RowModel, Distribution]:
        with stage("Calibrating"), one_thread(), np.errstate(all="ignore"):
            rows = self.row_model or modelling.refitted(self.prepared, self.fitted, self.options.seed)
            return rows, modelling.warped(self.prepared, self.fitted, rows)

    def _calibrate(self) -> Calibrated:
        if self.calibrated is None:
            prepared, rows, warped = self.prepared, self.row_model, self._warped
            with stage("Calibrating"), one_thread(), np.errstate(all="ignore"):
                place = rows is not None and modelling.places_rows(prepared, self.fitted, rows)
                self.fitted, self.calibrated = modelling.calibrated(prepared, self.fitted, *warped, place)
        return self.calibrated

    def unedited(self) -> Self:
        """The record, for an answer that reads the data. InputError if that has changed since the fit."""
        if self.fingerprint is not None:
            self.fingerprint.check(self.table.values)
        return self

    @cached_property
    def modelled(self) -> Table:
        """The table that was prepared: the numbers, and then the words as numbers."""
        return self.coding.modelled(self.table)

    @cached_property
    def timeline(self) -> Timeline:
        return self.keys.timeline(self.table) if self.keys else read_timeline(self.table, self.options)

    @property
    def periods(self) -> list[float]:
        return [int(n) if n == round(n) else round(n, 2) for n in self.prepared.periods.lengths.tolist()]

    @property
    def types(self) -> pd.Series:
        return self.coding.types(self.table, self.prepared)

    @property
    def structure(self) -> Structure:
        return self.fitted.structure

    @property
    def name(self) -> str:
        return self.name_of(self.structure)

    def name_of(self, structure: Structure) -> str:
        from ngsi.record.level import name_of  # which reads a record

        return name_of(self, structure)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(size) for name, size in self.fitted.sizes.items()}

    @property
    def answers(self) -> list[Answer]:
        """The pick has the sizes of its final fit."""
        found = list(self.verdict.answers) if self.verdict else []
        return [replace(own, sizes=self.sizes) for own in found[:1]] + found[1:]

    @property
    def confidence(self) -> float | None:
        return self.verdict.confidence if self.verdict else None

    def answer_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "structure": str(answer.structure),
                "name": self.name_of(answer.structure),
                "sizes": {name: int(size) for name, size in answer.sizes.items()},
                "probability": answer.probability,
            }
            for answer in self.answers
        ]

    @property
    def n_missing(self) -> int:
        return tables.count_missing(self.table, self.prepared) + self.coding.count_gaps(self.table)

    @stage("Summing up")
    def to_dict(self) -> dict[str, Any]:
        from ngsi.record.solution import main_solution  # which reads a record

        solution = main_solution(self) if "rank" in self.sizes else None
        row_clusters, column_clusters = self.own_labels("rows"), self.own_labels("columns")
        return {
            "structure": str(self.structure),
            "name": self.name,
            "sizes": self.sizes,
            "confidence": self.confidence,
            "answers": self.answer_rows(),
            "shape": list(self.table.shape),
            "missing": self.n_missing,
            "types": {str(name): kind for name, kind in self.types.items()},
            "periods": self.periods,
            "candidates": [
                {
                    key: None if isinstance(v, float) and not math.isfinite(v) else v
                    for key, v in record.items()
                }
                for record in self.candidate_rows()
            ],
            "row_clusters": None if row_clusters is None else row_clusters.tolist(),
            "column_clusters": None if column_clusters is None else column_clusters.tolist(),
            "factors": solution and solution.to_dict(),
            "stability": self.stability_rows() or None,
            "notes": list(self.notes),
            "complete": self.complete,
            "seconds": self.seconds,
        }

    def index(self, axis: str) -> Array:
        return self.prepared.row_index if axis == "rows" else self.prepared.shared_column_index

    def own_labels(self, axis: str) -> Array | None:
        memberships = self.summary.side(axis).memberships
        return None if memberships is None else tables.labels(memberships, self.index(axis))

    def memberships(self, axis: str, k: int | None) -> Array:
        one_of("axis", axis, ("rows", "columns"))
        k = None if k is None else whole_number("k", k)
        own = self.summary.side(axis).memberships
        if own is not None and (k is None or k == own.shape[1] == len(set(own.argmax(axis=1)))):
            return own
        if (axis, k) not in self.clusterings:
            self.unedited()
            self._fit_clusters(axis, k, has_own=own is not None)
        memberships, warning = self.clusterings[axis, k]
        if axis == "rows" and own is not None and self.options.sizes is None and own.shape[1] < (k or 0):
            warning = warning or (
                f"The evidence for {k} clusters of rows is weak: {own.shape[1]} were found, so some of these "
                f"only cut up a group. profile(k={k}) gives the stability of each."
            )
        if warning:
            warnings.warn(warning, UserWarning, stacklevel=3)
        return memberships

    @stage("Fitting clusters")
    def _fit_clusters(self, axis: str, k: int | None, has_own: bool) -> None:
        fitted = [candidate.structure for candidate in self.ranked() if not candidate.status]
        is_chain = axis == "rows" and not has_own and "row" in ordered_axes(self.structure)
        regimes = regime_clustering(self.prepared, k, self.options.seed) if is_chain else None
        if regimes:
            self.stabilities[False, k] = np.full(regimes[0].shape[1], np.nan)
            self.clusterings[axis, k] = regimes
        elif axis == "rows":
            is_found = has_own and self.options.structure is None
            found = row_clustering(self.prepared, k, self.options.seed, is_found, self._placed)
            self.clusterings[axis, k] = found[:2]
            self.round_clusterings += [k] * found[2]
        else:
            self.clusterings[axis, k] = column_clustering(self.prepared, fitted, k, self.options.seed)

    def _placed(self, fit: Fit) -> Summary:
        """Another fit of the table, as ``summary`` would give it."""
        return replace(self, fitted=fit.summary, row_model=fit.row_model(), calibrated=None).summary

    def ranked(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda c: math.inf if math.isnan(c.score) else -c.score)

    def candidate_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "structure": str(candidate.structure),
                "name": self.name_of(candidate.structure),
                "picked": candidate.structure == self.structure,
                "parent": None if candidate.parent is None else str(candidate.parent),
                "level": int(candidate.level),
                "probability": float(candidate.probability),
                "score": float(candidate.score),
                "gain": float(candidate.gain),
                "stderr": float(candidate.stderr),
                "seconds": float(candidate.seconds),
                "status": candidate.status,
            }
            for candidate in self.ranked()
        ]

    def stability_rows(self) -> list[dict[str, Any]]:
        seeds: dict[Structure, list[int]] = {}
        for seed, structure in self.picks:
            seeds.setdefault(structure, []).append(seed)
        return [
            {
                "structure": str(structure),
                "name": self.name_of(structure),
                "share": len(chosen_by) / len(self.picks),
                "seeds": chosen_by,
            }
            for structure, chosen_by in sorted(seeds.items(), key=lambda item: -len(item[1]))
        ]
