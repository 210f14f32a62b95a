"""The order of words that begin with a number: "1 poor", "10-19", "3 days", "500 g" or "10k"."""

import re

import numpy as np

_NUMBER = r"-?\d+(?:\.\d+)?"
_LEADING = re.compile(rf"\(?({_NUMBER})(?![\d.,/]?\d)(.*)")
_UPPER_END = re.compile(rf"(?P<unit>[^\W\d]*) ?(?:-|–|to) ?<?{_NUMBER}")
_OPEN_END = re.compile(
    r"\+|\b(?:or|and) (?:more|less|fewer|over|under|above|below|older|younger|longer|up)\b"
)
_LONGEST_SCALE = 10
_YEAR = 365.25 * 86400
_TIME = {
    "ms millisecond": 1e-3,
    "s sec second": 1,
    "min minute": 60,
    "h hr hour": 3600,
    "d day night": 86400,
    "w wk week": 7 * 86400,
    "fortnight": 14 * 86400,
    "mo mth month": _YEAR / 12,
    "quarter": _YEAR / 4,
    "y yr year": _YEAR,
    "decade": 10 * _YEAR,
}
# Each gives the size of the units that can stand in one column. An "m" has a place in several.
_UNITS = [
    {name: size for names, size in sizes.items() for name in names.split(" ")}
    for sizes in (
        _TIME | {"m": 60},
        _TIME | {"m": _YEAR / 12},
        {"ng": 1e-9, "μg ug mcg": 1e-6, "mg": 1e-3, "g gram": 1, "kg kilo kilogram": 1e3, "t ton tonne": 1e6}
        | {"oz ounce": 28.35, "lb pound": 453.6},
        {"nm": 1e-9, "μm um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m metre meter": 1, "km": 1e3}
        | {"in inch inches": 0.0254, "ft foot feet": 0.3048, "yd yard": 0.9144, "mi mile": 1609},
        {"μl ul": 1e-6, "ml": 1e-3, "cl": 1e-2, "dl": 0.1, "l litre liter": 1, "gal gallon": 3.785}
        | {"tsp teaspoon": 0.005, "tbsp tablespoon": 0.015, "cup": 0.24, "pint": 0.5},
        {"byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
        {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
        {"": 1, "k thousand": 1e3, "m mn million": 1e6, "b bn billion": 1e9},
    )
]
_UNIT_NAMES = {name for sizes in _UNITS for name in sizes} - {"", "in"}


def in_numbered_order(levels: list[str]) -> list[str] | None:
    """From the lowest, if their numbers count one thing, or are the codes of the words that follow."""
    parts = [_LEADING.match(level.casefold()) for level in levels]
    if not all(parts):
        return None
    numbers = np.array([float(part[1]) for part in parts if part])
    units = [_unit(part[2]) for part in parts if part]
    readings = [
        numbers * [sizes[unit] for unit in units] for sizes in _UNITS if all(unit in sizes for unit in units)
    ]
    # A bare number, as in "0" or "1-2" beside "3+ times", takes the others' unit.
    if not readings and (len(set(units) - {""}) == 1 or _are_codes(numbers, units)):
        readings = [numbers]
    orders = {tuple(np.argsort(amounts)) for amounts in readings}
    if len(orders) != 1 or any(len(set(amounts)) < len(levels) for amounts in readings):
        return None
    return [levels[at] for at in orders.pop()]


def _unit(rest: str) -> str:
    """What follows a number or a range, in the singular."""
    if found := _UPPER_END.match(rest):
        rest = found["unit"] or rest[found.end() :]
    words = _OPEN_END.sub("", rest).split()
    return " ".join(word.removesuffix("s") if len(word) > 2 and word != "inches" else word for word in words)


def _are_codes(numbers: np.ndarray, labels: list[str]) -> bool:
    """Codes go up in even steps, of which some may be unused, and what follows them is no unit."""
    for label in labels:
        # A mark ends the code, as in "2) 3 days". Without one, "2 times a week" is an amount.
        first, *others = label.split() or [""]
        is_rate = bool({"a", "per", "time", "x"} & {first, *others[:1]}) and label.split()[-1] in _UNIT_NAMES
        if first in _UNIT_NAMES or is_rate or first.lstrip("x/") in _UNIT_NAMES:
            return False
    steps = np.diff(np.unique(numbers))
    if not len(steps) or np.any(steps % steps.min()):
        return False
    return bool(steps.sum() / steps.min() <= max(_LONGEST_SCALE, 2 * len(steps)))
