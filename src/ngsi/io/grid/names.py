"""Give each column one name, from a header of one row or of several."""

from dataclasses import dataclass

from ngsi.errors import InputError
from ngsi.io.grid.header import Header, is_rule, without_mark
from ngsi.io.grid.records import Grid, is_blank
from ngsi.io.grid.sample import Sample
from ngsi.io.options import WHITESPACE
from ngsi.io.wording import counted


@dataclass
class Names:
    #: One name per column, empty where there is none.
    names: list[str]
    #: The rows of the sample that went into the names.
    rows: list[int]


def header_cells(sample: Sample, header: Header, grid: Grid) -> dict[int, list[str]]:
    """The rows of the header that line up with the table, each with one cell per column."""
    rows = {}
    for row in range(header.top, header.start):
        line, cells = sample.records[row]
        cells = without_mark(cells, grid)
        if len(cells) == sample.used_width - 1 and row == header.main:
            cells = ["", *cells]
        if len(cells) >= sample.used_width and is_blank(cells[sample.width :]):
            is_title = grid.delimiter == WHITESPACE and row < (header.main or 0)
            if row == header.main or not (is_rule(cells) or is_title or sample.comment[row]):
                rows[row] = (cells + [""] * sample.width)[: sample.width]
        elif row == header.main:
            raise InputError(
                f"{grid.place(line)}, the header, has {counted(len(cells), 'field')}, but the rows below "
                f"have {sample.width}. Check --skip-rows and --delimiter"
            )
    return rows


def name_columns(rows: dict[int, list[str]], main: int, first: int) -> Names:
    """The `main` row's names if they tell the columns apart, or else as many levels as it takes, joined.

    A merged cell has its text at its top left, so it may name a column from above or a group to its right.
    """
    levels = {row: [cell.strip() for cell in cells] for row, cells in rows.items()}
    above = [level for row, level in levels.items() if row < main][::-1]
    below = [level for row, level in levels.items() if row > main]
    names = [next(filter(None, cells), "") for cells in zip(levels[main], *above, *below, strict=True)]
    columns = [at for at in range(first + 1, len(names)) if names[at]]
    only_groups = any(not levels[main][at] and level[at] for level in below for at in columns)
    if len(levels) == 1 or not (only_groups or _repeat([names[at] for at in (first, *columns)])):
        return Names(names, [main])
    used = [row for row in levels if row <= main]
    for row in (row for row in levels if row > main):
        joined = _joined([levels[at] for at in used], first)
        if (only_groups and used[-1] == main) or _repeat([joined[at] for at in columns]):
            used.append(row)
    return Names(_joined([levels[row] for row in used], first), used)


def _repeat(names: list[str]) -> bool:
    return len(set(names)) < len(names)


def _joined(levels: list[list[str]], first: int) -> list[str]:
    parts: list[list[str]] = [[] for _ in levels[0]]
    for depth, level in enumerate(levels):
        group = ""
        for at, cell in enumerate(level):
            if cell or not any(lower[at] for lower in levels[depth + 1 :]):
                group = cell
            if group and group not in parts[at]:
                parts[at].append(group)
    # Over the row labels, each level may carry its own title, as "Price" and "Ticker" do.
    if len(parts) > first + 1 and parts[first][:1] != parts[first + 1][:1]:
        parts[first] = parts[first][-1:]
    return [" ".join(part) for part in parts]
