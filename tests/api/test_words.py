"""Which words are gaps, which are one value, and which have an order."""

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.io.words.gaps import gap_words
from ngsi.io.words.numbered import in_numbered_order
from ngsi.io.words.spelling import levels_of, places_in

RNG = np.random.default_rng(0)
LATENT = RNG.normal(size=(90, 1)) + 0.4 * RNG.normal(size=(90, 4))
NUMBERS = pd.DataFrame(LATENT[:, :3], columns=list("abc"))
SCALE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def fitted(words, **options):
    frame = NUMBERS.assign(word=np.take(words, LATENT[:, 3].argsort().argsort() * len(words) // 90))
    return frame, ngsi.fit(frame, "G", categories="word", **options)


@pytest.mark.parametrize(
    "words",
    ["Na K Ca", "NA EU APAC", "NA EMEA LATAM", "None Mild Severe", "Nan Ann Joseph", "null silent missense"],
)
def test_a_word_among_its_like_is_a_value(words):
    assert gap_words(words.split(), []) == []
    assert gap_words(words.split(), [words.split()[0].lower()]) == words.split()[:1]


@pytest.mark.parametrize(
    "words",
    [
        *("NA yes no", "NA setosa virginica", "NA YES NO", "NA M F", "NA LOW HIGH", "NA I II III"),
        *("Na Yes No", "nan red green", "NULL EU US", "null Red Green", "N/A EU APAC", "? a b", "NA"),
    ],
)
def test_a_word_among_others_is_a_gap(words):
    assert gap_words(words.split(), []) == words.split()[:1]


def test_a_value_is_never_overwritten_and_a_gap_is_named_and_counted():
    frame, found = fitted(["Na", "K", "Ca"])
    pd.testing.assert_frame_equal(found.impute(), frame)
    assert found.to_dict()["missing"] == 0
    frame, found = fitted(["no", "NA", "yes"])
    assert set(found.impute()["word"]) == {"yes", "no"} and found.to_dict()["missing"] == 30
    assert "30 cells missing" in found.notes[0] and "Took 'NA' in 'word' as missing: 30 cells." in found.notes


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"AA": 9, "Aa": 9, "aa": 9}, ["AA", "Aa", "aa"]),
        ({"AA": 97, "Aa": 2, "aa": 1}, ["AA", "Aa", "aa"]),
        ({"AABB": 9, "aabb": 9, "AaBb": 1, "none": 9}, ["AABB", "AaBb", "aabb", "none"]),
        ({"mM": 9, "MM": 9, "cm": 9}, ["MM", "cm", "mM"]),
        ({"Yes": 9, "yes": 9, "NO": 9, "no": 9}, ["no", "yes"]),
        ({"M": 9, "m": 9, "F": 9, "f": 9}, ["f", "m"]),
        ({"New York": 9, "new york": 9, "PARIS": 9, "Paris": 9}, ["new york", "paris"]),
        ({"UK": 50, "uk": 1, "US": 50}, ["uk", "us"]),
    ],
)
def test_case_is_folded_only_where_it_is_a_slip(counts, levels):
    column = pd.Series(np.repeat(list(counts), list(counts.values())))
    assert levels_of(column) == levels
    assert set(places_in(levels, column)) == set(range(len(levels)))


def test_levels_that_were_saved_in_lower_case_still_match():
    assert places_in(["aa", "b"], pd.Series(["AA", "Aa", "B", None, "c"])).tolist() == [0, 0, 1, -1, -1]


def test_a_point_of_the_scale_is_no_refusal():
    _, found = fitted(["1 not sure", "2 fairly sure", "3 sure", "4 very sure"])
    assert found.types["word"] == "ordinal" and not any("out of the fit" in note for note in found.notes)


def test_genotypes_are_modelled_and_drawn_as_three():
    _, found = fitted(["AA", "Aa", "aa"])
    assert found.types["word"] == "category" and set(found.sample(60)["word"]) == {"AA", "Aa", "aa"}


@pytest.mark.parametrize(
    "order",
    [
        "3 days; 2 weeks; 1 month; 6 months",
        "500 g; 1 kg; 2kg",
        "500; 10k; 1M",
        "1-2 days; 3-6 days; 1-2 weeks; 1 year or more",
        "1 poor; 2; 3 fair; 5 great",
        "1) 3 days; 2) 2 weeks; 3) 1 month",
        "0-9; 10-19; 20 to 99; 100+",
        "18-24 years; 25-64 years; 65 years and over",
        "1 child; 2 children; 3 children",
        "1st; 2nd; 3rd",
        "3 tsp; 2 tbsp; 1 cup",
        "1 sad; 2 flat; 10 glad",
        "-1 against; 0 neutral; 1 for",
    ],
)
def test_numbered_words_are_in_their_true_order(order):
    assert in_numbered_order(sorted(order.split("; "))) == order.split("; ")


@pytest.mark.parametrize(
    "words",
    [
        "1 kg; 2 weeks; 3 km",
        "1 per day; 2 per week; 3 per month",
        "1 crate; 2 boxes; 30 bottles",
        "7 days; 1 week; 2 days",
    ],
)
def test_amounts_that_cannot_be_compared_have_no_order(words):
    assert in_numbered_order(words.split("; ")) is None


@pytest.mark.parametrize(
    "words",
    [
        [*SCALE, "Prefer not to say"],
        ["Don’t know", *SCALE],
        ["1 bad", "2 so-so", "3 fine", "9 Not applicable"],
    ],
)
def test_a_refusal_is_off_the_scale_and_stays_as_it_was(words):
    frame, found = fitted(words)
    assert found.types["word"] == "ordinal" and found.to_dict()["missing"] == 0
    assert any("out of the fit" in note and "'word'" in note for note in found.notes)
    assert len(set(found.sample(200)["word"])) == len(words) - 1
    pd.testing.assert_frame_equal(found.impute(), frame)
    assert fitted(words, types={"word": "category"})[1].types["word"] == "category"
