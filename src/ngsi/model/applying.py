"""A model's answers for the rows of a file, as further columns of that file."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

import numpy as np

from ngsi.errors import InputError
from ngsi.io.cells.original import cells_of
from ngsi.io.files.atomic import PathLike
from ngsi.io.options import ReadOptions
from ngsi.io.pieces import Piece, read_pieces
from ngsi.io.read import finished, opened, read_source
from ngsi.io.table import Table
from ngsi.io.wording import quoted
from ngsi.io.write import check_output, write_pieces
from ngsi.io.writers.copy import Copy, joined
from ngsi.matrix.algebra.arrays import Array
from ngsi.model.forecast import Forecast
from ngsi.model.future import Question
from ngsi.model.model import Model
from ngsi.model.written import PieceReader, given_values
from ngsi.progress import stage

# ruff: noqa: SLF001
# These are the command line's doors to a Model, which has no public name for its parts.


@dataclass
class Applied:
    n_rows: int = 0
    columns: list[str] = field(default_factory=list)
    """The names of those that were added."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def apply_to_file(
    model: Model,
    path: PathLike,
    output: PathLike,
    options: ReadOptions,
    *,
    predict: Sequence[str] = (),
    drop: Collection[str] = (),
    transpose: bool = False,
) -> Applied:
    """The columns in ``drop`` are copied, but the model does not see them."""
    schema, done, predict = model._schema, Applied(), list(dict.fromkeys(predict))
    targets = schema.positions(predict, "predict", schema.spans)
    reader = PieceReader(schema, options, drop, model._has_regimes)
    pieces = read_pieces(path, reader.options, done.notes, transpose=transpose)
    first = next(pieces)
    check_output(output, inputs=first.paths)
    pieces = chain([first], pieces)
    if model._has_regimes:
        pieces = iter([_as_one(list(pieces))])

    def scored(piece: Piece) -> Copy:
        table = reader.table(piece)
        try:
            answers = _answers(model, table, predict)
        except InputError as error:
            raise InputError(f"{piece.place(0)} onward: {error}") from error
        done.n_rows += piece.copy.n_rows
        done.columns = done.columns or _free_names(answers, piece.copy, done.notes)
        return piece.copy.with_columns(dict(zip(done.columns, answers.values(), strict=True)))

    losses = write_pieces(map(scored, pieces), output)
    return replace(done, notes=done.notes + losses, warnings=reader.doubts(targets))


def forecast_from(
    model: Model, question: Question, history: PathLike | None, options: ReadOptions
) -> tuple[Forecast, Table, str]:
    """With the table whose form it should take, and the name of the model's finding."""
    rows = None
    if history is not None:
        options = replace(PieceReader(model._schema, options, ()).options, allow_text_only=True)
        with opened(history, options) as (source, file_format), stage("Reading"):
            rows = finished(read_source(source, file_format, options), options)
    with stage("Forecasting"):
        return *model._forecast(question, rows), model._name


def given_to(model: Model, texts: Iterable[str]) -> dict[Hashable, Any]:
    return given_values(model._schema, texts)


def _as_one(pieces: list[Piece]) -> Piece:
    """A regime is judged by the rows on both sides, however far, so their file cannot be cut."""
    return replace(pieces[0], copy=joined([piece.copy for piece in pieces]))


def _answers(model: Model, table: Table, predict: list[str]) -> dict[str, Array]:
    read, reading, found = model._schema.read(table), model._reading, {}
    shown, surprises = model._shown(read) if reading.names else {}, model._surprises(read)
    if "memberships" in shown:
        is_empty = np.isnan(surprises)
        found["cluster"] = np.where(is_empty, -1, shown["memberships"].argmax(axis=1))
        found["cluster_probability"] = np.where(is_empty, np.nan, shown["memberships"].max(axis=1))
    if shown and reading.source != "memberships":
        found |= zip(model._code_names, model._coordinates(shown["codes"]).T, strict=True)
    found["surprise"] = surprises
    if predict:
        found |= {f"predicted_{name}": cells_of(own) for name, own in model.predict(table, predict).items()}
    return found


def _free_names(wanted: Iterable[str], copy: Copy, notes: list[str]) -> list[str]:
    """Spreadsheets and databases take names that differ only in case for the same."""
    taken, names = {column.name.strip().casefold() for column in copy.columns}, []
    for name in wanted:
        others = chain([name, f"{name}_new"], (f"{name}_new{number}" for number in count(2)))
        names.append(next(own for own in others if own.casefold() not in taken))
        taken.add(names[-1].casefold())
        if names[-1] != name:
            notes.append(f"The file has a column {quoted(name)}, so the model's is {quoted(names[-1])}.")
    return names
