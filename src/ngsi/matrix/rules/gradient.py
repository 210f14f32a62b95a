"""``G → TG+G``: each row has one position, and each column is a smooth function of it, plus noise.

A draw is a curve that winds through the columns. Sorted by position, its rows change gradually.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit, ndtri

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, Shape, dot_rows, evenly, normalise
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.algebra.mixture import centres_of
from ngsi.matrix.algebra.spectrum import both_sides, gram_spectrum
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.gaussian_emission import GaussianEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.curve import Curve, codes_at
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.base import Drawing, Growing, Trait
from ngsi.matrix.rules.root import Exhibit, Highlight, Plot, RootRule, Shown
from ngsi.matrix.starts.clusters import ward_cut
from ngsi.matrix.starts.residual import Residual
from ngsi.matrix.starts.spectrum import Spectrum, decompose

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = np.linspace(0, 1, 101).round(2)
FEWEST_WAVES, DRAWN_WAVES, MOST_WAVES = 3, 7, 24
MOST_TYPED_WAVES = 11
"""Peaks that are sharp in the scores are round on a link's scale, where each wave also costs far more."""
LEAST_SCORE_NOISE = 0.2
"""A run of equal scores, as of zeros, is no sign of a column without noise."""
SHARED_RESIDUAL = 1.6
"""Residuals share a factor if one direction has this many times the variance that noise can reach."""
CHANCE_DEPENDENCE = 32.0
"""A chi-square of 16 degrees passes this once in 100."""
SAME_ORDER = 0.98
TREE_POINTS, MOST_DIMENSIONS = 400, 20
ITERATIONS, ROUNDS = 3, 3
MEASURED_ROWS, MEASURED_COLUMNS = 600, 120
"""Diagnostics are taken on a table no larger than those on which the Judge was trained."""
PANELS, DRAWN_ROWS, MAPPED_COLUMNS = 12, 400, 60


