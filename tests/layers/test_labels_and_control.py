"""Rows traced to their samples, pooling, labels and the untrained control."""

import numpy as np
import pytest

import ngsi
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.select.folds import Folds

torch = pytest.importorskip("torch")
nn = torch.nn


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.same = nn.Identity()

    def forward(self, x, attention_mask):
        return self.same(x)


@pytest.fixture
def batches():
    values = torch.from_numpy(np.random.default_rng(0).normal(size=(24, 5, 6)))
    mask = torch.arange(5) < (2 + torch.arange(24) % 4)[:, None]
    return (
        values,
        mask,
        [{"x": x, "attention_mask": m} for x, m in zip(values.split(10), mask.split(10), strict=True)],
    )


def test_each_row_is_traced_to_its_sample_and_position(batches):
    values, mask, inputs = batches
    table = ngsi.inspect_layers(Tokens(), inputs, max_rows=50, depth=1)
    origins, matrix = table.origins["same"], table.results["same"].impute()
    assert origins.index.equals(matrix.index) and mask.numpy()[origins["sample"], origins["position"]].all()
    np.testing.assert_array_equal(matrix, values.numpy()[origins["sample"], origins["position"]])


@pytest.mark.bench_but("mean")
@pytest.mark.parametrize("pool", ["mean", "first", "last"])
def test_pooling_gives_a_row_for_each_sample_without_its_padding(batches, pool):
    values, mask, inputs = batches
    choose = {"mean": lambda x: x.mean(0), "first": lambda x: x[0], "last": lambda x: x[-1]}[pool]
    matrix = ngsi.inspect_layers(Tokens(), inputs, pool=pool, depth=1).results["same"].impute()
    np.testing.assert_allclose(
        matrix, [choose(x[m]).numpy() for x, m in zip(values, mask, strict=True)], atol=1e-6
    )


def test_the_rows_of_one_sample_are_held_out_together():
    samples = np.repeat(np.arange(20), 7)
    folds = Folds.of(Cells.of(np.zeros((140, 3))), 0, samples).row_folds.reshape(20, 7)
    assert (folds == folds[:, :1]).all() and set(folds[:, 0]) == {0, 1, 2, 3}


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
def test_a_layer_that_separates_the_classes_agrees_with_them_and_its_control_does_not(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=150)
    inputs = np.column_stack([np.eye(3)[labels], np.zeros((150, 20))]) + rng.normal(size=(150, 23)) * (
        [0.1] * 3 + [1] * 20
    )
    model = nn.Sequential(nn.Linear(23, 8))
    with torch.no_grad():
        model[0].weight.copy_(torch.from_numpy(rng.normal(size=(8, 23)) * ([3] * 3 + [0.05] * 20)))
    before = model[0].weight.clone()
    table = ngsi.inspect_layers(model, inputs, labels=labels, control=True, repeats=2)
    assert table.agreement[0] > 0.95 and table.control_agreement[0] < 0.2 and table.stability[0] == 1
    assert table.row_clusters[0] == 3 == len(set(table.results["0"].clusters())) and torch.equal(
        before, model[0].weight
    )
    table.report(tmp_path / "layers.html")
    assert "Untrained" in (tmp_path / "layers.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("option", [{"labels": [0, 1]}, {"labels": np.zeros((20, 2))}, {"pool": "max"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ngsi.InputError, match=next(iter(option))):
        ngsi.inspect_layers(nn.Linear(3, 4), torch.ones(20, 3), **option)
