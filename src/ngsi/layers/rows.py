"""Which sample and position each row of an output stands for, and the pooling of positions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from ngsi.matrix.algebra.arrays import Array

POOLS = ("mean", "first", "last")


class UnitRows(NamedTuple):
    values: torch.Tensor
    origins: Array
    """The sample within its batch, and the position within its sample, (rows, 2). -1 where unknown."""


def as_rows(activations: torch.Tensor, samples: int, mask: torch.Tensor | None) -> tuple[UnitRows, bool]:
    """The units are on the last axis. Also says whether padding was left out."""
    shape = activations.shape[:-1]
    padded = mask is not None and not mask.all() and shape in (mask.shape, mask.T.shape)
    length_first = len(shape) == 2 and shape[0] != samples == shape[1]
    if padded and length_first:
        activations, length_first = activations.transpose(0, 1), False
    values = activations.flatten(end_dim=-2)
    if length_first:
        return UnitRows(values, np.column_stack(np.divmod(np.arange(len(values)), samples)[::-1])), False
    if not samples or len(values) % samples or (len(shape) > 1 and len(activations) != samples):
        return UnitRows(values, np.full((len(values), 2), -1)), False
    origins = np.column_stack(np.divmod(np.arange(len(values)), max(len(values) // samples, 1)))
    if mask is None or not padded:
        return UnitRows(values, origins), False
    kept = mask.flatten().cpu()
    return UnitRows(values[kept.to(values.device)], origins[kept.numpy()]), True


def pooled(rows: UnitRows, pool: str) -> UnitRows:
    """One row for each sample. A mean has the position -1."""
    order = np.argsort(rows.origins[:, 0], kind="stable")
    samples, starts, counts = np.unique(rows.origins[order, 0], return_index=True, return_counts=True)
    if pool == "mean":
        parts = torch.split(rows.values[torch.from_numpy(order)], counts.tolist())
        means = torch.stack([part.cpu().double().mean(dim=0) for part in parts])
        return UnitRows(means, np.column_stack([samples, np.full(len(samples), -1)]))
    chosen = order[starts if pool == "first" else starts + counts - 1]
    return UnitRows(rows.values[torch.from_numpy(chosen)], rows.origins[chosen])
