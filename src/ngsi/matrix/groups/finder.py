"""The groups of a prepared table's rows. They depend neither on a seed nor on the order of the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dense, evenly
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.mixture import MOST_DIMENSIONS, Cloud, Mixture, Partition
from ngsi.matrix.groups.apart import Components, Group
from ngsi.matrix.groups.ladder import MOST_CLUSTERS, Ladder
from ngsi.matrix.groups.points import Projection, eased_cells
from ngsi.matrix.groups.sheets import pieces_of_a_sheet
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sample import sample
from ngsi.matrix.prepare.prepared import Prepared

MOST_ROWS, MOST_CELLS = 1500, 1_000_000
"""What the mixtures are fitted to. Every row is then placed."""


@dataclass(frozen=True)
class Groups:
    """Each group is some components of a mixture."""

    mixture: Mixture
    joins: Array
    """1 where a component belongs to a group, (components, groups)."""
    apart: bool
    """False if they only divide up a continuum."""

    @property
    def count(self) -> int:
        return int(self.joins.shape[1])

    def memberships(self, cloud: Cloud) -> Array:
        distances = self.mixture.distances(cloud.leading(MOST_DIMENSIONS))
        return self.mixture.memberships(distances)[0] @ self.joins


class GroupFinder:
    """Works out nothing until it is asked."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared

    @property
    def holds_answers(self) -> bool:
        return bool(self.prepared.types.are("binary", "ordinal", "category").mean() > policy.MOSTLY)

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

    def new_cloud(self, values: Array, observation: Observation | None) -> Cloud:
        """Of further prepared rows."""
        return self.projection.cloud(eased_cells(self.prepared, self._columns, values, observation))

    def _own_cells(self, rows: Array) -> Array:
        blocks = row_blocks(rows, self.prepared.values.shape[1])
        return np.concatenate([self._few_own_cells(rows[block]) for block in blocks])

    def _few_own_cells(self, rows: Array) -> Array:
        prepared = self.prepared
        values, observation = dense(prepared.values[rows]), prepared.observation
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
    def ladder(self) -> Ladder:
        return Ladder(self._sample.leading(MOST_DIMENSIONS))

    @cached_property
    def groups(self) -> Groups:
        """Those that stand apart; where there are none, the mixture's own components."""
        partition = self.ladder.elbow()
        components = Components(self.ladder.cloud, partition.labels)
        found = components.groups(policy.VALLEY, policy.SOME_VALLEY)
        apart = len(found) > 1 and self._stand_apart(components)
        coarse = self._plainest(partition, grouped(partition, found if len(found) > 1 else None, apart))
        return self._unbroken(self._finest(coarse), coarse) if apart else coarse

    def _stand_apart(self, components: Components) -> bool:
        sure = len(components.groups(policy.VALLEY, policy.SURE_VALLEY))
        kept, whole = self.ladder.gain(sure), self.ladder.gain(MOST_CLUSTERS)
        if sure < 2 or whole <= policy.MIXTURE_EVIDENCE:
            return False
        # A curve always gains by further pieces. Votes and ratings are too noisy to trace one.
        climbs = kept < (1 - policy.COMPONENT_SHARE) * whole and not self.holds_answers
        if climbs and whole > policy.VAST_GAIN * len(components.labels):
            return components.has_chasm(policy.GAP)
        return kept > policy.GROUPS_OF_THE_GAIN * whole or components.has_chasm()

    def _plainest(self, partition: Partition, joined: Groups) -> Groups:
        """A component that straddles two groups goes wholly to one. A cluster for each group divides it."""
        plain = self.ladder.rungs.get(joined.count, partition)
        shared = plain.memberships.T @ partition.memberships @ joined.joins
        agrees = min(shared.max(axis=axis).sum() for axis in (0, 1)) > policy.MOSTLY * shared.sum()
        return grouped(plain, None, joined.apart) if agrees and plain.size == joined.count else joined

    def _finest(self, coarse: Groups) -> Groups:
        """Of ten equal groups, the last few each add too little of the whole gain to pass the elbow."""
        finest = max(self.ladder.rungs.values(), key=lambda rung: rung.evidence)
        components = Components(self.ladder.cloud, finest.labels)
        sure = components.groups(policy.DEEP_VALLEY, policy.SURE_VALLEY, coarse.count + 1)
        return grouped(finest, sure, True) if len(sure) > coarse.count else coarse

    def _unbroken(self, groups: Groups, coarse: Groups) -> Groups:
        """With those joined that lie on one piece of a bent sheet."""
        if self.prepared.types.are("binary", "ordinal", "category", "count").any():
            return groups
        memberships = groups.memberships(self._sample)
        pieces = pieces_of_a_sheet(self._sample.points, memberships, self.projection.rank)
        if pieces is None:
            return groups
        if pieces.max() == 0:
            return replace(coarse, apart=False)
        joining = np.eye(pieces.max() + 1)[pieces]
        order = np.argsort(-memberships.sum(axis=0) @ joining, kind="stable")
        return replace(groups, joins=groups.joins @ joining[:, order])

    def can_be_cut(self) -> bool:
        """Whether two or three clusters fit better than one. That is quicker to tell than the ``groups``."""
        return self.ladder.a_few_beat_one()

    def exactly(self, count: int) -> Groups:
        """As near to ``count`` groups as a mixture can fill."""
        if self.groups.count == count:
            return self.groups
        return grouped(Ladder(self.ladder.cloud).at(count), None, self.groups.apart)

    def memberships(self, groups: Groups) -> Array:
        """Of every prepared row."""
        count, width = self.prepared.values.shape
        rows = np.arange(count)
        blocks = row_blocks(rows, max(width, MOST_DIMENSIONS**2))
        return np.concatenate([groups.memberships(self.cloud(rows[block])) for block in blocks])


def grouped(partition: Partition, groups: list[Group] | None, apart: bool) -> Groups:
    """The largest first. None makes each component a group."""
    joins = np.eye(partition.size)
    if groups is not None:
        joins = np.column_stack([joins[:, list(group)].sum(axis=1) for group in groups])
    order = np.argsort(-partition.memberships.sum(axis=0) @ joins, kind="stable")
    return Groups(partition.mixture, joins[:, order], apart)
