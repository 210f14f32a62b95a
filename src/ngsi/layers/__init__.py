"""The structure of the activations of each layer of a PyTorch model."""

from ngsi.layers.inspection import inspect_layers

__all__ = ["inspect_layers"]
