"""The matrix grammar as a domain for ``ngsi.search``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES
from ngsi.matrix.fit.in_the_mean import first_spectrum
from ngsi.matrix.grammar.structure import G, Leaf, Path, Structure, head
from ngsi.matrix.guide.guider import Advice, MatrixGuider, advise
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.ranking import ranked
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.rules.grouping import CLUSTERS, FEATURES, leaves_rows_whole
from ngsi.matrix.rules.moves import Move, is_redundant, moves, open_leaves, unrefined
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, by_column, has_factors, ordered_axes, root_rule
from ngsi.matrix.select.tasks import Problem
from ngsi.matrix.select.trials import Trials
from ngsi.matrix.select.workers import Task
from ngsi.search import Domain, Option, Step


def advice(
    problem: Problem, structure: Structure, index: int, guider: MatrixGuider, ordered: set[str]
) -> dict[Path, Advice]:
    """The guider's probabilities for each open leaf of a structure, from its fit to a fold."""
    try:
        with np.errstate(all="ignore"):
            components = problem.engine(index)[0].fit(structure).components(structure)
        if has_factors(structure):
            # A factor's prior is judged by new lines of its own axis, and a short axis has none.
            components = {path: own for path, own in components.items() if problem.folds.held_out[path[0]]}
        found = advise(guider, structure, components, ordered)
        # A sorted table looks like a chain, which hides whatever else it holds. So look again, shuffled.
        sorted_ones = {
            path: components[path]
            for path, own in found.items()
            if sum(own[form] for form in own if ordered_axes(form)) > policy.SEEMS_ORDERED
        }
        for path, shuffled in advise(guider, structure, sorted_ones, ()).items():
            found[path] = {form: max(found[path][form], 0.5 * shuffled[form]) for form in shuffled}
    except NUMERICAL_FAILURES:
        return {}
    return found if guider.reads_fits else {path: _doubted(own, path) for path, own in found.items()}


def _doubted(own: Advice, path: Path) -> Advice:
    """The advice of a guider that has seen only whole matrices, and was never corrected by a fit."""
    if path:
        return {form: max(chance, policy.POSSIBLE) for form, chance in own.items()}
    # Features can spell any clusters, and fit them almost as well, so no score would call for the clusters.
    pairs = (CLUSTERS, FEATURES), (CLUSTERS.T, FEATURES.T)
    return own | {plain: max(own[plain], own[spelt]) for plain, spelt in pairs}


