"""Planted tables from faint to plain: how often is the headline right, and does `confidence` know it?

The tables are drawn here, without the Judge's simulator. Right means the family and the main size.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.spatial.distance import pdist
from sklearn.metrics import roc_auc_score

import ngsi
from benchmarks.printing import out_of, print_table, row
from benchmarks.real import finding
from ngsi.report.verdict import verdict

BINS = np.array([0, 0.3, 0.5, 0.7, 0.85, 0.95, 1])


def noise(rng, rows, columns, strength):
    return rng.normal(size=(rows, columns)), 0


def factors(rng, rows, columns, strength):
    """Loadings from 0.3 to 0.9 of the noise, in all."""
    rank = int(rng.integers(1, min(4, columns // 3) + 1))
    loadings = rng.normal(0, 0.3 + 0.6 * strength, (rank, columns))
    return rng.normal(size=(rows, rank)) @ loadings + rng.normal(size=(rows, columns)), rank


def groups(rng, rows, columns, strength):
    """The closest centres lie 2.5 to 7 deviations apart."""
    count = int(rng.integers(2, 6))
    centres = rng.normal(size=(count, columns))
    centres *= (2.5 + 4.5 * strength) / pdist(centres).min()
    return centres[rng.integers(count, size=rows)] + rng.normal(size=(rows, columns)), count


def features(rng, rows, columns, strength):
    count = int(rng.integers(2, 5))
    effects = rng.normal(0, (3 + 5 * strength) / np.sqrt(columns), (count, columns))
    return (rng.random((rows, count)) < 0.35) @ effects + rng.normal(size=(rows, columns)), count


def dynamics(rng, rows, columns, strength):
    signals = lfilter([0.44], [1, -0.9], rng.normal(size=(rows, int(rng.integers(1, 4)))), axis=0)
    loadings = rng.normal(0, 0.3 + 0.6 * strength, (signals.shape[1], columns))
    return signals @ loadings + rng.normal(size=(rows, columns)), signals.shape[1]


KINDS = (noise, factors, groups, factors, groups, features, dynamics)
MAIN_SIZES = {"factors": "rank", "dynamics": "rank", "groups": "row_clusters", "features": "row_features"}


def outcome(seed):
    rng, kind = np.random.default_rng([seed, 0xFA1]), KINDS[seed % len(KINDS)]
    rows, columns, strength = int(rng.integers(60, 501)), int(rng.integers(6, 31)), rng.random()
    values, size = kind(rng, rows, columns, strength)
    frame = pd.DataFrame(values, columns=[f"{'qrstuvw'[j % 7]}{j * 37 % 211}" for j in range(columns)])
    with warnings.catch_warnings(action="ignore"):
        found = ngsi.discover(frame, n_jobs=1)
    family = finding(found)[0]
    return {
        "seed": seed,
        "kind": kind.__name__,
        "right": family == kind.__name__ and found.sizes.get(MAIN_SIZES.get(family), 0) == size,
        "confidence": getattr(found, "confidence", None),
        "strong": verdict(found._record).level.startswith("Strong"),
        "found": f"{found.structure} {found.sizes} for {size} at {strength:.2f} in {rows} x {columns}",
    }


def reliability(outcomes):
    """For each bin of confidence: its mean, the share that is right, and the count."""
    binned = outcomes.groupby(pd.cut(outcomes.confidence, BINS), observed=True)
    return binned.agg(confidence=("confidence", "mean"), right=("right", "mean"), count=("right", "size"))


def plot(bins, path):
    from matplotlib.figure import Figure
    from scipy.stats import beta

    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes, hits = figure.subplots(), bins.right * bins["count"]
    low, high = beta.ppf([[0.05], [0.95]], hits + 0.5, bins["count"] - hits + 0.5)
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    axes.vlines(bins.confidence, low, high)
    axes.plot(bins.confidence, bins.right, "o")
    for x, y, count in zip(bins.confidence, bins.right, bins["count"], strict=True):
        axes.annotate(count, (x, y), (5, -12), textcoords="offset points", color="0.35", size=9)
    axes.set(xlabel="Confidence", ylabel="Share of headlines that are right", xlim=(0, 1.07), ylim=(0, 1.04))
    axes.set_title("With 90% intervals, and the number of tables", size=10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=420)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--plot", type=Path, help="where to draw the reliability plot")
    parser.add_argument("--out", type=Path, help="a JSON file for each table's outcome")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)
    found = Parallel(options.jobs)(map(delayed(outcome), seeds))
    if options.out:
        options.out.write_text(json.dumps(found, indent=0))
    outcomes = pd.DataFrame(found)
    for kind, own in (*outcomes.groupby("kind"), ("All", outcomes)):
        strong = own[own.strong]
        row(kind, f"{own.right.sum()}/{len(own)} right", f"{strong.right.sum()}/{len(strong)} of the strong")
    bins = reliability(outcomes)
    error = np.average((bins.confidence - bins.right).abs(), weights=bins["count"])
    figures = {
        "Right headlines": out_of(outcomes.right),
        "Calibration error": f"{error:.3f}",
        "AUC for telling right from wrong": f"{roc_auc_score(outcomes.right, outcomes.confidence):.2f}",
        'Called "Strong"': out_of(outcomes.strong),
        "Right among those": out_of(outcomes.right[outcomes.strong]),
    }
    print_table(["Faint to plain", "Result"], figures.items())
    if options.plot:
        plot(bins, options.plot)


if __name__ == "__main__":
    main()
