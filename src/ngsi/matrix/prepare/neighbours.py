"""How alike neighbouring rows are, and whether they drift as a series does or jump as stored blocks do."""

from __future__ import annotations

import heapq
from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ngsi.matrix.algebra.arrays import Array, dot_rows

MOST_DIRECTIONS, MOST_BLOCKS, SHORTEST_BLOCK = 10, 120, 2
LAGS = (2, 4, 8, 16)


class Neighbours:
    """Of standard scores, of which those that are not ``seen`` were bridged."""

    def __init__(self, scores: Array, seen: Array) -> None:
        self.scores, self._pairs = scores, seen[1:] & seen[:-1]
        self.correlation = self.correlation_of(scores)

    @property
    def are_alike(self) -> bool:
        """By two standard errors."""
        count, width = self.scores.shape
        return bool(self.correlation * np.sqrt(count * min(width, 3)) > 2)

    def correlation_of(self, values: Array, columns: Array | slice = slice(None)) -> float:
        """The columns' typical one. A second sort key or two must not count."""
        each = np.sort(self._each(values, columns))
        return float(each[: len(each) - (len(each) + 2) // 5].mean())

    def _each(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        earlier, later = ((own * self._pairs[:, columns]).T for own in (values[:-1], values[1:]))
        return 2 * dot_rows(earlier, later) / (dot_rows(earlier, earlier) + dot_rows(later, later) + 1e-9)

    @cached_property
    def _points(self) -> Array:
        """The directions that vary most against their own steps, the slowest first. Steps have variance 2."""
        steps = np.diff(self.scores, axis=0)
        variances, axes = np.linalg.eigh(steps.T @ steps / (2 * len(steps)))
        white = self.scores @ (axes / np.sqrt(variances + 0.1 * variances.mean() + 1e-12))
        white -= white.mean(axis=0)
        return white @ np.linalg.eigh(white.T @ white)[1][:, ::-1][:, :MOST_DIRECTIONS]

    @cached_property
    def blocks(self) -> Array:
        """Each row's run, by binary segmentation, while a cut gains more than it costs."""
        points, count = self._points, len(self.scores)
        totals = np.vstack([np.zeros(points.shape[1]), np.cumsum(points, axis=0)])

        def best_cut(start: int, end: int) -> tuple[float, int, int, int]:
            before = np.arange(SHORTEST_BLOCK, end - start - SHORTEST_BLOCK + 1)
            if not len(before):
                return 0.0, start, start, end
            whole = np.outer(before / (end - start), totals[end] - totals[start])
            excess = totals[start + before] - totals[start] - whole
            gains = dot_rows(excess, excess) * (end - start) / (before * (end - start - before))
            return -float(gains.max()), start, start + int(before[gains.argmax()]), end

        runs, price = [best_cut(0, count)], 1.5 * points.shape[1] + 3 * np.log(count)
        while -runs[0][0] > price and len(runs) < MOST_BLOCKS:
            _, start, cut, end = heapq.heappop(runs)
            heapq.heappush(runs, best_cut(start, cut))
            heapq.heappush(runs, best_cut(cut, end))
        return np.searchsorted(sorted(run[1] for run in runs), np.arange(count), "right") - 1

    def diagnostics(self) -> dict[str, float]:
        scores, (count, width) = self.scores, self.scores.shape
        each, steps = self._each(scores), np.diff(scores, axis=0)
        components = scores @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :MOST_DIRECTIONS]
        of_components, leading = _lagged(components, 1), components[:, :1]
        lengths, squares, of_steps = (
            np.log(dot_rows(steps, steps) + 1e-3)[:, None],
            steps**2,
            _lagged(steps, 1),
        )
        found = {
            "correlation": self.correlation,
            "errors": each.mean() * np.sqrt(count * width),
            "least_correlation": each.min(),
            "lower_correlation": np.quantile(each, 0.25),
            "median_correlation": np.median(each),
            "most_correlation": each.max(),
            "leading_correlation": of_components[0],
            "second_correlation": of_components[min(1, len(of_components) - 1)],
            "component_errors": of_components.sum() * np.sqrt(count / len(of_components)),
            "leading_share": np.vdot(leading, leading) / (np.vdot(scores, scores) + 1e-9),
            "rest_correlation": self.correlation_of(scores - leading @ np.linalg.lstsq(leading, scores)[0]),
            "step_correlation": of_steps.mean(),
            "most_step_correlation": of_steps.max(),
            "spell_errors": np.mean([_lagged(lengths, lag) for lag in (2, 3, 4)]) * np.sqrt(3 * count),
            "step_kurtosis": np.median((squares**2).mean(axis=0) / (squares.mean(axis=0) ** 2 + 1e-12)),
        }
        for lag in LAGS:
            if lag < count / 2:
                found[f"decay_{lag}"] = _lagged(scores, lag).mean() / max(each.mean(), 0.01)
                found[f"leading_decay_{lag}"] = _lagged(leading, lag)[0] / max(of_components[0], 0.01)
        return found | self._variogram() | self._of_blocks()

    def _variogram(self) -> dict[str, float]:
        """Rows of a drift grow apart all alike. Of blocks, only the few pairs that straddle a boundary do."""
        found = {}
        for name, points in (("slowest", self._points[:, :1]), ("slow", self._points)):
            lags = [lag for lag in (1, *LAGS) if lag < len(points) / 2]
            apart = [
                dot_rows(steps, steps) + 1e-9 for steps in (points[lag:] - points[:-lag] for lag in lags)
            ]
            found[f"{name}_spikes"] = (apart[0] ** 2).mean() / apart[0].mean() ** 2
            first, *later = np.log([(own.mean(), np.median(own)) for own in apart])
            for lag, own in zip(lags[1:], later, strict=True):
                growth, typical = own - first
                found[f"{name}_growth_{lag}"], found[f"{name}_median_growth_{lag}"] = growth, typical
                found[f"{name}_uneven_growth_{lag}"] = growth - typical
        return found

    def _of_blocks(self) -> dict[str, float]:
        points, blocks = self._points, self.blocks
        sizes, means = np.bincount(blocks), block_means(points, blocks)
        found = {
            "blocks": len(sizes),
            "block_length": sizes.mean(),
            "block_unevenness": sizes.std() / sizes.mean(),
        }
        if len(sizes) < 2:
            return found
        cuts, changes, within = sizes.cumsum()[:-1], np.diff(means, axis=0), points - means[blocks]
        lengths = dot_rows(changes, changes)
        # In the directions that part the blocks, each weighted by how far it does.
        left = within @ (means * np.sqrt(sizes)[:, None]).T
        found |= {
            "abruptness": np.vdot(changes, points[cuts] - points[cuts - 1]) / lengths.sum(),
            "next_abruptness": np.vdot(changes, points[cuts + 1] - points[cuts - 2]) / lengths.sum(),
            "jump": np.median(lengths),
            "left_between_blocks": np.vdot(left[1:], left[:-1]) / (np.vdot(left, left) + 1e-9),
            "block_correlation": 1 - lengths.mean() / (2 * means.var(axis=0, ddof=1).sum()),
        }
        if len(sizes) > 2:
            apart = squareform(pdist(means, "sqeuclidean"))
            apart[np.abs(np.subtract.outer(*[np.arange(len(sizes))] * 2)) < 2] = np.inf
            sampling = points.shape[1] * np.add.outer(1 / sizes, 1 / sizes)
            found["recurrence"] = np.average((apart / sampling).min(axis=1) < 2, weights=sizes)
            found["nearest_block"] = np.median(apart.min(axis=1)) / np.median(lengths)
            for count in (2, 4, 7):
                found[f"states_{count}"] = _kept_by_states(means, sizes, count)
        return found


def block_means(values: Array, blocks: Array) -> Array:
    return np.add.reduceat(values, np.flatnonzero(np.diff(blocks, prepend=-1))) / np.bincount(blocks)[:, None]


def _kept_by_states(means: Array, sizes: Array, count: int) -> float:
    """The share of the blocks' variance that is kept if each is replaced by the nearest of a few."""
    nearest = dot_rows(means, means)
    whole = sizes @ nearest
    apart = squareform(pdist(means, "sqeuclidean"))
    for _ in range(count):
        nearest = np.minimum(nearest, apart[(np.minimum(nearest, apart) @ sizes).argmin()])
    return float(1 - sizes @ nearest / whole)


def _lagged(values: Array, lag: int) -> Array:
    centred = (values - values.mean(axis=0)).T
    return dot_rows(centred[:, lag:], centred[:, :-lag]) / (dot_rows(centred, centred) + 1e-9)
