"""A bounded random sample of one layer's activations, gathered over batches."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from ngsi.io.wording import counted
from ngsi.matrix.algebra.arrays import Array


@dataclass
class Recording:
    """Keeps the rows with the lowest random keys, so layers with equally many rows keep the same ones."""

    module_type: str
    max_rows: int
    max_units: int
    seed: int
    problem: str = ""
    """Why the layer cannot be inspected; empty if it can."""
    notes: list[str] = field(default_factory=list)
    samples: int = 0
    """How many the inputs hold in all."""

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng([self.seed, 0])
        self._rows_seen = 0
        self._width = 0
        self._units: Array = np.empty(0, int)
        self._row_numbers: Array = np.empty(0, int)
        self._keys: Array = np.empty(0)
        self._origins: Array = np.empty((0, 2), int)
        self._values: Array = np.empty((0, 0))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add(self, rows: torch.Tensor, origins: Array) -> None:
        """Copy from a (rows, units) tensor now, before a later layer can overwrite it in place."""
        height, width = rows.shape
        if not self._rows_seen:
            self._width = width
            self._units = np.sort(np.random.default_rng([self.seed, 1]).permutation(width)[: self.max_units])
            self._values = np.empty((0, len(self._units)))
        elif width != self._width:
            self.problem = f"Its width changed between batches, from {self._width} to {width}."
            return
        keys = np.concatenate([self._keys, self._rng.random(height)])
        kept = np.sort(np.argsort(keys)[: self.max_rows])
        old, new = kept[kept < len(self._keys)], kept[kept >= len(self._keys)] - len(self._keys)
        fresh = rows[torch.from_numpy(new)[:, None], torch.from_numpy(self._units)]
        self._values = np.concatenate([self._values[old], fresh.detach().cpu().double().numpy()])
        self._row_numbers = np.concatenate([self._row_numbers[old], self._rows_seen + new])
        self._origins = np.concatenate([self._origins[old], origins[new]])
        self._keys = keys[kept]
        self._rows_seen += height

    @property
    def origins(self) -> pd.DataFrame:
        return pd.DataFrame(self._origins, pd.Index(self._row_numbers, name="row"), ["sample", "position"])

    @property
    def was_cut_down(self) -> bool:
        return len(self._row_numbers) < self._rows_seen or len(self._units) < self._width

    def finish(self) -> pd.DataFrame:
        """The sample, labelled by row number and unit, with NaN for values that are not finite."""
        if len(self._row_numbers) < self._rows_seen:
            self.note(f"Took {len(self._row_numbers):,} of its {self._rows_seen:,} rows at random.")
        if len(self._units) < self._width:
            self.note(f"Took {len(self._units):,} of its {self._width:,} units at random.")
        finite = np.isfinite(self._values)
        if not finite.all():
            self.note(f"Treated {counted(int((~finite).sum()), 'infinite or NaN value')} as missing.")
        return pd.DataFrame(
            np.where(finite, self._values, np.nan),
            index=pd.Index(self._row_numbers, name="row"),
            columns=pd.Index(self._units, name="unit"),
        )
