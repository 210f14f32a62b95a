from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the folder of real matrices is absent")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """The tests' matrices are too small for threads to help."""
    with threadpool_limits(1):
        yield
