"""The HTML report of a result, and its display in a notebook."""

from __future__ import annotations

import os
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from ngsi import __version__
from ngsi.io.files.atomic import PathLike, atomic_path
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.options import Options
from ngsi.progress import stage
from ngsi.record import checks
from ngsi.record.factors import main_factors
from ngsi.record.record import Record
from ngsi.record.stability import instability, own_stabilities
from ngsi.report import answers, column_types, components, evidence, model_check, shell, time, variance
from ngsi.report.heatmaps import HeatMaps
from ngsi.report.verdict import answer_lines, called, finding, verdict
from ngsi.report.view import View

MOST_RANKED = 6
LONGEST_OPEN_TREE = 40


def write_report(record: Record, path: PathLike, *, command: str | None = None) -> None:
    """Write one self-contained page. ``command`` is the command line that made the result, if one did."""
    html = report_html(record, command)
    with atomic_path(path) as temporary:
        # A file name that is not valid UTF-8 reaches Python as lone surrogates.
        temporary.write_text(html, encoding="utf-8", errors="replace")


@stage("Making the report")
def report_html(record: Record, command: str | None = None) -> str:
    with one_thread(), shell.drawing():
        view = View(record)
        # First, so that the overview can warn of an unstable cluster.
        own_stabilities(record)
        maps = HeatMaps(view)
        units = (
            "on one scale for all columns" if view.has_one_unit else "in standard deviations of each column"
        )
        data = maps.draw(maps.block.data, "Data", f"The table, {units}.")
        heat_maps = [data]
        if view.has_signal or np.ptp(maps.block.signal, axis=0).any():
            caption = "What the fit expects of each cell, with the noise removed."
            heat_maps.append(maps.draw(maps.block.signal, "Signal", caption))
        tree = evidence.search_tree(record.candidates)
        return shell.render(
            "report.html.j2",
            **_overview(record),
            view=view,
            arrangement=maps.arrangement,
            heat_maps=heat_maps if len(view.columns) > 1 else [],
            sections=[*time.sections(record), *components.sections(view)],
            explained=variance.explained(view),
            baseline=variance.explained_without_structure(view),
            baseline_sources=_baseline_sources(record),
            type_groups=column_types.groups(record),
            variance_pictures=variance.pictures(view),
            extreme_columns=variance.extreme_columns(view),
            foreseen=None if (ahead := variance.foreseen(view)) is None else float(ahead[0].mean()),
            is_unchecked=checks.is_unchecked(record),
            is_series=checks.one_step_scores(record) is not None,
            checks=checks.checks(record),
            check_pictures=model_check.pictures(view, maps, data),
            oddities=answers.oddities(record),
            main_factors=main_factors(record) if "rank" in record.sizes else None,
            tree=tree,
            tree_is_long=len(tree) > LONGEST_OPEN_TREE,
            command=command or python_call(record.options),
            version=__version__,
        )


@stage("Summing up")
def notebook_html(record: Record) -> str:
    """The finding, the ranking and the notes, as a fragment whose styles touch nothing else."""
    return shell.render("notebook.html.j2", **_overview(record))


def python_call(options: Options) -> str:
    """The call that gives a result with these options."""
    defaults = asdict(Options())
    changed = {
        key: value for key, value in asdict(options).items() if value != defaults[key] or key == "seed"
    }
    structure = changed.pop("structure", None)
    keywords = ", ".join(f"{key}={value!r}" for key, value in changed.items())
    if structure is None:
        return f"ngsi.discover(data, {keywords})"
    return f'ngsi.fit(data, "{structure}", {keywords})'


def _baseline_sources(record: Record) -> str:
    """What explains some of the variance without being structure."""
    if (observation := record.summary.observation) is None:
        return "" if record.prepared.season is None else "the seasons"
    level = "the rows' depths" if record.prepared.total is None else "the fixed total"
    return " and ".join(
        ["known effects"] * bool(len(observation.effects)) + [level] * bool(observation.exposed.any())
    )


def _overview(record: Record) -> dict[str, Any]:
    table = record.table
    return {
        "result": record,
        "source": os.path.basename(table.source),
        "shape": (table.shape[0], table.shape[1] + len(record.coding.words)),
        "types": column_types.sentence(record),
        "missing": record.n_missing,
        "finding": finding(record),
        "verdict": verdict(record),
        "likeliest": answer_lines(record),
        "incomplete": "" if record.complete else evidence.INCOMPLETE,
        "ranking": evidence.ranking(record, MOST_RANKED),
        "fitted": len(record.candidates),
        "name_of": partial(called, record),
        "instability": instability(record),
        "concerns": checks.concerns(record),
    }
