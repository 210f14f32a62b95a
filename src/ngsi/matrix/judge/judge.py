"""The Judge: a pure function from candidates and the table's statistics to a verdict.

It has four sets of boosted trees, which ``ngsi train judge`` learns from simulated tables:

- ``order``: the probability that the order of undated rows is time;
- ``partition``: the adjusted Rand index that a partition can expect against the true groups;
- ``family``: the probability that a family of structures is the true one;
- ``size``: the probability that a main size is the true one, if the family is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.judge import factors, forms
from ngsi.matrix.judge.findings import (
    FACTORS,
    GROUPS,
    NOISE,
    Family,
    Finding,
    best_by_count,
    families,
    groups,
)
from ngsi.matrix.judge.inputs import Case, clustering_of, partition_inputs
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trees import Weights, shipped
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import CLUSTERINGS, FAIR, PARTITIONS, STRONG, WEAK, Answer, Verdict
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.rules.grouping import PLAIN_CLUSTERINGS, ROW_CLUSTERS
from ngsi.matrix.rules.names import family, main_size
from ngsi.matrix.rules.registry import ordered_axes

SURE, SURE_OF_GROUPS = 0.92, 0.96
"""From these probabilities on, the Judge does without the model path.
Round clusters need more, and for their number too, since only the path could give them shapes."""
STAND_APART = 0.5
"""The adjusted Rand index that groups must be expected to reach."""
SHOW_AT_ALL, PLAIN = 0.3, 0.7
"""The best partition falls short of the first in about 1% of the narrow tables whose groups can be found.
Gradients and blends reach the second hardly more often."""
WORTH_A_FIT = 0.1
"""The probability of groups from which round clusters are scored, if the search passed them over."""
PARTIAL_CREDIT = 0.2
"""What the right family with a wrong size is worth. Without it, an unlikely family would win wherever the
likely one is spread over many sizes."""
NOT_ON_OFFER = 0.005
FAIR_CONFIDENCE = 0.7
SEEDED_LEAD = 0.05
"""Round clusters depend on the seed, and the model path does not. Of a given number, they need this lead."""
MOST_TILES = 20
"""Nobody can use more pieces of a continuum."""
MOST_ANSWERS, LEAST_ANSWER = 5, 0.005

NO_GROUPS = "no groups stand apart"
"""The note on rows that must be divided all the same."""
TOO_MANY = "a fit of that many round clusters leaves some empty"
"""The note on rows that must be divided into more clusters than they show."""


class Weighed(NamedTuple):
    probability: float
    finding: Finding
    family: Family
    family_probability: float


class Judge:
    """No call depends on an earlier one. Where it lacks something, the verdict says so in its ``wants``."""

    def __init__(self, weights: Weights | None = None) -> None:
        self.weights = weights or shipped()
        self._path: tuple[object, list[float]] = None, []

    def __call__(self, candidates: Iterable[Trial], table_statistics: Diagnostics) -> Verdict:
        """``G`` must be among the candidates. If any were given, the others are only a baseline."""
        ranking = Ranking({trial.structure: trial for trial in candidates}, table_statistics)
        if given := [t for t in ranking.candidates.values() if t.usable and t.diagnostics.get("given")]:
            return self._of_given(
                ranking, ranking.pick([t for t in given if not ranking.objection(t)] or given)
            )
        if not table_statistics["complete"]:
            return Verdict(ranking.pick().structure)
        weighed = self.weighed(case := self.case(ranking))
        if self.wants_partitions(weighed[0], table_statistics):
            return Verdict(weighed[0].finding.structure, wants=PARTITIONS)
        # A rival that tiles good groups would otherwise have no clusters to be compared with.
        chance = max((x.family_probability for x in weighed if x.finding.partition is not None), default=0)
        is_hopeful = max(case.qualities.values(), default=0) >= STAND_APART or chance >= WORTH_A_FIT
        if is_hopeful and not any(s in ranking.candidates for s in PLAIN_CLUSTERINGS):
            return Verdict(weighed[0].finding.structure, wants=CLUSTERINGS)
        # The fit of G cannot fail, so something is always left.
        while (verdict := forms.fitted(ranking, weighed[0].family, weighed[0].finding)) is None:
            weighed = weighed[1:]
        first, *others = _distinct(weighed)
        confidence = self.calibrated(first.probability)
        share = (1 - confidence) / max(1 - first.probability, 1e-9)
        others = [replace(own, probability=min(own.probability * share, confidence)) for own in others]
        named = [
            own
            for at, own in enumerate(others[: MOST_ANSWERS - 1])
            if not at or own.probability >= LEAST_ANSWER
        ]
        return replace(
            verdict,
            answers=(replace(first, structure=verdict.pick, probability=confidence), *named),
            family_probability=1 - (1 - weighed[0].family_probability) * share,
            level=self.level(confidence),
        )

    def level(self, confidence: float) -> str:
        return (
            STRONG if confidence >= self.weights.strong else FAIR if confidence >= FAIR_CONFIDENCE else WEAK
        )

    def calibrated(self, probability: float) -> float:
        """The likeliest of many findings is not right just as often as it seems."""
        slope, intercept = self.weights.calibration
        return float(expit(slope * logit(np.clip(probability, 1e-3, 1 - 1e-3)) + intercept))

    def series_probability(self, table_statistics: Diagnostics) -> float:
        """That the order of the rows is time. It is measured only where nothing else tells."""
        order = table_statistics.get("order")
        return 1.0 if order is None else float(expit(self.weights.heads["order"]([order])[0]))

    def unordered(self, table_statistics: Diagnostics) -> set[str]:
        """The axes that hold no chain. This needs no candidate, so no such chain is ever fitted."""
        found = set() if table_statistics.get("columns_in_order", True) else {"column"}
        return found | ({"row"} if self.series_probability(table_statistics) < 0.5 else set())

    def qualities(self, partitions: Sequence[Diagnostics], table_statistics: Diagnostics) -> list[float]:
        expected = self.weights.heads["partition"](partition_inputs(partitions, table_statistics))
        return [float(own) for own in expected.clip(min=0)]

    def path_qualities(self, table_statistics: Diagnostics) -> list[float]:
        """Of the partitions on the model path, which one search shows it several times."""
        if (path := table_statistics.get("partitions")) is not self._path[0]:
            self._path = path, self.qualities(path, table_statistics) if path else []
        return self._path[1]

    def best_quality(self, table_statistics: Diagnostics) -> float:
        return max(self.path_qualities(table_statistics), default=0)

    def rules_out_groups(self, table_statistics: Diagnostics) -> bool:
        """Whether nothing on the model path calls for a fit of groups. One that failed tells nothing."""
        return bool(table_statistics["partitions"]) and self.best_quality(table_statistics) < SHOW_AT_ALL

    def rules_out_a_continuum(self, table_statistics: Diagnostics) -> bool:
        return self.best_quality(table_statistics) >= PLAIN

    def best_partitions(self, table_statistics: Diagnostics) -> dict[int, int]:
        """For each number of groups, which of those on the model path."""
        return best_by_count(table_statistics["partitions"], self.path_qualities(table_statistics))

    def case(self, ranking: Ranking, given: Trial | None = None) -> Case:
        table, path = ranking.table, self.path_qualities(ranking.table)
        found = [groups([given], given.structure, table, path)] if given else families(ranking, path)
        clusterings = [x for own in found if given or family(own.structure) == GROUPS for x in own.findings]
        qualities = {x: path[x.partition] for x in clusterings if x.partition is not None}
        if "partitions" in table:
            fitted = {x: clustering_of(x.trial) for x in clusterings if x.trial}
            qualities |= zip(fitted, self.qualities(list(fitted.values()), table), strict=True)
        return Case(ranking, found, qualities, self.series_probability(table))

    def weighed(self, case: Case) -> list[Weighed]:
        """Each finding with its probability, the best bet first. What they leave is for none of them."""
        chances = expit(self.weights.heads["family"](list(map(case.of_family, case.families))))
        # The true family is nearly always on offer, once the model path has added its groups.
        total = chances.sum() + (0 if "partitions" in case.ranking.table else max(1 - chances.sum(), 0))
        # Dynamics are no likelier than that the rows are a series at all.
        most = [case.series if "row" in ordered_axes(own.structure) else 1 for own in case.families]
        chances = np.minimum(chances / (total + NOT_ON_OFFER), most)
        found = [
            Weighed(float(chance * share), finding, own, float(chance))
            for chance, own, shares in zip(chances, case.families, self._of_sizes(case), strict=True)
            for share, finding in zip(shares, own.findings, strict=True)
        ]
        return sorted(found, key=lambda own: -own.probability - PARTIAL_CREDIT * own.family_probability)

    def _of_sizes(self, case: Case) -> Iterator[Array]:
        """For each family, the probability of each of its findings if it is the true one."""
        shown = [case.of_size(own, finding) for own in case.families for finding in own.findings]
        every = expit(self.weights.heads["size"](shown))
        for own in case.families:
            sizes = np.array([finding.size or 0 for finding in own.findings])
            chances, every = np.split(every, [len(sizes)])
            yield chances / max(sum(chances[sizes == size].max() for size in set(sizes)), 1)

    def wants_partitions(self, first: Weighed, table: Diagnostics) -> bool:
        if "partitions" in table or not table["tests_groups"]:
            return False
        # A search can miss groups altogether, so only the path can show that there are none.
        if (claims := family(first.family.structure)) in (NOISE, FACTORS):
            return True
        return first.probability < SURE_OF_GROUPS if claims == GROUPS else first.family_probability < SURE

    def _of_given(self, ranking: Ranking, given: Trial) -> Verdict:
        """Only its clusters of rows are left to choose."""
        table, asked = ranking.table, ranking.table["clusters_asked"]
        if not (table["tests_groups"] and forms.takes_shapes(given.structure)) or asked == 1:
            return Verdict(given.structure)
        if "partitions" not in table:
            return Verdict(given.structure, wants=PARTITIONS)
        case = self.case(ranking, given)
        (own,), filled = case.families, given.sizes.get(ROW_CLUSTERS, 0)
        merits = (
            [case.qualities[x] - SEEDED_LEAD * bool(x.trial) for x in own.findings]
            if asked
            else next(self._of_sizes(case)).tolist()
        )
        notes = (NO_GROUPS,) * (self.best_quality(table) < STAND_APART) + (TOO_MANY,) * (filled < asked)
        for _, finding in sorted(zip(merits, own.findings, strict=True), key=lambda pair: -pair[0]):
            most = asked or (MOST_TILES if NO_GROUPS in notes else table["rows"])
            if asked <= (finding.size or 0) <= most and (verdict := forms.fitted(ranking, own, finding)):
                return replace(verdict, notes=notes)
        return Verdict(given.structure, notes=notes)

    def main_factors(self, sizes: Mapping[str, int], table_statistics: Diagnostics) -> int:
        """No more than the pick has, if it has a rank. The eigenvalues must have been measured."""
        count = factors.main_count(table_statistics)
        return min(count, sizes.get("rank", count))

    def among_seeds(self, verdicts: Mapping[int, Verdict]) -> tuple[int, Verdict]:
        """The first seed that made the commonest pick, and its verdict with the probabilities of all."""
        votes = Counter(verdict.pick for verdict in verdicts.values())
        seed = max(verdicts, key=lambda seed: votes[verdicts[seed].pick])
        every = [answer for verdict in verdicts.values() for answer in verdict.answers]
        first, *others = (
            replace(
                own, probability=sum(x.probability for x in every if _key(x) == _key(own)) / len(verdicts)
            )
            for own in verdicts[seed].answers
        )
        answers = first, *sorted(others, key=lambda own: -own.probability)
        return seed, replace(verdicts[seed], answers=answers, level=self.level(first.probability))


def _key(answer: Answer) -> object:
    return family(answer.structure), main_size(answer.structure, answer.sizes)


def _distinct(weighed: Sequence[Weighed]) -> list[Answer]:
    found: dict[object, Answer] = {}
    for probability, finding, *_ in weighed:
        found.setdefault(_key(answer := Answer(finding.structure, finding.sizes, probability)), answer)
    first, *others = found.values()
    return [first, *sorted(others, key=lambda own: -own.probability)]
