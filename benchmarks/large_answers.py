"""What follows a search of a large table, against that search; and `ngsi apply`, against pandas."""

import argparse
import re
import tempfile
import warnings
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import ngsi
from benchmarks.printing import print_table, row, span
from benchmarks.reading import peak_bytes
from benchmarks.speed import timed
from benchmarks.suite import Draws, draw, unit, with_gaps
from ngsi.cli import main


def typed(signal, rng):
    """The columns in turn as counts, ratings and measurements, with a tenth of the cells missing."""
    values = signal + rng.standard_normal(signal.shape)
    values[:, ::3] = rng.poisson(np.exp(1 + 0.4 * values[:, ::3]))
    values[:, 1::3] = 1 + np.digitize(values[:, 1::3], [-1.6, -0.5, 0.5, 1.6])
    return with_gaps(values)


def typed_factors(seed, shape):
    draws = Draws(np.random.default_rng(seed))
    return typed(unit(draws.g(shape[0], 5) @ draws.g(5, shape[1])), draws.rng)


def typed_clusters(seed, shape):
    draws = Draws(np.random.default_rng(seed))
    return typed(unit(draws.m(shape[0], 5) @ draws.g(5, shape[1])), draws.rng)


def shaped_clusters(seed, shape):
    """Four groups, each with a covariance of its own."""
    draws = Draws(np.random.default_rng(seed))
    values, labels = draws.g(*shape), draws.rng.integers(4, size=shape[0])
    for group in range(4):
        own = labels == group
        values[own] += 2 * draws.g(1, shape[1]) + draws.g(own.sum(), 3) @ draws.g(3, shape[1])
    return values


TABLES = {
    "factors": lambda seed, shape: draw("low rank", seed, shape=shape),
    "clusters": lambda seed, shape: draw("clustering", seed, shape=shape),
    "factors with gaps": lambda seed, shape: with_gaps(draw("low rank", seed, shape=shape)),
    "clusters with gaps": lambda seed, shape: with_gaps(draw("clustering", seed, shape=shape)),
    "clusters with shapes": shaped_clusters,
    "typed factors": typed_factors,
    "typed clusters": typed_clusters,
}


def as_frame(values):
    return pd.DataFrame(values).add_prefix("x")


def answers(options):
    """The export and the report each start from a result of their own, so that neither helps the other."""
    lines = []
    for label, shape in (
        ("factors", (30_000, 100)),
        ("clusters", (30_000, 100)),
        ("factors with gaps", (30_000, 100)),
        ("clusters with gaps", (30_000, 100)),
        ("typed factors", (90_000, 300)),
        ("typed clusters", (90_000, 300)),
    ):
        if not re.search(options.only, label):
            continue
        rows = round(options.share * shape[0])
        found, search = timed(ngsi.discover, as_frame(TABLES[label](options.seed, (rows, shape[1]))))
        with tempfile.TemporaryDirectory() as folder:
            found.save(saved := Path(folder) / "found.ngsi")
            export = timed(ngsi.load(saved).export, Path(folder) / "tables")[1]
            report = timed(ngsi.load(saved).report, Path(folder) / "report.html")[1]
        ratios = f"{export / search:.1f}", f"{report / search:.1f}"
        lines.append([f"{label}, {rows:,} × {shape[1]}", f"{search:.1f}", *ratios])
        row(*lines[-1], found.structure)
    print_table(["Table", "Seconds a search", "`export`", "`report`"], lines)


FORMATS = {
    "csv": (pd.read_csv, lambda frame, path: frame.to_csv(path, index=False)),
    "parquet": (pd.read_parquet, lambda frame, path: frame.to_parquet(path, index=False)),
}


def applied(*paths):
    """The CPU seconds of the command, and the most memory that this process has held."""
    model, given, scored = map(str, paths)
    seconds = timed(main, ["apply", "--quiet", model, given, "-o", scored], standalone_mode=False)[1]
    return seconds, peak_bytes()


def apply(options):
    """A model of 2,000 rows scores the others. pandas reads the same file, and writes the same output.

    A copy is quicker still: pandas writes back what it read, without the added columns.
    """
    row("Model", "Pick", "Format", "ngsi apply", "Over pandas", "Over a copy", "Resident: a tenth, all")
    rows, figures = round(options.share * 1_000_000), {}
    for label in ("factors", "clusters with shapes", "typed factors"):
        if not re.search(options.only, label):
            continue
        frame = as_frame(TABLES[label](options.seed, (rows + 2000, 20)).round(4))
        found = ngsi.discover(frame[rows:])
        for name in options.formats:
            read, write = FORMATS[name]
            # A new process, since tracing would miss Arrow's memory. Its first run does the imports.
            with tempfile.TemporaryDirectory() as folder, get_context("spawn").Pool(1) as process:
                found.model.save(model := Path(folder) / "model.ngsi")
                given, scored, peaks = Path(folder) / f"given.{name}", Path(folder) / f"scored.{name}", []
                for count in (rows // 10, rows):
                    write(frame[:count], given)
                    seconds, peak = process.apply(applied, (model, given, scored))
                    peaks.append(peak / 1e6)
                own, reading = timed(read, given)
                ratios = [seconds / (reading + timed(write, x, scored)[1]) for x in (read(scored), own)]
            held = "{:.0f} and {:.0f} MB".format(*peaks)
            row(label, found.structure, name, f"{seconds:.1f} s", *map("{:.1f}".format, ratios), held)
            figures.setdefault(name, []).append((seconds, *ratios, peaks[1] / peaks[0]))
    print_table(
        ["Format", "Seconds", "Over pandas", "Over a copy", "Memory, over a tenth's"],
        ([name, *map(span, np.transpose(own))] for name, own in figures.items()),
    )


PARTS = {part.__name__: part for part in (answers, apply)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--only", default="", help="a pattern for the labels of the cases")
    parser.add_argument("--share", type=float, default=1, help="of the rows, for a quicker run")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=[*FORMATS], help="apply")
    parser.add_argument("--seed", type=int, default=7000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        # Imports and fonts are loaded once, whatever the table's size.
        ngsi.discover(draw("clustering", 0)).report(Path(scratch) / "report.html")
    PARTS[arguments.part](arguments)
