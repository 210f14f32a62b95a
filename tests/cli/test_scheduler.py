"""``--scheduler``, against clusters and ports on loopback that the tests themselves open."""

import json
import socket
import sys

import pytest

from ngsi.cli import scheduler

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("shops")


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def test_the_cluster_does_the_fits_and_gives_the_same_answer(run):
    args = ("discover", "shops.csv", "--json", "--depth", "1", "--guider", "none")
    alone = json.loads(run(*args).stdout)
    with local_cluster(2) as cluster:
        spread = json.loads(run(*args, "--scheduler", cluster.scheduler_address).stdout)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    assert (spread["structure"], spread["row_clusters"]) == (alone["structure"], alone["row_clusters"])
    assert [c["score"] for c in spread["candidates"]] == pytest.approx(
        [c["score"] for c in alone["candidates"]]
    )


def test_a_cluster_without_workers_is_refused(run, monkeypatch):
    monkeypatch.setattr(scheduler, "WORKER_SECONDS", 0.2)
    with local_cluster(0) as cluster:
        outcome = run("discover", "shops.csv", "--scheduler", cluster.scheduler_address, status=2)
    assert "had no worker" in outcome.stderr


def test_an_address_where_nothing_answers_is_refused(run, monkeypatch):
    monkeypatch.setattr(scheduler, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        outcome = run("discover", "shops.csv", "--scheduler", address, status=2)
    assert f"no Dask scheduler answered at {address}" in outcome.stderr


def test_an_empty_address_and_a_missing_dask_are_explained(run, monkeypatch):
    assert "needs an address" in run("discover", "shops.csv", "--scheduler", "", status=2).stderr
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "needs Dask" in run("discover", "shops.csv", "--scheduler", "", status=2).stderr
