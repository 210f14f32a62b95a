import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ngsi import InputError
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.moves import is_redundant, moves
from ngsi.matrix.rules.registry import PRODUCTIONS, nesting_forms, ordered_axes, parse, root_rule
from ngsi.matrix.rules.simulation import Simulator

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def nesting(structure):
    """What its moves give, but for the rules that stand alone and so have no transpose."""
    return {move.result for move in moves(structure) if not root_rule(move.result)}


@st.composite
def structures(draw):
    structure = G
    for _ in range(draw(st.integers(0, 5))):
        structure = draw(st.sampled_from(sorted(nesting(structure), key=str)))
    return structure


@seeded
@given(structures())
def test_a_printed_structure_parses_back(structure):
    assert parse(str(structure)) == structure
    assert parse(" ".join(str(structure).lower()).replace("'", "^T")) == structure


@seeded
@given(structures())
def test_transposition_is_an_involution_that_commutes_with_moves(structure):
    assert structure == structure.T.T
    assert {result.T for result in nesting(structure)} == nesting(structure.T)
    for path, node in structure.walk():
        assert structure.T.at(structure.mirrored(path)) == node.T


@seeded
@given(structures())
def test_any_structure_simulates_repeatably(structure):
    first, second = (Simulator(np.random.default_rng(1), 3).draw(structure, (9, 7), 1.0) for _ in range(2))
    assert first.shape == (9, 7) and np.isfinite(first).all()
    assert np.array_equal(first, second)


def successors(text):
    return {str(move.result) for move in moves(parse(text))}


def test_every_rule_of_the_grammar_is_a_move():
    assert successors("G") == {str(rule) for rule in PRODUCTIONS} and len(nesting_forms()) == 10
    assert {"(MG+G)G+G", "BG+G", "M(GM'+G)+G"} <= successors("MG+G")
    assert {"G(GB'+G)+G", "GM'+G"} <= successors("GB'+G")
    assert "M(GM'+G)+G" in successors("(MG+G)(GM'+G)+G")
    assert "MM'+G" not in successors("M(GM'+G)+G")


@pytest.mark.parametrize(
    ("text", "axes"),
    [("CG+G", {"row"}), ("G(GC'+G)+G", {"column"}), ("M(CG+G)+G", {"hidden"}), ("s(CG+G)G+G", {"row"})],
)
def test_ordered_axes(text, axes):
    assert ordered_axes(parse(text)) == axes


def test_only_gaussians_in_disguise_are_redundant():
    assert is_redundant(parse("(GG+G)G+G")) and is_redundant(parse("G(MG+G)+G"))
    assert not any(is_redundant(parse(text)) for text in ("M(GG+G)+G", "(MG+G)G+G", "s(GG+G)G+G"))


@pytest.mark.parametrize("text", ["", "M", "MG", "GM+G", "MM'+G", "s(G", "GG+G+G", "XG+G", "s(" * 99])
def test_a_malformed_structure_is_refused(text):
    with pytest.raises(InputError, match="Cannot read the structure"):
        parse(text)
