import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter


class Series:
    """Seeded tables in time."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def named(self, values, frequency=None):
        frame = pd.DataFrame(values, columns=list("abcdefghijkl"[: values.shape[1]]))
        if frequency:
            frame.index = pd.date_range("2023-01-01", periods=len(frame), freq=frequency, name="date")
        return frame

    def drifting(self, rows=120, columns=4, persistence=0.95, noise=0.3):
        steps = self.rng.normal(size=(rows + 50, columns)) * np.sqrt(1 - persistence**2)
        paths = lfilter([1], [1, -persistence], steps, axis=0)[50:]
        return paths + noise * self.rng.normal(size=paths.shape)

    def season(self, rows, period, columns=4):
        shape = self.rng.normal(size=(period, columns))
        return (shape - shape.mean(axis=0))[np.arange(rows) % period]

    def regimes(self, rows, count, stay=20):
        switches = self.rng.random(rows) < 1 / stay
        return np.cumsum(switches * self.rng.integers(1, count, rows)) % count

    def panel(self, units=5, years=20):
        """The units lie far apart, so a chain that crossed from one to the next would show."""
        parts = [
            self.named(self.drifting(years) + 20 * (-1) ** unit + unit).assign(
                firm=f"firm {unit}", year=2000 + np.arange(years)
            )
            for unit in range(units)
        ]
        return pd.concat(parts, ignore_index=True)


@pytest.fixture
def make():
    return Series()
