"""How often a search finds what was planted: ``python -m benchmarks.right_answers everyday|further``

Each set is a function from seeds to its cases: a name, and whether the answer was right.
"""

import argparse
import warnings
from functools import partial

import numpy as np

import ngsi
from benchmarks import everyday, everyday_shapes, many_groups, ranks, suite
from benchmarks.accuracy import found
from benchmarks.planted import CASES
from benchmarks.printing import out_of, print_table, row

NOISES = {
    "Gaussian": ({"G"}, lambda rng, shape: rng.standard_normal(shape)),
    "Student t": ({"G", "s(G)"}, lambda rng, shape: rng.standard_t(rng.uniform(1, 5), shape)),
    "Laplace": ({"G", "s(G)"}, lambda rng, shape: rng.laplace(size=shape)),
}


def of_everyday(kinds, seeds):
    for kind in kinds:
        for seed in seeds:
            planted = everyday.draw(kind, seed)
            yield f"{kind.__name__} {seed}", planted.is_answered_by(ngsi.discover(planted.frame))


def of_ranks(seeds):
    for seed in seeds:
        case = ranks.draw(seed)
        yield str(seed), ranks.is_right(ngsi.discover(case.values), case)


def of_many_groups(kinds, seeds):
    for kind in kinds:
        for seed in seeds:
            values, labels = many_groups.draw(kind, seed)
            yield f"{kind.__name__} {seed}", many_groups.is_right(ngsi.discover(values), labels)


def of_suite(names, seeds, noise=1.0):
    for name in names:
        for seed in seeds:
            yield f"{name} {seed}", found(suite.draw(name, seed, noise)) in suite.SUITE[name].answers


def of_other_cases(seeds):
    return ((f"{case} {seed}", found(case.draw(seed)) in case.answers) for case in CASES for seed in seeds)


def of_noise(seeds):
    """For each seed, ten matrices of Gaussian noise and three of each other kind."""
    for name, (answers, sampler) in NOISES.items():
        rng = np.random.default_rng(seeds[0])
        for _ in range(len(seeds) * (10 if name == "Gaussian" else 3)):
            lengths = np.exp(rng.uniform(np.log(4), np.log(rng.permutation([300, 2000]))))
            shape = tuple(lengths.astype(int).tolist())
            yield f"{name} {shape}", found(sampler(rng, shape)) in answers


# Each set with its number of seeds.
PARTS = {
    "everyday": {
        "Types: items, ratings, concentrations, counts, words": (
            partial(of_everyday, everyday.PARTS["types"]),
            10,
        ),
        "Shapes: long, small, heavy-tailed and sorted clusters": (
            partial(of_everyday, everyday_shapes.KINDS),
            10,
        ),
        "Unrelated columns: of every type": (partial(of_everyday, everyday.PARTS["independent"]), 200),
    },
    "further": {
        "Factors in columns of unequal noise": (of_ranks, 200),
        "10 to 35 small clusters": (partial(of_many_groups, many_groups.KINDS[:2]), 20),
        "Curves and sheets, which must get no clusters": (partial(of_many_groups, many_groups.KINDS[2:]), 20),
        "The grammar's structures, 4 to 2,000 long": (of_other_cases, 2),
        "The dependent GSM": (partial(of_suite, ["dependent GSM"]), 100),
        "Noise, Gaussian or heavy-tailed": (of_noise, 10),
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, help="seeds for each kind; by default each set has its own")
    parser.add_argument("--only", default="", metavar="TEXT", help="the sets whose label holds this")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for label, (cases, count) in PARTS[options.part].items():
        if options.only in label:
            outcomes = list(cases(range(options.first_seed, options.first_seed + (options.count or count))))
            rows.append([label, out_of(is_right for _, is_right in outcomes)])
            row(*rows[-1], "; ".join(name for name, is_right in outcomes if not is_right))
    print_table(["Planted", "Right"], rows)


if __name__ == "__main__":
    main()
