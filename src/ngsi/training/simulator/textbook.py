"""Tables that hold one simple structure or none, from faint to plain. With these the Judge may be sure."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Shape
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.rules.registry import ordered_axes, parse
from ngsi.training.simulator import continua, groups
from ngsi.training.simulator.formulas import cleanly_drawn, named_structure
from ngsi.training.simulator.margins import recorded
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, telling_rank, whole

Rng = np.random.Generator


def _noise(rng: Rng, shape: Shape) -> Planted:
    return Planted(rng.normal(size=shape), G)


def _heavy_noise(rng: Rng, shape: Shape) -> Planted:
    return Planted(rng.standard_t(rng.uniform(2.2, 3.5), shape), parse("s(G)"))


def _of_a_formula(rng: Rng, shape: Shape) -> Planted:
    """The noise grows with the columns for each code, so that narrow and wide tables are as hard."""
    truth = parse(one_of(rng, {"GG+G": 5, "MG+G": 3, "BG+G": 5, "(CG+G)G+G": 3, "CG+G": 0.5}))
    least = 2 if str(truth) in ("MG+G", "BG+G") else 1
    size = whole(rng, least, min(shape[1] // 2, shape[0] // 20, 6))
    planted = cleanly_drawn(truth, rng, shape, size, shape[1] / size * log_uniform(rng, 0.02, 0.6))
    return replace(planted, has_dates=rng.random() < 0.2)


def textbook(rng: Rng) -> Planted:
    shape = int(rng.integers(40, 700)), whole(rng, 4, 48)
    return one_of(rng, {_noise: 1, continua.factors: 1.5, groups.round_groups: 2, _of_a_formula: 5.5})(
        rng, shape
    )


def tiny(rng: Rng) -> Planted:
    """So few rows that chance alone seems to make groups."""
    shape = whole(rng, 4, 40), whole(rng, *one_of(rng, {(3, 40): 2, (40, 300): 1}))
    kinds = {_noise: 4, _heavy_noise: 1, continua.factors: 2.5, groups.round_groups: 2.5 * (shape[0] >= 8)}
    return one_of(rng, kinds)(rng, shape)


def unrelated(rng: Rng) -> Planted:
    """Noise whose margins alone look like something: flat, skewed, or mostly at one value."""
    shape = whole(rng, 60, 800), whole(rng, 3, 40)
    scores, flat = rng.normal(size=shape), rng.beta(rng.uniform(0.8, 1.5), rng.uniform(0.8, 1.5), shape)
    is_set = rng.random(shape) < np.exp(rng.uniform(rng.uniform(-3.5, -1), 0, shape[1]))
    margins = [flat, flat, (flat * whole(rng, 20, 200)).round(), scores * is_set, np.abs(scores) * is_set]
    margins += [
        np.exp(rng.uniform(0.5, 1.2) * scores),
        recorded(rng, Planted(scores, G)).values[:, : shape[1]],
    ]
    kinds = rng.integers(len(margins), size=shape[1] if rng.random() < 0.35 else 1)
    return Planted(np.choose(kinds, margins), G)


def scattered(rng: Rng) -> Planted:
    """Wide noise in which nearly every cell is 0. Many clusters, each around one column, predict it well."""
    shape = whole(rng, 200, 800), whole(rng, 20, 140)
    values = continua.variates(rng, shape) if rng.random() < 0.4 else rng.normal(size=shape)
    shares = log_uniform(rng, 0.012, 0.2) * rng.lognormal(0, rng.choice([0, 0, 0.5]), shape[1])
    return Planted((np.abs(values) if rng.random() < 0.2 else values) * (rng.random(shape) < shares), G)


def sparse_codes(rng: Rng) -> Planted:
    """Half of them share a factor of their log-scales. Either kind has tails of many weights, so that heavy
    ones alone do not pass for dependence."""
    ranges = one_of(rng, {((100, 400), (60, 260)): 3, ((150, 1200), (10, 60)): 1})
    rows, columns = (whole(rng, *own) for own in ranges)
    size, is_dependent = int(rng.integers(3, min(columns // 3, 14) + 1)), rng.random() < 0.5
    deviations = rng.lognormal(0, 0.2) * rng.lognormal(0, one_of(rng, {0.0: 3, 0.25: 1}), size)
    log_scales = deviations * rng.normal(size=(rows, size))
    if is_dependent:
        slopes = rng.normal(size=size) if rng.random() < 0.8 else rng.uniform(0.5, 1.2, size)
        log_scales += rng.uniform(0.7, 1.2) * np.outer(rng.normal(size=rows), slopes)
    elif rng.random() < 0.15:
        log_scales = np.where(rng.random((rows, size)) < rng.uniform(0.05, 0.3), 0.0, -3.0)
    codes = np.exp(log_scales) * rng.normal(size=(rows, size))
    patterns = rng.normal(size=(size, columns)) + one_of(rng, {0.0: 4, 0.7: 1}) * rng.normal(size=columns)
    signal = codes @ patterns
    # At 1, sources of equal strength would just leave the noise's spectrum.
    faintness = log_uniform(rng, 0.02, 0.7) if rng.random() < 0.8 else log_uniform(rng, 0.002, 0.02)
    noise = rng.normal(0, np.sqrt(faintness * np.sqrt(signal.size) / size * signal.var()), signal.shape)
    truth, values = parse("s(GG+G)G+G" if is_dependent else "s(G)G+G"), (signal + noise) / signal.std()
    rank = telling_rank(signal, noise, size)
    return Planted(values.T, truth.T, rank) if rng.random() < 0.1 else Planted(values, truth, rank)


def near_detection(rng: Rng) -> Planted:
    """A wide table in such strong noise that some directions of its structure hardly show."""
    truth = named_structure(rng) if rng.random() < 0.65 else parse(one_of(rng, {"MG+G": 2, "GG+G": 1}))
    return _faintly_drawn(truth, rng)


def faint_factors_or_groups(rng: Rng) -> Planted:
    """Near detection, many soft clusters predict Gaussian factors about as well as the few that show."""
    truth = parse(one_of(rng, {"GG+G": 3, "MG+G": 2}))
    return _faintly_drawn(truth, rng, (0.3, 0.7))


def groups_both_ways(rng: Rng) -> Planted:
    """Beside their rivals with groups on one axis, in noise that hides the weaker directions."""
    forms = {"B(GB'+G)+G": 4, "M(GM'+G)+G": 1, "(MG+G)(GM'+G)+G": 2, "(BG+G)G+G": 1, "(MG+G)G+G": 1}
    return _faintly_drawn(parse(one_of(rng, forms)), rng, (0.06, 0.25), 0.002)


def faint_order(rng: Rng) -> tuple[Planted, bool]:
    """And whether it is a series. Over very many columns, the slightest likeness of neighbours tells."""
    truth = parse(one_of(rng, {"CG+G": 2, "(CG+G)G+G": 1})) if rng.random() < 0.4 else named_structure(rng)
    return _faintly_drawn(truth, rng), "row" in ordered_axes(truth)


def _faintly_drawn(
    truth: Structure, rng: Rng, faintness: tuple[float, float] = (0.1, 0.7), least_inner: float = 0.05
) -> Planted:
    shape, size = (whole(rng, 110, 320), whole(rng, 80, 260)), int(rng.integers(4, 15))
    noise = np.sqrt(np.prod(shape)) / size * log_uniform(rng, *faintness)
    return cleanly_drawn(truth, rng, shape, size, noise, least_inner)
