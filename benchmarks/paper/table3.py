"""The paper's Table 3: CPU seconds by search depth, on the dependent GSM.

python -m benchmarks.paper.table3
"""

from benchmarks.paper.matrix_runs import (
    SEARCHES,
    Runner,
    add_run_options,
    make_parser,
    mean_seconds,
    ratio,
)
from benchmarks.printing import print_table
from benchmarks.suite import SUITE


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    add_run_options(parser)
    options = parser.parse_args(arguments)
    runner = Runner(options)
    model = next(name for name in SUITE if "s(GG+G)G+G" in SUITE[name].answers)
    depths = [1] if options.small else [1, 2, 3]
    seconds = {method: [mean_seconds(runner.runs(method, model, d)) for d in depths] for method in SEARCHES}
    slowest = seconds.pop("Exhaustive")
    rows = [["Exhaustive", *(f"{slow:.2f} s" for slow in slowest)]]
    for method, times in seconds.items():
        pairs = zip(slowest, times, strict=True)
        rows.append([method, *(f"{fast:.2f} s ({ratio(slow, fast)})" for slow, fast in pairs)])
    print_table(["Search", *(f"Depth {depth}" for depth in depths)], rows)


if __name__ == "__main__":
    main()
