"""The convolutional guider and its training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ngsi
from ngsi.cli import main
from ngsi.matrix.guide.cnn import CLASSES, SHIPPED_WEIGHTS, RuleNetwork, crops, load_cnn, to_canvases
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.training.cnn import PAPER_RECIPE, Recipe, train_cnn
from ngsi.training.cnn_data import draw_batch
from ngsi.training.cnn_optimizers import _orthogonalise

TINY = Recipe(width=2, steps=4, batch_size=2, bfloat16=False)


@pytest.fixture(scope="module")
def guider():
    return load_cnn()


def test_the_indicator_marks_the_matrix_and_the_rest_is_zero():
    values, indicator, in_order = to_canvases([np.random.default_rng(0).normal(5, 3, (30, 7))])[0]
    assert indicator[:30, :7].all() and indicator.sum() == 210
    assert not values[indicator == 0].any()
    assert values[:30, :7].square().mean() == pytest.approx(1)
    assert not in_order[indicator == 0].any()
    assert torch.equal(in_order[:30], values[values[:30].norm(dim=1).argsort()])


def test_crops_cover_a_large_matrix_and_stay_few_for_a_huge_one():
    cells = np.arange(730 * 210).reshape(730, 210)
    blocks = crops(cells)
    assert {block.shape for block in blocks} == {(200, 200)}
    assert len(np.unique(blocks)) == cells.size
    assert len(crops(np.broadcast_to(0.0, (100_000, 5000)))) == 16


@pytest.mark.parametrize("shape", [(2, 1), (150, 10), (10, 450)])
def test_probabilities_do_not_depend_on_units_or_offsets(guider, shape):
    matrix = np.random.default_rng(0).standard_normal(shape)
    found = guider.probabilities(matrix)
    assert found.shape == (len(CLASSES),) and found.sum() == pytest.approx(1)
    np.testing.assert_allclose(guider.probabilities(1e200 * (matrix + np.arange(shape[1]))), found, atol=1e-4)
    assert np.isfinite(guider.probabilities(np.zeros(shape))).all()


@pytest.mark.bench
def test_the_shipped_network_has_learned_the_rules(guider):
    right = [
        CLASSES[guider.probabilities(ngsi.simulate(rule, noise=0.3, seed=seed)).argmax()] == rule
        for rule in CLASSES
        for seed in range(3)
    ]
    assert np.mean(right) > 0.9


@pytest.mark.bench
@pytest.mark.parametrize("rule", ["GG+G", "MG+G", "BG+G"])
def test_row_structures_are_told_apart_whatever_the_column_means(guider, rule):
    offsets = 5 * np.random.default_rng(0).standard_normal(200)
    found = [guider.probabilities(ngsi.simulate(rule, seed=seed) + offsets) for seed in range(5)]
    assert np.mean(found, axis=0)[guider.classes.index(rule)] > 0.8


def test_the_shipped_network_is_small_and_comes_from_the_default_recipe():
    assert SHIPPED_WEIGHTS.stat().st_size < 3_000_000
    with safe_open(SHIPPED_WEIGHTS, "pt") as file:
        assert file.metadata()["command"] == Recipe().command


def test_it_guides_a_search():
    found = ngsi.discover(ngsi.simulate("MG+G", shape=(120, 40), size=4, noise=0.3), guider="cnn", depth=1)
    assert str(found.structure) == "MG+G"
    assert found.candidates["probability"].notna().any()


def test_co_clusters_are_found_although_it_takes_them_for_features():
    values = ngsi.simulate("M(GM'+G)+G", shape=(200, 200), size=10, noise=1, seed=1)
    found = ngsi.discover(values, guider="cnn", n_jobs=1)
    assert found.candidates.set_index("structure").loc["BG+G", "probability"] > 0.5
    assert set(found.sizes) == {"row_clusters", "column_clusters"}


def test_the_paper_recipe_has_the_released_architecture():
    with torch.device("meta"):
        network = RuleNetwork(
            PAPER_RECIPE.width, batch_norm=PAPER_RECIPE.batch_norm, sorted_copy=PAPER_RECIPE.sorted_copy
        )
    channels = [layer.out_channels for layer in network.encoder if isinstance(layer, torch.nn.Conv2d)]
    assert network.channels == 2
    assert channels == [64, 64, 128, 128, 128, 128, 256, 512, 512]
    assert sum(isinstance(layer, torch.nn.InstanceNorm2d) for layer in network.encoder) == 2


def test_chain_weight_draws_more_chains():
    _, labels = draw_batch(np.random.default_rng(0), 100, chain_weight=14)
    assert np.mean([bool(ordered_axes(CLASSES[label])) for label in labels]) == pytest.approx(0.8, abs=0.12)


def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values():
    matrix = torch.randn(6, 20, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, 6)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.allclose(left.T @ _orthogonalise(matrix) @ right.T, torch.eye(6), atol=0.35)


@pytest.mark.parametrize("recipe", [TINY, replace(PAPER_RECIPE, width=2, steps=4, batch_size=2)])
def test_an_interrupted_run_resumes_to_the_same_weights(recipe, tmp_path):
    def interrupt(step, loss):
        if step == 3:
            raise KeyboardInterrupt

    whole, resumed, checkpoint = (tmp_path / name for name in ("whole", "resumed", "checkpoint"))
    train_cnn(whole, recipe)
    with pytest.raises(KeyboardInterrupt):
        train_cnn(resumed, recipe, checkpoint=checkpoint, checkpoint_every=2, on_step=interrupt)
    steps = []
    train_cnn(resumed, recipe, checkpoint=checkpoint, on_step=lambda step, loss: steps.append(step))
    assert steps == [3, 4]
    torch.testing.assert_close(load_file(resumed), load_file(whole), rtol=0, atol=0)
    with pytest.raises(ngsi.InputError, match="seed=0"):
        train_cnn(resumed, replace(recipe, seed=1), checkpoint=checkpoint)
    with pytest.raises(ngsi.InputError, match="not a checkpoint"):
        train_cnn(resumed, recipe, checkpoint=whole)


def test_the_command_writes_a_file_that_discover_accepts(tmp_path):
    path = tmp_path / "mine.safetensors"
    arguments = [
        "train",
        "cnn",
        "-o",
        str(path),
        "--paper",
        "--width",
        "2",
        "--steps",
        "1",
        "--batch-size",
        "2",
    ]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    found = ngsi.discover(ngsi.simulate("G", shape=(30, 8)), guider=path, depth=1)
    assert str(found.structure) == "G"
    refused = CliRunner().invoke(main, [*arguments, "--device", "abacus"])
    assert refused.exit_code == 2 and "abacus" in refused.stderr


def test_a_file_of_other_weights_is_refused(tmp_path):
    save_file({"encoder.0.bias": torch.zeros(3)}, tmp_path / "other")
    (tmp_path / "junk").write_text("junk")
    for name in ("other", "junk", "absent"):
        with pytest.raises(ngsi.InputError, match="does not hold the weights"):
            load_cnn(tmp_path / name)
