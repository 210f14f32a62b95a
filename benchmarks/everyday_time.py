"""The everyday suite's series: regimes, periods, and tables that have neither. Drawn without ngsi's code.

``python -m benchmarks.everyday_time`` scores them, with hmmlearn, told the count, beside the regimes.
``--data DIR`` adds the room sensors, and ``--scale`` times a long series.
"""

import argparse
import time
import tracemalloc
import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks.everyday import Planted, draw
from benchmarks.peers import kept
from benchmarks.printing import DEVELOPED, out_of, print_table, row


@dataclass
class Series:
    frame: pd.DataFrame
    regimes: np.ndarray | None = None
    periods: tuple[int, ...] = ()

    def is_answered_by(self, found):
        if self.regimes is None:
            return tuple(found.periods) == self.periods and "regimes" not in found.sizes
        counted = found.sizes.get("regimes") == len(set(self.regimes)) and not found.periods
        return counted and adjusted_rand_score(self.regimes, found.row_clusters) >= 0.85


def shape(rng):
    return rng.integers(250, 701), round(np.exp(rng.uniform(np.log(4), np.log(120))))


def named(rng, values, dated=0.5, frequency="D"):
    frame = Planted(values * rng.uniform(0.7, 1.4, values.shape[1]) + rng.normal(0, 3, values.shape[1])).frame
    if rng.random() < dated:
        frame.insert(0, "date", pd.date_range("1960-01-01", periods=len(frame), freq=frequency))
    return frame


def markov(rng, rows, count):
    """Each regime comes at least twice."""
    while True:
        switches = rng.random(rows) < rng.uniform(0.02, 0.06)
        path = np.cumsum(switches * rng.integers(1, count, rows)) % count
        if np.bincount(path[switches], minlength=count).min() >= 2:
            return path


def noise(rng, rows, columns):
    """Independent, or in a third of the draws with a factor."""
    shared = np.outer(rng.normal(size=rows), rng.normal(size=columns)) * (rng.random() < 1 / 3)
    return rng.normal(size=(rows, columns)) + shared


def levels(rng):
    rows, columns = shape(rng)
    path, centres = markov(rng, rows, 3), np.linalg.qr(rng.normal(size=(columns, 3)))[0].T
    return Series(named(rng, centres[path] * rng.uniform(1.9, 2.6) + noise(rng, rows, columns)), path)


def spreads(rng):
    rows, columns = shape(rng)
    path = markov(rng, rows, 2)
    return Series(named(rng, noise(rng, rows, columns) * rng.uniform(2, 3) ** path[:, None]), path)


def levels_in_drift(rng):
    """The noise is autocorrelated, and the two levels lie three to four of its deviations apart."""
    rows, columns, persistence = rng.integers(250, 701), rng.integers(1, 7), rng.uniform(0.6, 0.95)
    steps, path = rng.normal(size=(rows + 100, columns)) * np.sqrt(1 - persistence**2), markov(rng, rows, 2)
    jump = rng.normal(size=columns)
    values = np.outer(path, rng.uniform(3, 4) * jump / np.linalg.norm(jump))
    return Series(named(rng, values + lfilter([1], [1, -persistence], steps, axis=0)[100:], 1), path)


def drifting(rng, rows, columns):
    rank, persistence = rng.integers(1, 4), rng.choice([0.9, 0.97, 1.0])
    factors = lfilter([1], [1, -persistence], rng.normal(size=(rows, rank)), axis=0)
    signal = factors / factors.std(axis=0) @ rng.normal(size=(rank, columns)) / np.sqrt(rank)
    return signal + rng.uniform(0.3, 0.8) * rng.normal(size=signal.shape)


def seasonal(rng, dated):
    (rows, columns), period = shape(rng), int(rng.choice([7, 11, 12]))
    wave = np.sin(2 * np.pi * np.arange(period) / period + rng.uniform(0, 7))
    cycle = np.outer(wave * 1.4 if rng.random() < 0.5 else rng.normal(size=period), rng.normal(size=columns))
    values = drifting(rng, rows, columns) + rng.uniform(0.4, 1.5) * cycle[np.arange(rows) % period]
    return Series(named(rng, values, dated, "MS" if period == 12 else "D"), periods=(period,))


def dated_period(rng):
    return seasonal(rng, 1)


def undated_period(rng):
    return seasonal(rng, 0)


def absent_days(rng):
    series = seasonal(rng, 1)
    return Series(series.frame[rng.random(len(series.frame)) > 0.2], periods=series.periods)


def walks(rng):
    rows, columns = shape(rng)
    own = rng.normal(size=(rows, columns)).cumsum(axis=0) + rng.uniform(0, 2) * rng.normal(
        size=(rows, columns)
    )
    return Series(named(rng, own if rng.random() < 0.5 else drifting(rng, rows, columns)))


def shuffled(rng):
    frame = rng.choice([levels, spreads, undated_period])(rng).frame.drop(columns="date", errors="ignore")
    return Series(named(rng, rng.permutation(frame.to_numpy())))


