"""No test here depends on the clock: the time limit is either far off or already past."""

import gc
import json
from pathlib import Path
from random import Random

import lark
import pytest

from benchmarks.parsing_programs import JSON, LANGUAGES, STYLES, json_program
from benchmarks.repairs import LUA, kinds_of, panic_mode, with_slips
from ngsi import InputError
from ngsi.programs import Parser
from ngsi.programs.grammar import Grammar
from ngsi.programs.lexer import Lexer
from ngsi.programs.repair.brackets import find_brackets
from ngsi.programs.repair.spellings import find_spellings

AMPLE = 600


@pytest.fixture(scope="module")
def json_parser(untrained):
    return untrained(JSON)


def best(parser, text):
    return parser.repairs(text, n=1, time_limit=AMPLE)[0]


def edits_of(repair):
    return [(edit.kind, edit.token, edit.line, edit.column) for edit in repair.edits]


def test_a_valid_text_needs_no_repair(while_parser):
    assert while_parser.repairs("x = 1") == []


def test_edits_have_their_places_in_the_original(while_parser):
    repair = best(while_parser, "x = = 1 ;\n  whle y { y = 0 }\n  x = 1")
    assert edits_of(repair) == [("delete", "=", 1, 5), ("replace", "while", 2, 3), ("insert", ";", 2, 19)]
    assert repair.tree == while_parser.parse("x = 1 ; while y { y = 0 } ; x = 1")


@pytest.mark.bench_but("JSON-nested", "WHILE-chains", "WHILE-nested")
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("language", LANGUAGES)
def test_slips_are_mended_in_no_more_edits(untrained, language, style):
    grammar, generate = LANGUAGES[language]
    parser, reference, random = untrained(grammar), lark.Lark(grammar, parser="lalr"), Random(0)
    for n_slips in (1, 2, 3):
        broken = with_slips(parser._reader.scanner, " ".join(generate(200, style, random)), n_slips, random)
        repairs = parser.repairs(broken, time_limit=AMPLE)
        lengths = [len(repair.edits) for repair in repairs]
        assert lengths[0] <= n_slips and lengths == sorted(lengths)
        assert len({repair.text for repair in repairs}) == len(repairs) <= 5
        assert all(repair.tree == reference.parse(repair.text) for repair in repairs)


def test_a_single_edit_is_found_wherever_trying_them_all_finds_one(json_parser):
    random, scanner = Random(0), json_parser._reader.scanner
    alphabet = [[], *([token] for token in ["[", "]", "{", "}", ",", ":", "1", '"a"'])]
    n_single = 0
    for _ in range(60):
        tokens = json_program(14, "statements", random)
        for _ in range(random.choice([1, 2])):
            tokens[random.randrange(len(tokens))] = random.choice(alphabet[1:])[0]
        if kinds_of(scanner, " ".join(tokens)) is None:
            exists = any(
                kinds_of(scanner, " ".join(tokens[:k] + new + tokens[k + n_removed :]))
                for k in range(len(tokens) + 1)
                for new in alphabet
                for n_removed in (0, 1)
            )
            assert (len(best(json_parser, " ".join(tokens)).edits) == 1) == exists, tokens
            n_single += exists
    assert n_single > 15


@pytest.mark.parametrize("second_error", [False, True])
def test_indentation_places_a_bracket_far_from_where_the_error_shows(json_parser, second_error):
    data = {f"key{k}": {"a": [k, k], "b": {"c": k}} for k in range(40)}
    broken = json.dumps(data, indent=2).replace('"c": 3\n    }', '"c": 3')
    if second_error:  # It is met, and mended, before the lost bracket is noticed.
        broken = broken.replace('"key20":', '"key20"')
    assert json.loads(best(json_parser, broken).text) == data


@pytest.mark.parametrize(
    ("broken", "mended"),
    [
        ('{"a": [1, 2] §§ }', '{"a": [1, 2]  }'),
        ('{"a": True}', '{"a": true}'),
        ("{key1: 1, 'b c': 2}", '{"key1": 1, "b c": 2}'),
        ('{"a": "one two,\n "b": 2}', '{"a": "one two",\n "b": 2}'),
        ('{"a: 1, "b": 2}', '{"a": 1, "b": 2}'),
        ('{a": 1}', '{"a": 1}'),
    ],
)
def test_characters_that_no_token_matches(json_parser, broken, mended):
    assert best(json_parser, broken).text == mended


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_spacing_and_comments_are_kept(untrained, line_end):
    text = "# first ( \nlet a =\t1;   # second\n\nlet b = a;  # third\nlet c = b;\n".replace("\n", line_end)
    assert best(untrained(LANGUAGES["script"][0]), text.replace("= a;", "= a")).text == text


