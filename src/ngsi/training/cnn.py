"""Trains the CNN guider, with checkpoints from which a run resumes exactly."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch.optim import Optimizer

from ngsi.errors import InputError
from ngsi.io.files.atomic import atomic_path, check_writable
from ngsi.matrix.guide.cnn import RuleNetwork, to_canvases
from ngsi.training.cnn_data import draw_batch
from ngsi.training.cnn_optimizers import make_optimizers
from ngsi.training.devices import usable_device


@dataclass(frozen=True)
class Recipe:
    """Everything that decides the weights. The defaults made the shipped ones."""

    width: int = 16
    batch_norm: bool = True
    sorted_copy: bool = True
    steps: int = 5_000
    batch_size: int = 16
    learning_rate: float = 1e-3
    muon: bool = True
    """Whether the convolutions take orthogonalised steps, or Adam's as in the paper."""
    anneal: bool = True
    """Whether the learning rate warms up and then falls to zero, or stays constant."""
    bfloat16: bool = True
    chain_weight: float = 1.0
    seed: int = 0

    @property
    def command(self) -> str:
        return (
            f"ngsi train cnn{'' if self.muon else ' --paper'} --width {self.width} --steps {self.steps} "
            f"--batch-size {self.batch_size} --chain-weight {self.chain_weight:g} --seed {self.seed}"
        )

    def learning_rate_at(self, step: int) -> float:
        if not self.anneal:
            return self.learning_rate
        progress = (step + 0.5) / self.steps
        return self.learning_rate * min(progress / 0.005, 1.0, (1 - progress) / 0.8)


PAPER_RECIPE = Recipe(
    width=64,
    batch_norm=False,
    sorted_copy=False,
    steps=100_000,
    batch_size=100,
    learning_rate=1e-4,
    muon=False,
    anneal=False,
    bfloat16=False,
)


def train_cnn(
    output: Path,
    recipe: Recipe,
    *,
    device: str = "cpu",
    checkpoint: Path | None = None,
    checkpoint_every: int = 500,
    on_step: Callable[[int, float], None] | None = None,
) -> None:
    """Train and write ``output``. If ``checkpoint`` exists, carry on from it."""
    check_writable(output)
    if checkpoint:
        check_writable(checkpoint)
    place = usable_device(device)
    network = _start_network(recipe)
    network.to(place, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizers = make_optimizers(network, muon=recipe.muon)
    start = _resume(checkpoint, recipe, network, optimizers) if checkpoint and checkpoint.exists() else 0

    for step in range(start, recipe.steps):
        # A stream for each step means that a checkpoint needs no random state.
        rng = np.random.default_rng([recipe.seed, step])
        matrices, labels = draw_batch(rng, recipe.batch_size, recipe.chain_weight)
        with torch.autocast(place.type, torch.bfloat16, enabled=recipe.bfloat16):
            logits = network(to_canvases(matrices).to(place))
        loss = torch.nn.functional.cross_entropy(logits.float(), torch.from_numpy(labels).to(place))
        if not math.isfinite(loss.item()):
            raise InputError(f"Training diverged at step {step + 1}. Try another seed.")
        network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = recipe.learning_rate_at(step)
            optimizer.step()
        if checkpoint and (step + 1) % checkpoint_every == 0:
            _write(checkpoint, _training_state(network, optimizers), "cnn-checkpoint", recipe, step + 1)
        if on_step:
            on_step(step + 1, loss.item())
    _write(output, network.state_dict(), "cnn", recipe, recipe.steps)


def _start_network(recipe: Recipe) -> RuleNetwork:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(recipe.seed)
        network = RuleNetwork(recipe.width, batch_norm=recipe.batch_norm, sorted_copy=recipe.sorted_copy)
        for name, parameter in network.encoder.named_parameters():
            if name.endswith("bias"):
                parameter.zero_()
            else:
                # PyTorch's default start shrinks the signal at each of the nine layers.
                torch.nn.init.kaiming_normal_(parameter, nonlinearity="relu")
        # The shape says nothing of the rule, so the indicator starts silent instead of drowning the values.
        network.get_parameter("encoder.0.weight")[:, 1] = 0
        network.head.weight.mul_(0.1)
    return network


def _training_state(network: RuleNetwork, optimizers: list[Optimizer]) -> dict[str, torch.Tensor]:
    moments = {
        f"{owner}/{index}/{name}": value
        for owner, optimizer in enumerate(optimizers)
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }
    return network.state_dict() | moments


def _resume(path: Path, recipe: Recipe, network: RuleNetwork, optimizers: list[Optimizer]) -> int:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error}") from error
    if metadata.get("kind") != "cnn-checkpoint":
        raise InputError(f"{path} is not a checkpoint of the CNN guider.")
    earlier = {"sorted_copy": False} | json.loads(metadata["recipe"])
    if changed := [
        f"{key}={earlier.get(key)}" for key, value in asdict(recipe).items() if earlier.get(key) != value
    ]:
        raise InputError(
            f"{path} belongs to a run with {', '.join(changed)}. Use the same options, or a new file."
        )
    network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
    states = [optimizer.state_dict() for optimizer in optimizers]
    for key, value in tensors.items():
        owner, index, name = key.split("/")
        states[int(owner)]["state"].setdefault(int(index), {})[name] = value
    for optimizer, state in zip(optimizers, states, strict=True):
        optimizer.load_state_dict(state)
    return int(metadata["step"])


def _write(path: Path, tensors: dict[str, torch.Tensor], kind: str, recipe: Recipe, step: int) -> None:
    metadata = {
        "kind": kind,
        "recipe": json.dumps(asdict(recipe)),
        "step": str(step),
        "command": recipe.command,
    }
    with atomic_path(path) as temporary:
        temporary.write_bytes(
            save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)
        )
