"""Starts for groups whose directions lie partly under the noise.

A structure that grows from a simpler fit has only that fit's directions, so here both factors start cold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import helmert, orth

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.grammar.structure import G, Product, Structure, head
from ngsi.matrix.models.emission import Emission
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.gaussian_emission import GaussianEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.nested import Nested
from ngsi.matrix.rules.base import GroupRule
from ngsi.matrix.rules.expansion import Expander
from ngsi.matrix.rules.registry import LOW_RANK, by_column, group_rule, group_rules, has_factors, ordered_axes
from ngsi.matrix.starts.message_passing import hidden_evidence
from ngsi.matrix.starts.spectrum import Spectrum
from ngsi.matrix.starts.two_way import Pair, sample_both_ways, settle

Codes = tuple[Prior, Array]

SPARE_GROUPS, MOST_VISIBLE = 6, 20
"""The sampler gets this many more groups than there are visible directions, if those are few enough."""
FIRST_HEAT, SECOND_HEAT, LEAST_HEAT = 0.38, 1.25, 1.1
"""A first run cools from this share of the noise that would just hide the strongest direction. A second
starts at so many times the true noise, which keeps what the first has found. Both end at the last."""
FEW_STEPS, MANY_STEPS, PROMISING = 120, 380, 0.75
"""A brief run must explain this share of the visible signal to earn a second, long if codes mix slowly."""
DRAWS, LAST_DRAWS = 25, 50
"""Those that are averaged before the groups are pruned, and after."""
LINKED_ITERATIONS = 4
TRACE = 1e-3
"""The share of a variance that stands for none."""


def uncertain(prior: Prior, chances: Array) -> Posterior:
    """Of codes with these chances. Features are taken as independent, and clusters exclude each other."""
    known, together = Posterior.known(chances), chances.T @ chances / len(chances)
    together = together if "memberships" in prior.parts(known) else np.diag(together.diagonal())
    return replace(known, covariance=(np.diag(chances.mean(axis=0)) - together)[None])


def held(emission: Emission, left: Prior, right: Prior, codes: Posterior) -> Factorisation:
    """Only the columns are fitted. In directions this weak, EM would fit each row to its own noise."""
    for _ in range(LINKED_ITERATIONS):
        model = Factorisation.start(emission, left, right, codes, True)
        emission, right = model.emission, model.right
    return replace(model, movement=0.0)


class TwoWay:
    """For a block of Gaussian cells."""

    def __init__(self, block: Cells, spectrum: Spectrum, expanders: Sequence[Expander]) -> None:
        self.emission, self.spectrum = GaussianEmission.around(block, spectrum.noise), spectrum
        self.seed = expanders[0].seed
        self._linked: dict[tuple[GroupRule, GroupRule], tuple[Codes, Codes]] = {}

    @cached_property
    def _sides(self) -> list[tuple[Array, Array]]:
        """For rows and for columns: their centred cells with unit noise, and their leading coordinates."""
        spectrum, white = self.spectrum, self.spectrum.white
        turned = (white - white.mean(axis=1, keepdims=True)).T
        return [(white, spectrum.left * spectrum.values), (turned, turned @ spectrum.left)]

    @cached_property
    def _hides_directions(self) -> bool:
        """Whether groups on both axes show in more than the visible directions."""
        rank = max(self.spectrum.rank, 1)
        rows, columns = (hidden_evidence(cells, points[:, :rank]) for cells, points in self._sides)
        # Each is a rough figure, so a clear one makes up for a faint one.
        return rows > 0 and rows * columns > policy.SOME_HIDDEN**2

    @staticmethod
    def covers(structure: Structure) -> bool:
        return _rules_of(structure) is not None

    def helps(self, structure: Structure) -> bool:
        """Whether noise may hide the structure's groups, and its rules can look under that."""
        if (rules := _rules_of(structure)) is None or not self.spectrum.has_low_snr:
            return False
        if head(structure) == LOW_RANK:
            return all(rule.find_buried for rule in rules) and self._hides_directions
        return all(rule.redraw for rule in rules) and self.spectrum.rank <= MOST_VISIBLE

    def beyond(self, picked: Structure) -> list[Structure]:
        if ordered_axes(picked) or (head(picked) == LOW_RANK and self.helps(picked)):
            return []
        # The inner noise of the pick's groups may stand for more groups, of either kind.
        hinted = self.helps(picked) or (head(picked) == LOW_RANK and any(map(_rule_of, _factors(picked))))
        found: list[Structure] = []
        for rule in group_rules():
            if rule.divides:
                added, linked = Product(rule.form, rule.form.T), Product(rule.letter, rule.form.T)
                found += [added, linked] if self.helps(added) else [linked] * hinted
        return found

    def fit(self, structure: Structure) -> Factorisation:
        rules = _rules_of(structure)
        assert rules is not None
        if head(structure) == LOW_RANK:
            pairs = zip(rules, self._sides, strict=True)
            return self._added(*(rule.find_buried(*side) for rule, side in pairs if rule.find_buried))
        model = self._through_links(*self._linked_groups(*rules), by_column(structure))
        # A group that seemed to pay can still end up empty.
        sides = (model.left, model.codes), (model.right, model.loadings)
        codes = [part for prior, posterior in sides for part in prior.parts(posterior).values()]
        if all(part.sum(axis=0).min() >= 1 for part in codes):
            return model
        used = [part[:, part.sum(axis=0) >= min(1, part.sum(axis=0).max())] for part in codes]
        rows, columns = ((rule.blank(part.shape[1]), part) for rule, part in zip(rules, used, strict=True))
        return self._through_links(rows, columns, by_column(structure))

    def _linked_groups(self, row_rule: GroupRule, column_rule: GroupRule) -> tuple[Codes, Codes]:
        if (row_rule, column_rule) not in self._linked:
            rules, rank = (row_rule, column_rule), max(self.spectrum.rank, 1)
            rng = np.random.default_rng([self.seed, 3])
            first = [
                rule.unmix(points[:, :rank], rng) if rule.unmix else points[:, :0]
                for rule, (_, points) in zip(rules, self._sides, strict=True)
            ]
            hottest = max(FIRST_HEAT * self.spectrum.prominence, SECOND_HEAT)
            heats = np.geomspace(hottest, LEAST_HEAT, FEW_STEPS)
            found = self._sampled(rules, first, rank + SPARE_GROUPS, heats, rng)
            codes = [own for _, own in found]
            if self._share_explained(*codes) > PROMISING:
                # Spare features split the effects of true ones, where spare clusters only stay empty.
                spare, steps = (0, MANY_STEPS) if any(rule.unmix for rule in rules) else (2, FEW_STEPS)
                heats = np.geomspace(SECOND_HEAT, LEAST_HEAT, steps)
                found = self._sampled(rules, codes, max(own.shape[1] for own in codes) + spare, heats, rng)
            # The EM that pruned the groups has made each line too sure of them.
            (left, rows), (right, columns) = found
            rows, columns = self._averaged(rules, (rows, columns), np.zeros(0), LAST_DRAWS, rng)
            self._linked[rules] = (left, rows), (right, columns)
        return self._linked[row_rule, column_rule]

    def _sampled(
        self,
        rules: tuple[GroupRule, GroupRule],
        first: Sequence[Array],
        size: int,
        heats: Array,
        rng: np.random.Generator,
    ) -> tuple[Codes, Codes]:
        """The groups that pay, out of ``size`` on each side. Those beyond the ``first`` start at random."""
        (row_rule, column_rule), white = rules, self._sides[0][0]
        rows, columns = (_padded(own, size, rng) for own in first)
        rows, columns = self._averaged(rules, (rows, columns), heats, DRAWS, rng)
        kept = _pruned(row_rule, rows, white @ orth(columns))
        across = orth(kept[1] - kept[1].mean(axis=0), 1e-3)
        return kept, _pruned(column_rule, columns, white.T @ across)

    def _averaged(
        self,
        rules: tuple[GroupRule, GroupRule],
        codes: Pair,
        heats: Array,
        draws: int,
        rng: np.random.Generator,
    ) -> Pair:
        assert rules[0].redraw and rules[1].redraw
        redraws = rules[0].redraw, rules[1].redraw
        return sample_both_ways(self._sides[0][0], codes, redraws, heats, draws, rng)

    def _share_explained(self, rows: Array, columns: Array) -> float:
        white, visible = self._sides[0][0], self.spectrum.values[: max(self.spectrum.rank, 1)]
        between = orth(rows).T @ white @ orth(columns)
        return float((np.sum(between**2) - between.size) / np.sum(visible**2 - sum(white.shape)))

    def _through_links(self, rows: Codes, columns: Codes, inside_out: bool) -> Factorisation:
        """``X(GY'+G)+G``, or ``(XG+G)Y'+G`` if it is ``inside_out``."""
        (left, codes), (right, loadings), cells = rows, columns, self.spectrum.filled
        links = _slopes(loadings, _slopes(codes - codes.mean(axis=0), cells).T).T
        links_from = links if inside_out else links.T
        size = links_from.shape[1]
        noise = TRACE * np.mean(links**2) * np.eye(size)
        if not inside_out:
            right = Nested(right, links_from, np.zeros(size), noise)
            return held(self.emission, left, right, uncertain(left, codes))
        left = Nested(left, links_from, np.zeros(size), noise)
        model = Factorisation.start(self.emission, left, right, Posterior.known(codes @ links), True)
        return model.iterated(LINKED_ITERATIONS)

    def _added(self, rows: Codes, columns: Codes) -> Factorisation:
        """``cells = U A' + B V'`` with one-hot ``U`` and ``V``: codes ``[U, B]`` and loadings ``[A, V]``.

        It counts as settled at once: in directions this weak, EM fits each row to its own noise.
        """
        cells, noise = self.spectrum.filled, float(self.spectrum.noise.mean())
        (row_prior, memberships), (column_prior, across) = rows, columns
        shares, contrasts = memberships.mean(axis=0), helmert(memberships.shape[1]).T
        down = (memberships - shares) @ contrasts
        by_row = _slopes(down, cells).T
        links = _slopes(across, by_row)
        own_rows = _slopes(across, cells.T).T - down @ links.T
        row_spread, kept = _less_noise(own_rows, across, noise)
        column_spread = _less_noise(by_row - across @ links, down, noise)[0]
        first, second = down.shape[1], across.shape[1]
        left = Nested(
            row_prior,
            np.pad(contrasts, ((0, 0), (0, second))),
            np.pad(-shares @ contrasts, (0, second)),
            np.diag(np.r_[TRACE * down.var(axis=0), row_spread]),
        )
        right = Nested(
            column_prior,
            np.hstack([links, np.eye(second)]),
            np.zeros(first + second),
            np.diag(np.r_[column_spread, TRACE * across.var(axis=0)]),
        )
        code_covariance = np.diag(np.pad(row_spread * (1 - kept), (first, 0)))[None]
        codes = replace(
            Posterior.known(np.hstack([down, own_rows * kept])),
            covariance=code_covariance,
            inner=Posterior.known(memberships),
        )
        model = Factorisation.start(self.emission, left, right, codes, True)
        return replace(model, movement=0.0)


