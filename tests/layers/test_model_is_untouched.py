"""Inspection leaves no trace on the model, whether or not it succeeds."""

import contextlib
from functools import partial

import pytest
import torch
from torch import nn

from ngsi.layers.capture import record_layers


class Restless(nn.Module):
    """Changes itself in every way that a forward pass can, even in evaluation mode."""

    def __init__(self, error):
        super().__init__()
        self.embed = nn.Embedding(7, 4, max_norm=0.1)
        self.norm = nn.BatchNorm1d(4)
        self.drop = nn.Dropout().eval()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("latest", torch.zeros(1), persistent=False)
        self.error = error

    def forward(self, tokens):
        self.calls += 1
        self.latest = torch.rand(3)
        self.cache = tokens
        self.linear.weight.data = self.linear.weight.sign()
        output = self.linear(self.drop(self.norm(self.embed(tokens))))
        if self.error:
            raise self.error
        return output


def fingerprint(model):
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return (
        [
            (name, id(tensor), tensor.data_ptr(), tensor.tolist(), tensor.requires_grad)
            for name, tensor in tensors
        ],
        [(module.training, sorted(vars(module)), list(module._forward_hooks)) for module in model.modules()],
        torch.get_rng_state().tolist(),
        torch.is_grad_enabled(),
    )


@pytest.mark.parametrize("error", [None, RuntimeError, KeyboardInterrupt])
def test_everything_is_put_back(error):
    model = Restless(error)
    model.linear.register_forward_hook(lambda *_: None)
    before = fingerprint(model)
    with pytest.raises(error) if error else contextlib.nullcontext():
        record_layers(model, torch.arange(7), None, max_rows=10, max_units=10, seed=0)
    assert fingerprint(model) == before


def test_it_runs_in_evaluation_mode_in_the_middle_of_a_training_step():
    model, inputs = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()), torch.randn(9, 4)
    loss = model(inputs).square().sum()
    expected = torch.autograd.grad(loss, model[0].weight, retain_graph=True)[0]
    recordings = record_layers(model, inputs, None, max_rows=10, max_units=10, seed=0)
    assert recordings["2"].finish().equals(recordings["1"].finish())
    loss.backward()
    assert torch.equal(model[0].weight.grad, expected)


@pytest.mark.bench
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("wrap", [torch.jit.script, partial(torch.compile, backend="eager")])
def test_a_scripted_or_compiled_part_gets_its_mode_back(wrap):
    model = nn.Sequential(nn.Linear(4, 4), wrap(nn.Sequential(nn.Linear(4, 4), nn.Dropout())))
    record_layers(model, torch.randn(9, 4), None, max_rows=10, max_units=10, seed=0)
    assert all(module.training for module in model.modules())


def test_attributes_that_change_in_place_are_put_back():
    class Remembers(nn.Module):
        def __init__(self):
            super().__init__()
            self.history, self.sizes, self.total = ["old"], {1}, torch.zeros(4)

        def forward(self, x):
            self.history.append(x)
            self.sizes.add(len(x))
            self.total += x.sum(0)
            return x

    model = Remembers()
    record_layers(model, torch.randn(9, 4), None, max_rows=10, max_units=10, seed=0)
    assert (model.history, model.sizes, model.total.tolist()) == (["old"], {1}, [0, 0, 0, 0])
