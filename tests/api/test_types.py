"""Column types from end to end: found, overridden, and honoured by every output."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks import everyday
from benchmarks.suite import with_gaps
from ngsi.matrix.observe import sample
from ngsi.matrix.prepare import steps

KINDS = ["continuous", "binary", "ordinal", "count", "positive"]


@pytest.fixture(scope="module")
def mixed():
    frame = everyday.draw(everyday.mixed, 0).frame.iloc[:300, :10]
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.08)


@pytest.fixture(scope="module")
def words():
    planted = everyday.draw(everyday.words, 0)
    return planted.frame.mask(np.random.default_rng(0).random(planted.values.shape) < 0.05), planted


@pytest.mark.bench_but("concentrations")
@pytest.mark.parametrize("kind", everyday.PARTS["types"], ids=lambda kind: kind.__name__)
def test_each_everyday_kind_gets_its_planted_answer(kind):
    planted = everyday.draw(kind, 1)
    assert planted.is_answered_by(ngsi.discover(planted.frame))


def test_types_are_found_shown_and_overridden(mixed):
    found = ngsi.fit(mixed, "G")
    assert found.types.tolist() == 2 * KINDS and found.to_dict()["types"] == found.types.to_dict()
    overridden = ngsi.fit(mixed, "G", types={mixed.columns[2]: "category", mixed.columns[3]: "continuous"})
    assert overridden.types.tolist() == [*KINDS[:2], "category", "continuous", "positive", *KINDS]
    for options in ({"types": "continuous"}, {"log": True}):
        assert set(ngsi.fit(mixed.abs(), "G", **options).types) == {"continuous"}


def test_whole_measurements_far_from_zero_are_not_counts():
    values = np.random.default_rng(0).gamma(30, 4, (300, 8)).round()
    assert "count" not in set(ngsi.fit(values, "G").types)


@pytest.mark.parametrize(("kind", "value"), [("count", 2.5), ("count", -1), ("positive", 0), ("binary", 7)])
def test_a_value_that_contradicts_its_declared_type_is_named(kind, value):
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 3, (30, 3)) * 1.0, columns=list("abc"))
    frame.loc[11, "b"] = value
    with pytest.raises(ngsi.InputError, match=f"{value} at row 11, column 'b'"):
        ngsi.discover(frame, types={"b": kind})


@pytest.mark.bench_but("brief-CG+G", "brief-(CG+G)G+G")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("structure", ["G", "s(G)", "CG+G", "GC'+G", "GG+G", "MG+G", "GB'+G", "(CG+G)G+G"])
def test_outputs_lie_within_their_columns_under_any_structure_and_survive_saving(mixed, structure, tmp_path):
    found = ngsi.fit(mixed, structure)
    filled, spread = found.impute(return_std=True)
    for table in (filled, found.reconstruct()):
        values = table.to_numpy()
        assert np.isfinite(values).all() and (values[:, 3:5] >= 0).all()
        assert (
            0
            <= values[:, 1].min()
            <= values[:, 1].max()
            <= 1
            <= values[:, 2].min()
            <= values[:, 2].max()
            <= 5
        )
        assert ((table.mean() - mixed.mean()).abs() < 0.3 * mixed.std()).all()
    assert_array_equal(spread > 0, mixed.isna())
    likeliest = found.impute(values="likeliest").iloc[:, 1:4]
    assert (likeliest % 1 == 0).all(axis=None) and (likeliest - filled.iloc[:, 1:4]).abs().max(
        axis=None
    ) <= 0.5
    found.save(tmp_path / "saved.ngsi")
    loaded = ngsi.load(tmp_path / "saved.ngsi")
    pd.testing.assert_frame_equal(loaded.reconstruct(), found.reconstruct())
    pd.testing.assert_series_equal(loaded.types, found.types)


@pytest.mark.usefixtures("shortcuts")
def test_marks_are_not_filled_above_their_ceiling():
    marks = np.minimum(80 + 18 * ngsi.simulate("GG+G", shape=(200, 8), size=1, noise=0.2), 100).round()
    assert ngsi.fit(with_gaps(marks), "GG+G").impute().max() <= 100


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
def test_words_are_modelled_when_there_is_nothing_else_and_filled_with_words(words, tmp_path):
    given, planted = words
    found = ngsi.fit(given, "MG+G")
    filled, gaps = found.impute(), given.isna().to_numpy()
    assert set(found.types) == {"category"} and found.to_dict()["missing"] == gaps.sum()
    assert_array_equal(filled.to_numpy()[~gaps], planted.values[~gaps])
    commonest = np.broadcast_to(given.mode().iloc[0].to_numpy(), gaps.shape)
    assert (filled.to_numpy() == planted.values)[gaps].mean() > (commonest == planted.values)[
        gaps
    ].mean() + 0.05
    assert_allclose(found.components["cluster_centres"].sum(axis=1), given.shape[1])
    found.save(tmp_path / "saved.ngsi")
    pd.testing.assert_frame_equal(ngsi.load(tmp_path / "saved.ngsi").impute(), filled)


def test_text_is_set_aside_with_a_note_until_it_is_asked_for(mixed):
    rng = np.random.default_rng(0)
    text = {
        "agree": ["Yes", "no", " NO"],
        "mood": ["10 glad", "1 sad", "2 flat"],
        "pet": ["cat", "dog", "fish"],
    }
    frame = mixed.assign(**{name: rng.choice(own, len(mixed)) for name, own in text.items()})
    assert "categories=True" in " ".join(ngsi.fit(frame, "G").notes)
    assert ngsi.fit(frame, "G", categories=True).types.iloc[-3:].tolist() == ["binary", "ordinal", "category"]
    assert ngsi.fit(frame, "G", categories="pet").types.index[-2:].tolist() == [mixed.columns[-1], "pet"]


@pytest.mark.bench_but("brief-False")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_are_one_category_and_no_structure(drop_first):
    rng = np.random.default_rng(0)
    dummies = pd.get_dummies(rng.choice(list("abcd"), 200), drop_first=drop_first, dtype=float)
    frame = pd.concat([pd.DataFrame(rng.normal(size=(200, 4)), columns=list("wxyz")), dummies], axis=1)
    frame.iloc[:5, 4:] = np.nan
    found = ngsi.discover(frame)
    assert str(found.structure) == "G" and set(found.types.iloc[4:]) == {"category"}
    assert set(found.impute().iloc[:, 4:].sum(axis=1)) <= ({0, 1} if drop_first else {1})


@pytest.mark.usefixtures("shortcuts")
def test_shares_are_not_factors_and_keep_their_total():
    amounts = np.random.default_rng(0).lognormal(0, 0.5, (150, 6))
    found = ngsi.discover(with_gaps((100 * amounts / amounts.sum(axis=1, keepdims=True)).round(1), 0.04))
    assert str(found.structure) == "G" and "sum to 100" in " ".join(found.notes)
    assert_allclose(found.impute().sum(axis=1), 100, atol=0.31)


@pytest.mark.bench
@pytest.mark.parametrize("kind", ["continuous", "count"])
def test_a_batch_and_a_trend_are_kept_out_of_the_clusters(kind):
    rng = np.random.default_rng(0)
    labels, age = rng.integers(3, size=400), rng.normal(size=400)
    batch = (rng.random(400) < 0.35 + 0.15 * labels).astype(int)
    latent = (
        rng.normal(0, 0.8, (3, 30))[labels]
        + rng.normal(size=(2, 30))[batch]
        + np.outer(age, rng.normal(0, 0.4, 30))
    )
    values = rng.poisson(np.exp(latent + 1)) if kind == "count" else latent + rng.normal(size=latent.shape)
    frame = pd.DataFrame(values).rename(columns=str).assign(batch=np.array(["a", "b"])[batch], age=age)
    found = ngsi.discover(frame, covariates=["batch", "age"])
    assert found.sizes["row_clusters"] == 3 and adjusted_rand_score(labels, found.row_clusters) > 0.95
    signal = found.reconstruct()
    assert (
        signal.age.equals(frame.age)
        and np.corrcoef(signal["0"], np.exp(latent[:, 0]) if kind == "count" else latent[:, 0])[0, 1] > 0.95
    )
    model = ngsi.StructureModel("MG+G", covariates=["batch", "age"]).fit(frame[:300])
    assert adjusted_rand_score(labels[300:], model.transform(frame[300:]).argmax(axis=1)) > 0.9


@pytest.mark.bench
def test_large_sparse_counts_stay_sparse_and_every_row_is_clustered(monkeypatch):
    monkeypatch.setattr(steps, "DENSIFY_CELLS", 0)
    monkeypatch.setattr(sample, "TYPED_CELLS", 12_000)
    planted = everyday.draw(everyday.count_clusters, 0)
    found = ngsi.fit(sparse.csr_array(planted.values), "MG+G")
    assert sparse.issparse(found._record.prepared.values) and set(found.types) == {"count"}
    assert adjusted_rand_score(planted.labels, found.row_clusters) > 0.95
    assert_allclose(found.reconstruct().sum(), planted.values.sum(), rtol=0.05)


def test_the_estimators_scores_are_probabilities_and_it_takes_values_off_the_scale():
    ratings = ngsi.simulate("GG+G", shape=(300, 3), size=1, types="ordinal")
    model = ngsi.StructureModel("GG+G").fit(ratings)
    every = np.stack(np.meshgrid(*[np.arange(1.0, 6)] * 3), axis=-1).reshape(-1, 3)
    assert np.exp(model.score_samples(every)).sum() == pytest.approx(1, abs=0.02)
    assert model.score([[9, 2, 3]]) == model.score([[5, 2, 3]])
    with pytest.raises(ngsi.InputError, match="contradicts"):
        ngsi.StructureModel("GG+G", types="ordinal").fit(ratings).score([[9, 2, 3]])


@pytest.mark.parametrize("kind", [everyday.concentrations, everyday.multivariate_t, everyday.floored])
def test_one_cells_density_integrates_to_one_in_the_inputs_units(kind):
    values = everyday.draw(kind, 0).values
    model = ngsi.StructureModel("GG+G").fit(values)
    reach = np.abs(values[:, 0]).max() * np.geomspace(1e-6, 20, 600)
    grid = reach if values.min() >= 0 else np.r_[-reach[::-1], reach]
    rows = np.full((len(grid) + 1, values.shape[1]), np.nan)
    rows[:, 0] = [*grid, 0]
    *densities, at_zero = np.exp(model.score_samples(rows))
    assert np.trapezoid(densities, grid) + at_zero * (values.min() == 0) == pytest.approx(1, abs=0.05)


def test_several_codes_for_missing_are_noticed_and_taken():
    values = ngsi.simulate("GG+G", shape=(150, 8), size=2, types="ordinal")
    values[3::11, 2], values[5::13, 2:5] = 98, 99
    assert "missing=[98, 99]" in " ".join(ngsi.fit(values, "G").notes)
    assert ngsi.fit(values, "G", missing=[98, 99]).to_dict()["missing"] == (values > 5).sum()


@pytest.mark.bench
def test_a_row_with_values_only_in_constant_columns_is_filled():
    values = np.column_stack([ngsi.simulate("GG+G", shape=(50, 5), size=1), np.ones(50)])
    values[7, :5] = np.nan
    assert np.isfinite(ngsi.discover(values).impute()).all()


def test_the_estimator_honours_a_mask_and_survives_a_failed_refit():
    values = ngsi.simulate("GG+G", shape=(60, 10), size=2)
    masked = np.ma.masked_array(np.where(values > 1.5, 1e6, values), values > 1.5)
    model = ngsi.StructureModel("GG+G").fit(masked)
    expected = ngsi.StructureModel("GG+G").fit_transform(masked.filled(np.nan))
    with pytest.raises(ngsi.InputError):
        model.fit(np.ones((20, 4)))
    assert_allclose(model.transform(masked), expected)


def test_common_worded_scales_are_ordinal_and_other_words_are_not():
    steps = ngsi.simulate("GG+G", shape=(200, 4), size=1, noise=0.3).argsort(axis=0).argsort(axis=0) // 50
    scales = {
        "trust": ["Strongly disagree", "Disagree", "Agree", "StronglyAgree"],
        "visits": ["never", "rarely", "often", "always"],
        "service": ["poor", "fair", "good", "excellent"],
        "colour": ["red", "green", "good", "blue"],
    }
    frame = pd.DataFrame(
        {name: np.take(words, own) for (name, words), own in zip(scales.items(), steps.T, strict=True)}
    )
    found = ngsi.fit(frame, "GG+G", sizes=1)
    assert found.types.tolist() == ["ordinal", "ordinal", "ordinal", "category"]
    assert (found.loadings().iloc[:3].abs() > 0.3).all(axis=None)


def test_rows_of_nothing_but_zeros_are_not_copies_of_each_other():
    rng = np.random.default_rng(0)
    found = ngsi.discover(rng.exponential(size=(500, 4)) * (rng.random((500, 4)) < 0.15))
    assert str(found.structure) in ("G", "s(G)") and "copies" not in " ".join(found.notes)


def test_a_rounding_error_below_zero_does_not_hide_a_skewed_column():
    values = np.exp(1.5 * ngsi.simulate("GG+G", shape=(200, 5), size=1))
    values[0, 0] = -1e-12
    assert ngsi.fit(values, "G").types.tolist() == ["positive"] * 5