class GradientRule(RootRule):
    name, symbol, claims = "gradient", "T", 1
    part, profiles_name = "positions", "column_curves"
    loadings_form, noun, has_size = "shrunk", "position", False
    common_names = (("curved gradient", "curved gradient", "TG+G"),)

    def blank(self, size: int) -> Prior:
        return Curve.around(np.zeros(0), size - 1)

    def draw(self, drawing: Drawing, node: Structure, shape: Shape, path: Path) -> Array:
        (left, right), size = node.children, DRAWN_WAVES + 1
        codes = drawing.node(left, (shape[0], size), (*path, 0))
        return codes @ drawing.node(right, (size, shape[1]), (*path, 1))

    def draw_codes(self, drawing: Drawing, rows: int, size: int) -> Array:
        return codes_at(drawing.rng.random(rows), size - 1)

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        """Typed cells go by their scores, since factors on a link's scale may be too few to show the bend."""
        assert spectrum.data is not None
        scores, most = _scores(spectrum.data), MOST_WAVES if growing.plain_cells else MOST_TYPED_WAVES
        if scores.shape[1] >= policy.NARROW:
            spectrum = spectrum if growing.plain_cells else decompose(scores)
            points = (spectrum.left * spectrum.values)[:, : np.clip(spectrum.rank, 3, MOST_DIMENSIONS)]
            return _Tracer.of_white(points, most).traced()
        # So few columns cannot tell their own noise levels until the curve is known.
        spreads = np.sqrt(scores.spreads / np.maximum(scores.counts, 1) + scores.floor)
        cells = replace(scores, values=scores.centred() / spreads, floor=scores.floor / spreads**2)
        return _Tracer(cells, most).traced()

    def restart(self, prior: Prior, codes: Array, signal: Array) -> tuple[Prior, Array] | None:
        """The scores of rare counts can join the wrong ends, where the fitted factors do not."""
        squares, vectors = gram_spectrum(signal)
        if (rank := int((squares > 1e-8 * squares[0]).sum())) < 2:
            return None
        left = both_sides(signal, vectors[:, :rank], np.sqrt(squares[:rank]))[0]
        places = _Tracer(Cells.of(left * squares[:rank] ** 0.25), codes.shape[1] - 1).traced()[1][:, 0] + 0.5
        if abs(np.corrcoef(places, codes[:, 0])[0, 1]) > SAME_ORDER:
            return None
        return Curve.around(places.clip(0, 1), codes.shape[1] - 1), codes_at(places, codes.shape[1] - 1)

    def find(
        self, growing: Growing, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        return _Tracer.of_white(points, MOST_WAVES).traced()

    def diagnostics(self, fit: Factorisation) -> dict[str, float]:
        return {f"curve_{name}": float(np.nan_to_num(value)) for name, value in _measured(fit).items()}

    def coordinates(self, codes: Array) -> Array:
        return np.clip(codes[:, :1] + 0.5, 0, 1)

    def codes_at(self, coordinates: Array, size: int) -> Array:
        return codes_at(coordinates[:, 0], size - 1)

    def headings(self, size: int) -> list[str]:
        return ["position"]

    def landmarks(self, size: int) -> tuple[pd.Index, Array]:
        return pd.Index(GRID, name="position"), codes_at(GRID, size - 1)

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        return "each row has a position along one curve, and the columns change smoothly with it"

    def exhibit(self, shown: Shown) -> Exhibit:
        explanation = (
            "Each row has a position from 0 to 1. Only the order has a meaning: the data cannot tell which "
            "end comes first, nor how fast the gradient is travelled. Bars show how far each column lies "
            "from its mean, in standard deviations."
        )
        return Exhibit("The gradient", explanation, _plots(shown), _thirds(shown))


def _scores(data: Cells) -> Cells:
    """Typed cells as the normal scores of their mid-quantiles under ``G``, which leaves depths out."""
    if (observation := data.observation) is None:
        return data
    cells = data.values, observation.latent(observation.offsets)[0], np.full(data.shape, 0.5)
    scores = data.masked(observation.each(lambda kind, *x: kind.quantiles(*x), *cells))
    return Cells(scores, data.weights, data.rows, data.columns, np.full(data.shape[1], LEAST_SCORE_NOISE))


# The start


@dataclass(frozen=True)
class _Tracer:
    """Finds a curve through some points by short runs of the engine's EM."""

    cells: Cells
    most_waves: int
    has_unit_noise: bool = False

    @classmethod
    def of_white(cls, points: Array, most_waves: int) -> _Tracer:
        return cls(replace(Cells.of(points), floor=np.ones(points.shape[1])), most_waves, True)

    def traced(self) -> tuple[Prior, Array]:
        """From the best of several orders."""
        cells = self.cells
        if not self.has_unit_noise:
            cells = replace(cells, values=cells.values * _relevance(cells))
        best = max(map(self._fitted, _distinct(_orders(cells))), key=_merit)
        for _ in range(ROUNDS):
            bends = np.diff(codes_at(GRID, best.size - 1) @ best.loadings.mean.T, 2, axis=0) / GRID[1] ** 2
            best = self._fitted(_arc_lengths(best), float(np.mean(bends**2 @ (1 / best.emission.noise))))
        return best.left, best.codes.mean

    def _fitted(self, lengths: Array, curvature: float = 0.0) -> Factorisation:
        positions = _positions(lengths)
        waves, noise = self._waves(positions)
        curve, first = Curve.around(positions, waves, curvature), Posterior.known(codes_at(positions, waves))
        variance = 4 * self.cells.values.var(axis=0).max()
        broad = Gaussian(np.zeros(waves + 1), variance * np.eye(waves + 1), "shrunk")
        emission = GaussianEmission.around(self.cells, noise)
        return Factorisation.start(emission, curve, broad, first, True).iterated(ITERATIONS)

    def _waves(self, positions: Array) -> tuple[int, Array]:
        """How many the columns call for at these positions, by a cautious AIC; and the noise that is left."""
        (rows, width), values = self.cells.shape, self.cells.centred()
        most = int(np.clip(rows // 5, 1, self.most_waves))
        codes = codes_at(positions, most)
        basis = np.linalg.qr(codes - codes.mean(axis=0))[0]
        effects = basis.T @ values
        residuals = self.cells.masked(values - basis @ effects) / np.sqrt(max(rows - most - 2, 1))
        noise = np.maximum(dot_rows(residuals.T, residuals.T), self.cells.floor)
        needed = 1 + int(np.argmax(np.cumsum(effects**2 @ (1 / noise) / 2 - width - 2)))
        # Where the residuals share a factor, further waves would only zigzag across it.
        units = np.ones(width) if self.has_unit_noise else np.sqrt(noise)
        shared = rows * _variances(residuals / units)[0] - SHARED_RESIDUAL
        if shared > 0:
            needed = min(
                needed, FEWEST_WAVES + int(np.sqrt(np.sum((effects / units) ** 2) / rows / shared) / 2)
            )
        return min(max(needed, FEWEST_WAVES), most), noise


def _relevance(cells: Cells) -> Array:
    """1 for a column that depends on another, in any way; less for an idle one, which makes a curve a sheet.

    Dependence is the chi-square of two columns' fifths, beyond what chance gives.
    """
    rows, width = cells.shape
    fifths = (5 * np.argsort(np.argsort(cells.values, axis=0, kind="stable"), axis=0)) // rows
    marks = (np.eye(5)[fifths] - 0.2) * cells.masked(np.ones(cells.shape))[..., None]
    tables = (marks.reshape(rows, -1).T @ marks.reshape(rows, -1)).reshape(width, 5, width, 5)
    squares = 25 / rows * (tables**2).sum(axis=(1, 3)) * (1 - np.eye(width))
    strengths = np.sqrt(np.maximum(squares.max(axis=1) - CHANCE_DEPENDENCE, 0)) + 1e-9
    return np.clip(2 * strengths / strengths.max(), 0.1, 1)


def _merit(fit: Factorisation) -> float:
    """Without the charge for each code, which is meant for the weights of clusters."""
    return fit.marginal_score() + fit.size * float(np.log(fit.block.shape[0]))


def _positions(lengths: Array) -> Array:
    """Half by length, to keep the curve smooth, and half by rank, for detail where the rows are many."""
    lengths = _unit(lengths)
    # The ranks are blurred, or their roughness would have to be undone by further waves.
    quantiles = np.quantile(lengths, np.linspace(0, 1, 50))
    images = np.r_[-quantiles, quantiles, 2 - quantiles]
    ranks = _unit(expit((lengths[:, None] - images) / 0.08).sum(axis=1))
    # New rows may lie beyond the ends.
    margin = max(0.01, 1 / (len(lengths) + 1))
    return margin + (0.5 - margin) * (lengths + ranks)


def _unit(values: Array) -> Array:
    """Each column from 0 to 1."""
    return np.asarray((values - values.min(axis=0)) / (np.ptp(values, axis=0) + 1e-100))


def _arc_lengths(fit: Factorisation) -> Array:
    """How far along the curve each row lies."""
    grid = np.linspace(-0.1, 1.1, 241)
    path = codes_at(grid, fit.size - 1) @ fit.loadings.mean.T
    return np.interp(fit.codes.mean[:, 0] + 0.5, grid, _along(path))


def _along(path: Array) -> Array:
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))]


