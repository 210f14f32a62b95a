"""What ``inspect_layers`` returns."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ngsi.result import FilePath, Result

SIZES = ("rank", "row_clusters", "column_clusters", "row_features", "column_features")
_COLUMNS = (
    *("layer", "type", "structure", "name", "gain", "stderr", "runner_up", "lead"),
    *(*SIZES, "rows", "units", "dead_units", "notes"),
)


class LayerTable(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame with a row for each layer. Slices and copies of it are plain DataFrames."""

    _metadata = ["results", "skipped", "origins", "control"]
    results: dict[str, Result]
    """The full result of each layer, by name."""
    skipped: dict[str, str]
    """Why each of the other layers has no row."""
    origins: dict[str, pd.DataFrame]
    """For each layer, the sample and the position behind each row of its result."""
    control: LayerTable | None
    """The same table for the untrained copy, if one was asked for."""

    def set_control(self, control: LayerTable) -> None:
        self.control = control
        for column in control.columns.intersection(["structure", "row_clusters", "agreement"]):
            self[f"control_{column}"] = self["layer"].map(control.set_index("layer")[column])

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page that follows the structure through the network."""
        from ngsi.layers.page import write_layers_report

        write_layers_report(self, self.results, self.skipped, path)


def tabulate(
    results: dict[str, Result],
    facts: Mapping[str, Mapping[str, Any]],
    skipped: dict[str, str],
    origins: dict[str, pd.DataFrame],
) -> LayerTable:
    """``facts`` holds, for each layer, the columns that its result does not know."""
    records = [{"layer": name, **facts[name], **_findings(result)} for name, result in results.items()]
    asked = [column for column in ("agreement", "stability") if records and column in records[0]]
    table = LayerTable(
        pd.DataFrame(records, columns=[*_COLUMNS, *asked]).astype(dict.fromkeys(SIZES, "Int64"))
    )
    table.results, table.skipped, table.origins, table.control = results, skipped, origins, None
    return table


def _findings(result: Result) -> dict[str, Any]:
    candidates = result.candidates
    pick = candidates[candidates["picked"]].iloc[0]
    others = candidates[~candidates["picked"] & candidates["score"].notna()]
    return {
        "structure": str(result.structure),
        "name": result.name,
        "gain": pick["gain"],
        "stderr": pick["stderr"],
        "runner_up": others["structure"].iloc[0] if len(others) else None,
        "lead": pick["score"] - others["score"].iloc[0] if len(others) else math.nan,
        **result.sizes,
        **({} if result.stability is None else {"stability": result.stability["share"].iloc[0]}),
    }
