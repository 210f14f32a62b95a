"""The guider of Lu et al. (2019): a convolutional network over a zero-padded 200 × 200 matrix.

This module needs PyTorch, so it is imported only when that guider is asked for.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.rules.registry import parse

try:
    import torch
    from safetensors.torch import load_file
    from torch import nn
except ImportError as error:
    raise InputError("The CNN guider needs PyTorch: pip install 'ngsi[torch]'.") from error

CLASSES = tuple(map(parse, ("GG+G", "MG+G", "GM'+G", "CG+G", "GC'+G", "BG+G", "GB'+G", "s(G)", "G")))
"""The paper's nine, in the order of the network's outputs."""

SIDE = 200
MAX_CROPS_PER_AXIS = 4
SHIPPED_WEIGHTS = Path(__file__).parent / "weights" / "cnn.safetensors"

# As the authors released it: (channels in units of the width, kernel, stride, normalised after).
_CONVOLUTIONS = (
    (1, 3, 1, False),
    (1, 4, 2, False),
    (2, 4, 2, True),
    (2, 4, 2, False),
    (2, 4, 2, False),
    (2, 3, 1, True),
    (4, 4, 2, False),
    (8, 4, 2, False),
    (8, 3, 1, False),
)
_FINAL_SIDE = 3


class RuleNetwork(nn.Module):
    """Maps (batch, 3, 200, 200) canvases to a logit for each class.

    The paper has a width of 64 and instance norm. That norm erases how strongly each filter responds
    to the matrix as a whole, so a short run learns much more with batch norm in its two places.
    Without ``sorted_copy`` it reads only the paper's two channels.
    """

    def __init__(self, width: int, *, batch_norm: bool, sorted_copy: bool) -> None:
        super().__init__()
        norm = nn.BatchNorm2d if batch_norm else nn.InstanceNorm2d
        layers: list[nn.Module] = []
        channels = self.channels = 3 if sorted_copy else 2
        for multiple, kernel, stride, normalise in _CONVOLUTIONS:
            layers += [
                nn.Conv2d(channels, multiple * width, kernel, stride, padding=1),
                nn.ReLU(inplace=True),
            ]
            channels = multiple * width
            if normalise:
                layers.append(norm(channels, affine=False))
        self.encoder = nn.Sequential(*layers, nn.Flatten())
        self.head = nn.Linear(channels * _FINAL_SIDE**2, len(CLASSES))

    def forward(self, canvases: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.encoder(canvases[:, : self.channels]))
        return logits


def to_canvases(matrices: list[Array]) -> torch.Tensor:
    """Matrices of at most 200 × 200, standardised and padded: the values, an indicator, and a sorted copy.

    The paper's network knows clusters and binary features by their column means, which in a real table are
    arbitrary. Sorting the rows by length brings like rows together, where a convolution can see them.
    """
    canvases = np.zeros((len(matrices), SIDE, SIDE, 3), dtype=np.float32)
    for canvas, matrix in zip(canvases, matrices, strict=True):
        # Dividing by the largest cell first keeps the squares of extreme units finite.
        values = matrix / (np.abs(matrix).max() or 1.0)
        # Every structure has an offset for each column, so column means say nothing about the rule.
        values -= values.mean(axis=0)
        values /= values.std() or 1.0
        rows, columns = matrix.shape
        canvas[:rows, :columns, 0] = values
        canvas[:rows, :columns, 1] = 1.0
        canvas[:rows, :columns, 2] = values[np.argsort(np.linalg.norm(values, axis=1), kind="stable")]
    return torch.from_numpy(canvases).permute(0, 3, 1, 2)


def crops(matrix: Array) -> list[Array]:
    """Evenly spaced contiguous blocks. They cover every cell of a matrix of up to 800 × 800."""

    def windows(length: int) -> list[slice]:
        count = min(math.ceil(length / SIDE), MAX_CROPS_PER_AXIS)
        starts = np.linspace(0, max(length - SIDE, 0), count).round().astype(int)
        return [slice(start, start + SIDE) for start in starts]

    return [
        matrix[rows, columns] for rows in windows(matrix.shape[0]) for columns in windows(matrix.shape[1])
    ]


class CnnGuider:
    """Gives the probability of each of ``CLASSES``, averaged over the component's crops."""

    classes, reads_fits = tuple(map(str, CLASSES)), False

    def __init__(self, network: RuleNetwork) -> None:
        self.network = network.eval()

    def probabilities(self, component: Array, place: str = "root") -> Array:
        with torch.inference_mode():
            logits = self.network(to_canvases(crops(component)))
        return logits.double().softmax(dim=1).mean(dim=0).numpy()


def load_cnn(path: Path | None = None) -> CnnGuider:
    """Read a file that ``ngsi train cnn`` wrote, or else the shipped one."""
    path = path or SHIPPED_WEIGHTS
    try:
        weights = load_file(path)
        batch_norm = any(name.endswith("running_mean") for name in weights)
        width, channels, _, _ = weights["encoder.0.weight"].shape
        # The meta device spends no memory on a start that is overwritten, and leaves the caller's seed alone.
        with torch.device("meta"):
            network = RuleNetwork(width, batch_norm=batch_norm, sorted_copy=channels == 3)
        network.load_state_dict(weights, assign=True)
    except (OSError, SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold the weights of a CNN guider: {error}") from error
    if not all(value.isfinite().all() for value in network.parameters()):
        raise InputError(f"{path} holds weights that are not finite; train the guider again.")
    return CnnGuider(network.float())
