"""The Judge's questions about groups, where they are asked of a whole table outside a search."""

from __future__ import annotations

from functools import partial

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.groups.diagnostics import ClusterDiagnostics
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge import separation
from ngsi.matrix.judge.readings import Readings
from ngsi.matrix.outcome import Diagnostic
from ngsi.matrix.select.diagnostics import measured


class _OnDemand(Readings):
    def __init__(self, source: object) -> None:
        self._source = source

    def __getitem__(self, name: str) -> Diagnostic:
        return measured(name, self._source)


def groups_stand_apart(finder: GroupFinder) -> bool:
    return separation.groups_stand_apart(_OnDemand(finder))


def clusters_are_real(finder: GroupFinder, memberships: Array) -> bool:
    own = ClusterDiagnostics(partial(finder.cloud, finder.rows), memberships[finder.rows])
    return separation.clusters_are_real(_OnDemand(own), _OnDemand(finder))
