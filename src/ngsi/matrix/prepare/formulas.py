"""Finds the sums, products, ratios and logarithms that columns obey as far as their rounding allows.

A formula is claimed only if its weights are those that people write, it holds in nearly every row, and
without any one of its columns it would clearly fail.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, evenly, scatter
from ngsi.matrix.algebra.gaps import Gaps
from ngsi.matrix.prepare.relations import Formula, rounded

MOST_COLUMNS, MOST_TERMS, LARGEST_WEIGHT = 120, 40, 20
FILLING_ROUNDS = 20
MOST_ZEROS = 5
"""In an average row. A zero has no logarithm, and many such gaps can be filled to suit any product."""
PROMISING = 0.05
"""The share of a column's variance that the others may leave, for a formula to be sought."""
STRAYS = 0.02
"""The share of rows that may break a formula, as slips of typing do."""
SHARPER = 3.0
"""How many times a formula's error must grow without any one of its columns."""
EVIDENCE = 15.0
"""In nats, beyond the cost of naming the columns."""
ARITHMETIC = 2e-7
"""The relative error of a number that was once kept in single precision."""
ROUGH = 0.05
"""The error, as a share of a column's spread, above which a model may know something that a sum does not."""
THREE_DIGITS = 0.005
"""The relative error of a small number that is written as 1.03E-06."""
BASES = (np.e, 10.0, 2.0)


