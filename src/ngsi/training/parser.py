"""Trains a parser: rulings from examples, the network from sampled programs, and habits from a corpus too."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ngsi.errors import InputError, whole_number

try:
    from ngsi.training.devices import usable_device
except ImportError as error:
    raise InputError("training needs PyTorch: pip install 'ngsi[torch]'") from error

from ngsi.programs.automaton import Automaton
from ngsi.programs.grammar import Grammar
from ngsi.programs.habits import Habits
from ngsi.programs.imports import Imports
from ngsi.programs.landmarks import Landmarks
from ngsi.programs.model import TrainedParser
from ngsi.programs.network import Network
from ngsi.programs.scanner import Scanner
from ngsi.programs.sentence import Vocabulary
from ngsi.programs.sketch import Sketcher
from ngsi.training.parser_data import Program, read_corpus, sample_programs
from ngsi.training.parser_examples import operator_spellings, read_examples
from ngsi.training.parser_network import Case, distinct_cases, fit_classifier
from ngsi.training.parser_teacher import Teacher

DEFAULT_STEPS = 4000
_PROGRAMS_PER_STEP = 10
_FEWEST_PROGRAMS = 500
# Each program of an ambiguous grammar has to be parsed before it can be learned from.
_MOST_AMBIGUOUS_PROGRAMS = 6000


def train_model(
    text: str,
    *,
    start: str = "start",
    examples: Iterable[tuple[str, Any]] | None = None,
    corpus: Iterable[str] | None = None,
    seed: int = 0,
    steps: int | None = None,
    folder: Path = Path(),
    device: str = "cpu",
    on_step: Callable[[int, float], None] | None = None,
) -> TrainedParser:
    """`folder` is where the files that the grammar imports are looked for."""
    steps = whole_number("steps", DEFAULT_STEPS if steps is None else steps)
    if (seed := whole_number("seed", seed, least=0)) >= 2**63:
        raise InputError(f"seed must be below 2**63, not {seed}.")
    usable_device(device)
    grammar = Grammar(text, start, Imports(folder=folder))
    scanner, landmarks = Scanner(Automaton(grammar)), Landmarks(grammar)
    given = read_examples(scanner, () if examples is None else examples)
    texts = read_corpus(scanner, () if corpus is None else corpus)
    vocabulary = Vocabulary(landmarks, operator_spellings(landmarks, given))
    teacher = Teacher(scanner.automaton, vocabulary, given)
    n_programs = max(_FEWEST_PROGRAMS, _PROGRAMS_PER_STEP * min(steps, 5 * DEFAULT_STEPS))
    sampled = sample_programs(vocabulary, n_programs, seed)
    preferences = teacher.preferences(map(teacher.as_meant, sampled[:_FEWEST_PROGRAMS]))
    programs = (
        sampled if preferences is None else list(map(teacher.as_meant, sampled[:_MOST_AMBIGUOUS_PROGRAMS]))
    )
    habits = Habits.learn((program.sentence.terminals for program in sampled), texts)
    cases = distinct_cases(_cases(vocabulary, programs))
    weights = fit_classifier(
        grammar, vocabulary.size, cases, steps=steps, seed=seed, device=device, on_step=on_step
    )
    lengths = [len(program.sentence.words) for program in programs]
    record = {
        "command": f"ngsi train parser GRAMMAR.lark --start {start} --seed {seed} --steps {steps} -o OUT",
        "seed": seed,
        "steps": steps,
        "examples": len(given),
        "corpus": len(texts),
        "programs": len(programs),
        "tokens": [min(lengths), max(lengths)],
    }
    return TrainedParser(vocabulary, Network(grammar, weights), preferences, record, teacher.rulings, habits)


def _cases(vocabulary: Vocabulary, programs: Iterable[Program]) -> Iterator[Case]:
    """A case for every subtree whose symbol has a choice of rules."""
    for sentence, derivation in programs:
        sketch = Sketcher(vocabulary, sentence)
        for span, split in derivation.items():
            if len(vocabulary.grammar.rules_of[span.symbol]) > 1:
                yield Case(sketch(span), split.rule, len(sentence.words))
