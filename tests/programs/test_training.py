import shutil
import warnings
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


@pytest.mark.bench
def test_a_trained_guider_parses_json_unaided():
    parser, reference, random = Parser.train(JSON, steps=450), lark.Lark(JSON, parser="lalr"), Random(0)
    for _ in range(20):
        text = " ".join(json_program(40, "statements", random))
        assert parser.parse(text, search=False) == reference.parse(text)


@pytest.mark.bench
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


@pytest.mark.bench_but("nearest if")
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


STATEMENTS = """
start: stmt+
stmt: "if" "(" e "<" e ")" stmt -> short | "if" "(" e "<" e ")" stmt "else" stmt -> long
    | "print" e ";" | NAME "=" e ";" | "{" stmt* "}" | "while" "(" e ")" stmt | "return" e ";"
?e: e "+" e -> add | e "*" e -> mul | e "-" e -> sub | NAME
NAME: /[a-z]/
%ignore " "
"""
NESTED_IFS = "if (a<b) if (c<d) print a; else print b;"


def test_a_conflict_too_rare_to_be_sampled_follows_lalr():
    assert Parser.train(STATEMENTS, steps=1).parse(NESTED_IFS) == lark.Lark(STATEMENTS, parser="lalr").parse(
        NESTED_IFS
    )


def test_an_example_overrides_only_what_it_shows(tmp_path):
    def printed(e):
        return lark.Tree("start", [lark.Tree("stmt", [e])])

    example = "print a*b+c;", printed(lark.Tree("add", [lark.Tree("mul", ["a", "b"]), "c"]))
    Parser.train(STATEMENTS, examples=[example], steps=1).save(tmp_path / "parser")
    parser, reference = Parser.load(tmp_path / "parser"), lark.Lark(STATEMENTS, parser="lalr")
    assert parser.parse(example[0]) == example[1] != reference.parse(example[0])
    for text in (NESTED_IFS, "x = a-b-c;", "x = a+b+c;", "x = a*b*c;", "x = a*b-c;", "x = a+b*c;"):
        assert parser.parse(text) == reference.parse(text), text


def test_rules_that_tie_earn_a_warning_until_a_priority_or_an_example_settles_them():
    grammar = 'start: b | a\nb: "x"\na: "x"'
    with pytest.warns(UserWarning, match="ambiguous.*'b: X' and 'a: X'"):
        assert Parser.train(grammar, steps=1).parse("x").children[0].data == "b"
    meant = lark.Tree("start", [lark.Tree("a", [])])
    with warnings.catch_warnings(action="error"):
        assert Parser.train(grammar.replace("a:", "a.2:"), steps=1).parse("x") == meant
        assert Parser.train(grammar, examples=[("x", meant)], steps=1).parse("x") == meant


def test_imported_files_become_part_of_the_saved_parser(tmp_path, monkeypatch):
    (folder := tmp_path / "grammars" / "lib").mkdir(parents=True)
    (folder / "lists.lark").write_text('list: "[" item* "]"\n%import .items.item')
    (folder / "items.lark").write_text("item: INT\n%import common.INT")
    grammar = 'start: list\n%import lib.lists.list\n%ignore " "'
    monkeypatch.chdir(folder.parent)
    expected = lark.Lark(grammar, parser="lalr", import_paths=["."]).parse("[1 2]")
    Parser.train(grammar, steps=1).save(tmp_path / "parser")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(folder)
    assert Parser.load("parser").parse("[1 2]") == expected
    with pytest.raises(InputError, match="cannot %import lib.lists.lark: No such file"):
        Parser.train(grammar)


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
        ({"corpus": "1 - 2"}, "corpus must be a list of texts, not str"),
        ({"corpus": ["1", "1 -"]}, "text 2 of the corpus does not parse: line 1, column 4"),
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
        ({"sampled_terminals": np.zeros((0, 4), np.int32)}, {}, "damaged"),
        ({}, {"rulings": "[1]"}, "damaged"),
    ]:
        save_file(arrays | new_arrays, path, metadata | new_metadata)
        with pytest.raises(InputError, match=message):
            Parser.load(path)
    path.write_bytes(whole[:-100])
    with pytest.raises(InputError, match="damaged"):
        Parser.load(path)
