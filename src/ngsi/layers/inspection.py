"""Records a model's activations, then searches each layer's matrix for its structure."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import pandas as pd

from ngsi.analysis import analyse
from ngsi.errors import InputError, whole_number
from ngsi.layers.table import LayerTable, tabulate
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.extensions import with_extensions
from ngsi.matrix.prepare.shared_steps import MIN_COLUMNS, MIN_ROWS
from ngsi.options import Options, one_of
from ngsi.result import FilePath, Result

if TYPE_CHECKING:
    import torch

    from ngsi.layers.recording import Recording

LINES_FOR_A_SIZE = 7
"""With fewer rows or units than this for each factor or group, the sample limits the size, not the layer."""


def inspect_layers(
    model: torch.nn.Module,
    inputs: Any,
    *,
    layers: str | Iterable[str] | None = None,
    labels: Any = None,
    pool: str | None = None,
    control: bool = False,
    repeats: int = 1,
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
        labels: A class for each sample, in the order of the inputs. Adds each layer's ``agreement``.
        pool: "mean", "first" or "last": one row for each sample, in place of one for each position.
        control: Whether to inspect a freshly initialised copy too, which shows what training added.
        repeats: As in ``discover``. Adds the ``stability`` of each pick.
        max_rows: The most samples, tokens or pixels to keep of a layer, drawn at random from all batches.
        max_units: The most units or channels to keep of a layer, drawn at random.
        seed: The same model, inputs, options and seed give the same result.
        depth: The most productions in a structure.
        guider: As in ``discover``.
        n_jobs: Layers searched in parallel, as in scikit-learn. ``joblib.parallel_config`` is honoured.

    Returns:
        A DataFrame with a row for each layer, in the order in which they ran. It also has ``results``
        (each layer's full result), ``origins`` (each row's sample and position), ``skipped`` (each other
        layer's reason), ``control`` (the untrained copy's table) and ``report(path)``.

    Raises:
        InputError: If the model, the inputs or an option is unusable. The model's own errors pass through.
    """
    try:
        # Imported here so that joblib's workers, which import this module, need not load PyTorch.
        from ngsi.layers.capture import record_layers
        from ngsi.layers.control import untrained_copy
        from ngsi.layers.rows import POOLS
    except ImportError as error:
        raise InputError("inspect_layers needs PyTorch: pip install 'ngsi[torch]'.") from error
    guider = os.fspath(guider) if isinstance(guider, os.PathLike) else guider
    options = Options(seed=seed, depth=depth, guider=guider, n_jobs=n_jobs, repeats=repeats)
    _check_guider(options.guider)
    if pool is not None:
        one_of("pool", pool, POOLS)
    classes = None if labels is None else _classes(labels, inputs)
    record = partial(
        record_layers,
        inputs=list(inputs) if control and isinstance(inputs, Iterator) else inputs,
        layers=layers if layers is None or isinstance(layers, str) else list(layers),
        max_rows=whole_number("max_rows", max_rows, least=MIN_ROWS),
        max_units=whole_number("max_units", max_units, least=MIN_COLUMNS),
        seed=options.seed,
        pool=pool,
    )
    table = _inspected(record(model), classes, options)
    if control:
        table.set_control(_inspected(record(untrained_copy(model, options.seed)), classes, options))
    return table


def _classes(labels: Any, inputs: Any) -> Array:
    if type(getattr(inputs, "sampler", None)).__name__.endswith("RandomSampler"):
        raise InputError("labels cannot be matched to a DataLoader that shuffles. Use shuffle=False.")
    given = np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels)
    if given.ndim != 1:
        raise InputError(f"labels must hold one class for each sample, not an array of shape {given.shape}.")
    return np.asarray(pd.factorize(given)[0])


