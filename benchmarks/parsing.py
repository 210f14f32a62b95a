"""The parser against Lark: agreement, speed, an ablation of the guider, and learning from examples."""

import argparse
import gc
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random

import lark
import numpy as np

from benchmarks.parsing_programs import (
    EXPRESSIONS,
    LANGUAGES,
    STYLES,
    WHILE,
    damage,
    expression_example,
    figure6_grid,
    json_program,
    random_precedence,
    while_program,
)
from benchmarks.printing import print_table, row, span
from ngsi.programs import ParseError, Parser
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.model import TrainedParser
from ngsi.programs.network import Network
from ngsi.programs.sketch import Sketcher
from ngsi.programs.spans import FirstChoices, RuleSearch, rule_guider
from ngsi.training.parser_data import sample_programs

KEPT = Path("out/parsing")


@cache
def trained(language: str) -> TrainedParser:
    """The model for a language, trained with default options on first use and kept under out/."""
    if language == "WHILE":
        return Parser.builtin("while")._model
    path = KEPT / f"{language}.safetensors"
    if not path.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        started = time.process_time()
        Parser.train(LANGUAGES[language][0]).save(path)
        print(f"Trained {language} in {time.process_time() - started:.0f} s", flush=True)
    return Parser.load(path)._model


def scrambled(model: TrainedParser, seed: int) -> TrainedParser:
    """The same weights, each array shuffled."""
    random = np.random.default_rng(seed)
    weights = {
        name: random.permutation(a.ravel()).reshape(a.shape) for name, a in model.network.weights.items()
    }
    return replace(model, network=Network(model.vocabulary.grammar, weights))


def outcome(parse: Callable[[str], lark.Tree], text: str) -> lark.Tree | None:
    try:
        return parse(text)
    except (ParseError, lark.UnexpectedInput):
        return None


def seconds(parse: Callable[[str], lark.Tree], text: str) -> float:
    gc.collect()
    started = time.process_time()
    outcome(parse, text)
    return time.process_time() - started


