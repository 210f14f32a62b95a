"""How often the search is right: on the suite, away from it, and on noise."""

import argparse
import warnings
from collections import Counter

import numpy as np

import ngsi
from benchmarks.planted import CASES
from benchmarks.suite import SUITE, draw


def found(values, **options):
    return str(ngsi.discover(values, **options).structure)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def suite(options):
    row("Model", *(f"Noise {noise:g}" for noise in options.noise), "Wrong answers at the first level")
    for name, model in SUITE.items():
        answers = [
            [found(draw(name, seed, noise), guider=options.guider) for seed in options.seeds]
            for noise in options.noise
        ]
        right = (f"{sum(a in model.answers for a in own)}/{len(own)}" for own in answers)
        row(name, *right, dict(Counter(a for a in answers[0] if a not in model.answers)))


def planted(options):
    right = 0
    for case in CASES:
        wrong = [a for a in (found(case.draw(seed)) for seed in options.seeds) if a not in case.answers]
        right += len(options.seeds) - len(wrong)
        if wrong:
            row(case, *wrong)
    row("Right", f"{right}/{len(CASES) * len(options.seeds)}")


NOISES = {
    "Gaussian": ({"G"}, lambda rng, shape: rng.standard_normal(shape)),
    "Student t": ({"G", "s(G)"}, lambda rng, shape: rng.standard_t(rng.uniform(1, 5), shape)),
    "Laplace": ({"G", "s(G)"}, lambda rng, shape: rng.laplace(size=shape)),
}


def answers_to_noise(name, seeds):
    """For each matrix of this noise: its shape, the pick, and whether that is right."""
    (answers, sampler), rng = NOISES[name], np.random.default_rng(seeds[0])
    for _ in range(10 * len(seeds) if name == "Gaussian" else 3 * len(seeds)):
        shape = tuple(
            np.exp(rng.uniform(np.log(4), np.log(rng.permutation([300, 2000])))).astype(int).tolist()
        )
        answer = found(sampler(rng, shape))
        yield shape, answer, answer in answers


def noise(options):
    for name in NOISES:
        drawn = list(answers_to_noise(name, options.seeds))
        wrong = [(shape, answer) for shape, answer, is_right in drawn if not is_right]
        row(name, f"{len(drawn) - len(wrong)}/{len(drawn)}", wrong)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["suite", "planted", "noise"])
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=10, help="seeds for each case")
    parser.add_argument("--noise", type=float, nargs="+", default=[1.0])
    parser.add_argument("--guider", default="default", type=lambda text: None if text == "none" else text)
    arguments = parser.parse_args()
    arguments.seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    warnings.simplefilter("ignore", UserWarning)
    {"suite": suite, "planted": planted, "noise": noise}[arguments.part](arguments)
