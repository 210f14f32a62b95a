"""What was found, in plain words, and how sure that is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.io.wording import counted
from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.judge.ranking import CLEAR, CLEAR_AMONG_EQUALS
from ngsi.matrix.judge.verdict import STRONG, Answer
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.grouping import clusters_rows
from ngsi.matrix.rules.names import family, main_size_name, meaning, name
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.record.factors import main_factors
from ngsi.record.forecasting import has_order
from ngsi.record.level import is_single_series
from ngsi.record.record import Record
from ngsi.report import single_series
from ngsi.report.text import number

FEWEST_LINES, PLAIN_CORRELATION = 30, 0.4
"""A table does not get to say that it has no structure if it has fewer rows, and fewer columns; or if a
factor that gave every pair of columns this correlation would go unnoticed."""

SHORT_MEMORY = 0.8
"""A chain that keeps less of its value at each step has lost half of it in about three, and looks jagged."""

WORTH_NAMING = 0.05
"""The probability from which a runner-up is named, and a family is told apart from its size."""
WORTH_LISTING = 0.01


class Wording(NamedTuple):
    """How sure the pick is: a word or two, and the reasons."""

    level: str
    reasons: list[str]


def finding(record: Record) -> str:
    """What the pick means, in words with no formula."""
    if is_single_series(record):
        return single_series.finding(record)
    if not record.periods:
        has_only_tails = record.structure != G and not family(record.structure)
        return _meaning(record) + " Beyond that, the cells look independent." * has_only_tails
    seasons = f"repeat every {' and every '.join(map(str, record.periods))} steps."
    if record.structure == G and record.complete:
        return f"The rows {seasons} Beyond that, {meaning(G)}."
    return f"{_meaning(record)} {_seasonal(record)} also {seasons}"


def _seasonal(record: Record) -> str:
    season = record.prepared.season
    return (
        "Some columns" if season is not None and season.coefficients.any(axis=0).mean() < 0.5 else "The rows"
    )


def _meaning(record: Record) -> str:
    if record.structure != G:
        sizes = record.sizes | ({"main_factors": main_factors(record)} if "rank" in record.sizes else {})
        words = meaning(record.structure, sizes)
        return f"{words[0].upper()}{words[1:]}.{_memory(record)}"
    if not record.complete:
        return "No structure yet: the search ended before it had confirmed any."
    if record.options.structure is None and _is_too_small(record):
        return "Nothing shows, but in so small a table, even a plain pattern could pass for chance."
    return f"No structure: {meaning(G)}."


def persistence(record: Record, axis: str) -> float | None:
    """The share of its value that the median chain along this axis keeps at each step."""
    found = record.summary.extras.get(f"{axis}_persistence")
    return None if found is None or not found.size else float(np.median(found))


def _memory(record: Record) -> str:
    kept = [own for axis in ("row", "column") if (own := persistence(record, axis)) is not None]
    if not kept or max(kept) >= SHORT_MEMORY:
        return ""
    return f" The drift is jagged: each step keeps only {max(*kept, 0):.0%} of the last."


def called(record: Record, structure: Structure) -> str:
    """A structure's name. On a table too small to show any, ``G`` does not get to say that there is none."""
    found = record.name_of(structure)
    return "independent cells" if found == name(G) and _is_too_small(record) else found


def _is_too_small(record: Record) -> bool:
    """That factor gains ``g`` nats a line, less the cost of its loadings, with a variance of ``2 g``."""
    short, long = sorted(record.prepared.values.shape)
    log_determinant = np.log1p((short - 1) * PLAIN_CORRELATION) + (short - 1) * np.log1p(-PLAIN_CORRELATION)
    gain = -(log_determinant + short / long) / 2
    return bool(long < FEWEST_LINES or (short > 1 and long * gain / 2 < CLEAR**2))


