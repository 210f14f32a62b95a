"""The English words that questionnaires commonly offer as answers, and their order on a scale."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache

_DEGREES = ["slightly", "mildly", "somewhat", "fairly", "moderately", "", "very", "strongly", "extremely"]
_MIDDLES = ["neutral", "neither", "undecided"]
_POLES = [
    ("disagree", "agree"),
    ("disapprove", "approve"),
    ("oppose", "support"),
    ("dissatisfied", "satisfied"),
    ("unlikely", "likely"),
    ("unimportant", "important"),
    ("inaccurate", "accurate"),
    ("unhappy", "happy"),
    ("difficult", "easy"),
]
_SCALES = [
    "never, almost never, rarely, seldom, occasionally, sometimes, often, frequently, usually, very often, "
    "almost always, always",
    "very poor, very bad, poor, bad, fair, average, good, very good, excellent",
    "none, very low, low, mild, medium, moderate, high, severe, very high, very severe",
    "not at all, a little, slightly, somewhat, moderately, quite a bit, a lot, very, very much, extremely",
]
# Answers to a question with a fixed choice, which leave no room for one more of their kind.
_CHOICES = [
    "yes no maybe",
    "y n",
    "true false",
    "t f",
    "male female",
    "m f",
    "on off",
    "pos neg",
    "pass fail",
]
_STAGES = {"i", "ii", "iii", "iv", "v", "vi"}
_NO_ANSWER = re.compile(
    r"(prefer|rather|choose|wish) not|not (applicable|sure|stated|answered|asked|known)|does ?n[o'’]?t apply"
    r"|(do ?n[o'’]?t|can ?n?[o'’]?t|unable to) (know|say|tell|answer|remember|recall|rate|judge|choose|want)"
    r"|no (answer|opinion|response|comment|idea|basis)|do ?n[o'’]?t wish|(refused?|declined?) to|^declined?$"
    r"|^[\W\d]*(refused?|refusal|skipped|unsure|unknown|missing|inapplicable|dk|dk/\w+|n/a)\W*$",
    re.IGNORECASE,
)


def true_answers(levels: Collection[str]) -> list[str]:
    """All but such as "Prefer not to say" and "Don't know". Beside "very sure", "not sure" is an answer."""
    last_words = {level: level.casefold().rpartition(" ")[2] for level in levels}
    in_use = {word for level, word in last_words.items() if not _NO_ANSWER.search(level)}
    return [level for level, word in last_words.items() if word in in_use]


def is_closed_set(words: Collection[str]) -> bool:
    """Whether all are answers of one scale or of one fixed choice, such as yes and no."""
    answers = {word.casefold() for word in true_answers(words)}
    fits_a_choice = any(answers <= set(choice.split()) for choice in _CHOICES) or answers <= _STAGES
    return fits_a_choice or in_scale_order(list(answers)) is not None


def in_scale_order(levels: list[str]) -> list[str] | None:
    """From the lowest, if all belong to one scale. Spaces and marks do not count, as in "stronglyagree"."""
    for places in _places_on_scales():
        if all(_letters(level) in places for level in levels):
            return sorted(levels, key=lambda level: places[_letters(level)])
    return None


@cache
def _places_on_scales() -> list[dict[str, int]]:
    scales = [scale.split(", ") for scale in _SCALES] + [
        [
            *(degree + low for degree in reversed(_DEGREES)),
            *_MIDDLES,
            f"neither {high} nor {low}",
            f"neither {low} nor {high}",
            *(degree + high for degree in _DEGREES),
        ]
        for low, high in _POLES
    ]
    return [{_letters(word): place for place, word in enumerate(scale)} for scale in scales]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
