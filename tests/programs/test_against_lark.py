"""Lark's own parsers are the reference. Apart from WHILE's, the guiders have random weights."""

from contextlib import suppress
from random import Random

import lark
import pytest
from lark.common import ParserConf
from lark.parsers.lalr_analysis import LALR_Analyzer

from benchmarks.parsing import outcome
from benchmarks.parsing_programs import LANGUAGES, STYLES, damage
from ngsi import InputError
from ngsi.programs import ParseError
from ngsi.programs.chart import Chart, Items
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.sampler import Sampler
from ngsi.programs.sketch import Sketcher
from ngsi.programs.spans import RuleSearch, rule_guider
from ngsi.programs.trees import walk


def lalr_parser(grammar):
    return lark.Lark(grammar, parser="lalr", propagate_positions=True)


def positions(tree):
    names = "empty", "line", "column", "start_pos", "end_line", "end_column", "end_pos"
    return [[getattr(getattr(node, "meta", node), name, None) for name in names] for _, node in walk(tree)]


def assert_same_outcome(parser, reference, text):
    try:
        expected = reference.parse(text)
    except lark.UnexpectedInput as error:
        with pytest.raises(ParseError) as caught:
            parser.parse(text)
        if "unexpected end of input" not in str(caught.value):
            assert (caught.value.line, caught.value.column) == (error.line, error.column), text
    else:
        tree = parser.parse(text)
        assert tree == expected, text
        assert positions(tree) == positions(expected), text


@pytest.mark.bench_but("JSON-nested", "script-chains", "script-statements")
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("language", LANGUAGES)
def test_generated_and_damaged_programs(while_parser, untrained, language, style):
    grammar, generate = LANGUAGES[language]
    parser = while_parser if language == "WHILE" else untrained(grammar)
    reference, random = lalr_parser(grammar), Random(0)
    for size in [5, 20, 60] * 4 + [7500 if style == "statements" or language == "WHILE" else 600]:
        tokens = generate(size, style, random)
        text = "".join(token + random.choice("  \n") for token in tokens)
        assert accepts(reference, text)
        assert_same_outcome(parser, reference, text)
        assert_same_outcome(parser, reference, " ".join(damage(tokens, random)))


FEATURES = {
    "kept and inlined": (
        'start: _pair+\n_pair: k ":" v\n!k: "a" | "b" "!"\n?v: INT | "(" v v ")"',
        "a:1 b!:(2 3)",
    ),
    "placeholders": ('start: ["a" INT] [WORD] ("," [INT])*', ", 1 , , 2"),
    "empty rules": ('start: a b a\na: | "x" a\nb: c ":" c\nc: | INT', "x x : 1"),
    "nothing at all": ("start: WORD*", " "),
    "a token for a tree": ('?start: INT | "(" start ")"', "((4))"),
    "trailing separator": ('start: "[" (INT ("," INT)* ","?)? "]"', "[1, 2, 3,]"),
    "right recursion": ('start: INT ("," start)?', ",".join("1" * 40)),
    "keyword as a name": ('start: ("let" WORD "=" WORD ";")+', "let let = letter; let b = let;"),
    "overlapping terminals": ('start: (WORD "=" VALUE)+\nVALUE: /[a-z0-9.]+/', "a = b b = 1.x"),
    "terminal priority": ('start: (WORD | YES)+\nYES.2: "yes"i', "YES no yes"),
    "words as brackets": (
        'start: s*\ns: "if" WORD "do" s* "end" | "loop" s* "end" | INT',
        "loop if a do 1 2 end end",
    ),
    "a bar on both sides": ('?start: a | start "+" a\n?a: INT | "|" start "|" -> abs', "||1 + |2|| + 3| + 4"),
    "templates and counts": ('start: many{INT} WORD~2..3\nmany{x}: x ("," x)*', "1, 2 a b c"),
    "extend and override": ('start: a b\na: "x"\nb: "y"\n%extend a: INT\n%override b: WORD', "3 z"),
    "a token over lines": ('start: (a | WORD)+\na: "(" TEXT ")"\nTEXT: /<[^>]*>/', "x (<a\n\nb>) (<>) y"),
    "rule priorities": ('start: (a | b | c)+\na: INT "!"\nb.2: INT "!" | WORD\nc.3: WORD', "1! x 2!"),
    "lines": ("start: (WORD+ _NL)+\n_NL: /\\n+/", "a b\n\nc\n"),
}


@pytest.mark.parametrize(("rules", "text"), FEATURES.values(), ids=FEATURES)
def test_lark_features(untrained, rules, text):
    grammar = rules + '\n%import common (INT, WORD)\n%ignore " "'
    parser, reference, random = untrained(grammar), lalr_parser(grammar), Random(0)
    assert accepts(reference, text)
    assert_same_outcome(parser, reference, text)
    for _ in range(15):
        assert_same_outcome(parser, reference, "".join(damage(list(text), random)))


