"""Where the activations are in a module's output, and which of their axes holds the units."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

_CHANNELS_FIRST_FAMILIES = {
    f"torch.nn.modules.{family}"
    for family in ("conv", "batchnorm", "instancenorm", "pooling", "upsampling", "padding", "pixelshuffle")
}


def find_activations(output: Any, place: str = "output") -> tuple[torch.Tensor, str] | None:
    """The first floating-point tensor with two or more axes, and where in the output it was."""
    if isinstance(output, torch.Tensor):
        if output.is_quantized:
            output = output.dequantize()
        if output.is_nested:
            output = torch.cat(output.unbind())
        return (output.to_dense(), place) if output.is_floating_point() and output.ndim >= 2 else None
    items: Any = ()
    if isinstance(output, Mapping):
        items = output.items()
    elif isinstance(output, list | tuple):
        items = enumerate(output)
    elif dataclasses.is_dataclass(output):
        items = ((field.name, getattr(output, field.name)) for field in dataclasses.fields(output))
    return next(filter(None, (find_activations(item, f"{place}[{key!r}]") for key, item in items)), None)


def describe_output(output: Any) -> str:
    if isinstance(output, torch.Tensor) and not output.is_nested:
        return f"a {output.dtype} tensor of shape {tuple(output.shape)}"
    return f"a {type(output).__name__}"


class UnitAxes:
    """Tells (batch, channels, length) from (batch, length, features), which a shape alone cannot.

    A module that does not say, such as ``ReLU`` or a block, follows the latest output of the same shape,
    or else the latest that did say, if it has as many axes and as many units.
    """

    def __init__(self) -> None:
        self._by_shape: dict[torch.Size, int] = {}
        self._latest = torch.Size()
        self._channels = 1

    def find(self, module: nn.Module, shape: torch.Size) -> int:
        last = len(shape) - 1
        if isinstance(module, nn.modules.conv._ConvNd):
            # A single image may come with no batch axis, which only a convolution can tell.
            self._channels = 0 if last == len(module.kernel_size) else 1
        norms_last_axis = isinstance(module, nn.LayerNorm) and module.normalized_shape == (shape[last],)
        if norms_last_axis or isinstance(
            module, nn.Linear | nn.Embedding | nn.RNNBase | nn.MultiheadAttention
        ):
            self._by_shape[shape], self._latest = last, shape
        elif isinstance(module, nn.GroupNorm) or any(
            base.__module__ in _CHANNELS_FIRST_FAMILIES for base in type(module).__mro__
        ):
            self._by_shape[shape], self._latest = (self._channels if last > 1 else 1), shape
        if shape in self._by_shape:
            return self._by_shape[shape]
        if len(self._latest) == len(shape):
            axis = self._by_shape[self._latest]
            if shape[axis] == self._latest[axis]:
                return axis
        return last if len(shape) <= 3 else 1
