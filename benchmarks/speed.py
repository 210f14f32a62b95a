"""Guided search beside the scikit-learn grid, exhaustive search, and guiders that ignore the data."""

import argparse
import subprocess
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import ngsi
from benchmarks.accuracy import row
from benchmarks.suite import SUITE, draw, with_gaps
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.judge.ranking import ranked
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.rules.moves import is_redundant
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.select import discovery
from ngsi.matrix.select.domain import MatrixDomain
from ngsi.matrix.select.processes import end_processes


def timed(function, *arguments, clock=time.process_time, **options):
    started = clock()
    return function(*arguments, **options), clock() - started


def grid(values):
    for model in (PCA(), FactorAnalysis(), GaussianMixture(covariance_type="diag")):
        GridSearchCV(model, {"n_components": (1, 2, 3, 5, 8, 10, 12, 15, 20)}, cv=5).fit(values)


def against_grid(options):
    totals = np.zeros(2)
    row("Model", "ngsi (s)", "Grid (s)")
    for name in SUITE:
        matrices = [draw(name, seed) for seed in options.seeds]
        times = np.mean([(timed(ngsi.discover, x)[1], timed(grid, x)[1]) for x in matrices], axis=0)
        totals += times / len(SUITE)
        row(name, *times.round(2))
    row("Mean", *totals.round(2), f"ratio {totals[0] / totals[1]:.2f}")
    if options.data:
        patches = ngsi.read_matrix(options.data / "patches/patches.csv")
        seconds = np.mean([timed(ngsi.discover, patches, seed=seed)[1] for seed in range(3)])
        row("Image patches", f"{seconds:.1f}", f"{seconds / totals[0]:.1f} suite matrices")
    command = [sys.executable, "-m", "ngsi", "--help"]
    runs = (timed(subprocess.run, command, capture_output=True, clock=time.perf_counter) for _ in range(5))
    row("ngsi --help", f"{np.median([seconds for _, seconds in runs]):.2f}")


def against_exhaustive(options):
    totals, agreed = np.zeros(6), 0
    row(
        "Model",
        "Guided right",
        "Exhaustive right",
        "Guided fits",
        "Exhaustive fits",
        "Guided (s)",
        "Exhaustive (s)",
    )
    for name, model in SUITE.items():
        own = np.zeros(6)
        for seed in options.seeds:
            results, times = zip(
                *(timed(ngsi.discover, draw(name, seed), guider=g) for g in ("default", None)), strict=True
            )
            right = [str(result.structure) in model.answers for result in results]
            own += [*right, *(len(result.candidates) - 1 for result in results), *times]
            agreed += results[0].structure == results[1].structure or _within_an_error(*results)
        totals += own
        row(name, *own[:2].astype(int), *(own[2:] / len(options.seeds)).round(1))
    runs = len(SUITE) * len(options.seeds)
    row("All", *totals[:2].astype(int), *(totals[2:] / runs).round(2))
    row(
        f"{totals[5] / totals[4]:.1f} times faster; the same answer or within one error in {agreed} of {runs}"
    )


def _within_an_error(guided, exhaustive):
    rival = next((c for c in exhaustive._record.candidates if c.structure == guided.structure), None)
    return rival is not None and rival.lead <= rival.lead_stderr


def _leads_to(structure, answer):
    """Whether the answer can be grown from the structure."""
    if structure in (G, answer):
        return True
    pairs = zip(structure.children, answer.children, strict=False)
    return (
        type(structure) is type(answer)
        and bool(structure.children)
        and all(_leads_to(*pair) for pair in pairs)
    )


def _frequency(move):
    """How many of the suite's own right answers a move leads to: the best case for a fixed order."""
    return sum(any(_leads_to(move.result, parse(a)) for a in model.answers) for model in SUITE.values())


def blind_search(values, budget, priority):
    """Spend this many fits on moves from the best structure so far, in an order that ignores the data.

    Moves of priority 0 are never made, so the search falls back to the next best structure.
    """
    with discovery.open_trials(values, None, 0) as trials:
        domain = MatrixDomain(trials, None, 3, None, {"row", "column"})
        for _ in range(budget):
            for state in (trials.pick(), *ranked([t for t in trials.all.values() if t.usable])):
                fresh = [m for m in domain.moves(state) if m.result not in trials.all]
                if moves := [m for m in fresh if not is_redundant(m.result) and priority(m) > 0]:
                    trials.run([Trial(max(moves, key=priority).result, state)])
                    break
        return trials.pick().structure


def against_blind_orders(options):
    rng, right = np.random.default_rng(0), Counter()
    orders = {"random order": lambda _: rng.random(), "fixed order by frequency": _frequency}
    for name, model in SUITE.items():
        for seed in options.seeds:
            guided = ngsi.discover(draw(name, seed))
            right["network"] += str(guided.structure) in model.answers
            for label, priority in orders.items():
                pick = blind_search(guided._record.prepared.values, len(guided.candidates) - 1, priority)
                right[label] += str(pick) in model.answers
    for label, count in right.items():
        row(label, f"{count}/{len(SUITE) * len(options.seeds)}")


def against_one_core(arguments):
    """Wall time, so the machine must be quiet. The guided searches are of 2,000 x 500."""
    binary, large = "binary matrix factorisation", (2000, 500)
    row("Search", "One core (s)", "Two (s)", "Ratio")
    for label, values, options in (
        ("Guided, 10 clusters with gaps", with_gaps(draw("clustering", 0, shape=large)), {}),
        ("Guided, BCTF of size 40 with gaps", with_gaps(draw("BCTF", 0, shape=large, size=40)), {}),
        ("Exhaustive, 600 x 400", draw(binary, 0, shape=(600, 400), size=14), {"guider": None}),
        ("20 repeats, 200 x 200", draw(binary, 0), {"repeats": 20}),
    ):
        times = []
        for n_jobs in (1, 2) * min(arguments.count, 3):
            times.append(timed(ngsi.discover, values, n_jobs=n_jobs, clock=time.perf_counter, **options)[1])
            # Each run pays for starting its processes.
            end_processes()
        one, two = np.median(np.reshape(times, (-1, 2)), axis=0)
        row(label, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


if __name__ == "__main__":
    parts = {
        "grid": against_grid,
        "exhaustive": against_exhaustive,
        "orders": against_blind_orders,
        "cores": against_one_core,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=10, help="seeds for each model")
    parser.add_argument("--data", type=Path, help="the folder of real tables")
    arguments = parser.parse_args()
    arguments.seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    warnings.simplefilter("ignore")
    ngsi.discover(draw("clustering", 0))
    with threadpool_limits(1):
        parts[arguments.part](arguments)
