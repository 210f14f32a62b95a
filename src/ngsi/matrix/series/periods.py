"""The periods of a table whose rows are in order.

A period shows as sharp lines in the spectrum, at its harmonics. Drift is filtered out first, and each line is
measured against the frequencies beside it, so a walk has none. A period must then predict: the shape that
one half of the rows shows has to fit the other half.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import next_fast_len, rfft
from scipy.linalg import eigh
from scipy.ndimage import map_coordinates, maximum_filter1d
from scipy.special import gammaincc

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly, scatter
from ngsi.matrix.algebra.autoregression import bridged, fit_each, fit_evenly_spaced, slow_basis
from ngsi.matrix.algebra.positions import ticks_at
from ngsi.matrix.series.season import distinct, harmonics
from ngsi.saved import Saved

FEWEST_ROWS, MOST_ROWS, MOST_TICKS = 12, 50_000, 200_000
MOST_COLUMNS, DIRECTIONS, CHAIN_ROWS = 200, 6, 2000
PADDING, NEIGHBOURS, FEW_CYCLES = 6, 16, 8
MOST_PERIODS, MOST_PEAKS, MOST_HARMONICS = 4, 8, 30
NEARLY_EVEN = 1.25
"""Rows that span no more steps each than this are taken as consecutive when their drift is measured."""
LINE_CAP, LINE_COST = 10.0, 3.0
"""In nats. No harmonic counts for more than the first, and each costs the second. A length is so judged by
how many of its harmonics are there, and 84 cannot stand for 7 and 12."""


@dataclass(frozen=True)
class Periods(Saved, saved_as="periods"):
    lengths: Array
    """In steps, the strongest first."""
    frequencies: Array
    """The harmonics that their shapes need."""

    @classmethod
    def none(cls) -> Periods:
        return cls(np.zeros(0), np.zeros(0))


def find_periods(values: Array, positions: Array, natural: Sequence[float] = ()) -> Periods:
    """``natural`` are the lengths that the calendar suggests, which need less evidence."""
    values, positions = values[-MOST_ROWS:, evenly(values.shape[1], MOST_COLUMNS)], positions[-MOST_ROWS:]
    ticks = np.rint(ticks_at(positions)).astype(int)
    ticks -= ticks.min()
    if len(np.unique(ticks)) < FEWEST_ROWS or ticks.max() > min(MOST_TICKS, 20 * len(ticks)):
        return Periods.none()
    signals = _signals(bridged(values, positions))
    lines = _Lines(_innovations(signals, positions), ticks)
    found: list[tuple[float, float, Array]] = []
    while len(found) < MOST_PERIODS and (best := lines.best_period(natural)):
        period, own = best
        if lines.holds_up(own, period in natural):
            found += [
                (lines.strength(signals, part), length, part) for length, part in lines.parts(period, own)
            ]
        lines.strike_out(harmonics(period, 10 * MOST_HARMONICS))
    found.sort(key=lambda entry: -entry[0])
    if not found:
        return Periods.none()
    lengths = np.array(list(dict.fromkeys(length for _, length, _ in found)))
    return Periods(lengths, distinct(np.concatenate([own for _, _, own in found])))


def _signals(values: Array) -> Array:
    """The standardised columns, along the directions in which they vary most and change most."""
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    if values.shape[1] <= 2 * DIRECTIONS:
        return values
    last = values.shape[1] - DIRECTIONS, values.shape[1] - 1
    rough = values.astype(np.float32)
    leading = [eigh(scatter(part), subset_by_index=last)[1] for part in (rough, np.diff(rough, axis=0))]
    directions, strengths, _ = np.linalg.svd(np.hstack(leading), full_matrices=False)
    return values @ directions[:, strengths > 0.2]


def _innovations(signals: Array, positions: Array) -> Array:
    """One-step errors of uncorrelated signals, with outliers cut back."""
    variances, axes = np.linalg.eigh(scatter(signals))
    # Few rows cannot tell many directions apart.
    kept = (variances > 1e-8 * variances[-1]) & (np.arange(len(variances))[::-1] < max(len(signals) // 6, 2))
    signals = signals @ axes[:, kept]
    signals, ones = signals @ slow_basis(signals), np.ones((len(signals), 1))
    if np.diff(positions).min() >= 1 and np.ptp(positions) < NEARLY_EVEN * len(positions):
        chains = fit_evenly_spaced(signals[-CHAIN_ROWS:])
    else:
        chains = fit_each(signals[-CHAIN_ROWS:], ones[-CHAIN_ROWS:], positions[-CHAIN_ROWS:])[0]
    errors = chains.contrasts(signals, ones, positions)[0]
    errors -= errors.mean(axis=0)
    return np.clip(errors / (errors.std(axis=0) + 1e-12), -5, 5)


class _Lines:
    """The spectra of some series, each over its own smooth background."""

    def __init__(self, errors: Array, ticks: Array) -> None:
        self.ticks, self.span = ticks, int(ticks.max()) + 1
        # The units of a panel share their season, so they are added up.
        sums = np.column_stack([np.bincount(ticks, column) for column in errors.T])
        self.series = sums / np.sqrt(np.maximum(np.bincount(ticks), 1))[:, None]
        self.size = 2 * next_fast_len(PADDING * self.span // 2 + 1, real=True)
        power = np.abs(rfft(self.series, self.size, axis=0)) ** 2
        self.frequencies = np.arange(len(power)) / self.size
        background, neighbours = _background(power[::PADDING])
        self.background = np.repeat(background, PADDING, axis=0)[: len(power)] + 1e-12
        self.power = power
        self.ratios = power / np.maximum(
            self.background, _skirts(power, self.background, self.size / self.span)
        )
        # The highest frequency has one phase, not two, and so a longer tail.
        self.ratios[-PADDING // 2 :] *= 0.6
        self.surprise = _combined(neighbours * np.log1p(self.ratios / neighbours))
        self.surprise[self.frequencies * self.span < policy.FEWEST_CYCLES - 0.3] = 0

    def _at(self, frequencies: Array) -> Array:
        return np.minimum(np.rint(frequencies * self.size).astype(int), len(self.frequencies) - 1)

    def best_period(self, natural: Sequence[float]) -> tuple[float, Array] | None:
        """The likeliest length that has enough evidence, and its harmonics."""
        anywhere = policy.PERIOD_EVIDENCE + np.log(self.span)
        peaks = np.flatnonzero(
            (self.surprise == maximum_filter1d(self.surprise, PADDING)) & (self.surprise > 6)
        )
        peaks = peaks[np.argsort(-self.surprise[peaks])[:MOST_PEAKS]]
        guesses = [turns / self.frequencies[peak] for peak in peaks for turns in range(1, 7)]
        longest = self.span / (policy.FEWEST_CYCLES - 0.05)
        lengths = {self._refined(guess, natural) for guess in guesses if guess <= 1.1 * longest} | {*natural}
        scored = []
        for length in sorted(length for length in lengths if 2 <= length <= longest):
            own = harmonics(length, MOST_HARMONICS)
            surprise = self.surprise[self._at(own)]
            if length not in natural:
                # A few swings of a drift look like a sine wave.
                surprise = surprise * (own * self.span > policy.FEWEST_SWINGS)
            merits = np.cumsum(np.minimum(surprise - LINE_COST, LINE_CAP))
            needed = int(np.argmax(np.cumsum(surprise - LINE_COST))) + 1
            evidence = float(_gamma_surprise(np.cumsum(surprise), np.arange(1, len(own) + 1)).max())
            evidence -= np.log(len(own)) / 2
            if (
                evidence > (policy.PERIOD_EVIDENCE + 1 if length in natural else anywhere)
                and merits.max() > 0
            ):
                simple = 2 * (length in natural) + (length == round(length)) - 3 * np.log(length)
                own = own if length <= 12 and length == round(length) else own[:needed]
                scored.append((merits.max() + simple + 1e-3 * evidence, length, own))
        if not scored:
            return None
        _, length, own = max(scored, key=lambda entry: entry[0])
        # A lone line at 7/3 steps is the strongest harmonic of a week.
        for whole in range(3, 13) if length % 1 else ():
            if abs(round(whole / length) / whole - 1 / length) * self.span < 0.2 and whole > 2 * length - 1:
                return float(whole), harmonics(whole, MOST_HARMONICS)
        return length, own

    def _refined(self, guess: float, natural: Sequence[float]) -> float:
        """The best length nearby. A natural or a whole one is preferred unless it clearly fits worse."""
        turns = np.arange(1, max(min(int(guess / 2 + 0.02), 8), 1) + 1)
        turns = turns[self.surprise[self._at(turns / guess)] > LINE_COST]
        if not len(turns):
            return guess

        def power(frequencies: Array) -> Array:
            # Each line keeps one background, whose own slope would otherwise move the peak.
            found = np.zeros(len(frequencies))
            for turn, centre in zip(turns, self._at(turns / guess), strict=True):
                at, low = frequencies * turn * self.size, max(centre - 8 * PADDING, 0)
                near = self.power[low : centre + 8 * PADDING] @ (1 / self.background[centre])
                found += map_coordinates(near, [np.minimum(at, self.size - at) - low], mode="mirror")
            return found

        nearby = 1 / guess + np.linspace(-0.5, 0.5, 401) / self.span / turns[0]
        powers = power(nearby)
        best, most = 1 / nearby[powers.argmax()], powers.max()
        for length in (*natural, float(round(best))):
            near = abs(1 / length - 1 / best) * self.span < 0.5
            if near and power(np.array([1 / length]))[0] > most - max(4.0, 0.1 * most):
                return float(length)
        return float(best)

    def holds_up(self, frequencies: Array, natural: bool) -> bool:
        """Whether the two halves agree on the shape. A cycle that wanders loses its phase."""
        angles = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(self.span)))
        middle = int(np.median(np.unique(self.ticks)))
        unit = np.sqrt(self.background[self._at(frequencies)] / 2)
        first, second = (
            angles[:, half] @ self.series[half] / unit for half in (slice(middle), slice(middle, None))
        )
        shared = float((first * second.conj()).real.sum())
        beyond_noise = [max(float((np.abs(half) ** 2 - 1).sum()), 1.0) for half in (first, second)]
        return shared > (0.5 if natural else 1) * policy.SAME_SHAPE * float(np.mean(beyond_noise))

    def parts(self, period: float, frequencies: Array) -> list[tuple[float, Array]]:
        """A period, and before it a much shorter one within it, if that holds most of its power."""
        power = self.power[self._at(frequencies)].sum(axis=1)
        # Any shape has one harmonic in so many, so only the power beyond that share counts.
        excess = {
            times: power[times - 1 :: times].sum() / power.sum() - 1 / times
            for times in range(4, int(period // 5) + 1)
            if period % times == 0
        }
        if max(excess.values(), default=0) < 0.45:
            return [(period, frequencies)]
        times = max(excess, key=excess.__getitem__)
        shorter = harmonics(period / times, MOST_HARMONICS)
        shorter = shorter[self.surprise[self._at(shorter)] > LINE_COST]
        return [(period / times, shorter), (period, np.delete(frequencies, np.s_[times - 1 :: times]))]

    def strength(self, signals: Array, frequencies: Array) -> float:
        """The variance of the columns that these waves account for."""
        angles = np.exp(-2j * np.pi * np.outer(frequencies, self.ticks))
        return float((np.abs(angles @ signals / len(signals)) ** 2).sum())

    def strike_out(self, frequencies: Array) -> None:
        """A strong line has skirts, which fall with the square of the distance."""
        for at in self._at(frequencies):
            reach = int(PADDING * np.clip(np.sqrt(self.ratios[at].max()) / 3, 1.5, 12))
            self.surprise[max(at - reach, 0) : at + reach + 1] = 0


def _background(power: Array) -> tuple[Array, float]:
    """Each frequency's expected power, from those beside it, and how many independent ones that is worth."""
    side = int(np.clip(len(power) // 2 - 1, 2, NEIGHBOURS))

    def median(reach: int) -> Array:
        # Sorting short windows is several times quicker than SciPy's median filter.
        windows = sliding_window_view(np.pad(power.T, ((0, 0), (reach, reach)), "reflect"), 2 * reach + 1, 1)
        return np.asarray(np.sort(np.delete(windows, reach, axis=2))[..., reach].T / np.log(2))

    # The nearest count too, so that a broad hump, or the slope toward the lowest frequencies, is no line.
    background = np.maximum(median(side), median(min(4, side)) / 2)
    for cycles in range(2, min(FEW_CYCLES, len(power))):
        background[cycles] = np.maximum(background[cycles], power[1 : max(cycles - 1, 2)].mean(axis=0))
    return background, float(side)


def _skirts(power: Array, background: Array, width: float) -> Array:
    """What the strong lines leak into other frequencies: ``power / (pi * distance) ** 2`` at most.

    ``width`` is the number of entries to one cycle in the whole span.
    """
    ratios, found = (power / background).max(axis=1), np.zeros(power.shape)
    peaks = np.flatnonzero((ratios == maximum_filter1d(ratios, 3 * PADDING)) & (ratios > 2 * LINE_CAP))
    for peak in peaks[np.argsort(-ratios[peaks])[:MOST_HARMONICS]]:
        near = np.arange(max(peak - 50 * PADDING, 0), min(peak + 50 * PADDING, len(power)))
        near = near[np.abs(near - peak) > width]
        found[near] += np.outer((width / np.pi / (near - peak)) ** 2, power[peak])
    return found


def _combined(surprises: Array) -> Array:
    """``-log p`` at each frequency, for a line in all of the series or in any one."""
    count, total = surprises.shape[1], surprises.sum(axis=1)
    # Series that move together, or share their outliers, are worth fewer.
    low, middle, high = np.quantile(total, [0.16, 0.5, 0.84])
    overlap = max(((high - low) / 2) ** 2 / (middle + 1e-12), 1.0) if len(total) > 30 * PADDING else 1.0
    together = _gamma_surprise(total / overlap, np.array(count / overlap))
    return np.maximum(np.maximum(together, surprises.max(axis=1) - np.log(count)) - 0.5 * (count > 1), 0)


def _gamma_surprise(total: Array, count: Array) -> Array:
    """``-log p`` of a sum of unit exponentials. Far out, where ``p`` underflows, it goes on rising."""
    return np.asarray(-np.log(gammaincc(count, np.minimum(total, 600))) + np.maximum(total - 600, 0))
