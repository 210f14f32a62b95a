"""``TG+G``: rows along one curve."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import spearmanr

import ngsi
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.fit import whole
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.curve import Curve, codes_at
from ngsi.matrix.rules.gradient import GradientRule
from ngsi.matrix.rules.gradient.exhibit import among_rows, thirds
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.matrix.select.folds import Folds
from ngsi.training.simulator import curves

RULE = GradientRule()


def arc(rng, places):
    angles = 1.6 * np.pi * places
    return np.hstack([np.cos(angles), np.sin(angles)]) + 0.12 * rng.normal(size=(len(places), 2))


def arc_and_idle_columns(rng, places):
    return np.hstack([arc(rng, places), rng.normal(size=(len(places), 2))])


def species(rng, places):
    depths = rng.lognormal(0, 0.3, places.shape)
    return 1.0 * rng.poisson(40 * depths * np.exp(-0.5 * ((places - np.linspace(0, 1, 24)) / 0.09) ** 2))


def switches(rng, places):
    signal = np.tanh(10 * (places - np.linspace(0.1, 0.9, 10)))
    values = signal + 0.25 * rng.normal(size=signal.shape)
    return np.where(rng.random(values.shape) < 0.1, np.nan, values)


def drawn(kind, rows=160):
    rng = np.random.default_rng(0)
    places = rng.beta(1.5, 1, (rows, 1))
    return kind(rng, places), places[:, 0]


def block_of(values):
    prepared = prepare(values)
    return Cells.of(prepared.values, prepared.steps, prepared.observation)


def diagnostics(kind):
    return RULE.diagnostics(Engine(block_of(drawn(kind)[0]), 0).fit(RULE.form))


@pytest.mark.parametrize("per_row", [False, True])
def test_the_priors_posterior_is_that_of_its_mixture_and_near_that_of_the_curve(per_row):
    rng, prior = np.random.default_rng(0), Curve(np.full(60, 1 / 60), 3)
    roots = 4 * rng.normal(size=(5 if per_row else 1, 4, 6))
    precision = roots @ roots.mT
    linear = (precision @ codes_at(np.linspace(0.3, 0.7, 5), 3)[..., None])[..., 0]
    evidence = Evidence(linear, precision if per_row else precision[0])
    found, plain = prior.infer(evidence), Prior.infer(prior, evidence)
    for name in ("mean", "covariance", "log_evidence"):
        np.testing.assert_allclose(getattr(found, name), getattr(plain, name), atol=1e-9)
    exact = logsumexp(evidence.at(codes_at(np.linspace(0, 1, 2000), 3)), axis=1) - np.log(2000)
    np.testing.assert_allclose(found.log_evidence, exact, atol=0.03)


@pytest.mark.parametrize("kind", [arc, arc_and_idle_columns, species, switches])
def test_it_finds_the_order_and_predicts_new_rows_better_than_factors(kind):
    values, places = drawn(kind)
    folds = Folds.of(block_of(values), 0)
    fold = folds.fold(0)
    curve, factors = map(Engine(fold.training, 0).fit, (RULE.form, LOW_RANK))
    assert abs(spearmanr(curve.codes.mean[:, 0], places[folds.row_folds != 0])[0]) > 0.97
    scores = curve.score_rows(fold.new_rows)
    assert np.mean(scores - factors.score_rows(fold.new_rows)) > 0.5
    rows = np.where(fold.new_rows.masked(np.ones(1)) > 0, fold.new_rows.values, np.nan)
    # The score is exact, or for counts a close lower bound.
    excess = curve.row_model().condition(rows).log_density - scores
    assert excess.min() > -0.2 and np.median(excess) < 0.5 and excess.max() < 30


def test_its_diagnostics_tell_a_curve_from_what_resembles_one():
    def bent_by_margins(rng, places):
        scores = 4 * (places - 0.6) + 0.3 * rng.normal(size=(len(places), 10))
        return np.tanh(scores - np.linspace(-1, 1, 10))

    def sheet(rng, places):
        codes = np.hstack([places, rng.random(places.shape)])
        return codes @ rng.normal(size=(2, 30)) + 0.05 * rng.normal(size=(len(places), 30))

    def clusters_on_a_path(rng, places):
        return switches(rng, np.round(3 * places) / 3)

    curve = diagnostics(switches)
    assert diagnostics(bent_by_margins)["curve_bend_of_ranks"] < 0.03 < curve["curve_bend_of_ranks"] / 2
    assert diagnostics(sheet)["curve_leftover"] > 1 > 0.3 > curve["curve_leftover"]
    assert diagnostics(clusters_on_a_path)["curve_dip"] < 0.1 < 0.3 < curve["curve_dip"]


def test_positions_and_curves_are_in_the_inputs_terms_and_survive_saving(tmp_path):
    values, planted = ngsi.simulate("TG+G", shape=(100, 14), noise=0.05, return_components=True)
    truth, scales = planted["row_positions"][:, 0], np.arange(1, 15)
    table = pd.DataFrame(100 + values * scales).add_prefix("gene_")
    found = ngsi.fit(table, "TG+G")
    places, lines = found.components["row_positions"], found.components["column_curves"]
    assert found.sizes == {} and places.shape == (100, 1) and places["position"].between(0, 1).all()
    assert abs(spearmanr(places["position"], truth)[0]) > 0.99
    along = np.interp(places["position"], lines.index, lines["gene_13"])
    assert np.std(along - (100 + 14 * planted["signal"][:, 13])) < 0.12 * 14

    found.model.save(tmp_path / "model.ngsi")
    model = ngsi.load(tmp_path / "model.ngsi")
    pd.testing.assert_frame_equal(model.transform(table), places)
    assert model.score_samples(model.sample(200)).mean() == pytest.approx(
        model.score_samples(table).mean(), abs=1.5
    )
    found.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Columns against position" in page and "Rows are sorted by position" in page


def test_the_depths_of_counts_keep_nothing_of_their_curves():
    """At the ends most species are rare, which a low depth would explain as well."""
    rng = np.random.default_rng(0)
    places, depths = rng.random((100, 1)), rng.lognormal(0, 0.3, (100, 1))
    rates = 0.02 + 24 * np.exp(-0.5 * ((places - np.linspace(0, 1, 20)) / 0.2) ** 2)
    found = ngsi.fit(counts := 1.0 * rng.poisson(depths * rates), "TG+G")
    shown = found.components
    lines = shown["column_curves"].loc[shown["row_positions"]["position"].round(2)]
    assert np.std(lines.to_numpy() - rates) < 0.25 * rates.std()
    assert np.corrcoef(shown["row_exposure"]["exposure"], depths[:, 0])[0, 1] > 0.85
    assert found.sample(500).sum(axis=1).std() == pytest.approx(counts.sum(axis=1).std(), rel=0.25)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_direction_follows_from_the_whole_table_and_not_from_its_sample(sign, monkeypatch):
    values, places = drawn(switches, 80)
    values = np.nan_to_num(values) * np.r_[np.ones(5), -np.ones(5)] * sign
    monkeypatch.setattr(whole, "sample", lambda *_: (np.arange(60), np.arange(1, 10)))
    prepared = prepare(values)
    summary = whole.fit_whole(prepared.values, RULE.form).summary
    assert sign * spearmanr(RULE.coordinates(summary.rows.codes), places)[0] > 0.95
    assert np.std(summary.signal() - prepared.values) < 0.6


@pytest.mark.parametrize(("draw", "structure"), [(curves.gradient, RULE.form), (curves.straight, LOW_RANK)])
def test_the_simulators_tables_are_small_and_labelled(draw, structure):
    for seed in range(25):
        planted = draw(np.random.default_rng(seed))
        assert planted.structure == structure and planted.values.size <= curves.MOST_CELLS
        assert len(planted.values) >= 40 and not np.isinf(planted.values).any()


def test_a_row_off_the_curve_is_far_odder_than_those_on_it():
    values = ngsi.simulate("TG+G", shape=(150, 12), noise=0.05, seed=1)
    values[0, :6] = -values[0, :6]
    odd = ngsi.fit(values, "TG+G").odd_rows()
    assert odd.index[0] == 0 and odd.iloc[1] < 20


def test_a_lone_row_does_not_speak_for_its_third():
    grid, places = np.linspace(0, 1, 101), np.r_[np.linspace(0, 0.5, 29), 1.0]
    effects = np.column_stack([4 * (grid - 0.25), 40.0 * (grid > 0.9)])
    shown = SimpleNamespace(coordinates=places[:, None], effects=effects, names=lambda *_: [])
    assert thirds(shown)[-1].values.argmax() == 0


def test_no_curve_is_drawn_across_a_stretch_without_rows():
    assert np.flatnonzero(among_rows(np.array([0.1, 0.2, 0.3, 0.9]))).tolist() == [*range(10, 31), 90]