def accepts(parser, text):
    """A valid text's tree can itself be None, under `?start: [a]`."""
    return outcome(lambda text: [parser.parse(text)], text) is not None


def random_grammar(random):
    names = ["start", "p", "_q", "s"]

    def sequence(nested):
        return " ".join(item(nested) for _ in range(random.choice([1, 1, 2, 2, 3] + [0] * (not nested))))

    def item(nested):
        if not nested and random.random() < 0.2:
            return random.choice(['"(" {} ")"', "[{}]", '({} | "c")']).format(sequence(True))
        return random.choice([*names, '"a"', '"a"', "B", "B", '"c"']) + random.choice(
            ["?", "*", "+"] + [""] * 15
        )

    marks = {name: "" if name == "_q" else random.choice(["", "?", "!"]) for name in names}
    rules = [
        f"{marks[n]}{n}: " + " | ".join(sequence(False) for _ in range(random.randint(1, 3))) for n in names
    ]
    return "\n".join([*rules, 'B: "b"'])


def test_random_grammars(untrained):
    """Earley says which texts are valid; and LALR, where it has no conflict, gives the tree."""
    n_valid = n_trees = 0
    for seed in range(50):
        random = Random(seed)
        grammar = random_grammar(random)
        try:
            earley, parser = lark.Lark(grammar, lexer="basic"), untrained(grammar)
        except (lark.GrammarError, InputError):
            continue
        lalr = None
        with suppress(lark.GrammarError):
            LALR_Analyzer(ParserConf(earley.rules, {}, ["start"]), strict=True).compute_lalr()
            lalr = lalr_parser(grammar)
        sampler = Sampler(parser._reader.grammar, 7)
        for length in sampler.lengths:
            tokens = [
                parser._reader.grammar.terminals[t].pattern.value for t in sampler.sample(length, random)[0]
            ]
            for text in ("".join(tokens), "".join(damage([*tokens, "a"], random))):
                valid = accepts(parser, text)
                assert valid == accepts(earley, text), (grammar, text)
                n_valid += valid
                if lalr is not None:
                    assert_same_outcome(parser, lalr, text)
                    n_trees += valid
    assert n_valid > 200 and n_trees > 30


def test_an_empty_node_takes_the_place_of_its_punctuation(untrained):
    """Lark's own `propagate_positions` raises AttributeError here."""
    meta = untrained('start: "a" pair\n?pair: "==" nothing\nnothing:').parse("a==").children[0].meta
    assert (meta.column, meta.end_column) == (2, 4)


def test_backtracking_alone_recovers_from_a_failure_deep_down(untrained):
    parser = untrained('start: a | b\na: "(" x ")"\nb: "(" y ")"\nx: "[" "1" "]"\ny: "[" "2" "]"')
    vocabulary = parser._model.vocabulary
    failures = []
    for text in ("([1])", "([2])"):
        sentence = vocabulary.read(
            parser._reader.scanner.lexer.tokens(text, parser._reader.scanner.scan(text))
        )
        domain = RuleSearch(Decomposer(vocabulary.landmarks, sentence))
        assert len(domain.run(rule_guider(parser._model.network, Sketcher(vocabulary, sentence)))) == 3
        failures.append(len(domain.failed))
    assert sorted(failures) == [0, 2]


@pytest.mark.parametrize("rules", ['start: start "a" start | "a"', 'start: "a" start | "a"'])
def test_the_chart_does_linear_work_where_plain_earley_does_not(untrained, rules):
    grammar = untrained(rules)._reader.grammar
    chart = Chart(Items(grammar), [0] * 2001)
    assert chart.derives(grammar.start, 0, 2001)
    assert len(chart._effects) <= 2001


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ("start: A\n%declare A", "%declare is not supported"),
        ("start: A\n%import .other.A", "cannot %import other.lark"),
        ("start: A\n%import other.A", "cannot %import other.lark"),
        ("start: /a*/", "terminals that match empty text"),
        ('start: a\na: start | "x"', "cyclic rules are not supported"),
        ('start: "x" start', "matches no text"),
        ('top: "x"', "no rule named 'start'"),
        ("start: missing", "cannot read the grammar.*missing"),
        ("start: /(/", "cannot read the grammar"),
        ("start: /a{99999999999999999999}/", "cannot read the grammar"),
        (r"start: /(a|b)c\1/", "the terminal .* cannot be used.*by name"),
        ("start: /(?i)a/", "the terminal .* cannot be used.*after the closing slash"),
        ("start: /(?P<q>a)/ /(?P<q>b)/", "cannot read the grammar.*group name 'q'"),
        ("grammars/mine.lark", "looks like the name of a file"),
        ('start: "x" (', "cannot read the grammar"),
        (None, "must be text"),
    ],
)
def test_what_cannot_work_is_refused_by_name(untrained, grammar, message):
    with pytest.raises(InputError, match=message):
        untrained(grammar)
