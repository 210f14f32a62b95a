"""One search for each of several seeds, each on folds of its own."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from joblib import delayed, effective_n_jobs

from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.observe.sample import SAMPLE_CELLS
from ngsi.matrix.select import workers
from ngsi.matrix.select.discovery import Findings, search
from ngsi.matrix.select.processes import LOST_WORKER, end_processes, in_parallel, uses_local_processes
from ngsi.progress import stage


def searches(
    finder: GroupFinder,
    seeds: Sequence[int],
    n_jobs: int | None,
    progress: Callable[[str], None] | None,
    *,
    first_seed: int = 0,
    **options: Any,
) -> dict[int, Findings]:
    """The findings of each seed in order. If one is incomplete it comes last, and some seeds may have none.

    The ``first_seed`` gets the folds of a lone search.
    A short search has too few fits to share out, so whole searches go to this machine's processes.
    """
    sendable = uses_local_processes() and math.prod(finder.prepared.values.shape) <= SAMPLE_CELLS
    found: dict[int, Findings] = {}
    losses: list[str] = []
    started = time.perf_counter()

    def settings(seed: int) -> dict[str, Any]:
        return {"seed": seed, "split": seed - first_seed, **options}

    def goes_on() -> bool:
        return len(found) < len(seeds) and all(findings.complete for findings in found.values())

    def spreading_pays() -> bool:
        left = len(seeds) - len(found)
        ahead = (time.perf_counter() - started) * left / len(found)
        return sendable and 1 < effective_n_jobs(n_jobs) <= left and ahead > 2 * workers.WORTH_PROCESSES

    def announced() -> AbstractContextManager[None]:
        name = f"Search {len(found) + 1} of {len(seeds)}" * (len(seeds) > 1)
        if progress and name:
            progress(name)
        return stage(name) if name else nullcontext()

    def keep(seed: int, own: Findings) -> None:
        found[seed] = own
        # Only the first run that made a pick can be the one that is fitted.
        for later in sorted(x for x in found if found[x].picked == own.picked and found[x].complete)[1:]:
            found[later] = replace(found[later], engine=None)

    try:
        while goes_on() and not (found and spreading_pays()):
            with announced():
                seed = seeds[len(found)]
                keep(seed, search(finder, n_jobs=n_jobs, progress=progress, **settings(seed)))
        if goes_on():
            rest = seeds[len(found) :]
            calls = [delayed(search)(finder, n_jobs=1, **settings(seed)) for seed in rest]

            def here(at: int) -> Findings:
                return search(finder, n_jobs=1, **settings(rest[at]))

            with in_parallel(calls, here, n_jobs, lambda: losses.append(LOST_WORKER)) as answers:
                while goes_on():
                    with announced():
                        at, own = next(answers)
                        keep(rest[at], own)
    except KeyboardInterrupt:
        if not found:
            raise
        if goes_on():
            found[min(set(seeds) - set(found))] = replace(found[seeds[0]], complete=False)
    if not all(findings.complete for findings in found.values()):
        end_processes()
    order = sorted(found, key=lambda seed: (not found[seed].complete, seed))
    return {seed: replace(found[seed], notes=[*found[seed].notes, *losses]) for seed in order}
