"""Figure 6: whole-tree accuracy on WHILE programs longer and deeper than any seen in training.

Trains the baselines on the shipped guider's own programs, keeping their weights in the output folder so
that a second run only measures and draws.

The test grid has every possible pair of depth 6 to 11 and length 15 to 31, where `x = 0` has depth 3. Its
generator shares no code with training, and the shipped guider was designed on another draw of it.
The baselines learn at a rate of 0.001, since the paper's 0.0001 would need many more steps.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

import lark
import numpy as np
import torch
from matplotlib.figure import Figure
from safetensors.torch import load_file, save_file

from benchmarks.paper.figure6_deepening import iterative_deepening
from benchmarks.paper.figure6_networks import (
    LEARNING_RATE,
    WIDTH,
    Seq2Seq,
    Seq2Tree,
    preorder_rules,
    train,
    traversal,
)
from benchmarks.parsing_programs import WHILE, figure6_grid
from benchmarks.printing import print_table
from ngsi.programs import Parser
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.network import Network
from ngsi.programs.sentence import Sentence, Span, Vocabulary
from ngsi.programs.sketch import Sketcher
from ngsi.programs.spans import FirstChoices, rule_guider
from ngsi.training.parser_data import Program, sample_programs
from ngsi.training.parser_network import Case, distinct_cases, fit_classifier

Method = Callable[[list[int]], list[int] | None]  # from tokens to the pre-order traversal
DEEPENING = "Iterative deepening"


def raw_spans(sentence: Sentence) -> Callable[[Span], str]:
    return lambda span: "".join(map(chr, [span.symbol, *sentence.words[span.start : span.end]]))


def guided(vocabulary: Vocabulary, weights, reader: Callable[[Sentence], Callable[[Span], str]]) -> Method:
    """A guider's first choices, as with `search=False`, remembering nothing from earlier programs."""
    grammar = vocabulary.grammar
    network = Network(grammar, weights)

    def parse(words: list[int]) -> list[int] | None:
        network.forget()
        sentence = vocabulary.sentence(words)
        found = FirstChoices(Decomposer(vocabulary.landmarks, sentence)).run(
            rule_guider(network, reader(sentence))
        )
        return found and traversal(grammar, preorder_rules(grammar, Program(sentence, found)))

    return parse


