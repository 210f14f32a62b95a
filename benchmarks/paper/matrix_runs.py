"""What the matrix tables and figures share: their options, the methods, and timed runs of them."""

import argparse
import json
import math
import time
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import ngsi
from benchmarks.paper import mat2seq
from benchmarks.paper.algorithm1 import follow_guider
from benchmarks.suite import SUITE, draw
from ngsi.matrix.prepare.steps import prepare

SEARCHES = {"Exhaustive": None, "CNN guider": "cnn", "Default guider": "default"}
UNSCORED = {"Algorithm 1, CNN": "cnn", "Algorithm 1, default": "default"}
METHODS = ("Exhaustive", "Mat2Seq", "CNN guider", "Default guider", *UNSCORED)
REAL_DATA = {"motion capture": "mocap/mocap_200_noisy.csv", "image patches": "patches/patches.csv"}
FIRST_SEED = 600
"""Away from the small seeds on which the engine was developed."""

_mat2seq = cache(mat2seq.load)


class Run(NamedTuple):
    structure: str
    fits: int
    seconds: float


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", action="store_true", help="a few seconds' worth, to see that it runs")
    return parser


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--runs",
        type=Path,
        help="keep finished runs in this file and reuse them; delete it when the code changes",
    )


class Runner:
    """Runs a method on a suite model or a real matrix, once for each seed."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.small = options.small
        self.seeds = range(FIRST_SEED, FIRST_SEED + (1 if options.small else options.seeds))
        self._data = getattr(options, "data", None)
        self._file = options.runs
        self._done = json.loads(self._file.read_text()) if self._file and self._file.exists() else {}
        torch.set_num_threads(1)
        # Imports and weight files are paid for once, and should not count against whichever run is first.
        for guider in ("cnn", "default"):
            ngsi.discover(ngsi.simulate("G", shape=(20, 10)), guider=guider, depth=1)

    def runs(self, method: str, source: str, depth: int = 3) -> list[Run]:
        return [self._run(method, source, depth, seed) for seed in self.seeds]

    def _run(self, method: str, source: str, depth: int, seed: int) -> Run:
        key = f"{method}/{source}/{depth}/{seed}/{'small' if self.small else 'full'}"
        if key not in self._done:
            values = self._matrix(source, seed)
            with threadpool_limits(1):
                started = time.process_time()
                structure, fits = infer(method, values, depth, seed)
                self._done[key] = (structure, fits, time.process_time() - started)
            if self._file:
                self._file.write_text(json.dumps(self._done))
        return Run(*self._done[key])

    def _matrix(self, source: str, seed: int) -> np.ndarray:
        if source in SUITE:
            return draw(source, seed, shape=(50, 30), size=3) if self.small else draw(source, seed)
        values = ngsi.read_matrix(self._data / REAL_DATA[source]).to_numpy()
        return values[:20, :8] if self.small else values


def infer(method: str, values: np.ndarray, depth: int, seed: int) -> tuple[str, int]:
    """The method's answer, and how many structures it fitted and scored."""
    if method in SEARCHES:
        found = ngsi.discover(values, guider=SEARCHES[method], depth=depth, seed=seed, n_jobs=1)
        return str(found.structure), len(found.candidates)
    prepared = np.nan_to_num(prepare(values).values)
    if method == "Mat2Seq":
        return _mat2seq().spell(prepared), 0
    return str(follow_guider(prepared, UNSCORED[method], depth=depth, seed=seed)), 0


def mean_seconds(runs: Iterable[Run]) -> float:
    return float(np.mean([run.seconds for run in runs]))


def tally(structures: Iterable[str], answers: Iterable[str] = ()) -> str:
    """Each outcome, with how often it came where the seeds disagree."""
    counts = Counter("right" if text in answers else f"`{text}`" for text in structures)
    return ", ".join(text if len(counts) == 1 else f"{text} ×{n}" for text, n in counts.most_common())


def ratio(slow: float, fast: float) -> str:
    return f"{slow / fast if fast else math.inf:.1f}×"
