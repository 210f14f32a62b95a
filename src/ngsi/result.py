"""The result of ``discover``, ``fit`` and ``load``."""

from __future__ import annotations

import math
import os
import warnings
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ngsi import result_tables as tables
from ngsi.io.table import Table
from ngsi.matrix.arrays import Array
from ngsi.matrix.imputation import Guesses, fill
from ngsi.matrix.names import name as common_name
from ngsi.matrix.outcome import Candidate, Summary
from ngsi.matrix.preparation import Prepared
from ngsi.matrix.structure import Structure
from ngsi.options import Options, one_of, whole_number

FilePath = str | os.PathLike[str]


@dataclass(eq=False, repr=False)
class Result:
    """The picked structure, its fit to the whole table, and the evidence for it.

    Results come from ``discover``, ``fit`` and ``load``; the constructor is not public.
    """

    _table: Table
    _prepared: Prepared
    _summary: Summary
    _candidates: list[Candidate]
    _options: Options
    notes: list[str]
    """What was set aside, rescaled, subsampled or doubtful."""
    complete: bool
    """False after a time limit or Ctrl-C."""
    seconds: float
    _picks: list[tuple[int, Structure]] = field(default_factory=list)
    """Each seed with its pick, where the search was repeated."""
    _clusterings: dict[tuple[str, int | None], tuple[Array, str]] = field(default_factory=dict)
    _guesses: Guesses | None = None

    @property
    def structure(self) -> Structure:
        """The pick. ``str()`` gives its printed form."""
        return self._summary.structure

    @property
    def name(self) -> str:
        """The pick's common name, such as "co-clustering"."""
        return common_name(self.structure)

    @property
    def sizes(self) -> dict[str, int]:
        """The pick's rank and its numbers of clusters and features, as far as it has them."""
        return {name: int(size) for name, size in self._summary.sizes.items()}

    @property
    def candidates(self) -> pd.DataFrame:
        """Every structure that was fitted, best score first."""
        return pd.DataFrame(self._candidate_records())

    @property
    def stability(self) -> pd.DataFrame | None:
        """After ``repeats``, each structure that some seed picked, commonest first; otherwise None."""
        return pd.DataFrame(self._stability_records()) if self._picks else None

    @property
    def components(self) -> dict[str, pd.DataFrame]:
        """The parts of the fit as labelled tables, by role, such as "row_factors" or "cluster_centres"."""
        return tables.components(self._table, self._prepared, self._summary)

    @property
    def row_clusters(self) -> Array | None:
        """The pick's cluster for each input row (-1 if set aside), or None if it has no row clusters."""
        return self._own_labels("rows")

    @property
    def column_clusters(self) -> Array | None:
        """The same for each column of the numeric matrix."""
        return self._own_labels("columns")

    def clusters(self, axis: str = "rows", *, k: int | None = None) -> Array:
        """Labels from the best structure that clusters this axis, even if it was not picked.

        Fits one if need be, with ``k`` clusters if given, and warns when the evidence for clusters is weak.
        Without ``k``, a very large number of clusters gives way to fewer that predict nearly as well.
        """
        return tables.labels(self._memberships(axis, k), self._index(axis))

    def memberships(self, axis: str = "rows", *, k: int | None = None) -> pd.DataFrame:
        """The probabilities behind ``clusters(axis, k=k)``, labelled, with a column for each cluster."""
        memberships = self._memberships(axis, k)
        labels = self._table.row_labels if axis == "rows" else self._table.column_labels
        return tables.labelled(memberships, self._index(axis), labels, "cluster")

    def reconstruct(self) -> Any:
        """The signal without the noise, in the input's units, type and labels."""
        return self._table.like_input(tables.signal(self._prepared, self._summary))

    def impute(self, *, return_std: bool = False) -> Any:
        """The input with its gaps filled and its observed cells untouched.

        Gaps in a wholly empty row or column stay NaN. With ``return_std``, returns a pair whose second
        part has the same form and holds each filled cell's standard deviation, and 0 for observed cells.
        """
        return tables.imputed(self._table, self._prepared, self._guess_gaps, return_std)

    def to_dict(self) -> dict[str, Any]:
        """The findings as values that strict JSON can hold."""
        row_clusters, column_clusters = self.row_clusters, self.column_clusters
        return {
            "structure": str(self.structure),
            "name": self.name,
            "sizes": self.sizes,
            "shape": list(self._table.shape),
            "missing": tables.count_missing(self._table, self._prepared),
            "candidates": [
                {
                    key: None if isinstance(v, float) and not math.isfinite(v) else v
                    for key, v in record.items()
                }
                for record in self._candidate_records()
            ],
            "row_clusters": None if row_clusters is None else row_clusters.tolist(),
            "column_clusters": None if column_clusters is None else column_clusters.tolist(),
            "stability": self._stability_records() or None,
            "notes": list(self.notes),
            "complete": self.complete,
            "seconds": self.seconds,
        }

    def export(self, folder: FilePath) -> None:
        """Write each component, and the candidates, to ``folder`` as a CSV file named after its role."""
        tables.export(
            {**self.components, "candidates": self.candidates.set_index("structure")}, folder, self._table
        )

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page."""
        from ngsi.io.atomic import check_writable
        from ngsi.report.page import write_report

        check_writable(path, inputs=[self._table.path])
        write_report(self, path)

    def save(self, path: FilePath) -> None:
        """Write the whole result, the data included, to a file that ``ngsi.load`` opens."""
        from ngsi.io.model_file import write_model

        write_model(self, path)

    def __repr__(self) -> str:
        rows, columns = self._table.shape
        state = "" if self.complete else ", incomplete"
        return f"<ngsi.Result {self.structure} ({self.name}), {rows} x {columns}{state}>"

    def __str__(self) -> str:
        from ngsi.report.terminal import plain_summary

        return plain_summary(self)

    def _repr_html_(self) -> str:
        from ngsi.report.page import notebook_html

        return notebook_html(self)

    def _guess_gaps(self) -> Guesses:
        from ngsi.matrix.fitting import fit_whole
        from ngsi.matrix.tasks import one_thread

        values, steps, seed = self._prepared.values, self._prepared.steps, self._options.seed

        def refit(thinned: Array) -> Summary:
            return fit_whole(
                thinned, self.structure, seed=seed, sizes=self._options.sizes, steps=steps
            ).summary

        if self._guesses is None:
            # Whoever fixed the structure wants its own answer, and whoever cut the search short wants it now.
            blend = self._options.structure is None and self.complete
            with one_thread():
                self._guesses = fill(values, steps, self._summary, refit if blend else None, seed)
        return self._guesses

    def _index(self, axis: str) -> Array:
        return self._prepared.row_index if axis == "rows" else self._prepared.shared_column_index

    def _own_memberships(self, axis: str) -> Array | None:
        return (self._summary.rows if axis == "rows" else self._summary.columns).memberships

    def _own_labels(self, axis: str) -> Array | None:
        memberships = self._own_memberships(axis)
        return None if memberships is None else tables.labels(memberships, self._index(axis))

    def _memberships(self, axis: str, k: int | None) -> Array:
        from ngsi.result_clusters import best_clustering, is_too_fine

        one_of("axis", axis, ("rows", "columns"))
        k = None if k is None else whole_number("k", k)
        own = self._own_memberships(axis)
        if own is not None:
            imposed = self._options.structure is not None
            has_k = k == own.shape[1] == len(set(own.argmax(axis=1)))
            if has_k or (k is None and (imposed or not is_too_fine(own))):
                return own
        if (axis, k) not in self._clusterings:
            fitted = [candidate.structure for candidate in self._ranked() if not candidate.status]
            self._clusterings[axis, k] = best_clustering(self._prepared, fitted, axis, k, self._options.seed)
        memberships, doubt = self._clusterings[axis, k]
        if doubt:
            warnings.warn(doubt, UserWarning, stacklevel=3)
        return memberships

    def _ranked(self) -> list[Candidate]:
        return sorted(self._candidates, key=lambda c: math.inf if math.isnan(c.score) else -c.score)

    def _candidate_records(self) -> list[dict[str, Any]]:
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
            for candidate in self._ranked()
        ]

    def _stability_records(self) -> list[dict[str, Any]]:
        seeds: dict[Structure, list[int]] = {}
        for seed, structure in self._picks:
            seeds.setdefault(structure, []).append(seed)
        return [
            {
                "structure": str(structure),
                "name": common_name(structure),
                "share": len(chosen_by) / len(self._picks),
                "seeds": chosen_by,
            }
            for structure, chosen_by in sorted(seeds.items(), key=lambda item: -len(item[1]))
        ]
