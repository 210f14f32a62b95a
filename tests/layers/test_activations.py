"""What activations do that measurements do not: lie on noiseless sheets, repeat, and stop at zero."""

import pytest

import ngsi

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def bending(width, activation):
    return nn.Sequential(nn.Linear(width, 16), activation(), nn.Linear(16, 16))


@pytest.mark.bench
@pytest.mark.parametrize(("width", "activation"), [(1, nn.Tanh), (2, nn.ReLU)])
def test_a_bent_continuum_has_no_clusters(width, activation):
    table = ngsi.inspect_layers(bending(width, activation), 6 * torch.rand(300, width) - 3, layers="2")
    assert table.structure[0] in (("GG+G", "TG+G") if width == 1 else ("GG+G",))


def test_groups_on_a_bent_line_are_counted_once_each():
    labels = torch.arange(300) % 3
    inputs = 3 * (labels[:, None] - 1) + 0.4 * torch.randn(300, 1)
    table = ngsi.inspect_layers(bending(1, nn.ReLU), inputs, layers="2", labels=labels)
    assert table.row_clusters[0] == 3 == len(set(table.results["2"].clusters()))
    assert table.agreement[0] > 0.95


@pytest.mark.bench
def test_ten_classes_of_varying_confidence_are_ten_clusters():
    labels = torch.arange(500) % 10
    logits = (4 + torch.randn(500, 1).clamp(-1.5, 1.5)) * torch.eye(10)[labels] + 0.2 * torch.randn(500, 10)
    table = ngsi.inspect_layers(nn.Sequential(nn.Identity()), logits, labels=labels, depth=2)
    assert table.row_clusters[0] == 10 == len(set(table.results["0"].clusters()))
    assert table.agreement[0] > 0.95


@pytest.mark.bench
@pytest.mark.parametrize("words", [6, 20])
def test_the_words_of_a_small_vocabulary_are_clusters(words):
    table = ngsi.inspect_layers(nn.Sequential(nn.Embedding(words, 24)), torch.randint(words, (40, 10)))
    assert (table.structure[0], table.row_clusters[0]) == ("MG+G", words)


def test_a_large_vocabulary_is_judged_by_its_distinct_rows_and_says_so():
    tokens = torch.arange(400).reshape(40, 10) % 150
    table = ngsi.inspect_layers(nn.Sequential(nn.Embedding(150, 24)), tokens)
    assert table.structure[0] == "G" and "Only 150 of its rows differ" in table.notes[0]


@pytest.mark.bench
def test_the_zeros_of_a_relu_are_no_structure():
    relu, noise = nn.Sequential(nn.ReLU()), torch.randn(300, 20)
    assert ngsi.inspect_layers(relu, noise).structure[0] == "G"
    table = ngsi.inspect_layers(relu, torch.randn(300, 3) @ torch.randn(3, 20) + 0.3 * noise)
    assert (table.structure[0], table["rank"][0]) == ("GG+G", 3)


def test_a_size_that_the_sample_limits_is_noted():
    model, inputs = nn.Sequential(nn.Linear(40, 100)), torch.randn(300, 40)
    capped, whole = (ngsi.inspect_layers(model, inputs, max_units=n, depth=1) for n in (30, 100))
    assert "max_units" in capped.notes[0] and capped["rank"][0] < 40
    assert not whole.notes[0] and whole["rank"][0] == 40
