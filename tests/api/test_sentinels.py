"""Codes for missing that nobody named: they stay out of the fit and of every answer, and in the table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngsi
from ngsi.matrix.prepare.steps import prepare

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS = 150


def latent(seed=0):
    rng = np.random.default_rng(seed)
    return 0.8 * rng.normal(size=(ROWS, 1)) + 0.6 * rng.normal(size=(ROWS, 5))


TABLES = {
    "measurements": lambda: (15 + 2 * latent()).round(2),
    "changes": lambda: latent().round(3),
    "ratings": lambda: np.rint(4 + 1.5 * latent()).clip(1, 7),
    "answers": lambda: (latent() > 0) * 1.0,
    "ages": lambda: np.rint(42 + 8 * latent()),
    "incomes": lambda: np.rint(np.exp(10 + 0.7 * latent())),
    "counts": lambda: np.random.default_rng(1).poisson(np.exp(1 + 0.6 * latent())) * 1.0,
}


def coded(data, codes, share, width):
    rng, data = np.random.default_rng(2), data.copy()
    where = (rng.random(data.shape) < share) & (np.arange(data.shape[1]) < width)
    data[where] = rng.choice(codes, where.sum())
    return data, where


@pytest.mark.parametrize(("share", "width"), [(0.06, 1), (0.55, 3)])
@pytest.mark.parametrize(
    ("table", "codes"),
    [
        ("measurements", [-9999]),
        ("measurements", [-1]),
        ("measurements", [9999.9]),
        ("measurements", [float(np.float32(-999.9))]),
        ("measurements", [5000]),
        ("measurements", [-999, 999]),
        ("changes", [-99]),
        ("changes", [1e20]),
        ("changes", [float(np.float32(1e30))]),
        ("ratings", [-8, 77]),
        ("ratings", [97, 98, 99]),
        ("ratings", [77, 88, 99]),
        ("ratings", [-7, -8, -9]),
        ("ratings", [-1]),
        ("answers", [9]),
        ("answers", [8, 9]),
        ("ages", [99]),
        ("ages", [-9]),
        ("incomes", [-1]),
        ("incomes", [-99, 9999999]),
        ("counts", [999]),
        ("counts", [-9]),
    ],
)
def test_codes_are_prepared_as_the_gaps_that_they_stand_for(table, codes, share, width):
    data, where = coded(TABLES[table](), codes, share, width)
    found, clean = prepare(data), prepare(np.where(where, np.nan, data))
    assert_array_equal(found.values, clean.values)
    assert_array_equal(found.types.kinds, clean.types.kinds)
    assert all(
        f"--missing={float(f'{code:.6g}' if code % 1 or code > 1e15 else code):.15g}" in found.notes[0]
        for code in data[where]
    )


def test_a_typing_error_beyond_a_code_does_not_hide_it():
    data, _ = coded(TABLES["measurements"](), [999], 0.2, 1)
    data[0, 0] = 15123.4
    found = prepare(data)
    assert found.sentinels.tolist() == [[0, 999]] and found.outliers.tolist() == [[0, 0]]


REAL = {
    "a mass at zero": lambda x, rng: np.where(x > 0, 500 + x, 0),
    "a far cluster": lambda x, rng: np.rint(np.where(x > 0.5, 99 + x, 3 + x)),
    "a top code": lambda x, rng: np.rint(85 + 12 * x).clip(max=99),
    "a floor": lambda x, rng: x.round(2).clip(min=-1),
    "two values": lambda x, rng: np.where(x > 1, 999.0, 0.0),
    "votes": lambda x, rng: np.rint(x).clip(-1, 1),
    "a scale without 0": lambda x, rng: rng.choice([-2.0, -1, 1, 2], ROWS),
    "small counts": lambda x, rng: np.append(rng.poisson(0.7, ROWS - 2), [9.0, 9.0]),
    "doses": lambda x, rng: rng.choice([0, 0.1, 1, 10, 100], ROWS),
    "prices": lambda x, rng: rng.choice([199.0, 299, 399, 499, 999], ROWS),
    "cylinders": lambda x, rng: rng.choice([4.0, 6, 8], ROWS),
}


@pytest.mark.parametrize("kind", REAL)
def test_real_values_are_no_codes(kind):
    data = latent()
    data[:, 0] = REAL[kind](data[:, 0], np.random.default_rng(3))
    assert not len(prepare(data).sentinels)


def test_a_value_that_marks_a_group_is_no_code():
    data = latent()
    data[:40, 0], data[:40, 1] = 250, data[:40, 1] + 8
    assert not len(prepare(data).sentinels)


@pytest.mark.bench_but("False")
@pytest.mark.filterwarnings("ignore:The evidence for clusters")
@pytest.mark.parametrize("log", [False, True])
def test_every_answer_is_that_of_the_table_with_gaps(tmp_path, log):
    data, where = coded(TABLES["measurements"](), [-9999], 0.2, 2)
    data[:3, 0], where[:3, 0] = np.nan, False
    data[7], where[7] = -9999, True
    dates = pd.date_range("2020-01-01", periods=ROWS)
    ngsi.fit(pd.DataFrame(data, dates), "CG+G", log=log).save(tmp_path / "coded.ngsi")
    found = ngsi.load(tmp_path / "coded.ngsi")
    clean = ngsi.fit(pd.DataFrame(data, dates).mask(where), "CG+G", log=log)
    (filled, std), (expected, expected_std) = (own.impute(return_std=True) for own in (found, clean))
    assert_allclose(filled, np.where(where, data, expected))
    assert_allclose(std, np.where(where, 0, expected_std))
    for ask in (lambda own: own.sample(20), lambda own: own.forecast(3), lambda own: own.profile()):
        assert_allclose(ask(found), ask(clean))


def test_a_code_in_a_new_row_is_a_gap():
    data, where = coded(TABLES["ratings"](), [99], 0.1, 5)
    model = ngsi.StructureModel("GG+G", sizes=1).fit(data)
    assert_array_equal(model.transform(data), model.transform(np.where(where, np.nan, data)))
