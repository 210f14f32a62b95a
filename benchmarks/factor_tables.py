"""``factors()`` beside R's lavaan and psych, its standard errors beside their true spread, and its time.

``python -m benchmarks.factor_tables peers --data DIR --rscript PATH``; ``stderr``; ``time``
"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtrc

import ngsi
from benchmarks.printing import DEVELOPED, print_table, row, span

PEERS = """
suppressMessages({library(lavaan); library(psych); library(GPArotation)})
given <- commandArgs(TRUE); x <- read.csv(given[1]); k <- as.integer(given[2]); ordered <- given[3] == "True"
fit <- efa(x, nfactors = k, ordered = ordered, missing = if (ordered) "pairwise" else "ml", output = "lavaan",
           rotation = "oblimin", rotation_args = list(row_weights = "kaiser", rstarts = 5))
names <- paste0(c("chisq", "df", "rmsea", "cfi", "tli"), if (ordered) ".scaled" else "")
own <- standardizedSolution(fit); own <- own[own$op == "=~", ]
homes <- read.csv(given[4])
fa <- fa(x, k, fm = if (ordered) "minres" else "ml", cor = if (ordered) "poly" else "cor", rotate = "none")
alpha <- sapply(seq_len(k) - 1, function(at) {
  items <- homes$factor == at
  alpha(sweep(x[items], 2, homes$sign[items], "*"), warnings = FALSE)$total$raw_alpha
})
line <- function(name, values) cat(sprintf('@["%s", [%s]]\\n', name, paste(values, collapse = ",")))
line("fit", fitMeasures(fit, c(names, "srmr_bentler_nomean")))
line("loadings", own$est.std); line("stderr", own$se); line("alpha", alpha)
line("lavaan", 1 - diag(lavInspect(fit, "std")$theta)); line("psych", fa$communality)
"""

PATTERN = np.kron(np.eye(3), [[0.8], [0.7], [0.6], [-0.7], [0.5]])
PATTERN[4, 1] = 0.3


def battery(rng, rows, pattern=PATTERN):
    """Three or more factors that correlate by 0.3."""
    between = 0.7 * np.eye(pattern.shape[1]) + 0.3
    factors = rng.multivariate_normal(np.zeros(len(between)), between, rows)
    noise = 1 - (pattern @ between * pattern).sum(axis=1)
    return factors @ pattern.T + rng.normal(size=(rows, len(pattern))) * np.sqrt(noise)


def ratings(values, rng=None):
    return np.digitize(values + np.linspace(-0.5, 0.5, values.shape[1]), [-1.3, -0.6, 0.1, 0.9]) + 1.0


def with_gaps(values, rng):
    return np.where(rng.random(values.shape) < 0.15, np.nan, values)


KINDS = {
    "continuous": lambda values, rng: values,
    "continuous with gaps": with_gaps,
    "heavy tails": lambda values, rng: values / np.sqrt(rng.chisquare(10, (len(values), 1)) / 10),
    "ratings": ratings,
    "ratings with gaps": lambda values, rng: with_gaps(ratings(values), rng),
    "binary": lambda values, rng: (values > np.linspace(-0.8, 0.8, values.shape[1])) * 1.0,
    "mixed": lambda values, rng: np.where(np.arange(values.shape[1]) % 2, ratings(values), values),
}


def turn_to(target, loadings):
    """The order and the signs that make loadings most like the target."""
    alike = np.asarray(target).T @ np.asarray(loadings)
    order = linear_sum_assignment(np.abs(alike), maximize=True)[1]
    return np.eye(len(order))[:, order] * np.sign(alike[np.arange(len(order)), order])


def in_r(rscript, table, loadings, ordered):
    homes = loadings.abs().to_numpy().argmax(axis=1)
    signs = np.sign(loadings.to_numpy()[np.arange(len(homes)), homes])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("peers.R", "table.csv", "homes.csv")]
        paths[0].write_text(PEERS)
        table.to_csv(paths[1], index=False)
        pd.DataFrame({"factor": homes, "sign": signs}).to_csv(paths[2], index=False)
        command = [rscript, paths[0], paths[1], str(loadings.shape[1]), str(ordered), paths[2]]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    lines = (json.loads(line[1:]) for line in done.stdout.splitlines() if line.startswith("@"))
    return {name: np.array(values) for name, values in lines}


def peers(options):
    tests = ngsi.read_matrix(options.data / "scales/nine_tests.csv")
    items = pd.read_csv(options.data / "bfi/bfi.csv").filter(regex="^[ACENO][1-5]$")
    holes = np.random.default_rng(options.first_seed).random(tests.shape) < 0.1
    rows = []
    for name, table, k, types in (
        ("Nine tests", tests, 3, "auto"),
        ("Nine tests, with gaps", tests.mask(holes), 3, "auto"),
        ("Big Five, as measurements", items, 5, "continuous"),
        ("Big Five, as ratings", items, 5, "auto"),
        (
            "Right-or-wrong items",
            ngsi.read_matrix(options.data / "scales/ability.csv").dropna(how="all"),
            2,
            "auto",
        ),
    ):
        found = ngsi.fit(table, "G", types=types)
        own = found.factors(k)
        other = in_r(options.rscript, table, own.loadings, "continuous" not in set(found.types))
        loadings, errors = (other[part].reshape(k, -1).T for part in ("loadings", "stderr"))
        turn = turn_to(own.loadings, loadings)
        row(
            name,
            *(f"{key} {a:.3f} / {b:.3f}" for (key, a), b in zip(own.fit.items(), other["fit"], strict=True)),
        )
        apart = {
            "loadings": own.loadings - loadings @ turn,
            "communalities, lavaan": own.communalities - other["lavaan"],
            "psych": own.communalities - other["psych"],
            "alpha": own.reliability["alpha"] - other["alpha"],
        }
        ratio = np.median(own.stderr / (errors @ np.abs(turn)))
        largest = (f"{part} {np.abs(values.to_numpy()).max():.4f}" for part, values in apart.items())
        row("  largest differences", *largest, f"median ratio of standard errors {ratio:.2f}")
        tests_of_fit = f"{own.fit['chi2']:.1f}", f"{other['fit'][0]:.1f}"
        rows.append([name + DEVELOPED, *tests_of_fit, f"{apart['loadings'].abs().max(axis=None):.3f}"])
    print_table(["Table", "χ²", "lavaan's", "Largest difference in a loading"], rows)


def stderr(options):
    rows = []
    for name in options.kinds:
        loadings, errors, rejected = [], [], []
        for seed in range(options.first_seed, options.first_seed + options.count):
            rng = np.random.default_rng(seed)
            own = ngsi.fit(KINDS[name](battery(rng, options.rows), rng), "G").factors(3)
            turn = turn_to(PATTERN, own.loadings)
            loadings.append(own.loadings.to_numpy() @ turn)
            errors.append(own.stderr.to_numpy() @ np.abs(turn))
            rejected.append(chdtrc(own.fit["df"], own.fit["chi2"]) < 0.05)
        ratios = np.mean(errors, axis=0) / np.std(loadings, axis=0, ddof=1)
        rows.append([name, f"{np.median(ratios):.2f}", f"{np.mean(rejected):.1%}"])
        row(*rows[-1], span(ratios.flat, ".2f"))
    print_table(["Columns", "Standard error over true spread", "True models rejected at 5%"], rows)


def seconds(options):
    rng = np.random.default_rng(options.first_seed)
    values = battery(rng, 3000, np.kron(np.eye(5), PATTERN[:5, :1]))
    ngsi.discover(values[:200], n_jobs=1).factors()
    for name, observe in KINDS.items():
        table, started = observe(values, rng), time.process_time()
        found = ngsi.discover(table, n_jobs=1)
        searched = time.process_time()
        own = found.factors()
        str(own), own.scores
        row(
            name,
            f"search {searched - started:.2f} s",
            f"all of factors() {time.process_time() - searched:.2f} s",
        )


def main():
    parts = {"peers": peers, "stderr": stderr, "time": seconds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of real tables, for peers")
    parser.add_argument("--rscript", default="Rscript", help="of an R that has lavaan, psych and GPArotation")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="of table, for stderr")
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--rows", type=int, default=500)
    options = parser.parse_args()
    if options.data is None and options.part == "peers":
        parser.error("peers needs --data")
    warnings.simplefilter("ignore")
    parts[options.part](options)


if __name__ == "__main__":
    main()
