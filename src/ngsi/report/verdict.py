"""What was found, in plain words, and how sure that is."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ngsi.io.wording import counted
from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.moves import complexity, restatements
from ngsi.matrix.rules.names import meaning, name
from ngsi.record.factors import main_factors
from ngsi.record.firmness import recounted, skipped_rivals
from ngsi.record.record import Record
from ngsi.report import model_check
from ngsi.report.evidence import was_dropped
from ngsi.report.text import number

STRONG, FAIR, CLOSE, TOO_LITTLE = "Strong evidence", "Fair evidence", "Close call", "Too little data to tell"


class Verdict(NamedTuple):
    """How sure the pick is: a word or two, and the reasons."""

    level: str
    reasons: list[str]


def finding(record: Record) -> str:
    """What the pick means, in words with no formula."""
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
        sizes = record.sizes | ({"main_factors": main_factors(record)} if "rank" in record.sizes else {})
        words = meaning(record.structure, sizes)
        return f"{words[0].upper()}{words[1:]}."
    if not record.complete:
        return "No structure yet: the search ended before it had confirmed any."
    if _is_blind(record):
        return "Nothing shows, but in so small a table, even a plain pattern could pass for chance."
    return f"No structure: {meaning(G)}."


def called(record: Record, structure: Structure) -> str:
    """A structure's name. On a table too small to show any, ``G`` does not get to say that there is none."""
    return "independent cells" if structure == G and _is_too_small(record) else name(structure)


def _is_too_small(record: Record) -> bool:
    """Whether one factor, under which every pair of columns is plainly correlated, would go unnoticed.

    It gains ``g`` nats a held-out line, less the cost of its loadings, with a variance of about ``2 g``.
    """
    short, long = sorted(record.prepared.values.shape)
    correlation = policy.PLAIN_CORRELATION
    log_determinant = np.log1p((short - 1) * correlation) + (short - 1) * np.log1p(-correlation)
    gain = -(log_determinant + short / long) / 2
    return bool(long < policy.FEWEST_LINES or long * gain / 2 < policy.CLEAR**2)


def _is_blind(record: Record) -> bool:
    return record.options.structure is None and _is_too_small(record)


def verdict(record: Record, plus_minus: str = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}") -> Verdict:
    """Judge the pick by its closest rivals, and by whether another run would be likely to say the same."""
    pick, words = record.structure, _Words(record, plus_minus)
    # Another form of the same model, as C(GG+G)+G is of (CG+G)G+G, is no rival.
    rivals = [c for c in record.candidates if name(c.structure) != record.name and _is_contender(c)]
    # Nor is one that only ties by restating it, as one feature does two clusters.
    restated = restatements(pick, record.sizes)
    rivals = [c for c in rivals if c.structure not in restated or _standard_errors(c) <= -policy.FAIR]
    if record.options.structure is not None:
        return Verdict(
            "Not searched",
            [
                "This structure was given.",
                *(f"As a forecast of held-out data, {words.standing(rival)}." for rival in rivals),
            ],
        )
    if not rivals:
        return Verdict("Unknown", ["There was no other structure to compare it with."])

    level, reasons = _against_simpler(record, [c for c in rivals if c.structure.depth <= pick.depth], words)
    if richer := [c for c in rivals if c.structure.depth > pick.depth]:
        best = min(richer, key=lambda rival: rival.lead + rival.lead_stderr)
        if best.lead < -policy.SMALLEST_GAIN:
            why = (
                "but was not scored in full"
                if was_dropped(best)
                else "too little or too unsure to be preferred"
            )
            reasons.append(f"Of the more elaborate structures, {words.standing(best)}, {why}.")
        else:
            reasons.append("No more elaborate structure did better.")
        if level == STRONG and any(_could_win(rival, _whole_gain(rivals)) for rival in richer):
            level = FAIR
    barred = [c for c in record.candidates if not _is_contender(c) and c.lead < -policy.SMALLEST_GAIN]
    clear = [c for c in barred if _standard_errors(c) <= -policy.FAIR]
    # A simpler structure would have won even a near tie.
    if ahead := clear or [c for c in barred if pick != G and complexity(c.structure) < complexity(pick)]:
        first = min(ahead, key=_standard_errors)
        reasons.append(f"By its score alone, {words.standing(first)}, but {first.status}.")
        level = FAIR if level == STRONG and clear else level
    if _is_too_small(record) and (level != STRONG or max(record.prepared.values.shape) < policy.FEWEST_LINES):
        level = FAIR if level in (STRONG, FAIR) else TOO_LITTLE
        rows, columns = len(record.prepared.rows), len(record.types)
        reasons.append(
            f"With {counted(rows, 'row')} and {counted(columns, 'column')}, more data could well change "
            "the answer."
        )
    if record.picks:
        votes = sum(structure == pick for _, structure in record.picks)
        reasons.append(f"It was picked with {votes} of {counted(len(record.picks), 'seed')}.")
        if votes / len(record.picks) < policy.STABLE_SHARE:
            level = "Unstable"
        elif level == STRONG and votes < len(record.picks):
            level = FAIR
    if not record.complete:
        return Verdict("Provisional", reasons)
    if level == STRONG and (doubt := _doubt(record)):
        return Verdict(FAIR, [*reasons, doubt])
    return Verdict(level, reasons)


