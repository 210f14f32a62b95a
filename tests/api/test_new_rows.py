"""New rows that are unlike the fitted ones: empty, out of range, or out of order."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ngsi
from ngsi.cli import main


@pytest.fixture(scope="module")
def exams():
    rng = np.random.default_rng(0)
    talent = rng.normal(size=300) + 2 * (np.arange(300) % 2)
    noisy = talent + rng.normal(0, 0.6, (4, 300))
    return pd.DataFrame(
        {
            "marks": np.minimum(60 + 15 * noisy[0], 100),
            "hours": 20 + 3 * noisy[1],
            "rating": np.rint(2 + noisy[2]).clip(1, 5),
            "posts": rng.negative_binomial(0.2, 0.2 / (0.2 + np.exp(noisy[3]))),
        }
    )


@pytest.fixture(scope="module")
def model(exams):
    return ngsi.fit(exams, "MG+G", sizes=2, types={"posts": "count"}).model


def applied(model, rows, folder):
    model.save(folder / "model.ngsi")
    rows.to_csv(folder / "new.csv", index=False)
    files = [str(folder / name) for name in ("model.ngsi", "new.csv", "scored.csv")]
    assert CliRunner().invoke(main, ["apply", *files[:2], "-o", files[2]]).exit_code == 0
    return pd.read_csv(files[2])


def test_an_empty_row_is_in_no_cluster(model, exams, tmp_path):
    rows = exams.iloc[:2].reindex([0, -1, 1]).assign(name=list("abc"))
    assert (model.clusters(rows) == -1).tolist() == [False, True, False]
    scored = applied(model, rows, tmp_path)
    assert scored["cluster"].tolist() == model.clusters(rows).tolist()
    assert scored["cluster_probability"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("column", "end", "typo"), [("marks", 100, 1000), ("rating", 5, 55), ("rating", 1, -99)]
)
def test_a_value_far_beyond_the_end_of_its_scale_is_odd(model, exams, column, end, typo):
    rows = exams.iloc[[1, 1]].assign(**{column: [end, typo]}).reset_index(drop=True)
    assert model.odd_rows(rows)[1] > model.odd_rows(exams).max()


def test_a_value_far_above_a_ceiling_is_unlikely(model, exams):
    assert np.diff(model.score_samples(exams.iloc[[1, 1]].assign(marks=[100, 1000]))) < -20


def test_a_density_with_a_ceiling_sums_to_one_across_it(model, exams):
    grid = np.arange(0.25, 250, 0.5)
    rest = model.score_samples(exams.iloc[[1]].assign(marks=np.nan)).item()
    density = np.exp(model.score_samples(exams.iloc[[1] * len(grid)].assign(marks=grid)) - rest)
    assert density.sum() * 0.5 == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("factor", [1e10, 1e300])
def test_an_enormous_value_gets_a_low_score_and_finite_answers(model, exams, factor):
    rows = pd.concat([exams.iloc[:3].assign(hours=factor), (exams.iloc[:3] + 1) * factor])
    assert model.score_samples(rows).between(-np.inf, -100, inclusive="neither").all()
    assert np.isfinite(model.predict(rows, "posts")).all(axis=None)


def test_draws_of_a_long_tailed_count_have_the_predicted_mean_and_spread(exams):
    model = ngsi.fit(exams, "GG+G", sizes=1, types={"posts": "count"}).model
    given = {"marks": 100, "hours": 32, "rating": 5}
    drawn = model.sample(8000, given=given)["posts"]
    mean, std = (part["posts"].item() for part in model.predict(given, "posts", return_std=True))
    assert drawn.mean() == pytest.approx(mean, abs=0.05 * std)
    assert drawn.std() == pytest.approx(std, rel=0.05)


def test_regimes_go_by_each_rows_date_and_unit(tmp_path):
    rng = np.random.default_rng(0)
    high = (np.arange(80)[:, None] // 10 + np.arange(4)) % 2
    panel = pd.DataFrame(1.2 * high.reshape(-1, 1) + rng.normal(size=(320, 3)), columns=list("abc")).assign(
        day=pd.date_range("2024-01-01", periods=80).repeat(4), shop=list("wxyz") * 80
    )
    found = ngsi.fit(panel, "HG+G", sizes=2, time="day", unit="shop")
    shuffled = panel.sample(frac=1, random_state=0)
    labels = found.model.clusters(shuffled)
    assert (labels.sort_index() == found.row_clusters).mean() > 0.98
    assert applied(found.model, shuffled, tmp_path)["cluster"].tolist() == labels.tolist()


def test_the_estimator_takes_rows_one_by_one_under_regimes():
    values = ngsi.simulate("HG+G", shape=(150, 4), size=2, noise=2)
    fitted = ngsi.StructureModel("HG+G", sizes=2).fit(values)
    assert np.allclose(fitted.transform(values)[::7], fitted.transform(values[::7]))


def test_a_value_against_a_declared_type_is_named_by_its_labels(model, exams):
    with pytest.raises(ngsi.InputError, match="row 'ann', column 'posts'"):
        model.clusters(exams.iloc[:1].assign(posts=0.5).set_axis(["ann"]))


def test_the_model_leaves_out_the_cells_that_the_fit_did_and_no_sound_ones(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2150, 2)) @ rng.normal(size=(2, 9)) + rng.normal(0, 0.3, (2150, 9))
    old, new = values[:150].copy(), np.where(rng.random((2000, 9)) < 0.6, np.nan, values[150:])
    old[[3, 40], [1, 4]] = [40, 5] * old[:, [1, 4]].std(axis=0)
    found = ngsi.fit(old, "GG+G")
    assert found._record.prepared.outliers.tolist() == [[3, 1], [40, 4]]
    found.model.save(tmp_path / "model.ngsi")
    model = ngsi.load(tmp_path / "model.ngsi")
    np.testing.assert_allclose(model.transform(old), found.factors().scores, atol=1e-6)
    screened = np.vstack([known.cells for _, known in model._schema.read(new).blocks()])
    assert np.array_equal(np.isnan(screened), np.isnan(new))
