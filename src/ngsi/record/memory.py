"""Answers that are worked out on request, and kept for as long as their record lives."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from ngsi.matrix.algebra.stacks import one_thread
from ngsi.record.record import Record

Question = TypeVar("Question", bound=Callable[..., Any])


def remembered(question: Question) -> Question:
    """For a function of a record and positional arguments. Its answer must not refer to the record."""
    answers: WeakKeyDictionary[Record, dict[tuple[Hashable, ...], Any]] = WeakKeyDictionary()

    @wraps(question)
    def ask(record: Record, *arguments: Hashable) -> Any:
        known = answers.setdefault(record, {})
        if arguments not in known:
            with one_thread(), np.errstate(all="ignore"):
                known[arguments] = question(record, *arguments)
        return known[arguments]

    return cast(Question, ask)