def _inspected(recordings: dict[str, Recording], classes: Array | None, options: Options) -> LayerTable:
    samples = max((recording.samples for recording in recordings.values()), default=0)
    if classes is not None and len(classes) != samples:
        raise InputError(f"labels has {len(classes):,} classes, but the inputs hold {samples:,} samples.")
    matrices = {}
    facts: dict[str, dict[str, Any]] = {}
    outcomes: dict[str, Result | str] = {name: recording.problem for name, recording in recordings.items()}
    for name, recording in recordings.items():
        if recording.problem:
            continue
        matrix = recording.finish()
        dead = int((~(matrix.max() > matrix.min())).sum())
        if len(matrix) >= MIN_ROWS and dead == matrix.shape[1]:
            outcomes[name] = "Every unit is dead: constant, or never finite."
            continue
        matrices[name] = matrix, recording.origins["sample"].to_numpy()
        facts[name] = {
            "type": recording.module_type,
            "rows": len(matrix),
            "units": matrix.shape[1],
            "dead_units": dead,
        }
    results = {}
    for name, (outcome, agreement) in _search_all(matrices, classes, options).items():
        outcomes[name] = outcome
        if isinstance(outcome, Result):
            results[name] = outcome
            notes = [
                *recordings[name].notes,
                *_caveats(outcome, matrices[name][0], recordings[name].was_cut_down),
            ]
            facts[name] |= {"notes": " ".join(notes)} | ({} if classes is None else {"agreement": agreement})
    skipped = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    return tabulate(results, facts, skipped, {name: recordings[name].origins for name in results})


def _caveats(result: Result, matrix: pd.DataFrame, cut_down: bool) -> list[str]:
    notes, distinct = [], len(matrix.drop_duplicates())
    if distinct < 0.9 * len(matrix):
        notes.append(
            f"Only {distinct:,} of its rows differ, as in a lookup table: each value is a group of its own. "
            "Where there are many, the structure is that of the distinct rows."
        )
    if (
        cut_down
        and max(result.sizes.values(), default=0) >= min(distinct, matrix.shape[1]) / LINES_FOR_A_SIZE
    ):
        notes.append(
            "Its sizes are about the most that this sample can show, and would grow with max_rows "
            "and max_units."
        )
    return notes


def _check_guider(guider: str | None) -> None:
    """Fail once and early, instead of skipping every layer for the same reason."""
    from ngsi.matrix.guide.guider import load_guider

    if guider is not None:
        load_guider(guider)


def _search_all(
    matrices: dict[str, tuple[pd.DataFrame, Array]], classes: Array | None, options: Options
) -> dict[str, tuple[Result | str, float]]:
    # Dropout and Identity repeat the layer before them, which need not be searched twice.
    keys = {
        name: joblib.hash([matrix.to_numpy(), list(matrix.index), list(matrix.columns)])
        for name, (matrix, _) in matrices.items()
    }
    distinct = {keys[name]: pair for name, pair in matrices.items()}
    tasks = (joblib.delayed(with_extensions(_search))(*pair, classes, options) for pair in distinct.values())
    outcomes = dict(zip(distinct, joblib.Parallel(n_jobs=options.n_jobs)(tasks), strict=True))
    return {name: outcomes[key] for name, key in keys.items()}


def _search(
    matrix: pd.DataFrame, samples: Array, classes: Array | None, options: Options
) -> tuple[Result | str, float]:
    """The result, or why the matrix cannot be modelled, and its agreement with the classes."""
    chosen = {name: getattr(options, name) for name in ("seed", "depth", "guider", "repeats")}
    try:
        record = analyse(matrix, row_groups=samples, order="none", n_jobs=1, **chosen)
    except InputError as error:
        return str(error), math.nan
    result = Result(record)
    if not result.complete:
        # discover answers Ctrl-C with its best so far, which the table would pass off as a finding.
        raise KeyboardInterrupt
    if classes is None or samples.min() < 0:
        return result, math.nan
    from sklearn.metrics import adjusted_rand_score

    truth, found = classes[samples], result.row_clusters
    if found is None:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            found = result.clusters(k=min(len(set(truth)), len(matrix.drop_duplicates())))
    return result, float(adjusted_rand_score(truth[truth >= 0], found[truth >= 0]))
