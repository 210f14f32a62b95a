"""Each of the paper's matrix experiments runs at its small setting."""

import numpy as np
import pytest
import torch
from safetensors import safe_open

import ngsi
from benchmarks.paper import (
    chain_remedy,
    column_means,
    figure3,
    figure4,
    gan,
    mat2seq,
    matrix_runs,
    table2,
    table3,
    table4,
)
from benchmarks.paper.gan_check import check_fit
from ngsi.matrix.guide.cnn import SHIPPED_WEIGHTS
from ngsi.training.cnn import Recipe

PNG = b"\x89PNG"


def printed_rows(capsys):
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    return {label: cells for label, *cells in (line[2:-2].split(" | ") for line in lines)}


@pytest.mark.bench
def test_table2_and_figure3_share_their_runs(capsys, tmp_path, monkeypatch):
    common = ["--small", "--runs", str(tmp_path / "runs.json")]
    table2.main(common)
    rows = printed_rows(capsys)
    assert rows["Model"] == list(matrix_runs.METHODS)
    assert rows["**Runs right**"][0] == "1 of 1"
    assert float(rows["**Structures scored per run**"][0]) >= 9

    monkeypatch.delattr(matrix_runs, "infer")
    figure3.main([*common, "-o", str(tmp_path / "figure.png")])
    assert len(printed_rows(capsys)["**Mean**"]) == 3
    assert (tmp_path / "figure.png").read_bytes().startswith(PNG)


@pytest.mark.bench
def test_table2_on_real_data(capsys, shared_data):
    table2.main(["--small", "--data", str(shared_data)])
    rows = printed_rows(capsys)
    assert len(rows["motion capture at depth 1"]) == len(rows["image patches at depth 1"]) == 3
    assert len(rows["motion capture, depth 1"]) == len(rows["Data"]) == 3


@pytest.mark.bench
def test_table3(capsys):
    table3.main(["--small"])
    assert list(printed_rows(capsys)) == ["Search", *matrix_runs.SEARCHES]


@pytest.mark.bench
def test_figure4(capsys, tmp_path):
    figure4.main(["--small", "-o", str(tmp_path / "figure.png")])
    rows = printed_rows(capsys)
    assert float(rows["default"][-2]) > 0.85 and float(rows["cnn"][-2]) > 0.85
    assert (tmp_path / "figure.png").read_bytes().startswith(PNG)


@pytest.mark.bench
def test_table4(capsys):
    table4.main(["--small"])
    rows = printed_rows(capsys)
    hidden = [f"{kind}{number}" for number in range(1, 5) for kind in ("fc", "relu")]
    assert list(rows)[5:] == [
        "Layer",
        "noise",
        *hidden,
        "fc5",
        "fc5's codes, with white noise",
        "training data",
    ]
    assert rows["noise"][0] == "`G`"


@pytest.mark.bench
def test_the_check_of_fit_passes_more_data_and_fails_a_gaussian_of_its_covariance():
    data, loadings = gan.draw_data(60_000, seed=0)
    real, more = data.numpy()[::2], data.numpy()[1::2]
    assert all(check.passed for check in check_fit(real, more, loadings))
    gaussian = np.random.default_rng(0).multivariate_normal(np.zeros(gan.WIDTH), np.cov(real.T), 5000)
    assert [check.passed for check in check_fit(real, gaussian, loadings)] == [False, False, True, False]


def test_folding_the_centring_into_the_biases_keeps_the_output():
    torch.manual_seed(0)
    generator, noise = gan.make_generator(), torch.randn(50, gan.NOISE_WIDTH)
    centred = gan.run_centred(generator, noise)
    gan.fold_centring(generator, noise)
    torch.testing.assert_close(generator(noise), centred)


class ReadsViews(torch.nn.Module):
    """Stands for a trained network. It says MG+G of sorted rows, BG+G of column means, and else GG+G."""

    def forward(self, canvases):
        cells = canvases[0, 0]
        is_sorted, has_means = cells.norm(dim=1).diff().min() > -1e-4, cells.mean(dim=0).std() > 0.15
        rule = "MG+G" if is_sorted else "BG+G" if has_means else "GG+G"
        return 100.0 * torch.tensor([[label == rule for label in figure4.LABELS]])


def test_column_means_scores_each_rule_under_each_view(capsys, monkeypatch):
    monkeypatch.setattr(column_means, "trained", lambda view, steps: ReadsViews())
    column_means.main(["--small"])
    assert printed_rows(capsys) == {
        "The CNN sees": ["`GG+G`", "`MG+G`", "`BG+G`"],
        "Centred": ["1.00", "0.00", "0.00"],
        "Column means kept": ["1.00", "0.00", "1.00"],
        "Centred, rows sorted by length": ["0.00", "1.00", "0.00"],
    }


@pytest.mark.bench
def test_column_means_trains_on_its_three_rules_through_the_view():
    shown = []

    def view(matrix):
        shown.append(matrix)
        return matrix

    before, after = (column_means.trained(view, steps) for steps in (0, 5))
    assert len(shown) == 5 * Recipe.batch_size
    # Five steps teach it no more than that the other rules never come.
    untaught, taught = (np.mean(column_means.on_the_true_rule(own, view, 2)) for own in (before, after))
    assert taught > 1.2 * untaught


@pytest.mark.bench
def test_chain_remedy_trains_with_more_chains_and_scores_them_apart(capsys, monkeypatch, tmp_path):
    chains = np.isin(figure4.LABELS, ["CG+G", "GC'+G"])
    confusion = np.diag(np.where(chains, 0.9, 0.4))
    monkeypatch.setattr(chain_remedy, "probabilities", lambda *_, **__: confusion[None, :, None])
    chain_remedy.main(["--small", "--folder", str(tmp_path)])
    assert printed_rows(capsys)["1 steps, chain weight 3"][:2] == ["0.90", "0.40"]
    with safe_open(next(tmp_path.iterdir()), "pt") as file:
        assert "--chain-weight 3" in file.metadata()["command"]


@pytest.mark.bench
def test_the_shipped_cnn_needs_no_chain_remedy():
    on_chains, on_others, right = chain_remedy.measure(SHIPPED_WEIGHTS, 2)
    assert float(on_chains) > 0.9 and float(on_others) > 0.9 and right == "2 of 2"


def test_the_critic_loss_matches_its_closed_form_for_a_linear_critic():
    torch.manual_seed(0)
    critic, real, fake = torch.nn.Linear(5, 1), torch.randn(8, 5), torch.randn(8, 5)
    likelihood = critic(real).sigmoid() * (1 - critic(fake).sigmoid())
    expected = -likelihood.log().mean() + gan.PENALTY * critic.weight.square().sum()
    assert gan.critic_loss(critic, real, fake).item() == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.bench
def test_mat2seq_learns():
    _, losses = mat2seq.train(steps=4, seed=0)
    assert np.isfinite(losses).all() and losses[-1] < losses[0]


def test_the_trained_mat2seq_spells_one_production():
    model = mat2seq.load()
    for rule in ("CG+G", "GC'+G", "s(G)", "G"):
        assert model.spell(ngsi.simulate(rule, shape=(300, 200), noise=0.3)) == rule