def _rules_of(structure: Structure) -> tuple[GroupRule, GroupRule] | None:
    """Those of the rows' and of the columns' groups, if it has both and nothing else."""
    rows, columns = map(_rule_of, _factors(structure)) if has_factors(structure) else (None, None)
    return (rows, columns) if rows and columns else None


def _factors(structure: Structure) -> tuple[Structure, Structure]:
    return structure.children[0], structure.children[1].T


def _rule_of(factor: Structure) -> GroupRule | None:
    """Of a letter ``X``, or of ``XG+G``."""
    return group_rule(factor.left if isinstance(factor, Product) and factor.right == G else factor)


def _slopes(design: Array, cells: Array) -> Array:
    return np.linalg.lstsq(design, cells, rcond=1e-3)[0]


def _padded(codes: Array, size: int, rng: np.random.Generator) -> Array:
    rate = codes.mean() if codes.size else 1 / size
    return np.column_stack([codes, rng.random((len(codes), size - codes.shape[1])) < rate])


def _pruned(rule: GroupRule, codes: Array, points: Array) -> Codes:
    """Without the groups that do not pay."""
    points = points - points.mean(axis=0)
    best = settle(rule.blank(codes.shape[1]), codes, points)
    while fewer := rule.fewer(best.prior, best.codes, best.effects):
        if (trial := settle(*fewer, points)).evidence < best.evidence:
            break
        best = trial
    return best.prior, best.codes


def _less_noise(slopes: Array, design: Array, noise: float) -> tuple[Array, Array]:
    """The variance of each slope without the noise of its regression, and the share that it is."""
    sampling = noise / (np.sum(design**2, axis=0) + 1)
    spread = np.maximum(np.mean(slopes**2, axis=0) - sampling, 0.05 * sampling)
    return spread, spread / (spread + sampling)
