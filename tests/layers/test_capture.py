"""Which numbers of a model end up in which matrix."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from ngsi import InputError
from ngsi.layers.capture import NEVER_CALLED, record_layers


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def record(model, inputs, layers=None, max_rows=10_000, max_units=1000):
    return record_layers(model, inputs, layers, max_rows=max_rows, max_units=max_units, seed=0)


def matrices(model, inputs, layers=None, **limits):
    recordings = record(model, inputs, layers, **limits)
    return {name: recording.finish() for name, recording in recordings.items() if not recording.problem}


def assert_holds(matrix, tensor):
    np.testing.assert_allclose(matrix, tensor.detach().double(), atol=1e-6)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_in_place_layers_change_neither_earlier_outputs_nor_the_inputs():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 6), nn.ReLU(inplace=True)).double()
    inputs = torch.randn(9, 4, dtype=torch.float64)
    original = inputs.clone()
    found = matrices(model, inputs)
    assert torch.equal(inputs, original)
    assert_holds(found["1"], model[1](inputs.relu()))
    assert found["1"].min().min() < 0 == found["2"].min().min()


@pytest.mark.parametrize(
    ("convolution", "shape"),
    [(nn.Conv1d, (2, 3, 7)), (nn.Conv2d, (2, 3, 7, 4)), (nn.Conv3d, (2, 3, 2, 4, 3))],
)
def test_channels_are_the_columns_of_a_convolution_and_of_what_follows_it(convolution, shape):
    model = nn.Sequential(convolution(3, 5, 1), nn.Tanh())
    inputs = torch.randn(shape)
    assert_holds(matrices(model, inputs, "1")["1"], model(inputs).movedim(1, -1).reshape(-1, 5))


def test_channels_are_found_in_an_image_with_no_batch_axis():
    model, image = nn.Sequential(nn.Conv2d(3, 5, 1), nn.MaxPool2d(2), nn.Tanh()), torch.randn(3, 8, 6)
    assert_holds(matrices(model, image)["2"], model(image).reshape(5, -1).T)


def test_channels_are_followed_through_a_function_that_shortens_the_sequence():
    model = nn.Sequential(nn.Conv1d(3, 5, 1), Apply(lambda x: x[..., ::2]), nn.Tanh())
    inputs = torch.randn(2, 3, 14)
    assert_holds(matrices(model, inputs)["2"], model(inputs).movedim(1, -1).reshape(-1, 5))


def test_features_are_the_columns_of_a_sequence_and_of_a_channels_last_image():
    model = nn.Sequential(nn.Linear(3, 5), nn.GELU())
    for inputs in (torch.randn(2, 7, 3), torch.randn(2, 7, 4, 3)):
        assert_holds(matrices(model, inputs)["1"], model(inputs).reshape(-1, 5))


def test_tuple_dict_and_packed_outputs():
    inputs = torch.randn(3, 6, 4)
    recurrent = nn.LSTM(4, 5, batch_first=True)
    assert_holds(matrices(recurrent, inputs)[""], recurrent(inputs)[0].reshape(-1, 5))
    packed = nn.utils.rnn.pack_padded_sequence(inputs, [6, 4, 1], batch_first=True)
    assert matrices(recurrent, (packed,))[""].shape == (11, 5)
    nested = Apply(lambda x: {"loss": x.sum(), "ids": x.long(), "states": (None, 2 * x)})
    recording = record(nested, inputs)[""]
    assert_holds(recording.finish(), 2 * inputs.reshape(-1, 4))
    assert "Read output['states'][1]." in recording.notes


def test_attention_is_a_layer_although_it_has_a_child():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 12, batch_first=True), 1)
    recordings = record(model, torch.randn(3, 5, 8))
    assert recordings["layers.0.self_attn"].finish().shape == (15, 8)
    assert recordings["layers.0.linear1"].finish().shape == (15, 12)
    assert recordings["layers.0.self_attn.out_proj"].problem == NEVER_CALLED
    assert not {"", "layers", "layers.0"} & recordings.keys()


def test_a_parametrised_weight_is_not_a_layer():
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 6)))
    assert {name: matrix.shape for name, matrix in matrices(model, torch.randn(9, 4)).items()} == {
        "0": (9, 6)
    }


def test_padding_and_labels_of_a_dict_batch_are_left_out():
    class Text(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(9, 4)

        def forward(self, tokens, attention_mask=None):
            return self.embed(tokens)

    model, tokens = Text(), torch.tensor([[1, 2, 3], [4, 0, 0]])
    found = matrices(model, [{"tokens": tokens, "attention_mask": tokens > 0, "label": torch.zeros(2)}])
    assert_holds(found["embed"], model.embed.weight[1:5])


@pytest.mark.parametrize(("token", "padding"), [(1, 0), (0.0, -1e9)])
def test_padding_is_left_out_whichever_axis_is_the_length_and_whichever_kind_the_mask(token, padding):
    class LengthFirst(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.flip = nn.Embedding(9, 4), Apply(lambda x: x.transpose(0, 1))

        def forward(self, tokens, attention_mask):
            return self.flip(self.embed(tokens))

    model, tokens = LengthFirst(), torch.tensor([[1, 2, 3], [4, 0, 0]])
    found = matrices(model, {"tokens": tokens, "attention_mask": torch.where(tokens > 0, token, padding)})
    assert_holds(found["embed"], model.embed.weight[1:5])
    assert_holds(found["flip"], model.embed.weight[1:5])


def test_mixed_nullable_and_big_endian_inputs():
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": [True, False], "c": pd.array([3, None])})
    np.testing.assert_array_equal(matrices(nn.Identity(), frame)[""], [[1.5, 1, 3], [2.5, 0, np.nan]])
    assert matrices(nn.Embedding(4, 3), pd.DataFrame([[1, 2]], dtype="Int64"))[""].shape == (2, 3)
    assert_holds(matrices(nn.Identity(), np.eye(2, dtype=">f4"))[""], torch.eye(2))


def test_any_seed_that_discover_takes():
    assert record_layers(nn.ReLU(), torch.randn(9, 4), None, max_rows=9, max_units=9, seed=2**70)


@pytest.mark.bench
def test_a_compiled_model_that_has_already_run_is_seen():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(4, 6)

        def forward(self, x):
            return self.linear(x).relu()

    net, inputs = Net().eval(), torch.randn(9, 4)
    model = torch.compile(net, backend="eager")
    with torch.no_grad():
        model(inputs)
    assert_holds(matrices(model, inputs)["_orig_mod.linear"], net.linear(inputs))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_part_is_skipped_for_the_true_reason():
    model = nn.Sequential(nn.Linear(4, 4), torch.jit.script(nn.Linear(4, 4)))
    assert "TorchScript" in record(model, torch.randn(9, 4))["1"].problem


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    model, inputs = nn.Linear(4, 6).to(dtype), torch.randn(9, 4)
    assert_holds(matrices(model, inputs.numpy())[""], model(inputs.to(dtype)))


def test_overflow_becomes_missing():
    recording = record(Apply(torch.exp), torch.tensor([[1.0, 20.0], [2.0, 3.0]]).half())[""]
    assert recording.finish().isna().to_numpy().tolist() == [[False, True], [False, False]]
    assert "1 infinite or NaN value" in recording.notes[0]


def test_a_loader_is_sampled_evenly_and_gives_what_one_batch_gives():
    model, inputs = nn.Sequential(nn.Linear(4, 30), nn.Tanh()), torch.randn(1000, 4)
    loader = DataLoader(TensorDataset(inputs, torch.zeros(1000)), batch_size=64)
    found = matrices(model, loader, max_rows=100, max_units=7)
    sample = found["1"]
    assert sample.shape == (100, 7)
    assert_holds(sample, model(inputs)[sample.index.tolist()][:, sample.columns.tolist()])
    assert 35 < (sample.index < 500).sum() < 65
    assert sample.index.equals(found["0"].index)
    assert sample.index.equals(matrices(model, inputs, max_rows=100)["1"].index)


def test_a_batch_supplies_as_many_arguments_as_forward_requires():
    model, first, second = nn.Bilinear(3, 2, 5), torch.randn(8, 3), torch.randn(8, 2)
    loader = DataLoader(TensorDataset(first, second, torch.zeros(8)), batch_size=3)
    assert_holds(matrices(model, loader)[""], model(first, second))


def test_a_reused_layer_shows_its_first_call():
    shared, inputs = nn.Tanh(), torch.randn(9, 4)
    recording = record(nn.Sequential(shared, nn.Linear(4, 6), shared), inputs)["0"]
    assert_holds(recording.finish(), inputs.tanh())
    assert "more than once" in recording.notes[0]


def test_unusable_outputs_get_a_reason():
    assert "torch.int64" in record(Apply(lambda x: x.argmax(1)), torch.randn(9, 4))[""].problem
    assert "from 4 to 5" in record(nn.Identity(), [torch.randn(9, 4), torch.randn(9, 5)])[""].problem


def test_layers_are_chosen_by_name_or_pattern():
    blocks = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.ReLU()) for _ in range(2)))
    model, inputs = nn.Sequential(OrderedDict(blocks=blocks, head=nn.Linear(4, 2))), torch.randn(9, 4)
    assert list(record(model, inputs, ["head", "blocks.*"])) == ["blocks.0", "blocks.1", "head"]
    assert list(record(model, inputs, "blocks.*.1")) == ["blocks.0.1", "blocks.1.1"]
    with pytest.raises(InputError, match="no layer 'haed'.*'head'"):
        record(model, inputs, "haed")


@pytest.mark.parametrize(
    ("model", "inputs", "cause"),
    [
        (len, torch.zeros(5, 2), "torch.nn.Module"),
        (nn.LazyLinear(3), torch.zeros(5, 2), "lazy"),
        (nn.Linear(2, 2, device="meta"), torch.zeros(5, 2), "meta"),
        (nn.ReLU(), "text", "not str"),
        (nn.ReLU(), sparse.eye_array(5, format="csr"), "not csr_array"),
        (nn.ReLU(), pd.DataFrame({"a": [1.5], "town": ["Ely"]}), "'town' is not numeric"),
        (nn.ReLU(), [], "no batch"),
        (nn.ReLU(), [[1.0, 2.0], [3.0, 4.0]], "one tensor"),
        (nn.ReLU(), np.array([["a"]]), "not numeric"),
    ],
)
def test_bad_input_names_its_cause(model, inputs, cause):
    with pytest.raises(InputError, match=cause):
        record(model, inputs)
