"""The paper's Figure 3: CPU seconds of exhaustive and guided search, by model.

python -m benchmarks.paper.figure3 [-o out/figure3.png]
"""

from pathlib import Path

import numpy as np

from benchmarks.paper.matrix_runs import (
    SEARCHES,
    Runner,
    add_run_options,
    make_parser,
    mean_seconds,
    ratio,
)
from benchmarks.printing import print_table, row, span
from benchmarks.suite import SUITE
from ngsi.report.shell import PALETTE, drawing, new_figure


def plot(models: list[str], seconds: np.ndarray, path: Path) -> None:
    with drawing():
        figure = new_figure(7.5, 4.5)
        axes = figure.subplots()
        for place, method in enumerate(SEARCHES):
            heights = np.arange(len(models)) + 0.27 * (place - 1)
            bars = axes.barh(heights, seconds[:, place], 0.27, color=PALETTE[place], label=method)
            axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
        axes.set_yticks(range(len(models)), models)
        axes.invert_yaxis()
        axes.set_xlabel("CPU seconds on one thread")
        figure.legend(loc="outside upper center", ncols=len(SEARCHES))
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    add_run_options(parser)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/figure3.png"))
    options = parser.parse_args(arguments)
    runner = Runner(options)
    models, depth = (list(SUITE)[:1], 1) if options.small else (list(SUITE), 3)
    seconds = np.array(
        [[mean_seconds(runner.runs(how, model, depth)) for how in SEARCHES] for model in models]
    )
    for label, (slow, *guided) in zip([*models, "**Mean**"], [*seconds, seconds.mean(axis=0)], strict=True):
        row(label, f"{slow:.2f} s", *(f"{fast:.2f} s ({ratio(slow, fast)})" for fast in guided))
    gains = zip(list(SEARCHES)[1:], seconds[:, 0] / seconds[:, 1:].T, strict=True)
    print_table(["Search", "Times faster, by model"], ([method, span(own)] for method, own in gains))
    plot(models, seconds, options.output)
    print(f"Wrote {options.output}.")


if __name__ == "__main__":
    main()