def test_a_token_that_the_lexer_cuts_in_two_is_one_slip(while_parser):
    assert edits_of(best(while_parser, "x == = 1")) == [("delete", "==", 1, 3)]
    assert best(while_parser, "y = 0 ; x == 1").tree == while_parser.parse("y = 0 ; x = 1")


def test_tokens_do_not_fuse(untrained):
    parser = untrained('start: "let" WORD WORD\n%import common.WORD\n%ignore " "')
    assert best(parser, "let a,b").text == "let a b"


def test_a_text_that_is_cut_short_is_completed(json_parser):
    assert best(json_parser, '[{"a":' * 100 + "1").text == '[{"a":' * 100 + "1" + "}]" * 100
    assert len(best(json_parser, "").edits) == 1


def test_a_keyword_taken_for_a_name_is_a_suspect(untrained):
    broken = "if a then\n  b =\nend\n" + "print(a, b)\n" * 20
    assert edits_of(best(untrained(LUA), broken))[0][2] in (2, 3)


def test_a_grammar_that_is_not_lalr_keeps_every_reading_open(untrained):
    """LALR would refuse the first `n = 2`, which is no error."""
    parser = untrained('start: (a | b)+\na: x "=" "1"\nb: y "=" "2"\nx: "n"\ny: "n"\n%ignore " "')
    assert best(parser, "n = 2 n = 1 n 2").text == "n = 2 n = 1 n = 2"


def test_out_of_time_it_still_gives_a_valid_text(json_parser):
    (repair,) = json_parser.repairs('[1 2, {"a" [3', time_limit=1e-9)
    assert json.loads(repair.text)[0] == 1


@pytest.mark.parametrize("is_enabled", [False, True])
def test_the_collector_is_left_as_it_was(while_parser, is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        while_parser.repairs("x =")
        with pytest.raises(InputError):
            while_parser.parse("x =")
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


@pytest.mark.bench
def test_a_corpus_decides_between_equal_repairs(tmp_path):
    for operator in "+*":
        Parser.train(
            LANGUAGES["WHILE"][0], corpus=[f"x = y {operator} 1 ; y = x {operator} 1"] * 5, steps=1
        ).save(tmp_path / "parser")
        assert best(Parser.load(tmp_path / "parser"), "x = y 1").text == f"x = y {operator} 1"


def test_a_parser_file_of_version_1_gives_repairs():
    parser = Parser.load(Path(__file__).parents[1] / "released" / "version1" / "sums.parser")
    assert best(parser, "1 + (2 + 3) 4 + 5)").tree.data == "start"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": b"x"}, "must be a str"),
        ({"text": "x", "n": 0}, "n must be"),
        ({"text": "x", "n": 1.5}, "n must be"),
        ({"text": "x", "time_limit": float("nan")}, "time_limit must be"),
        ({"text": "x", "time_limit": "1"}, "time_limit must be"),
    ],
)
def test_bad_arguments_are_refused(while_parser, arguments, message):
    with pytest.raises(InputError, match=message):
        while_parser.repairs(**arguments)


def test_brackets_may_be_spread_over_two_rules():
    grammar = Grammar(LUA)
    openers = {
        grammar.describe(terminal)
        for terminal, (closer, sign) in find_brackets(grammar).items()
        if sign > 0 and grammar.describe(closer) == '"end"'
    }
    assert openers == {'"do"', '"if"', '"function"'}


@pytest.mark.parametrize(
    "pattern",
    [
        "ESCAPED_STRING",
        "SIGNED_FLOAT",
        "NEWLINE",
        "/[a-z]/",
        "/[а-я]{2}/",
        "/(?P<q>['`])[^']+(?P=q)/",
        '"if"i',
    ],
)
def test_any_terminal_can_be_spelled(pattern):
    grammar = Grammar(f'start: T "x"\nT: {pattern}\n%import common (ESCAPED_STRING, SIGNED_FLOAT, NEWLINE)')
    spelling = find_spellings(grammar, Lexer(grammar))[grammar.numbers["T"]]
    assert [token.type for token in lark.Lark(grammar.text, lexer="basic").lex(spelling)] == ["T"]


def test_panic_mode_drops_tokens(json_parser):
    assert panic_mode(json_parser._reader.scanner)("[1, , 2 $]") == [("[ 1 , 2 ]", 2)]
