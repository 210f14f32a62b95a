"""The answer does not depend on where the fits run."""

import os
import threading
import time

import joblib
import numpy as np
import psutil
import pytest
from joblib.externals.loky import get_reusable_executor

import ngsi
from benchmarks.planted import Case
from benchmarks.suite import with_gaps
from ngsi import limits
from ngsi.matrix.algebra import stacks
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.select import discovery, workers
from ngsi.matrix.select.processes import end_processes, in_parallel
from ngsi.matrix.select.repeats import searches

VALUES = Case("co-clustering", (60, 50), 3, 0.3).draw(0)
SMALL = Case("low rank", (60, 30), 2, 0.3).draw(0)


def search(values, **options):
    return discovery.search(GroupFinder(prepare(values)), **options)


def outcome(findings):
    return findings.picked, [(c.structure, c.score, c.status) for c in findings.candidates]


@pytest.fixture(scope="module")
def expected():
    return outcome(search(VALUES))


def fitting_processes():
    children = psutil.Process().children(recursive=True)
    return [
        p for p in children if p.status() != psutil.STATUS_ZOMBIE and "LokyProcess" in " ".join(p.cmdline())
    ]


def test_processes_give_the_same_answer_and_an_interrupt_ends_them(expected, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_PROCESSES", -1)
    monkeypatch.setattr(workers, "WORTH_SENDING", 0)
    assert outcome(search(VALUES, n_jobs=2)) == expected

    def interrupt(message):
        if "(" in message.replace("s(G)", ""):
            assert fitting_processes()
            raise KeyboardInterrupt

    assert not search(VALUES, n_jobs=2, progress=interrupt).complete
    assert not fitting_processes()


@pytest.mark.bench
def test_the_search_goes_on_when_a_process_is_killed(expected, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_PROCESSES", -1)
    monkeypatch.setattr(workers, "WORTH_SENDING", 0)

    def kill_one(message):
        if "(" in message.replace("s(G)", "") and (running := fitting_processes()):
            running[0].kill()
            time.sleep(0.3)

    found = search(VALUES, n_jobs=2, progress=kill_one)
    assert outcome(found) == expected and "killed" in " ".join(found.notes)


@pytest.mark.bench
def test_a_stopped_search_leaves_the_callers_own_workers_alone(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_PROCESSES", -1)
    monkeypatch.setattr(workers, "WORTH_SENDING", 0)

    def interrupt(message):
        if "(" in message.replace("s(G)", ""):
            raise KeyboardInterrupt

    with joblib.Parallel(n_jobs=2) as parallel:
        parallel(joblib.delayed(abs)(x) for x in (-1, -2))
        assert not search(VALUES, n_jobs=2, progress=interrupt).complete
        assert parallel(joblib.delayed(abs)(x) for x in (-1, -2)) == [1, 2]
    get_reusable_executor().shutdown(kill_workers=True)


@pytest.mark.bench_but("threading")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_other_backends_give_the_same_answer(backend, expected, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_PROCESSES", -1)
    monkeypatch.setattr(workers, "WORTH_SENDING", 0)
    with joblib.parallel_config(backend=backend):
        assert outcome(search(VALUES, n_jobs=2)) == expected


def gappy_codes():
    values = Case("sparse coding", (120, 60), 4).draw(0)
    return np.where(np.random.default_rng(0).random(values.shape) < 0.1, np.nan, values)


@pytest.mark.bench
def test_processes_give_the_same_answer_with_gaps_and_nested_fits(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_PROCESSES", -1)
    monkeypatch.setattr(workers, "WORTH_SENDING", 0)
    alone, spread = (search(gappy_codes(), beam=2, n_jobs=n) for n in (1, 2))
    assert outcome(alone) == outcome(spread)
    assert any(candidate.level == 3 for candidate in alone.candidates)


@pytest.mark.parametrize("formula", ["s(G)(GM'+G)+G", "s(GG+G)G+G"])
def test_an_engine_builds_on_the_parts_of_another(formula):
    block, structure = Cells.of(gappy_codes()), parse(formula)
    first, second = Engine(block, 0), Engine(block, 0)
    for earlier in ("s(G)G+G", "G(GM'+G)+G"):
        first.fit(parse(earlier))
    first.slim()
    second.adopt(first.parts_of(structure))
    second._base = lambda _: pytest.fail("the base was fitted again")
    scores = [engine.fit(structure).score_columns(block) for engine in (second, Engine(block, 0))]
    np.testing.assert_array_equal(*scores)


def test_threads_and_pieces_leave_a_fit_as_it_is(monkeypatch):
    def signal(n_threads):
        return fit_whole(gappy_codes(), parse("(MG+G)G+G"), n_threads=n_threads).summary.signal()

    whole = signal(1)
    monkeypatch.setattr(stacks, "PIECE_CELLS", 300)
    np.testing.assert_array_equal(signal(1), signal(3))
    np.testing.assert_allclose(signal(1), whole, atol=1e-6)


@pytest.mark.bench
def test_answers_that_arrive_during_a_task_here_come_before_its_own(tmp_path):
    def here(at):
        while not (tmp_path / "2").exists():
            time.sleep(0.01)
        time.sleep(0.2)

    calls = [joblib.delayed(os.mkdir)(tmp_path / str(at)) for at in range(3)]
    with in_parallel(calls, here, 2, pytest.fail) as answers:
        assert [at for at, _ in answers] == [0, 2, 1]
    end_processes()


def repeated(count, n_jobs, progress=None):
    return searches(GroupFinder(prepare(SMALL)), range(count), n_jobs, progress).values()


@pytest.mark.bench
def test_repeated_searches_spread_by_seed_and_an_interrupt_ends_them(monkeypatch):
    alone = [outcome(found) for found in repeated(3, 1)]
    monkeypatch.setattr(workers, "WORTH_PROCESSES", 0)
    assert [outcome(found) for found in repeated(3, 2)] == alone

    def interrupt(message):
        if message == "Search 3 of 4":
            assert fitting_processes()
            raise KeyboardInterrupt

    assert [found.complete for found in repeated(4, 2, interrupt)] == [True, True, False]
    assert not fitting_processes()


def test_an_interrupt_between_searches_keeps_those_that_finished():
    def interrupt(message):
        if message == "Search 2 of 3":
            raise KeyboardInterrupt

    assert [found.complete for found in repeated(3, 1, interrupt)] == [True, False]


@pytest.mark.bench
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
            assert outcome(search(VALUES, progress=kill_a_holder)) == expected
        assert killed


@pytest.mark.bench
def test_dask_gives_the_same_answer_on_typed_columns_read_by_tiles(monkeypatch):
    distributed = pytest.importorskip("distributed")
    values = ngsi.simulate("MG+G", shape=(620, 12), size=3, types=["binary", "ordinal", "count", "positive"])
    values[::7, ::5] = np.nan
    alone = ngsi.discover(values, depth=1)
    assert len(set(alone.types)) == 4
    monkeypatch.setattr(limits, "LARGE_CELLS", 1000)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
        distributed.get_task_stream() as stream,
    ):
        spread = ngsi.discover(values, depth=1)
    assert len(stream.data) > len(alone.candidates)
    assert spread.candidates.drop(columns="seconds").equals(alone.candidates.drop(columns="seconds"))
    np.testing.assert_array_equal(spread.reconstruct(), alone.reconstruct())


@pytest.mark.bench_but("linear dynamical system")
@pytest.mark.parametrize("model", ["co-clustering", "linear dynamical system"])
def test_a_core_that_fits_ahead_changes_nothing(model, monkeypatch):
    values = with_gaps(Case(model, (150, 90), 4).draw(0))
    alone = ngsi.discover(values)
    monkeypatch.setattr(workers, "FEWEST_CELLS", 0)
    monkeypatch.setattr(workers, "local_cores", lambda _: 2)
    fitters, build = set(), Engine._build
    monkeypatch.setattr(Engine, "_build", lambda *given: fitters.add(threading.get_ident()) or build(*given))
    helped = ngsi.discover(values, n_jobs=2)
    assert len(fitters) == 2
    assert [c.score for c in helped._record.candidates] == [c.score for c in alone._record.candidates]
    np.testing.assert_array_equal(helped._record.summary.signal(), alone._record.summary.signal())
