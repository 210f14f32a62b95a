"""Groups in real tables: agreement with the recorded classes, and stability under a new seed and order.

The peer is k-means with k from 2 to 20 by the silhouette, on z-scores with text as dummies. For counts it
sees 20 components of log(1 + depth-normalised counts).
"""

import argparse
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

import ngsi
from benchmarks.accuracy import row
from benchmarks.labelled import tables


def peer(frame, truth, counts):
    """The ARI of k-means with the silhouette, and of k-means told the count."""
    values = pd.get_dummies(frame).astype(float)
    if counts:
        depth = values.sum(axis=1)
        points = PCA(20, random_state=0).fit_transform(np.log1p(values.div(depth / depth.median(), axis=0)))
    else:
        points = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
    distances = pairwise_distances(points)
    found = {k: KMeans(k, n_init=10, random_state=0).fit_predict(points) for k in range(2, 21)}
    best = max(found.values(), key=lambda labels: silhouette_score(distances, labels, metric="precomputed"))
    return adjusted_rand_score(truth, best), adjusted_rand_score(truth, found[len(set(truth))])


def answer(found):
    return f"{found.structure} {found.sizes.get('row_clusters', '')}".strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["groups", "counts", "development", "held-back"])
    parser.add_argument("--data", help="the folder that holds groups/ and counts/")
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--reruns", type=int, default=0, help="further seeds, each with shuffled rows")
    parser.add_argument("--exhaustive", action="store_true", help="also search without the guider")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    options = parser.parse_args()
    if options.data is None and {"groups", "counts"} & {*options.parts}:
        parser.error("groups and counts need --data")
    warnings.simplefilter("ignore")
    row("Table", "Pick", "ARI", "Told the count", "k-means", "k-means, told", "Seconds", "Other answers")
    for part in options.parts:
        scores, same = [], Counter()
        for name, (frame, truth) in tables(part, options.data).items():
            if options.only and name not in options.only:
                continue
            started = time.process_time()
            found = ngsi.discover(frame, seed=options.seed)
            seconds = time.process_time() - started
            own = [adjusted_rand_score(truth, found.clusters(k=k)) for k in (None, len(set(truth)))]
            scores.append([*own, *peer(frame, truth, part == "counts")])
            others = [
                (
                    "reruns",
                    ngsi.discover(frame.sample(frac=1, random_state=seed, ignore_index=True), seed=seed),
                )
                for seed in range(options.seed + 1, options.seed + 1 + options.reruns)
            ]
            if options.exhaustive:
                others.append(("exhaustive", ngsi.discover(frame, seed=options.seed, guider=None)))
            same.update((how, answer(other) == answer(found)) for how, other in others)
            differing = [f"{how}: {answer(other)}" for how, other in others if answer(other) != answer(found)]
            row(
                name, answer(found), *(f"{x:.2f}" for x in scores[-1]), f"{seconds:.1f}", "; ".join(differing)
            )
        agreement = [
            f"{how}: {same[how, True]}/{same[how, True] + same[how, False]} the same"
            for how in dict.fromkeys(how for how, _ in same)
        ]
        row(f"Mean of {part}", "", *(f"{x:.3f}" for x in np.mean(scores, axis=0)), "", "; ".join(agreement))


if __name__ == "__main__":
    main()
