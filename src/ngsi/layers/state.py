"""Lets a model run in evaluation mode and puts back whatever that changed."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from ngsi.errors import InputError


@contextmanager
def borrowed(model: torch.nn.Module, seed: int) -> Iterator[None]:
    """Restore modes, attributes, hooks, weights, buffers and the random state on the way out.

    Evaluation mode alone is not enough: ``Embedding(max_norm=...)`` rewrites its weights as it runs,
    and quantisation observers and caches rewrite their buffers.
    """
    tensors = list(itertools.chain(model.parameters(), model.buffers()))
    if any(torch.nn.parameter.is_lazy(tensor) for tensor in tensors):
        raise InputError("The model has lazy layers, which running it would change. Call it once first.")
    if any(tensor.is_meta for tensor in tensors):
        raise InputError("The model has weights on the meta device, which holds no values. Load them first.")
    attributes = [item for module in model.modules() for item in vars(module).values()]
    tensors += filter(_is_plain_tensor, attributes)
    gpus = sorted({tensor.device.index for tensor in tensors if tensor.is_cuda})
    with ExitStack() as undo, torch.random.fork_rng(devices=gpus), torch.no_grad():
        for tensor in tensors:
            undo.callback(_restore_tensor, tensor, tensor.data, tensor.detach().to("cpu", copy=True))
        # The inner dicts are where a module registers its weights, buffers, children and hooks.
        for item in (*map(vars, model.modules()), *attributes):
            if isinstance(item, dict):
                undo.callback(_restore_table, item, item.copy())
            elif type(item) in (list, set):
                undo.callback(_restore_collection, item, item.copy())
        # A scripted module keeps its mode outside its attributes, and a frozen one has none.
        for module in [module for module in model.modules() if getattr(module, "training", False)]:
            undo.callback(setattr, module, "training", True)
            # Not eval(), which a module may override to merge weights or the like.
            module.training = False
        # Code that is already compiled ignores new hooks. Nothing is compiled before this slow import.
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed % 2**64)
        yield


def _is_plain_tensor(item: Any) -> bool:
    return (
        type(item) is torch.Tensor and item.layout == torch.strided and not (item.is_meta or item.is_nested)
    )


def _restore_table(table: dict[Any, Any], saved: dict[Any, Any]) -> None:
    for key in table.keys() - saved.keys():
        del table[key]
    for key, value in saved.items():
        if key not in table or table[key] is not value:
            table[key] = value


def _restore_collection(items: list[Any] | set[Any], saved: Iterable[Any]) -> None:
    if isinstance(items, list):
        items[:] = saved
    else:
        items.clear()
        items.update(saved)


def _restore_tensor(tensor: torch.Tensor, storage: torch.Tensor, values: torch.Tensor) -> None:
    if tensor.layout != torch.strided:
        return
    # Writing through .data leaves the version alone, so a graph that awaits backward() stays valid.
    with torch.inference_mode(tensor.is_inference()):
        if storage.shape != values.shape:
            storage = values.to(storage.device)
        elif not torch.equal(storage.cpu(), values):
            storage.copy_(values)
        tensor.data = storage
