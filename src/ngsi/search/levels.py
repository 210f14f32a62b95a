"""The paper's Algorithm 1, unrolled into a loop over levels so that nothing recurses."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from numbers import Integral
from typing import Generic

from ngsi.errors import InputError
from ngsi.search.domain import Domain, Guider, Move, Option, State, Step


@dataclass(frozen=True)
class Trace(Generic[State, Move]):
    """Every step in the order tried, and the last beam. `complete` is False if `should_stop` cut it short."""

    steps: list[Step[State, Move]]
    beam: list[State]
    complete: bool


def search(
    domain: Domain[State, Move],
    starts: Iterable[State],
    *,
    guider: Guider[State, Move] | None = None,
    width: int | None = None,
    max_levels: int | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> Trace[State, Move]:
    """Expand `starts` level by level, until a level does not improve or nothing is selected.

    Args:
        guider: orders the moves. None gives exhaustive search.
        width: the most states kept at a level: 1 is greedy, and None keeps all that the domain selects.
        max_levels: the most levels to expand.
        should_stop: asked before each round of moves; True ends the search with what it has.
    """
    _check_limit("width", width, least=1)
    _check_limit("max_levels", max_levels, least=0)
    beam = list(starts)
    history: list[Step[State, Move]] = []
    tried: set[Hashable] = set()
    level = 0
    while beam and (max_levels is None or level < max_levels):
        level += 1
        steps: list[Step[State, Move]] = []
        for picks in _rounds(domain, beam, guider, tried):
            if should_stop is not None and should_stop():
                return Trace(history, beam, complete=False)
            results = list(domain.apply([(state, option.move) for state, option in picks])) if picks else []
            if len(results) != len(picks):
                raise InputError(
                    f"apply gave {len(results)} results for {len(picks)} pairs. A failed move needs None"
                )
            for (state, option), result in zip(picks, results, strict=True):
                step = Step(state, option.move, option.probability, level, result)
                steps.append(step)
                history.append(step)
            if domain.improved(beam, steps):
                break
        else:
            break
        beam = list(domain.select(beam, steps))[:width]
    return Trace(history, beam, complete=True)


def _check_limit(name: str, value: object, *, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be None or a whole number, at least {least}, not {value!r}")


def _rounds(
    domain: Domain[State, Move],
    beam: Sequence[State],
    guider: Guider[State, Move] | None,
    tried: set[Hashable],
) -> Iterator[list[tuple[State, Option[Move]]]]:
    """The whole beam's picks, a round at a time, added to `tried` as they go. Gives at least one round."""
    moves = [domain.moves(state) for state in beam]
    if guider is None:
        ranked = [[Option(move, None) for move in own] for own in moves]
    else:
        answers = list(guider(beam, moves))
        if len(answers) != len(beam):
            raise InputError(
                f"the guider gave {len(answers)} lists of probabilities for {len(beam)} state(s)"
            )
        ranked = list(map(_likeliest_first, moves, answers))
    plans = [
        domain.rounds(state, [option for option in options if domain.key(state, option.move) not in tried])
        for state, options in zip(beam, ranked, strict=True)
    ]
    started = False
    for groups in zip_longest(*plans, fillvalue=()):
        picks = []
        for state, group in zip(beam, groups, strict=True):
            for option in group:
                key = domain.key(state, option.move)
                if key not in tried:
                    tried.add(key)
                    picks.append((state, option))
        if picks:
            started = True
            yield picks
    if not started:
        # A domain that backtracks must get to see that these states are exhausted.
        yield []


def _likeliest_first(moves: Sequence[Move], probabilities: Iterable[float]) -> list[Option[Move]]:
    chances = list(map(float, probabilities))
    if len(chances) != len(moves):
        raise InputError(f"the guider gave {len(chances)} probabilities for {len(moves)} moves")
    options = list(map(Option, moves, chances))
    if len(options) > 1:
        options.sort(key=lambda option: option.probability or 0.0, reverse=True)
    return options
