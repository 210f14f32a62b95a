"""The answer does not depend on where the fits run."""

import os

import joblib
import psutil
import pytest

from benchmarks.planted import Case
from ngsi.matrix import discovery, workers

VALUES = Case("co-clustering", (80, 70), 4).draw(0)


def outcome(findings):
    return findings.picked, [(c.structure, c.score, c.status) for c in findings.candidates]


@pytest.fixture(scope="module")
def expected():
    return outcome(discovery.search(VALUES))


def fitting_processes():
    children = psutil.Process().children(recursive=True)
    return [
        p for p in children if p.status() != psutil.STATUS_ZOMBIE and "LokyProcess" in " ".join(p.cmdline())
    ]


def test_processes_give_the_same_answer_and_an_interrupt_ends_them(expected, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_PROCESSES", -1)
    monkeypatch.setattr(workers, "WORTH_SENDING", 0)
    assert outcome(discovery.search(VALUES, n_jobs=2)) == expected

    def interrupt(message):
        if "(" in message.replace("s(G)", ""):
            assert fitting_processes()
            raise KeyboardInterrupt

    assert not discovery.search(VALUES, n_jobs=2, progress=interrupt).complete
    assert not fitting_processes()


def test_dask_gives_the_same_answer_when_a_worker_dies(expected):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 3, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        killed = []

        def kill_a_holder(_):
            holders = [own for key, own in client.who_has().items() if str(key).startswith("ngsi-data")]
            if holders and not killed:
                assert len(holders) == 1
                killed.append(client.run(os.getpid)[holders[0][0]])
                psutil.Process(killed[0]).kill()

        with joblib.parallel_config(backend="dask"):
            assert outcome(discovery.search(VALUES, progress=kill_a_holder)) == expected
        assert killed
