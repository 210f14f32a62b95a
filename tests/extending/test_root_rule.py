"""A rule that stands alone, and names and draws what it finds: rows that lie on a grid along a line."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.extend import Gaussians, Prior, register, unregister
from ngsi.matrix.rules.moves import moves
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.rules.root import Exhibit, Highlight, Plot, RootRule

GRID = np.linspace(0, 1, 21)


def ends(positions):
    return np.column_stack([1 - positions, positions])


@dataclass(frozen=True)
class OnALine(Prior, saved_as="line"):
    kind, discrete, keeps_order = "line", True, True

    def gaussians(self, nearby=None):
        return Gaussians.points(ends(GRID), np.full(len(GRID), 1 / len(GRID)))

    def sizes(self, axis):
        return {}


class LineRule(RootRule):
    name, symbol, part, profiles_name, has_size = "line", "L", "positions", "column_lines", False

    def blank(self, size):
        return OnALine()

    def find(self, growing, points, rank, residual, anchored=False):
        return OnALine(), ends(points[:, 0].argsort().argsort() / (len(points) - 1))

    def coordinates(self, codes):
        return codes[:, 1:]

    def codes_at(self, coordinates, size):
        return ends(coordinates[:, 0])

    def headings(self, size):
        return ["place"]

    def landmarks(self, size):
        return pd.Index(GRID, name="place"), ends(GRID)

    def exhibit(self, shown):
        def draw(panels):
            panels[0].plot(shown.coordinates[:9, 0], shown.cells(np.arange(9), np.arange(1)), ".")
            panels[1].plot(GRID, shown.profiles[:, 0], color=shown.colour(0))

        card = Highlight("The far end", "", shown.effects[-1], {"First": shown.names("row", np.arange(2))})
        return Exhibit("Along the line", "", [Plot(draw, "A drawn line", "", (1, 2))], [card])


@pytest.fixture(autouse=True)
def _line():
    register(rule := LineRule())
    yield
    unregister(rule)


def test_it_names_its_components_in_the_inputs_units(saved_and_reported, tmp_path):
    values, planted = ngsi.simulate("LG+G", shape=(120, 10), size=2, noise=0.02, return_components=True)
    np.testing.assert_allclose(
        planted["column_lines"][np.rint(20 * planted["row_positions"][:, 0]).astype(int)], planted["signal"]
    )
    table = pd.DataFrame(50 + values * np.arange(1, 11), columns=list("abcdefghij"))
    found = ngsi.fit(table, "LG+G")
    places, lines = found.components["row_positions"], found.components["column_lines"]
    assert abs(np.corrcoef(places["place"], planted["row_positions"][:, 0])[0, 1]) > 0.98
    along = np.interp(places["place"], lines.index, lines["j"])
    np.testing.assert_allclose(along, found.reconstruct()["j"])
    pd.testing.assert_frame_equal(found.model.transform(table), places)

    page = saved_and_reported(found, table)
    assert "Along the line" in page and "A drawn line" in page and "The far end" in page
    found.export(tmp_path / "tables")
    assert {"row_positions", "column_lines"} <= {path.stem for path in (tmp_path / "tables").iterdir()}


def test_the_search_reaches_it_from_the_root_alone_and_goes_no_further():
    assert parse("LG+G") in {move.result for move in moves(parse("G"))}
    assert moves(parse("LG+G")) == []
    for text in ("GG+G", "MG+G", "s(G)"):
        assert not any("L" in str(move.result) for move in moves(parse(text)))


@pytest.mark.parametrize("text", ["GL'+G", "(LG+G)G+G", "L(GG+G)+G"])
def test_it_is_refused_anywhere_else(text):
    with pytest.raises(ngsi.InputError, match="stands alone"):
        parse(text)
