"""Ratings, right-or-wrong items and other ordered columns: limited information, from each pair's table.

Polychoric correlations vary more than those of Gaussian rows, and need not form a valid matrix. So they are
fitted with a ridge (Yuan, Wu and Bentler 2011), and tested by the weighted sum of squared residuals, with its
mean and variance adjusted (Asparouhov and Muthén 2010).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from ngsi.matrix.algebra.arrays import Array, Sparse, dot_rows
from ngsi.matrix.explain.correlations import Correlations, degrees_of_freedom, shared_influence, solved
from ngsi.matrix.explain.maximum import Estimate, likeliest, posterior_means
from ngsi.matrix.explain.polychoric import cuts_of, polychoric

MOST_LEVELS = 12
"""A column with more values is cut at its quantiles, which keeps 97% of a Gaussian's variance."""
RIDGE = 1.0


class Ordered(Correlations):
    test_name = "mean- and variance-adjusted weighted least squares test (WLSMV)"

    def __init__(self, cells: Array, measured: Array) -> None:
        """Two ``measured`` columns have their plain correlation."""
        super().__init__(cells)
        self._measured, self._pairs = measured, np.triu_indices(self.width, 1)
        self._centre, self._scale = np.nanmean(cells, axis=0), np.nanstd(cells, axis=0)
        self._tops = [_tops(column[~np.isnan(column)]) for column in cells.T]
        self._total = max(map(len, self._tops)) + 1
        levels = self._levels(cells)
        self._cuts = cuts_of(levels, self._total)
        found, self._by_levels = polychoric(levels, self._cuts)
        self.matrix = np.eye(self.width)
        self.matrix[self._pairs] = self.matrix[self._pairs[::-1]] = found
        self.matrix[np.ix_(measured, measured)] = pd.DataFrame(cells[:, measured]).corr()
        self._ridge = RIDGE + max(-np.linalg.eigvalsh(self.matrix)[0], 0.0)
        self._cells = cells[self.some_rows]

    @property
    def method(self) -> str:
        kinds = "polychoric and Pearson" if self._measured.sum() > 1 else "polychoric"
        kinds = "tetrachoric" if self._total == 2 else kinds
        return f"ridge maximum likelihood on {'pairwise ' * self.has_gaps}{kinds} correlations"

    def fitted(self, size: int) -> Estimate:
        return likeliest(self.matrix, size, self._ridge)

    def scores(self, estimate: Estimate, cells: Array) -> Array:
        """A level stands for the mean latent value within it, which holds a share of its variance."""
        shares = np.diff(ndtr(self._cuts))
        means = -np.diff(np.exp(-(self._cuts**2) / 2)) / (np.sqrt(2 * np.pi) * np.maximum(shares, 1e-12))
        kept = np.where(self._measured, 1, dot_rows(shares, means**2))
        means = np.column_stack([means / kept[:, None], np.full(self.width, np.nan)])
        cut = means[np.arange(self.width), self._levels(cells)]
        values = np.where(self._measured, (cells - self._centre) / self._scale, cut)
        return posterior_means(values, estimate.loadings, estimate.noise + 1 / kept - 1)

    def _levels(self, cells: Array) -> Array:
        found = np.transpose([np.searchsorted(*own) for own in zip(self._tops, cells.T, strict=True)])
        return np.where(np.isnan(cells), self._total, found)

    @cached_property
    def _influence(self) -> Array:
        """That of each of some rows on each pair's correlation."""
        (first, second), levels = self._pairs, self._levels(self._cells)
        found = self._by_levels[np.arange(len(first)), levels[:, first], levels[:, second]]
        plain, scores = (
            self._measured[first] & self._measured[second],
            (self._cells - self._centre) / self._scale,
        )
        x, y = scores[:, first[plain]], scores[:, second[plain]]
        products = x * y - self.matrix[self._pairs][plain] * (x**2 + y**2) / 2
        found[:, plain] = np.nan_to_num(products / (~np.isnan(products)).mean(axis=0))
        return found

    def _changes(self, estimate: Estimate) -> tuple[Array, Array]:
        precision = np.linalg.inv(estimate.covariance + self._ridge * np.eye(self.width))
        pulls = self._influence @ self._slopes(precision @ estimate.loadings)
        by_loading = precision @ pulls.reshape(len(pulls), self.width, -1)
        by_noise = self._influence @ (precision[self._pairs[0]] * precision[self._pairs[1]])
        return shared_influence(
            precision, estimate, np.hstack([by_loading.reshape(len(pulls), -1), by_noise])
        )

    def _statistics(self, estimate: Estimate) -> tuple[float, float]:
        """What a change of the loadings would remove of the residuals is no misfit, so it is taken out."""
        weights = 1 / (np.sqrt((self._influence**2).mean(axis=0)) + 1e-9)
        slopes = sparse.csr_array(self._slopes(estimate.loadings) * weights[:, None])
        whole = np.vstack([(self.matrix - estimate.covariance)[self._pairs], self._influence]) * weights
        left = whole - solved((slopes.T @ slopes).toarray(), whole @ slopes) @ slopes.T
        size = estimate.loadings.shape[1]
        return (
            self._adjusted(left[0], left[1:], size),
            self._adjusted(self.matrix[self._pairs] * weights, whole[1:], 0),
        )

    def _adjusted(self, residuals: Array, influence: Array, size: int) -> float:
        """The sum of squares, scaled and shifted to have the mean and variance of a chi-squared."""
        rows, lengths = len(influence), dot_rows(influence, influence)
        gram = influence @ influence.T if rows < len(residuals) else influence.T @ influence
        # A row's product with itself weighs as it would among all the rows.
        between = ((gram**2).sum() - (lengths**2).sum()) / (rows * (rows - 1))
        variance = (np.mean(lengths**2) + (self.count - 1) * between) / self.count
        df = degrees_of_freedom(self.width, size)
        return max(
            float(df + np.sqrt(df / variance) * (self.count * residuals @ residuals - lengths.mean())), 0.0
        )

    def _slopes(self, loadings: Array) -> Sparse:
        """Of each pair's fitted correlation by each loading."""
        size, (first, second) = loadings.shape[1], self._pairs
        places = np.column_stack([first, second])[..., None] * size + np.arange(size)
        values = np.hstack([loadings[second], loadings[first]]).ravel()
        starts = np.arange(len(first) + 1) * 2 * size
        return sparse.csr_array((values, places.ravel(), starts), (len(first), loadings.size))


def _tops(values: Array) -> Array:
    """The highest value of each level but the last."""
    distinct = np.unique(values)
    if len(distinct) <= MOST_LEVELS:
        return distinct[:-1]
    tops = np.quantile(values, np.arange(1, MOST_LEVELS) / MOST_LEVELS, method="lower")
    return np.unique(np.minimum(tops, distinct[-2]))
