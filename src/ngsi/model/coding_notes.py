"""Tells the user how the columns were modelled, and which could be modelled better."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ngsi.io.table import Table
from ngsi.io.wording import counted, listed, quoted
from ngsi.io.words.spelling import places_in, spellings_of
from ngsi.matrix.algebra.arrays import Array, dense, evenly
from ngsi.matrix.prepare.formulas import MOST_COLUMNS, find_logarithms
from ngsi.model.coding import Coding, column_of

ROWS_FOR_LOGARITHMS = 200


def coding_notes(table: Table, coding: Coding, fit: list[int]) -> list[str]:
    def names(positions: Iterable[int]) -> str:
        return listed(table.all_columns[list(positions)])

    notes = list(table.notes)
    if gaps := coding.count_gaps(table):
        notes = table.recounted(gaps, len(coding.words))
    if coding.words or coding.covariates:
        # The reader's note would name them as unused.
        used = {coded.position for coded in (*coding.words, *coding.covariates)}
        notes = [
            note
            for note in notes
            if not (
                note.startswith("Set aside") and any(quoted(table.all_columns[at]) in note for at in used)
            )
        ]
        if len(notes) < len(table.notes) and (rest := sorted(table.set_aside.keys() - used)):
            notes.append(f"Set aside: {names(rest)}.")
    if coding.words:
        notes.append(f"Modelled the values of {names(coded.position for coded in coding.words)} as words.")
        notes += _unused_words(table, coding)
    if coding.covariates:
        notes.append(
            f"Fitted the effects of {names(coded.position for coded in coding.covariates)}, and kept "
            "them out of the structure."
        )
    if fit:
        notes.append(
            f"{names(fit)} could be modelled too: pass categories=True (--categories all), or name "
            "the columns."
        )
    return notes + _logarithm_notes(table)


def _unused_words(table: Table, coding: Coding) -> list[str]:
    """Notes on the words that were taken for gaps, and on the answers that are off their scale."""
    as_gaps: dict[int, Array] = {}
    off_scale: dict[int, Array] = {}
    for coded in coding.words:
        column = column_of(table, at := coded.position)
        (codes, spellings), gaps = spellings_of(table.set_aside[at]), spellings_of(column)[0] < 0
        written = np.array(spellings, object)
        as_gaps[at] = written[codes[gaps & (codes >= 0)]]
        off_scale[at] = written[codes[~gaps & (places_in(coded.levels, column) < 0)]]

    def described(found: dict[int, Array]) -> tuple[str, int]:
        cells = [cell for own in found.values() for cell in own]
        names = table.all_columns[[at for at, own in found.items() if len(own)]]
        return f"{listed(dict.fromkeys(cells))} in {listed(names)}", len(cells)

    (words, n_gaps), (answers, n_off) = described(as_gaps), described(off_scale)
    notes = [f"Took {words} as missing: {counted(n_gaps, 'cell')}."] * bool(n_gaps)
    return notes + [
        f"Left {answers} out of the fit, as no point on the scale: {counted(n_off, 'cell')}, which impute "
        "keeps. To model that answer, give the column the type category."
    ] * bool(n_off)


def _logarithm_notes(table: Table) -> list[str]:
    """Only linear copies are left out of the fit, so the user must choose between a column and its log."""
    if not 1 < table.shape[1] <= MOST_COLUMNS or not table.shape[0]:
        return []
    rows = dense(table.values[evenly(table.shape[0], ROWS_FOR_LOGARITHMS)]).astype(float)
    with np.errstate(all="ignore"):
        pairs = sorted(own.columns.tolist() for own in find_logarithms(rows, np.full(rows.shape[1], np.nan)))
    if not pairs:
        return []
    sources, logs = (listed(table.column_labels[list(side)]) for side in zip(*pairs, strict=True))
    return [
        f"Modelled {sources} twice, also as the logarithm {logs}. Such a pair can pass for a factor, so "
        "leave one of each out with drop= (--drop)."
    ]
