"""A rule with a prior of its own, defined with public names alone: rows that lie on a ring."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest
from joblib import delayed
from scipy.cluster.hierarchy import fcluster, ward

import ngsi
from ngsi.extend import Gaussians, GroupRule, Prior, register, unregister
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.guide.guider import advise, load_guider
from ngsi.matrix.rules.registry import PRODUCTIONS
from ngsi.matrix.select.processes import end_processes, in_parallel

ANGLES = np.linspace(0, 2 * np.pi, 60, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


@dataclass(frozen=True)
class OnARing(Prior, saved_as="ring"):
    size: int = 2
    kind, discrete = "ring", True

    def gaussians(self, nearby=None):
        return Gaussians.points(CIRCLE @ np.eye(2, self.size), np.full(len(CIRCLE), 1 / len(CIRCLE)))

    def sizes(self, axis):
        return {}


class RingRule(GroupRule):
    name, symbol, noun, claims, has_size = "ring", "R", "coordinate", 1, False

    def blank(self, size):
        return OnARing(size)

    def find(self, growing, points, rank, residual, anchored=False):
        padded = np.pad(points - points.mean(axis=0), ((0, 0), (0, 1)))
        plane = np.linalg.svd(padded, full_matrices=False)[0][:, :2]
        return OnARing(), plane / (np.linalg.norm(plane, axis=1, keepdims=True) + 1e-12)

    def clause(self, trait, sizes, factored):
        return f"the {trait.line}s lie on a ring"


@pytest.fixture
def ring():
    register(rule := RingRule())
    yield rule
    unregister(rule)


def test_it_is_simulated_found_drawn_from_reported_saved_and_loaded(ring, saved_and_reported, tmp_path):
    values, planted = ngsi.simulate("RG+G", shape=(200, 16), size=2, noise=0.05, return_components=True)
    np.testing.assert_allclose(np.linalg.norm(planted["row_ring"], axis=1), 1)
    found = ngsi.discover(values, depth=1)
    assert str(found.structure) == "RG+G" and "rows lie on a ring" in str(found) and found.sizes == {}
    assert found.components["row_coordinates"].shape == (200, 2)

    # Gaussian factors would put two fifths of their draws within 0.7 of the centre.
    drawn = np.linalg.lstsq(planted["column_factors"], found.sample(500).T, rcond=None)[0]
    radii = np.linalg.norm(drawn, axis=0)
    assert (radii > 0.7 * np.median(radii)).all()

    page = saved_and_reported(found, values)
    assert "rows lie on a ring" in page and "Coordinate 1" in page
    found.export(tmp_path / "tables")
    assert (tmp_path / "tables" / "row_coordinates.csv").exists()

    unregister(ring)
    for name in ("result.ngsi", "model.ngsi"):
        with pytest.raises(ngsi.InputError, match=r"rule in .*R.*unknown here"):
            ngsi.load(tmp_path / name)
    register(ring)


def test_it_loses_where_the_rows_fill_the_plane(ring):
    found = ngsi.discover(ngsi.simulate("GG+G", shape=(200, 16), size=2, noise=0.05), depth=1)
    assert str(found.structure) == "GG+G" and "RG+G" in set(found.candidates.structure)


def test_weights_that_predate_it_still_advise_on_it(ring):
    advice = advise(load_guider("default"), G, {(): np.random.default_rng(0).normal(size=(30, 8))})[()]
    assert advice[ring.form] > 0 and advice.keys() == {*PRODUCTIONS, G}


@dataclass(frozen=True)
class EvenTeams(Prior, saved_as="even teams"):
    size: int
    kind, discrete = "teams", True

    def gaussians(self, nearby=None):
        corners = np.eye(self.size)
        return Gaussians.points(corners, np.full(self.size, 1 / self.size), memberships=corners)


class TeamRule(GroupRule):
    name, symbol, noun, part, claims, least_size = "teams", "E", "team", "memberships", 1, 2

    def blank(self, size):
        return EvenTeams(size)

    def find(self, growing, points, rank, residual, anchored=False):
        size = growing.size_of(self) or rank + 1
        return EvenTeams(size), np.eye(size)[fcluster(ward(points), size, "maxclust") - 1]


def test_codes_that_are_memberships_give_the_clusters_of_the_result_and_its_model():
    register(TeamRule())
    try:
        values, planted = ngsi.simulate("EG+G", shape=(90, 14), size=3, noise=0.1, return_components=True)
        found = ngsi.discover(values, depth=1)
        assert str(found.structure) == "EG+G" and found.sizes == {"row_teams": 3}
        assert len(set(zip(found.row_clusters, planted["row_teams"], strict=True))) == 3
        np.testing.assert_array_equal(found.model.clusters(values), found.row_clusters)
    finally:
        unregister(TeamRule())


@pytest.mark.bench
def test_a_worker_has_it_for_as_long_as_it_is_registered(ring, monkeypatch):
    def in_a_worker():
        calls = [delayed(ngsi.simulate)("RG+G", shape=(9, 4))]
        with in_parallel(calls, pytest.fail, 2, pytest.fail) as answers:
            return next(answers)[1]

    # As with a notebook's classes, no worker can import these, so they travel whole.
    monkeypatch.delitem(sys.modules, __name__)
    try:
        np.testing.assert_array_equal(in_a_worker(), ngsi.simulate("RG+G", shape=(9, 4)))
        unregister(ring)
        with pytest.raises(ngsi.InputError, match="Cannot read the structure"):
            in_a_worker()
        register(ring)
    finally:
        end_processes()


@pytest.mark.parametrize(
    ("name", "symbol", "cause"),
    [
        ("ring", "Q", "already registered"),
        ("other", "M", "already registered"),
        ("other", "q", "one capital"),
    ],
)
def test_a_name_or_a_letter_that_cannot_be_used_is_refused(ring, name, symbol, cause):
    rule = RingRule()
    rule.name, rule.symbol = name, symbol
    with pytest.raises(ValueError, match=cause):
        register(rule)