def _orders(cells: Cells) -> Iterator[Array]:
    """First guesses of how far along each point lies.

    One stray point cuts a corner in a graph of neighbours, so the paths run through the centres of clusters.
    """
    points = cells.centred()
    yield points @ np.linalg.svd(points, full_matrices=False)[2][0]
    known = np.broadcast_to(cells.row_sums(np.ones(cells.shape[1])), len(points))
    some = points[known >= np.quantile(known, 0.4)]
    if len(some := some[evenly(len(some), TREE_POINTS)]) < 12:
        return
    tree = linkage(pdist(some), "ward")
    for count in (max(4, round(0.5 * len(some) ** 0.5)), round(1.6 * len(some) ** 0.5)):
        memberships = ward_cut(tree, count)
        # A stray row or two would draw the path to themselves.
        centres = centres_of(some, memberships[:, memberships.sum(axis=0) >= 0.2 * len(some) / count])
        if len(centres) < 3:
            continue
        squares = cdist(points, centres, "sqeuclidean")
        shares = normalise(-squares / (np.median(np.partition(squares, 1)[:, 1]) + 1e-100))[0]
        spectral = _fiedler_vector(shares.T @ shares)
        path = centres[_shortened(np.argsort(spectral), cdist(centres, centres))]
        yield _projected(points, path)
        if count > len(some) ** 0.5:
            yield shares @ spectral


def _fiedler_vector(links: Array) -> Array:
    """The slowest mode of a random walk. A trace of a link between any two nodes keeps the graph whole."""
    links = links + 1e-6 * links.mean()
    roots = np.sqrt(links.sum(axis=1))
    return np.asarray(np.linalg.eigh(links / np.outer(roots, roots))[1][:, -2] / roots)


