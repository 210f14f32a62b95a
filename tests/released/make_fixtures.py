"""Writes the files that stand for what users saved. Run it once with a release, into a new folder.

python tests/released/make_fixtures.py tests/released/FOLDER [NAME ...]

With names it writes only those results, and the parser.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import ngsi
from ngsi.programs import Parser

SUMS = """
start: term ("+" term)*
term: NUMBER | "(" start ")"
NUMBER: /[0-9]+/
%ignore " "
"""
TEXT = "1 + (2 + 3) + 4"


def table(structure, size=2):
    values = ngsi.simulate(structure, shape=(24, 6), size=size, noise=0.1).round(3)
    frame = pd.DataFrame(values, [f"r{row}" for row in range(24)], list("abcdef"))
    frame.iloc[3, 2] = np.nan
    return frame


def with_secrets():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(45, 4)).round(3), columns=list("abcd"))
    frame.iloc[7, 0], frame.iloc[3, 2] = 1e6, np.nan  # a note names the first by its row
    frame["illness"] = ["secret flu", "secret gout", "secret pox"] * 15
    return frame.set_axis(pd.Index([f"secret{row}@example.org" for row in range(45)], name="email"))


def results():
    for name, structure in {
        "noise": "G",
        "heavy_tails": "s(G)",
        "features": "BG+G",
        "co_clusters": "M(GM'+G)+G",
        "sparse_codes": "s(G)G+G",
        "root_chain": "C(GG+G)+G",
        "drifting_factors": "(CG+G)G+G",
    }.items():
        yield name, ngsi.fit(table(structure), structure)
    amounts = np.exp(table("GG+G")).assign(site=["north", "south"] * 12)
    yield "logarithm", ngsi.discover(amounts, log=True, repeats=2)
    yield "total", ngsi.fit(table("GG+G").assign(total=lambda x: x.sum(axis=1, skipna=False)), "GG+G")
    yield "sparse_input", ngsi.fit(sparse.csr_array(table("MG+G").fillna(0).clip(0).to_numpy()), "MG+G")


def results_of_version_2():
    """What version 1 could not hold."""
    kinds = ["binary", "ordinal", "count", "positive", "continuous"]
    typed = pd.DataFrame(ngsi.simulate("GG+G", shape=(40, 5), size=1, types=kinds).round(3), columns=kinds)
    typed = typed.assign(word=["ash", "elm", "oak", "elm"] * 10, batch=["early"] * 20 + ["late"] * 20)
    typed.iloc[3, 2] = typed.iloc[5, 5] = np.nan
    yield "types", ngsi.fit(typed, "GG+G", categories="word", covariates="batch")
    counts = np.random.default_rng(0).poisson(np.exp(table("MG+G").fillna(0) + 1))
    yield "counts", ngsi.fit(counts, "MG+G", types="count")
    days = pd.date_range("2024-01-01", periods=56)
    series = pd.DataFrame(ngsi.simulate("HG+G", shape=(56, 3), size=2, noise=0.1).round(3), days, list("abc"))
    series[days.day_of_week >= 5] += 4
    series.iloc[9] = np.nan
    yield "regimes", ngsi.fit(series, "HG+G", sizes=2)
    panel = table("CG+G").assign(site=["north", "south"] * 12, day=days[:12].repeat(2))
    yield "panel", ngsi.fit(panel, "CG+G", time="day", unit="site")
    rng, groups = np.random.default_rng(0), np.arange(120) % 2
    long = np.outer(rng.uniform(-6, 6, 120), [1, 1, 0]) + np.outer(groups, [3, -3, 2])
    long = pd.DataFrame(rng.permutation(long + rng.normal(0, 0.3, long.shape)).round(3), columns=list("abc"))
    yield "long_groups", ngsi.fit(long, "MG+G")
    scaled = table("GG+G") * np.exp(rng.normal(size=(24, 1)))
    yield "searched", ngsi.discover(scaled.round(3))


def results_of_version_3():
    """What version 2 could not hold."""
    blends = ngsi.simulate("DG+G", shape=(60, 16), size=3, noise=0.05, types="count")
    yield "parts", ngsi.fit(blends, "DG+G", sizes=3)
    yield "gradient", ngsi.fit(ngsi.simulate("TG+G", shape=(60, 6), noise=0.05).round(3), "TG+G")
    counts = ngsi.simulate("GG+G", shape=(50, 16), size=2, types="count")
    yield "depths", ngsi.fit(counts, "GG+G", types="count")
    months, rng = pd.date_range("2020-01-01", periods=60, freq="MS"), np.random.default_rng(0)
    sales = 50 + rng.normal(size=60).cumsum() + 6 * np.sin(np.arange(60) * np.pi / 6)
    yield "single_series", ngsi.discover(pd.DataFrame({"sales": sales.round(2)}, months))


def answers(model, rows):
    """What a model says of some rows, as JSON values."""
    return {
        "densities": np.asarray(model.score_samples(rows)).tolist(),
        "codes": np.asarray(model.transform(rows)).tolist(),
    }


def numbers(found):
    """All that a result says, as JSON values."""

    def cells(table):
        frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table).select_dtypes("number")
        return json.loads(frame.to_json(orient="values", date_format="iso", double_precision=8))

    filled, spread = found.impute(return_std=True)
    tables = {**found.components, "signal": found.reconstruct(), "filled": filled, "spread": spread}
    return {
        "findings": found.to_dict(),
        "clusters": found.clusters(k=2).tolist(),
        "tables": {name: cells(table) for name, table in tables.items()},
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    expected, models = {}, {}
    later = results_of_version_2() if hasattr(ngsi, "read_table") else ()
    latest = results_of_version_3() if hasattr(ngsi, "Model") else ()
    for name, found in (*results(), *later, *latest):
        if name in (sys.argv[2:] or [name]):
            expected[name] = numbers(found)
            found.save(folder / f"{name}.ngsi")
            if latest:
                models[name] = answers(found.model, found.impute())
                found.model.save(folder / f"{name}.model")
    if "dropped" in sys.argv[2:]:
        frame = with_secrets()
        ngsi.fit(frame.assign(email=frame.index), "MG+G", sizes=2, drop=["email", "illness"]).save(
            folder / "dropped.ngsi"
        )
    parser = Parser.train(SUMS, steps=20)
    parser.save(folder / "sums.parser")
    (folder / "expected.json").write_text(
        json.dumps({"results": expected, "models": models, "tree": parser.parse(TEXT).pretty()})
    )
    guiders = ("matrix", "--matrices 60 --steps 200"), ("cnn", "--width 1 --steps 2")
    for kind, options in () if sys.argv[2:] else guiders:
        command = [sys.executable, "-m", "ngsi", "train", kind, "-o", f"{kind}.safetensors", *options.split()]
        subprocess.run(command, cwd=folder, check=True)