def percent(probability: float) -> str:
    """Nothing is certain, and nothing that was weighed is impossible."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def said(record: Record, answer: Answer) -> str:
    """An answer as a clause, with no size but its main one, and any that "several" would misstate."""
    if is_single_series(record) and answer.structure == record.structure and has_order(record):
        return single_series.clause(record)
    if answer.structure == G:
        return "there is nothing but the seasons" if record.periods else "there is no structure"
    main = main_size_name(answer.structure)
    sizes = {name: size for name, size in answer.sizes.items() if name == main or size == 1}
    return meaning(answer.structure, sizes)


def answer_lines(record: Record) -> list[tuple[str, str]]:
    """The probability and the words of the pick, its runner-up, and any other answer with a chance."""
    lines: list[tuple[str, str]] = []
    for answer in record.answers:
        if len(lines) > 1 and answer.probability < WORTH_LISTING:
            break
        words = said(record, answer)
        # The headline leads with the main factors, where an answer counts them all.
        if not lines and main_size_name(answer.structure) == "rank":
            rank, main = record.sizes.get("rank", 0), main_factors(record)
            words += f" ({main} main, {rank - main} weak)" * (0 < main < rank)
        words += ", seasons aside" * (bool(record.periods) and "seasons" not in words)
        words = f"{words[0].upper()}{words[1:]}"
        if all(words != earlier for _, earlier in lines):
            lines.append((percent(answer.probability), words))
    return lines


def verdict(record: Record, plus_minus: str = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}") -> Wording:
    if record.verdict is None or not record.answers:
        return _unjudged(record, plus_minus)
    first, *others = record.answers
    # Seasons are found beside the structure, and are not weighed.
    lead = "Seasons aside, the chance" if record.periods else "The chance"
    reasons = [f"{lead} that this is right is {percent(first.probability)}."]
    if (kind := record.verdict.family_probability) - first.probability >= WORTH_NAMING:
        reasons.append(f"For this kind of structure, whatever the number, it is {percent(kind)}.")
        reasons += ["So take the number as a guess."] * (first.probability < kind / 3)
    if record.picks:
        votes = sum(structure == record.structure for _, structure in record.picks)
        reasons.append(f"It was picked with {votes} of {counted(len(record.picks), 'seed')}.")
    if others and others[0].probability >= WORTH_NAMING and record.verdict.level != STRONG:
        reasons.append(
            f"The next likeliest, at {percent(others[0].probability)}, is that {_instead(record, others[0])}."
        )
    if ahead := [other for other in record.ranked() if _is_ahead(other)]:
        tiles = ", since enough small groups follow any shape" * clusters_rows(ahead[0].structure)
        label = _label(record, ahead[0].structure)
        reasons.append(f"{label} predicts held-out data better{tiles}, but is less likely to be real.")
    return Wording(record.verdict.level, reasons)


def _instead(record: Record, other: Answer) -> str:
    """Another rank would read like the headline, which leads with the main factors alone."""
    if other.structure == record.structure == LOW_RANK and main_factors(record) < record.sizes["rank"]:
        return f"the factors number {other.sizes['rank']} in all, and not {record.sizes['rank']}"
    return said(record, other)


def _unjudged(record: Record, plus_minus: str) -> Wording:
    """Without a probability, the closest rival's score is all the evidence that there is."""
    others = [c for c in record.ranked() if c.structure != record.structure and np.isfinite(c.lead)]
    standing = [
        f"On held-out data, {_standing(record, other, plus_minus)}"
        f"{', but was not scored in full' * other.was_dropped}."
        for other in others[:1]
    ]
    if record.options.structure is not None:
        return Wording("Not searched", ["This structure was given.", *standing])
    if not record.complete:
        return Wording("Provisional", ["It has not been judged.", *standing])
    return Wording("Not graded", ["It was saved without a confidence, which a new search gives.", *standing])


def _is_ahead(other: Candidate) -> bool:
    return not other.status and -other.lead > max(
        policy.SMALLEST_GAIN, CLEAR_AMONG_EQUALS * other.lead_stderr
    )


def _label(record: Record, structure: Structure) -> str:
    return f"{structure} ({called(record, structure)})"


def _standing(record: Record, other: Candidate, plus_minus: str) -> str:
    """Where a structure stands against the pick."""
    label = _label(record, other.structure)
    if abs(other.lead) < policy.SMALLEST_GAIN:
        return f"{label} does just as well"
    error = f"{plus_minus}{number(other.lead_stderr)}" if other.lead_stderr >= 0.0005 else ""
    return f"{label} is {'behind' if other.lead > 0 else 'ahead'} by {number(abs(other.lead))}{error} nats"
