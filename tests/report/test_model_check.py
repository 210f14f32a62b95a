"""The model check agrees with the finding, and with itself."""

import numpy as np
import pytest

import ngsi
from ngsi.record.checks import checks, concerns
from ngsi.record.sample import sample_of


@pytest.fixture(scope="module")
def shares():
    rng = np.random.default_rng(0)
    amounts = rng.gamma([8, 3, 1.5, 1, 1.5, 6], size=(400, 6))
    amounts[:, 2:5] *= rng.random((400, 3)) > 0.12
    return ngsi.fit(amounts / amounts.sum(axis=1, keepdims=True), "G")._record


def test_a_fit_that_explains_nothing_is_not_said_to_leave_no_noise(shares):
    assert not any("next to no noise" in concern for concern in concerns(shares))


def test_simulated_shares_keep_the_total(shares):
    sample = sample_of(shares)
    # Both are centred and scaled alike, so the same weights add them up to a constant.
    weights = np.linalg.svd(sample.data, full_matrices=False)[2][-1]
    assert np.abs(sample.data @ weights).max() < 0.02
    assert np.abs(sample.simulated @ weights).max() < 0.02


def test_a_fit_that_cannot_be_checked_has_no_other_concern():
    found = ngsi.fit(ngsi.simulate("GG+G", shape=(100, 12), size=3, noise=0), "GG+G")
    (only,) = checks(found._record)
    assert "cannot be checked" in only.concern
