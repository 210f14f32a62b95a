"""How sure the pick is: by its closest alternatives, and by whether another run would say the same."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.judge.ranking import CLEAR
from ngsi.matrix.judge.readings import Readings
from ngsi.matrix.judge.verdict import Reason, Verdict
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.moves import complexity, restatements
from ngsi.matrix.rules.names import name
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, by_column, has_factors, ordered_axes, sizes_of

STRONG, FAIR, CLOSE, TOO_LITTLE = "Strong evidence", "Fair evidence", "Close call", "Too little data to tell"

STRONG_ERRORS, FAIR_ERRORS = 5.0, 2.0
"""Standard errors over the closest alternative. They only choose the wording."""

SAFE_SHARE, CATCHING_UP = 0.03, 1.0
"""Strong evidence also needs a lead of this share of the gain over ``G``, which is more than another start
brings, and no more elaborate structure ahead by this many standard errors: another seed could let it win."""

WITHIN_REACH = 0.06
"""Nor may two standard errors put such a structure ahead by this share of the gain, as other folds could."""

FEW_PATTERNS = 1.5
"""With up to this many patterns for each feature and the offset, a cluster for each could do as well."""

FEWEST_LINES, PLAIN_CORRELATION = 30, 0.4
"""A table is too small to judge if it has fewer rows, and fewer columns, to hold out; or if a factor that
gave every pair of columns this correlation would go unnoticed."""

STABLE_SHARE = 2 / 3
"""A pick that fewer of the seeds agree on is called unstable."""

OTHER_COUNTS = {"groups_at_sure_deep_dips": "dips differ", "likeliest_components": "components differ"}
"""The diagnostics that also count groups with shapes, and the reason that is given if one disagrees."""


def is_too_small(table: Readings) -> bool:
    """Whether one factor, under which every pair of columns is plainly correlated, would go unnoticed.

    It gains ``g`` nats a held-out line, less the cost of its loadings, with a variance of about ``2 g``.
    """
    short, long = sorted((table["rows"], table["columns"]))
    log_determinant = np.log1p((short - 1) * PLAIN_CORRELATION) + (short - 1) * np.log1p(-PLAIN_CORRELATION)
    gain = -(log_determinant + short / long) / 2
    return bool(long < FEWEST_LINES or long * gain / 2 < CLEAR**2)


def level_of(
    verdict: Verdict, sizes: Mapping[str, int], candidates: Sequence[Candidate], table: Readings
) -> tuple[str, list[Reason]]:
    pick = verdict.pick
    # Another form of the same model, as C(GG+G)+G is of (CG+G)G+G, is no alternative.
    others = [c for c in candidates if name(c.structure) != name(pick) and _is_contender(c)]
    # Nor is one that only ties by restating it, as one feature does two clusters.
    restated = restatements(pick, sizes)
    others = [c for c in others if c.structure not in restated or _standard_errors(c) <= -FAIR_ERRORS]
    if not table["searched"]:
        return "Not searched", [Reason("given"), *(Reason("compared", c.structure) for c in others)]
    if not others:
        return "Unknown", [Reason("alone")]

    level, reasons = _against_simpler(pick, [c for c in others if c.structure.depth <= pick.depth])
    if richer := [c for c in others if c.structure.depth > pick.depth]:
        best = min(richer, key=lambda other: other.lead + other.lead_stderr)
        if best.lead >= -policy.SMALLEST_GAIN:
            reasons.append(Reason("none richer"))
        else:
            reasons.append(Reason("richer but dropped" if best.was_dropped else "richer", best.structure))
        if level == STRONG and any(_could_win(other, _whole_gain(others)) for other in richer):
            level = FAIR
    excluded = [c for c in candidates if not _is_contender(c) and c.lead < -policy.SMALLEST_GAIN]
    clear = [c for c in excluded if _standard_errors(c) <= -FAIR_ERRORS]
    # A simpler structure would have won even a near tie.
    if ahead := clear or [c for c in excluded if pick != G and complexity(c.structure) < complexity(pick)]:
        first = min(ahead, key=_standard_errors)
        reasons.append(Reason("excluded", first.structure, {"why": first.status}))
        level = FAIR if level == STRONG and clear else level
    if is_too_small(table) and (level != STRONG or max(table["rows"], table["columns"]) < FEWEST_LINES):
        level = FAIR if level in (STRONG, FAIR) else TOO_LITTLE
        reasons.append(Reason("small"))
    if seeds := table["seeds"]:
        votes = table["votes"]
        reasons.append(Reason("votes", figures={"votes": votes, "seeds": seeds}))
        if votes / seeds < STABLE_SHARE:
            level = "Unstable"
        elif level == STRONG and votes < seeds:
            level = FAIR
    if not table["complete"]:
        return "Provisional", reasons
    if level == STRONG and (caveat := _caveat(verdict, sizes, candidates, table)):
        return FAIR, [*reasons, caveat]
    return level, reasons


def _against_simpler(pick: Structure, simpler: list[Candidate]) -> tuple[str, list[Reason]]:
    """By the closest alternative that is no more elaborate, since a simpler one wins a near tie."""
    if not simpler:
        return "Nothing found" if pick == G else "Unknown", []
    closest = min(simpler, key=lambda other: other.lead - FAIR_ERRORS * other.lead_stderr)
    if closest.lead < policy.SMALLEST_GAIN or _standard_errors(closest) < FAIR_ERRORS:
        by_simplicity = complexity(pick) < complexity(closest.structure)
        return CLOSE, [Reason("simpler in a tie" if by_simplicity else "tie", closest.structure)]
    beaten = all(_is_beaten(other, _whole_gain(simpler)) for other in simpler)
    return STRONG if beaten else FAIR, [Reason("ahead", closest.structure)]


def _whole_gain(others: list[Candidate]) -> float:
    return max((other.lead for other in others if other.structure == G), default=0.0)


def _is_beaten(other: Candidate, whole: float) -> bool:
    """Standard errors cover the choice of rows. What another start brings is a share of the whole gain."""
    # One that fell far enough behind to be dropped had too few folds to fall further.
    needed = policy.HOPELESS if other.was_dropped else STRONG_ERRORS
    return _standard_errors(other) >= needed and other.lead >= SAFE_SHARE * whole


def _could_win(other: Candidate, whole: float) -> bool:
    """Whether another seed might put a more elaborate structure far enough ahead to be picked."""
    ahead = other.lead < -policy.SMALLEST_GAIN and _standard_errors(other) <= -CATCHING_UP
    return ahead or FAIR_ERRORS * other.lead_stderr - other.lead > WITHIN_REACH * whole


def _caveat(
    verdict: Verdict, sizes: Mapping[str, int], candidates: Sequence[Candidate], table: Readings
) -> Reason | None:
    """What keeps a clear winner from being strong evidence, if anything does."""
    pick = verdict.pick
    if table["leaves_no_noise"]:
        return Reason("no noise")
    features = sum(
        sizes.get(size, 0) for size in sizes_of("features", "column" if by_column(pick) else "row")
    )
    if (
        features
        and (skipped := _skipped(pick, candidates))
        and table["fitted_patterns"] <= FEW_PATTERNS * (features + 1)
    ):
        return Reason("skipped", skipped[0])
    # Groups with shapes are as many in every fold, so only other ways to count them can disagree.
    for diagnostic, kind in OTHER_COUNTS.items() if verdict.groups else ():
        if table[diagnostic] != verdict.groups:
            return Reason(kind, figures={"count": table[diagnostic]})
    own = next((c.diagnostics for c in candidates if c.structure == pick), {})
    for size in (size for size in sizes if size in sizes_of("memberships", "row", "column")):
        counts = own.get(f"{size}_by_fold")
        if not counts:
            return Reason("count unchecked", figures={"size": size})
        if (other := max(counts, key=lambda count: abs(count - sizes[size]))) != sizes[size]:
            return Reason("count differs", figures={"size": size, "count": other})
    return None


def _skipped(pick: Structure, candidates: Sequence[Candidate]) -> list[Structure]:
    """The plainer kinds of groups that would win a tie with the pick, and that the guider passed over."""
    fitted = {candidate.structure for candidate in candidates}
    return [
        form
        for form in (PRODUCTIONS if pick.depth == 1 and not ordered_axes(pick) else ())
        if has_factors(form)
        and by_column(form) == by_column(pick)
        and complexity(LOW_RANK) < complexity(form) < complexity(pick)
        and form not in fitted
    ]


def _is_contender(candidate: Candidate) -> bool:
    """Failed fits, and those that are degenerate or excluded, could never have been picked."""
    return math.isfinite(candidate.lead) and (not candidate.status or candidate.was_dropped)


def _standard_errors(other: Candidate) -> float:
    """How many standard errors the pick is ahead."""
    if other.lead_stderr > 0:
        return other.lead / other.lead_stderr
    return math.copysign(math.inf, other.lead) if other.lead else 0.0