def trained_baselines(vocabulary: Vocabulary, programs: list[Program], steps: int, seed: int, folder: Path):
    grammar = vocabulary.grammar

    def kept(name: str, fit: Callable[[], dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
        path = folder / f"{name}-{len(programs)}-{steps}-{seed}.safetensors"
        if not path.exists():
            started = time.process_time()
            save_file(fit(), path)
            print(f"Trained {name}: {steps:,} steps in {time.process_time() - started:.0f} s", flush=True)
        return load_file(path)

    def fit_raw_guider() -> dict[str, torch.Tensor]:
        cases = distinct_cases(
            Case(raw_spans(sentence)(span), split.rule, len(sentence.words))
            for sentence, derivation in programs
            for span, split in derivation.items()
        )
        weights = fit_classifier(
            grammar, vocabulary.size, cases, steps=steps, seed=seed, width=WIDTH, learning_rate=LEARNING_RATE
        )
        return {name: torch.from_numpy(array) for name, array in weights.items()}

    def end_to_end(kind: type[Seq2Seq] | type[Seq2Tree]) -> Method:
        torch.manual_seed(seed)
        network = kind(grammar)

        def fit() -> dict[str, torch.Tensor]:
            train(network, programs, steps, seed)
            return network.state_dict()

        network.load_state_dict(kept(kind.__name__, fit))
        return network.predict

    raw = {name: tensor.numpy() for name, tensor in kept("raw-guider", fit_raw_guider).items()}
    return {
        "Paper's guider": guided(vocabulary, raw, raw_spans),
        "Seq2Seq": end_to_end(Seq2Seq),
        "Seq2Tree": end_to_end(Seq2Tree),
    }


def measure(method: Method, cases: list[tuple[list[int], list[int]]]) -> tuple[float, float]:
    """The share of whole trees that are right, and the processor seconds a program."""
    started = time.process_time()
    right = sum(method(words) == truth for words, truth in cases)
    return right / len(cases), (time.process_time() - started) / len(cases)


def draw(results: dict[str, dict[tuple[int, int], tuple[float, float]]], path: Path) -> None:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for depth, panel in enumerate(panels.flat, 6):
        for (name, cells), marker in zip(results.items(), "osv^x", strict=True):
            lengths = [n for d, n in cells if d == depth]
            accuracies = [100 * cells[depth, n][0] for n in lengths]
            panel.plot(
                lengths, accuracies, marker=marker, markersize=4, label=name, zorder=3 + (marker == "o")
            )
        panel.set(title=f"Depth {depth}", xticks=range(15, 32, 4), ylim=(-4, 104))
        panel.grid(alpha=0.3)
    figure.supxlabel("Tokens (training programs have at most 15)")
    figure.supylabel("Whole trees right (%)")
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=100)


def main(arguments: list[str] | None = None) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--steps", type=int, default=5000, help="training steps for each baseline")
    options.add_argument("--training-programs", type=int, help="default: as many as the shipped guider had")
    options.add_argument("--programs", type=int, default=40, help="test programs for each depth and length")
    options.add_argument("--cap", type=float, default=1.0, help="seconds a program for iterative deepening")
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--out", type=Path, default=Path("out/figure6"))
    options.add_argument("--plot", type=Path, help="by default, figure6.png in --out")
    args = options.parse_args(arguments)
    args.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)

    shipped = Parser.builtin("while")._model
    vocabulary, grammar, record = shipped.vocabulary, shipped.vocabulary.grammar, shipped.training
    programs = sample_programs(vocabulary, args.training_programs or record["programs"], record["seed"])

    def deepen(words: list[int]) -> list[int] | None:
        rules = iterative_deepening(grammar, words, args.cap)
        return rules and traversal(grammar, rules)

    methods = {
        "Shipped guider": guided(vocabulary, shipped.network.weights, lambda s: Sketcher(vocabulary, s)),
        **trained_baselines(vocabulary, programs, args.steps, args.seed, args.out),
        DEEPENING: deepen,
    }
    reference = lark.Lark(WHILE, parser="lalr")

    def labelled(text: str) -> tuple[list[int], list[int]]:
        labels, pending = [], [reference.parse(text)]
        while pending:
            node = pending.pop()
            labels.append(grammar.numbers[node.data if isinstance(node, lark.Tree) else node.type])
            pending += getattr(node, "children", [])[::-1]
        return vocabulary.read(reference.lex(text)).words, labels

    grid = {
        cell: list(map(labelled, texts)) for cell, texts in figure6_grid(args.programs, args.seed).items()
    }
    # Short unseen programs tell a failure to generalise from a failure to learn.
    seen = {tuple(program.sentence.words) for program in programs}
    fresh = sample_programs(vocabulary, 25 * args.programs, Random(args.seed).getrandbits(32))
    short = [
        labelled(" ".join(grammar.terminals[word].pattern.value for word in program.sentence.words))
        for program in fresh
        if tuple(program.sentence.words) not in seen
    ]

    results, rows = {}, []
    for name, method in methods.items():
        stride = 10 if name == DEEPENING else 1  # It can take the whole cap on every program.
        results[name] = cells = {cell: measure(method, cases[::stride]) for cell, cases in grid.items()}
        accuracy, seconds = np.mean(list(cells.values()), axis=0)
        deepest = np.mean([cells[cell][0] for cell in cells if cell[0] == 11])
        shares = (f"{x:.1%}" for x in (measure(method, short[::stride])[0], accuracy, deepest))
        rows.append([name, *shares, f"{1000 * seconds:.1f}"])
    print_table(["Method", "Unseen, up to 15 tokens", "Grid", "Depth 11", "Milliseconds"], rows)
    draw(results, plot := args.plot or args.out / "figure6.png")
    print(f"{len(grid)} cells, {len(short)} short programs. Wrote {plot}")


if __name__ == "__main__":
    main()
