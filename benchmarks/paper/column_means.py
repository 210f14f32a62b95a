"""What a CNN needs to see to tell low rank, clusters and binary features apart: three short trainings.

python -m benchmarks.paper.column_means
"""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.paper.matrix_runs import FIRST_SEED, make_parser
from benchmarks.printing import print_table
from ngsi.matrix.guide.cnn import CLASSES, SIDE
from ngsi.matrix.rules.simulation import Simulator
from ngsi.training.cnn import Recipe, _start_network
from ngsi.training.cnn_optimizers import make_optimizers

RULES = [label for label, rule in enumerate(CLASSES) if str(rule) in ("GG+G", "MG+G", "BG+G")]
View = Callable[[np.ndarray], np.ndarray]


def centred(matrix: np.ndarray) -> np.ndarray:
    return matrix - matrix.mean(axis=0)


VIEWS: dict[str, View] = {
    "Centred": centred,
    "Column means kept": lambda matrix: matrix,
    "Centred, rows sorted by length": lambda x: centred(x)[np.linalg.norm(centred(x), axis=1).argsort()],
}


def draw(rng: np.random.Generator, labels: np.ndarray, view: View) -> torch.Tensor:
    """Matrices like Figure 4's, with the indicator channel."""
    canvases = np.ones((len(labels), SIDE, SIDE, 2), np.float32)
    for canvas, label in zip(canvases, labels, strict=True):
        seen = view(Simulator(rng).draw(CLASSES[label], (SIDE, SIDE), noise=1.0))
        canvas[..., 0] = seen / seen.std()
    return torch.from_numpy(canvases).permute(0, 3, 1, 2)


def trained(view: View, steps: int) -> torch.nn.Module:
    recipe = Recipe(width=8, steps=steps, sorted_copy=False)
    network, rng = _start_network(recipe).to(memory_format=torch.channels_last), np.random.default_rng(0)
    optimizers = make_optimizers(network, muon=True)
    for step in range(steps):
        labels = rng.choice(RULES, recipe.batch_size)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(draw(rng, labels, view))
        network.zero_grad()
        torch.nn.functional.cross_entropy(logits.float(), torch.from_numpy(labels)).backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = recipe.learning_rate_at(step)
            optimizer.step()
    return network


def on_the_true_rule(network: torch.nn.Module, view: View, draws: int) -> list[float]:
    rng = np.random.default_rng(FIRST_SEED)
    with torch.inference_mode():
        found = [network.eval()(draw(rng, np.full(draws, rule), view)).softmax(dim=1) for rule in RULES]
    return [own[:, rule].mean().item() for own, rule in zip(found, RULES, strict=True)]


def main(arguments: list[str] | None = None) -> None:
    steps, draws = (1, 1) if make_parser(__doc__).parse_args(arguments).small else (200, 50)
    torch.set_num_threads(1)
    print_table(
        ["The CNN sees", *(f"`{CLASSES[rule]}`" for rule in RULES)],
        (
            [name, *(f"{p:.2f}" for p in on_the_true_rule(trained(view, steps), view, draws))]
            for name, view in VIEWS.items()
        ),
    )


if __name__ == "__main__":
    main()
