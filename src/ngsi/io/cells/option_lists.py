"""Tell the answers to a "tick all that apply" question, such as "1,3", from numbers."""

import re
from collections.abc import Iterable

_LIST = re.compile(r"(?:0|[1-9]\d?)(?:(?:[,;|] ?| )(?:0|[1-9]\d?))*", re.ASCII)
_DECIMAL = re.compile(r"\d+,\d+")
_DIGITS = re.compile(r"\d+")
# Decimals have their second part above their first about half of the time.
_ORDERED_BY_DESIGN = 8


def lists_options(cells: Iterable[str], *, comma_may_be_decimal: bool) -> bool:
    """Whether the cells, without the gaps, are each one small whole number or several different ones."""
    answers = []
    doubtful = True
    for cell in map(str.strip, cells):
        if not _LIST.fullmatch(cell):
            return False
        answers.append(list(map(int, _DIGITS.findall(cell))))
        doubtful = doubtful and (cell.isdigit() or _DECIMAL.fullmatch(cell) is not None)
    several = [answer for answer in answers if len(answer) > 1]
    if len(several) < 2 or any(len(set(answer)) < len(answer) for answer in several):
        return False
    if not doubtful:
        return True
    # Options are ticked alone or first as well. Halves and tenths do not follow the whole parts in that way.
    later = {answer[1] for answer in several}
    if later == {5} or max(later) > max(answer[0] for answer in answers) + 2:
        return False
    in_order = len(several) >= _ORDERED_BY_DESIGN and all(first < second for first, second in several)
    return in_order or not comma_may_be_decimal


def option_list_note(names: str) -> str:
    return f"Set aside {names}: the cells list several options, as in '1,3', and are not numbers."
