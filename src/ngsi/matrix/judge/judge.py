"""The Judge: a pure function from candidates and the table's statistics to a verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ngsi.matrix.judge import columns, confidence, factors, groups, margins, order, shapes
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.readings import Readings, Unmeasured
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import Verdict, Want
from ngsi.matrix.outcome import Candidate, Diagnostics

RULES = (order.check_order, groups.check_classes, groups.check_row_groups, groups.check_column_groups)
"""Each looks at the pick that those before it have left, and may exclude it with others of its kind."""


class Judge:
    """It keeps nothing between calls. Where it lacks a number, the verdict says so in its ``wants``."""

    def __call__(self, candidates: Iterable[Trial], table_statistics: Diagnostics) -> Verdict:
        """The pick. ``G`` must be among the candidates. If any were given, the others are only a baseline."""
        ranking = Ranking({trial.structure: trial for trial in candidates}, table_statistics)
        wants: tuple[Want, ...] = ()
        given = [t for t in ranking.candidates.values() if t.usable and t.diagnostics.get("given")]

        def pick() -> Trial:
            return ranking.pick([trial for trial in given if not ranking.objection(trial)] or given)

        try:
            if not given:
                _apply_rules(ranking)
            picked = shapes.with_shapes(ranking, pick())
            count = None if picked is ranking.candidates[picked.structure] else ranking.groups
        except Unmeasured as lack:
            picked, wants = pick(), lack.wants
            count = ranking.groups
        return Verdict(
            picked.structure,
            ranking.exclusions,
            tuple(ranking.constraints),
            tuple(ranking.notes.values()),
            count,
            self.unordered(table_statistics),
            wants=wants,
        )

    def unordered(self, table_statistics: Diagnostics) -> dict[str, str]:
        """The verdict's ``unordered``, which needs no candidate, so that no such chain is ever fitted."""
        return order.unordered(table_statistics)

    def among_seeds(self, verdicts: Mapping[int, Verdict]) -> int:
        """The first seed that made the commonest pick. Its verdict stands for all."""
        votes = Counter(verdict.pick for verdict in verdicts.values())
        return max(verdicts, key=lambda seed: votes[verdicts[seed].pick])

    def dividing_columns(
        self, verdict: Verdict, candidates: Sequence[Candidate], table_statistics: Diagnostics
    ) -> Verdict:
        """The verdict where the columns must be clustered. A note says if the evidence for that is weak."""
        try:
            return columns.divided(verdict.pick, candidates, Readings(table_statistics))
        except Unmeasured as lack:
            return replace(verdict, wants=lack.wants)

    def grade(
        self,
        verdict: Verdict,
        sizes: Mapping[str, int],
        candidates: Sequence[Candidate],
        table_statistics: Diagnostics,
    ) -> Verdict:
        """The verdict with its level and its main factors, once the pick has its final fit and ``sizes``."""
        table = Readings(table_statistics)
        try:
            level, reasons = confidence.level_of(verdict, sizes, candidates, table)
            main = self.main_factors(sizes, table_statistics) if "rank" in sizes else None
            small = confidence.is_too_small(table)
        except Unmeasured as lack:
            return replace(verdict, wants=lack.wants)
        return replace(
            verdict, level=level, reasons=tuple(reasons), too_small=small, main_factors=main, wants=()
        )

    def main_factors(self, sizes: Mapping[str, int], table_statistics: Diagnostics) -> int:
        """No more than the pick has, if it has a rank. The eigenvalues must have been measured."""
        count = factors.main_count(Readings(table_statistics))
        return min(count, sizes.get("rank", count))


def _apply_rules(ranking: Ranking) -> None:
    margins.check_margins(ranking)
    for rule in RULES:
        constraints = len(ranking.constraints)
        rule(ranking)
        if len(ranking.constraints) > constraints:
            margins.check_margins(ranking)
