"""``DG+G``: shares of parts, which mix in the cells' means."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

import ngsi
from ngsi.analysis import as_searched
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.observe import sample
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.dirichlet import Dirichlet
from ngsi.matrix.rules import parts as rule
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.select.folds import Folds
from ngsi.matrix.starts.corners import find_clear_corners, find_corners, may_fill_a_simplex
from ngsi.record import modelling
from ngsi.training.simulator.parts import parts

PARTS = parse("DG+G")


def blends(kind, rows=100, columns=30, seed=0):
    """The cells, the shares, and the profiles in the cells' units."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(3, 0.4), rows)
    if kind == "genotypes":
        profiles = 2 * rng.beta(0.5, 0.5, (3, 6 * columns))
        return rng.binomial(2, shares @ profiles / 2) * 1.0, shares, profiles
    profiles = 100 * rng.dirichlet(np.full(columns, 0.6), 3)
    mean, errors = shares @ profiles, rng.normal(size=(rows, columns))
    if kind == "counts":
        return rng.poisson(5 * mean * rng.lognormal(0, 0.5, (rows, 1))) * 1.0, shares, 5 * profiles
    if kind == "continuous":
        return mean + 0.3 * errors, shares, profiles
    cells = mean * np.exp(0.1 * errors)
    return (
        100 * cells / cells.sum(axis=1, keepdims=True) if kind == "percentages" else cells,
        shares,
        profiles,
    )


def matched(found, truth):
    """The order of the found parts that suits the planted ones, and their mean correlation."""
    alike = np.corrcoef(truth.T, np.asarray(found).T)[: truth.shape[1], truth.shape[1] :]
    planted, order = linear_sum_assignment(alike, maximize=True)
    return order, alike[planted, order].mean()


def block_of(values):
    prepared = as_searched(values)[0]
    block = Cells.of(prepared.values, prepared.steps, prepared.observation)
    return block.placed(None, prepared.setting["link"])


@pytest.mark.parametrize("concentration", [0.3, 2.0])
@pytest.mark.parametrize("strength", [0.0, 0.4, 2.0])
def test_the_prior_agrees_with_a_sum_over_its_draws(concentration, strength):
    rng = np.random.default_rng(0)
    prior, corners = Dirichlet(concentration * np.array([1, 1.5, 0.7])), strength * rng.normal(size=(3, 8))
    points = prior.draw(20, rng)[0] @ corners + rng.normal(size=(20, 8))
    evidence, draws = Evidence(points @ corners.T, corners @ corners.T), prior.draw(20_000, rng)[0]
    logs = evidence.at(draws)
    total, found = logsumexp(logs, axis=1), prior.infer(evidence)
    np.testing.assert_allclose(found.mean, np.exp(logs - total[:, None]) @ draws, atol=0.05)
    # It may fall a little short, but must not flatter the rule.
    assert -0.1 < np.mean(found.log_evidence - total + np.log(len(draws))) < 0.03

    listed = prior.gaussians(lambda: evidence).given(evidence.linear[None], evidence.stacked()[None])
    np.testing.assert_allclose(listed.moments()[0], found.mean, atol=1e-8)
    np.testing.assert_allclose(listed.chances()[1], found.log_evidence, atol=1e-8)


@pytest.mark.bench_but("continuous", "counts", "genotypes")
@pytest.mark.parametrize("kind", ["continuous", "counts", "genotypes", "skewed", "percentages"])
def test_shares_and_profiles_are_found_on_the_inputs_scale(kind):
    values, shares, profiles = blends(kind)
    values[np.random.default_rng(1).random(values.shape) < 0.03] = np.nan
    found = ngsi.fit(values, PARTS)
    assert found.sizes == {"parts": 3} and "blend of 3 parts" in str(found)
    own, pure = (found.components[name].to_numpy() for name in ("row_shares", "part_profiles"))
    order, correlation = matched(own, shares)
    assert correlation > 0.97 and own.min() >= 0 and np.abs(own[:, order] - shares).mean() < 0.05
    np.testing.assert_allclose(own.sum(axis=1), 1)
    assert np.abs(pure[order] - profiles).mean() < 0.2 * profiles.mean()
    np.testing.assert_allclose(found.model.transform(values), own, atol=1e-9)


