"""The groups of a prepared table's rows. They depend neither on a seed nor on the order of the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dense, evenly, scatter
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS, Cloud
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.mixture import Mixture, Partition
from ngsi.matrix.fit.shaped import Start
from ngsi.matrix.groups.components import Components, Group
from ngsi.matrix.groups.dip import dip
from ngsi.matrix.groups.manifold import pieces_of_a_manifold
from ngsi.matrix.groups.path import ModelPath
from ngsi.matrix.groups.points import Projection, eased_cells
from ngsi.matrix.observe.sample import sample
from ngsi.matrix.prepare.prepared import Prepared

MOST_ROWS, MOST_CELLS = 1500, 1_000_000
"""What the mixtures are fitted to."""


@dataclass(frozen=True)
class Groups:
    """Each group is some components of a mixture."""

    mixture: Mixture
    joins: Array
    """1 where a component belongs to a group, (components, groups)."""

    @property
    def count(self) -> int:
        return int(self.joins.shape[1])

    def components(self, cloud: Cloud) -> Array:
        return self.mixture.memberships(self.mixture.distances(cloud.leading(MOST_DIMENSIONS)))[0]

    def memberships(self, cloud: Cloud) -> Array:
        return self.components(cloud) @ self.joins


@dataclass(frozen=True)
class Proposal:
    """Groups from which a fit can start."""

    finder: GroupFinder
    groups: Groups
    must_fill: int

    def of_rows(self, rows: Array) -> Start:
        return Start(self.groups.components(self.finder.cloud(rows)), self.groups.joins, self.must_fill)


class GroupFinder:
    """It proposes groups, and measures how far they stand apart. It works out nothing until it is asked."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared
        self._proposals: dict[int, Groups] = {}

    @cached_property
    def _columns(self) -> Array:
        return sample(self.prepared.values, 0, self.prepared.observation)[1]

    @cached_property
    def rows(self) -> Array:
        """Those to fit, chosen and ordered by their values."""
        values = self.prepared.values
        rows = evenly(values.shape[0], max(MOST_ROWS, 10 * MOST_CELLS // values.shape[1]))
        weights = np.sin(np.arange(1, values.shape[1] + 1))
        keys = [np.nan_to_num(dense(values[rows[some]])) @ weights for some in row_blocks(rows, len(weights))]
        order = np.argsort(np.concatenate(keys), kind="stable")
        return rows[order[evenly(len(rows), min(MOST_ROWS, MOST_CELLS // len(self._columns)))]]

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
            values,
            observation and observation.take(rows, np.arange(values.shape[1])),
        )

    @cached_property
    def _sample(self) -> Cloud:
        return self.cloud(self.rows)

    @cached_property
    def path(self) -> ModelPath:
        return ModelPath(self._sample.leading(MOST_DIMENSIONS))

    @cached_property
    def _elbow(self) -> Partition:
        return self.path.elbow()

    @cached_property
    def _components(self) -> Components:
        return Components(self.path.cloud, self._elbow.labels)

    @cached_property
    def _coarse(self) -> Groups:
        """The components at the elbow of the path, joined where no dip parts them, unless none does."""
        partition, found = self._elbow, self._components.groups(policy.DIP, policy.SOME_DIP)
        joined = grouped(partition, found if len(found) > 1 else None)
        # A component that straddles two groups goes wholly to one. A cluster for each group divides it.
        plain = self.path.fits.get(joined.count, partition)
        shared = plain.memberships.T @ partition.memberships @ joined.joins
        agrees = min(shared.max(axis=axis).sum() for axis in (0, 1)) > policy.MOSTLY * shared.sum()
        return grouped(plain) if agrees and plain.size == joined.count else joined

    @cached_property
    def _likeliest(self) -> Partition:
        """Of the mixtures that were fitted on the way to the elbow."""
        return max([self._elbow, *self.path.fits.values()], key=lambda fit: fit.evidence)

    @cached_property
    def _finest(self) -> Groups:
        """Of ten equal groups, the last few each add too little of the whole gain to pass the elbow."""
        coarse, finest = self._coarse, self._likeliest
        components = Components(self.path.cloud, finest.labels)
        sure = components.groups(policy.DEEP_DIP, policy.SURE_DIP, coarse.count + 1)
        return grouped(finest, sure) if len(sure) > coarse.count else coarse

    @cached_property
    def _pieces(self) -> Array | None:
        if self.prepared.types.is_discrete.any():
            return None
        memberships = self._finest.memberships(self._sample)
        return pieces_of_a_manifold(self._sample.points, memberships, self.projection.rank)

    @cached_property
    def _separated(self) -> Groups:
        """The most that dips part, with those joined that lie on one piece of a bent manifold."""
        groups = self._finest
        if self._pieces is None:
            return groups
        joining = np.eye(self.manifold_pieces)[self._pieces]
        order = np.argsort(-groups.memberships(self._sample).sum(axis=0) @ joining, kind="stable")
        return replace(groups, joins=groups.joins @ joining[:, order])

    def start(self, count: int, exact: bool = False) -> Proposal:
        """As near to ``count`` groups as a mixture can fill. If ``exact``, the fit fills the rest."""
        if count not in self._proposals:
            own = [groups for groups in (self._separated, self._coarse) if groups.count == count]
            self._proposals[count] = own[0] if own else grouped(ModelPath(self.path.cloud).at(count))
        return Proposal(self, self._proposals[count], count if exact else 0)

    # Diagnostics of the table

    @property
    def answer_share(self) -> float:
        """Of the columns, those that hold answers on a few levels."""
        return float(self.prepared.types.where(lambda kind: kind.most_levels > 0).mean())

    @property
    def low_signal_to_noise(self) -> bool:
        return bool(self.projection.low_signal_to_noise)

    @property
    def coarse_groups(self) -> int:
        return self._coarse.count

    @property
    def separated_groups(self) -> int:
        return self._separated.count

    @property
    def mixture_rows(self) -> int:
        return len(self.rows)

    @property
    def gain_of_three_clusters(self) -> float:
        """Of the better of two and three, over one."""
        return self.path.gain_of_three()

    @property
    def groups_at_dips(self) -> int:
        return len(self._components.groups(policy.DIP, policy.SOME_DIP))

    @property
    def groups_at_sure_dips(self) -> int:
        return len(self._components.groups(policy.DIP, policy.SURE_DIP))

    @property
    def groups_at_sure_deep_dips(self) -> int:
        return len(self._components.groups(policy.DEEP_DIP, policy.SURE_DIP))

    @property
    def likeliest_components(self) -> int:
        return self._likeliest.size

    @property
    def gain_of_sure_groups(self) -> float:
        """Of as many clusters as sure dips part."""
        return self.path.gain(self.groups_at_sure_dips)

    @property
    def mixture_gain(self) -> float:
        """Of the likeliest mixture, over a single cluster."""
        return self._likeliest.evidence - self.path.fits[1].evidence

    @property
    def gap_density(self) -> float:
        return self._components.gap_density()

    @property
    def manifold_pieces(self) -> int:
        """0 if the rows lie on no thin, bent manifold."""
        return 0 if self._pieces is None else int(self._pieces.max()) + 1

    @property
    def modes_of_the_total(self) -> int:
        """2 if the rows show a dip along their leading component, and otherwise 1."""
        cloud = self._sample
        axis = np.linalg.eigh(scatter(cloud.points))[1][:, -1:]
        # A total of several answers has finer steps than any of them.
        line = Cloud(cloud.points @ axis, axis.T @ cloud.rounding @ axis / 4)
        upper = line.points[:, 0] > line.points.mean()
        return 1 + dip(line, ~upper, upper).reaches(policy.DIP, policy.SOME_DIP)


def grouped(partition: Partition, groups: list[Group] | None = None) -> Groups:
    """The largest first. None makes each component a group."""
    joins = np.eye(partition.size)
    if groups is not None:
        joins = np.column_stack([joins[:, list(group)].sum(axis=1) for group in groups])
    order = np.argsort(-partition.memberships.sum(axis=0) @ joins, kind="stable")
    return Groups(partition.mixture, joins[:, order])
