import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from ngsi.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(*args, status=0, stdin=None):
        outcome = CliRunner().invoke(main, args, input=stdin, catch_exceptions=False)
        assert outcome.exit_code == status, outcome.output
        return outcome

    return invoke


@pytest.fixture
def shops(tmp_path):
    """shops.csv: three kinds of shop in turn, with names and a text column."""
    rng = np.random.default_rng(0)
    values = 100 + 10 * rng.normal(size=(3, 12))[np.arange(45) % 3] + 2 * rng.normal(size=(45, 12))
    names = pd.Index([f"shop {row}" for row in range(45)], name="shop")
    frame = pd.DataFrame(values.round(2), names, [f"item_{letter}" for letter in "abcdefghijkl"])
    frame.insert(2, "town", ["Leeds", "York", "Bath", "Hull", "Ely"] * 9)
    frame.to_csv(tmp_path / "shops.csv")
    return frame