def find_formulas(rows: Array, decimals: Array) -> list[Formula]:
    """From a sample of rows, and the decimals to which each column is written."""
    found: list[Formula] = []
    with np.errstate(all="ignore"):
        for logged in (False, True):
            cells = np.where(rows == 0, np.nan, np.log(np.abs(rows))) if logged else rows
            usable = np.flatnonzero(np.fmax.reduce(cells) > np.fmin.reduce(cells))
            zeros = (rows[:, usable] == 0).mean(axis=0) * logged
            order = zeros.argsort(kind="stable")
            usable = usable[np.sort(order[zeros[order].cumsum() <= MOST_ZEROS])]
            # The columns of a formula tend to be neighbours, so a wide table is taken in overlapping runs.
            width = max(min(MOST_COLUMNS, len(rows) // 2), 4)
            for start in range(0, max(len(usable) - width // 2, 1), width // 2):
                found += _among(rows, decimals, cells, usable[start : start + width], logged, found)
                if len(usable) <= start + width:
                    break
        return found + find_logarithms(rows, decimals)


def find_logarithms(rows: Array, decimals: Array) -> list[Formula]:
    """The columns that are the logarithm of another, to a usual base."""
    logs, steps = np.log(np.where(rows > 0, rows, np.nan)), np.nan_to_num(10.0**-decimals)
    slack = steps / 2 + ARITHMETIC * np.abs(rows)
    log_slack = -np.log1p(-np.clip(slack / np.abs(rows), THREE_DIGITS, 0.9))
    varied = np.fmax.reduce(rows) - np.fmin.reduce(rows) > 4 * steps
    sources, results = np.flatnonzero(varied & ((rows <= 0).mean(axis=0) <= STRAYS)), np.flatnonzero(varied)
    few = evenly(len(rows), 12)
    found: dict[int, Formula] = {}
    for factor in 1 / np.log(BASES):
        for source in sources:
            # A few rows rule out nearly all columns.
            misses = np.abs(factor * logs[few, source, None] - rows[few])
            bounds = factor * log_slack[few, source, None] + slack[few]
            likely = (misses <= bounds).sum(axis=0) > 3 * (misses > bounds).sum(axis=0)
            for result in results[likely[results]].tolist():
                own, miss = np.array([source, result]), factor * logs[:, source] - rows[:, result]
                held = np.abs(miss) <= factor * log_slack[:, source] + slack[:, result]
                if result in found or held.sum() < (1 - STRAYS) * np.isfinite(rows[:, own]).all(axis=1).sum():
                    continue
                whole = np.unique(rows[held][:, own], axis=0)
                sharpness = np.std(whole[:, 1]) / np.sqrt(np.mean(miss[held] ** 2))
                evidence = (len(whole) - 2) * np.log(sharpness) - 2 * np.log(rows.shape[1])
                if sharpness > SHARPER and len(whole) >= 6 and evidence > EVIDENCE:
                    formula = Formula.exact(own, np.array([-factor, 1]), 0.0, logged=True)
                    found[result] = with_errors(replace(formula, is_logarithm=True), whole, decimals[own])
    return list(found.values())


def _among(
    rows: Array, decimals: Array, cells: Array, columns: Array, logged: bool, known: list[Formula]
) -> list[Formula]:
    if len(columns) < 2:
        return []
    covariance, found = _correlations(cells[:, columns]), []
    pool, taken = np.arange(len(columns)), {frozenset(formula.columns.tolist()) for formula in known}
    precision = np.linalg.inv(covariance)
    for target in reversed(range(len(columns))):
        for sources in _supports(covariance, precision, pool, target):
            own = columns[[*sources, target]]
            if (formula := _verified(rows[:, own], decimals[own], logged, len(columns))) is not None:
                pool = pool[pool != target]
                precision = np.linalg.inv(covariance[np.ix_(pool, pool)])
                if frozenset(own.tolist()) not in taken:
                    found.append(replace(formula, columns=own[formula.columns]))
                break
    # So many ties are the table's structure, which the fit follows better.
    return found if len(found) <= max(0.6 * len(columns), 1) else []


def _correlations(cells: Array) -> Array:
    """With the gaps at their expected values, which rounds of regression move onto any formula."""
    cells = cells / np.nanmax(np.abs(cells), axis=0)
    cells, gaps = (
        np.nan_to_num((cells - np.nanmean(cells, axis=0)) / np.nanstd(cells, axis=0)),
        Gaps(np.isnan(cells)),
    )
    for ridge in np.geomspace(0.1, 1e-6, FILLING_ROUNDS if len(gaps.cells[0]) else 0):
        precision = np.linalg.inv(scatter(cells) + ridge * np.eye(cells.shape[1]))
        root, slopes = gaps.root(precision[None]), (cells.mean(axis=0) - cells) @ precision
        cells[gaps.cells] += gaps.steps(root, gaps.whitened(root, slopes[gaps.cells]))
    return scatter(cells) + 1e-10 * np.eye(cells.shape[1])


def _supports(covariance: Array, precision: Array, pool: Array, target: int) -> Iterator[list[int]]:
    """Sets of columns that may give the target, the smallest first, by backward elimination from a pool."""
    steps, leap_at = [], len(pool)
    while len(pool) > 1 and (before := precision[at := pool.searchsorted(target), at]) > 1 / PROMISING:
        costs = precision[at] ** 2 / precision.diagonal()
        costs[at] = np.inf
        # Many columns go at once if that loses no formula. A wide pool tries that again once halved.
        counts = [few for few in (6, 20, 60) if few < len(pool) - 1 < leap_at]
        for count in counts:
            kept = np.sort(pool[np.argsort(-costs, kind="stable")[:count]])
            leapt = np.linalg.inv(covariance[kept][:, kept])
            if before <= 2 * leapt.diagonal()[kept.searchsorted(target)]:
                pool, precision = kept, leapt
                break
        else:
            weakest, leap_at = costs.argmin(), max(len(pool) // 2, 20) if counts else leap_at
            # Slips blur the step at which a formula loses a column, so this asks for less than the check.
            if 2 * costs[weakest] > before and len(pool) - 1 <= MOST_TERMS:
                steps.append(pool[pool != target].tolist())
            kept = np.flatnonzero(pool != pool[weakest])
            line = precision[weakest, kept] / np.sqrt(precision[weakest, weakest])
            pool, precision = pool[kept], precision.take(kept, 0).take(kept, 1) - line[:, None] * line
    yield from reversed(steps)


def _verified(rows: Array, decimals: Array, logged: bool, width: int) -> Formula | None:
    """The formula of these columns, with its ``columns`` as an order of theirs, if they have one."""
    whole = rows[~np.isnan(rows).any(axis=1) & ((rows != 0).all(axis=1) | (not logged))]
    if len(whole) < whole.shape[1] + 4 or not _may_be_tied(*_with_slack(whole, decimals, logged)):
        return None
    count, size = (whole := np.unique(whole, axis=0)).shape
    if count < size + 4:
        return None
    cells, slack = _with_slack(whole, decimals, logged)
    usual, centred = np.ones(count, bool), (cells - np.median(cells, axis=0)) / np.ptp(cells, axis=0)
    for _ in range(3):
        if not np.isfinite(centred).all():
            return None
        turn = np.linalg.eigh(scatter(centred[usual]))[1][:, 0]
        misses = np.abs(centred @ turn - np.median(centred @ turn))
        usual = misses <= np.quantile(misses, 1 - 2 * STRAYS, method="higher")
    for weights in _plain_weights(turn / np.ptp(cells, axis=0), logged):
        sums, bounds = cells @ weights, slack @ np.abs(weights)
        held = np.abs(sums - np.median(sums)) <= bounds + np.median(bounds) / np.sqrt(count)
        if (~held).sum() > STRAYS * count:
            continue
        error = max(np.std(sums[held]), 1e-15 * np.abs(cells * weights).max())
        # What is left of each column once all the others but one are known, by the formula's own measure.
        sharpness = _rivals(cells[held] * weights, np.abs(cells * weights).max()) / error
        if sharpness > SHARPER and (held.sum() - size) * np.log(sharpness) > EVIDENCE + size * np.log(width):
            formula = Formula.exact(
                np.arange(size), weights, _constant(sums[held], bounds[held], logged), logged
            )
            return _measured(formula, whole[held], rows, decimals)
    return None


def _with_slack(whole: Array, decimals: Array, logged: bool) -> tuple[Array, Array]:
    """The cells, and how far rounding may have moved each."""
    slack = np.nan_to_num(10.0**-decimals) / 2 + ARITHMETIC * np.abs(whole)
    if logged:
        return np.log(np.abs(whole)), -np.log1p(-np.minimum(slack / np.abs(whole), 0.9))
    return whole, slack


def _may_be_tied(cells: Array, slack: Array) -> bool:
    """A quick test. Of more runs of rows than there can be strays, one has none, and must lie on a plane."""
    (count, size), height = cells.shape, cells.shape[1] + 4
    runs = min(int(STRAYS * count) + 2, count // height)
    scaled = np.nan_to_num(cells[: runs * height] / slack.max(axis=0)).reshape(runs, height, size)
    thickness = np.linalg.svd(scaled - scaled.mean(axis=1, keepdims=True), compute_uv=False)[:, -1]
    return bool(thickness.min() <= 2 * np.sqrt(size * height))


def _rivals(terms: Array, unit: float) -> float:
    """The least error of a linear tie among all but one of the terms, with a weight of 1 on one of them."""
    covariance, size = scatter(terms / unit), terms.shape[1]
    covariance += 1e-14 * np.diag(covariance.diagonal()) + 1e-100 * np.eye(size)
    rests = (np.delete(np.delete(covariance, at, 0), at, 1) for at in range(size))
    return unit * min(float(np.linalg.inv(rest).diagonal().max()) ** -0.5 for rest in rests)


def _plain_weights(weights: Array, logged: bool) -> Iterator[Array]:
    """Whole numbers near them. Two columns may differ by any factor, as units do."""
    least = weights / np.abs(weights).min()
    for multiple in (1, 2, 3, 4):
        whole = np.rint(least * multiple)
        if np.sort(np.abs(whole))[-1 if logged else -2] <= (4 if logged else LARGEST_WEIGHT):
            yield whole
    # The result of a mean, or of a change of unit, has a weight of its own.
    for at in () if logged else range(len(weights)) if len(weights) > 2 else (0,):
        others = np.abs(np.delete(weights, at))
        if np.ptp(others) < 0.05 * others.mean():
            own = weights[at] / others.mean()
            for digits in (2, 4, 6, 17):
                yield np.where(np.arange(len(weights)) == at, float(f"{own:.{digits}g}"), np.sign(weights))


def _constant(sums: Array, bounds: Array, logged: bool) -> float:
    """The shortest number that does as well as the mean."""
    mean = float(np.average(sums, weights=(bounds / bounds.max() + 1e-9) ** -2))
    sign, tolerance = 1 if mean > 0 else -1, 3 * np.std(sums) / np.sqrt(len(sums)) + 1e-12 * abs(mean)
    for digits in range(1, 8):
        shorter = (
            (side * np.log(float(f"{np.exp(side * mean):.{digits}g}")) for side in (sign, -sign))
            if logged
            else (0.0, float(f"{mean:.{digits}g}"))
        )
        if (near := next((own for own in shorter if abs(own - mean) <= tolerance), None)) is not None:
            return float(near)
    return mean


def _solved(formula: Formula, whole: Array) -> Array:
    return np.column_stack([formula.solved(whole, at) for at in range(whole.shape[1])])


def _within_rounding(misses: Array, whole: Array, decimals: Array) -> Array:
    """For each column. A value that lies on a half may have been rounded either way."""
    room = 0.5001 * np.nan_to_num(10.0**-decimals) + 10 * ARITHMETIC * np.abs(whole)
    return np.asarray((misses <= room).mean(axis=0) >= 1 - STRAYS)


def with_errors(formula: Formula, whole: Array, decimals: Array) -> Formula:
    """An exact formula with how well it gives each of its columns, from complete rows of those."""
    solved = _solved(formula, whole)
    hits = np.isclose(rounded(solved, decimals), whole, rtol=10 * ARITHMETIC, atol=0).mean(axis=0)
    places = np.where(_within_rounding(np.abs(solved - whole), whole, decimals), decimals, np.nan)
    errors = np.where(
        hits == 1, 0, np.hypot.reduce(np.abs(rounded(solved, places) - whole)) / np.sqrt(len(whole))
    )
    errors[formula.logs & ((np.sign(solved) != np.sign(whole)).mean(axis=0) > STRAYS)] = np.inf
    return replace(formula, errors=errors, decimals=places)


def with_rough_sources(formula: Formula, rows: Array) -> Formula:
    """A sum gives a source only to within its own error divided by that source's weight."""
    if formula.logged or not formula.errors.any():
        return formula
    distances = np.abs(rows[:, formula.columns] - np.nanmedian(rows[:, formula.columns], axis=0))
    spreads = np.array([np.median(own[own > 0]) if (own > 0).any() else np.inf for own in distances.T])
    return replace(
        formula, rough=tuple(formula.columns[:-1][(formula.errors > ROUGH * spreads)[:-1]].tolist())
    )


def _measured(formula: Formula, whole: Array, rows: Array, decimals: Array) -> Formula | None:
    """With its result last, and with its errors. None if it gives no column its sign."""
    misses, steps = np.abs(_solved(formula, whole) - whole), np.nan_to_num(10.0**-decimals)
    formula = with_errors(formula, whole, decimals)
    errors, places, within = formula.errors, formula.decimals, _within_rounding(misses, whole, decimals)
    if np.isinf(errors).all():
        return None
    signs = np.sign(formula.weights)
    alone = (signs[:, None] == signs).sum(axis=1) == 1
    # The result is what the others give back but for its own rounding, or else has the finest values, or
    # else stands alone against its parts.
    is_rounded = np.median(misses, axis=0) > 0.15 * np.where(steps > 0, steps, np.inf)
    fine = np.nan_to_num(decimals, nan=99) * formula.logged
    result = np.lexsort((formula.columns, alone, fine, is_rounded & within, within, np.isfinite(errors)))[-1]
    order = np.append(np.delete(formula.columns, result), result)
    found = Formula(
        order, formula.weights[order], formula.constant, formula.logged, errors[order], places[order]
    )
    return replace(found, one_way=skips_gaps(found, rows))


def skips_gaps(formula: Formula, rows: Array) -> bool:
    """Whether the result is mostly the sum or the mean of the sources that a row has."""
    cells = rows[:, formula.columns]
    cells = cells[(np.isnan(cells).sum(axis=1) == 1) & ~np.isnan(cells[:, -1])]
    if formula.logged or len(formula.columns) < 3 or not len(cells):
        return False
    at = np.isnan(cells).argmax(axis=1)
    implied, usual = formula.solved(cells, at), np.nanmean(cells[:, :-1], axis=1)
    room = 3 * formula.errors[at] + 1e-4 * np.abs(usual)
    for stand_in in (0 * usual, usual):
        # Sparse counts are often 0 in truth, so the rows without gaps say what is to be expected.
        known = rows[:, formula.columns[:-1]]
        others = (np.nansum(known, axis=1, keepdims=True) - known) / (known.shape[1] - 1)
        near = np.abs(known - others * stand_in.any()) <= np.median(room)
        chance = (near.sum() + 0.5) / ((~np.isnan(known)).sum() + 1)
        if (np.abs(implied - stand_in) <= room).mean() > (1 + chance) / 2 and chance ** len(cells) < 0.05:
            return True
    return False
