"""The paper's Figure 4: the mean probability that a guider gives each rule, by the true rule.

python -m benchmarks.paper.figure4 [-o out/figure4.png] [--guider NAME_OR_FILE ...]
"""

from pathlib import Path

import numpy as np
import torch

import ngsi
from benchmarks.paper.matrix_runs import FIRST_SEED, make_parser
from benchmarks.printing import print_table, row
from ngsi.matrix.guide.cnn import CLASSES
from ngsi.matrix.guide.guider import load_guider
from ngsi.matrix.prepare.steps import prepare
from ngsi.report.shell import drawing, new_figure

LABELS = [str(rule) for rule in CLASSES]


def probabilities(guiders: list[str], draws: int, noise: float) -> np.ndarray:
    """An array by guider, true rule, draw and predicted rule, on 200 × 200 matrices of size 10."""
    loaded = [load_guider(name) for name in guiders]
    found = np.empty((len(guiders), len(CLASSES), draws, len(CLASSES)))
    for rule, draw in np.ndindex(len(CLASSES), draws):
        values = ngsi.simulate(CLASSES[rule], noise=noise, seed=FIRST_SEED + draw * len(CLASSES) + rule)
        prepared = np.nan_to_num(prepare(values).values)
        for own, guider in zip(found, loaded, strict=True):
            own[rule, draw] = guider.probabilities(prepared)[[guider.classes.index(x) for x in LABELS]]
    return found


def plot(guiders: list[str], confusions: np.ndarray, path: Path) -> None:
    with drawing():
        figure = new_figure(4.8 * len(guiders), 4.6)
        panels = figure.subplots(1, len(guiders), squeeze=False)[0]
        for axes, guider, confusion in zip(panels, guiders, confusions, strict=True):
            axes.imshow(confusion, cmap="Blues", vmin=0, vmax=1)
            for (line, column), value in np.ndenumerate(confusion):
                colour = "white" if value > 0.6 else "black" if value >= 0.005 else "#b9c1cc"
                axes.text(column, line, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=8)
            axes.set_xticks(range(len(LABELS)), LABELS, rotation=45, ha="right")
            axes.set_yticks(range(len(LABELS)), LABELS)
            axes.set(title=f'guider="{guider}"', xlabel="Classified as", ylabel="True rule")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=100)


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--guider", nargs="+", default=["cnn", "default"])
    parser.add_argument("--draws", type=int, default=50, help="matrices for each rule")
    parser.add_argument("--noise", type=float, default=1.0)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/figure4.png"))
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    found = probabilities(options.guider, 1 if options.small else options.draws, options.noise)
    confusions = found.mean(axis=2)
    first_right = (found.argmax(axis=3) == np.arange(len(CLASSES))[:, None]).mean(axis=(1, 2))
    rows = []
    for guider, confusion, share in zip(options.guider, confusions, first_right, strict=True):
        true = confusion.diagonal()
        row(guider, *(f"`{label}` {p:.2f}" for label, p in zip(LABELS, true, strict=True)))
        rows.append([guider, f"{true.min():.2f}", f"{true.mean():.3f}", f"{share:.1%}"])
    print_table(["Guider", "On the true rule, at least", "On average", "First choice right"], rows)
    plot(options.guider, confusions, options.output)
    print(f"Wrote {options.output}.")


if __name__ == "__main__":
    main()
