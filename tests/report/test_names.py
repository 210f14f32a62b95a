import pytest

from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.moves import moves
from ngsi.matrix.rules.names import describe, name
from ngsi.matrix.rules.registry import parse


@pytest.mark.parametrize(
    ("forms", "expected"),
    [
        ("G", "no structure"),
        ("s(G)", "heavy tails only"),
        ("GG+G", "low rank"),
        ("MG+G", "clustering"),
        ("GM'+G", "column clustering"),
        ("BG+G", "binary features"),
        ("M(GM'+G)+G (MG+G)M'+G", "co-clustering"),
        ("B(GB'+G)+G (BG+G)B'+G", "binary matrix factorisation"),
        ("(MG+G)(GM'+G)+G", "BCTF"),
        ("s(G)G+G", "sparse coding"),
        ("s(GG+G)G+G", "dependent GSM"),
        ("CG+G", "random walk"),
        ("(CG+G)G+G C(GG+G)+G", "linear dynamical system"),
        ("G(GC'+G)+G (GG+G)C'+G", "linear dynamical system across columns"),
        ("M(GB'+G)+G", "row clusters + column features"),
        ("(CG+G)M'+G", "row chain + column clusters"),
    ],
)
def test_equivalent_forms_share_a_name(forms, expected):
    assert {name(parse(form)) for form in forms.split()} == {expected}


@pytest.mark.parametrize(
    ("text", "sizes", "words"),
    [
        (
            "(CG+G)G+G",
            {"rank": 11},
            "a linear dynamical system: 11 hidden signals drift down the rows",
        ),
        ("(CG+G)G+G", {"rank": 1}, "1 hidden signal drifts down the rows"),
        ("C(GG+G)+G", {"rank": 3}, "down the rows, beside each column's own drift"),
        ("GC'+G", {}, "drift across the columns"),
        ("MG+G", {}, "the rows fall into several clusters"),
        (
            "(MG+G)M'+G",
            {"row_clusters": 2, "column_clusters": 7},
            "the rows fall into 2 clusters, and the columns fall into 7 clusters",
        ),
        ("Gs(G)+G", {"rank": 4}, "each column draws strongly on only a few of 4 hidden patterns"),
        ("s(MG+G)", {}, "groups of rows vary most in the same places"),
    ],
)
def test_the_meaning_has_the_sizes_and_the_right_axis(text, sizes, words):
    assert words in describe(parse(text), sizes)


def test_every_structure_three_moves_from_noise_has_a_name_and_a_meaning():
    structures = {G}
    for _ in range(3):
        structures |= {move.result for structure in structures for move in moves(structure)}
    assert len(structures) > 500
    for structure in structures:
        headline, meaning = describe(structure, {"rank": 3}).split(": ", 1)
        assert name(structure) and headline and meaning
        assert ("cluster" in meaning or "groups" in meaning) == ("M" in str(structure))
        assert ("on/off" in meaning) == ("B" in str(structure))
