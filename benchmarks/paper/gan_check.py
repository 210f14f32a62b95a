"""Whether a generator has learned its data. The limits were fixed before any layer of it was inspected.

Each vector is reduced to its ten codes, by least squares on the true loadings, which training never sees.
"""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

QUANTILES = (0.5, 0.9, 0.99, 0.999)
"""The tails are judged by these, since the kurtosis of such data rests on its few largest vectors."""


class Check(NamedTuple):
    name: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.value <= self.limit


def check_fit(real: np.ndarray, fake: np.ndarray, loadings: np.ndarray) -> list[Check]:
    codes = [vectors @ np.linalg.pinv(loadings) for vectors in (real, fake)]
    sizes = [np.log(np.abs(own)) for own in codes]
    tails = np.subtract(*(np.quantile(own, QUANTILES, axis=0) for own in sizes))
    dependence = np.subtract(*(np.corrcoef(own.T) for own in sizes))
    left = [np.var(vectors - own @ loadings) for vectors, own in zip((real, fake), codes, strict=True)]
    return [
        Check("Worst ratio in a quantile of a code's size", np.exp(np.abs(tails).max()), 1.33),
        Check("Worst error in a correlation of log sizes", np.abs(dependence).max(), 0.05),
        Check("Variance outside the codes, over the data's", left[1] / left[0], 2.0),
        Check("Accuracy of boosted trees at telling the codes from the data's", _told_apart(*codes), 0.55),
    ]


def _told_apart(real: np.ndarray, fake: np.ndarray) -> float:
    count = min(len(real), len(fake))
    codes, is_fake = np.vstack([real[:count], fake[:count]]), np.repeat([False, True], count)
    trees = HistGradientBoostingClassifier(random_state=0).fit(codes[::2], is_fake[::2])
    return trees.score(codes[1::2], is_fake[1::2])
