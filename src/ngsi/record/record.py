"""All that an analysis found. The report, the saved format and ``Result`` read it."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ngsi.errors import whole_number
from ngsi.io.frames.fingerprint import Fingerprint
from ngsi.io.roles.dropped import Dropped
from ngsi.io.table import Table
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.fit.below_limits import completed
from ngsi.matrix.fit.imputation import fill, from_structure
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.verdict import Verdict
from ngsi.matrix.outcome import Candidate, Diagnostics, Guesses, Summary
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.types import TYPES
from ngsi.matrix.rules.names import name as common_name
from ngsi.matrix.select.clusterings import column_clustering, row_clustering
from ngsi.options import Options, one_of
from ngsi.record import tables
from ngsi.model.coding import Coding
from ngsi.record.timeline import Timeline, read_timeline


@dataclass(eq=False, repr=False)
class Record:
    table: Table
    prepared: Prepared
    summary: Summary
    candidates: list[Candidate]
    options: Options
    notes: list[str]
    complete: bool
    seconds: float
    picks: list[tuple[int, Structure]] = field(default_factory=list)
    """Each seed with its pick, where the search was repeated."""
    clusterings: dict[tuple[str, int | None], tuple[Array, str]] = field(default_factory=dict)
    """Memberships and their warning, by axis and count. These and the guesses are fitted on request."""
    guesses: Guesses | None = None
    coding: Coding = field(default_factory=Coding)
    dropped: Dropped | None = None
    """The values that ``table`` lacks. They are for the filled table alone, and are not saved."""
    verdict: Verdict | None = None
    statistics: Diagnostics = field(default_factory=dict)
    """What the Judge was told of the table."""
    fingerprint: Fingerprint | None = None
    """Of the table's numbers, where they may be the caller's own memory."""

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
        return read_timeline(self.table, self.options)

    @property
    def periods(self) -> list[float]:
        return [int(n) if n == round(n) else round(n, 2) for n in self.prepared.periods.lengths.tolist()]

    @property
    def types(self) -> pd.Series:
        """The type of each modelled column of the input."""
        prepared, table = self.prepared, self.table
        kinds = {
            int(at): TYPES[kind] for at, kind in zip(prepared.columns, prepared.types.kinds, strict=True)
        }
        kinds |= {at: "category" for choice in prepared.choices for at in choice.columns}
        found = {int(position): kinds[at] for at, position in enumerate(table.data_positions) if at in kinds}
        found |= {
            coded.position: coded.kind for coded, span in self.coding.spans(table) if kinds.keys() & set(span)
        }
        return pd.Series(
            [found[at] for at in sorted(found)], table.all_columns[sorted(found)], dtype=object, name="type"
        )

    @property
    def structure(self) -> Structure:
        return self.summary.structure

    @property
    def name(self) -> str:
        return common_name(self.structure)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(size) for name, size in self.summary.sizes.items()}

    @property
    def n_missing(self) -> int:
        return tables.count_missing(self.table, self.prepared) + self.coding.count_gaps(self.table)

    def to_dict(self) -> dict[str, Any]:
        row_clusters, column_clusters = self.own_labels("rows"), self.own_labels("columns")
        return {
            "structure": str(self.structure),
            "name": self.name,
            "sizes": self.sizes,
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
            "stability": self.stability_rows() or None,
            "notes": list(self.notes),
            "complete": self.complete,
            "seconds": self.seconds,
        }

    def guess_gaps(self) -> Guesses:
        prepared, seed = self.prepared, self.options.seed
        values = dense(prepared.values)

        def without(hidden: Array) -> Guesses:
            thinned = np.where(hidden, np.nan, values)
            fit = fit_whole(thinned, self.structure, seed=seed, sizes=self.options.sizes, **prepared.setting)
            return from_structure(prepared, fit.summary, np.isnan(thinned))

        if self.guesses is None:
            # Whoever fixed the structure wants its own answer, and whoever cut the search short wants it now.
            blend = self.options.structure is None and self.complete
            with one_thread():
                own = from_structure(prepared, self.summary, np.isnan(values))
                cells = completed(prepared, self.summary, self.modelled.values, seed)
                self.guesses = fill(prepared, cells, own, without if blend else None, seed)
        return self.guesses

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
            fitted = [candidate.structure for candidate in self.ranked() if not candidate.status]
            self.clusterings[axis, k] = (
                row_clustering(
                    self.prepared, k, self.options.seed, own is not None and self.options.structure is None
                )
                if axis == "rows"
                else column_clustering(self.prepared, fitted, k, self.options.seed)
            )
        memberships, doubt = self.clusterings[axis, k]
        if doubt:
            warnings.warn(doubt, UserWarning, stacklevel=3)
        return memberships

    def ranked(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda c: math.inf if math.isnan(c.score) else -c.score)

    def candidate_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "structure": str(candidate.structure),
                "name": common_name(candidate.structure),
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
                "name": common_name(structure),
                "share": len(chosen_by) / len(self.picks),
                "seeds": chosen_by,
            }
            for structure, chosen_by in sorted(seeds.items(), key=lambda item: -len(item[1]))
        ]
