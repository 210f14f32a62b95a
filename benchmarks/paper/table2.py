"""The paper's Table 2: what each method finds in the synthetic suite and in real data.

python -m benchmarks.paper.table2 [--data DIR]
"""

from pathlib import Path
from statistics import mode

from benchmarks.paper.matrix_runs import (
    METHODS,
    REAL_DATA,
    SEARCHES,
    Runner,
    add_run_options,
    make_parser,
    tally,
)
from benchmarks.printing import print_table, row
from benchmarks.suite import SUITE


def suite_rows(runner: Runner, models: list[str], depth: int) -> list[list[str]]:
    rows = []
    right = {method: [] for method in METHODS}
    fits = dict.fromkeys(METHODS, 0)
    for model in models:
        answers = SUITE[model].answers
        rows.append([model])
        for method in METHODS:
            runs = runner.runs(method, model, depth)
            row(model, method, tally((run.structure for run in runs), answers))
            right[method].append(sum(run.structure in answers for run in runs))
            rows[-1].append(right[method][-1])
            fits[method] += sum(run.fits for run in runs)
    total = len(runner.seeds) * len(models)
    return [
        *rows,
        ["**Runs right**", *(f"{sum(right[method])} of {total}" for method in METHODS)],
        [
            "**Structures scored per run**",
            *(f"{fits[m] / total:.1f}" if m in SEARCHES else "" for m in METHODS),
        ],
    ]


def real_row(runner: Runner, source: str, depth: int) -> list[str]:
    """The searches' commonest picks."""
    found = {method: [run.structure for run in runner.runs(method, source, depth)] for method in SEARCHES}
    row(f"{source} at depth {depth}", *map(tally, found.values()))
    return [f"{source}, depth {depth}", *(f"`{mode(found[method])}`" for method in SEARCHES)]


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    add_run_options(parser)
    parser.add_argument("--data", type=Path, help=f"a folder with {' and '.join(REAL_DATA.values())}")
    options = parser.parse_args(arguments)
    if options.data and (
        absent := [name for name in REAL_DATA.values() if not (options.data / name).exists()]
    ):
        parser.error(f"{options.data} has no {absent[0]}")
    runner = Runner(options)
    models, depths = (list(SUITE)[:1], [1]) if options.small else (list(SUITE), [1, 2, 3])
    print_table(["Model", *METHODS], suite_rows(runner, models, depths[-1]))
    if options.data:
        print_table(["Data", *SEARCHES], (real_row(runner, name, d) for name in REAL_DATA for d in depths))
    else:
        print("Motion capture and image patches need --data DIR.")


if __name__ == "__main__":
    main()
