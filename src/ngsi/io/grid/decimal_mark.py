"""Tell a decimal mark from a thousands mark, or say that the file cannot."""

from collections import Counter
from collections.abc import Iterable

from ngsi.errors import InputError
from ngsi.io.cells import NumberReader
from ngsi.io.grid.records import COMMENT_MARKS, SAMPLE_ROWS, Record
from ngsi.io.wording import quoted

_DECISIVE_LEAD = 300
_MOST_DOUBTFUL = 50_000


def choose_decimal(records: Iterable[Record], delimiter: str | None, source: str) -> tuple[str, list[str]]:
    """The decimal mark, and a note if it rests on convention alone.

    "0,5" and "1,234.5" each read one way only, and vote. "1,234" reads both ways.
    """
    with_point, with_comma = NumberReader("."), NumberReader(",")
    votes: Counter[str] = Counter()
    doubtful: list[tuple[int, int, str]] = []
    whole_cells: Counter[int] = Counter()
    for count, (line, cells) in enumerate(records):
        if cells and cells[0].startswith(COMMENT_MARKS) and len(cells) == 1:
            continue
        joined = "".join(cells)
        if 0 < count < SAMPLE_ROWS:
            whole_cells.update(column for column, cell in enumerate(cells[:1000]) if cell.isdigit())
        if "," not in joined and "." not in joined:
            continue
        for column, cell in enumerate(cells[:_MOST_DOUBTFUL]):
            if "," in cell or "." in cell:
                point, comma = with_point.is_number(cell), with_comma.is_number(cell)
                if point and comma:
                    doubtful.append((line, column, cell))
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
