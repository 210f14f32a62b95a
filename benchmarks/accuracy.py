"""How often the search is right on the paper's ten models: ``python -m benchmarks.accuracy``"""

import argparse
import warnings
from collections import Counter

import ngsi
from benchmarks.printing import print_table, row
from benchmarks.suite import SUITE, draw


def found(values, **options):
    return str(ngsi.discover(values, **options).structure)


def suite(options):
    seeds, right = range(options.first_seed, options.first_seed + options.count), {}
    for name, model in SUITE.items():
        for noise in options.noise:
            answers = (found(draw(name, seed, noise), guider=options.guider) for seed in seeds)
            wrong = Counter(answer for answer in answers if answer not in model.answers)
            right.setdefault(name, []).append(len(seeds) - wrong.total())
            row(name, f"noise {noise:g}", f"{right[name][-1]}/{len(seeds)}", dict(wrong))
    right["All"] = [sum(own) for own in zip(*right.values(), strict=True)]
    print_table(
        ["Model", *(f"Noise {noise:g}" for noise in options.noise)],
        ([name, *counts] for name, counts in right.items()),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=10, help="seeds for each model")
    parser.add_argument("--noise", type=float, nargs="+", default=[1.0])
    parser.add_argument("--guider", default="default", type=lambda text: None if text == "none" else text)
    warnings.simplefilter("ignore", UserWarning)
    suite(parser.parse_args())
