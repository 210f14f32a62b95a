"""``G → DG+G``: a row is a blend of a few profiles, in shares that sum to 1. A draw fills a simplex."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.spectrum import noise_edge
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.dirichlet import Dirichlet, on_the_simplex
from ngsi.matrix.rules.base import Growing, Trait, several
from ngsi.matrix.rules.root import Exhibit, Highlight, Plot, RootRule, Shown
from ngsi.matrix.starts.corners import find_clear_corners, find_corners, may_fill_a_simplex
from ngsi.matrix.starts.spectrum import Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PARTS = 16
"""Unless the user asks for more."""
USUAL_PARTS = 5
"""A fit's cost grows with the square of their number, and so does the probability that it must have."""
CLEAR, ALIKE = 1.8, 0.5
"""A direction that is not so far above what noise reaches counts only if it has this share of the strength of
one that is. Parts that are all faint are still alike, and rare counts give a few weak directions."""
CONCENTRATION = 0.3
PURE = 0.8
MOST_STACKED, MOST_NAMED, MOST_LEADING, PUREST = 400, 30, 24, 5


class PartsRule(RootRule):
    name, symbol, claims = "parts", "D", 2
    part, profiles_name, noun, least_size = "shares", "part_profiles", "part", 2
    mixes_in_the_mean, least_probability = True, 2.5 * policy.POSSIBLE
    common_names = (("parts", "parts", "DG+G"),)

    def size_name(self, axis: str) -> str:
        return self.name

    def blank(self, size: int) -> Prior:
        return Dirichlet(np.full(size, CONCENTRATION))

    def is_plausible(self, spectrum: Spectrum, probability: float) -> bool:
        points, weights = _leading_points(spectrum)
        cost = ((points.shape[1] + 1) / USUAL_PARTS) ** 2
        return probability >= cost * self.least_probability and may_fill_a_simplex(points, weights)

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        size = growing.size_of(self)
        return (find_corners if size else find_clear_corners)(*_leading_points(spectrum, size))

    def notes(self, size: int) -> list[str]:
        capped = (
            f"A fit chooses at most {MOST_PARTS} parts, and this table may hold more. "
            "To ask for k of them, pass sizes=k (--size k)."
        )
        return [capped] * (size == MOST_PARTS)

    def coordinates(self, codes: Array) -> Array:
        return on_the_simplex(codes)

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        return f"each row is a blend of {several(sizes.get(self.name), self.noun)}, in shares that sum to 1"

    def exhibit(self, shown: Shown) -> Exhibit:
        shares, effects = shown.coordinates, shown.effects
        # A part is known by what it has more of than the others, unless it only lacks things.
        apart = effects - (effects.sum(axis=0) - effects) / (len(effects) - 1)
        leading = np.where(apart.max(axis=1, keepdims=True) > 0, apart.clip(0), apart)
        cards = [
            Highlight(
                f"Part {part}",
                f"{own.mean():.0%} of the average row",
                leading[part],
                {"Purest rows": shown.names("row", np.argsort(-own, kind="stable")[:PUREST])},
                shown.colour(part),
            )
            for part, own in enumerate(shares.T)
        ]
        pure = np.mean(shares.max(axis=1) > PURE)
        explanation = (
            f"Each row is a blend of {several(len(cards), self.noun)}. In {pure:.0%} "
            f"of the rows one part has a share of more than {PURE:.0%}. The bars show the columns in which a "
            "part most exceeds the others, in standard deviations of the column."
        )
        plots = [
            Plot(
                partial(_stacked, shown),
                "Stacked shares of the parts",
                "Rows are sorted by their largest part, and then by its share.",
            ),
            Plot(
                partial(_leading, shown, leading),
                "Heat map of the parts' leading columns",
                "Red is above the column's mean, and blue below.",
            ),
        ]
        return Exhibit("Parts", explanation, plots, cards)


def _leading_points(spectrum: Spectrum, size: int | None = None) -> tuple[Array, Array]:
    """The rows' coordinates, which are one fewer than the parts, and the precision of each row."""
    weights = np.ones(len(spectrum.left)) if spectrum.row_weights is None else spectrum.row_weights
    if spectrum.data is not None and spectrum.data.weights is not None:
        weights = weights * np.maximum(spectrum.data.weights.mean(axis=1) / spectrum.observed_share, 1e-3)
    strengths = spectrum.values[: spectrum.rank] ** 2 / noise_edge(*spectrum.filled.shape)
    weakest_clear = min(strengths[strengths > CLEAR], default=0.0)
    rank = int((strengths > np.clip(ALIKE * weakest_clear, 1, CLEAR)).sum())
    size = size or int(np.clip(rank + 1, PartsRule.least_size, MOST_PARTS))
    return np.pad(spectrum.left * spectrum.values, ((0, 0), (0, size)))[:, : size - 1], weights


def _stacked(shown: Shown, panels: Sequence[Axes]) -> None:
    shares, axes = shown.coordinates, panels[0]
    rows = np.lexsort((-shares.max(axis=1), shares.argmax(axis=1)))[evenly(len(shares), MOST_STACKED)]
    tops = np.pad(shares[rows].cumsum(axis=1), ((0, 0), (1, 0)))
    for part in range(shares.shape[1]):
        axes.stairs(
            tops[:, part + 1], baseline=tops[:, part], fill=True, color=shown.colour(part), linewidth=0
        )
    is_named = len(rows) <= MOST_NAMED
    axes.set_xticks(
        np.arange(len(rows) * is_named) + 0.5,
        shown.names("row", rows[: len(rows) * is_named], 14),
        rotation=90,
    )
    which = "rows" if len(rows) == len(shares) else f"{len(rows)} of the {len(shares):,} rows"
    axes.set(title="Each row's shares", xlabel=which, ylabel="share", xlim=(0, len(rows)), ylim=(0, 1))


def _leading(shown: Shown, leading: Array, panels: Sequence[Axes]) -> None:
    axes, each = panels[0], max(MOST_LEADING // len(leading), 1)
    best = np.argsort(-np.abs(leading), axis=1, kind="stable")[:, :each].ravel()
    columns = np.array(list(dict.fromkeys(best.tolist())))
    limit = float(np.abs(shown.effects[:, columns]).max()) or 1.0
    axes.imshow(
        shown.effects[:, columns], cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    axes.set_xticks(range(len(columns)), shown.names("column", columns, 16), rotation=90, fontsize=7.5)
    axes.set_yticks(range(len(leading)), [f"part {part}" for part in range(len(leading))])
    axes.tick_params(length=0)
    axes.set_title("Each part's leading columns")
