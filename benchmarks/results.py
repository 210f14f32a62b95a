"""Measures the tables of the manual anew, and writes them into its pages.

A block of a page is a comment, a command and the tables that the command prints:

    <!-- NAME 3min timed COMMIT -->
    `python -m benchmarks.speed cores`

    | Search | Gain |
    |---|---|
    | Guided | 1.29 |

The comment has an estimate of the CPU minutes, "timed" if the figures are times, and the commit that was
measured. In the command, DIR stands for --data, and RUNS for a file in which the blocks of one page share
their searches, and from which an interrupted one goes on. A link in the README whose title is "ROW: COLUMN"
quotes that cell of the results page, and is kept up to date.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.peers import KEPT_IN

ROOT = Path(__file__).parents[1]
TABLE = r"\|.*\|\n(?:\|-+)+\|\n(?:\|.*\|\n)+"
BLOCK = re.compile(
    r"^<!-- (?P<name>[\w-]+) (?P<minutes>\d+)min (?P<timed>timed )?(?P<commit>\S+) -->\n"
    rf"`(?P<command>python -m .+)`\n(?P<tables>(?:\n{TABLE})+)",
    re.MULTILINE,
)
QUOTE = re.compile(r'\[[^\]]*\](?P<target>\(docs/results\.md\S* "(?P<cell>[^"]+)"\))')
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
PARSER = (
    "programs",
    "search",
    "training/parser*",
    "training/devices.py",
    "io/files/atomic.py",
    "io/wording.py",
    "collector.py",
    "errors.py",
)
SOURCES = dict.fromkeys(("parsing", "repairs"), PARSER)
"""By page, all under src/ngsi that its commands can run. Any other page depends on the whole source."""


class NotMeasured(Exception):
    """Says why a block keeps the figures that it has."""


@dataclass(frozen=True)
class Block:
    page: Path
    name: str
    minutes: str
    timed: str
    commit: str
    command: str
    tables: str

    def __str__(self) -> str:
        comment = f"<!-- {self.name} {self.minutes}min {self.timed}{self.commit} -->"
        return f"{comment}\n`{self.command}`\n{self.tables}"


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def write(path: Path, text: str) -> None:
    """Whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def blocks(root: Path) -> list[Block]:
    pages = [root / "docs/results.md", *sorted(root.glob("docs/research/*.md"))]
    return [Block(page, **found.groupdict("")) for page in pages for found in BLOCK.finditer(read(page))]


def tables_in(text: str) -> list[str]:
    return re.findall(f"^{TABLE}", text, re.MULTILINE)


def cells(table: str) -> list[list[str]]:
    header, _, *rows = table.splitlines()
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in (header, *rows)]


def is_current(root: Path, page: Path, commit: str) -> bool:
    """Whether the page's source is as it was at this commit. It is not if git knows no such commit."""
    paths = [f"src/ngsi/{path}" for path in SOURCES.get(page.stem, ())] or ["src"]
    command = ["git", "diff", "--quiet", commit, "--", *paths]
    return subprocess.run(command, cwd=root, capture_output=True).returncode == 0


def present_commit(root: Path, page: Path) -> str:
    command = ["git", "rev-parse", "--short", "HEAD"]
    commit = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    return commit if is_current(root, page, "HEAD") else f"{commit}-edited"


def measured(block: Block, root: Path, data: Path | None, jobs: int, processes: list) -> Block:
    words = shlex.split(block.command)[1:]
    if block.timed and jobs > 1:
        raise NotMeasured("it measures time, so it needs --jobs 1")
    if data is None and any(word.startswith("DIR") for word in words):
        raise NotMeasured("it needs --data")
    commit, out = present_commit(root, block.page), root / "out/results"
    out.mkdir(parents=True, exist_ok=True)
    # The searches of an edited source cannot be told from those of its next edit, so no later run gets them.
    runs = out / f"{block.page.stem}-{commit}{os.getpid() if commit.endswith('-edited') else ''}.runs"
    places = {"DIR": data, "RUNS": runs}
    words = [re.sub("^(DIR|RUNS)", lambda found: str(places[found[0]]), word) for word in words]
    settings = {KEPT_IN: str(out / "peers"), **os.environ, **ONE_THREAD, "NGSI_QUIET": "1", "PYTHONUTF8": "1"}
    print(f"{block.name}: running, for about {block.minutes} min", flush=True)
    with (log := out / f"{block.name}.log").open("wb") as file:
        processes.append(
            own := subprocess.Popen([sys.executable, *words], cwd=root, env=settings, stdout=file)
        )
    if status := own.wait():
        raise NotMeasured(f"its command failed with status {status}; see {log}")
    printed, wanted = tables_in(read(log)), len(tables_in(block.tables))
    if len(printed) != wanted or any(len(set(map(len, cells(table)))) > 1 for table in printed):
        raise NotMeasured(f"its command did not print {wanted} whole table{'s' * (wanted > 1)}; see {log}")
    return replace(block, commit=commit, tables="".join(f"\n{table}" for table in printed))