def agreement(random: Random, count: int) -> None:
    rows = []
    for language, (grammar, generate) in LANGUAGES.items():
        parser, reference = Parser(trained(language)), lark.Lark(grammar, parser="lalr")
        sizes = [10, 30, 100, 300] * count + [1000, 7500] * max(1, count // 10)
        programs = [generate(size, style, random) for size in sizes for style in STYLES]
        valid = [(text, reference.parse(text)) for text in map(" ".join, programs)]
        same = sum(parser.parse(text) == tree for text, tree in valid)
        damaged = [" ".join(damage(tokens, random)) for tokens in programs]
        alike = sum(outcome(parser.parse, text) == outcome(reference.parse, text) for text in damaged)
        hits = Counter(
            sizes[k // len(STYLES)]
            for k, (text, tree) in enumerate(valid[: 4 * count * len(STYLES)])
            if outcome(partial(parser.parse, search=False), text) == tree
        )
        alone = ", ".join(f"{hits[n] / count / len(STYLES):.0%} at {n}" for n in sizes[:4])
        row(language, f"first choices alone: {alone}")
        longest = f"{hits[300] / count / len(STYLES):.0%}"
        rows.append([language, f"{same} of {len(valid)}", f"{alike} of {len(damaged)}", longest])
    print_table(["Language", "Same tree", "Damaged: same outcome", "`search=False` at 300 tokens"], rows)


def speed(random: Random, count: int) -> None:
    """The best of three runs, each on a parser that has seen no text before. Earley runs once."""
    row("Language", "Style", "LALR", "ngsi", "Earley", "ngsi, invalid", "ngsi at 4x the tokens")
    ratios = {language: [] for language in LANGUAGES}
    for language, (grammar, generate) in LANGUAGES.items():
        lalr, earley = lark.Lark(grammar, parser="lalr"), lark.Lark(grammar, lexer="basic")
        for style in STYLES:
            tokens = generate(5000, style, random)
            # The last token is the worst place for an error: the text is read to its end twice.
            texts = [" ".join(t) for t in (tokens, [*tokens, tokens[0]], generate(20_000, style, random))]
            runs = [
                [
                    seconds(lalr.parse, texts[0]),
                    *(seconds(Parser(trained(language)).parse, t) for t in texts),
                ]
                for _ in range(3)
            ]
            theirs, ours, invalid, longer = 1000 * np.min(runs, axis=0)
            slow = 1000 * seconds(earley.parse, texts[0])
            row(language, style, *(f"{own:.0f} ms" for own in (theirs, ours, slow, invalid, longer)))
            ratios[language].append((ours / theirs, ours / slow))
    print_table(
        ["Language", "Time over Lark's LALR", "Over its Earley"],
        ([name, *map(span, np.transpose(own), (".1f", ".2f"))] for name, own in ratios.items()),
    )


def scale(random: Random, count: int) -> None:
    import resource  # Not on Windows, where the tests must still be able to import this file.

    parser = Parser(trained("JSON"))
    print("| Tokens of JSON | Time | Peak memory of the process |")
    for size in (62_500, 250_000, 999_000):
        taken = seconds(parser.parse, " ".join(json_program(size, "statements", random)))
        print(f"| {size:,} | {taken:.1f} s | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB |")


class Backtracking(RuleSearch):
    """The search with no chart to turn to."""

    def gives_up(self) -> bool:
        return False


def ablation(random: Random, count: int, long: int = 5000) -> None:
    model = trained("WHILE")
    vocabulary, reference = model.vocabulary, lark.Lark(WHILE, parser="lalr")
    programs = sample_programs(vocabulary, 5000, model.training["seed"])
    uses = Counter(split.rule for program in programs for split in program.derivation.values())
    orders = {
        "Shipped weights": partial(rule_guider, model.network),
        "Scrambled weights": partial(rule_guider, scrambled(model, random.getrandbits(32)).network),
        "No network, commonest rule first": lambda _: (
            lambda _, moves: [[uses[r] for r in own] for own in moves]
        ),
        "No network, random order": lambda _: (
            lambda _, moves: [[random.random() for _ in own] for own in moves]
        ),
    }
    grid = [text for texts in figure6_grid(count, random.getrandbits(32)).values() for text in texts]
    longer = [" ".join(while_program(long, style, random)) for style in STYLES]
    rows = []
    for name, make_guider in orders.items():

        def run(kind: type[RuleSearch], text: str, make_guider=make_guider) -> tuple[bool, int]:
            sentence = vocabulary.read(reference.lex(text))
            domain = kind(Decomposer(vocabulary.landmarks, sentence))
            # WHILE is unambiguous, so any derivation is the right one.
            return domain.run(make_guider(Sketcher(vocabulary, sentence))) is not None, domain.n_tries

        right = np.mean([run(FirstChoices, text)[0] for text in grid])
        tries = [np.mean([run(Backtracking, text)[1] for text in texts]) for texts in (grid, longer)]
        rows.append([name, f"{right:.1%}", f"{tries[0]:.1f}", f"{tries[1]:,.0f}"])
    print_table(["Order", "First choices right", "Tries a program", f"At {long:,} tokens"], rows)


def examples(random: Random, count: int) -> None:
    """With search on only the rulings matter, so the network is given a single step."""
    every = []
    for n_operators in (2, 4, 8, 12):
        shares = []
        for _ in range(max(1, count // 4)):
            table = random_precedence(n_operators, random)
            pairs = [expression_example(random.randrange(3, 16, 2), table, random) for _ in range(200)]
            parser = Parser.train(EXPRESSIONS, examples=pairs, steps=1)
            tests = [expression_example(61, table, random) for _ in range(100)]
            shares.append(np.mean([parser.parse(text) == tree for text, tree in tests]))
        row(f"{n_operators} operators", f"{np.mean(shares):.1%}", f"at worst {min(shares):.0%}")
        every += shares
    print_table(
        ["Tables of precedence", "Expressions parsed as meant"], [[len(every), f"{np.mean(every):.1%}"]]
    )


STUDIES = {study.__name__: study for study in (agreement, speed, scale, ablation, examples)}


def main(arguments: list[str] | None = None) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("study", choices=list(STUDIES))
    options.add_argument("--count", type=int, default=20, help="scales the number of test cases")
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args(arguments)
    STUDIES[args.study](Random(args.seed), args.count)


if __name__ == "__main__":
    main()
