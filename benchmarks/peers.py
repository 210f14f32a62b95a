"""Peers' answers do not change with ngsi, so they may be kept between runs. Their times never are."""

import os

from joblib import Memory

KEPT_IN = "NGSI_PEERS"
"""The variable that names the folder. ``benchmarks.results`` sets it, and without it nothing is kept."""


def kept(peer):
    """The same function, which runs once for the same source and arguments."""
    return Memory(os.environ.get(KEPT_IN), verbose=0).cache(peer)
