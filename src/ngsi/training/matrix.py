"""Trains the default matrix guider."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save

from ngsi.io.files.atomic import atomic_path
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.guide.statistics import STATISTICS_VERSION
from ngsi.matrix.rules.registry import PRODUCTIONS
from ngsi.training.devices import usable_device
from ngsi.training.matrix_examples import (
    formula_example,
    from_formula,
    judged_example,
    planted_example,
    root_example,
)
from ngsi.training.simulator.curves import gradient, nearly_exact, noisy_gradient, seriated, straight
from ngsi.training.simulator.formulas import plainly_drawn
from ngsi.training.simulator.parts import parts
from ngsi.training.simulator.tables import independent_rows
from ngsi.training.simulator.textbook import near_detection, sparse_codes, textbook
from ngsi.training.streams import Draws, Example, Streams

WIDTH = 192
BATCH = 256
ONE_HELD_OUT_IN = 20
FORMULAS: Draws = {11: (from_formula, 0.6)}
PLANTED: Draws = {
    12: (independent_rows, 0.3),
    13: (gradient, 0.035),
    14: (straight, 0.03),
    15: (parts, 0.04),
    27: (nearly_exact, 0.025),
    33: (plainly_drawn, 0.08),
    34: (textbook, 0.1),
    35: (near_detection, 0.03),
    57: (sparse_codes, 0.03),
}
ROOTS: Draws = {
    36: (plainly_drawn, 0.25),
    37: (textbook, 0.2),
    38: (independent_rows, 0.4),
    39: (gradient, 0.06),
    40: (straight, 0.04),
    41: (parts, 0.07),
    51: (noisy_gradient, 0.03),
    56: (seriated, 0.025),
}
JUDGED: Draws = {21: (independent_rows, 0.8), 22: (gradient, 0.07), 23: (straight, 0.06), 24: (parts, 0.07)}


def train_matrix_guider(
    output: Path, streams: Streams, *, matrices: int, searches: int, steps: int, device: str
) -> None:
    place, seed = usable_device(device), streams.seed
    drawn = [
        *streams.examples(formula_example, FORMULAS, matrices),
        *streams.examples(planted_example, PLANTED, matrices),
        *streams.examples(root_example, ROOTS, matrices),
        *streams.examples(judged_example, JUDGED, searches),
    ]
    classes = [str(form) for form in (*PRODUCTIONS, G)]

    def arrays(examples: list[Example]) -> list[Array]:
        statistics, forms = zip(*(pair for own in examples for pair in own["components"]), strict=True)
        shares = [[right.count(form) / len(right) for form in classes] for right in forms]
        return [np.array(statistics), np.array(shares)]

    # Components of one matrix are related, so whole matrices are held out.
    training = arrays([own for at, own in enumerate(drawn) if at % ONE_HELD_OUT_IN])
    tensors, accuracy = _fit(training, arrays(drawn[::ONE_HELD_OUT_IN]), seed, steps, place, streams.progress)
    metadata = {
        "kind": "matrix",
        "statistics": str(STATISTICS_VERSION),
        "classes": " ".join(classes),
        "command": f"ngsi train matrix -o {output.name} --seed {seed} --matrices {matrices}"
        f" --searches {searches} --steps {steps} --device {device}",
        "examples": str(len(training[0])),
        "validation_accuracy": f"{accuracy:.4f}",
    }
    with atomic_path(output) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def _fit(
    training: list[Array],
    validation: list[Array],
    seed: int,
    steps: int,
    device: torch.device,
    progress: Callable[[str], None],
) -> tuple[dict[str, Array], float]:
    centre, scale = training[0].mean(axis=0), training[0].std(axis=0) + 1e-3

    def load(part: list[Array]) -> list[torch.Tensor]:
        inputs = np.clip((part[0] - centre) / scale, -6, 6)
        return [torch.tensor(x, dtype=torch.float32, device=device) for x in (inputs, part[1])]

    (inputs, targets), (held_inputs, held_targets) = load(training), load(validation)
    torch.manual_seed(seed)
    layers = [
        torch.nn.Linear(a, b) for a, b in ((len(centre), WIDTH), (WIDTH, WIDTH), (WIDTH, targets.shape[1]))
    ]
    between = (torch.nn.ReLU(), torch.nn.Dropout(0.25))
    network = torch.nn.Sequential(layers[0], *between, layers[1], *between, layers[2]).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    accuracy = 0.0
    for step in range(1, steps + 1):
        batch = torch.randint(len(inputs), (BATCH,), device=device)
        jittered = inputs[batch] + 0.08 * torch.randn_like(inputs[batch])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(jittered), targets[batch]).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        if step % max(steps // 10, 1) == 0 or step == steps:
            with torch.no_grad():
                logits = network.eval()(held_inputs)
            network.train()
            accuracy = float((held_targets.gather(1, logits.argmax(1, keepdim=True)) > 0).float().mean())
            loss = float(torch.nn.functional.cross_entropy(logits, held_targets))
            progress(
                f"step {step:,} of {steps:,}: held-out loss {loss:.3f}, first choice right {accuracy:.1%}"
            )
    tensors = {"centre": centre.astype(np.float32), "scale": scale.astype(np.float32)}
    for index, layer in enumerate(layers):
        tensors[f"weight{index}"] = layer.weight.detach().cpu().numpy()
        tensors[f"bias{index}"] = layer.bias.detach().cpu().numpy()
    return tensors, accuracy
