"""Sentinels: numbers such as -999, or 98 and 99, that stand for a missing value.

A sentinel is repeated, lies beyond an end of its column, and is cut off from the rest by a gap. A customary
code needs less of a gap than any other number does. 0 is never one, since a mass at zero is usually real.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense
from ngsi.matrix.prepare.screening import BLOCK_COLUMNS, MOST_NAMED, Places, column_blocks, sample_rows

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_UNSIGNED = [
    *(nines - less for nines in _NINES for less in range(5)),
    *(nines / 9 * digit for nines in _NINES for digit in range(5, 9)),
    *(round(nines + tail, 3) for nines in (9, *_NINES[:5]) for tail in (0.9, 0.99, 0.999)),
    *(7, 8, 9, 32767, 65535, 2**31 - 1, 1e20, 1e30),
]
_CODES = np.array([*_UNSIGNED, *np.negative(_UNSIGNED), *range(-6, 0), -999.25, -32768, -(2**31)])
_SINGLES = _CODES.astype(np.float32)
# In single precision 99999.999 becomes a round number, which is no code.
CUSTOMARY = np.union1d(_CODES, _SINGLES[_SINGLES % 10 != 0])

OUTERMOST = 9
"""The distinct values at each end of a column that are looked at."""
MOST_STRAYS = 2
"""Cell outliers may lie beyond a code."""
REPEATED, VARIED = 5, 10
"""The cells that make any number a repeated one, and the distinct values among which a tie stands out."""
BEYOND_CHANCE = 6.0
"""In nats, for one column."""


class _Suspect(NamedTuple):
    """A value that stands apart from one column."""

    code: float
    cells: int
    evidence: float
    """Against the chance that a tail puts so many cells on one value past the gap, in nats."""


def find_sentinels(matrix: Dense, low: Array, high: Array) -> Array:
    """Each column that has a code, with that code: (count, 2). ``low`` and ``high`` are the columns' ends."""
    sample = sample_rows(matrix)
    if len(sample) < len(matrix):
        sample = np.vstack([sample, low, high])
    found: dict[float, dict[int, _Suspect]] = defaultdict(dict)
    with np.errstate(all="ignore"):
        for column in _columns_to_examine(sample):
            for suspect in _suspects(sample[:, column]):
                found[suspect.code][column] = suspect
        pairs = [(column, code) for code in sorted(found) for column in _confirmed(sample, code, found[code])]
    return np.array(pairs, float).reshape(-1, 2)


def sentinel_mask(cells: Array, sentinels: Array, columns: Array | None = None) -> Array:
    """Where cells hold a code of their column. They are of the first input columns, or of the given ones."""
    columns = np.arange(cells.shape[1]) if columns is None else columns
    found = np.zeros(cells.shape, bool)
    for code in np.unique(sentinels[:, 1]):
        found |= (cells == code) & np.isin(columns, sentinels[sentinels[:, 1] == code, 0])
    return found


def sentinel_note(sentinels: Array, places: Places) -> str:
    codes = [_spelled(code) for code in np.unique(sentinels[:, 1])[:MOST_NAMED]]
    where = places.columns(np.unique(sentinels[:, 0]).astype(int))
    flags = " ".join(f"--missing={code}" for code in codes)
    if len(codes) == 1:
        return (
            f"The value {codes[0]} lies far from the rest, like a sentinel for missing, so it was left out "
            f"of the fit. It is in {where}. To have it filled, pass missing={codes[0]} ({flags})."
        )
    return (
        f"The values {', '.join(codes[:-1])} and {codes[-1]} lie far from the rest, like sentinels for "
        f"missing, so they were left out of the fit. They are in {where}. To have them filled, pass "
        f"missing=[{', '.join(codes)}] ({flags})."
    )


def _spelled(code: float) -> str:
    """As it was typed, before any single precision."""
    with np.errstate(over="ignore"):
        single = np.float32(code)
    return f"{float(str(single)) if float(single) == code and not 1e7 < abs(code) < 1e15 else code:.15g}"


def _is_customary(values: Array) -> Array:
    """As ``np.isin``, which would sort the codes again each time."""
    return np.asarray(CUSTOMARY.take(np.searchsorted(CUSTOMARY, values), mode="clip") == values)