def _shortened(order: Array, distances: Array) -> Array:
    """An open path, with stretches reversed for as long as that shortens it (2-opt)."""
    # A node at no distance from any other closes the path, so that its ends can change too.
    distances, tour = np.pad(distances, (0, 1)), np.r_[len(order), order]
    for _ in range(4 * len(order)):
        after = np.roll(tour, -1)
        steps = distances[tour, after]
        gains = steps[:, None] + steps - distances[np.ix_(tour, tour)] - distances[np.ix_(after, after)]
        first, last = np.unravel_index(np.triu(gains, 1).argmax(), gains.shape)
        if first >= last or gains[first, last] <= 1e-9 * steps.max():
            break
        tour[first + 1 : last + 1] = tour[last:first:-1]
    return tour[1:]


def _projected(points: Array, path: Array) -> Array:
    """How far along a broken line each point's nearest place lies. Its ends run on."""
    steps, lengths = np.diff(path, axis=0), _along(path)
    squares = dot_rows(steps, steps) + 1e-100
    shares = (points @ steps.T - dot_rows(path[:-1], steps)) / squares
    inside = shares.clip(0, 1)
    misses = cdist(points, path[:-1], "sqeuclidean") + inside * (inside - 2 * shares) * squares
    inside[:, 0], inside[:, -1] = shares[:, 0].clip(-1, 1), shares[:, -1].clip(0, 2)
    return (lengths[:-1] + inside * np.diff(lengths))[np.arange(len(points)), misses.argmin(axis=1)]


def _distinct(orders: Iterator[Array]) -> list[Array]:
    kept: list[Array] = []
    for order in orders:
        if not any(abs(np.corrcoef(order, other)[0, 1]) > SAME_ORDER for other in kept):
            kept.append(order)
    return kept


# What the Judge is told


def _measured(fit: Factorisation) -> dict[str, float]:
    """All in units of the noise, which for typed cells is that of their sites."""
    places, loadings = fit.codes.mean[:, 0] + 0.5, fit.loadings.mean
    rows = np.argsort(places, kind="stable")[evenly(len(places), MEASURED_ROWS)]
    precisions = fit.block.masked(np.ones(fit.block.shape))[rows] / fit.emission.noise
    codes, further = (codes_at(places[rows] + step, fit.size - 1) for step in (0, 1e-3))
    strengths = (codes @ loadings.T).var(axis=0) * precisions.mean(axis=0)
    columns = np.argsort(-strengths, kind="stable")[:MEASURED_COLUMNS]
    signal, precisions = codes @ loadings[columns].T + fit.offsets[columns], precisions[:, columns]
    residuals = ((fit.block.values[np.ix_(rows, columns)] - signal) * np.sqrt(precisions)).clip(-5, 5)

    data = _scores(fit.emission.data.take(rows, columns))
    seen = data.masked(np.ones(data.shape)) > 0
    # Each step is weighed by the noise where it is taken, so that counts are on the scale of their roots.
    units = np.sqrt(np.where(seen, precisions, precisions.mean(axis=0)))
    steps = np.diff(signal, axis=0) * (units[1:] + units[:-1]) / 2
    path = np.vstack([np.zeros(len(columns)), np.cumsum(steps, axis=0)])
    path -= path.mean(axis=0)
    slopes = np.abs((further - codes) @ loadings[columns].T) * units
    doubt = fit.codes.covariance[:, 0, 0].mean()
    return (
        _bends(signal * np.sqrt(precisions.mean(axis=0)), np.where(seen, data.values, np.nan), codes)
        | _course(path)
        | _thickness(path, residuals, slopes)
        | _spacing(_along(path))
        | {"waves": fit.size - 1, "blur": doubt / (doubt + places.var() + 1e-12)}
    )


def _variances(values: Array) -> Array:
    """Along the principal axes, largest first, over the most that unit noise reaches."""
    short = values if len(values) < values.shape[1] else values.T
    edge = np.sum(np.sqrt(values.shape)) ** 2
    return np.r_[np.linalg.eigvalsh(short @ short.T)[::-1].clip(0) / edge, 0] + 1e-9


