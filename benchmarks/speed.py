"""Guided search beside the scikit-learn grid, exhaustive search, guiders that ignore the data, and one core.

Both sides of a ratio are timed on the same table, one after the other, on one thread.
"""

import argparse
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import ngsi
from benchmarks import everyday, everyday_shapes, labelled
from benchmarks.printing import DEVELOPED, out_of, print_table, row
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


def planted_tables(seeds):
    """By set: each table's name, the table, and the same in numbers, which is all that the grid takes."""

    def frames(kinds):
        drawn = ((kind.__name__, everyday.draw(kind, seed).frame) for kind in kinds for seed in seeds)
        return ((name, frame, pd.get_dummies(frame).to_numpy(float)) for name, frame in drawn)

    return {
        "Synthetic suite": ((name, *[draw(name, seed)] * 2) for name in SUITE for seed in seeds),
        "Everyday types": frames(everyday.PARTS["types"]),
        "Everyday shapes": frames(everyday_shapes.KINDS),
    }


def real_tables(data, sealed):
    frames = {
        f"`{folder}/`{DEVELOPED}": {name: own for name, (own, _) in labelled.from_folder(data / folder)}
        for folder in (("groups", "overlapping") if data else ())
    }
    if sealed:
        # As dummies, dates would only slow the grid.
        undated = [(name, own) for name, own, known in labelled.real_tables(True) if known.order != "dated"]
        frames["Sealed, every third"] = dict(undated[::3])
    return {
        label: [(name, frame, labelled.z_scores(frame)) for name, frame in own.items()]
        for label, own in frames.items()
    }


GRID = ("Tables", "Seconds a search", "Of the grid's time", "Median", "Slower than the grid")


def beside_grid(tables):
    """Each table with its result and the seconds of its search, and the figures of `GRID`."""
    searches, times = [], []
    for name, table, numbers in tables:
        found, seconds = timed(ngsi.discover, table)
        searches.append((table, found, seconds))
        times.append((seconds, timed(grid, numbers)[1]))
        row(name, table.shape, found.structure, f"{seconds:.2f} s", f"grid {times[-1][1]:.2f} s")
    ours, theirs = np.transpose(times)
    # A few tables on which the grid does not converge can carry the ratio of the totals.
    figures = ours.mean(), ours.sum() / theirs.sum(), np.median(ours / theirs)
    return searches, [*(f"{figure:.2f}" for figure in figures), out_of(ours > theirs)]


def beside_exhaustive(searches):
    times, agreed = np.zeros(2), []
    for table, guided, seconds in searches:
        exhaustive, longer = timed(ngsi.discover, table, guider=None)
        times += longer, seconds
        agreed.append(guided.structure == exhaustive.structure or _within_an_error(guided, exhaustive))
        fits = f"{len(exhaustive.candidates)} fits against {len(guided.candidates)}"
        row(guided.structure, f"exhaustive {exhaustive.structure}", f"{longer:.2f} s", fits)
    return [f"{times[0] / times[1]:.1f}×", out_of(agreed)]


def on_planted_tables(options):
    rows = []
    for label, tables in planted_tables(options.seeds).items():
        searches, figures = beside_grid(tables)
        rows.append([label, *figures, *beside_exhaustive(searches)])
    print_table([*GRID, "Gain over exhaustive search", "Same answer"], rows)


def on_real_tables(options):
    sets = real_tables(options.data, options.sealed)
    if not sets or not all(sets.values()):
        raise SystemExit("real needs --sealed, or --data with the folders groups and overlapping")
    print_table(GRID, ([label, *beside_grid(tables)[1]] for label, tables in sets.items()))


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
    orders = {"Fixed, by frequency": _frequency, "Random": lambda _: rng.random()}
    for name, model in SUITE.items():
        for seed in options.seeds:
            guided = ngsi.discover(draw(name, seed))
            right["The guider's"] += str(guided.structure) in model.answers
            for label, priority in orders.items():
                pick = blind_search(guided._record.prepared.values, len(guided.candidates) - 1, priority)
                right[label] += str(pick) in model.answers
    print_table(["Order of moves", f"Right, of {len(SUITE) * len(options.seeds)}"], right.items())


def against_one_core(arguments):
    """Wall time, so the machine must be quiet. The guided searches are of 2,000 x 500, with gaps."""
    binary, large = "binary matrix factorisation", (2000, 500)
    rows = []
    for label, values, options in (
        ("Guided, 10 clusters", with_gaps(draw("clustering", 0, shape=large)), {}),
        ("Guided, BCTF of size 40", with_gaps(draw("BCTF", 0, shape=large, size=40)), {}),
        ("Exhaustive", draw(binary, 0, shape=(600, 400), size=14), {"guider": None}),
        ("20 repeats", draw(binary, 0), {"repeats": 20}),
    ):
        times = []
        for n_jobs in (1, 2) * min(arguments.count, 3):
            times.append(timed(ngsi.discover, values, n_jobs=n_jobs, clock=time.perf_counter, **options)[1])
            # Each run pays for starting its processes.
            end_processes()
        one, two = np.median(np.reshape(times, (-1, 2)), axis=0)
        rows.append([label, f"{one:.1f}", f"{one / two:.2f}×"])
    print_table(["Search", "Seconds on one core", "Gain from a second"], rows)


if __name__ == "__main__":
    parts = {
        "planted": on_planted_tables,
        "real": on_real_tables,
        "orders": against_blind_orders,
        "cores": against_one_core,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=3, help="seeds for each kind of table")
    parser.add_argument("--data", type=Path, help="the folder of real tables")
    parser.add_argument("--sealed", action="store_true", help="real: also a third of the sealed half")
    arguments = parser.parse_args()
    arguments.seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    warnings.simplefilter("ignore")
    # Neither side pays for what is loaded on first use.
    ngsi.discover(draw("clustering", 0))
    grid(draw("clustering", 0, shape=(40, 20)))
    with threadpool_limits(1):
        parts[arguments.part](arguments)
