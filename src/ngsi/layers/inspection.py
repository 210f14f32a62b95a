"""Records a model's activations, then searches each layer's matrix for its structure."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import joblib
import pandas as pd

from ngsi.api import discover
from ngsi.errors import InputError
from ngsi.layers.table import LayerTable, tabulate
from ngsi.matrix.prepare.steps import MIN_COLUMNS, MIN_ROWS
from ngsi.options import Options, whole_number
from ngsi.result import FilePath, Result

if TYPE_CHECKING:
    import torch


def inspect_layers(
    model: torch.nn.Module,
    inputs: Any,
    *,
    layers: str | Iterable[str] | None = None,
    max_rows: int = 1000,
    max_units: int = 256,
    seed: int = 0,
    depth: int = 3,
    guider: FilePath | None = "default",
    n_jobs: int | None = None,
) -> LayerTable:
    """Find the structure of each layer's activations. The model is left exactly as it was.

    Args:
        model: A PyTorch model. It runs in evaluation mode, without gradients.
        inputs: A tensor or array, a tuple or dict of the model's arguments, or a DataLoader or list
            of batches. Labels in a batch are ignored.
        layers: Names from ``model.named_modules()``, in which ``*`` stands for one dotted part.
            None takes every module inside which no other one runs.
        max_rows: The most samples, tokens or pixels to keep of a layer, drawn at random from all batches.
        max_units: The most units or channels to keep of a layer, drawn at random.
        seed: The same model, inputs, options and seed give the same result.
        depth: The most productions in a structure.
        guider: As in ``discover``.
        n_jobs: Layers searched in parallel, as in scikit-learn. ``joblib.parallel_config`` is honoured.

    Returns:
        A DataFrame with a row for each layer, in the order in which they ran. It also has ``results``
        (each layer's full result), ``skipped`` (each other layer's reason) and ``report(path)``.

    Raises:
        InputError: If the model, the inputs or an option is unusable. The model's own errors pass through.
    """
    try:
        # Imported here so that joblib's workers, which import this module, need not load PyTorch.
        from ngsi.layers.capture import record_layers
    except ImportError as error:
        raise InputError("inspect_layers needs PyTorch: pip install 'ngsi[torch]'.") from error
    guider = os.fspath(guider) if isinstance(guider, os.PathLike) else guider
    options = Options(seed=seed, depth=depth, guider=guider, n_jobs=n_jobs)
    _check_guider(options.guider)
    recordings = record_layers(
        model,
        inputs,
        layers,
        max_rows=whole_number("max_rows", max_rows, least=MIN_ROWS),
        max_units=whole_number("max_units", max_units, least=MIN_COLUMNS),
        seed=options.seed,
    )

    matrices, facts = {}, {}
    outcomes: dict[str, Result | str] = {name: recording.problem for name, recording in recordings.items()}
    for name, recording in recordings.items():
        if recording.problem:
            continue
        matrix = recording.finish()
        dead = int((~(matrix.max() > matrix.min())).sum())
        if len(matrix) >= MIN_ROWS and dead == matrix.shape[1]:
            outcomes[name] = "Every unit is dead: constant, or never finite."
            continue
        matrices[name] = matrix
        facts[name] = {
            "type": recording.module_type,
            "rows": len(matrix),
            "units": matrix.shape[1],
            "dead_units": dead,
            "notes": " ".join(recording.notes),
        }
    outcomes |= _search_all(matrices, options)
    results = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    skipped = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    return tabulate(results, facts, skipped)


def _check_guider(guider: str | None) -> None:
    """Fail once and early, instead of skipping every layer for the same reason."""
    from ngsi.matrix.guide.guider import load_guider

    if guider is not None:
        load_guider(guider)


def _search_all(matrices: dict[str, pd.DataFrame], options: Options) -> dict[str, Result | str]:
    # Dropout and Identity repeat the layer before them, which need not be searched twice.
    keys = {
        name: joblib.hash([matrix.to_numpy(), list(matrix.index), list(matrix.columns)])
        for name, matrix in matrices.items()
    }
    distinct = {keys[name]: matrix for name, matrix in matrices.items()}
    tasks = (joblib.delayed(_search)(matrix, options) for matrix in distinct.values())
    outcomes = dict(zip(distinct, joblib.Parallel(n_jobs=options.n_jobs)(tasks), strict=True))
    return {name: outcomes[key] for name, key in keys.items()}


def _search(matrix: pd.DataFrame, options: Options) -> Result | str:
    """The result, or why the matrix cannot be modelled."""
    try:
        result = discover(
            matrix, seed=options.seed, depth=options.depth, guider=options.guider, order="none", n_jobs=1
        )
    except InputError as error:
        return str(error)
    if not result.complete:
        # discover answers Ctrl-C with its best so far, which the table would pass off as a finding.
        raise KeyboardInterrupt
    return result
