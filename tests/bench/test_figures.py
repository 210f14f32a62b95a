"""A seeded cross-section of the benchmarks, held to the figures in benchmarks/recorded.json.

On one machine every figure repeats exactly. The tolerances are for another processor's rounding, and for
changes that draw the engine's random numbers in another order.
"""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks import everyday, everyday_shapes, everyday_time, imputation, labelled, right_answers, suite
from benchmarks.record import Figure

pytestmark = [pytest.mark.bench, pytest.mark.filterwarnings("ignore::UserWarning")]

FIRST_SEED = 7000
"""That of docs/results.md, which neither training nor tuning used."""

CLOSE_CALLS = 2
"""Draws that may fall the other way. Each kind in a figure has more draws, so the loss of one kind shows."""


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def right(name, outcomes):
    """``outcomes`` has a label for each draw, and whether it got its planted answer."""
    outcomes = list(outcomes)
    wrong = [label for label, is_right in outcomes if not is_right]
    remark = f"Wrong: {'; '.join(wrong[:4])}{'; ...' * (len(wrong) > 4)}" if wrong else ""
    return Figure(
        f"{name}, right of {len(outcomes)}", len(outcomes) - len(wrong), "higher", CLOSE_CALLS, remark
    )


@pytest.mark.parametrize("noise", [0.1, 1, 3, 10])
def test_suite(compare, noise):
    compare(right(f"suite at noise {noise:g}", right_answers.of_suite(suite.SUITE, seeds(3), noise)))


def test_other_shapes_and_structures(compare):
    compare(right("other shapes and structures", right_answers.of_other_cases(seeds(1))))


def test_noise(compare):
    compare(right("pure noise", right_answers.of_noise(seeds(4))))


def test_ranks(compare):
    compare(right("ranks", right_answers.of_ranks(seeds(40))))


EVERYDAY = {
    "types": (everyday.PARTS["types"], 3),
    "independent": (everyday.PARTS["independent"], 30),
    "shapes": (everyday_shapes.KINDS, 4),
    "time": (everyday_time.KINDS, 4),
}


@pytest.mark.parametrize("part", EVERYDAY)
def test_everyday(compare, part):
    kinds, count = EVERYDAY[part]
    compare(right(f"everyday {part}", right_answers.of_everyday(kinds, seeds(count))))


def test_real_groups(compare, shared_data):
    scores = []
    for frame, truth in labelled.tables("groups", shared_data).values():
        found = ngsi.discover(frame, seed=FIRST_SEED)
        scores.append([adjusted_rand_score(truth, found.clusters(k=k)) for k in (None, len(set(truth)))])
    own, told = np.mean(scores, axis=0).tolist()
    # One table of ten that gains or loses a cluster moves its own index by about 0.2.
    compare(
        Figure(f"groups in {len(scores)} real tables, mean ARI", own, "higher", 0.02),
        Figure(f"groups in {len(scores)} real tables, told the count", told, "higher", 0.02),
    )


def fills(name, tables):
    """On the first 300 rows of each table of up to 60 columns, as docs/results.md has it."""
    truths = [imputation.usable(read()[:300]) for read in tables]
    found = [imputation.ours(truth, FIRST_SEED) for truth in truths if truth.shape[1] <= 60]
    errors, coverages = [own.error for own in found], [own.coverage for own in found]
    name = f"fills in {len(found)} {name}"
    # Another pick moves a table's error by a few hundredths of itself, and its coverage by a few points.
    return (
        Figure(f"{name}, mean log RMSE", float(np.log(errors).mean()), "lower", 0.02),
        Figure(f"{name}, coverage's distance from 90%", abs(float(np.mean(coverages)) - 0.9), "lower", 0.015),
    )


def test_fills_of_scikit_learns_tables(compare):
    compare(*fills("tables of scikit-learn", imputation.tables(None).values()))


def test_real_fills(compare, shared_data):
    bundled = imputation.tables(None)
    compare(
        *fills(
            "real tables",
            [read for name, read in imputation.tables(shared_data).items() if name not in bundled],
        )
    )
