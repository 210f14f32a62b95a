"""Main factors, odd rows and cells, and drawn rows, on real and planted tables.

``python -m benchmarks.answers factors|odd|sample --data DIR``
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.covariance import MinCovDet
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors

import ngsi
from benchmarks import everyday, outliers
from benchmarks.peers import kept
from benchmarks.printing import DEVELOPED, print_table, row


def labelled_tables(folder):
    return {
        path.stem: ngsi.read_table(path).drop(columns="truth") for path in sorted(folder.glob("groups/*.csv"))
    }


def factors(options):
    folder, seeds, rows = options.data, options.seeds, []
    items = pd.read_csv(folder / "bfi/bfi.csv").filter(regex="^[ACENO][1-5]$")
    known = {
        "Big Five items": (items, [name[0] for name in items]),
        "Tests of three abilities": (ngsi.read_table(folder / "scales/nine_tests.csv"), np.arange(9) // 3),
        "Ratings of two candidates": (
            ngsi.read_table(folder / "scales/candidates.csv.gz"),
            np.arange(12) // 6,
        ),
    }
    for name, (table, scales) in known.items():
        found = ngsi.discover(table, seed=seeds[0])
        loadings = found.loadings()
        homes = pd.crosstab(np.array(scales), loadings.abs().idxmax(axis=1).to_numpy())
        right = homes.max(axis=1).sum() if homes.idxmax(axis=1).is_unique else 0
        rows.append([name + DEVELOPED, loadings.shape[1], f"{right} of {len(scales)}"])
        row(name, found.structure, found.sizes)
    print_table(["Table", "Main factors", "Columns on their own scale"], rows)


def contaminated(kind, rng):
    """Factors or clusters, and where the odd rows or cells were planted."""
    rows, columns = rng.integers(200, 500), rng.integers(8, 25)
    values = everyday.signal(rng, rows, columns, 2) + 0.3 * rng.normal(size=(rows, columns))
    if rng.random() < 0.5:
        values += 2 * rng.normal(size=(3, columns))[rng.integers(3, size=rows)]
    odd = np.zeros(values.shape, bool)
    chosen = rng.choice(rows, rows // 12 if kind == "clump" else 10, replace=False)
    if kind == "clump":
        values[chosen] = (
            values[chosen[0]] + rng.normal(size=columns) + 0.1 * rng.normal(size=(len(chosen), columns))
        )
        odd[chosen] = True
    elif kind == "scattered":
        values[chosen], odd[chosen] = rng.permuted(values, axis=0)[chosen], True
    else:
        # Each takes a value that is usual for its column, and at least 6 noise levels from its own.
        for at, column in zip(chosen, rng.integers(columns, size=len(chosen)), strict=True):
            usual = np.quantile(values[:, column], [0.05, 0.95])
            far = usual[np.abs(usual - values[at, column]).argmax()]
            if abs(far - values[at, column]) > 1.8:
                values[at, column], odd[at, column] = far, True
    return values, odd


def peers_aucs(values, is_odd):
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    forest = -IsolationForest(random_state=0).fit(scores).score_samples(scores)
    fifth = NearestNeighbors(n_neighbors=5).fit(scores).kneighbors()[0][:, -1]
    return roc_auc_score(is_odd, forest), roc_auc_score(is_odd, fifth)


def recorded_outliers(folder, development):
    for name, frame, is_odd in outliers.masked() if development else ():
        first = ngsi.discover(frame).odd_rows().index[: is_odd.sum()]
        row(name, f"{is_odd[first].sum()} of its {is_odd.sum()} outliers come first")
    areas = []
    for name, values, is_odd in outliers.tables(folder, held_back=not development):
        own = roc_auc_score(is_odd, ngsi.discover(values).odd_rows().sort_index())
        areas.append([own, *kept(peers_aucs)(values, is_odd)])
        row(name, *(f"{area:.3f}" for area in areas[-1]))
    label = f"{len(areas)} real tables{DEVELOPED * development}"
    print_table(
        ["Mean AUC", "ngsi", "`IsolationForest`", "Fifth neighbour"],
        [[label, *(f"{area:.3f}" for area in np.mean(areas, axis=0))]],
    )


def odd(options):
    print_table(
        ["Found at the top", "ngsi", "`MinCovDet`", "`IsolationForest`"], planted_outliers(options.seeds)
    )
    if options.data is not None:
        recorded_outliers(options.data, options.development)


ODD_KINDS = {
    "clump": "A tight clump",
    "scattered": "Unusual combinations",
    "cells": "Cells odd for their row",
}


def planted_outliers(seeds):
    for kind, label in ODD_KINDS.items():
        shares = []
        for seed in seeds:
            values, planted = contaminated(kind, np.random.default_rng(seed))
            found, rows = ngsi.discover(values), planted.any(axis=1)
            rankings = (
                np.argsort(-MinCovDet(random_state=0).fit(values).mahalanobis(values)),
                np.argsort(IsolationForest(random_state=0).fit(values).score_samples(values)),
            )
            cells = found.odd_cells(int(planted.sum()))
            own = (
                planted[cells["row"], cells["column"]]
                if kind == "cells"
                else rows[found.odd_rows().index[: rows.sum()]]
            )
            shares.append([own.mean(), *(rows[order[: rows.sum()]].mean() for order in rankings)])
        yield label, *(f"{share:.0%}" for share in np.mean(shares, axis=0))


def forest_auc(real, drawn, seed=0):
    """How well a forest tells the two apart. The real table's gaps are copied, since drawn rows have none."""
    real = real[drawn.columns].reset_index(drop=True)
    both = pd.concat([real, drawn.mask(real.isna())], ignore_index=True)
    features, is_drawn = pd.get_dummies(both).astype(float).fillna(-1e9), np.arange(len(both)) >= len(real)
    forest, folds = (
        RandomForestClassifier(100, random_state=seed),
        StratifiedKFold(5, shuffle=True, random_state=seed),
    )
    return roc_auc_score(
        is_drawn,
        cross_val_predict(forest, features.to_numpy(), is_drawn, cv=folds, method="predict_proba")[:, 1],
    )


def sample(options):
    folder, seeds, areas = options.data, options.seeds, []
    for name, table in labelled_tables(folder).items():
        found = ngsi.discover(table, seed=seeds[0])
        areas.append(forest_auc(table, found.sample(len(table), seed=seeds[0])))
        row(name, str(found.structure), f"{areas[-1]:.2f}")
    figures = (f"{figure:.2f}" for figure in (np.median(areas), max(areas)))
    print_table(["Drawn rows", "Median AUC", "Worst"], [[f"`groups/`{DEVELOPED}", *figures]])


def main():
    parts = {"factors": factors, "odd": odd, "sample": sample}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of real tables; odd can do without")
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=5)
    parser.add_argument("--development", action="store_true", help="odd: the tables that chose the method")
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.count)
    if options.data is None and options.part != "odd":
        parser.error(f"{options.part} needs --data")
    warnings.simplefilter("ignore")
    parts[options.part](options)


if __name__ == "__main__":
    main()
