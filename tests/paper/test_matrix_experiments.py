"""Each of the paper's matrix experiments runs at its small setting."""

import numpy as np
import pytest
import torch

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

PNG = b"\x89PNG"


def printed_rows(capsys):
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    return {label: cells for label, *cells in (line[2:-2].split(" | ") for line in lines)}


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


def test_table2_on_real_data(capsys, shared_data):
    table2.main(["--small", "--data", str(shared_data)])
    rows = printed_rows(capsys)
    assert len(rows["motion capture, depth 1"]) == len(rows["image patches, depth 1"]) == 6


def test_table3(capsys):
    table3.main(["--small"])
    assert list(printed_rows(capsys)) == ["Search", *matrix_runs.SEARCHES]


def test_figure4(capsys, tmp_path):
    figure4.main(["--small", "-o", str(tmp_path / "figure.png")])
    rows = printed_rows(capsys)
    assert float(rows["default"][-2]) > 0.85 and float(rows["cnn"][-2]) > 0.85
    assert (tmp_path / "figure.png").read_bytes().startswith(PNG)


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


def test_column_means(capsys):
    column_means.main(["--small"])
    rows = printed_rows(capsys)
    assert list(rows)[1:] == list(column_means.VIEWS)
    assert all(float(cell) == pytest.approx(1 / 9, abs=0.08) for cell in rows["Centred"])


def test_chain_remedy(capsys):
    chain_remedy.main(["--small"])
    on_chains, on_others, _ = printed_rows(capsys)["1 steps, chain weight 3"]
    assert float(on_chains) == pytest.approx(1 / 9, abs=0.05) == float(on_others)


def test_the_critic_loss_matches_its_closed_form_for_a_linear_critic():
    torch.manual_seed(0)
    critic, real, fake = torch.nn.Linear(5, 1), torch.randn(8, 5), torch.randn(8, 5)
    likelihood = critic(real).sigmoid() * (1 - critic(fake).sigmoid())
    expected = -likelihood.log().mean() + gan.PENALTY * critic.weight.square().sum()
    assert gan.critic_loss(critic, real, fake).item() == pytest.approx(expected.item(), abs=1e-5)


def test_mat2seq_learns():
    _, losses = mat2seq.train(steps=4, seed=0)
    assert np.isfinite(losses).all() and losses[-1] < losses[0]


def test_the_trained_mat2seq_spells_one_production():
    model = mat2seq.load()
    for rule in ("CG+G", "GC'+G", "s(G)", "G"):
        assert model.spell(ngsi.simulate(rule, shape=(300, 200), noise=0.3)) == rule