def store(block: Block) -> None:
    """The page is read again, since it may have been edited while the command ran."""
    text = BLOCK.sub(lambda old: str(block) if old["name"] == block.name else old[0], read(block.page))
    write(block.page, text)


def with_quotes_renewed(root: Path) -> str:
    """The README. A row is named by its first cell, up to any colon."""
    known = {
        f"{line[0].partition(':')[0]}: {heading}": cell
        for header, *lines in map(cells, tables_in(read(root / "docs/results.md")))
        for line in lines
        for heading, cell in zip(header, line, strict=True)
    }
    readme = read(root / "README.md")
    if absent := {found["cell"] for found in QUOTE.finditer(readme)} - known.keys():
        raise LookupError(f"The README quotes cells that the results lack: {'; '.join(sorted(absent))}")
    return QUOTE.sub(lambda found: f"[{known[found['cell']]}]{found['target']}", readme)


def print_list(chosen: list[Block], root: Path) -> None:
    for block in chosen:
        age = "current" if is_current(root, block.page, block.commit) else "older than the source"
        print(
            f"{block.page.stem:9}{block.name:16}{block.minutes:>3} min {block.timed:6} {block.commit}, {age}"
        )
    print(f"{len(chosen)} blocks, about {sum(int(block.minutes) for block in chosen)} CPU minutes")


def renew(chosen: list[Block], root: Path, data: Path | None, jobs: int) -> list[str]:
    """Stores each block as soon as it is measured, and returns the names of those that were not."""
    left, processes, started, pool = [], [], time.monotonic(), ThreadPoolExecutor(jobs)
    try:
        names = {pool.submit(measured, block, root, data, jobs, processes): block.name for block in chosen}
        for run in as_completed(names):
            try:
                store(run.result())
                write(root / "README.md", with_quotes_renewed(root))
                print(f"{names[run]}: written, {(time.monotonic() - started) / 60:.1f} min in", flush=True)
            except NotMeasured as reason:
                left.append(names[run])
                print(f"{names[run]}: left as it was, since {reason}", flush=True)
            except LookupError as reason:
                left.append("README")
                print(f"{names[run]}: written. {reason}", flush=True)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        # A search takes Ctrl-C as a wish for its best answer so far, and its benchmark would go on.
        for process in processes:
            process.kill()
    return list(dict.fromkeys(left))


def main(arguments: list[str] | None = None, root: Path = ROOT) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of real tables")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these blocks or pages, in this order")
    parser.add_argument("--stale", action="store_true", help="only the blocks that are older than the source")
    parser.add_argument("--list", action="store_true", help="run nothing, and show each block's cost and age")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="blocks to run at once")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    chosen = blocks(root)
    if options.only:
        named = {name: [own for own in chosen if name in (own.name, own.page.stem)] for name in options.only}
        if unknown := [name for name, own in named.items() if not own]:
            parser.error(f"no block or page is named {', '.join(unknown)}; --list shows them")
        chosen = list(dict.fromkeys(block for own in named.values() for block in own))
    if options.stale:
        chosen = [block for block in chosen if not is_current(root, block.page, block.commit)]
    if options.list:
        print_list(chosen, root)
    elif left := renew(chosen, root, options.data and options.data.resolve(), options.jobs):
        raise SystemExit(f"Not renewed: {' '.join(left)}")


if __name__ == "__main__":
    main()
