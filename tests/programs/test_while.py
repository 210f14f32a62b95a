import copy
import json
from random import Random

import lark
import pytest

from benchmarks.parsing import outcome, scrambled
from benchmarks.parsing_programs import WHILE, figure6_grid
from ngsi import InputError
from ngsi.programs import ParseError, Parser
from ngsi.programs.lexer import MAX_TOKENS
from ngsi.programs.sampler import Sampler
from ngsi.programs.trees import Tree, assemble, from_json, postorder, to_json, walk

SAMPLE = "while y == 0 { y = x + 1 if x == 0 }"
REFERENCE = lark.Lark(WHILE, parser="lalr")


def depth(tree):
    return 1 + max(level for level, _ in walk(tree))


def test_the_papers_sample(while_parser):
    def written(node):
        return (
            f"{node.data}({', '.join(map(written, node.children))})" if isinstance(node, lark.Tree) else node
        )

    assert written(while_parser.parse(SAMPLE)) == (
        "while_stmt(eq(identifier(y), literal(0)), block(if_stmt("
        "assign(identifier(y), add(identifier(x), literal(1))), eq(identifier(x), literal(0)))))"
    )


def test_the_language_has_73_rules_and_the_guider_saw_only_short_programs(while_parser):
    grammar = while_parser._reader.grammar
    assert grammar.text == WHILE
    assert sum(rule.symbol != grammar.start for rule in grammar.rules) == 73
    assert while_parser._model.training["tokens"] == [5, 15]


def test_sampled_derivations_are_larks_and_at_most_nine_deep(while_parser):
    grammar, random = while_parser._reader.grammar, Random(0)
    sampler, builders = Sampler(grammar, 15), grammar.builders(Tree)
    for _ in range(200):
        terminals, derivation = sampler.sample(random.choice(sampler.lengths), random)
        tokens = [grammar.terminals[terminal].pattern.value for terminal in terminals]
        tree = assemble(grammar, builders, postorder(grammar, derivation, len(tokens)), tokens)
        assert tree == REFERENCE.parse(" ".join(tokens))
        assert depth(tree) <= 9


@pytest.mark.bench
def test_the_guider_alone_parses_figure_6_and_scrambled_weights_do_not(while_parser):
    cases = []
    for (wanted_depth, length), texts in figure6_grid(10, seed=1).items():
        cases += [(text, REFERENCE.parse(text)) for text in texts]
        assert (depth(cases[-1][1]), len(texts[-1].split())) == (wanted_depth, length)

    def share_right(parser):
        return sum(
            outcome(lambda t: parser.parse(t, search=False), text) == tree for text, tree in cases
        ) / len(cases)

    broken = Parser(scrambled(while_parser._model, seed=0))
    assert share_right(while_parser) >= 0.99
    assert share_right(broken) < 0.05
    assert all(broken.parse(text) == tree for text, tree in cases[::10])
    with pytest.raises(ParseError, match="the text is valid, but the guider's first choice"):
        broken.parse(SAMPLE, search=False)


@pytest.mark.parametrize("search", [True, False])
@pytest.mark.parametrize(
    ("text", "line", "column", "expected"),
    [
        ("", 1, 1, ('"while"', '"x"', '"y"')),
        ("x = 1 ;\n y = + 1", 2, 6, ('"0"', '"1"', '"x"', '"y"')),
        ("x = 1 ;\n\n", 1, 8, ('"while"', '"x"', '"y"')),
        ("while x { y = 1 } }", 1, 19, ('";"', "end of input")),
        ("x ? 1", 1, 3, ('"="',)),
    ],
)
def test_errors_say_where_and_what(while_parser, search, text, line, column, expected):
    with pytest.raises(ParseError, match=f"line {line}, column {column}: unexpected") as caught:
        while_parser.parse(text, search=search)
    for error in (caught.value, copy.copy(caught.value)):
        assert (error.line, error.column, error.expected) == (line, column, expected)


def test_trees_print_compare_and_hash_as_larks_do(while_parser):
    ours, theirs = while_parser.parse(SAMPLE), REFERENCE.parse(SAMPLE)
    assert (ours.pretty(), repr(ours), hash(ours)) == (theirs.pretty(), repr(theirs), hash(theirs))
    assert ours == theirs == ours == from_json(json.loads(to_json(ours)))
    assert ours != REFERENCE.parse(SAMPLE.replace("1", "0")) != ours
    assert ours != SAMPLE


def test_deep_nesting_meets_no_recursion_limit(while_parser):
    text = "while x { " * 1500 + "y = 1" + " }" * 1500
    tree = while_parser.parse(text)
    assert depth(tree) == 3003
    assert tree == REFERENCE.parse(text) == while_parser.parse(text, search=False)
    assert tree.pretty().count("block") == repr(tree).count("block") == to_json(tree).count("block") == 1500
    assert hash(tree) != hash(tree.children[1])
    with pytest.raises(ParseError, match="unexpected end of input"):
        while_parser.parse(text[:-1])


def test_a_text_may_have_more_than_50_000_tokens(while_parser):
    assert while_parser.parse("x=1" + "+1" * 30_000).meta.end_column == 60_004


@pytest.mark.bench
def test_a_text_of_more_than_a_million_tokens_is_refused(while_parser):
    with pytest.raises(InputError, match="the limit is 1,000,000 tokens"):
        while_parser.parse("x=1" + "+1" * (MAX_TOKENS // 2))


def test_bad_arguments_are_refused(while_parser):
    with pytest.raises(InputError, match="must be a str, not bytes"):
        while_parser.parse(b"x = 1")
    with pytest.raises(InputError, match="choose from: while"):
        Parser.builtin("cobol")


def test_a_parser_can_be_copied_as_a_pool_of_processes_copies_it(while_parser):
    expected = while_parser.parse("x = 1")
    assert copy.deepcopy(while_parser).parse("x = 1") == expected


def test_a_grammar_given_to_the_constructor_is_pointed_to_train():
    with pytest.raises(InputError, match="Parser.train"):
        Parser('start: "a"')
