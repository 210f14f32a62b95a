"""Guided search, free of any domain. Greedy, beam, exhaustive and backtracking search are one loop."""

from ngsi.search.domain import Domain, Guider, Option, Step
from ngsi.search.levels import Trace, search

__all__ = ["Domain", "Guider", "Option", "Step", "Trace", "search"]
