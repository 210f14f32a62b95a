"""The HTML report of a result, and its display in a notebook."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from ngsi import __version__
from ngsi.io.atomic import PathLike, atomic_path
from ngsi.matrix.names import name
from ngsi.options import Options
from ngsi.report import components, evidence, model_check, shell, variance
from ngsi.report.heatmaps import HeatMaps
from ngsi.report.view import View
from ngsi.result_tables import count_missing

if TYPE_CHECKING:
    from ngsi.result import Result

MOST_RANKED = 6
LONGEST_OPEN_TREE = 40


def write_report(result: Result, path: PathLike, *, command: str | None = None) -> None:
    """Write one self-contained page. ``command`` is the command line that made the result, if one did."""
    html = report_html(result, command)
    with atomic_path(path) as temporary:
        # A file name that is not valid UTF-8 reaches Python as lone surrogates.
        temporary.write_text(html, encoding="utf-8", errors="replace")


def report_html(result: Result, command: str | None = None) -> str:
    # The matrices here are small, and threads only slow them down.
    with threadpool_limits(1), shell.drawing():
        view = View(result)
        maps = HeatMaps(view)
        data = maps.draw(maps.block.data, "Data", "The table, after the rescaling that the notes describe.")
        signal = maps.draw(
            maps.block.signal, "Signal", "What the structure accounts for, with the noise removed."
        )
        tree = evidence.search_tree(result._candidates)
        return shell.render(
            "report.html.j2",
            **_overview(result),
            view=view,
            arrangement=maps.arrangement,
            heat_maps=[data, signal],
            sections=components.sections(view),
            explained=variance.explained(view),
            variance_pictures=variance.pictures(view),
            extreme_columns=variance.extreme_columns(view),
            checks=model_check.checks(view),
            check_pictures=model_check.pictures(view, maps, data),
            tree=tree,
            tree_is_long=len(tree) > LONGEST_OPEN_TREE,
            command=command or python_call(result._options),
            version=__version__,
        )


def notebook_html(result: Result) -> str:
    """The finding, the ranking and the notes, as a fragment whose styles touch nothing else."""
    return shell.render("notebook.html.j2", **_overview(result))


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


def _overview(result: Result) -> dict[str, Any]:
    table = result._table
    return {
        "result": result,
        "source": os.path.basename(table.source),
        "shape": table.shape,
        "missing": count_missing(table, result._prepared),
        "finding": evidence.finding(result),
        "verdict": evidence.verdict(result),
        "incomplete": "" if result.complete else evidence.INCOMPLETE,
        "ranking": evidence.ranking(result, MOST_RANKED),
        "fitted": len(result._candidates),
        "name_of": name,
    }
