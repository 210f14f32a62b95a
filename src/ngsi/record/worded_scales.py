"""The order of the English words that questionnaires commonly use for a scale."""

from __future__ import annotations

import re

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


def in_scale_order(levels: list[str]) -> list[str] | None:
    """From the lowest, if all belong to one scale. Spaces and marks do not count, as in "stronglyagree"."""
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
    for scale in scales:
        places = {_letters(word): place for place, word in enumerate(scale)}
        if all(_letters(level) in places for level in levels):
            return sorted(levels, key=lambda level: places[_letters(level)])
    return None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)
