"""What can only be seen from outside the process."""

import json
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import ngsi


def test_help_lists_every_command_and_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "ngsi", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    listed = [line.split()[0] for line in done.stdout.split("Commands:\n")[1].split("\n\n")[0].splitlines()]
    assert listed == ["discover", "apply", "sample", "impute", "forecast", "simulate", "parse", "train"]
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "pandas", "sklearn", "scipy", "matplotlib", "torch", "lark", "rich"}


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_prints_the_best_structure_so_far(tmp_path):
    np.save(tmp_path / "data.npy", ngsi.simulate("GG+G", shape=(80, 40), size=3))
    command = [sys.executable, "-m", "ngsi", "discover", "data.npy", "--json", "--repeats", "1000"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            next(line for line in process.stderr if line.startswith("Search 2 of"))
            process.stderr.readline()
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 0 and "Traceback" not in errors
    found = json.loads(output)
    assert (found["structure"], found["complete"]) == ("GG+G", False)


@pytest.mark.bench
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
def test_workers_end_with_a_terminated_command(tmp_path):
    np.save(tmp_path / "data.npy", ngsi.simulate("GG+G", shape=(80, 40), size=3))
    command = [sys.executable, "-m", "ngsi", "discover", "data.npy", "--jobs", "2", "--repeats", "1000"]
    with subprocess.Popen(command, cwd=tmp_path, text=True, stderr=subprocess.PIPE) as process:
        try:
            next(line for line in process.stderr if line.startswith("Search 5 of"))
            assert len(psutil.Process(process.pid).children()) >= 2
            process.terminate()
            # The pipe closes only once every process that inherited it has ended.
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode != 0 and "Traceback" not in errors
