"""One analysis from end to end: prepare a table, search, and fit the pick."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ngsi.errors import InputError
from ngsi.io.frames.convert import as_table
from ngsi.io.frames.fingerprint import Fingerprint
from ngsi.io.roles.aside import aside_frame
from ngsi.io.roles.dropped import withheld
from ngsi.io.roles.remarks import precision_notes
from ngsi.io.table import ColumnNames, Table, as_names
from ngsi.limits import check_size
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import threads
from ngsi.matrix.fit.whole import Fit
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.screening import Places
from ngsi.matrix.prepare.shared_steps import MIN_COLUMNS
from ngsi.matrix.prepare.sorting import measure_order
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules.grouping import ROW_CLUSTERS
from ngsi.matrix.rules.registry import ordered_axes, parse, root_rule
from ngsi.matrix.select.discovery import Findings, compare, final_fit
from ngsi.matrix.select.processes import end_processes
from ngsi.matrix.select.repeats import searches
from ngsi.matrix.select.workers import local_cores
from ngsi.model.coding import Coding, column_of
from ngsi.model.coding_plan import plan
from ngsi.model.time_choice import read_timeline
from ngsi.model.timeline import Timeline
from ngsi.model.timing import KeyNames
from ngsi.options import Options, checked_sizes
from ngsi.progress import Progress, stage
from ngsi.record.forecasting import note_outages
from ngsi.record.record import Record
from ngsi.record.tables import count_missing

MOST_CELLS_COPIED = 4_000_000


@stage("")
def analyse(
    data: Any,
    *,
    progress: Progress | None = None,
    drop: ColumnNames = None,
    row_groups: Array | None = None,
    timed: bool = True,
    borrowed: bool = True,
    **given: Any,
) -> Record:
    """``structure=`` skips the search.

    Without ``timed`` no dates or seasons are used, since new rows would have neither. ``borrowed`` says
    that the caller may edit ``data`` while the record is in use.
    """

    started = time.monotonic()
    drop = as_names(drop)
    gaps = [float(x) if isinstance(x, np.generic) else x for x in as_names(given.pop("missing", None))]
    # One number is applied as the matrix is prepared, which spares a copy of a large one.
    if len(gaps) == 1 and not isinstance(gaps[0], str):
        given["missing"] = gaps.pop()
    options = Options(drop=[str(name) for name in drop] or None, **given)
    options.check_dropped()
    structure = None if options.structure is None else parse(options.structure)
    if structure is None and options.sizes is not None:
        raise InputError("Sizes can be fixed only together with a structure.")
    deadline = None if options.time_limit is None else started + options.time_limit
    with stage("Preparing the data", progress), threads(local_cores(options.n_jobs)):
        table, dropped = withheld(_own_table(data, drop, gaps, options))
        is_borrowed = borrowed and table.values.size > MOST_CELLS_COPIED
        if options.missing is not None:
            table = replace(table, missing=[*table.missing, f"{options.missing:.15g}"])
        line = read_timeline(table, options) if timed and options.uses_time else None
        table, coding, declared = plan(table, options, line.columns if line else [])
        fingerprint = Fingerprint.of(table.values) if is_borrowed else None
        prepared = _prepare(table, coding, declared, options, line)
        tests_order = structure is None and options.order == "auto"
        order, sorting = _order(table, coding, prepared, line) if tests_order else ({}, "")
        is_stored = bool(sorting) and "row" in Judge().unordered(order)
        if is_stored and len(prepared.periods.lengths):
            # Rows that are no series have no seasons either. They only take turns, as the sexes of a pair do.
            prepared = _prepare(table, coding, declared, options, None)
    dated = line is not None and line.time is not None

    picks: list[tuple[int, Structure]] = []
    if structure is None:
        finder = GroupFinder(prepared)
        findings, seed, picks = _repeated_search(
            finder,
            options,
            progress,
            order_statistics=order,
            known=["row"] * (dated or len(prepared.columns) == 1),
            deadline=deadline,
            row_groups=None if row_groups is None else row_groups[prepared.rows],
        )
        if is_stored:
            findings.notes.append(
                f"The rows seem to be {sorting}. That explains their order better than time does, so no "
                'chain down the rows was tried. If they are a series, pass order="rows" (--order rows).'
            )
    else:
        seed, options.structure = options.seed, str(structure)
        options.sizes = checked_sizes(options.sizes, structure, prepared.values.shape)
        finder = GroupFinder(prepared, [(options.sizes or {}).get(ROW_CLUSTERS, 0)])
        with stage(f"Scoring {structure}"):
            findings = compare(
                prepared.values,
                [structure],
                seed=seed,
                sizes=options.sizes,
                finder=finder,
                **prepared.setting,
            )
    fitting = f"Fitting {findings.picked} to all the data"
    if progress:
        progress(fitting)
    with stage(fitting, progress):
        whole, uninterrupted = _final_fit(finder, findings, seed, options)
    notes = [
        *table.notes,
        *_sentinel_notes(table, prepared),
        *(line.notes if line else ()),
        *prepared.notes,
        *findings.notes,
    ]
    if (rule := root_rule(findings.picked)) and not options.sizes:
        notes += rule.notes(whole.summary.rows.codes.shape[1])
    if not uninterrupted:
        notes.append("The final fit was interrupted, so a quicker and rougher one stands in for it.")
    if not whole.summary.converged and findings.complete and uninterrupted:
        notes.append("The final fit had not converged when it stopped, so its noise levels are rough.")
    record = Record(
        table,
        prepared,
        whole.summary,
        findings.candidates,
        options,
        notes=notes,
        complete=findings.complete and uninterrupted,
        seconds=time.monotonic() - started,
        picks=picks,
        coding=coding,
        dropped=dropped,
        keys=KeyNames.of(line) if line else None,
        verdict=findings.verdict,
        statistics={"row_chains": findings.row_chains},
        fingerprint=fingerprint,
        row_model=whole.row_model() if whole.is_ready else None,
    )
    if line:
        # Reading the calendar again would take as long as a short series' forecast.
        record.timeline = replace(line, spare=[])
    if timed:
        note_outages(record)
    return record


def _own_table(data: Any, drop: ColumnNames, missing: list[Any], options: Options) -> Table:
    is_keyed = options.time is not None or options.unit is not None
    table = as_table(
        data, drop=drop, missing=missing or None, categories=options.categories, is_keyed=is_keyed
    )
    stored = None if isinstance(table.values, np.ndarray) else table.values.nnz
    check_size(table.shape, stored=stored, source=table.source, loaded=True, tiled=True)
    # A result must not change when the caller later edits the array. A large one gets a fingerprint instead.
    return replace(table, values=table.values.copy()) if table.values.size <= MOST_CELLS_COPIED else table


def _prepare(
    table: Table, coding: Coding, declared: dict[int, str], options: Options, line: Timeline | None
) -> Prepared:
    modelled = coding.modelled(table)
    # With a given structure no search asks whether the rows are a series, so only the user can have said so.
    is_unordered = options.structure is not None and "row" not in ordered_axes(parse(options.structure))
    try:
        return prepare(
            modelled.values,
            missing=options.missing,
            log=options.log,
            scale=options.scale,
            places=Places(modelled.row_labels, modelled.column_labels),
            declared=declared,
            categories=[span for coded, span in coding.spans(table) if coded.has_dummies],
            design=coding.design(partial(column_of, table)),
            positions=line.positions if line and line.is_given else None,
            cycles=line.clock.cycles if line else None,
            may_be_series=options.order != "auto" or not is_unordered,
            upper_limits=table.upper_limits,
        )
    except InputError as error:
        message = str(error) if table.source == "the data" else f"{table.source}: {error}"
        aside = [note for note in table.notes if note.startswith("Set aside")]
        causes = [*(aside if modelled.shape[1] < MIN_COLUMNS else ()), *precision_notes(table)]
        raise InputError(" ".join([message, *causes])) from None


def _sentinel_notes(table: Table, prepared: Prepared) -> list[str]:
    if prepared.missing is None:
        return []
    count = count_missing(table, prepared) - table.n_missing
    return [f"Took {prepared.missing:.15g} as missing, as asked: it fills {count:,} of the cells."]


def _order(
    table: Table, coding: Coding, prepared: Prepared, line: Timeline | None
) -> tuple[Diagnostics, str]:
    # One column has nothing to tell but its order.
    placed = len(prepared.columns) == 1 or (line is not None and line.is_given)
    return measure_order(
        prepared, coding.modelled(table).column_labels, table.row_labels, aside_frame(table), placed
    )


def as_searched(data: Any) -> tuple[Prepared, Diagnostics]:
    """A table as a search with default options meets it, and what the Judge is told of its order."""
    options = Options()
    table = _own_table(data, [], [], options)
    line = read_timeline(table, options)
    table, coding, declared = plan(table, options, line.columns)
    prepared = _prepare(table, coding, declared, options, line)
    return prepared, _order(table, coding, prepared, line)[0]


@stage("Searching")
def _repeated_search(
    finder: GroupFinder, options: Options, progress: Progress | None, **settings: Any
) -> tuple[Findings, int, list[tuple[int, Structure]]]:
    """The findings and seed of the first run that made the commonest pick, and every seed's pick."""

    seeds = range(options.seed, options.seed + options.repeats)
    settings |= {name: getattr(options, name) for name in ("depth", "guider", "beam", "order")}
    settings["first_seed"] = options.seed
    found = searches(finder, seeds, options.n_jobs, progress, **settings)
    # A search that was cut short has no vote.
    runs = {seed: own for seed, own in found.items() if own.complete}
    *_, findings = found.values()
    if options.repeats == 1 or not runs:
        return findings, options.seed, []
    picks = [(seed, own.picked) for seed, own in runs.items()]
    seed, verdict = Judge().among_seeds({seed: own.verdict for seed, own in runs.items()})
    winner, votes = runs[seed].picked, Counter(structure for _, structure in picks)
    note = f"Stability: {winner} was picked with {votes.pop(winner)} of {len(runs)} seeds"
    note += "".join(f", {structure} with {count}" for structure, count in votes.most_common()) + "."
    if len(runs) < options.repeats:
        note += f" The other {options.repeats - len(runs)} searches were cut short."
    notes = [*runs[seed].notes, note]
    return replace(runs[seed], verdict=verdict, notes=notes, complete=findings.complete), seed, picks


def _final_fit(finder: GroupFinder, findings: Findings, seed: int, options: Options) -> tuple[Fit, bool]:
    """The pick fitted to everything, and whether that ran without Ctrl-C. A second Ctrl-C is passed on."""

    def run(hurry: bool) -> Fit:
        return final_fit(finder, findings, seed, options.sizes, hurry, local_cores(options.n_jobs))

    try:
        return run(not findings.complete), True
    except KeyboardInterrupt:
        end_processes()
        return run(True), False
