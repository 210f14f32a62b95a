"""What is said of a series beyond its pick: whether it is one at all, and what its level does."""

from __future__ import annotations

from typing import Literal

from scipy.special import ndtri

from ngsi.matrix import policy

CLEAR_TREND = 2.8
"""In standard errors. About one walk in a hundred passes."""
REVERTS = 10
"""A level returns to its mean if the series is this many times as long as the chain's memory."""

Course = Literal["trend", "steady", "reverting", "walk"]


def shows_order(errors: float, columns: int) -> bool:
    """From the standard errors by which neighbouring rows are alike, in the column where that is most."""
    return bool(errors > -ndtri(policy.FALSE_ORDER / columns))


def course(trend_errors: float, memories: float | None) -> Course:
    """``memories`` is the series' length over its chain's memory, or None if no chain was picked."""
    if trend_errors > CLEAR_TREND:
        return "trend"
    if memories is None:
        return "steady"
    return "reverting" if memories > REVERTS else "walk"
