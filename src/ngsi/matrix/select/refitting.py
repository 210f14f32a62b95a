"""Divides some rows of a table as all of them were divided: the same model, of the same sizes, from cold."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.algebra.mixture import Mixture
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.groups.agreement import agreements
from ngsi.matrix.groups.finder import GroupFinder, Proposal
from ngsi.matrix.groups.path import ModelPath
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.grouping import ROW_CLUSTERS

Form = Literal["round", "shaped", "merged"]
"""Round clusters; Student t components with shapes; or groups of several such components."""


@dataclass(frozen=True)
class Refitter:
    prepared: Prepared
    structure: Structure
    sizes: Mapping[str, int]
    form: Form = "round"

    def with_shapes(self, labels: Array) -> Refitter:
        """In the form whose start is most like these clusters of the whole table. No refit sees them."""
        starts = self._starts(finder := GroupFinder(self.prepared))
        alike = {
            form: agreements([own.labels], [labels[finder.rows]])[0].item() for form, own in starts.items()
        }
        return replace(self, form=max(alike, key=alike.__getitem__, default="shaped"))

    def labels(self, rows: Array, seed: int) -> Array:
        """Of some prepared rows, from a fit to them alone. InputError if that fails."""
        some = _of_rows(self.prepared, rows)
        starts, start = {} if self.form == "round" else self._starts(GroupFinder(some)), None
        # Where these rows do not offer the form, the next plainer one stands in.
        if proposal := starts.get(self.form) or starts.get("shaped"):
            # A cluster that a refit leaves empty has not come back, so none is filled by force.
            start = replace(proposal.of_rows(np.arange(len(rows))), must_fill=0)
        fit = fit_whole(some.values, self.structure, seed=seed, sizes=self.sizes, start=start, **some.setting)
        assert fit.summary.rows.memberships is not None
        return fit.summary.rows.memberships.argmax(axis=1)

    def _starts(self, finder: GroupFinder) -> dict[Form, Proposal]:
        """For each form with shapes, the likeliest mixture on the model path that has so many groups."""
        count, found = self.sizes[ROW_CLUSTERS], dict[Form, tuple[float, Proposal]]()
        with suppress(*NUMERICAL_FAILURES):
            cloud = finder.separation.leading
            for groups, labels in ModelPath(cloud, [count]).proposals():
                if isinstance(mixture := groups.mixture, Mixture) and groups.joins.max() + 1 == count:
                    form: Form = "merged" if len(groups.joins) > count else "shaped"
                    fit = float(mixture.memberships(mixture.distances(cloud))[1].sum())
                    if form not in found or fit > found[form][0]:
                        found[form] = fit, Proposal(finder, groups, labels, 1)
        return {form: proposal for form, (_, proposal) in found.items()}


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
