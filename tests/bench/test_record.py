"""``make bench`` fails when a figure is worse than its record allows, and only then."""

import json
import math

import pytest

from benchmarks.record import Figure
from benchmarks.scoreboard import Scoreboard


@pytest.mark.parametrize(
    ("value", "better", "verdict"),
    [
        (0.7, "higher", "ok"),
        (0.68, "higher", "ok"),
        (0.679, "higher", "REGRESSED"),
        (0.721, "higher", "better"),
        (0.72, "lower", "ok"),
        (0.721, "lower", "REGRESSED"),
        (0.679, "lower", "better"),
        (math.nan, "higher", "REGRESSED"),
        (math.nan, "lower", "REGRESSED"),
    ],
)
def test_a_figure_may_be_worse_by_its_tolerance_and_no_more(value, better, verdict):
    figure = Figure("score", value, better, 0.02)
    assert figure.verdict(0.7) == verdict and figure.holds(0.7) == (verdict != "REGRESSED")


@pytest.fixture
def bench(pytester):
    """Runs one measurement against a record, and gives the outcome and the record afterwards."""
    path = pytester.path / "recorded.json"
    path.write_text(json.dumps({"right": 30, "other": 1}))

    def run(figure, recording=False):
        pytester.makepyfile(f"from benchmarks.record import Figure\ndef test(compare): compare({figure!r})")
        outcome = pytester.runpytest_inprocess(plugins=[Scoreboard(path, recording)])
        return outcome, json.loads(path.read_text())

    return run


@pytest.mark.parametrize(
    ("name", "value", "status", "row"),
    [
        ("right", 28, 0, "right 28 30 -2 ok"),
        ("right", 27, 1, "right 27 30 -2 REGRESSED"),
        ("new", 30, 1, "new 30 -2 NOT RECORDED"),
    ],
)
def test_a_run_prints_its_figures_and_fails_on_a_regression(bench, name, value, status, row):
    outcome, record = bench(Figure(name, value, "higher", 2))
    assert outcome.ret == status and row in [" ".join(line.split()) for line in outcome.outlines]
    assert record == {"right": 30, "other": 1}


def test_recording_replaces_only_what_was_measured(bench):
    outcome, record = bench(Figure("right", 20, "higher", 2), recording=True)
    assert outcome.ret == 0 and record == {"right": 20, "other": 1}
