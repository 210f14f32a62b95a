"""What very noisy data can still tell: the suite's true structure, started from its true components.

It counts as right if it then beats the search's own pick on the same folds, by the search's own test. Groups
on both axes get two chances: grown from the simpler fit, and started together. The difference from the
search's count is what our starts lose.
"""

import argparse
import warnings
from unittest.mock import patch

import numpy as np

import ngsi
from benchmarks.printing import row
from benchmarks.suite import SUITE, Draws, draw, draws_for
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.two_way import TwoWay
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.priors.binary import Binary
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.priors.one_hot import OneHot
from ngsi.matrix.rules.clusters import ClusterRule
from ngsi.matrix.rules.features import FeatureRule
from ngsi.matrix.rules.low_rank import LowRankRule
from ngsi.matrix.rules.registry import by_column, has_factors, parse
from ngsi.matrix.select.discovery import open_trials
from ngsi.matrix.select.tasks import score_fold

SIDE, SIZE = 200, 10


class Recorded(Draws):
    """Keeps the clusters or features of the rows, and then those of the columns."""

    def __init__(self, rng):
        super().__init__(rng)
        self.codes = []

    def m(self, rows, size):
        self.codes.append(super().m(rows, size))
        return self.codes[-1]

    def b(self, rows, size):
        self.codes.append(super().b(rows, size))
        return self.codes[-1]


def from_the_truth(trials, name, seed, together):
    draws = Recorded(draws_for(name, seed).rng)
    signal = SUITE[name].signal(draws, SIDE, SIDE, SIZE)
    # Each side's noise, seen through the other's centres, is a further set of factors.
    factors = np.linalg.svd(signal - signal.mean(axis=0))[0][:, : SIZE * (2 if name == "BCTF" else 1)]
    truth = max(
        map(parse, sorted(SUITE[name].answers)), key=lambda own: (has_factors(own), not by_column(own))
    )
    trial, problem = Trial(truth), trials.problem
    problem.forget()

    def groups(prior):
        def find(_, growing, *rest):
            on_rows = growing.axis == "row"
            codes = draws.codes[0][block.rows] if on_rows else draws.codes[1][block.columns]
            return prior.around(codes), codes

        return find

    def start(*_):
        codes = factors[block.rows] * np.sqrt(SIDE)
        return Gaussian.around(codes, "full"), codes

    def both_ways(two_way, structure):
        kind = Binary if name == "binary matrix factorisation" else OneHot
        sides = [
            (kind.around(codes), codes)
            for codes in (draws.codes[0][block.rows], draws.codes[1][block.columns])
        ]
        return (
            two_way._added(*sides) if name == "BCTF" else two_way._through_links(*sides, by_column(structure))
        )

    with (
        patch.object(Engine, "starts_cold", lambda _, structure: together and TwoWay.covers(structure)),
        patch.object(TwoWay, "fit", both_ways),
        patch.object(ClusterRule, "find", groups(OneHot)),
        patch.object(FeatureRule, "find", groups(Binary)),
        patch.object(LowRankRule, "start", start),
    ):
        for index in range(problem.folds.most):
            block = problem.engine(index)[1].training
            trials.record(trial, score_fold(problem, trial.structure, index))
    return trial


def outcome(name, seed, noise):
    """Whether the search is right, and whether it would be from the true components."""
    found = ngsi.discover(draw(name, seed, noise))
    if str(found.structure) in SUITE[name].answers:
        return True, True
    with open_trials(found._record.prepared.values, None, 0) as trials:
        trials.run([pick := Trial(found.structure)], drops=False)
        truths = (from_the_truth(trials, name, seed, together) for together in (False, True))
        return False, any(truth.usable and trials.ranking.pick([pick, truth]) is truth for truth in truths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=float, nargs="+", default=[3, 10])
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.count)
    row("Model", *(f"Noise {noise:g}: search, from the truth" for noise in options.noise))
    totals = 0
    for name in SUITE:
        counts = np.array([[outcome(name, seed, noise) for seed in seeds] for noise in options.noise]).sum(1)
        totals = totals + counts
        row(name, *(f"{own}, {best}" for own, best in counts))
    row("All", *(f"{own}, {best}" for own, best in totals))


if __name__ == "__main__":
    main()
