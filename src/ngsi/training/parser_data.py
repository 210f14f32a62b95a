"""What the guiders are trained on: sampled programs, and a user's corpus."""

from collections.abc import Iterable, Iterator
from random import Random
from typing import NamedTuple

from ngsi.errors import InputError
from ngsi.programs.habits import Word, fingerprint
from ngsi.programs.sampler import Sampler, length_to_use_every_rule
from ngsi.programs.scanner import Scanner
from ngsi.programs.sentence import Derivation, Sentence, Vocabulary

SHORTEST = 5
LONGEST = 15
_LONGEST_EVER = 200
_MARGIN = 8


class Program(NamedTuple):
    sentence: Sentence
    derivation: Derivation


def sample_programs(vocabulary: Vocabulary, count: int, seed: int) -> list[Program]:
    """Programs of 5 to 15 tokens, as in the paper; others only if some rule would otherwise go unseen."""
    grammar = vocabulary.grammar
    needed = length_to_use_every_rule(grammar)
    if needed > _LONGEST_EVER:
        raise InputError(
            f"one of the grammar's rules needs a text of {needed:,} tokens, and the limit is {_LONGEST_EVER}"
        )
    sampler = Sampler(grammar, LONGEST if needed <= LONGEST else needed + _MARGIN)
    random = Random(seed)
    spellings: dict[int, list[int]] = {}
    for word, terminal in vocabulary.terminal_of.items():
        spellings.setdefault(terminal, []).append(word)

    def draw(lengths: list[int], count: int) -> Iterator[Program]:
        for _ in range(count if lengths else 0):
            terminals, derivation = sampler.sample(random.choice(lengths), random)
            # A terminal's own number comes first, and stands for spellings that no example showed.
            words = [random.choice(spellings[terminal][1:] or [terminal]) for terminal in terminals]
            yield Program(vocabulary.sentence(words), derivation)

    programs = list(draw([n for n in sampler.lengths if n >= SHORTEST], count))
    unseen = set(range(len(grammar.rules))) - {s.rule for p in programs for s in p.derivation.values()}
    if unseen:
        short = draw([n for n in sampler.lengths if n < SHORTEST], count // 10)
        programs += [p for p in short if any(split.rule in unseen for split in p.derivation.values())]
    return programs


def read_corpus(scanner: Scanner, corpus: Iterable[str]) -> list[list[Word]]:
    if isinstance(corpus, str | bytes) or not isinstance(corpus, Iterable):
        raise InputError(f"corpus must be a list of texts, not {type(corpus).__name__}")
    texts = []
    for number, text in enumerate(corpus, 1):
        try:
            lexemes = scanner.scan(text)
        except InputError as error:
            raise InputError(f"text {number} of the corpus does not parse: {error}") from error
        texts.append([(terminal, fingerprint(text[start:end])) for terminal, start, end in lexemes])
    return texts
