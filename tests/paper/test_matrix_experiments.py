"""Each of the paper's matrix experiments runs at its small setting."""

import numpy as np
import pytest
import torch

import ngsi
from benchmarks.paper import chain_remedy, figure3, figure4, gan, mat2seq, matrix_runs, table2, table3, table4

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
    assert float(rows["default"][-2]) > 0.85 and float(rows["cnn"][-2]) > 0.4
    assert (tmp_path / "figure.png").read_bytes().startswith(PNG)


def test_table4(capsys):
    table4.main(["--small"])
    rows = printed_rows(capsys)
    assert list(rows) == ["Layer", "noise", "fc1", "fc2", "fc3", "fc4", "fc5", "training data"]
    assert rows["noise"][0] == "`G`"


def test_chain_remedy(capsys):
    chain_remedy.main(["--small"])
    on_chains, on_others, _ = printed_rows(capsys)["1 steps, chain weight 3"]
    assert float(on_chains) == pytest.approx(1 / 9, abs=0.05) == float(on_others)


def test_the_critic_loss_matches_its_closed_form_for_a_linear_critic():
    torch.manual_seed(0)
    critic, real, fake = torch.nn.Linear(5, 1), torch.randn(8, 5), torch.randn(8, 5)
    slope = critic.weight.detach()[0]
    expected = (fake - real).mean(dim=0) @ slope + gan.PENALTY * (slope.norm() - 1) ** 2
    assert gan.critic_loss(critic, real, fake).item() == pytest.approx(expected.item(), abs=1e-5)


def test_mat2seq_learns():
    _, losses = mat2seq.train(steps=4, seed=0)
    assert np.isfinite(losses).all() and losses[-1] < losses[0]


def test_the_trained_mat2seq_spells_one_production():
    model = mat2seq.load()
    for rule in ("CG+G", "GC'+G", "s(G)", "G"):
        assert model.spell(ngsi.simulate(rule, shape=(300, 200), noise=0.3)) == rule
