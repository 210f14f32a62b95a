import io
import sys
import threading
import time

import numpy as np
import pytest

import ngsi
from ngsi import progress
from ngsi.cli import main


class Screen(io.StringIO):
    is_terminal = True

    def isatty(self):
        return self.is_terminal

    def shows(self, words):
        deadline = time.monotonic() + 10
        while words not in self.getvalue() and time.monotonic() < deadline:
            time.sleep(0.002)
        return words in self.getvalue()

    @property
    def last_line(self):
        line = ""
        for written in self.getvalue().rsplit("\n")[-1].split("\r"):
            line = written + line[len(written) :]
        return line


@pytest.fixture
def watch(monkeypatch):
    """Makes all work count as slow, and puts a terminal in place of standard error."""
    monkeypatch.delenv("NGSI_QUIET", raising=False)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_DRAWINGS", 0.001)

    def start(after=0):
        monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWING", after)
        monkeypatch.setattr(sys, "stderr", screen := Screen())
        return screen

    return start


def drawers():
    return [thread for thread in threading.enumerate() if "_draw" in thread.name]


def test_a_slow_stage_shows_its_share_and_leaves_a_clean_line_even_after_an_error(watch):
    screen = watch()
    with pytest.raises(KeyboardInterrupt), progress.stage("Exporting"), progress.stage("Odd rows"):
        for item in progress.steps("abcd"):
            if item == "d":
                assert screen.shows("s  Exporting > Odd rows: 75%")
                raise KeyboardInterrupt
    assert not screen.last_line.strip() and "\n" not in screen.getvalue() and not drawers()


def test_quick_work_says_nothing(watch):
    screen = watch(after=60)
    with progress.stage("Reading"):
        assert drawers()
    assert not screen.getvalue() and not drawers()


@pytest.mark.parametrize("reason", ["no terminal", "variable", "thread"])
def test_nothing_is_drawn_where_it_is_not_wanted(watch, monkeypatch, reason):
    screen, found = watch(), []
    screen.is_terminal = reason != "no terminal"
    monkeypatch.setenv("NGSI_QUIET", "1" * (reason == "variable"))

    def work():
        with progress.stage("Reading"):
            found.append(drawers())

    if reason == "thread":
        (thread := threading.Thread(target=work)).start()
        thread.join()
    else:
        work()
    assert found == [[]] and not screen.getvalue()


@pytest.mark.parametrize("quiet", [[], ["-q"]])
def test_apply_shows_progress_unless_quiet_and_keeps_it_out_of_the_rows(watch, tmp_path, capsys, quiet):
    values = ngsi.simulate("GG+G", shape=(3000, 6), size=2)
    ngsi.fit(values[:60], "GG+G", sizes=2).model.save(model := tmp_path / "model.ngsi")
    np.savetxt(rows := tmp_path / "rows.csv", values, delimiter=",")
    screen = watch()
    main(["apply", str(model), str(rows), *quiet], standalone_mode=False)
    assert "\r" not in screen.getvalue() if quiet else "s  Scoring" in screen.getvalue()
    printed = capsys.readouterr().out
    assert printed.count("\n") == 3001 and "\r" not in printed and "Scoring" not in printed
