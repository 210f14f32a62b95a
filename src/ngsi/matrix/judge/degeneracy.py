"""Whether some production of a fit adds nothing, fold by fold."""

from __future__ import annotations

from collections.abc import Mapping

from ngsi.matrix import policy
from ngsi.matrix.algebra.autoregression import NO_FURTHER_ORDER, NO_ORDER
from ngsi.matrix.judge.trial import Trial

VISITS = 1.5
"""Regimes come this many times each. States that come once are clusters in a sorted table."""

LEAST = {
    "order_advantage": (policy.ORDER_EVIDENCE, NO_ORDER),
    "step_order_advantage": (policy.ORDER_EVIDENCE, NO_FURTHER_ORDER),
    "regime_persistence": (1 - 1 / policy.SHORTEST_REGIME, "the states do not last"),
    "visits_per_regime": (VISITS, "the states come once each, in a block, which makes them clusters"),
}
"""What each diagnostic must reach in a fit that has it, and what is said of one that falls short."""


def degeneracies(trial: Trial) -> list[str]:
    """The reason for each fold; empty where there is none."""
    return [_shortfall(found) or remark for found, remark in trial.findings]


def _shortfall(found: Mapping[str, float]) -> str:
    return next((why for name, (least, why) in LEAST.items() if name in found and found[name] < least), "")
