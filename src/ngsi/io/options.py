"""Overrides of the readers' guesses."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.table import ColumnNames, as_names
from ngsi.io.wording import listed, quoted

FORMATS = ("text", "xlsx", "npy", "npz", "mat", "mtx", "parquet", "h5ad")
WHITESPACE = " "
_MOST_NUMBERED_LEVELS = 10
_DELIMITER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": WHITESPACE,
    "whitespace": WHITESPACE,
    "comma": ",",
    "semicolon": ";",
}
# The options that only some formats can honour.
_FORMATS_OF_OPTION = {
    "select": ("xlsx", "npz", "mat", "h5ad"),
    "delimiter": ("text",),
    "encoding": ("text",),
    "decimal": ("text", "xlsx"),
    "skip_rows": ("text", "xlsx"),
    "header": ("text", "xlsx"),
    "row_labels": ("text", "xlsx", "parquet"),
    "long": ("text", "xlsx", "parquet", "npy", "npz"),
}


@dataclass(kw_only=True)
class ReadOptions:
    """None means guess. `ngsi.io.read.read_matrix` describes the fields down to `long`."""

    format: str | None = None
    select: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    row_labels: str | int | None = None
    keep: ColumnNames = None
    drop: ColumnNames = None
    missing: Any = None
    pad_rows: bool = False
    long: Any = None
    #: Keep the file's own cells in `Table.original`, for a written copy.
    keep_original: bool = False
    #: Give a Table without numbers rather than refusing a file that has only text.
    allow_text_only: bool = False
    #: Take a column that has words among its numbers as text, rather than refusing the file.
    allow_mixed_columns: bool = False
    #: The columns that will be modelled as categories, or True for all that are fit for it.
    categories: ColumnNames | bool = None
    #: Names that the header is known to have, which settle where it is, however few rows lie under it.
    known_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.keep, self.drop = as_names(self.keep), as_names(self.drop)
        dropped = set(map(str, self.drop))
        if self.row_labels is not None and not self.wants_no_row_labels and str(self.row_labels) in dropped:
            self.row_labels = None
        if self.long is not None:
            given = self.long.split(",") if isinstance(self.long, str) else as_names(self.long)
            self.long = tuple(str(name).strip() for name in given)
            if len(self.long) != 3 or len(set(self.long)) != 3:
                raise InputError(
                    f"long must name three columns, as ROW,COLUMN,VALUE, not {listed(self.long)}"
                )
            if needed := [name for name in self.long[1:] if name in dropped]:
                raise InputError(f"{listed(needed)} cannot be dropped, since --long makes the table from it")
            if self.row_labels is not None:
                raise InputError("--long takes the row labels from its first column. Leave out --row-labels")
        if self.format is not None and self.format not in FORMATS:
            raise InputError(f"format must be one of {listed(FORMATS, 8)}, not {quoted(self.format)}")
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_NAMES.get(str(self.delimiter).lower(), str(self.delimiter))
            if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
                raise InputError(
                    f"delimiter must be one character, tab or space, not {quoted(self.delimiter)}"
                )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {quoted(self.decimal)}")
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(f"header must be True, False or None, not {self.header!r}")
        if self.skip_rows is not None and (not isinstance(self.skip_rows, int) or self.skip_rows < 0):
            raise InputError(f"skip_rows must be a count of lines, not {self.skip_rows!r}")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, UnicodeError) as error:
                raise InputError(f"{quoted(self.encoding)} is not the name of a text encoding") from error

    @property
    def missing_words(self) -> tuple[str, ...]:
        return tuple(str(value) for value in as_names(self.missing) if _as_number(value) is None)

    @property
    def missing_numbers(self) -> list[float]:
        return [number for value in as_names(self.missing) if (number := _as_number(value)) is not None]

    @property
    def missing_spellings(self) -> list[str]:
        """Both kinds, as they would stand in a column of text."""
        numbers = [f"{number:.15g}" for number in self.missing_numbers]
        return [word.strip().lower() for word in self.missing_words] + numbers

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The columns of a long table that name the rows and the columns of the wide one."""
        return tuple(self.long[:2]) if self.long else ()

    @property
    def wants_no_row_labels(self) -> bool:
        return self.row_labels is False or self.row_labels == "none"

    def allows_words_among(self, numbers: NDArray[np.float64], name: Hashable) -> bool:
        """Whether a column such as 4, 6, rotary is text. A word among measurements is a slip."""
        if isinstance(self.categories, bool):
            is_category = self.categories and has_few_levels(numbers)
        else:
            is_category = str(name) in map(str, as_names(self.categories))
        return self.allow_mixed_columns or is_category

    def check_apply_to(self, file_format: str, source: str) -> None:
        """Refuse an option that this format would silently ignore."""
        for option, formats in _FORMATS_OF_OPTION.items():
            if getattr(self, option) is not None and file_format not in formats:
                flag = "--" + option.replace("_", "-")
                raise InputError(
                    f"{source} is read as {file_format}; {flag} is only for {', '.join(formats)}"
                )


def has_few_levels(numbers: NDArray[np.float64]) -> bool:
    given = numbers[~np.isnan(numbers)]
    return len(np.unique(given)) <= min(_MOST_NUMBERED_LEVELS, len(given) / 3)


def choose_one(choices: dict[str, str], select: str | None, source: str, noun: str) -> str:
    """The selected name, or the only one. `choices` maps each name to a description, such as its shape."""
    if select is not None and str(select) in choices:
        return str(select)
    if select is None and len(choices) == 1:
        return next(iter(choices))
    if not choices:
        raise InputError(f"{source} holds no {noun} of numbers with at least 2 rows and 2 columns")
    menu = ", ".join(f"{name!r} ({described})" for name, described in list(choices.items())[:30])
    menu += ", ..." if len(choices) > 30 else ""
    problem = f"holds more than one {noun}" if select is None else f"has no {noun} {quoted(select)}"
    raise InputError(f"{source} {problem}. Choose with --select (select= in Python): {menu}")


def _as_number(value: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except (TypeError, ValueError):
        return None
