"""Trains a parser: the preferences from examples, and then the network from sampled programs."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import lark
from lark.exceptions import LarkError

from ngsi.errors import InputError

try:
    from ngsi.training.devices import usable_device
except ImportError as error:
    raise InputError("training needs PyTorch: pip install 'ngsi[torch]'") from error

from ngsi.programs.chart import Chart, Items
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.grammar import Grammar
from ngsi.programs.landmarks import Landmarks
from ngsi.programs.model import Model
from ngsi.programs.network import Network
from ngsi.programs.rivals import Preferences, Rivals
from ngsi.programs.sentence import Sentence, Vocabulary
from ngsi.programs.sketch import Sketcher
from ngsi.programs.spans import RivalSearch, rival_guider
from ngsi.programs.trees import Tree, build_tree
from ngsi.training.parser_data import Program, sample_programs
from ngsi.training.parser_examples import Example, Matcher, operator_spellings, read_examples
from ngsi.training.parser_network import Case, distinct_cases, fit_classifier
from ngsi.training.parser_preferences import Contest, contests, fit_preferences

DEFAULT_STEPS = 4000
_PROGRAMS_PER_STEP = 10
_PROGRAMS_TO_FIND_AMBIGUITY = 500
# Each program of an ambiguous grammar has to be parsed before it can be learned from.
_MOST_AMBIGUOUS_PROGRAMS = 6000


def train_model(
    text: str,
    *,
    start: str = "start",
    examples: Iterable[tuple[str, Any]] | None = None,
    seed: int = 0,
    steps: int | None = None,
    device: str = "cpu",
    on_step: Callable[[int, float], None] | None = None,
) -> Model:
    steps = _whole_number("steps", DEFAULT_STEPS if steps is None else steps, least=1)
    seed = _whole_number("seed", seed, least=0)
    usable_device(device)
    grammar = Grammar(text, start)
    landmarks = Landmarks(grammar)
    given = read_examples(grammar, () if examples is None else examples)
    vocabulary = Vocabulary(landmarks, operator_spellings(landmarks, given))
    teacher = _Teacher(vocabulary)
    seen = teacher.contests_in(given)
    programs = sample_programs(vocabulary, _n_programs(steps, ambiguous=bool(seen)), seed)
    seen = seen or teacher.contests_in(
        teacher.as_lark_reads(programs[:_PROGRAMS_TO_FIND_AMBIGUITY]), strict=False
    )
    preferences = fit_preferences(seen) if seen else None
    if preferences is not None:
        teacher.warn_of_misread(given, preferences)
        # A sampled derivation is just one of many; the network must learn the one that is meant.
        programs = [
            teacher.parse(p.sentence, preferences) for p in programs[: _n_programs(steps, ambiguous=True)]
        ]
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
        "programs": len(programs),
        "tokens": [min(lengths), max(lengths)],
    }
    return Model(vocabulary, Network(grammar, weights), preferences, record)


class _Teacher:
    """Reads examples and sampled programs exactly, with a chart."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._grammar = vocabulary.grammar
        self._items = Items(self._grammar)

    def contests_in(self, examples: Iterable[Example], *, strict: bool = True) -> Counter[Contest]:
        match = Matcher(self._vocabulary)
        seen: Counter[Contest] = Counter()
        for number, example in enumerate(examples, 1):
            decomposer = self._decomposer(self._vocabulary.read(example.tokens))
            if reading := match(example, decomposer):
                seen.update(contests(reading, Rivals(decomposer)))
            elif strict:
                text = " ".join(example.tokens)
                raise InputError(
                    f"example {number}: the grammar cannot give its tree for {text!r:.80}. "
                    "Check the names of the nodes, and which tokens are kept"
                )
        return seen

    def as_lark_reads(self, programs: Sequence[Program]) -> Iterator[Example]:
        """The ambiguous programs with the trees of Lark's LALR parser, which shifts at a conflict."""
        ambiguous = [program for program in programs if self._is_ambiguous(program)]
        if not ambiguous:
            return
        grammar = self._grammar
        try:
            reference = lark.Lark(grammar.text, parser="lalr", start=grammar.start_name)
        except LarkError:
            warnings.warn("the grammar is ambiguous: give examples to say which parse is meant", stacklevel=2)
            return
        for program in ambiguous:
            tokens = [lark.Token(grammar.names[t], str(k)) for k, t in enumerate(program.sentence.terminals)]
            parser = reference.parse_interactive("")
            try:
                for token in tokens:
                    parser.feed_token(token)
                yield Example(tokens, parser.feed_eof())  # type: ignore[no-untyped-call]
            except LarkError:
                continue  # Always shifting makes LALR reject some valid texts.

    def parse(self, sentence: Sentence, preferences: Preferences) -> Program:
        derivation = RivalSearch(self._decomposer(sentence)).run(rival_guider(preferences))
        assert derivation, "with a chart the search cannot fail"
        return Program(sentence, derivation)

    def warn_of_misread(self, examples: Sequence[Example], preferences: Preferences) -> None:
        builders = self._grammar.builders(Tree)
        misread = []
        for number, (tokens, tree) in enumerate(examples, 1):
            derivation = self.parse(self._vocabulary.read(tokens), preferences).derivation
            if build_tree(self._grammar, builders, derivation, [token.value for token in tokens]) != tree:
                misread.append(number)
        if misread:
            warnings.warn(
                f"{len(misread)} of the {len(examples)} examples, such as example {misread[0]}, are not "
                "parsed as given: they contradict the others, or depend on more than the rules and operators "
                "that compete",
                stacklevel=4,
            )

    def _is_ambiguous(self, program: Program) -> bool:
        rivals = Rivals(self._decomposer(program.sentence))
        return any(len(rivals(span)) > 1 for span in program.derivation)

    def _decomposer(self, sentence: Sentence) -> Decomposer:
        return Decomposer(self._vocabulary.landmarks, sentence, Chart(self._items, sentence.terminals))


def _n_programs(steps: int, *, ambiguous: bool) -> int:
    count = max(_PROGRAMS_TO_FIND_AMBIGUITY, _PROGRAMS_PER_STEP * min(steps, 5 * DEFAULT_STEPS))
    return min(count, _MOST_AMBIGUOUS_PROGRAMS) if ambiguous else count


def _cases(vocabulary: Vocabulary, programs: Iterable[Program]) -> Iterator[Case]:
    """A case for every subtree whose symbol has a choice of rules."""
    for sentence, derivation in programs:
        sketch = Sketcher(vocabulary, sentence)
        for span, split in derivation.items():
            if len(vocabulary.grammar.rules_of[span.symbol]) > 1:
                yield Case(sketch(span), split.rule, len(sentence.words))


def _whole_number(name: str, value: object, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)
