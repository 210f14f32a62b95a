"""Decides which columns are words to model or covariates, and on what scale each word lies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.roles.assignment import suspicion_note
from ngsi.io.table import Table, locate_columns
from ngsi.io.wording import listed, quoted
from ngsi.io.words.numbered import in_numbered_order
from ngsi.io.words.scales import in_scale_order, true_answers
from ngsi.io.words.spelling import levels_of, places_in, spelled, spellings_of
from ngsi.matrix.columns.base import TYPES
from ngsi.matrix.columns.binary import BINARY
from ngsi.matrix.columns.category import CATEGORY
from ngsi.matrix.columns.continuous import CONTINUOUS
from ngsi.matrix.columns.ordinal import ORDINAL
from ngsi.matrix.prepare.shared_steps import MIN_COLUMNS
from ngsi.model.coding import Coded, Coding, as_numbers, column_of
from ngsi.model.coding_notes import coding_notes
from ngsi.options import Options

MOST_LEVELS, MOST_ASKED_LEVELS = 30, 200
FEWEST_ON_A_SCALE = 3


def plan(table: Table, options: Options, keys: Sequence[int] = ()) -> tuple[Table, Coding, dict[int, str]]:
    """The table with every coded column set aside, the coding, and the declared types by modelled column.

    ``keys`` are the columns of the time and the unit, which are never modelled.
    """

    def located(names: Any, purpose: str) -> list[int]:
        return list(dict.fromkeys(locate_columns(table.all_columns, names, table.source, purpose)))

    declared = {}
    if isinstance(options.types, dict):
        declared = {
            at: kind
            for name, kind in options.types.items()
            for at in located([name], "give a type")
            if kind != "auto"
        }
    elif options.types != "auto":
        declared = dict.fromkeys(table.data_positions.tolist(), options.types)
    covariates = located(options.covariates, "use as a covariate")
    named = [] if options.categories is True else located(options.categories, "model as a category")
    named += [at for at, kind in declared.items() if TYPES[kind].has_dummies or at in table.set_aside]
    dropped = table.dropped_positions
    if isinstance(options.types, str):
        named = [at for at in named if at not in covariates and at not in keys]
    if clash := sorted(set(named) & {*keys}):
        raise InputError(
            f"{listed(table.all_columns[clash])} cannot be modelled and also be the time or the unit."
        )
    if clash := sorted(set(named) & {*covariates, *dropped}):
        raise InputError(
            f"{listed(table.all_columns[clash])} cannot be modelled and also be dropped or be a covariate."
        )
    table = table.setting_aside([*covariates, *named, *keys])
    outdated = [suspicion_note(table.all_columns[[at]]) for at in keys]
    table = replace(table, notes=[note for note in table.notes if note not in outdated])
    fit = [
        at
        for at in sorted(table.set_aside)
        if at not in {*covariates, *dropped, *named, *keys} and _is_fit(column_of(table, at))
    ]
    if options.categories is True or table.shape[1] + len(named) < MIN_COLUMNS:
        named, fit = named + fit, []
    coding = Coding(
        [_words(table, at, declared.get(at)) for at in sorted(set(named))],
        [_covariate(table, at) for at in covariates],
    )
    kinds = {
        column: declared[at] for column, at in enumerate(table.data_positions.tolist()) if at in declared
    }
    kinds |= {int(span[0]): coded.kind for coded, span in coding.spans(table) if not coded.has_dummies}
    return replace(table, notes=coding_notes(table, coding, fit)), coding, kinds


def _is_fit(column: pd.Series) -> bool:
    """Whether it holds a few words, each used several times. Names, dates and remarks do not."""
    if pd.api.types.is_datetime64_any_dtype(column) or (
        pd.api.types.is_numeric_dtype(column) and column.dtype != bool
    ):
        return False
    if len(spellings_of(column.iloc[:2000])[1]) > 10 * MOST_LEVELS:
        return False
    return bool(2 <= len(levels_of(column)) <= min(MOST_LEVELS, (spellings_of(column)[0] >= 0).sum() / 3))


def _levels(table: Table, position: int, purpose: str) -> list[str]:
    levels = levels_of(column_of(table, position))
    if not 0 < len(levels) <= MOST_ASKED_LEVELS:
        raise InputError(
            f"Column {quoted(table.all_columns[position])} has {len(levels):,} different values, and "
            f"{purpose} may have from 1 to {MOST_ASKED_LEVELS}."
        )
    return levels


def _words(table: Table, position: int, declared: str | None) -> Coded:
    column, name = column_of(table, position), quoted(table.all_columns[position])
    levels = _levels(table, position, "a category")
    ordered = _scale(column, levels)
    kind = None if declared is None else TYPES[declared]
    if (kind and kind.has_dummies) or (
        declared is None and len(levels) > 2 and (ordered is None or pd.api.types.is_numeric_dtype(column))
    ):
        return Coded(position, CATEGORY.name, levels)
    if kind is ORDINAL and ordered is None and len(levels) > 2:
        raise InputError(
            f"The words of column {name} have no known order. Begin each with its number, as in "
            "'1 poor', or pass an ordered pandas Categorical."
        )
    if kind and kind is not ORDINAL and len(levels) > kind.most_levels:
        text = spelled(column)
        row = int((text == text.value_counts().index[-1]).to_numpy(bool, na_value=False).argmax())
        raise InputError(
            f"The value {quoted(column.iloc[row])} at row {quoted(table.row_labels[row])}, column "
            f"{name} contradicts the declared type {declared}."
        )
    levels = ordered or levels
    return Coded(position, declared or (BINARY if len(levels) <= 2 else ORDINAL).name, levels)


def _scale(column: pd.Series, levels: list[str]) -> list[str] | None:
    """The levels in order, without such as "Don't know" unless the column gives it a place between others."""
    answers = true_answers(levels)
    ordered = _in_order(column, levels)
    if len(answers) == len(levels) or len(answers) < FEWEST_ON_A_SCALE:
        return ordered
    if ordered is None:
        return _in_order(column, answers)
    places = [ordered.index(answer) for answer in answers]
    return ordered[min(places) : max(places) + 1]


def _in_order(column: pd.Series, levels: list[str]) -> list[str] | None:
    if isinstance(column.dtype, pd.ArrowDtype) and getattr(column.dtype.pyarrow_dtype, "ordered", False):
        column = column.array.__arrow_array__().to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        places = places_in(levels, column.cat.categories.to_series())
        return [levels[place] for place in dict.fromkeys(places[places >= 0])]
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return sorted(levels, key=float)
    return in_numbered_order(levels) or in_scale_order(levels)


def _covariate(table: Table, position: int) -> Coded:
    column = column_of(table, position)
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        values = as_numbers(column)
        if not np.isfinite(values).any() or np.isinf(values).any():
            raise InputError(
                f"The covariate {quoted(table.all_columns[position])} is empty or has an infinite value."
            )
        return Coded(
            position, CONTINUOUS.name, [], [float(np.nanmean(values))], float(np.nanstd(values)) or 1.0
        )
    coded = Coded(position, CATEGORY.name, _levels(table, position, "a covariate"))
    if len(coded.levels) > len(column) / 2:
        raise InputError(
            f"The covariate {quoted(table.all_columns[position])} has nearly a value for each row, "
            "which would leave nothing to explain."
        )
    return replace(coded, centre=np.nanmean(coded.numbers(column), axis=0).tolist())
