import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks import ranks
from benchmarks.paper.algorithm1 import follow_guider
from benchmarks.planted import Case
from benchmarks.suite import with_gaps
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.grammar.structure import Leaf
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.guide.guider import load_guider
from ngsi.matrix.judge.ranking import ranked
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.observe import sample
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules import scales
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import ordered_axes, parse
from ngsi.matrix.select import discovery
from ngsi.matrix.select.domain import MatrixDomain
from ngsi.matrix.starts.features import find_features
from ngsi.matrix.starts.residual import Residual

PLANTED = [
    Case(model, shape, size, 0.5, transposed)
    for model, shape, size in [
        ("low rank", (100, 60), 3),
        ("clustering", (120, 50), 4),
        ("binary features", (150, 60), 4),
        ("random walk", (120, 30), 0),
        ("sparse coding", (300, 50), 4),
        ("co-clustering", (100, 120), 5),
        ("clustered factors", (250, 60), 6),
        ("binary factors", (300, 60), 6),
        ("clustered series", (150, 80), 4),
        ("linear dynamical system", (200, 60), 4),
    ]
    for transposed in (False, True)
]


def search(values, **options):
    return discovery.search(GroupFinder(prepare(values)), **options)


@pytest.mark.bench_but(
    "clustered series, 150 x 80, size 4",
    "low rank, 100 x 60, size 3",
    "linear dynamical system, 200 x 60, size 4",
)
@pytest.mark.parametrize("case", PLANTED, ids=str)
def test_a_planted_structure_is_found(case):
    assert str(ngsi.discover(case.draw(7)).structure) in case.answers


@pytest.mark.bench
@pytest.mark.parametrize("shape", [(4, 50), (12, 12), (300, 3), (60, 80)])
def test_noise_has_no_structure(shape):
    rng = np.random.default_rng(0)
    assert str(ngsi.discover(rng.normal(size=shape)).structure) == "G"
    assert str(ngsi.discover(rng.standard_t(2.5, shape)).structure) in ("G", "s(G)")


@pytest.mark.parametrize(("levels", "shape"), [(2, (300, 5)), (5, (400, 3))])
def test_independent_ratings_are_not_clusters_or_features(levels, shape):
    assert str(ngsi.discover(np.random.default_rng(0).integers(levels, size=shape)).structure) == "G"


@pytest.mark.bench
def test_exhaustive_search_agrees_and_fits_more():
    values = Case("clustering", (80, 30), 3).draw(1)
    guided, exhaustive = (ngsi.discover(values, guider=guider, depth=2) for guider in ("default", None))
    assert guided.structure == exhaustive.structure == parse("MG+G")
    assert len(exhaustive.candidates) > 4 * len(guided.candidates)


def test_the_same_seed_gives_the_same_result():
    values = Case("binary features", (80, 40), 3).draw(2)
    first, second = (ngsi.discover(values, seed=5).candidates.drop(columns="seconds") for _ in range(2))
    assert first.equals(second)


