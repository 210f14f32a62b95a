"""How clear the sizes of the pick are."""

from __future__ import annotations

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix import policy
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.observe.sample import sample
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.select.sizes import SizeScore, score_sizes, values_to_try
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.window import Window


@remembered
def size_scores(record: Record) -> list[SizeScore]:
    return score_sizes(record.prepared, record.structure, record.sizes, record.options.seed)


def seconds_to_score(record: Record) -> float:
    """A rough forecast for ``size_scores``, from the time that the search spent on the pick and its
    forebears."""
    known, seconds = {candidate.structure: candidate for candidate in record.candidates}, 0.0
    candidate = known.pop(record.structure, None)
    while candidate is not None:
        seconds += candidate.seconds
        candidate = None if candidate.parent is None else known.pop(candidate.parent, None)
    return seconds * sum(map(len, values_to_try(record.prepared, record.structure, record.sizes).values()))


@remembered
def recounted(record: Record) -> dict[str, list[int]]:
    """The numbers of clusters that the pick finds with other seeds, each time on other rows in another order.

    It stops at the first count that differs.
    """
    prepared, structure = record.prepared, record.structure
    found: dict[str, list[int]] = {name: [] for name in record.sizes if name.endswith("_clusters")}
    for turn in range(policy.RECOUNTS if found else 0):
        seed = record.options.seed + 1 + turn
        rows, columns = sample(prepared.values, seed, prepared.observation)
        rng = np.random.default_rng([seed, *b"recount"])
        rows = rng.permutation(rows)[: int(np.ceil(policy.RECOUNTED_SHARE * len(rows)))]
        rows = np.sort(rows) if "row" in ordered_axes(structure) else rows
        part = Window(prepared, record.summary, rows, columns).prepared
        try:
            sizes = fit_whole(
                part.values, structure, seed=seed, steps=part.steps, observation=part.observation
            ).summary.sizes
        except InputError:
            sizes = {}
        for name, counts in found.items():
            counts.append(int(sizes.get(name, 1)))
        if any(counts[-1] != record.sizes[name] for name, counts in found.items()):
            break
    return found