@pytest.mark.parametrize("kind", ["continuous", "counts", "skewed"])
def test_blends_predict_new_rows_better_than_factors_do(kind):
    fold = Folds.of(block_of(blends(kind)[0]), 0).fold(0)
    engine = Engine(fold.training, 0)
    own, factors = (engine.fit(form).score_rows(fold.new_rows).mean() for form in (PARTS, parse("GG+G")))
    assert own > factors + 0.3


def test_a_link_that_bends_nothing_scores_as_gaussian_cells_do():
    """Scores through a link are compared with those of other structures, which have none."""
    values = 1000 + blends("continuous")[0]
    logged = ngsi.fit(values, PARTS, log=True, sizes=3).candidates.set_index("structure").gain["DG+G"]
    plain = ngsi.fit(values, PARTS, sizes=3).candidates.set_index("structure").gain["DG+G"]
    assert logged == pytest.approx(plain, abs=0.5)


def test_the_model_of_counts_answers_for_new_rows_and_survives_its_file(tmp_path):
    values, shares, profiles = blends("counts", rows=140)
    table = pd.DataFrame(values).add_prefix("word ")
    found = ngsi.fit(table[:100], PARTS, sizes={"parts": 3})
    found.model.save(tmp_path / "model.ngsi")
    model, new = ngsi.load(tmp_path / "model.ngsi"), table[100:]
    own = model.transform(new)
    assert list(own) == ["part_0", "part_1", "part_2"] and matched(own, shares[100:])[1] > 0.98
    np.testing.assert_allclose(model.transform(new[:1]), own[:1], atol=1e-9)

    common = table.columns[profiles.mean(axis=0).argmax()]
    assert np.corrcoef(model.predict(new, common)[common], new[common])[0, 1] > 0.95
    drawn = model.sample(600)
    np.testing.assert_allclose(drawn.mean(), table[:100].mean(), rtol=0.3, atol=0.5)
    assert (model.sample(20, given={common: 7})[common] == 7).all()

    # The chances of all that a cell can hold sum to 1, alone or given the rest of its row.
    counts = np.r_[np.nan, np.arange(500)]
    for rest in (np.nan, new.iloc[0]):
        rows = pd.DataFrame(np.tile(rest + np.zeros(30), (len(counts), 1)), columns=table.columns)
        logs = np.nan_to_num(model.score_samples(rows.assign(**{common: counts})))
        assert np.exp(logs[1:] - logs[0]).sum() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("kind", ["counts", "skewed"])
def test_a_large_table_is_extended_from_a_sample(kind, monkeypatch):
    values, shares, _ = blends(kind, rows=300, columns=60)
    prepared = as_searched(values)[0]
    for name in ("TYPED_CELLS", "SAMPLE_CELLS"):
        monkeypatch.setattr(sample, name, 3000)
    cells = sparse.csr_array(prepared.values) if kind == "counts" else prepared.values
    assert len(sample.sample(cells, 0, prepared.observation)[1]) < 60
    summary = fit_whole(cells, PARTS, sizes={"parts": 3}, **prepared.setting).summary
    assert matched(summary.rows.codes, shares)[1] > 0.99


def test_simulated_counts_mix_in_their_means():
    values, planted = ngsi.simulate(
        PARTS, shape=(150, 40), size=3, noise=0.02, types="count", return_components=True
    )
    np.testing.assert_allclose(planted["row_shares"] @ planted["part_profiles"], planted["signal"])
    found = ngsi.fit(values, PARTS)
    assert (
        found.sizes == {"parts": 3}
        and matched(found.components["row_shares"], planted["row_shares"])[1] > 0.95
    )


@pytest.mark.parametrize("size", [1, 32])
def test_a_number_of_parts_that_the_table_cannot_hold_is_refused(size):
    with pytest.raises(ngsi.InputError, match="parts"):
        ngsi.fit(blends("continuous")[0], PARTS, sizes=size)


