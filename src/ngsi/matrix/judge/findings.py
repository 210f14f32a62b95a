"""The distinct answers that a search offers. Each is a family of structures, at one main size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.judge.ranking import Ranking, ranked
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.rules.grouping import CLUSTERED_FACTORS, CLUSTERS
from ngsi.matrix.rules.names import Claims, family, main_size, main_size_name
from ngsi.matrix.rules.registry import LOW_RANK

MOST_COUNTS = 4
"""The numbers of groups on the model path that are weighed."""
SAME_GROUPS = 0.9
"""The adjusted Rand index from which two partitions are one answer."""

NOISE, FACTORS, GROUPS = family(G), family(LOW_RANK), family(CLUSTERS)


@dataclass(frozen=True, eq=False)
class Finding:
    structure: Structure
    size: int | None
    trial: Trial | None
    """The fit behind it, unless it is a partition on the model path."""
    partition: int | None = None

    @property
    def sizes(self) -> dict[str, int]:
        name = main_size_name(self.structure)
        return (self.trial.sizes if self.trial else {}) | ({name: self.size} if name and self.size else {})


@dataclass(frozen=True, eq=False)
class Family:
    """Its forms are different ways to fit the same claims, so among them the held-out score decides."""

    forms: Sequence[Trial]
    """The simplest that none beats comes first. There are none if only the model path offers it."""
    findings: Sequence[Finding]

    @property
    def structure(self) -> Structure:
        return (self.forms or self.findings)[0].structure


def contenders(ranking: Ranking) -> dict[Claims, list[Trial]]:
    """The forms of each family that could be picked.

    Factors stay even where their start saw none, since weak ones are for the Judge to weigh.
    """
    found: dict[Claims, list[Trial]] = defaultdict(list)
    for trial in ranking.candidates.values():
        if trial.usable and (trial.structure == LOW_RANK or not ranking.objection(trial)):
            found[family(trial.structure)].append(trial)
    for claims, trials in found.items():
        finished = list(filter(ranking.is_finished, trials))
        first = ranking.pick(finished) if finished else ranked(trials)[0]
        found[claims] = [first, *(trial for trial in finished if trial is not first and claims == GROUPS)]
    return _earned(found, ranking) if ranking.table.get("expands_blindly") else dict(found)


def _earned(found: dict[Claims, list[Trial]], ranking: Ranking) -> dict[Claims, list[Trial]]:
    """Without the families that add a claim to another, and do not clearly beat it.

    The Judge has learnt from searches in which a further claim is on offer only where a guider saw a sign of
    it in the fit. Where all are on offer, one would win by chance.
    """
    return {
        claims: forms
        for claims, forms in found.items()
        if all(ranking.beats(forms[0], found[fewer][0]) for fewer in found if NOISE < fewer < claims)
    }


def finalists(ranking: Ranking) -> list[Trial]:
    """Those of which the Judge needs diagnostics."""
    return [trial for forms in contenders(ranking).values() for trial in forms]


def families(ranking: Ranking, qualities: Sequence[float]) -> list[Family]:
    """``qualities`` are those of the partitions on the model path, if it has been measured."""
    table, forms = ranking.table, contenders(ranking)
    found = [
        Family(own, _ranks(own[0], table) if claims == FACTORS else [as_fitted(own[0])])
        for claims, own in forms.items()
        if claims != GROUPS
    ]
    clusterings = groups(forms.get(GROUPS, []), shaped_form(table), table, qualities)
    return [*found, clusterings] if clusterings.findings else found


def as_fitted(trial: Trial) -> Finding:
    return Finding(trial.structure, main_size(trial.structure, trial.sizes), trial)


def _ranks(trial: Trial, table: Diagnostics) -> list[Finding]:
    own = as_fitted(trial)
    if trial.structure != LOW_RANK or not own.size:
        return [own]
    most = min(table["rows"] - 2, table["columns"] - 1)
    return [own, *(Finding(LOW_RANK, n, trial) for n in (own.size - 1, own.size + 1) if 1 <= n <= most)]


def groups(
    forms: Sequence[Trial], shaped: Structure, table: Diagnostics, qualities: Sequence[float]
) -> Family:
    """The round clusters of each form, and the best partition for each of the likeliest counts."""
    best = best_by_count(table.get("partitions", ()), qualities)
    counts = [table["clusters_asked"]] if table["clusters_asked"] else list(best)[:MOST_COUNTS]
    own = [finding for finding in map(as_fitted, forms) if (finding.size or 0) > 1]
    return Family(forms, [*own, *(Finding(shaped, n, None, best[n]) for n in counts if n in best)])


def best_by_count(partitions: Iterable[Diagnostics], qualities: Sequence[float]) -> dict[int, int]:
    """The best of all comes first."""
    counts, best = [int(own["count"]) for own in partitions], dict[int, int]()
    for at in sorted(range(len(counts)), key=lambda at: -qualities[at]):
        best.setdefault(counts[at], at)
    return best


def shaped_form(table: Diagnostics) -> Structure:
    """In a wide table, shapes are those of the factors. Those are reported too, if they are many."""
    is_wide = table["columns"] > MOST_DIMENSIONS and table["depth"] > 1
    return CLUSTERED_FACTORS if is_wide else CLUSTERS


def agreement(trial: Trial, partition: int) -> float:
    """Of its round clusters with a partition on the model path; 0 if they differ in number."""
    agreements = trial.diagnostics.get("among_partitions", {}).get("agreements")
    return float(agreements[partition]) if agreements else 0.0
