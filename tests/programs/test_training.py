from random import Random

import lark
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from benchmarks.parsing_programs import EXPRESSIONS, JSON, expression_example, json_program, random_precedence
from ngsi import InputError
from ngsi.programs import Parser
from ngsi.programs.grammar import Grammar
from ngsi.programs.network import Network
from ngsi.programs.sampler import Sampler
from ngsi.training.parser_network import RuleClassifier, curriculum

DIGITS = '\nN: /[0-9]/\n%ignore " "'
SUM = '?start: e\n?e: e "-" e | N' + DIGITS


def test_numpy_runs_the_network_that_pytorch_trained():
    grammar = Grammar(JSON)
    torch.manual_seed(0)
    classifier = RuleClassifier(grammar, len(grammar.names), 8)
    value = grammar.numbers["value"]
    rows = [[value, 1, 2], [value, 3, 4, 0, 5], [value]]
    answers = Network(grammar, classifier.export())(["".join(map(chr, row)) for row in rows])
    for row, answer in zip(rows, answers, strict=True):
        expected = classifier(torch.tensor([row]), torch.tensor([len(row)]))[0].softmax(1)[0].detach()
        np.testing.assert_allclose(list(answer.values()), expected[list(answer)], atol=1e-6)


def test_the_curriculum_grows_three_times():
    lengths = np.repeat([9, 5, 15], 10)
    longest = [
        lengths[batch].max() for batch in curriculum(lengths, np.ones(30), 270, np.random.default_rng(0))
    ]
    assert longest[5::10] == [5, 9, 15, 15, 15, 15, 15, 15, 15] * 3


def test_a_trained_guider_parses_json_unaided():
    parser, reference, random = Parser.train(JSON, steps=450), lark.Lark(JSON, parser="lalr"), Random(0)
    for _ in range(20):
        text = " ".join(json_program(40, "statements", random))
        assert parser.parse(text, search=False) == reference.parse(text)


@pytest.mark.parametrize("n_operators", [3, 7])
def test_any_precedence_is_learned_from_short_examples(n_operators, tmp_path):
    random = Random(n_operators)
    table = random_precedence(n_operators, random)
    examples = [expression_example(random.randrange(3, 16, 2), table, random) for _ in range(200)]
    Parser.train(EXPRESSIONS, examples=examples, steps=1).save(tmp_path / "mine.safetensors")
    parser = Parser.load(tmp_path / "mine.safetensors")
    for size in [61] * 20 + [601]:
        text, tree = expression_example(size, table, random)
        assert parser.parse(text) == tree


# An ambiguous grammar, and one from which Lark's LALR parser gives the trees that are meant.
DANGLING = 'start: "if" N start -> short | "if" N start "else" start -> long | N -> plain'
MEANINGS = {
    "nearest if": (DANGLING, DANGLING),
    "outermost if": (
        DANGLING,
        '?start: s | "if" N s "else" start -> long\ns: "if" N s -> short | N -> plain',
    ),
    "named rules": (
        '?start: add | sub | neg | N\nadd: start "+" start\nsub: start "-" start\nneg: "-" start',
        '?start: u | start "+" u -> add | start "-" u -> sub\n?u: N | "-" u -> neg',
    ),
}


@pytest.mark.parametrize(("ambiguous", "meant"), MEANINGS.values(), ids=MEANINGS)
def test_other_ambiguities_are_learned(ambiguous, meant):
    grammar, reference, random = Grammar(meant + DIGITS), lark.Lark(meant + DIGITS, parser="lalr"), Random(0)
    sampler = Sampler(grammar, 41)

    def example(lengths):
        terminals, _ = sampler.sample(random.choice(lengths), random)
        text = " ".join(grammar.terminals[t].pattern.value.replace("[0-9]", "1") for t in terminals)
        return text, reference.parse(text)

    examples = [example([n for n in sampler.lengths if n <= 15]) for _ in range(60)]
    parser = Parser.train(ambiguous + DIGITS, examples=examples, steps=1)
    for text, tree in (example(sampler.lengths[-2:]) for _ in range(10)):
        assert parser.parse(text) == tree


def test_with_no_examples_an_ambiguity_is_settled_as_lalr_settles_it():
    text = "1 - 2 - 3 - 4"
    assert Parser.train(SUM, steps=1).parse(text) == lark.Lark(SUM, parser="lalr").parse(text)


def test_contradictory_examples_earn_a_warning():
    left, right = (
        lark.Tree("e", [lark.Tree("e", ["1", "2"]), "3"]),
        lark.Tree("e", ["1", lark.Tree("e", ["2", "3"])]),
    )
    with pytest.warns(UserWarning, match="1 of the 3 examples, such as example 2"):
        parser = Parser.train(SUM, examples=[("1-2-3", left), ("1-2-3", right), ("1-2-3", left)], steps=1)
    assert parser.parse("1-2-3") == left


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"examples": [("1 -", "1")]}, "example 1 does not parse: line 1, column 4"),
        (
            {"examples": [("1", "1"), ("1-2", lark.Tree("minus", ["1", "2"]))]},
            "example 2: the grammar cannot",
        ),
        ({"examples": ["1-2"]}, "example 1 must be a pair"),
        ({"examples": [("1" + "-1" * 100, "1")]}, "the limit is 200"),
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Parser.train(SUM, **options)


def test_the_seed_alone_decides_the_weights():
    before = torch.get_rng_state()
    first, same, other = (
        Parser.train('start: "a" | "b" "c"', seed=seed, steps=3)._model.network.weights for seed in (1, 1, 2)
    )
    assert all(np.array_equal(first[name], same[name]) for name in first)
    assert not np.array_equal(first["word_gates"], other["word_gates"])
    assert torch.equal(before, torch.get_rng_state())


def test_damaged_and_foreign_files_are_refused(while_parser, tmp_path):
    path = tmp_path / "parser.safetensors"
    with pytest.raises(InputError, match="no such file"):
        Parser.load(path)
    while_parser.save(path)
    whole, arrays = path.read_bytes(), load_file(path)
    with safe_open(path, "numpy") as stored:
        metadata = stored.metadata()
    for new_arrays, new_metadata, message in [
        ({}, {"format": "other"}, "not a parser"),
        ({}, {"version": "3"}, "newer ngsi"),
        ({}, {"grammar": 'start: "x"'}, "Train it again"),
        ({"rule_bias": np.zeros(3, np.float32)}, {}, "rule_bias is damaged"),
    ]:
        save_file(arrays | new_arrays, path, metadata | new_metadata)
        with pytest.raises(InputError, match=message):
            Parser.load(path)
    path.write_bytes(whole[:-100])
    with pytest.raises(InputError, match="damaged"):
        Parser.load(path)