def test_the_diagnostics_tell_a_simplex_from_a_cloud_from_clusters_and_from_a_curve():
    rng = np.random.default_rng(0)
    corners, turns = 12 * np.array([[0, 1], [-0.87, -0.5], [0.87, -0.5]]), rng.uniform(0, 4, 250)
    shapes = {
        "simplex": rng.dirichlet(np.full(3, 0.5), 250) @ corners,
        "cloud": 5 * rng.normal(size=(250, 2)),
        "clusters": corners[rng.integers(3, size=250)],
        "curve": 12 * np.column_stack([np.cos(turns), np.sin(turns)]),
    }
    found = pd.DataFrame(
        {
            name: find_corners(points + rng.normal(size=points.shape), np.ones(250))[0].diagnostics()
            for name, points in shapes.items()
        }
    )
    assert found.loc["gain_over_gaussian"].idxmin() == found.loc["log_concentration"].idxmax() == "cloud"
    assert found.loc["blended", "clusters"] < 0.02 < 0.3 < found.loc["blended", "simplex"]
    assert found.loc["filling", "curve"] < -0.3 < found.loc["filling", "simplex"]


def test_a_quick_look_tells_blends_from_clusters_and_from_factors():
    rng = np.random.default_rng(0)
    corners = 15 * np.eye(8, 7)

    def look(codes):
        centred = codes @ corners - (codes @ corners).mean(axis=0) + rng.normal(size=(300, 7))
        return may_fill_a_simplex(centred @ np.linalg.svd(centred, full_matrices=False)[2].T, np.ones(300))

    assert look(rng.dirichlet(np.full(8, 0.3), 300))
    assert not look(np.eye(8)[rng.integers(8, size=300)]) and not look(rng.normal(size=(300, 8)))


def test_a_weak_direction_makes_a_part_only_if_it_has_a_corner():
    rng = np.random.default_rng(0)
    corners = 12 * np.array([[0, 3, -0.3], [-2.6, -1.5, -0.3], [2.6, -1.5, -0.3], [0, 0, 0.9]])
    four = rng.dirichlet(np.full(4, 0.3), 300) @ corners
    three = np.column_stack([rng.dirichlet(np.full(3, 0.3), 300) @ corners[:3, :2], rng.normal(0, 4, 300)])
    found = (find_clear_corners(x + rng.normal(size=x.shape), np.ones(300))[1] for x in (four, three))
    assert [shares.shape[1] for shares in found] == [4, 3]


def test_a_fit_says_when_it_stopped_at_the_most_parts(monkeypatch):
    monkeypatch.setattr(rule, "MOST_PARTS", 2)
    values = blends("continuous", rows=60, columns=12)[0]
    chosen, told = (" ".join(ngsi.fit(values, PARTS, sizes=size).notes) for size in (None, 2))
    assert "at most 2 parts" in chosen and "at most" not in told


def test_profiles_keep_to_their_columns_and_many_rows_get_the_models_shares(monkeypatch):
    monkeypatch.setattr(modelling, "PLACED_CELLS", 100)
    values = blends("genotypes", rows=80, columns=6)[0]
    found = ngsi.fit(values, PARTS, sizes=3, types="continuous")
    profiles = found.components["part_profiles"].to_numpy()
    assert (profiles.min(), profiles.max()) == (0, 2)
    np.testing.assert_allclose(found.model.transform(values), found.components["row_shares"], atol=1e-9)


def test_the_simulator_plants_three_to_eight_parts():
    drawn = [parts(np.random.default_rng(seed)) for seed in range(12)]
    assert all(own.structure == PARTS and 3 <= own.size <= 8 and own.values.size <= 24_000 for own in drawn)
    assert len({own.size for own in drawn}) > 2


def test_a_parts_card_names_no_column_in_which_it_does_not_lead(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.dirichlet([0.3] * 3, 80) @ np.repeat(np.eye(3), 2, axis=1) + 0.03 * rng.normal(size=(80, 6))
    ngsi.fit(values, "DG+G", sizes=3).report(tmp_path / "page.html")
    cards = (tmp_path / "page.html").read_text(encoding="utf-8").partition("Part 0")[2]
    assert cards.rpartition("Purest rows")[0].count(">column ") == 6