class _Words(NamedTuple):
    record: Record
    plus_minus: str

    def standing(self, rival: Candidate) -> str:
        """Where a rival stands against the pick."""
        label = f"{called(self.record, rival.structure)}, {rival.structure},"
        if abs(rival.lead) < policy.SMALLEST_GAIN:
            return f"{label} does just as well"
        error = f"{self.plus_minus}{number(rival.lead_stderr)}" if rival.lead_stderr >= 0.0005 else ""
        return (
            f"{label} is {'behind' if rival.lead > 0 else 'ahead'} by {number(abs(rival.lead))}{error} nats"
        )


def _against_simpler(record: Record, simpler: list[Candidate], words: _Words) -> Verdict:
    """By the closest rival that is no more elaborate, since a simpler one wins a near tie."""
    if not simpler:
        return Verdict("Nothing found" if record.structure == G else "Unknown", [])
    closest = min(simpler, key=lambda rival: rival.lead - policy.FAIR * rival.lead_stderr)
    ahead = _standard_errors(closest) if closest.lead >= policy.SMALLEST_GAIN else 0.0
    if ahead < policy.FAIR:
        tie_break = ", and the simpler one wins a near tie" * (
            complexity(record.structure) < complexity(closest.structure)
        )
        return Verdict(CLOSE, [f"On held-out data, {words.standing(closest)}{tie_break}."])
    reason = (
        "It predicts held-out data better than every eligible rival that is no more elaborate. The hardest "
        f"to rule out: {words.standing(closest)}."
    )
    return Verdict(
        STRONG if all(_is_beaten(rival, _whole_gain(simpler)) for rival in simpler) else FAIR, [reason]
    )


def _whole_gain(rivals: list[Candidate]) -> float:
    return max((rival.lead for rival in rivals if rival.structure == G), default=0.0)


def _is_beaten(rival: Candidate, whole: float) -> bool:
    """Standard errors cover the choice of rows. The luck of a fit's start is a share of all that it gains."""
    # One that fell far enough behind to be dropped had too few folds to fall further.
    needed = policy.HOPELESS if was_dropped(rival) else policy.STRONG
    return _standard_errors(rival) >= needed and rival.lead >= policy.SAFE_SHARE * whole


def _could_win(rival: Candidate, whole: float) -> bool:
    """Whether another seed might put a more elaborate rival far enough ahead to be picked."""
    ahead = rival.lead < -policy.SMALLEST_GAIN and _standard_errors(rival) <= -policy.CATCHING_UP
    return ahead or policy.FAIR * rival.lead_stderr - rival.lead > policy.WITHIN_REACH * whole


def _doubt(record: Record) -> str:
    """What keeps a clear winner from being strong evidence, if anything does."""
    if model_check.leaves_no_noise(record):
        return "But it leaves no noise, so the model check cannot vouch for it."
    for rival in skipped_rivals(record):
        if _is_contender(rival) and not _is_beaten(rival, _whole_gain(record.candidates)):
            return (
                f"But {name(rival.structure)}, {rival.structure}, which the search skipped, is not "
                "clearly worse."
            )
    for size, counts in recounted(record).items():
        if counts[-1] != record.sizes[size]:
            return (
                f"But the number of {size.replace('_', ' ')} is not firm: with another seed and "
                f"{policy.RECOUNTED_SHARE:.0%} of the rows it was {counts[-1]}."
            )
    return ""


def _is_contender(candidate: Candidate) -> bool:
    """Failed fits, and those that collapsed to a simpler structure, could never have been picked."""
    return math.isfinite(candidate.lead) and (not candidate.status or was_dropped(candidate))


def _standard_errors(rival: Candidate) -> float:
    """How many standard errors the pick is ahead of the rival."""
    if rival.lead_stderr > 0:
        return rival.lead / rival.lead_stderr
    return math.copysign(math.inf, rival.lead) if rival.lead else 0.0
