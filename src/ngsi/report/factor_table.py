"""Factors in the table that a journal expects, for a terminal and for the report."""

from __future__ import annotations

import textwrap

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, chndtr

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.explain.rotation import variance_shares
from ngsi.record.correlations import MOST_COLUMNS
from ngsi.record.solution import Solution
from ngsi.report.answers import ShownTable
from ngsi.report.text import printable
from ngsi.report.view import spelled

WIDTH = 100


class FactorTable(Solution):
    """What ``Result.factors`` gives. Each table is worked out on its first request."""

    def __str__(self) -> str:
        table = self.shown(MOST_COLUMNS)
        lines = [table.headings, *table.lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        formats = [f"<{widths[0]}", *(f">{width}" for width in widths[1:])]
        text = ["  ".join(map(format, line, formats)).rstrip() for line in lines]
        rule, notes = "-" * max(map(len, text)), [self._test(), f"Note. {self._note(MOST_COLUMNS)}"]
        text.insert(min(len(self._pattern), MOST_COLUMNS) + 1, rule)
        wrapped = (line for note in notes for line in textwrap.wrap(note, WIDTH, break_on_hyphens=False))
        return "\n".join([text[0], rule, *text[1:], rule, *wrapped])

    __repr__ = __str__

    def shown(self, most: int) -> ShownTable:
        """With the ``most`` columns that load most, grouped by factor."""
        pattern, record, size = self._pattern, self._record, len(self._names)
        largest, homes = np.abs(pattern).max(axis=1), homes_of(pattern)
        kept = np.sort(np.argsort(-largest, kind="stable")[:most])
        places = record.prepared.columns
        errors = None if self._obstacle(0) else self.stderr.to_numpy()[places]
        # Figures that have no error are padded, so that all decimal points stand in line.
        padding, lines = " " * (1 if errors is None else 7), []
        for at in kept[np.lexsort((-largest[kept], homes[kept]))]:
            cells = [
                _decimal(pattern[at, factor])
                + ("*" if factor == homes[at] else " ")
                + ("" if errors is None else f" ({_decimal(errors[at, factor])})")
                for factor in range(size)
            ]
            name = printable(spelled(record.modelled.column_labels[places[at]]), 40)
            lines.append([name, *cells, _decimal(self._shared[at])])
        below = {"Share of variance": variance_shares(pattern, self._between)}
        below |= {name.title(): own.to_numpy() for name, own in self.reliability.items()}
        if self._rotation == "oblimin":
            lower = np.where(np.tri(size, k=-1), self._between, np.nan)
            below |= {f"r with {name}": lower[:, at] for at, name in enumerate(self._names[:-1])}
        for at, (name, values) in enumerate(below.items()):
            total = "" if at else _decimal(self._shared.mean())
            lines.append([name, *(_decimal(value) + padding for value in values), total])
        return ShownTable(
            f"{self._test()} {self._note(most)}".strip(), ["", *self._names, "communality"], lines
        )

    def _test(self) -> str:
        if self._obstacle(1):
            return ""
        fit = self.fit
        chi2, df = fit["chi2"], fit["df"]
        chance = f"= {_decimal(p, 3)}" if (p := float(chdtrc(df, chi2))) >= 0.001 else "< .001"
        low, high = (_decimal(_rmsea_at(level, chi2, df, self._count), 3) for level in (0.95, 0.05))
        rmsea, *others = (
            f"{name.upper()} = {_decimal(fit[name], 3)}" for name in ("rmsea", "cfi", "tli", "srmr")
        )
        return f"chi2({df}) = {chi2:.1f}, p {chance}; {rmsea}, 90% CI [{low}, {high}]; {'; '.join(others)}."

    def _note(self, most: int) -> str:
        size, width = len(self._names), len(self._pattern)
        turned = "unrotated"
        if self._rotation and size > 1:
            turned = f"{self._rotation} rotation with Kaiser normalisation"
        parts = [f"N = {self._count:,}. Standardised loadings by {self._method}; {turned}."]
        if not self._obstacle(0):
            parts.append("Robust standard errors are in brackets.")
        parts.append(f"* marks a column's largest loading, if that is {_decimal(policy.SALIENT)} or more.")
        if not self._obstacle(1):
            parts.append(f"Fit is by the {self._tested('', 1)[0].test_name}.")
        if not (self._taken_out or self._record.prepared.types.is_measured.all()):
            parts.append("Alpha is of the observed values, and omega of the latent ones.")
        if width > most:
            parts.append(f"These are the {most} columns of {width:,} that load most.")
        return printable(" ".join([*parts, *self.notes]))


def homes_of(pattern: Array) -> Array:
    """The factor that each column goes with, or the number of factors if there is none."""
    sizes = np.abs(pattern)
    return np.where(sizes.max(axis=1) >= policy.SALIENT, sizes.argmax(axis=1), pattern.shape[1])


def _rmsea_at(level: float, chi2: float, df: float, count: int) -> float:
    """The RMSEA under which this share of samples would give a smaller chi-squared."""
    if chndtr(chi2, df, 0) <= level:
        return 0.0
    return float(
        np.sqrt(brentq(lambda misfit: chndtr(chi2, df, misfit) - level, 0, 2 * chi2 + 100) / (df * count))
    )


def _decimal(value: float, digits: int = 2) -> str:
    """Without a leading 0, as journals print what cannot pass 1."""
    text = f"{value:z.{digits}f}" if np.isfinite(value) else ""
    return text.replace("0.", ".", 1) if abs(value) < 1 else text
