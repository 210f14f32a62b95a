"""Tell a decimal mark from a thousands mark, or say that the file cannot."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import dropwhile, islice

from ngsi.errors import InputError
from ngsi.io.cells.numbers import MISSING_WORDS, NumberReader
from ngsi.io.cells.option_lists import lists_options
from ngsi.io.grid.records import COMMENT_MARKS, SAMPLE_ROWS, TextRecord
from ngsi.io.wording import quoted

_DECISIVE_LEAD = 300
_MOST_DOUBTFUL = 50_000
_MOST_VOTES_PER_ROW = 2000
_MOST_LIST_COLUMNS = 2000


def find_list_columns(records: list[TextRecord], delimiter: str | None, decimal: str | None) -> set[int]:
    """The columns whose commas part the options that were ticked, and so say nothing of the decimal mark."""
    if not records:
        return set()
    with_point, with_comma = NumberReader("."), NumberReader(",")
    width = Counter(len(cells) for _, cells in records).most_common(1)[0][0]
    rows = [cells[:_MOST_LIST_COLUMNS] for _, cells in records if len(cells) == width][1:]

    def answers(column: Iterable[str]) -> Iterable[str]:
        """The cells under any further rows of the header, without the gaps."""
        cells = dropwhile(lambda cell: not cell.strip()[:1].isdigit(), column)
        return (cell for cell in cells if cell.strip().lower() not in MISSING_WORDS)

    columns = list(zip(*rows, strict=True))
    found = {
        at for at, cells in enumerate(columns) if lists_options(answers(cells), comma_may_be_decimal=False)
    }
    if not found or decimal == ".":
        return found
    others = {cell for at, cells in enumerate(columns) if at not in found for cell in cells}
    votes = sum(with_comma.is_number(cell) - with_point.is_number(cell) for cell in others)
    if decimal == "," or votes > 0 or (votes == 0 and delimiter not in (",", None)):
        return {at for at in found if lists_options(answers(columns[at]), comma_may_be_decimal=True)}
    return found


def choose_decimal(
    records: Iterable[TextRecord], delimiter: str | None, source: str, list_columns: Collection[int]
) -> tuple[str, list[str]]:
    """The decimal mark, and a note if it rests on convention alone.

    "0,5" and "1,234.5" each read one way only, and vote. "1,234" reads both ways.
    """
    with_point, with_comma = NumberReader("."), NumberReader(",")
    votes: Counter[str] = Counter()
    doubtful: list[tuple[int, int, str]] = []
    whole_cells: Counter[int] = Counter()
    for count, (line, cells) in enumerate(records):
        if cells and cells[0].startswith(COMMENT_MARKS) and (len(cells) == 1 or cells[0][0] == "!"):
            continue
        joined = "".join(cells)
        if 0 < count < SAMPLE_ROWS:
            whole_cells.update(column for column, cell in enumerate(cells[:1000]) if cell.isdigit())
        if "," not in joined and "." not in joined:
            continue
        marked = (
            at for at, cell in enumerate(cells) if ("," in cell or "." in cell) and at not in list_columns
        )
        for column in islice(marked, _MOST_VOTES_PER_ROW):
            point, comma = with_point.is_number(cells[column]), with_comma.is_number(cells[column])
            if point and comma:
                doubtful.append((line, column, cells[column]))
            elif point or comma:
                votes["." if point else ","] += 1
        # The first lines may be a header, whose numbers are often written by other rules.
        decided = count > 2 and abs(votes["."] - votes[","]) > _DECISIVE_LEAD
        if decided or len(doubtful) > _MOST_DOUBTFUL:
            break
    if votes:
        return ("," if votes[","] > votes["."] else "."), []
    if not doubtful:
        return ".", []
    line, _, cell = next((found for found in doubtful if "," in found[2]), doubtful[0])
    # Fixed decimals would show on every cell, so bare whole numbers alongside suggest thousands.
    beside_whole = any(whole_cells[column] > (delimiter is None) for _, column, _ in doubtful)
    mark, other_mark = (",", ".") if "," in cell else (".", ",")
    if mark == "." and (delimiter == "," or not beside_whole) and delimiter != ";":
        return ".", []
    # Nor would a writer that prints 12.000 as 12 leave the zero on 1.080.
    zero_kept = any(text.endswith("0") for _, _, text in doubtful)
    one_mark = all(mark in text for _, _, text in doubtful)
    if delimiter == "," or (beside_whole and zero_kept and one_mark):
        decimal = other_mark
    elif delimiter == ";" and not beside_whole and one_mark:
        decimal = mark
    else:
        raise InputError(
            f"{source}: line {line} holds {quoted(cell)}, which could be {with_point.read(cell):.12g} or "
            f"{with_comma.read(cell):.12g}. Name the decimal mark with --decimal . or --decimal ,"
        )
    reading, other = NumberReader(decimal).read(cell), "," if decimal == "." else "."
    return decimal, [f"Read {quoted(cell)} as {reading:.12g}. If that is wrong, use --decimal {other}"]