def test_sorted_clusters_are_clusters_when_order_is_ruled_out():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, 30)) + 2 * rng.normal(size=(4, 30))[np.arange(120) // 30]
    found = ngsi.discover(values, order="none")
    assert str(found.structure) == "MG+G"
    assert not any(ordered_axes(parse(str(text))) for text in found.candidates.structure)
    assert not ordered_axes(ngsi.discover(rng.permutation(values)).structure)


def test_a_numerical_failure_is_recorded_and_the_rest_go_on(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError("made to fail")

    monkeypatch.setattr(scales, "HeavyTailed", fail)
    findings = search(Case("low rank", (40, 30), 2).draw(0), guider=None, depth=1)
    statuses = {str(candidate.structure): candidate.status for candidate in findings.candidates}
    assert statuses["s(G)"] == "failed: made to fail" and str(findings.picked) == "GG+G"


def test_a_bug_in_a_fit_is_not_passed_off_as_a_failed_candidate(monkeypatch):
    monkeypatch.setattr(scales, "HeavyTailed", lambda *_: np.ones(2) + np.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        discovery.compare(Case("low rank", (40, 30), 2).draw(0), [parse("s(G)")])


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    values = with_gaps(Case("low rank", (60, 30), 4).draw(0), 0.4)
    assert "converged" not in " ".join(ngsi.fit(values, "GG+G").notes)
    iterated = Factorisation.iterated
    monkeypatch.setattr(
        Factorisation, "iterated", lambda model, *limits: replace(iterated(model, 1), movement=100.0)
    )
    assert "not converged" in " ".join(ngsi.fit(values, "GG+G").notes)


def test_a_deadline_or_ctrl_c_gives_the_best_so_far():
    values = Case("co-clustering", (100, 100), 4).draw(0)
    late = search(values, deadline=time.monotonic())
    assert not late.complete and str(late.picked) == "G"
    rounds = []

    def interrupt(message):
        rounds.append(message)
        if len(rounds) == 2:
            raise KeyboardInterrupt

    stopped = search(values, progress=interrupt)
    assert not stopped.complete and stopped.picked.depth == 1


@pytest.mark.parametrize("layout", ["tall", "wide", "sparse"])
def test_the_final_fit_covers_what_the_sample_left_out(monkeypatch, layout):
    monkeypatch.setattr(sample, "SAMPLE_SIDE", 100)
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    values = 2 * rng.normal(size=(3, 40))[labels] + rng.normal(size=(600, 40))
    if layout == "wide":
        side = fit_whole(values.T, parse("GM'+G")).summary.columns
    else:
        side = fit_whole(
            sparse.csr_array(values) if layout == "sparse" else values, parse("MG+G")
        ).summary.rows
    assert adjusted_rand_score(labels, side.memberships.argmax(axis=1)) == 1


def test_plain_algorithm_one_follows_the_guider():
    values = Case("linear dynamical system", (200, 100), 5).draw(0)
    assert str(follow_guider(values, "default")) in ("(CG+G)G+G", "C(GG+G)+G")


@pytest.mark.bench
def test_training_is_seeded_and_writes_a_usable_guider(tmp_path):
    pytest.importorskip("torch")
    from ngsi.training.matrix import train_matrix_guider
    from ngsi.training.streams import Streams

    paths = [tmp_path / "a.safetensors", tmp_path / "b.safetensors"]
    for path in paths:
        (folder := path.with_suffix("")).mkdir()
        train_matrix_guider(
            path, Streams(1, folder, 1, print), matrices=10, searches=1, steps=5, device="cpu"
        )
    values = np.random.default_rng(0).normal(size=(30, 7))
    first, second = (load_guider(path).probabilities(values) for path in paths)
    assert np.array_equal(first, second) and first.sum() == pytest.approx(1)
    paths[0].write_bytes(paths[0].read_bytes()[:100])
    with pytest.raises(ngsi.InputError, match="damaged"):
        load_guider(paths[0])


@pytest.mark.bench
def test_motion_capture_is_a_chain_of_low_rank(shared_data):
    found = ngsi.discover(ngsi.read_matrix(shared_data / "mocap" / "mocap_200_noisy.csv"))
    assert "row" in ordered_axes(found.structure) and "rank" in found.sizes


def test_clusters_by_features_keeps_its_clusters():
    assert row_source(ngsi.discover(Case("clusters by features", (150, 120), 6).draw(3)).structure) == Leaf(
        "M"
    )


def test_features_are_found_when_they_outnumber_the_visible_dimensions():
    rng = np.random.default_rng(0)
    truth = (rng.random((250, 8)) < 0.2).astype(float)
    points = truth @ rng.normal(0, 5, (8, 5)) + rng.normal(size=(250, 5))
    found = find_features(points, 5, Residual(False, 100), None, rng, False)
    assert found.shape[1] == 8
    assert np.corrcoef(truth.T, found.T)[:8, 8:].max(axis=1).min() > 0.9


@pytest.mark.parametrize(("inner_noise", "expected"), [(0, "M(GM'+G)+G"), (0.5, "(MG+G)M'+G")])
def test_the_second_formula_of_co_clustering_needs_real_inner_noise(inner_noise, expected):
    rng = np.random.default_rng(0)
    profiles = rng.normal(size=(4, 4))[rng.integers(4, size=120)] + inner_noise * rng.normal(size=(120, 4))
    values = profiles[:, rng.integers(4, size=100)] + rng.normal(size=(120, 100))
    assert str(discovery.compare(values, [parse("(MG+G)M'+G"), parse("M(GM'+G)+G")]).picked) == expected


def test_a_chain_of_factors_is_found_though_plain_factors_lead_at_first():
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 60)) + rng.normal(size=(300, 60))
    values = lfilter([1], [1, -0.9], steps, axis=0)
    assert str(search(values / values.std()).picked) == "C(GG+G)+G"


def test_better_siblings_of_the_pick_do_not_crowd_out_a_root_chain(monkeypatch):
    monkeypatch.setattr(MatrixDomain, "_promising", lambda *_: True)
    values = Case("linear dynamical system", (150, 60), 3, 0.1).draw(0)
    formulas = ("GG+G", "CG+G", "(CG+G)G+G", "s(G)G+G", "(Cs(G)+G)G+G")
    with discovery.open_trials(values, None, 0) as trials:
        trials.run([Trial(parse(formula), trials.root, 1) for formula in formulas], drops=False)
        factors, chain, *grown = (trials.all[parse(formula)] for formula in formulas)
        assert ranked([chain, *grown])[-1] is chain
        domain = MatrixDomain(trials, load_guider("default"), 3, None, ["row"])
        assert chain in domain.select([factors, chain], [SimpleNamespace(state=trial) for trial in grown])


@pytest.mark.bench
@pytest.mark.parametrize("seed", range(3))
def test_unequal_noise_adds_no_factors(seed):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 20))
    assert ngsi.discover(signal + rng.normal(size=(500, 20)) * rng.uniform(0.5, 1.5, 20)).sizes == {"rank": 3}


@pytest.mark.bench
@pytest.mark.parametrize("share", [0, 0.2])
def test_factors_get_their_planted_rank_in_any_shape(share):
    cases = [ranks.draw(seed) for seed in range(40)]
    found = [fit_whole(with_gaps(case.values[:600], share), parse("GG+G")).summary for case in cases]
    assert sum(own.sizes["rank"] != case.rank for own, case in zip(found, cases, strict=True)) <= 2


@pytest.mark.bench
def test_nine_tests_have_three_factors_and_noise_in_every_column(shared_data):
    scores = ngsi.read_matrix(shared_data / "scales" / "nine_tests.csv")
    found = ngsi.fit(scores, "GG+G")
    assert found.sizes == {"rank": 3}
    assert (found.components["column_noise"].noise_std > 0.4 * scores.std()).all()
