"""The public verbs: discover, fit, simulate and load."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.convert import as_table
from ngsi.io.table import ColumnNames, Table, as_names
from ngsi.limits import check_size
from ngsi.matrix.arrays import Array
from ngsi.matrix.preparation import Prepared, prepare
from ngsi.matrix.simulation import Simulator
from ngsi.matrix.structure import Product, Structure, parse
from ngsi.options import Options, checked_sizes, number, whole_number
from ngsi.result import FilePath, Result
from ngsi.result_tables import count_missing

if TYPE_CHECKING:
    from ngsi.matrix.discovery import Findings
    from ngsi.matrix.fitting import Fit

Progress = Callable[[str], None]
MOST_CELLS_COPIED = 4_000_000


def discover(
    data: Any,
    *,
    seed: int = 0,
    depth: int = 3,
    guider: FilePath | None = "default",
    beam: int | None = None,
    missing: float | None = None,
    drop: ColumnNames = None,
    log: bool = False,
    scale: str = "auto",
    order: str = "auto",
    time_limit: float | None = None,
    n_jobs: int | None = None,
    repeats: int = 1,
) -> Result:
    """Search for the structure that best predicts held-out rows and columns, and fit it to all the data.

    Args:
        data: An array, a DataFrame or a scipy.sparse matrix. NaN is missing; in a sparse matrix absent is 0.
        seed: The same data, options and seed give the same result.
        depth: The most productions in a structure.
        guider: "default", "cnn", a weights file, or None for exhaustive search.
        beam: The structures kept at each level; None lets the search decide.
        missing: A further value that means missing.
        drop: Columns to leave out, by label.
        log: Whether to model the logarithm of the data.
        scale: "auto" decides whether the columns share a unit; or "columns", "global" or "none".
        order: Which axes may hold a chain: "auto", "rows", "columns", "both" or "none".
        time_limit: Seconds after which the best structure so far is returned, marked incomplete.
        n_jobs: Parallel fits, as in scikit-learn. ``joblib.parallel_config`` is honoured.
        repeats: Search this many times, from ``seed`` upward, and return the commonest pick.
            ``Result.stability`` says how the picks fell.

    Raises:
        InputError: If the data or an option is unusable.
    """
    return run_discovery(
        data,
        seed=seed,
        depth=depth,
        guider=guider,
        beam=beam,
        missing=missing,
        drop=drop,
        log=log,
        scale=scale,
        order=order,
        time_limit=time_limit,
        n_jobs=n_jobs,
        repeats=repeats,
    )


def fit(
    data: Any,
    structure: str | Structure,
    *,
    sizes: int | Mapping[str, int] | None = None,
    seed: int = 0,
    missing: float | None = None,
    drop: ColumnNames = None,
    log: bool = False,
    scale: str = "auto",
) -> Result:
    """Fit one given structure, such as ``"(CG+G)G+G"``, and score it against ``G``.

    ``sizes`` fixes some of "rank", "row_clusters", "column_clusters", "row_features" and "column_features";
    a plain number fixes the outermost of them. Sizes that are not fixed are chosen from the data. The other
    arguments are those of ``discover``.
    """
    given = str(parse(structure))
    return run_discovery(
        data, structure=given, sizes=sizes, seed=seed, missing=missing, drop=drop, log=log, scale=scale
    )


def load(path: FilePath) -> Result:
    """Open a file that ``Result.save`` wrote. Nothing in the file is run as code."""
    from ngsi.io.model_file import read_model

    return read_model(path)


@overload
def simulate(
    structure: str | Structure,
    *,
    shape: tuple[int, int] = ...,
    size: int = ...,
    noise: float = ...,
    seed: int = ...,
    return_components: Literal[False] = ...,
) -> Array: ...
@overload
def simulate(
    structure: str | Structure,
    *,
    shape: tuple[int, int] = ...,
    size: int = ...,
    noise: float = ...,
    seed: int = ...,
    return_components: Literal[True],
) -> tuple[Array, dict[str, Array]]: ...
def simulate(
    structure: str | Structure,
    *,
    shape: tuple[int, int] = (200, 200),
    size: int = 10,
    noise: float = 1.0,
    seed: int = 0,
    return_components: bool = False,
) -> Array | tuple[Array, dict[str, Array]]:
    """Draw a matrix from a structure: a signal of variance 1 plus Gaussian noise of variance ``noise``.

    ``size`` is every rank and number of clusters or features. ``G`` and ``s(...)`` have no noise term, and
    take none. With ``return_components``, returns the matrix and a dict of what was planted: "signal", and
    where they exist "row_factors", "column_factors", "row_clusters", "row_features" and so on.
    """
    parsed = parse(structure)
    if np.ndim(shape) != 1 or len(shape) != 2:
        raise InputError(f"shape must be a pair (rows, columns), not {shape!r}.")
    rows, columns = (whole_number("Each side of shape", side) for side in shape)
    if not 0 <= number("noise", noise) < math.inf:
        raise InputError(f"noise is a variance, so it must be finite and at least 0, not {noise!r}.")
    size = whole_number("size", size)
    check_size((max(rows, size), max(columns, size)), source="the simulation")
    simulator = Simulator(np.random.default_rng(whole_number("seed", seed, least=0)), size)
    values = simulator.draw(parsed, (rows, columns), float(noise))
    return (values, _planted(parsed, simulator)) if return_components else values


def _planted(structure: Structure, simulator: Simulator) -> dict[str, Array]:
    planted = {"signal": simulator.parts[()].copy()}
    for side, axis in enumerate(("row", "column")):
        path: tuple[int, ...] = ()
        while isinstance(structure.at(path), Product) and (path := (*path, side)) in simulator.parts:
            part = simulator.parts[path].T if side else simulator.parts[path]
            symbol = str(structure.at(path)).rstrip("'")
            if len(path) == 1:
                planted[f"{axis}_factors"] = part
            if symbol == "M":
                planted[f"{axis}_clusters"] = part.argmax(axis=1)
            elif symbol == "B":
                planted[f"{axis}_features"] = part
    return planted


def run_discovery(data: Any, *, progress: Progress | None = None, **options: Any) -> Result:
    """``discover`` with progress messages, for a Table too. ``structure=`` and ``sizes=`` make it ``fit``."""
    return analyse(data, progress=progress, **options)[0]


def analyse(
    data: Any, *, progress: Progress | None = None, drop: ColumnNames = None, **given: Any
) -> tuple[Result, Fit]:
    """The result, and the engine's own fit, which can also be applied to new rows."""
    from ngsi.matrix.discovery import compare

    started = time.monotonic()
    drop = as_names(drop)
    options = Options(drop=[str(name) for name in drop] or None, **given)
    structure = None if options.structure is None else parse(options.structure)
    if structure is None and options.sizes is not None:
        raise InputError("Sizes can be fixed only together with a structure.")
    deadline = None if options.time_limit is None else started + options.time_limit
    table = _own_table(data, drop)
    prepared = _prepare(table, options)

    picks: list[tuple[int, Structure]] = []
    if structure is None:
        findings, seed, picks = _repeated_search(prepared, options, deadline, progress)
    else:
        seed, options.structure = options.seed, str(structure)
        options.sizes = checked_sizes(options.sizes, structure, prepared.values.shape)
        findings = compare(prepared.values, [structure], seed=seed, sizes=options.sizes, steps=prepared.steps)
        findings = replace(findings, picked=structure)
    if progress:
        progress(f"Fitting {findings.picked} to all the data")
    whole, uninterrupted = _final_fit(prepared, findings, seed, options)
    notes = [*table.notes, *_sentinel_notes(table, prepared), *prepared.notes, *findings.notes]
    if not uninterrupted:
        notes.append("The final fit was interrupted, so a quicker and rougher one stands in for it.")
    result = Result(
        table,
        prepared,
        whole.summary,
        findings.candidates,
        options,
        notes=notes,
        complete=findings.complete and uninterrupted,
        seconds=time.monotonic() - started,
        _picks=picks,
    )
    return result, whole


