"""Repairs of programs with one to three slips: guided, unguided, and by panic mode.

Unguided search has the same moves and beam, and prefers the edits nearest the error. The manual's JSON is
from botocore, and its Lua from Penlight 1.13.1 and LuaRocks 3.8.0. In the folder of real data:

    pip download --no-deps botocore==1.45.8 && python -m zipfile -e botocore-*.whl json
    find json -name '*.gz' -size -6k | xargs gunzip
    mkdir lua && cd lua && apt-get download lua-penlight luarocks
    for deb in *.deb; do dpkg -x $deb ${deb%%_*}; done
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.parsing_programs import JSON, STYLES, WHILE, while_program
from benchmarks.printing import print_table, row
from ngsi.programs import ParseError
from ngsi.programs.lexer import END, culprit
from ngsi.programs.reader import Reader
from ngsi.programs.repair.domain import Deadline
from ngsi.programs.repair.mender import Mender
from ngsi.programs.scanner import Scanner
from ngsi.programs.stacks import Stacks
from ngsi.training.parser import train_model

LUA = Path(__file__).with_name("repairs_lua.lark").read_text(encoding="utf-8")
TIME_LIMIT = 0.5
SIZES = range(200, 2001)

# Takes a text, and gives each repair's text and number of edits.
Method = Callable[[str], list[tuple[str, int]]]


@dataclass
class Case:
    broken: str
    n_slips: int
    kinds: list[int]  # of the original's tokens


def kinds_of(scanner: Scanner, text: str) -> list[int] | None:
    try:
        return [kind for kind, _, _ in scanner.scan(text)]
    except ParseError:
        return None


def with_slips(scanner: Scanner, text: str, n_slips: int, random: Random) -> str:
    """Tokens dropped, added or replaced anywhere, such that the text is invalid.

    A wrong token is a copy of one in the text, or once in twenty times a character that begins no token.
    """
    lexemes = scanner.scan(text)
    while True:
        broken = text
        for _, start, end in sorted(random.sample(lexemes, n_slips), key=lambda lexeme: -lexeme[1]):
            wrong = "$" if random.random() < 0.05 else text[slice(*random.choice(lexemes)[1:])]
            middle = random.choice(["", f"{wrong} {text[start:end]}", wrong])
            broken = _joined(_joined(broken[:start], middle), broken[end:])
        if kinds_of(scanner, broken) is None:
            return broken


def _joined(left: str, right: str) -> str:
    return f"{left} {right}" if left[-1:].strip() and right[:1].strip() else left + right


def searching(mender: Mender) -> Method:
    """What `Parser.repairs(text, time_limit=0.5)` runs, but by the processor's clock."""
    return lambda text: [
        (m.text, len(m.edits)) for m in mender(text, 5, Deadline(TIME_LIMIT, time.process_time))
    ]


def panic_mode(scanner: Scanner) -> Method:
    """At an error, go back to the latest point at which the token fits; if there is none, skip the token."""

    def repair(text: str) -> list[tuple[str, int]]:
        kept = [(Stacks(scanner.automaton).empty, "")]
        cursor = n_dropped = 0
        while True:
            matches = scanner.lexer.matches(text, cursor)
            depth = next((k for k in reversed(range(len(kept))) if kept[k][0].read(matches)), None)
            if depth is None:
                kind, _, cursor = culprit(matches)
                if kind == END:
                    return []
                n_dropped += 1
                continue
            n_dropped += len(kept) - 1 - depth
            del kept[depth + 1 :]
            stack, (kind, start, cursor) = kept[depth][0].read(matches)
            if kind == END:
                return [(" ".join(token for _, token in kept[1:]), n_dropped)]
            kept.append((stack, text[start:cursor]))

    return repair


def measure(method: Method, scanner: Scanner, cases: list[Case]) -> list[str]:
    rows = []
    for case in cases:
        started = time.process_time()
        repairs = method(case.broken)
        seconds = time.process_time() - started
        kinds = [kinds_of(scanner, text) for text, _ in repairs]
        valid = bool(kinds) and None not in kinds
        short = valid and repairs[0][1] <= case.n_slips
        rows.append(
            [valid and seconds <= TIME_LIMIT, short, case.kinds in kinds[:1], case.kinds in kinds, seconds]
        )
    *shares, times = np.transpose(rows)
    cells = [f"{share.mean():.1%}" for share in shares]
    return [*cells, *(f"{1000 * np.quantile(times, q):.0f} ms" for q in (0.5, 0.99))]


def texts_of(language: str, folder: Path | None, tuning: bool, random: Random) -> tuple[list[str], list[str]]:
    """A corpus, and texts to damage.

    Of real files, a third are the corpus, a third served to design the search, and a third are measured.
    """
    if folder is None:
        programs = [while_program(random.choice(SIZES), STYLES[k % 3], random) for k in range(360)]
        texts = list(map(" ".join, programs))
        return texts[:60], texts[60:]
    files = sorted(folder.rglob(f"*.{language.lower()}"))
    texts = [file.read_text(encoding="utf-8") for file in files if file.stat().st_size < 100_000]
    texts = list(dict.fromkeys(texts))
    Random(0).shuffle(texts)
    return texts[0::3], texts[1 if tuning else 2 :: 3]


def study(language: str, grammar: str, folder: Path | None, options: argparse.Namespace) -> list[str]:
    random = Random(options.seed)
    # The steps set how many programs are sampled. The network that they also train plays no part here.
    sampled = train_model(grammar, steps=300)
    scanner = Reader(sampled).scanner
    corpus, texts = texts_of(language, folder, options.tuning, random)
    corpus = [text for text in corpus if kinds_of(scanner, text)]
    originals = [(text, kinds) for text in texts if len(kinds := kinds_of(scanner, text) or ()) in SIZES]
    cases = [
        Case(with_slips(scanner, text, 1 + k % 3, random), 1 + k % 3, kinds)
        for k, (text, kinds) in enumerate(random.choices(originals, k=options.count))
    ]
    methods = {
        "With a corpus": searching(Mender(scanner, train_model(grammar, corpus=corpus, steps=300).habits)),
        "No corpus": searching(Mender(scanner, sampled.habits)),
        "Unguided": searching(Mender(scanner, None)),
        "Panic mode": panic_mode(scanner),
    }
    print(f"{language}: {len(cases)} cases from {len(originals)} texts; a corpus of {len(corpus)}")
    figures = {}
    for name, method in methods.items():
        figures[name] = measure(method, scanner, cases)
        row(language, name, *figures[name])
    return [language, figures["No corpus"][0], *(restored for _, _, restored, *_ in figures.values())]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="a folder of .json files")
    parser.add_argument("--lua", type=Path, help="a folder of .lua files")
    parser.add_argument("--count", type=int, default=600, help="cases for each language")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--tuning", action="store_true", help="use the files set aside for designing the search"
    )
    options = parser.parse_args(arguments)
    others = [own for own in (("JSON", JSON, options.json), ("Lua", LUA, options.lua)) if own[2]]
    if absent := [folder for *_, folder in others if not folder.is_dir()]:
        parser.error(f"{absent[0]} is not a folder")
    row(
        "Language", "Method", "Valid in 0.5 s", "Edits ≤ slips", "Restored first", "In five", "Median", "99th"
    )
    print_table(
        ["Language", "Valid in 0.5 s", "Restored, with a corpus", "Without", "Unguided", "Panic mode"],
        (study(*own, options) for own in (("WHILE", WHILE, None), *others)),
    )


if __name__ == "__main__":
    main()
