"""The matrix grammar as a domain for ``ngsi.search``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ngsi.matrix.arrays import Array
from ngsi.matrix.guider import MatrixGuider, StatisticsGuider, advise
from ngsi.matrix.productions import CLASSES, RULES, Move, chain_axes, is_redundant, moves, open_leaves
from ngsi.matrix.structure import B, G, Leaf, M, Path, Product, Structure, has_factors, is_chain
from ngsi.matrix.tasks import NUMERICAL_FAILURES, Problem
from ngsi.matrix.trials import HOPELESS, Trial, Trials
from ngsi.search import Domain, Option, Step

EXHAUSTIVE_BEAM = 3
LOW_RANK = RULES[0]
COLUMN_GROUPS = (Product(G, M.T), Product(G, B.T))
FEATURES = (Product(B, G), Product(G, B.T))
CHAINS = [index for index, rule in enumerate(CLASSES) if chain_axes(rule)]

LIKELY, POSSIBLE = 0.15, 0.02
"""Moves this probable are tried first; then, only if none of them helps, those that are merely possible."""

POSSIBLE_FEATURES = 0.08
"""Binary features take several times as long to fit as other moves, so they must be likelier."""


def advice(
    problem: Problem, structure: Structure, index: int, guider: MatrixGuider, chains: set[str]
) -> dict[Path, Array]:
    """The guider's probabilities for each open leaf of a structure, from its fit to a fold."""
    try:
        with np.errstate(all="ignore"):
            components = problem.engine(index)[0].fit(structure).components(structure)
        found = advise(guider, structure, components, chains)
        # A sorted table looks like a chain, which hides whatever else it holds. So look again, shuffled.
        ordered = {path: components[path] for path, own in found.items() if own[CHAINS].sum() > 0.3}
        for path, shuffled in advise(guider, structure, ordered, ()).items():
            found[path] = np.maximum(found[path], 0.5 * shuffled)
    except NUMERICAL_FAILURES:
        return {}
    if structure != G and not isinstance(guider, StatisticsGuider):
        # Other guiders have never seen a fitted factor, so nothing they say of one rules a move out.
        return {path: np.maximum(own, POSSIBLE) for path, own in found.items()}
    return found


class MatrixDomain(Domain[Trial, Move]):
    def __init__(
        self, trials: Trials, guider: MatrixGuider | None, depth: int, beam: int | None, chains: set[str]
    ) -> None:
        self.trials, self.guider, self.depth, self.beam, self.chains = trials, guider, depth, beam, chains
        self._picked = trials.root

    def moves(self, state: Trial) -> list[Move]:
        return [
            move
            for move in moves(state.structure)
            if move.result.depth <= self.depth and chain_axes(move.result) <= self.chains
        ]

    def key(self, state: Trial, move: Move) -> Structure:
        return move.result

    def guide(self, states: Sequence[Trial], options: Sequence[Sequence[Move]]) -> list[list[float]]:
        growing = [(state.structure, 0) for state in states if state.structure.depth < self.depth]
        known = dict(self.trials.workers.map(advice, growing, self.guider, self.chains))
        return [
            [self._probability(state, move, known.get((state.structure, 0), {})) for move in own]
            for state, own in zip(states, options, strict=True)
        ]

    def _probability(self, state: Trial, move: Move, known: dict[Path, Array]) -> float:
        old = state.structure.at(move.path)
        if old == G:
            if is_redundant(move.result) or move.path not in known or self._lost_before(state, move):
                return 0.0
            return float(known[move.path][CLASSES.index(move.node)])
        # The guider sees only G leaves. Shedding a nested mixture's noise is always worth one fit.
        return LIKELY if isinstance(move.node, Leaf) and not isinstance(old, Leaf) else 0.0

    def _lost_before(self, state: Trial, move: Move) -> bool:
        """Whether the move clearly harmed the parent, which has the same ``G`` in the same place."""
        parent = state.parent
        if parent is None or move.path not in open_leaves(parent.structure):
            return False
        earlier = self.trials.all.get(parent.structure.replace(move.path, move.node))
        return earlier is not None and earlier.usable and self.trials.gain(parent, earlier).exceeds(HOPELESS)

    def rounds(self, state: Trial, options: Sequence[Option[Move]]) -> Iterable[Sequence[Option[Move]]]:
        if self.guider is None:
            return [options]
        likely = [option for option in options if (option.probability or 0) >= LIKELY]
        possible = [option for option in options if POSSIBLE <= (option.probability or 0) < LIKELY]
        # Low rank is quick to fit and leads to most else, so it needs less of the guider's trust.
        if state is self.trials.root:
            safe = [option for option in options if option.move.node == LOW_RANK]
            # Groups on both axes are reached from either side, so of a mirrored pair the rows go first.
            nodes = [option.move.node for option in likely]
            mirrored = [o for o in likely if o.move.node in COLUMN_GROUPS and o.move.node.T in nodes]
            first = [option for option in likely if option not in mirrored]
            # Wherever order shows, the plain chain may win, or grow into the winner.
            safe += [option for option in possible if chain_axes(option.move.node)]
            return [first + safe, mirrored + possible, options[len(likely) + len(possible) :][:2]]
        likely += [option for option in possible if option.move.node == LOW_RANK]
        if isinstance(self.guider, StatisticsGuider):
            possible = [
                o
                for o in possible
                if o.move.node not in FEATURES or (o.probability or 0) >= POSSIBLE_FEATURES
            ][:2]
        if state is self._picked or self.beam is not None:
            return [likely, possible]
        # A runner-up waits until the pick has stalled.
        return [[], likely]

    def apply(self, pairs: Sequence[tuple[Trial, Move]]) -> list[Trial | None]:
        trials = [Trial(move.result, parent, parent.level + 1) for parent, move in pairs]
        self.trials.run(trials)
        return [trial if trial.usable else None for trial in trials]

    def improved(self, beam: Sequence[Trial], steps: Sequence[Step[Trial, Move]]) -> bool:
        for step in steps:
            if step.probability is not None:
                self.trials.all[step.move.result].probability = step.probability
        return self.trials.pick() is not self._picked

    def select(self, beam: Sequence[Trial], steps: Sequence[Step[Trial, Move]]) -> list[Trial]:
        self._picked = picked = self.trials.pick()
        fresh = [step.state for step in steps if step.state is not None and not step.state.weakness]
        ranked = [picked, *(trial for trial in self.trials.ranked(fresh) if trial is not picked)]
        if self.guider is None or self.beam is not None:
            return ranked[: self.beam or EXHAUSTIVE_BEAM]
        waiting = [trial for trial in (*beam[1:], *ranked[1:]) if trial is not picked]
        promising = self.trials.ranked([trial for trial in waiting if self._promising(trial, picked)])
        return [picked, *promising][:EXHAUSTIVE_BEAM]

    def _promising(self, trial: Trial, picked: Trial) -> bool:
        """Whether a runner-up may yet overtake the pick once it has grown."""
        assert trial.parent is not None
        if not self.trials.beats(trial, trial.parent):
            return False
        root = self.trials.root
        explained = self.trials.gain(trial, root).value / self.trials.gain(picked, root).value
        if not self.trials.beats(picked, trial) or explained > 0.93:
            return True
        if is_chain(trial.structure) and has_factors(picked.structure):
            # Factors that drift and a chain of factors look alike, but each grows only from its own root.
            return explained > 0.6
        believed = trial.probability >= LIKELY or (
            trial.structure == LOW_RANK and bool(chain_axes(picked.structure))
        )
        return believed and trial.structure.depth >= picked.structure.depth and explained > 0.6