def _own_table(data: Any, drop: ColumnNames) -> Table:
    table = as_table(data, drop=drop)
    stored = table.values.nnz if sparse.issparse(table.values) else None
    check_size(table.shape, stored=stored, source=table.source, loaded=True)
    # A result must not change when the caller later edits the array. A large one is not worth the memory.
    return replace(table, values=table.values.copy()) if table.values.size <= MOST_CELLS_COPIED else table


def _prepare(table: Table, options: Options) -> Prepared:
    try:
        return prepare(
            table.values,
            missing=options.missing,
            log=options.log,
            scale=options.scale,
            row_labels=table.row_labels,
            column_labels=table.column_labels,
        )
    except InputError as error:
        if table.source == "the data":
            raise
        raise InputError(f"{table.source}: {error}") from None


def _sentinel_notes(table: Table, prepared: Prepared) -> list[str]:
    if prepared.missing is None:
        return []
    count = count_missing(table, prepared) - table.n_missing
    return [f"Took {prepared.missing:.15g} as missing, as asked: it fills {count:,} of the cells."]


def _repeated_search(
    prepared: Prepared, options: Options, deadline: float | None, progress: Progress | None
) -> tuple[Findings, int, list[tuple[int, Structure]]]:
    """The findings and seed of the first run that made the commonest pick, and every seed's pick."""
    from ngsi.matrix.repeats import searches

    seeds = range(options.seed, options.seed + options.repeats)
    found = searches(
        prepared.values,
        seeds,
        options.n_jobs,
        progress,
        depth=options.depth,
        guider=options.guider,
        beam=options.beam,
        order=options.order,
        deadline=deadline,
        steps=prepared.steps,
    )
    # A search that was cut short has no vote.
    runs = {seed: run for seed, run in zip(seeds, found, strict=False) if run.complete}
    findings = found[-1]
    if options.repeats == 1 or not runs:
        return findings, options.seed, []
    picks = [(seed, run.picked) for seed, run in runs.items()]
    (winner, votes), *others = Counter(structure for _, structure in picks).most_common()
    note = f"Stability: {winner} was picked with {votes} of {len(runs)} seeds"
    note += "".join(f", {structure} with {count}" for structure, count in others) + "."
    if len(runs) < options.repeats:
        note += f" The other {options.repeats - len(runs)} searches were cut short."
    seed = next(seed for seed, structure in picks if structure == winner)
    return replace(runs[seed], notes=[*runs[seed].notes, note], complete=findings.complete), seed, picks


def _final_fit(prepared: Prepared, findings: Findings, seed: int, options: Options) -> tuple[Fit, bool]:
    """The pick fitted to everything, and whether that ran without Ctrl-C. A second Ctrl-C is passed on."""
    from ngsi.matrix.fitting import fit_whole
    from ngsi.matrix.workers import end_processes, local_cores

    def run(hurry: bool) -> Fit:
        return fit_whole(
            prepared.values,
            findings.picked,
            seed=seed,
            sizes=options.sizes,
            steps=prepared.steps,
            hurry=hurry,
            n_threads=local_cores(options.n_jobs),
        )

    try:
        return run(not findings.complete), True
    except KeyboardInterrupt:
        end_processes(options.n_jobs)
        return run(True), False
