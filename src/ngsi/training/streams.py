"""Seeded streams of training examples, kept in JSON lines files from which a later run goes on."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ngsi.errors import InputError
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.extensions import with_extensions

Example = dict[str, Any]
Draw = Callable[[np.random.Generator], Any]
Maker = Callable[[Draw, np.random.Generator], Example]
Draws = Mapping[int, tuple[Draw, float]]
"""By its stream of seeds, each kind of table and its share. A new kind leaves the others as they are."""


@dataclass(frozen=True)
class Streams:
    seed: int
    folder: Path
    n_jobs: int
    progress: Callable[[str], None]

    def examples(self, make: Maker, draws: Draws, tables: int) -> Iterator[Example]:
        for stream, (draw, share) in draws.items():
            self.progress(f"{draw.__name__.replace('_', ' ')}: {(count := round(share * tables)):,} tables")
            with (self.folder / f"{self.seed}-{stream}.jsonl").open("a+", encoding="utf-8") as file:
                file.seek(0)
                done = sum(line.endswith("\n") for line in file)
                file.seek(0)
                file.truncate(sum(map(len, islice(file, done))))
                task = delayed(with_extensions(_line))
                tasks = (task(make, draw, [self.seed, stream, index]) for index in range(done, count))
                for line in Parallel(self.n_jobs, return_as="generator")(tasks):
                    print(line, file=file, flush=True)
                file.seek(0)
                yield from filter(None, map(json.loads, islice(file, count)))


def _line(make: Maker, draw: Draw, seed: list[int]) -> str:
    """A table that ngsi refuses gives no example."""
    with one_thread(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return json.dumps(make(draw, np.random.default_rng(seed)), default=float)
        except InputError:
            return "{}"
