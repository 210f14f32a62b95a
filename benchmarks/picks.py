"""What is picked for about 200 seeded tables, so that two versions can be compared table by table.

``python -m benchmarks.picks record FILE --data DIR`` goes on from where FILE ends.
``python -m benchmarks.picks compare BEFORE AFTER`` lists what differs.
"""

import argparse
import json
import time
import warnings
import zlib
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks import everyday, everyday_shapes, everyday_time, labelled
from benchmarks.everyday import Planted, draw, shape, signal
from benchmarks.planted import MODELS
from benchmarks.printing import row
from benchmarks.suite import draw as draw_matrix
from ngsi.report.verdict import verdict

UNLABELLED = (
    *("scales/nine_tests.csv", "scales/ability.csv", "scales/carcinoma.csv", "counts/mites.csv"),
    *("animals/animals.csv", "gasoline/gasoline.csv", "mocap/mocap_200_noisy.csv", "series/us_macro.csv"),
    "senate/senate111_fullterm.csv",
)
COMPARED = ("pick", "sizes", "labels", "candidates", "level")


def batches(rng):
    """Factors, in rows that were stored batch by batch."""
    rows, columns = shape(rng, 8, 16)
    shifts = np.repeat(rng.normal(0, 0.45, (rows // 6 + 1, 1)), 6, axis=0)[:rows]
    values = signal(rng, rows, columns, 2) + shifts * rng.normal(size=columns)
    return Planted(values + 0.5 * rng.normal(size=values.shape), 3)


def few_rows(rng):
    rows, columns = rng.integers(12, 45), rng.integers(3, 8)
    return Planted(signal(rng, rows, columns, 1) + rng.normal(size=(rows, columns)), 1)


def own_humps(rng):
    """Unrelated columns, each with a few levels of its own."""
    rows, columns = shape(rng, 3, 6)
    return Planted(
        rng.integers(3, size=(rows, columns)) + rng.uniform(0.05, 0.3) * rng.normal(size=(rows, columns))
    )


def planted(kind, seed, turned=False):
    table = draw(kind, seed)
    if turned:
        return table.values[:150].T, None, None
    return table.frame, getattr(table, "labels", None), table.is_answered_by


def matrix(name, seed, noise):
    values = draw_matrix(name, seed, noise, (120, 90), 4, MODELS)
    return values, None, lambda found: str(found.structure) in MODELS[name].answers


def unlabelled(path):
    """The raters' table holds only words."""
    return (pd.read_csv if path.stem == "carcinoma" else ngsi.read_matrix)(path), None, None


def tables(data):
    """Each table's name, and what makes it: the table, its rows' classes, and a test of the answer."""
    for part in ["development", *("groups", "counts") * bool(data)]:
        for name, (frame, truth) in labelled.tables(part, data).items():
            yield f"{part}/{name}", lambda frame=frame, truth=truth: (frame, truth, None)
    for part, kinds, count in (
        ("shapes", everyday_shapes.KINDS, 4),
        ("types", everyday.PARTS["types"], 2),
        ("independent", everyday.PARTS["independent"], 12),
        ("time", everyday_time.KINDS, 2),
        ("other", (batches, few_rows, own_humps), 5),
    ):
        for kind in kinds:
            for seed in range(count):
                yield f"{part}/{kind.__name__} {seed}", partial(planted, kind, seed)
    for seed in range(3):
        yield f"other/curved columns {seed}", partial(planted, everyday_shapes.curved_gradient, seed, True)
    for name in MODELS:
        for seed, noise in enumerate((0.3, 2.0, 10.0)):
            yield f"matrices/{name}, noise {noise:g}", partial(matrix, name, seed, noise)
    for name in UNLABELLED * bool(data):
        yield f"real/{name}", partial(unlabelled, Path(data) / name)


def answer(table, truth, is_right):
    started = time.process_time()
    found = ngsi.discover(table, n_jobs=1)
    seconds, labels = time.process_time() - started, found.row_clusters
    judged = verdict(found._record)
    return {
        "pick": str(found.structure),
        "sizes": found.sizes,
        "labels": None if labels is None else zlib.crc32(pd.factorize(labels)[0].astype(np.int64).tobytes()),
        "candidates": dict(zip(found.candidates["structure"], found.candidates["status"], strict=True)),
        "level": judged.level,
        "reasons": judged.reasons,
        "right": is_right and bool(is_right(found)),
        "seconds": seconds,
        "ari": None
        if truth is None
        else [adjusted_rand_score(truth, found.clusters(k=k)) for k in (None, len(set(truth)))],
    }


def record(path, data, only):
    known = json.loads(path.read_text()) if path.exists() else {}
    for name, make in tables(data):
        if name not in known and (not only or any(word in name for word in only)):
            known[name] = answer(*make())
            path.write_text(json.dumps(known, indent=1))


def compare(paths, fields):
    before, after = (json.loads(path.read_text()) for path in paths)
    names, changed = [name for name in before if name in after], Counter()
    for name in names:
        for field in fields:
            old, new = before[name][field], after[name][field]
            if old != new:
                changed[field] += 1
                if field == "candidates":
                    old, new = dict(old.items() - new.items()), dict(new.items() - old.items())
                row(name, field, old, new)
    row(f"Of {len(names)} tables", *(f"{field}: {changed[field]} differ" for field in fields))
    row("File", "Part", "Right", "Strong", "Strong and wrong", "ARI", "Told the count", "CPU seconds")
    for part in dict.fromkeys(name.partition("/")[0] for name in names):
        for path, known in zip(paths, (before, after), strict=True):
            own = [known[name] for name in names if name.startswith(f"{part}/")]
            strong = [x["right"] for x in own if x["level"] == "Strong evidence"]
            scores = np.mean([x["ari"] for x in own if x["ari"]] or [[np.nan] * 2], axis=0)
            right, seconds = sum(bool(x["right"]) for x in own), sum(x["seconds"] for x in own)
            figures = len(strong), strong.count(False), *(f"{x:.3f}" for x in scores), f"{seconds:.1f}"
            row(path.name, part, f"{right}/{sum(x['right'] is not None for x in own)}", *figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--data", help="the folder of real tables")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="record the tables whose names hold one")
    parser.add_argument("--fields", nargs="+", default=COMPARED, choices=[*COMPARED, "reasons", "ari"])
    options = parser.parse_args()
    if len(options.files) != 1 + (options.action == "compare"):
        parser.error("record takes one file, and compare takes two")
    warnings.simplefilter("ignore")
    if options.action == "record":
        record(options.files[0], options.data, options.only)
    else:
        compare(options.files, options.fields)


if __name__ == "__main__":
    main()
