"""Real tables, with default options: is the answer one that a statistician would accept?

The acceptable answers are model-labelled, in labelled.csv. Develop on one half, and run ``--sealed`` once.
The peer for groups is k-means with k from 2 to 20 by the silhouette, on z-scores with text as dummies. For
counts it sees 20 components of log(1 + depth-normalised counts).
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

import ngsi
from benchmarks import labelled
from benchmarks.labelled import Expected
from benchmarks.peers import kept
from benchmarks.printing import DEVELOPED, out_of, print_table, row
from ngsi.matrix.rules.registry import ordered_axes, root_rule, traits
from ngsi.report.verdict import verdict

AS_GIVEN, ONE_CLASS = "as given", "largest class"
RERUNS = ("seed", "order", "units")
SCORES = ("Headline", "`clusters()`", "k-means", "`clusters(k)`", "k-means, told")
FIGURES = (
    "Acceptable answers",
    'Wrong among those called "Strong"',
    "Cross-sections that get dynamics",
    "Undated series that keep their dynamics",
    "Plain groups that are in the headline",
    "Their largest class alone gets none",
    *(f"The same finding in a rerun: {run}" for run in RERUNS),
)


def finding(found):
    """The headline's family, and its main size if it has one."""
    sizes, axes = found.sizes, ordered_axes(found.structure)
    if "row" in axes or found.periods:
        return "dynamics", None
    if "row_clusters" in sizes:
        return "groups", sizes["row_clusters"]
    if "row_features" in sizes:
        return "features", sizes["row_features"]
    if root_rule(found.structure):
        return root_rule(found.structure).name, sizes.get("parts")
    if "column" in axes:
        return "profiles", None
    if all(trait.in_scale or trait.rule.name == "sparse" for trait in traits(found.structure)):
        return "noise", None
    return "factors", found.loadings().shape[1] if "rank" in sizes else sizes.get("column_clusters")


def k_means(frame, count, counts):
    """The labels of k-means with the silhouette, and of k-means told the count."""
    if counts:
        depth = frame.sum(axis=1)
        points = PCA(20, random_state=0).fit_transform(np.log1p(frame.div(depth / depth.median(), axis=0)))
    else:
        points = labelled.z_scores(frame)
    distances = pairwise_distances(points)
    found = {k: KMeans(k, n_init=10, random_state=0).fit_predict(points) for k in {*range(2, 21), count}}
    best = max(range(2, 21), key=lambda k: silhouette_score(distances, found[k], metric="precomputed"))
    return found[best], found[count]


def agreement(found, frame, classes, counts):
    """The ARI of each of `SCORES`, on the rows that have a class. No groups, or a refusal, scores 0."""
    known = classes >= 0
    count = len(set(classes[known]))
    headline = own = told = np.zeros(len(frame))
    if found is not None:
        own, told = found.clusters(), found.clusters(k=count)
        headline = found.row_clusters if "row_clusters" in found.sizes else headline
    peer, peer_told = kept(k_means)(frame, count, counts)
    return [
        adjusted_rand_score(classes[known], np.asarray(labels)[known])
        for labels in (headline, own, peer, told, peer_told)
    ]


def in_other_units(frame, seed):
    """Rescales fractions, and whole numbers in the hundreds. Small counts and ratings have no other unit."""
    rng, numbers = np.random.default_rng(seed), frame.select_dtypes("number")
    measured = numbers.columns[(numbers % 1 > 0).any() | (numbers.abs().median() >= 100)]
    return frame.assign(**{name: frame[name] * rng.choice([0.001, 2.54, 1000]) for name in measured})


def runs(frame, expected, seed, stability):
    """Each search that a table gets: its name, its frame and its seed."""
    yield AS_GIVEN, frame, seed
    if expected.is_plain and (classes := expected.classes) is not None:
        largest = classes == np.bincount(classes[classes >= 0]).argmax()
        # Shuffled, so that dynamics cannot hide groups.
        yield ONE_CLASS, frame[largest].sample(frac=1, random_state=seed, ignore_index=True), seed
    if stability:
        yield "seed", frame, seed + 1
        if expected.order in ("cross-section", "shuffled"):
            yield "order", frame.sample(frac=1, random_state=seed, ignore_index=True), seed
        if not (rescaled := in_other_units(frame, seed)).equals(frame):
            yield "units", rescaled, seed


def search(name, run, frame, seed, classes):
    """One line of the checkpoint. It holds what was found and no judgement of it."""
    line = {"table": name, "run": run, "seed": seed}
    with warnings.catch_warnings(action="ignore"):
        found, started = None, time.process_time()
        try:
            found = ngsi.discover(frame, seed=seed, n_jobs=1)
        except ngsi.InputError as error:
            line |= {"family": "refused", "size": None, "pick": str(error), "level": ""}
        line["seconds"] = time.process_time() - started
        if found is not None:
            line["family"], line["size"] = finding(found)
            line |= {"pick": str(found.structure), "level": verdict(found._record).level}
        return line | {
            "confidence": getattr(found, "confidence", None),
            "ari": None if classes is None else agreement(found, frame, classes, name.startswith("counts/")),
        }