KINDS = (levels, spreads, dated_period, undated_period, absent_days, walks, shuffled)
SETS = {
    "Regimes of level": [levels],
    "Regimes of spread": [spreads],
    "Regimes under autocorrelated noise": [levels_in_drift],
    "A period": [dated_period, undated_period, absent_days],
    "Neither: walks and shuffled rows": [walks, shuffled],
}
EVERY_KIND = [kind for kinds in SETS.values() for kind in kinds]


def hmmlearn_score(frame, regimes):
    """The likeliest of three starts, with full covariances unless the table is wide."""
    from hmmlearn.hmm import GaussianHMM

    values = frame.select_dtypes("number").to_numpy()
    values, form = (
        (values - values.mean(axis=0)) / values.std(axis=0),
        "full" if values.shape[1] < 24 else "diag",
    )
    fits = [GaussianHMM(len(set(regimes)), form, n_iter=50, random_state=s).fit(values) for s in range(3)]
    return adjusted_rand_score(regimes, max(fits, key=lambda fit: fit.score(values)).predict(values))


def suite(label, kinds, seeds):
    right, scores = [], []
    for kind, seed in product(kinds, seeds):
        series = draw(kind, seed)
        found = ngsi.discover(series.frame, n_jobs=1)
        right.append(series.is_answered_by(found))
        if not right[-1]:
            row(kind.__name__, seed, found.structure, found.sizes, found.periods)
        if series.regimes is not None:
            scores.append(both_scores(found, series.frame, series.regimes))
    return label, out_of(right), *([f"{own:.3f}" for own in np.mean(scores, axis=0)] if scores else ["", ""])


def both_scores(found, frame, regimes):
    return adjusted_rand_score(regimes, found.clusters()), kept(hmmlearn_score)(frame, regimes)


def lone_columns(seeds):
    """How often noise is not said to have a trend, a season, regimes or a chain."""
    right = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        rows = round(np.exp(rng.uniform(np.log(30), np.log(400))))
        draws = rng.normal(size=rows), rng.standard_t(4, rows), rng.lognormal(size=rows), rng.poisson(4, rows)
        dates = pd.date_range("1990", periods=rows, freq=rng.choice(["D", "MS", "QS"]))
        found = ngsi.discover(pd.Series(draws[seed % 4], dates if rng.random() < 0.7 else None), n_jobs=1)
        is_chain = str(found.structure) == "CG+G"
        right.append(
            not (is_chain or found.periods or "regimes" in found.sizes or "has a trend" in str(found))
        )
        if not right[-1]:
            row("noise", seed, found.name, found.periods)
    return "Neither: one column of noise", out_of(right), "", ""


def occupancy(folder):
    frame = ngsi.read_matrix(folder / "series/occupancy.csv")
    truth = frame.pop("truth")
    return (
        f"Room sensors{DEVELOPED}",
        "",
        *(f"{own:.3f}" for own in both_scores(ngsi.discover(frame), frame, truth)),
    )


def scale():
    """CPU seconds and the peak of traced memory. The plain chain has no dates, season or regimes to fit."""
    for rows in (25_000, 100_000):
        rng, steps = np.random.default_rng(7000), np.arange(rows)
        plain, dates = drifting(rng, rows, 50), pd.date_range("2000", periods=rows, freq="h")
        seasons = pd.DataFrame(plain + rng.normal(size=(24, 50))[steps % 24], dates)
        regimes = pd.DataFrame(
            rng.normal(size=(3, 50))[markov(rng, rows, 3)] + rng.normal(size=plain.shape), dates
        )
        for name, table, structure in (
            ("plain chain", plain, "CG+G"),
            ("regimes", regimes, "HG+G"),
            ("dates and a period", seasons, "CG+G"),
            ("search, dates and a period", seasons, None),
        ):
            tracemalloc.start()
            started = time.process_time()
            found = ngsi.fit(table, structure) if structure else ngsi.discover(table, n_jobs=1)
            fitted = time.process_time()
            found.forecast(24)
            figures = f"{fitted - started:.1f} s", f"forecast {time.process_time() - fitted:.1f} s"
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            row(
                f"{rows:,} x 50",
                name,
                *figures,
                f"{peak:.0f} MB",
                f"{found.structure} {found.sizes} {found.periods}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=10, help="seeds for each kind")
    parser.add_argument("--only", nargs="*", metavar="KIND", default=[kind.__name__ for kind in EVERY_KIND])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--lone", type=int, default=0, metavar="N", help="N lone columns of noise")
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.count)
    chosen = {
        label: [kind for kind in kinds if kind.__name__ in options.only] for label, kinds in SETS.items()
    }
    rows = [suite(label, kinds, seeds) for label, kinds in chosen.items() if kinds]
    if options.lone:
        rows.append(lone_columns(range(options.first_seed, options.first_seed + options.lone)))
    if options.data:
        rows.append(occupancy(options.data))
    if rows:
        print_table(["Series", "Right", "ARI", "hmmlearn's"], rows)
    if options.scale:
        scale()


if __name__ == "__main__":
    main()
