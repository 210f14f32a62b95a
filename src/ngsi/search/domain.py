"""What a domain and a guider supply to the search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

State = TypeVar("State")
Move = TypeVar("Move")

Guider: TypeAlias = Callable[[Sequence[State], Sequence[Sequence[Move]]], Iterable[Iterable[float]]]
"""Takes a level's states and the moves of each; gives a probability for each move of each state."""


@dataclass(slots=True)
class Option(Generic[Move]):
    """A move that has not been tried. `probability` is None when there is no guider."""

    move: Move
    probability: float | None


@dataclass(slots=True)
class Step(Generic[State, Move]):
    """A move that was tried. Levels count from 1, and `state` is None if the move failed."""

    parent: State
    move: Move
    probability: float | None
    level: int
    state: State | None


class Domain(ABC, Generic[State, Move]):
    """A space to search. Only `moves`, `apply` and `select` must be written."""

    @abstractmethod
    def moves(self, state: State) -> Sequence[Move]:
        """Every move from a state."""

    @abstractmethod
    def apply(self, pairs: Sequence[tuple[State, Move]]) -> Iterable[State | None]:
        """The state that each pair leads to, or None where it fails. The pairs may run in parallel."""

    @abstractmethod
    def select(self, beam: Sequence[State], steps: Sequence[Step[State, Move]]) -> Sequence[State]:
        """The states to expand next, best first, after a level that improved. None left ends the search.

        A state that is selected again goes on with its untried moves: that is how to backtrack.
        """

    def key(self, state: State, move: Move) -> Hashable:
        """Names the result of a move before it is made. No key is tried twice."""
        return state, move

    def rounds(self, state: State, options: Sequence[Option[Move]]) -> Iterable[Sequence[Option[Move]]]:
        """Group a state's untried options, which come likeliest first, into rounds.

        A later round is tried only while the level has not improved. Options left out are not tried.
        By default a guider's options go one at a time, and with no guider they all go at once.
        """
        if options and options[0].probability is None:
            return [options]
        return ([option] for option in options)

    def improved(self, beam: Sequence[State], steps: Sequence[Step[State, Move]]) -> bool:
        """Whether the level's steps so far, of which there may be none, are reason to go on."""
        return any(step.state is not None for step in steps)
