"""``ngsi train parser``."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from ngsi.cli.program_text import naming, read_text
from ngsi.errors import InputError

_FILE = click.Path(dir_okay=False, allow_dash=True)


@click.command("parser")
@click.argument("grammar", type=_FILE)
@click.option("-o", "--output", metavar="FILE", required=True, help="The .safetensors file to write.")
@click.option(
    "--start", metavar="RULE", default="start", show_default=True, help="The rule for a whole text."
)
@click.option(
    "--examples",
    type=_FILE,
    help='Which parse is meant: one {"text": ..., "tree": ...} a line, trees as from ngsi parse --json.',
)
@click.option(
    "--corpus",
    type=click.Path(exists=True),
    multiple=True,
    help="A valid text, or a folder of them, from which to learn which repairs are likely. May be repeated.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True, help="The random seed."
)
@click.option("--steps", type=click.IntRange(min=1), help="Training steps.  [default: 4,000]")
@click.option("--device", default="cpu", show_default=True, help="A PyTorch device, such as cuda.")
def command(
    grammar: str,
    output: str,
    start: str,
    examples: str | None,
    corpus: tuple[str, ...],
    seed: int,
    steps: int | None,
    device: str,
) -> None:
    """Train a parser for a grammar in Lark's EBNF.

    Use the result with ngsi parse --parser FILE.
    """
    from ngsi.io.files.atomic import check_writable
    from ngsi.programs.automaton import Automaton
    from ngsi.programs.grammar import Grammar
    from ngsi.programs.imports import Imports
    from ngsi.programs.model import save_model
    from ngsi.programs.scanner import Scanner

    files = [file for path in corpus for file in _files_in(path)]
    check_writable(output, inputs=[grammar, examples, *files])
    text, folder = read_text(grammar), Path(grammar).parent
    # Report a faulty grammar or corpus by the file's name, and before the wait for PyTorch.
    with naming(grammar):
        compiled = Grammar(text, start, Imports(folder=folder))
    check_writable(output, inputs=[folder / name for name in compiled.imported])
    scanner, texts = Scanner(Automaton(compiled)), list(map(read_text, files))
    for file, program in zip(files, texts, strict=True):
        with naming(file):
            scanner.scan(program)
    pairs = None if examples is None else _read_examples(examples)

    from ngsi.training.parser import DEFAULT_STEPS, train_model

    total = steps or DEFAULT_STEPS
    losses: list[float] = []

    def show_progress(step: int, loss: float) -> None:
        losses.append(loss)
        if step % 500 == 0 or step == total:
            click.echo(f"Step {step:,} of {total:,}: loss {sum(losses) / len(losses):.4f}", err=True)
            losses.clear()

    click.echo("Sampling programs.", err=True)
    model = train_model(
        text,
        start=start,
        examples=pairs,
        corpus=texts,
        seed=seed,
        steps=total,
        folder=folder,
        device=device,
        on_step=show_progress,
    )
    save_model(model, output)
    click.echo(f"Wrote {output}.", err=True)


def _files_in(path: str) -> list[str]:
    """The file itself, or all beneath a folder that are not hidden."""
    folder = Path(path)
    if not folder.is_dir():
        return [path]
    files = sorted(
        str(file)
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    if not files:
        raise InputError(f"{path}: the folder holds no files")
    return files


def _read_examples(path: str) -> list[tuple[str, Any]]:
    from ngsi.programs.trees import from_json

    lines = read_text(path).split("\n")
    pairs = []
    with naming(path):
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                match json.loads(line):
                    case {"text": str(text), "tree": tree}:
                        pairs.append((text, from_json(tree)))
                    case _:
                        raise InputError('expected {"text": ..., "tree": ...}')
            except json.JSONDecodeError as error:
                raise InputError(f"line {number}, column {error.colno}: not JSON: {error.msg}") from error
            except (InputError, RecursionError) as error:
                raise InputError(f"line {number}: {error}") from error
        if not pairs:
            raise InputError("it holds no examples")
    return pairs
