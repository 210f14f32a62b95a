"""The final fit of one structure, which covers every row and column."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.arrays import Array
from ngsi.matrix.block import Block
from ngsi.matrix.engine import fit_model
from ngsi.matrix.folds import sample
from ngsi.matrix.models.base import Model
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.structure import Structure, has_factors, is_chain
from ngsi.matrix.workers import NUMERICAL_FAILURES, one_thread


@dataclass(frozen=True)
class Fit:
    structure: Structure
    model: Model
    block: Block

    def summary(self) -> Summary:
        with np.errstate(all="ignore"):
            return self.model.summary(self.structure)

    def _new(self, values: Array) -> Block:
        dense = values if isinstance(values, np.ndarray) else values.toarray()
        return replace(Block.of(dense), rows=None, floor=self.block.floor)

    def infer_rows(self, values: Array) -> tuple[Array | None, Array]:
        """The codes, if the structure has any, and the signal of new rows that have no place in the order."""
        found = self.model.expect(self._new(values))
        if isinstance(self.model, Factorisation):
            return self.model.basis.codes(found.codes), found.signal
        return None, np.array(found.signal)

    def decode(self, codes: Array) -> Array:
        if not isinstance(self.model, Factorisation):
            return codes
        basis, loadings = self.model.basis, self.model.loadings.mean
        return codes @ basis.loadings(loadings).T + self.model.offsets + loadings @ basis.origin

    def score_rows(self, values: Array) -> Array:
        return self.model.score_rows(self._new(values))


def fit_whole(
    values: Array,
    structure: Structure,
    *,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    steps: Array | None = None,
    hurry: bool = False,
) -> Fit:
    """Fit a structure. A large matrix gets its sizes and a start from a sample, then full sweeps."""
    block = Block.of(values, steps)
    if is_chain(structure) and not isinstance(values, np.ndarray):
        raise InputError(
            f"{structure} would make this large sparse matrix dense. Pass a dense array to fit it."
        )
    try:
        with np.errstate(all="ignore"):
            if not has_factors(structure):
                return Fit(structure, fit_model(structure, block, seed, sizes), block)
            rows, columns = sample(values, seed)
            with one_thread():
                model = fit_model(structure, block.take(rows, columns), seed, sizes)
            assert isinstance(model, Factorisation)
            return Fit(structure, _extended(model, block, rows, hurry), block)
    except NUMERICAL_FAILURES as error:
        raise InputError(f"{structure} cannot be fitted to this matrix: {error}.") from error


def _extended(model: Factorisation, block: Block, rows: Array, hurry: bool) -> Factorisation:
    if model.block.shape == block.shape:
        with one_thread():
            return model if hurry or block.weights is None else model.swept(20)
    if model.block.shape[1] < block.shape[1]:
        wide = block.rows_only(rows)
        # New columns get their noise levels from plain Gaussian loadings before they meet the real prior.
        noise = np.maximum(wide.spreads / np.maximum(wide.counts, 1), wide.floor)
        plain = Gaussian(*model.right.moments(), "full")
        for _ in range(2):
            noise = Factorisation.start(wide, model.left, plain, model.codes, noise).noise
        model = Factorisation.start(wide, model.left, model.right, model.codes, noise)
    return model.swept(1 if hurry else 3, block)
