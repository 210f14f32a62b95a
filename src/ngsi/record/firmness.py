"""Further fits that show whether another run would give the same answer. Only a strong verdict needs them."""

from __future__ import annotations

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix import policy
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.observe.sample import sample
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.moves import complexity
from ngsi.matrix.rules.registry import PRODUCTIONS, by_column, has_factors, ordered_axes
from ngsi.matrix.select.discovery import open_trials
from ngsi.matrix.select.regrouping import regrouped
from ngsi.matrix.select.trials import Trial
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.window import Window


@remembered
def skipped_rivals(record: Record) -> list[Candidate]:
    """The plainer factorisations that would win a tie with the pick, and that the guider passed over."""
    pick, prepared, fitted = record.structure, record.prepared, {c.structure for c in record.candidates}
    forms = [
        form
        for form in PRODUCTIONS
        if has_factors(form)
        and by_column(form) == by_column(pick)
        and complexity(form) < complexity(pick)
        and form not in fitted
    ]
    if not forms or pick.depth > 1 or ordered_axes(pick):
        return []
    with open_trials(prepared.values, seed=record.options.seed, **prepared.setting) as trials:
        own, *others = (Trial(structure, trials.root, 1) for structure in (pick, *forms))
        trials.run([own, *others])
        return [c for c in trials.candidates(own) if c.structure in forms] if own.usable else []


@remembered
def recounted(record: Record) -> dict[str, list[int]]:
    """The numbers of clusters that the pick finds with other seeds, each time on other rows in another order.

    It stops at the first count that differs.
    """
    prepared, structure = record.prepared, record.structure
    found: dict[str, list[int]] = {name: [] for name in record.sizes if name.endswith("_clusters")}
    ordered = "row" in ordered_axes(structure)
    for turn in range(policy.RECOUNTS if found else 0):
        seed = record.options.seed + 1 + turn
        rows, columns = sample(prepared.values, seed, prepared.observation)
        rng = np.random.default_rng([seed, *b"recount"])
        rows = rng.permutation(rows)[: int(np.ceil(policy.RECOUNTED_SHARE * len(rows)))]
        rows = np.sort(rows) if ordered else rows
        part = Window(prepared, record.summary, rows, columns).prepared
        try:
            fit = fit_whole(
                part.values,
                structure,
                seed=seed,
                steps=part.steps,
                observation=part.observation,
                positions=part.positions if ordered else None,
            )
            sizes = regrouped(fit.summary, GroupFinder(part))[0].sizes
        except InputError:
            sizes = {}
        for name, counts in found.items():
            counts.append(int(sizes.get(name, 1)))
        if any(counts[-1] != record.sizes[name] for name, counts in found.items()):
            break
    return found
