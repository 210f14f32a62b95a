"""How benchmarks print: a line for each case as it ends, and then the tables that the manual shows."""

from collections.abc import Iterable, Sequence

DEVELOPED = "†"
"""Marks figures from tables that were used in development."""


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The rule under the header is what tells ``benchmarks.results`` a table from the lines on each case."""
    rows = list(rows)  # which may print such lines
    print()
    row(*header)
    print("|---" * len(header) + "|")
    for cells in rows:
        row(*cells)
    print()


def out_of(outcomes: Iterable[object]) -> str:
    outcomes = list(outcomes)
    return f"{sum(map(bool, outcomes))} of {len(outcomes)}"


def span(values: Iterable[float], form: str = ".1f") -> str:
    values = sorted(values)
    return " to ".join(dict.fromkeys(format(value, form) for value in (values[0], values[-1])))
