"""What was found, in plain words, and how sure that is."""

from __future__ import annotations

from typing import NamedTuple

from ngsi.io.wording import counted
from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.judge.verdict import Reason
from ngsi.matrix.rules.names import meaning, name
from ngsi.record.grading import graded
from ngsi.record.record import Record
from ngsi.report import single_series
from ngsi.report.text import number

_SENTENCES = {
    "given": "This structure was given.",
    "compared": "As a forecast of held-out data, {standing}.",
    "alone": "There was no other structure to compare it with.",
    "ahead": (
        "It predicts held-out data better than every eligible alternative that is no more elaborate. "
        "The hardest to rule out: {standing}."
    ),
    "tie": "On held-out data, {standing}.",
    "simpler in a tie": "On held-out data, {standing}, and the simpler one wins a near tie.",
    "none richer": "No more elaborate structure did better.",
    "richer": "Of the more elaborate structures, {standing}, too little or too unsure to be preferred.",
    "richer but dropped": "Of the more elaborate structures, {standing}, but was not scored in full.",
    "excluded": "By its score alone, {standing}, but {why}.",
    "small": "With {shape}, more data could well change the answer.",
    "votes": "It was picked with {votes} of {seeds}.",
    "no noise": "But it leaves no noise, so the model check cannot vouch for it.",
    "skipped": "But {label} which the search skipped, could do as well with so few patterns.",
    "count differs": "But the number of {size} is not firm: without some held-out rows it was {count}.",
    "dips differ": "But the number of row clusters is not firm: counting only deep dips, it is {count}.",
    "components differ": "But the number of row clusters is not firm: the likeliest mixture has {count}.",
    "count unchecked": "But nothing shows that other rows would give the same number of {size}.",
}


class Wording(NamedTuple):
    """How sure the pick is: a word or two, and the reasons."""

    level: str
    reasons: list[str]


def finding(record: Record) -> str:
    """What the pick means, in words with no formula."""
    if single_series.is_single_series(record):
        return single_series.finding(record)
    if not record.periods:
        return _meaning(record)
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
        main = graded(record).main_factors
        sizes = record.sizes | ({} if main is None else {"main_factors": main})
        words = meaning(record.structure, sizes)
        return f"{words[0].upper()}{words[1:]}."
    if not record.complete:
        return "No structure yet: the search ended before it had confirmed any."
    if record.options.structure is None and graded(record).too_small:
        return "Nothing shows, but in so small a table, even a plain pattern could pass for chance."
    return f"No structure: {meaning(G)}."


def called(record: Record, structure: Structure) -> str:
    """A structure's name. On a table too small to show any, ``G`` does not get to say that there is none."""
    return "independent cells" if structure == G and graded(record).too_small else name(structure)


def verdict(record: Record, plus_minus: str = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}") -> Wording:
    found = graded(record)
    return Wording(found.level, [_sentence(record, reason, plus_minus) for reason in found.reasons])


def _sentence(record: Record, reason: Reason, plus_minus: str) -> str:
    words = dict(reason.figures)
    words["shape"] = f"{counted(len(record.prepared.rows), 'row')} and {counted(len(record.types), 'column')}"
    words["seeds"] = counted(words.get("seeds", 0), "seed")
    words["size"] = words.get("size", "").replace("_", " ")
    if (other := reason.alternative) is not None:
        words["label"] = f"{called(record, other)}, {other},"
        words["standing"] = f"{words['label']} {_standing(record, other, plus_minus)}"
    return _SENTENCES[reason.kind].format_map(words)


def _standing(record: Record, structure: Structure, plus_minus: str) -> str:
    """Where a structure stands against the pick."""
    other = next((c for c in record.candidates if c.structure == structure), None)
    if other is None:
        return "was not scored"
    if abs(other.lead) < policy.SMALLEST_GAIN:
        return "does just as well"
    error = f"{plus_minus}{number(other.lead_stderr)}" if other.lead_stderr >= 0.0005 else ""
    return f"is {'behind' if other.lead > 0 else 'ahead'} by {number(abs(other.lead))}{error} nats"
