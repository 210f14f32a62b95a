"""One search for each of several seeds."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import delayed, effective_n_jobs

from ngsi.matrix import workers
from ngsi.matrix.arrays import Array
from ngsi.matrix.discovery import Findings, search
from ngsi.matrix.folds import SAMPLE_CELLS


def searches(
    values: Array,
    seeds: Sequence[int],
    n_jobs: int | None,
    progress: Callable[[str], None] | None,
    **options: Any,
) -> Iterator[Findings]:
    """The findings in order, up to the first that is incomplete.

    A short search has too few fits to share out, so whole searches go to this machine's processes.
    """
    sendable = workers.uses_local_processes() and np.prod(values.shape) <= SAMPLE_CELLS

    def announce(done: int) -> None:
        if progress and len(seeds) > 1:
            progress(f"Search {done + 1} of {len(seeds)}")

    started, rest = time.perf_counter(), seeds
    while rest:
        announce(len(seeds) - len(rest))
        findings = search(values, seed=rest[0], n_jobs=n_jobs, progress=progress, **options)
        yield findings
        if not findings.complete:
            return
        rest = rest[1:]
        ahead = (time.perf_counter() - started) * len(rest) / (len(seeds) - len(rest))
        if sendable and 1 < effective_n_jobs(n_jobs) <= len(rest) and ahead > 2 * workers.WORTH_PROCESSES:
            break
    if not rest:
        return
    calls = [delayed(search)(values, seed=seed, n_jobs=1, **options) for seed in rest]
    try:
        with workers.in_parallel(calls, n_jobs) as answers:
            for done in range(len(seeds) - len(rest), len(seeds)):
                announce(done)
                yield (findings := next(answers))
                if not findings.complete:
                    break
    except KeyboardInterrupt:
        yield (findings := replace(findings, complete=False))
    if not findings.complete:
        workers.end_processes()
