"""A freshly initialised copy of a model, which shows what its architecture does untrained."""

from __future__ import annotations

import copy

import torch

from ngsi.errors import InputError


def untrained_copy(model: torch.nn.Module, seed: int) -> torch.nn.Module:
    try:
        fresh = copy.deepcopy(model)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"control=True needs a model that can be copied: {error}") from error
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        for module in fresh.modules():
            if callable(reset := getattr(module, "reset_parameters", None)):
                reset()
                continue
            # A module that does not say how it starts keeps only the size of its weights.
            for name, weight in module.named_parameters(recurse=False):
                if weight.ndim > 1 and weight.is_floating_point():
                    weight.copy_(torch.randn(weight.shape) * weight.float().std().cpu())
                else:
                    weight.fill_(float("bias" not in name))
    return fresh
