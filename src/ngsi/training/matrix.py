"""Trains the default matrix guider."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
from safetensors.numpy import save

from ngsi.io.files.atomic import atomic_path
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.extensions import with_extensions
from ngsi.matrix.guide.statistics import STATISTICS_VERSION
from ngsi.training.devices import usable_device
from ngsi.training.matrix_examples import classes, examples, judged, planted

WIDTH = 192
BATCH = 256
VALIDATION_SHARE = 0.05


def train_matrix_guider(
    output: Path,
    *,
    seed: int,
    matrices: int,
    searches: int,
    steps: int,
    device: str,
    n_jobs: int | None,
    progress: Callable[[str], None],
) -> None:
    place = usable_device(device)
    drawn = []
    # The slowest come first, so that no core is left waiting for the last.
    draws = [judged] * searches + [planted] * matrices
    tasks = (delayed(with_extensions(examples))(draw, [seed, index]) for index, draw in enumerate(draws))
    for own in Parallel(n_jobs=n_jobs, return_as="generator")(tasks):
        drawn.append(own)
        if len(drawn) % max(len(draws) // 20, 1) == 0:
            progress(f"fitted {len(drawn):,} of {len(draws):,} matrices")
    # Components of one matrix are related, so whole matrices are held out.
    held = max(1, int(VALIDATION_SHARE * matrices))
    validation, training = (
        [np.array(column) for column in zip(*(pair for own in part for pair in own), strict=True)]
        for part in (drawn[-held:], drawn[:-held])
    )
    tensors, accuracy = _fit(training, validation, seed, steps, place, progress)
    metadata = {
        "kind": "matrix",
        "statistics": str(STATISTICS_VERSION),
        "classes": " ".join(map(str, classes())),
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
        torch.nn.Linear(a, b) for a, b in ((len(centre), WIDTH), (WIDTH, WIDTH), (WIDTH, len(classes())))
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