def _bends(signal: Array, cells: Array, codes: Array) -> dict[str, float]:
    """A link or a margin can bend a straight gradient. Then the signal is straight, or the ranks are."""
    plain = _variances(signal - signal.mean(axis=0))
    ranks = pd.DataFrame(cells).rank()
    scores = ndtri(((ranks - 0.5) / ranks.count()).to_numpy())
    scores = np.nan_to_num(scores - np.nanmean(scores, axis=0))
    # The ranks of a skewed position are another smooth function of it.
    design = np.column_stack([codes, ndtri((np.arange(len(codes)) + 0.5) / len(codes))])
    fitted = np.linalg.qr(design - design.mean(axis=0))[0].T @ scores
    explained, whole = dot_rows(fitted.T, fitted.T), dot_rows(scores.T, scores.T) + 1e-9
    noise = np.maximum(whole - explained, 1e-3 * whole) / max(len(cells) - len(fitted) - 1, 1)
    ranked = np.linalg.svd(fitted / np.sqrt(noise), compute_uv=False) ** 2
    ranked = np.r_[np.maximum(ranked - np.sum(np.sqrt(fitted.shape)) ** 2, 0), 0] + 1e-3
    bend, of_ranks, shares = 1 - plain[0] / plain.sum(), 1 - ranked[0] / ranked.sum(), explained / whole
    return {
        "bend": bend,
        "twist": plain[2:].sum() / plain.sum(),
        "bend_strength": np.log(plain[1]),
        "bend_of_ranks": of_ranks,
        "bend_of_ranks_strength": np.log1p(ranked[1] / np.sum(np.sqrt(cells.shape)) ** 2),
        "least_bend": min(bend, of_ranks),
        "explained": shares.mean(),
        "second_column": np.sort(shares)[-2:][0],
        "breadth": shares.sum() ** 2 / (shares @ shares + 1e-12),
    }


def _course(path: Array) -> dict[str, float]:
    """Whether columns turn back or change at different places, and how near the curve comes to itself."""
    steps, lengths = np.diff(path, axis=0), _along(path) + 1e-9
    travelled = np.abs(steps).sum(axis=0) + 1e-9
    weights, places = travelled**2 / (travelled @ travelled), np.linspace(0, 1, len(steps))
    busiest = places @ np.abs(steps) / travelled
    some = evenly(len(path), 40)
    chords, arcs = pdist(path[some]), pdist(lengths[some, None])
    far = arcs >= arcs.max() / 4
    return {
        "length": np.log(lengths[-1]),
        "winding": np.log(lengths[-1] / np.sqrt(12 * path.var(axis=0).sum() + 1e-18)),
        "turning": weights @ (1 - np.abs(steps.sum(axis=0)) / travelled),
        "staggering": np.sqrt(weights @ (busiest - weights @ busiest) ** 2),
        "clearance": np.log(chords[far].min() + 1e-3),
        "shortcut": np.min(chords[far] / (arcs[far] + 1e-9)),
    }


def _thickness(path: Array, residuals: Array, slopes: Array) -> dict[str, float]:
    """A sheet leaves a direction in the residuals, a simplex fills the inside, and a margin scales noise."""
    standard = residuals / (residuals.std(axis=0) + 1e-9)
    left, size = _variances(standard), _variances(path).sum()
    stretches = np.array_split(standard, min(6, len(standard)))
    inward = dot_rows(standard, -path / (np.linalg.norm(path, axis=1, keepdims=True) + 1e-9))
    inward = (inward - inward.mean()) / (inward.std() + 1e-9)
    squares = np.log(np.mean(standard**2, axis=1) + 0.1)
    steepness, misses = (x - x.mean(axis=0) for x in (slopes / (slopes.std(axis=0) + 1e-9), np.abs(standard)))
    return {
        "leftover": np.log(left[0]),
        "local_leftover": np.mean([np.log(_variances(own)[0]) for own in stretches]),
        "leftover_share": np.maximum(left - 1, 0).sum() / size,
        "thickness": np.log(left[0] / size) / 2,
        "uneven_thickness": np.std([np.log(np.mean(own**2) + 1e-3) for own in stretches]),
        "uneven_rows": squares.std() * np.sqrt(standard.shape[1] / 2),
        "inward_skew": np.mean(inward**3),
        "fanning": np.mean(steepness * misses) / (misses.std() + 1e-9),
    }


