from dataclasses import astuple

import pytest

from ngsi import InputError
from ngsi.search import Domain, search


class Towards(Domain):
    """Walk the integers towards a target. Negative numbers are failures."""

    def __init__(self, target, strides=(-1, 1, 5)):
        self.target, self.strides, self.batches = target, strides, []

    def moves(self, state):
        return self.strides

    def key(self, state, move):
        return state + move

    def apply(self, pairs):
        self.batches.append(list(pairs))
        return [state + move if state + move >= 0 else None for state, move in pairs]

    def distance(self, state):
        return abs(state - self.target)

    def select(self, beam, steps):
        return sorted((step.state for step in steps if step.state is not None), key=self.distance)

    def improved(self, beam, steps):
        return any(self.distance(state) < self.distance(beam[0]) for state in self.select(beam, steps))


def fixed(*probabilities):
    return lambda states, moves: [probabilities] * len(states)


def test_exhaustive_search_applies_a_level_in_one_batch_and_records_failures():
    domain = Towards(11)
    trace = search(domain, [0], width=1)
    assert (trace.beam, trace.complete) == ([11], True)
    assert domain.batches[0] == [(0, -1), (0, 1), (0, 5)]
    assert [astuple(step) for step in trace.steps[:2]] == [(0, -1, None, 1, None), (0, 1, None, 1, 1)]


def test_a_guider_saves_moves_and_a_wrong_pick_widens_the_search():
    trace = search(Towards(11), [0], guider=fixed(0.1, 0.2, 0.7), width=1, max_levels=3)
    assert trace.beam == [11]
    assert [(step.level, step.state, step.probability) for step in trace.steps] == [
        (1, 5, 0.7),
        (2, 10, 0.7),
        (3, 15, 0.7),
        (3, 11, 0.2),
    ]


def test_no_result_is_tried_twice():
    results = [step.parent + step.move for step in search(Towards(23), [0], width=4).steps]
    assert len(results) == len(set(results)) > 20


def test_a_beam_finds_what_greedy_search_misses():
    assert search(Towards(8, (4, 5)), [0], width=1).beam == [9]
    assert search(Towards(8, (4, 5)), [0], width=2).beam[0] == 8


def test_options_left_out_of_the_rounds_are_never_tried():
    class FirstOnly(Towards):
        def rounds(self, state, options):
            return [options[:1]]

    assert search(FirstOnly(11), [0], guider=fixed(0.1, 0.2, 0.7)).beam == [10]


def test_should_stop_keeps_the_work_done():
    domain = Towards(100)
    trace = search(domain, [0], width=1, should_stop=lambda: len(domain.batches) == 2)
    assert (trace.beam, trace.complete, len(trace.steps)) == ([10], False, 6)


def test_a_state_selected_again_takes_its_next_move():
    class Stay(Towards):
        def improved(self, beam, steps):
            return True

        def select(self, beam, steps):
            return beam if steps else []

    trace = search(Stay(0), [3], guider=fixed(0.2, 0.7, 0.1))
    assert [(step.level, step.move) for step in trace.steps] == [(1, 1), (2, -1), (3, 5)]
    assert trace.beam == []


def test_depth_meets_no_recursion_limit():
    assert search(Towards(3000, (1,)), [0]).beam == [3000]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 0}, "width must be"),
        ({"width": 1.5}, "width must be"),
        ({"max_levels": -1}, "max_levels must be"),
        ({"guider": fixed(0.5, 0.5)}, "guider gave 2 probabilities for 3 moves"),
        (
            {"guider": lambda states, moves: [0.2, 0.3, 0.5]},
            "guider gave 3 lists of probabilities for 1 state",
        ),
    ],
)
def test_bad_options_and_guiders_are_named(options, message):
    with pytest.raises(InputError, match=message):
        search(Towards(1), [0], **options)


def test_apply_must_answer_every_pair():
    class DropsFailures(Towards):
        def apply(self, pairs):
            return [state for state in super().apply(pairs) if state is not None]

    with pytest.raises(InputError, match="apply gave 2 results for 3 pairs"):
        search(DropsFailures(1), [0])