def _columns_to_examine(sample: Array) -> Iterator[int]:
    """Those in which a customary or a repeated value lies near an end, and is negative or past a gap."""
    for block in column_blocks(sample.shape[1]):
        ordered = np.sort(sample[:, block], axis=0)
        gaps = np.diff(ordered, axis=0)
        rank = np.cumsum(np.vstack([np.zeros_like(gaps[:1], bool), gaps > 0]), axis=0, dtype=np.int32)
        near_an_end = (rank < OUTERMOST) | (rank > rank[-1] - OUTERMOST)
        marked = np.zeros(ordered.shape, bool)
        marked[near_an_end] = _is_customary(ordered[near_an_end])
        run = REPEATED - 1
        marked[run:] |= near_an_end[run:] & (ordered[run:] == ordered[:-run])
        own = np.flatnonzero(marked.any(axis=0) & (rank[-1] > 1))
        ordered, gaps = ordered[:, own], gaps[:, own]
        median = ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(ordered.shape[1])]
        wide = gaps > 1.5 * np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
        wide &= 3 * gaps >= np.minimum(np.abs(ordered[1:] - median), np.abs(ordered[:-1] - median))
        yield from (block.start + own[wide.any(axis=0) | (ordered[0] < 0)]).tolist()


def _suspects(cells: Array) -> list[_Suspect]:
    """The most values at the two ends that all stand apart from what is left between them."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    ways = product(_cuts(values, counts), _cuts(values[::-1], counts[::-1]))
    for below, above in sorted(ways, key=sum, reverse=True):
        rest = slice(below, len(values) - above)
        if len(values[rest]) < 2 or counts[rest].sum() < REPEATED:
            continue
        sides = [
            _apart(values[:below][::-1], counts[:below][::-1], values[rest], counts[rest]),
            _apart(values[rest.stop :], counts[rest.stop :], values[rest][::-1], counts[rest][::-1]),
        ]
        if bool(sides[0]) == bool(below) and bool(sides[1]) == bool(above):
            return sides[0] + sides[1]
    return []


def _cuts(values: Array, counts: Array) -> list[int]:
    """How many of the first values might be codes and strays. The last of them is a code, before a gap."""
    most = max(min(OUTERMOST, len(values) - 2), 0)
    gaps = np.abs(np.diff(values[: most + 2]))
    own, counts = values[:most], counts[:most]
    is_code = _is_customary(own) | ((counts >= REPEATED) & (own != 0))
    few_strays = np.cumsum(counts * ~is_code) <= MOST_STRAYS
    before_a_gap = (gaps[:most] > 1.5 * gaps[1 : most + 1]) | ((own < 0) & (values[1 : most + 1] >= 0))
    return [0, *(1 + np.flatnonzero(is_code & few_strays & before_a_gap)).tolist()]


def _apart(outer: Array, counts: Array, rest: Array, uses: Array) -> list[_Suspect]:
    """The codes among the values beyond one end, or none. Both arrays run away from the gap between them."""
    if not len(outer):
        return []
    gap, span = abs(outer[0] - rest[0]), abs(rest[-1] - rest[0])
    step = np.median(np.abs(np.diff(rest[:6])))
    customary = _is_customary(outer) & _could_be_codes(outer, rest)
    # Any other number must be far from every value, or it is a part of a cluster.
    room = np.abs(np.diff(outer, prepend=rest[0], append=np.inf))
    alone = (np.minimum(room[:-1], room[1:]) > 3 * span) & ((outer < 0) | (outer >= 9))
    is_code = customary | (alone & (counts >= REPEATED) & [_is_round(value) for value in outer])
    if not is_code[0] or counts[~is_code].sum() > MOST_STRAYS or (room[:-1] < span)[~is_code].any():
        return []
    # In a column that is otherwise never negative, the sign sets a code apart however long the column is.
    signed = customary[0] and outer[0] < 0 <= rest.min()
    piled = len(rest) >= VARIED and counts[0] >= max(REPEATED, 3 * uses[:5].max())
    past_a_scale = outer[0] == 9 and rest.min() == 1 and uses[0] >= REPEATED
    wide = gap > max(1.5 * step, customary[0]) and (signed or past_a_scale or gap >= span / 2)
    if not (wide or (signed and piled)):
        return []
    cells = counts[is_code].sum()
    if not customary[0]:
        # The levels of a dose are round, repeated and ever further apart.
        far = gap > 10 * span and (len(rest) >= 4 or outer[0] < 0)
        plain = (len(rest) >= VARIED and cells > 2 * np.median(uses)) or far
        # What most cells hold is real, unless no measurement could be like it, as with the sea in a land map.
        unlike = outer[0] < 0 <= rest.min() or gap > 1e6 * span
        evidence = np.inf if plain and (unlike or cells < 2 * uses.sum()) else 0.0
    elif 0 < outer.max() < 9:
        evidence = 0.0  # a 7 or an 8 needs a 9 beside it, or other columns
    elif (signed and (piled or outer[0] <= -99)) or (abs(outer[0]) >= 999 and gap > 3 * span):
        evidence = np.inf
    else:
        # Among measurements, to hit a code exactly is itself unlikely.
        on_a_grid = (rest % 1 == 0).all()
        evidence = (
            (cells > 1) * cells * np.log(np.e * gap / (1 if on_a_grid else min(step, 0.1)) / is_code.sum())
        )
    return [
        _Suspect(code, count, evidence) for code, count in zip(outer[is_code], counts[is_code], strict=True)
    ]


def _could_be_codes(outer: Array, rest: Array) -> Array:
    """Whether the rest of the column leaves a customary code its meaning."""
    if np.array_equal(-outer, np.sort(rest)) or np.array_equal(-outer[::-1], rest):
        return np.zeros(len(outer), bool)  # a scale from -2 to 2 that has no 0
    like_prices = len(rest) > 2 and np.mean((np.ceil(rest) % 10 == 9) | (rest % 1 > 0.89)) > 0.6
    is_scale = (np.abs(np.diff(rest)) == 1).all() and 0 <= rest.min() <= 1
    return np.where(outer > 0, is_scale | ((outer > 9) & (not like_prices)), (outer < -6) | (rest.min() >= 0))


def _confirmed(sample: Array, code: float, suspects: dict[int, _Suspect]) -> list[int]:
    """The columns in which a value is a code. Columns that share it bear each other out."""
    needed = BEYOND_CHANCE + np.log(sample.shape[1])
    if code not in CUSTOMARY and _marks_a_group(sample, code, next(iter(suspects))):
        return []
    cells, evidence = (sum(own) for own in zip(*(suspect[1:] for suspect in suspects.values()), strict=True))
    # Among many columns of counts, some have a gap below any one value.
    usually_apart = 2 * cells > np.count_nonzero(sample == code)
    shared = len(suspects) > 2 and cells >= (3 * len(suspects) if 0 < code <= 9 else REPEATED)
    if usually_apart and (evidence > needed or shared):
        return list(suspects)
    return [column for column, suspect in suspects.items() if suspect.evidence > needed]


def _marks_a_group(sample: Array, code: float, column: int) -> bool:
    """Whether the rows that hold the value are set apart by some other column too."""
    inside, others = sample[:, column] == code, sample[:, :BLOCK_COLUMNS]
    ordered = [np.sort(np.where(others == code, np.nan, others)[rows], axis=0) for rows in (inside, ~inside)]
    (low, high), (other_low, other_high) = (_middle(cells) for cells in ordered)
    return bool(((low > other_high) | (high < other_low)).any())


def _middle(ordered: Array) -> Array:
    """The ends of the middle four fifths of each sorted column; NaN if it has too few cells."""
    count = (~np.isnan(ordered)).sum(axis=0)
    ends = np.take_along_axis(ordered, np.array([count // 10, count - 1 - count // 10]), axis=0)
    return np.where(count >= REPEATED, ends, np.nan)


def _is_round(value: float) -> bool:
    """Whether someone could have typed it: whole, or short, if need be in single precision."""
    short = float(f"{value:.5g}")
    return value % 1 == 0 or value in (short, round(float(value), 2), float(np.float32(short)))
