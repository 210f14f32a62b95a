"""Divides some rows of a table as all of them were divided: the same model, of the same sizes, from cold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS
from ngsi.matrix.algebra.mixture import Mixture
from ngsi.matrix.fit.shaped import Start
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.groups.agreement import agreements
from ngsi.matrix.groups.finder import GroupFinder, Proposal
from ngsi.matrix.groups.path import ModelPath
from ngsi.matrix.judge.forms import takes_shapes
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.grouping import ROW_CLUSTERS

Form = Literal["round", "shaped", "merged"]
"""Round clusters; Student t components with shapes; or groups of several such components."""
SAME = 0.99
"""The adjusted Rand index from which a form has given the clusters back."""


@dataclass(frozen=True)
class Refitter:
    prepared: Prepared
    structure: Structure
    sizes: Mapping[str, int]
    form: Form = "round"

    def giving(self, labels: Array, seed: int) -> Refitter:
        """In the form that comes closest to these clusters of the whole table. No refit sees the labels."""
        if not takes_shapes(self.structure):
            return self
        rows, found = np.sort(GroupFinder(self.prepared).rows), dict[Form, float]()
        some = _of_rows(self.prepared, rows)
        for form, start in self._starts(some):
            with suppress(InputError):
                found[form] = agreements([self._fitted(some, seed, start)], [labels[rows]])[0].item()
            if found.get(form, 0) >= SAME:
                break
        return replace(self, form=max(found, key=found.__getitem__, default=self.form))

    def labels(self, rows: Array, seed: int) -> Array:
        """Of some prepared rows, from a fit to them alone. InputError if that fails."""
        # Where these rows do not offer the form, the next plainer one stands in.
        some, start = _of_rows(self.prepared, rows), None
        if self.form != "round":
            starts = dict(self._starts(some))
            start = starts.get(self.form) or starts.get("shaped")
        return self._fitted(some, seed, start)

    def _starts(self, some: Prepared) -> Iterator[tuple[Form, Start | None]]:
        """The plainest first. Shapes start from the likeliest mixture of their size on the model path."""
        yield "round", None
        finder, count = GroupFinder(some), self.sizes[ROW_CLUSTERS]
        found: dict[Form, tuple[float, Proposal]] = {}
        with suppress(*NUMERICAL_FAILURES):
            cloud = finder.separation.cloud.leading(MOST_DIMENSIONS)
            for groups in ModelPath(cloud, [count]).proposals():
                mixture, labels = groups.mixture, groups.labels(cloud)
                if isinstance(mixture, Mixture) and groups.joins.max() + 1 == count == len(set(labels)):
                    form: Form = "merged" if len(groups.joins) > count else "shaped"
                    fit = float(mixture.memberships(mixture.distances(cloud))[1].sum())
                    if form not in found or fit > found[form][0]:
                        found[form] = fit, Proposal(finder, groups, labels, 1)
        for form, (_, proposal) in found.items():
            # A cluster that a refit leaves empty has not come back, so none is filled by force.
            yield form, replace(proposal.of_rows(np.arange(len(some.rows))), must_fill=0)

    def _fitted(self, some: Prepared, seed: int, start: Start | None) -> Array:
        fit = fit_whole(some.values, self.structure, seed=seed, sizes=self.sizes, start=start, **some.setting)
        assert fit.summary.rows.memberships is not None
        return fit.summary.rows.memberships.argmax(axis=1)


def _of_rows(prepared: Prepared, rows: Array) -> Prepared:
    """As far as a fit reads it."""
    return replace(
        prepared,
        values=prepared.values[rows],
        rows=prepared.rows[rows],
        observation=prepared.observation and prepared.observation.in_rows(rows),
        row_divisors=None if prepared.row_divisors is None else prepared.row_divisors[rows],
        positions=None if prepared.positions is None else prepared.positions[rows],
    )
