import gc
import os
from pathlib import Path

import pytest

from benchmarks.record import RECORD
from benchmarks.scoreboard import Scoreboard

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

# The tests' matrices are too small for threads to help, and each core has a worker already. The libraries
# read these when they load, in this process and in those that it starts.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the folder of real tables")
    parser.addoption("--record", action="store_true", help="write the figures to benchmarks/recorded.json")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """xdist's own count is of the host's physical cores, whatever a container is allowed."""
    from joblib import cpu_count

    return min(cpu_count(), 8)


def pytest_configure(config):
    if (folder := config.getoption("data")) and not folder.is_dir():
        raise pytest.UsageError(f"--data {folder} is not a folder")
    config.pluginmanager.register(Scoreboard(RECORD, config.getoption("record")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if (sweep := item.get_closest_marker("bench_but")) and item.callspec.id not in sweep.args:
            item.add_marker("bench")
        if item.path.parent.name in ("matrix", "released"):
            item.add_marker("all_folds")


def pytest_collection_finish():
    """Spares each garbage collection a walk through every imported module."""
    gc.freeze()


@pytest.fixture(params=["brief", pytest.param("whole", marks=pytest.mark.bench)])
def shortcuts(request, monkeypatch):
    """Spares a test the costliest work behind reports. ``make bench`` runs it again without this.

    Only one other size is scored, and figures are built but not rendered.
    """
    if request.param == "brief":
        from ngsi.matrix.select import sizes

        every_value = sizes.values_to_try

        def two_values(*given):
            return {name: [given[-1][name], given[-1][name] + 1] for name in every_value(*given)}

        monkeypatch.setattr(sizes, "values_to_try", two_values)
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def usual_resamples(monkeypatch):
    """Each profile and report of clusters refits them, so tests get one resample. This is the true number."""
    from ngsi.record import stability

    usual = stability.MOST_RESAMPLES
    monkeypatch.setattr(stability, "MOST_RESAMPLES", 1)
    return usual


@pytest.fixture(autouse=True)
def few_folds(request, monkeypatch):
    """Scores a given structure on one fold, not up to eight, where that cannot change its fit.

    Searches, clusters that may take shapes, tests marked ``all_folds`` and ``make bench`` get every fold.
    """
    if any(map(request.node.get_closest_marker, ("all_folds", "bench"))):
        return
    from ngsi.matrix.judge.forms import takes_shapes
    from ngsi.matrix.select import discovery, folds

    def compare(values, structures, **options):
        with pytest.MonkeyPatch.context() as patch:
            if not any(map(takes_shapes, structures)):
                patch.setattr(folds, "ENOUGH_HELD_OUT", 1)
            return discovery.compare(values, structures, **options)

    monkeypatch.setattr("ngsi.analysis.compare", compare)


@pytest.fixture(scope="session")
def shared_data(pytestconfig):
    folder = pytestconfig.invocation_params.dir / (pytestconfig.getoption("data") or SHARED_DATA)
    if not folder.is_dir():
        pytest.skip("the folder of real matrices is absent")
    return folder


@pytest.fixture
def tmp_path(tmp_path_factory):
    """pytest's own has the test's name in it, whose words an error that quotes the path would then match."""
    return tmp_path_factory.mktemp("case")
