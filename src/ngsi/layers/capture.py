"""Runs a model and records the output of its layers."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from ngsi.errors import InputError
from ngsi.layers.batches import Call, calls
from ngsi.layers.outputs import UnitAxes, describe_output, find_activations
from ngsi.layers.recording import Recording
from ngsi.layers.rows import as_rows, pooled
from ngsi.layers.selection import select
from ngsi.layers.state import borrowed

NEVER_CALLED = "The model did not call it on these inputs."
_SCRIPTED = "It is TorchScript, which takes no hooks."


def record_layers(
    model: torch.nn.Module,
    inputs: Any,
    layers: str | Iterable[str] | None,
    *,
    max_rows: int,
    max_units: int,
    seed: int,
    pool: str | None = None,
) -> dict[str, Recording]:
    """A recording for each chosen layer, in the order in which they finished, then those that never ran."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    if isinstance(model, torch.jit.ScriptModule):
        raise InputError(
            "A TorchScript model takes no hooks. Pass the torch.nn.Module that it was made from."
        )
    # A parametrisation is a child module that computes a weight, not an activation.
    modules = {name: m for name, m in model.named_modules() if "parametrizations" not in name.split(".")}
    chosen = list(modules) if layers is None else select(list(modules), layers)
    recordings = {name: Recording(type(modules[name]).__name__, max_rows, max_units, seed) for name in chosen}
    recorder = _Recorder(recordings, innermost_only=layers is None, pool=pool)

    with borrowed(model, seed), ExitStack() as hooks:
        # Layers that were not chosen still reveal which axis holds the units.
        for name, module in modules.items():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_hook(partial(recorder.on_output, name)))
        for call in calls(model, inputs):
            recorder.start_batch(call)
            model(*call.args, **call.kwargs)
    if not recorder.finished:
        raise InputError("inputs holds no batch.")

    for recording in recordings.values():
        recording.samples = recorder.samples
    for name in recordings.keys() - recorder.finished:
        scripted = isinstance(modules[name], torch.jit.ScriptModule)
        recordings[name].problem = _SCRIPTED if scripted else NEVER_CALLED
    parents = {parent for name in modules if name for parent in _ancestors(name)}
    # By default a block is seen through the layers in it, whether or not it ran.
    left_out = recorder.blocks | (parents - recorder.finished.keys()) if layers is None else set()
    order = dict.fromkeys([*recorder.finished, *recordings])
    return {name: recordings[name] for name in order if name in recordings and name not in left_out}


class _Recorder:
    def __init__(self, recordings: dict[str, Recording], *, innermost_only: bool, pool: str | None) -> None:
        self.samples = self._batch_size = 0
        self._pool = pool
        self.finished: dict[str, None] = {}
        self.blocks: set[str] = set()
        """The modules inside which another one ran."""
        self._recordings = recordings
        self._innermost_only = innermost_only
        self._axes = UnitAxes()
        self._seen_in_batch: set[str] = set()
        self._mask: torch.Tensor | None = None

    def start_batch(self, call: Call) -> None:
        attention_mask = call.kwargs.get("attention_mask")
        given = (attention_mask, *call.args, *call.kwargs.values())
        self._batch_size = next((len(x) for x in given if isinstance(x, torch.Tensor) and x.ndim), 0)
        self.samples += self._batch_size
        self._seen_in_batch.clear()
        self._mask = None
        if isinstance(attention_mask, torch.Tensor) and attention_mask.ndim == 2:
            # A mask that is added to the scores is 0 at a token and negative at the padding.
            self._mask = attention_mask > 0 if (attention_mask > 0).any() else attention_mask == 0

    def on_output(self, name: str, module: torch.nn.Module, args: Any, output: Any) -> None:
        self.finished[name] = None
        self.blocks.update(_ancestors(name))
        found = find_activations(output)
        axis = self._axes.find(module, found[0].shape) if found else 0
        recording = self._recordings.get(name)
        if recording is None or recording.problem or (self._innermost_only and name in self.blocks):
            return
        if name in self._seen_in_batch:
            recording.note("It is called more than once in a pass; this is its first call.")
            return
        self._seen_in_batch.add(name)
        if not found:
            recording.problem = f"It returns {describe_output(output)}, with no matrix of real numbers."
            return
        activations, place = found
        if place != "output":
            recording.note(f"Read {place}.")
        if activations.ndim > 2:
            recording.note(f"Axis {axis} of {activations.ndim} holds the units, and each position is a row.")
        rows, padded = as_rows(activations.movedim(axis, -1), self._batch_size, self._mask)
        if padded:
            recording.note("Left out the padding that attention_mask marks.")
        known = rows.origins[:, :1] >= 0
        if self._pool is not None and not known.all():
            recording.problem = "Its rows cannot be matched to the samples, so they cannot be pooled."
            return
        if self._pool is not None and rows.origins[:, 1].any():
            rows = pooled(rows, self._pool)
            recording.note(f"Pooled each sample's positions: {self._pool}.")
        recording.add(
            rows.values, rows.origins + np.array([self.samples - self._batch_size, 0]) * known.all()
        )


def _ancestors(name: str) -> list[str]:
    parts = name.split(".") if name else []
    return [".".join(parts[:length]) for length in range(len(parts))]