class MatrixDomain(Domain[Trial, Move]):
    def __init__(
        self,
        trials: Trials,
        guider: MatrixGuider | None,
        depth: int,
        beam: int | None,
        ordered: set[str],
        judge: Judge | None = None,
    ) -> None:
        """Where the guider is in doubt, a ``judge`` may spare a fit by what it sees on the model path."""
        self.trials, self.guider, self.depth, self.beam, self.ordered = trials, guider, depth, beam, ordered
        self.judge, self._picked = judge, trials.pick()
        self._believed: set[Structure] = set()
        self._advice: dict[Task, dict[Path, Advice]] = {}

    def moves(self, state: Trial) -> list[Move]:
        return [
            move
            for move in moves(state.structure)
            if move.result.depth <= self.depth
            and not root_rule(move.result)
            and ordered_axes(move.result) <= self.ordered
            and (self.trials.problem.folds.block.shape[1] > 1 or _suits_one_column(move.result))
        ]

    def key(self, state: Trial, move: Move) -> Structure:
        return move.result

    def guide(self, states: Sequence[Trial], options: Sequence[Sequence[Move]]) -> list[list[float]]:
        known, growing = self._advice, [(x.structure, 0) for x in states if x.structure.depth < self.depth]
        # A runner-up may wait for several levels.
        fresh = [task for task in growing if task not in known]
        known.update(self.trials.workers.map(advice, fresh, self.guider, self.ordered))
        return [
            [self._probability(state, move, known.get((state.structure, 0), {})) for move in own]
            for state, own in zip(states, options, strict=True)
        ]

    def standing_alone(self) -> list[Trial]:
        """Nothing grows from these, so they wait until the search has ended. Leading, they would end it."""
        root, chances = self.trials.root, self._advice.get((G, 0), {}).get((), {})
        if self.trials.problem.folds.block.shape[1] == 1:
            return []
        return [
            Trial(form, root, 1, chances.get(form, float("nan")))
            for form, rule in PRODUCTIONS.items()
            if rule.stands_alone and (self.guider is None or self._deserves_a_fit(form, chances.get(form, 0)))
        ]

    def _deserves_a_fit(self, form: Structure, chance: float) -> bool:
        if (rule := root_rule(form)) is None or not rule.least_probability <= chance < policy.BEYOND_A_LOOK:
            return chance >= PRODUCTIONS[form].least_probability
        with np.errstate(all="ignore"), suppress(*NUMERICAL_FAILURES):
            if not rule.is_plausible(first_spectrum(self.trials.engine, rule), chance):
                return False
        judge = self._judge_of(form)
        return not (judge and judge.rules_out_a_continuum(self.trials.with_partitions()))

    def _judge_of(self, form: Structure) -> Judge | None:
        """None for a rule that the guider does not know. What the path shows of its tables is unknown too."""
        return self.judge if self.guider and str(form) in self.guider.classes else None

    def _probability(self, state: Trial, move: Move, known: dict[Path, Advice]) -> float:
        old, held_out = state.structure.at(move.path), self.trials.problem.folds.held_out
        if not move.path and old != G:
            hopeful = state is self._picked and all(held_out)
            return policy.LIKELY * (hopeful and not self._is_loose(state, int(by_column(move.node))))
        if old == G:
            if is_redundant(move.result) or move.path not in known or self._lost_before(state, move):
                return 0.0
            if self._is_needless(state, move, known[move.path][move.node]):
                return 0.0
            # A refinement keeps its parent's whole fit, so it costs next to nothing.
            is_cheap = _leads_on(move.node) and unrefined(move.result) is not None
            return max(known[move.path][move.node], policy.POSSIBLE * is_cheap)
        # The guider sees only G leaves. Shedding inner noise is worth a fit, unless the pick has grown on.
        sheds = isinstance(move.node, Leaf) and not isinstance(old, Leaf)
        if not sheds or state.structure.depth < self._picked.structure.depth:
            return 0.0
        return policy.LIKELY * (not (all(held_out) and self._is_loose(state, move.path[0])))

    def _is_needless(self, state: Trial, move: Move, chance: float) -> bool:
        """Whether it would divide rows among which the model path shows no groups.

        In a wide table the path can miss faint ones, so there it spares only long shots inside factors that
        cannot drift. The Judge will want the path for those anyway.
        """
        judge = self._judge_of(move.node)
        if not (judge and leaves_rows_whole(state.structure)) or leaves_rows_whole(move.result):
            return False
        is_wide = self.trials.problem.folds.held_out[1]
        is_static = state.structure == LOW_RANK and "row" not in self.ordered
        sure = policy.LIKELY * is_static if is_wide else policy.BEYOND_THE_PATH
        return policy.POSSIBLE <= chance < sure and judge.rules_out_groups(self.trials.with_partitions())

    def _is_loose(self, state: Trial, side: int) -> bool:
        model = self.trials.engine.fit(state.structure)
        return isinstance(model, Factorisation) and model.looseness(side) > policy.LOOSE

    def _lost_before(self, state: Trial, move: Move) -> bool:
        """Whether the move clearly harmed the parent, which has the same ``G`` in the same place."""
        parent = state.parent
        if parent is None or move.path not in open_leaves(parent.structure):
            return False
        earlier = self.trials.all.get(parent.structure.replace(move.path, move.node))
        return earlier is not None and earlier.usable and parent.gain_over(earlier).exceeds(policy.HOPELESS)

    def rounds(self, state: Trial, options: Sequence[Option[Move]]) -> Iterable[Sequence[Option[Move]]]:
        if self.guider is None:
            return [options]
        self._believed |= {option.move.result for option in options if (option.probability or 0) > 0.5}
        likely = [option for option in options if (option.probability or 0) >= policy.LIKELY]
        possible = [
            option for option in options if policy.POSSIBLE <= (option.probability or 0) < policy.LIKELY
        ]
        if state is self.trials.root:
            safe = [option for option in options if _leads_on(option.move.node)]
            # Groups on both axes are reached from either side, so of a mirrored pair the rows go first.
            nodes = [option.move.node for option in likely]
            mirrored = [
                o
                for o in likely
                if has_factors(o.move.node) and by_column(o.move.node) and o.move.node.T in nodes
            ]
            first = [option for option in likely if option not in mirrored]
            # Wherever order shows, the plain chain may win, or grow into the winner.
            safe += [option for option in possible if ordered_axes(option.move.node)]
            return [first + safe, mirrored + possible, options[len(likely) + len(possible) :][:2]]
        likely += [option for option in possible if _leads_on(option.move.node)]
        if self.guider.reads_fits:
            is_small = sum(self.trials.problem.folds.block.shape) <= policy.TOO_SMALL_FOR_LONG_SHOTS
            possible = [
                o
                for o in possible
                if (o.probability or 0) >= PRODUCTIONS[head(o.move.node)].least_probability
            ][: 0 if is_small else 2]
        if self.beam is not None:
            return [likely, possible]
        # A runner-up waits until the pick's likely moves have failed, but not for its long shots.
        if state is self._picked:
            return [likely, [], possible]
        if state.is_dropped and has_factors(state.structure):
            # One that has clearly lost grows only where the guider is convinced.
            likely = [option for option in likely if option.move.result in self._believed]
        return [[], likely]

    def apply(self, pairs: Sequence[tuple[Trial, Move]]) -> list[Trial | None]:
        trials = [Trial(move.result, parent, parent.level + 1) for parent, move in pairs]
        if ahead := self.trials.workers.ahead:
            believed = [move.result for _, move in pairs if move.result in self._believed]
            ahead.expect(believed, self.trials.pick().structure)
        self.trials.run(trials, growing=True)
        return [trial if trial.usable else None for trial in trials]

    def improved(self, beam: Sequence[Trial], steps: Sequence[Step[Trial, Move]]) -> bool:
        for step in steps:
            if step.probability is not None:
                self.trials.all[step.move.result].probability = step.probability
        return self.trials.pick() is not self._picked

    def select(self, beam: Sequence[Trial], steps: Sequence[Step[Trial, Move]]) -> list[Trial]:
        self._picked = picked = self.trials.pick()
        fresh = [step.state for step in steps if step.state and not self.trials.ranking.objection(step.state)]
        best = [picked, *(trial for trial in ranked(fresh) if trial is not picked)]
        if self.guider is None or self.beam is not None:
            return best[: self.beam or policy.BEAM]
        waiting = [trial for trial in (*beam[1:], *best[1:]) if trial is not picked]
        promising = ranked([trial for trial in waiting if self._promising(trial, picked)])
        # The pick's siblings outscore a root chain that has not grown yet, and would crowd it out.
        promising.sort(key=lambda trial: not _is_alternative_chain(trial, picked))
        return [picked, *promising][: policy.BEAM]

    def _promising(self, trial: Trial, picked: Trial) -> bool:
        """Whether a runner-up may yet overtake the pick once it has grown."""
        assert trial.parent is not None
        if not self.trials.ranking.beats(trial, trial.parent):
            return False
        root = self.trials.root
        explained = trial.gain_over(root).value / picked.gain_over(root).value
        if not self.trials.ranking.beats(picked, trial) or explained > policy.CLOSE_SECOND:
            return True
        if _is_alternative_chain(trial, picked):
            return explained > policy.BELIEVED_SECOND
        believed = trial.probability >= policy.LIKELY or (
            _leads_on(trial.structure) and bool(ordered_axes(picked.structure))
        )
        return (
            believed
            and trial.structure.depth >= picked.structure.depth
            and explained > policy.BELIEVED_SECOND
        )


def _suits_one_column(structure: Structure) -> bool:
    """With no other column to go by, all that can be found is how each row follows the last."""
    return structure.depth == 1 and ordered_axes(structure) == {"row"}


def _leads_on(node: Structure) -> bool:
    return node in PRODUCTIONS and PRODUCTIONS[node].leads_on


def _is_alternative_chain(trial: Trial, picked: Trial) -> bool:
    """Factors that drift and a chain of factors look alike, but each grows only from its own root."""
    return bool(ordered_axes(head(trial.structure))) and has_factors(picked.structure)
