"""The figures of a series: its regimes, its seasonal shape and what comes next."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ngsi.io.wording import counted
from ngsi.limits import stays_in_memory
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.algebra.positions import ticks_at, units_at
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.matrix.series.season import Season
from ngsi.model.future import Question
from ngsi.record.forecasting import forecast_of, has_order
from ngsi.record.observed import observed_values
from ngsi.record.record import Record
from ngsi.record.sample import spaced
from ngsi.record.seasons import added_by, fitted_season
from ngsi.report.components import Section
from ngsi.report.heatmaps import cluster_colour
from ngsi.report.shell import ACCENT, INK, embed, new_figure
from ngsi.report.text import printable
from ngsi.report.view import MOST_UNITS, Picture, spelled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANELS, MOST_POINTS, MOST_SHAPES = 4, 1500, 2
MOST_FORECAST_SERIES = 2000


def sections(record: Record) -> list[Section]:
    held = isinstance(record.prepared.values, DENSE) and stays_in_memory(8 * record.modelled.values.size)
    if not (held and has_order(record)):
        return []
    series = _Series(record)
    pictures = [series.units()] if record.timeline.unit is not None else []
    if not pictures or series.transitions is not None:
        pictures.append(series.whole())
    if (season := fitted_season(record)) is not None:
        pictures += [series.shape(season, n) for n in record.prepared.periods.lengths[:MOST_SHAPES]]
    few = len(record.timeline.units[1]) * record.modelled.shape[1] <= MOST_FORECAST_SERIES
    if few and series.horizon <= record.timeline.steps_left:
        pictures.append(series.fan())
    return [Section("Time", " ".join(series.sentences()), pictures)]


class _Series:
    """A few columns of the longest unit, in the input's units."""

    def __init__(self, record: Record) -> None:
        prepared, line = record.prepared, record.timeline
        self.record, self.line = record, line
        positions = line.positions[prepared.rows]
        self.unit = int(np.bincount(units_at(positions)).argmax())
        self.rows = np.flatnonzero(units_at(positions) == self.unit)
        self.rows = self.rows[np.argsort(positions[self.rows])]
        self.ticks = ticks_at(positions[self.rows])
        # Across a jump, each recording would shrink to a dot.
        resumed = line.clock.jumps[:, 1]
        latest = self.ticks >= resumed[resumed < self.ticks[-1]].max(initial=0)
        self.rows, self.ticks, self.is_cut = self.rows[latest], self.ticks[latest], not latest.all()
        values = observed_values(record)[prepared.rows[self.rows]]
        self.sizes = magnitudes(values[:, prepared.columns])
        self.table = values[:, prepared.columns] / self.sizes
        spreads = pd.DataFrame(self.table).agg(lambda x: x.diff().var() / (x.var() + 1e-300))
        # From the smoothest column to the roughest, so that the figures show the range of behaviour.
        order = np.argsort(spreads.to_numpy(), kind="stable")
        # A unit's fixed traits would be the smoothest of all, and show nothing.
        moves = pd.DataFrame(self.table).nunique().to_numpy()[order] > 1
        ranked = prepared.columns[order[moves] if moves.any() else order]
        self.columns = np.sort(ranked[np.unique(np.linspace(0, 0.75 * len(ranked), PANELS).astype(int))])
        self.values = values[:, self.columns]
        self.transitions = record.summary.transitions("row")
        period = max(record.periods[:1], default=0)
        self.horizon = int(np.clip(max(2 * period, 12), 1, max(len(self.rows) // 4, 2)))

    def sentences(self) -> list[str]:
        record, line = self.record, self.line
        step = f", in steps of {line.clock.step}" if line.clock.step else ""
        found = [f"The rows follow {line.time}{step}." if line.time else "The rows are taken in their order."]
        if record.periods:
            found.append(f"They repeat every {' and every '.join(map(str, record.periods))} steps.")
        if line.unit is not None and self.unit < len(line.units[1]):
            name = printable(spelled(line.units[1][self.unit]), 40)
            found.append(
                f"Figures of one series show '{name}', one of {counted(len(line.units[1]), 'unit')}."
            )
        if self.is_cut:
            found.append("The figures begin after the last jump in time.")
        if self.transitions is not None:
            stays = [f"{1 / (1 - stay):,.0f}" for stay in self.transitions.diagonal()]
            found.append(f"The regimes last {', '.join(stays[:-1])} and {stays[-1]} steps on average.")
        return found

    def units(self) -> Picture:
        """The longest units, each as a line of its own."""
        line, values = self.line, observed_values(self.record)[:, self.columns]
        codes = line.units[0][line.placed]
        shown = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: min(MOST_UNITS, len(line.ends))])
        figure, panels = self._panels("The units", self.columns)
        for place, unit in enumerate(shown):
            rows = line.placed[codes == unit]
            rows, name = rows[spaced(len(rows), MOST_POINTS)], printable(spelled(line.units[1][unit]), 18)
            for axes, column in zip(panels, values[rows].T, strict=True):
                (drawn,) = axes.plot(
                    self._times(line.clock.ticks[rows]), column, color=cluster_colour(place), linewidth=0.9
                )
            drawn.set_label(f" {name}")
        figure.legend(loc="outside lower center", ncols=4, fontsize=7.5)
        some = f"{len(shown)} of the {len(line.ends):,} units" if len(shown) < len(line.ends) else "Each unit"
        return Picture(embed(figure, "Line plots of the units"), f"{some}, in the columns' own units.")

    def whole(self) -> Picture:
        shown = spaced(len(self.rows), MOST_POINTS)
        figure, panels = self._panels("The series", self.columns)
        times, memberships = self._times(self.ticks[shown]), self.record.summary.rows.memberships
        for axes, column in zip(panels, self.values[shown].T, strict=True):
            axes.plot(times, column, color=INK, linewidth=0.7)
        if self.transitions is None or memberships is None:
            return Picture(embed(figure, "Line plots of the series"), "In the input's units.")
        regimes = memberships[self.rows[shown]].argmax(axis=1)
        for regime in np.unique(regimes):
            inside = regimes == regime
            for axes in panels:
                band = axes.fill_between(
                    times,
                    0,
                    inside * 1.0,
                    step="mid",
                    transform=axes.get_xaxis_transform(),
                    color=cluster_colour(regime),
                    alpha=0.25,
                    linewidth=0,
                )
            band.set_label(f"regime {regime}")
        figure.legend(loc="outside lower center", ncols=4)
        return Picture(
            embed(figure, "Line plots with regimes shaded"), "The shading is the likeliest regime."
        )

    def shape(self, season: Season, period: float) -> Picture:
        ticks = np.floor(self.ticks[-1] - period) + np.arange(1, np.ceil(period) + 1)
        shapes = added_by(self.record, season.of_period(period), ticks)
        steps = np.nan_to_num(pd.DataFrame(self.table).diff().std().to_numpy(), nan=np.inf) + 1e-300
        strengths = (shapes / self.sizes).std(axis=0) / steps
        strongest = np.argsort(-strengths, kind="stable")[:PANELS]
        strongest = np.sort(strongest[strengths[strongest] >= 0.1 * strengths.max()])
        figure, panels = self._panels(
            f"The season of {period:.5g} steps", self.record.prepared.columns[strongest]
        )
        times, marker = self._times(ticks), "o" if period <= 31 else ""
        for axes, column in zip(panels, shapes.T[strongest], strict=True):
            axes.plot(times, column, color=ACCENT, marker=marker, markersize=3, linewidth=1.1)
            axes.plot(times[[0, -1]], [0, 0], color="#b9c1cc", linewidth=0.6, zorder=0)
        if self.line.clock.step == "1 day" and period == 7:
            panels[-1].set_xticks(times, pd.DatetimeIndex(times).strftime("%a"))
        elif self.line.clock.step == "1 quarter" and period == 4 and times.dtype.kind == "M":
            panels[-1].set_xticks(times, [f"Q{quarter}" for quarter in pd.DatetimeIndex(times).quarter])
        caption = (
            "What the season adds at an average level"
            + ", where it is strongest" * (len(strengths) > 1)
            + "."
        )
        return Picture(embed(figure, "Line plots of the seasonal shape"), caption)

    def fan(self) -> Picture:
        steps = self.horizon
        found, recent = forecast_of(self.record, Question(steps)), slice(-4 * steps, None)
        own, bands = found.units == self.unit, [found.bounds(level) for level in (50, 90)]
        figure, panels = self._panels("The forecast", self.columns)
        past, future = self._times(self.ticks[recent]), self._times(found.ticks[own])
        for axes, values, column in zip(panels, self.values[recent].T, self.columns, strict=True):
            axes.plot(past, values, color=INK, linewidth=0.8)
            axes.plot(future, found.moments[0][own, column], color=ACCENT, linewidth=1.2)
            for lower, upper in bands:
                ends = lower[own, column], upper[own, column]
                axes.fill_between(future, *ends, color=ACCENT, alpha=0.18, linewidth=0)
        caption = " ".join(
            [f"The next {counted(steps, 'step')}, with intervals of 50% and 90%.", *found.remarks]
        )
        return Picture(embed(figure, "Fan charts of the forecast"), caption)

    def _times(self, ticks: Array) -> Any:
        labels = self.line.clock.labels(ticks)
        if isinstance(labels, pd.PeriodIndex):
            labels = labels.to_timestamp()
        if isinstance(labels, pd.TimedeltaIndex):
            return labels.total_seconds().to_numpy()
        return (labels.tz_localize(None) if isinstance(labels, pd.DatetimeIndex) else labels).to_numpy()

    def _panels(self, title: str, columns: Array) -> tuple[Figure, list[Axes]]:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        figure = new_figure(5.0, max(1.0 + 0.8 * len(columns), 2.7))
        panels = list(figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0])
        labels = self.record.modelled.column_labels[columns]
        for axes, label in zip(panels, labels, strict=True):
            axes.set_ylabel(printable(str(label), 14), rotation=0, ha="right", va="center")
            axes.locator_params(axis="y", nbins=3 if len(columns) > 1 else 6)
            axes.ticklabel_format(axis="y", useOffset=False)
        panels[0].set_title(title)
        kind = self._times(self.ticks[:1]).dtype.kind
        panels[-1].locator_params(axis="x", integer=kind in "iu")
        if kind == "M":
            locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            # A margin or a tick past the year 9999 is more than matplotlib can label.
            panels[-1].set_xmargin(0)
            panels[-1].xaxis.set_major_locator(locator)
            panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        return figure, panels
