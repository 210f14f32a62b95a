from random import Random

import pytest
import torch

from benchmarks import parsing
from benchmarks.paper import figure6, figure6_networks
from benchmarks.paper.figure6_deepening import iterative_deepening
from benchmarks.paper.figure6_networks import Seq2Seq, Seq2Tree, preorder_rules, train, traversal
from benchmarks.parsing_programs import figure6_grid
from ngsi.training.parser_data import sample_programs


@pytest.mark.bench
@pytest.mark.parametrize("kind", [Seq2Seq, Seq2Tree])
def test_a_baseline_decodes_the_trees_that_it_was_taught(while_parser, kind, monkeypatch):
    monkeypatch.setattr(figure6_networks, "WIDTH", 32)
    monkeypatch.setattr(figure6_networks, "LEARNING_RATE", 0.02)
    grammar = while_parser._reader.grammar
    programs = sorted(
        sample_programs(while_parser._model.vocabulary, 12, 0), key=lambda p: len(p.sentence.words)
    )[:2]
    torch.manual_seed(0)
    network = kind(grammar)
    train(network, programs, steps=45, seed=0)
    for program in programs:
        assert network.predict(program.sentence.words) == traversal(grammar, preorder_rules(grammar, program))


def test_iterative_deepening_finds_the_derivation_or_runs_out_of_time(while_parser):
    grammar = while_parser._reader.grammar
    for program in sample_programs(while_parser._model.vocabulary, 3, 0):
        assert iterative_deepening(grammar, program.sentence.words, 600) == preorder_rules(grammar, program)
        assert iterative_deepening(grammar, program.sentence.words, -1) is None


@pytest.mark.bench
def test_figure_6_is_drawn(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(figure6, "figure6_grid", lambda *given: {(11, 19): figure6_grid(*given)[11, 19]})
    figure6.main(f"--steps 1 --training-programs 20 --programs 1 --cap 0 --out {tmp_path}".split())
    assert "| Shipped guider | 100.0% | 100.0% | 100.0% |" in capsys.readouterr().out
    assert (tmp_path / "figure6.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.bench
def test_the_network_earns_its_place_in_the_ablation(capsys):
    parsing.ablation(Random(0), 1, long=100)
    rows = [line.split(" | ") for line in capsys.readouterr().out.strip().splitlines()[2:]]
    (right, tries), *others = [(float(row[1].rstrip("%")), float(row[2])) for row in rows]
    assert right > 95 and others and all(other[0] < 20 and other[1] > tries for other in others)