def _spacing(lengths: Array) -> dict[str, float]:
    """Clusters on a path leave gaps between the positions. So do stray rows, but only at the ends."""
    count = len(lengths)
    inner = lengths[count // 20 : count - count // 20]
    span, run = np.ptp(inner) + 1e-9, max(count // 25, 1)
    density = np.exp(-0.5 * ((np.linspace(inner[0], inner[-1], 60)[:, None] - lengths) / (span / 25)) ** 2)
    density = density.sum(axis=1) + 1e-9
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return {
        "gap": np.log(np.diff(inner).max() + 1e-3),
        "gap_over_chance": np.log(np.diff(inner).max() / span * len(inner) / np.log(len(inner)) + 1e-3),
        "thinnest": np.max(inner[run:] - inner[:-run]) / span * len(inner) / run,
        "dip": np.min(density / peaks),
        "dip_errors": np.max(np.sqrt(peaks) - np.sqrt(density)),
    }


# The report


def _plots(shown: Shown) -> list[Plot]:
    # A curve is a guess where there are no rows, so it is drawn and weighed only where there are some.
    places = _on_grid(shown.coordinates[:, 0])
    reached, effects = (
        slice(places.min(), places.max() + 1),
        shown.effects[places[evenly(len(places), DRAWN_ROWS)]],
    )
    strongest = np.argsort(-effects.var(axis=0), kind="stable")

    def by_peak(columns: Array) -> Array:
        heights = _unit(shown.profiles[reached, columns]) ** 4
        return columns[np.argsort(GRID[reached] @ heights / (heights.sum(axis=0) + 1e-9), kind="stable")]

    # Neighbours in strength often have the same curve, so the panels are spread over the peaks.
    close = by_peak(strongest[: np.clip(len(strongest) // 2, PANELS, 3 * PANELS)])
    drawn, mapped = close[evenly(len(close), PANELS)], by_peak(strongest[:MAPPED_COLUMNS])
    across, is_whole = 2 if len(drawn) < 5 else 3, len(drawn) == len(strongest)
    subject = "Each column" if is_whole else "Some columns that follow the gradient closely"
    panels = Plot(
        partial(_draw_columns, shown, drawn, reached),
        "Columns against position, each with its fitted curve",
        f"{subject}, against position. A dot is a row, and the line is what the model expects there.",
        (-(-len(drawn) // across), across),
    )
    heat_map = Plot(
        partial(_draw_map, shown, mapped, reached),
        "A heat map of the curves",
        f"The curves of {len(mapped)} columns, in the order of their peaks. Dark is high for that column.",
    )
    return [panels] if is_whole else [panels, heat_map]


def _thirds(shown: Shown) -> list[Highlight]:
    places = shown.coordinates[:, 0]
    start, middle, end = np.array_split(np.argsort(places, kind="stable"), 3)
    thirds = {
        "Start": (start, start),
        "Middle": (middle, middle[len(middle) // 2 :]),
        "End": (end, end[::-1]),
    }
    return [
        Highlight(
            title,
            f"The third of the rows from {places[rows[0]]:.2f} to {places[rows[-1]]:.2f}",
            np.bincount(_on_grid(places[rows]), minlength=len(GRID)) @ shown.effects / len(rows),
            {"Rows": shown.names("row", typical[:3])},
        )
        for title, (rows, typical) in thirds.items()
    ]


def _on_grid(places: Array) -> Array:
    return np.rint(places * (len(GRID) - 1)).astype(int)


def _draw_columns(shown: Shown, columns: Array, reached: slice, panels: Sequence[Axes]) -> None:
    rows = evenly(len(shown.coordinates), DRAWN_ROWS)
    cells, names = shown.cells(rows, columns), shown.names("column", columns, 20)
    for panel, column, own, name in zip(panels, columns, cells.T, names, strict=False):
        panel.plot(shown.coordinates[rows, 0], own, ".", color="#7b8696", ms=4 - len(rows) / 300, mew=0)
        panel.plot(GRID[reached], shown.profiles[reached, column], color=shown.colour(0))
        panel.set_title(name, fontsize=8, pad=2)
        panel.set(xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])
        panel.tick_params(labelsize=7)
    for panel in panels[len(columns) :]:
        panel.set_axis_off()


def _draw_map(shown: Shown, columns: Array, reached: slice, panels: Sequence[Axes]) -> None:
    heights, labelled = (
        _unit(shown.profiles[reached, columns]).T,
        np.arange(0, len(columns), -(-len(columns) // 24)),
    )
    extent = (GRID[reached][0] - 0.005, GRID[reached][-1] + 0.005, len(columns) - 0.5, -0.5)
    panels[0].imshow(heights, cmap="Blues", aspect="auto", extent=extent, interpolation="nearest")
    panels[0].set_yticks(labelled, shown.names("column", columns[labelled], 20), fontsize=7)
    panels[0].set_xlabel("position")
