"""A table in units of 1e200 or 1e-200 gives the answers of the plain one, rescaled."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ngsi

pytestmark = pytest.mark.filterwarnings("error")


def table(kind):
    rng = np.random.default_rng(0)
    z = rng.normal(0, 1, (2, 6))[rng.integers(2, size=70)] + 0.5 * rng.normal(size=(70, 6))
    values = {
        "plain": z,
        "skewed": np.exp(2 * z),
        "floored": np.maximum(z, np.quantile(z, 0.25)),
        "shares": np.exp(z) / np.exp(z).sum(axis=1, keepdims=True),
        "with a total": np.column_stack([z, z.sum(axis=1)]),
        "two levels": np.column_stack([z, 3 + 2.0 * (z[:, 0] > 0)]),
    }[kind]
    return np.where(rng.random(values.shape) < 0.04, np.nan, values)


def answers(found):
    odd, parts = found.odd_cells(3), found.components
    return {
        **dict(zip(("fills", "std"), found.impute(return_std=True), strict=True)),
        "signal": found.reconstruct(),
        "draws": found.sample(20),
        "odd cells": odd[["value", "expected"]].to_numpy(float),
        "centres": parts["cluster_centres"].to_numpy(),
        "profile": found.profile().iloc[:, 2:].to_numpy(float),
    }


@cache
def plain_answers(kind, log):
    return answers(ngsi.fit(table(kind), "MG+G", sizes=2, log=log))


@pytest.mark.bench_but("plain-False-1e-200", "shares-False-1e-200", "with a total-False-1e+200")
@pytest.mark.parametrize("unit", [1e200, 1e-200])
@pytest.mark.parametrize(
    ("kind", "log"),
    [
        *((kind, False) for kind in ("plain", "skewed", "floored", "shares", "with a total", "two levels")),
        ("skewed", True),
    ],
)
def test_answers_follow_the_unit(tmp_path, kind, log, unit):
    ngsi.fit(table(kind) * unit, "MG+G", sizes=2, log=log).save(tmp_path / "fit.ngsi")
    found = ngsi.load(tmp_path / "fit.ngsi")
    for name, answer in answers(found).items():
        assert_allclose(answer / unit, plain_answers(kind, log)[name], rtol=1e-4, atol=1e-6, err_msg=name)
    assert not any(np.isinf(part.to_numpy(float)).any() for part in found.components.values())


@pytest.mark.bench
def test_whole_numbers_near_the_end_of_double_precision():
    small = 2 * np.rint(3 * table("plain"))
    small[:, 5] = 2 * (small[:, 5] > np.nanmedian(small[:, 5]))
    near, far = (ngsi.fit(pd.DataFrame(small + offset), "MG+G", sizes=2) for offset in (1e6, 1e16))
    assert far.types.equals(near.types)
    assert (far.row_clusters == near.row_clusters).all()
    assert_allclose(far.impute() - 1e16, near.impute() - 1e6, atol=2)
