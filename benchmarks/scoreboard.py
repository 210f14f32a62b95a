"""The pytest plugin behind ``make bench``: it holds each figure to the record, and prints them all."""

from dataclasses import asdict
from pathlib import Path

import pytest

from benchmarks.record import Figure, read_record, table, write_record


class Scoreboard:
    def __init__(self, path: Path, recording: bool) -> None:
        self.path, self.recording = path, recording
        self.figures: list[Figure] = []

    @pytest.fixture
    def compare(self, request):
        """Takes a test's figures, and fails the test if one is worse than the record allows."""

        def compare(*figures: Figure) -> None:
            # A report's properties are what travels from a worker to the process that prints.
            request.node.user_properties += [("figure", asdict(figure)) for figure in figures]
            record = read_record(self.path)
            failed = [figure for figure in figures if not figure.holds(record.get(figure.name))]
            if failed and not self.recording:
                pytest.fail("\n".join(table(failed, record)), pytrace=False)

        return compare

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self.figures += [Figure(**fields) for key, fields in report.user_properties if key == "figure"]

    def pytest_terminal_summary(self, terminalreporter, config):
        if not self.figures or hasattr(config, "workerinput"):
            return
        terminalreporter.section("figures")
        terminalreporter.line("\n".join(table(self.figures, read_record(self.path))))
        if self.recording:
            write_record(self.figures, self.path)
            terminalreporter.line(f"Recorded {len(self.figures)} in {self.path.name}.")
