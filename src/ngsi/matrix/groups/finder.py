"""The groups of a prepared table's rows. They depend neither on a seed nor on the order of the rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.mixture import ONE_SHAPE, fit_mixture
from ngsi.matrix.fit.shaped import Start
from ngsi.matrix.groups.agreement import agreements
from ngsi.matrix.groups.path import Groups, ModelPath, one_hot, partition_key
from ngsi.matrix.groups.points import Projection, eased_cells, eased_powers
from ngsi.matrix.groups.separation import Separation
from ngsi.matrix.observe.sample import order_by_value, sample
from ngsi.matrix.outcome import Diagnostics, diagnostic, diagnostics
from ngsi.matrix.prepare.prepared import Prepared

MOST_ROWS, MOST_CELLS = 1200, 1_000_000
"""What the mixtures are fitted to."""
MOST_VARIANCES = 120


@dataclass(frozen=True)
class Proposal:
    """Groups from which a fit can start."""

    finder: GroupFinder
    groups: Groups
    labels: Array
    """Of the finder's rows."""
    votes: int
    """How many methods came to just these."""

    def of_rows(self, rows: Array) -> Start:
        joins = one_hot(self.groups.joins)
        members = np.eye(len(joins))[self.groups.components(self.finder.cloud(rows))]
        return Start(members, joins[:, np.argsort(-np.bincount(self.labels), kind="stable")], joins.shape[1])


class GroupFinder:
    """It proposes groups, and measures how far they stand apart. It works out nothing until it is asked."""

    def __init__(self, prepared: Prepared, reach: Collection[int] = ()) -> None:
        """``reach`` holds numbers of groups that must be proposed, however little the rows suggest them."""
        self.prepared, self.reach = prepared, reach

    @cached_property
    def _columns(self) -> Array:
        return sample(self.prepared.values, 0, self.prepared.observation)[1]

    @cached_property
    def rows(self) -> Array:
        """Those to fit, chosen and ordered by their values."""
        values = self.prepared.values
        rows = evenly(values.shape[0], max(MOST_ROWS, 10 * MOST_CELLS // values.shape[1]))
        return order_by_value(values, rows)[
            evenly(len(rows), min(MOST_ROWS, MOST_CELLS // len(self._columns)))
        ]

    @cached_property
    def projection(self) -> Projection:
        return Projection.of(self._own_cells(self.rows))

    def cloud(self, rows: Array) -> Cloud:
        return self.projection.cloud(self._own_cells(rows))

    def _own_cells(self, rows: Array) -> Array:
        blocks = row_blocks(rows, self.prepared.values.shape[1])
        return np.concatenate([self._few_own_cells(rows[block]) for block in blocks])

    def _few_own_cells(self, rows: Array) -> Array:
        prepared = self.prepared
        values, observation = prepared.joined_rows(rows), prepared.observation
        if prepared.row_divisors is not None:
            values = values * prepared.row_divisors[rows, None]
        return eased_cells(
            self.prepared,
            self._columns,
            self._powers,
            values,
            observation and observation.take(rows, np.arange(values.shape[1])),
        )

    @cached_property
    def _powers(self) -> Array:
        return eased_powers(self.prepared, self._columns, self.rows)

    @cached_property
    def separation(self) -> Separation:
        cells = self.projection.standard(self._own_cells(self.rows))
        cloud = Cloud(cells @ self.projection.axes, self.projection.rounding)
        return Separation(cloud, cells, self.prepared.types.is_discrete[self._columns])

    @cached_property
    def proposals(self) -> list[Proposal]:
        """The distinct partitions on the model path."""
        found = dict[bytes, Proposal]()
        for groups, labels in ModelPath(self.separation.leading, self.reach).proposals():
            known = found.get(key := partition_key(labels), Proposal(self, groups, labels, 0))
            found[key] = Proposal(self, known.groups, known.labels, known.votes + 1)
        return list(found.values())

    def labels_from(self, rows: Array, labels: Array) -> Array:
        """Those of the finder's rows, from those of any. Others go to the cluster that they are most like."""
        known = np.full(self.prepared.values.shape[0], -1)
        known[rows] = labels = np.unique(labels, return_inverse=True)[1]
        if (absent := known[self.rows] < 0).any():
            mixture = fit_mixture(self.cloud(rows), one_hot(labels), 1, covariances=ONE_SHAPE).mixture
            likeliest = Groups(mixture, np.arange(labels.max() + 1)).labels(self.separation.cloud)
            known[self.rows[absent]] = likeliest[absent]
        return np.unique(known[self.rows], return_inverse=True)[1]

    def diagnostics(self) -> Diagnostics:
        return {
            "cloud": self._of_the_cloud,
            "variances": diagnostic(self.projection.variances[:MOST_VARIANCES]),
        }

    @cached_property
    def _of_the_cloud(self) -> Diagnostics:
        types, variances = self.prepared.types, self.projection.variances
        return self.separation.of_the_cloud() | diagnostics(
            points=len(self.rows),
            width=len(self._columns),
            visible_rank=self.projection.rank,
            first_variance=variances[0],
            second_variance=variances[min(1, len(variances) - 1)],
            leading_share=variances[0] / variances.sum(),
            effective_dimensions=variances.sum() ** 2 / (variances**2).sum(),
            answer_share=types.where(lambda kind: kind.most_levels > 0).mean(),
            discrete_share=types.is_discrete.mean(),
            count_share=types.has_log_link.mean(),
            warped_share=len(types.warped) / len(types.power),
            floored_share=types.is_cut.mean(),
        )

    def among_proposals(self, labellings: Sequence[Array]) -> list[Diagnostics]:
        """How far the partitions on the path agree with each of some labellings of the finder's rows."""
        if not (labellings and self.proposals):
            return [{} for _ in labellings]
        counts, votes = np.array([(own.labels.max(), own.votes) for own in self.proposals]).T
        described = []
        for labels, indices, nestings in zip(
            labellings, *agreements(labellings, [own.labels for own in self.proposals]), strict=True
        ):
            found, steps = {"agreement": indices @ votes / votes.sum()}, counts - labels.max()
            for name, kept in (("same", steps == 0), ("finer", steps == 1), ("coarser", steps == -1)):
                if kept.any():
                    found[f"agreement_with_{name}"] = indices[kept] @ votes[kept] / votes[kept].sum()
                    found[f"nesting_with_{name}"] = nestings[kept].max()
            twins = np.where(steps == 0, indices, 0).round(3)
            described.append(diagnostics(**found) | {"agreements": twins.tolist()})
        return described

    def partitions(self) -> list[Diagnostics]:
        """What the Judge is told of each proposal."""
        labellings = [own.labels for own in self.proposals]
        among = self.among_proposals(labellings)
        return [own | more for own, more in zip(self.separation.of_each(labellings), among, strict=True)]