def measure(tables, seed, stability=False, path=None, jobs=1):
    """Yields each table's name, its `Expected` and its lines by run. Lines already in ``path`` are reused."""
    saved = map(json.loads, path.read_text().splitlines()) if path and path.exists() else ()
    known = {(line["table"], line["run"], line["seed"]): line for line in saved}
    plans = [(name, expected, [*runs(frame, expected, seed, stability)]) for name, frame, expected in tables]
    fresh = Parallel(jobs, return_as="generator")(
        delayed(search)(name, run, frame, own_seed, expected.classes if run == AS_GIVEN else None)
        for name, expected, plan in plans
        for run, frame, own_seed in plan
        if (name, run, own_seed) not in known
    )
    for name, expected, plan in plans:
        lines = {}
        for run, _, own_seed in plan:
            lines[run] = known.get((name, run, own_seed)) or next(fresh)
            if path and (name, run, own_seed) not in known:
                with path.open("a") as file:
                    print(json.dumps(lines[run]), file=file)
        yield name, expected, lines


def said(line):
    return f"{line['family']} {line['size'] or ''}".strip()


def outcomes(expected, lines):
    """Whether each figure that applies to a table holds of it."""
    first = lines[AS_GIVEN]
    family, right = first["family"], expected.accepts(first["family"], first["size"])
    acceptable, strong, spurious, undated, plain, alone, *reruns = FIGURES
    if expected.families:
        yield acceptable, right
        if first["level"].startswith("Strong"):
            yield strong, not right
    if expected.order == "cross-section":
        yield spurious, family == "dynamics"
    if expected.order == "undated":
        yield undated, family == "dynamics"
    if expected.is_plain:
        yield plain, family == "groups"
    if ONE_CLASS in lines:
        yield alone, lines[ONE_CLASS]["family"] not in ("groups", "refused")
    for figure, run in zip(reruns, RERUNS, strict=True):
        if run in lines:
            yield figure, said(lines[run]) == said(first)


def print_line(name, expected, lines):
    first = lines[AS_GIVEN]
    wanted = " or ".join(
        f"groups {expected.groups[0]}-{expected.groups[-1]}" if family == "groups" else family
        for family in sorted(expected.families)
    )
    row(
        name,
        f"{said(first)}, {first['pick']}",
        wanted and ("ok" if expected.accepts(first["family"], first["size"]) else f"MISS: {wanted}"),
        first["level"] + ("" if first["confidence"] is None else f" {first['confidence']:.2f}"),
        " ".join(f"{score:.2f}" for score in first["ari"] or ()),
        f"{first['seconds']:.1f}",
        "; ".join(
            f"{run}: {said(line)}"
            for run, line in lines.items()
            if run == ONE_CLASS or said(line) != said(first)
        ),
    )


def heading(part):
    halves = {"development": f"Development{DEVELOPED}", "sealed": "Sealed"}
    return halves.get(part, f"`{part}/`{DEVELOPED}")


def print_figures(parts):
    held = {part: [dict(outcomes(*own)) for own in results] for part, results in parts.items()}
    held = {part: tables for part, tables in held.items() if any(tables)}
    print_table(
        ["Real tables", *map(heading, held)],
        (
            [figure, *(out_of(own[figure] for own in tables if figure in own) for tables in held.values())]
            for figure in FIGURES
        ),
    )
    rows = []
    for part, results in parts.items():
        if scores := [lines[AS_GIVEN]["ari"] for _, lines in results if lines[AS_GIVEN]["ari"]]:
            rows.append([heading(part), len(scores), *(f"{score:.2f}" for score in np.mean(scores, axis=0))])
    print_table(["Mean ARI", "Tables", *SCORES], rows)


def in_folder(folder, only):
    for name, (frame, classes) in labelled.from_folder(folder):
        if not only or {name, f"{folder.name}/{name}"} & {*only}:
            yield f"{folder.name}/{name}", frame, Expected("shuffled", classes=classes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sealed", action="store_true", help="the sealed half instead of the other")
    parser.add_argument("--both", action="store_true", help="both halves")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as penguins or MASS/crabs")
    parser.add_argument("--data", type=Path, help="a folder whose --folders hold further tables with classes")
    parser.add_argument("--folders", nargs="+", default=["groups", "overlapping"], help="counts is another")
    parser.add_argument("--stability", action="store_true", help="rerun the halves: other seed, order, units")
    parser.add_argument("--out", type=Path, help="a JSON lines file, from which a run goes on")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=7000)
    options = parser.parse_args()
    halves = ["development", "sealed"] if options.both else ["sealed" if options.sealed else "development"]
    tables = {half: [*labelled.real_tables(half == "sealed", options.only)] for half in halves}
    for folder in options.folders if options.data else ():
        if not (options.data / folder).is_dir():
            parser.error(f"{options.data / folder} is not a folder")
        tables[folder] = [*in_folder(options.data / folder, options.only)]
    names = {word for own in tables.values() for name, *_ in own for word in (name, name.partition("/")[2])}
    if unknown := {*(options.only or ())} - names:
        parser.error(f"not in {' or '.join(tables)}: {', '.join(sorted(unknown))}")
    if options.out:
        options.out.parent.mkdir(parents=True, exist_ok=True)
    row("Table", "Finding", "Acceptable", "Verdict", f"ARI: {'; '.join(SCORES)}", "Seconds", "Other runs")
    parts = {part: [] for part in tables}
    for part, own in tables.items():
        reruns = options.stability and part in halves
        for name, expected, lines in measure(own, options.seed, reruns, options.out, options.jobs):
            print_line(name, expected, lines)
            parts[part].append((expected, lines))
    print_figures(parts)


if __name__ == "__main__":
    main()
