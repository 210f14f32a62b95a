"""The paper's remedy for missed dynamical systems: draw more chains when training the CNN guider.

python -m benchmarks.paper.chain_remedy [--folder DIR]
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

import ngsi
from benchmarks.paper.figure4 import LABELS, probabilities
from benchmarks.paper.matrix_runs import FIRST_SEED, make_parser
from benchmarks.printing import print_table
from benchmarks.suite import SUITE, draw
from ngsi.matrix.guide.cnn import SHIPPED_WEIGHTS
from ngsi.training.cnn import Recipe, train_cnn

MODEL = "linear dynamical system"


def measure(guider: Path, draws: int) -> list[str]:
    on_true_rule = probabilities([str(guider)], draws, noise=1.0)[0].mean(axis=1).diagonal()
    is_chain = np.array(["C" in label for label in LABELS])
    found = [
        ngsi.discover(draw(MODEL, seed), guider=guider, seed=seed)
        for seed in range(FIRST_SEED, FIRST_SEED + draws)
    ]
    right = sum(str(result.structure) in SUITE[MODEL].answers for result in found)
    return [
        f"{on_true_rule[is_chain].mean():.2f}",
        f"{on_true_rule[~is_chain].mean():.2f}",
        f"{right} of {draws}",
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--folder", type=Path, help="keep the trained guiders here, and reuse them")
    options = parser.parse_args(arguments)
    steps, draws, width = (1, 1, 2) if options.small else (options.steps, 10, Recipe.width)
    torch.set_num_threads(1)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for weight in (3,) if options.small else (1, 3):
            path = folder / f"cnn-{steps}-steps-chain-weight-{weight}.safetensors"
            if not path.exists():
                train_cnn(path, Recipe(width=width, steps=steps, chain_weight=weight))
            rows.append([f"{steps:,} steps, chain weight {weight}", *measure(path, draws)])
    if not options.small:
        rows.append([f"Shipped: {Recipe.steps:,} steps, chain weight 1", *measure(SHIPPED_WEIGHTS, draws)])
    print_table(
        ["CNN guider", "Probability on a true chain", "On another true rule", "Dynamical systems right"], rows
    )


if __name__ == "__main__":
    main()
