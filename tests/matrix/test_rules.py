"""What every rule must honour, and a rule from outside the package that works like the others."""

from dataclasses import dataclass

import numpy as np
import pytest

import ngsi
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.algebra.sources import sphere
from ngsi.matrix.grammar.structure import G, Leaf, Product
from ngsi.matrix.guide.guider import advise, load_guider
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.rules import registry
from ngsi.matrix.rules.base import GroupRule
from ngsi.matrix.rules.moves import moves
from ngsi.report.components import SECTIONS

ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


@dataclass(frozen=True)
class OnARing(Prior, saved_as="ring"):
    size: int = 2
    kind, discrete = "ring", True

    @property
    def points(self):
        return CIRCLE @ np.eye(2, self.size)

    def gaussians(self, nearby=None):
        return Gaussians.points(self.points, np.full(len(CIRCLE), 1 / len(CIRCLE)))


class RingRule(GroupRule):
    name, form, claims, figure, noun = "ring", Product(Leaf("R"), G), 1, "factors", "coordinate"

    def draw_codes(self, drawing, rows, size):
        return drawing.rng.choice(OnARing(size).points, rows)

    def find(self, growing, points, rank, residual, anchored=False):
        plane = sphere(np.column_stack([points, 1e-6 * growing.rng.normal(size=len(points))]), 2)
        return OnARing(), plane / np.linalg.norm(plane, axis=1, keepdims=True)

    def blank(self, size):
        return OnARing(size)

    def clause(self, trait, sizes, factored):
        return f"the {trait.line}s lie on a ring"


@pytest.fixture
def with_ring():
    rule = RingRule()
    registry.register(rule)
    yield
    del registry.RULES[rule.name], registry.PRODUCTIONS[rule.form], registry.PRODUCTIONS[rule.form.T]


def check_end_to_end(result, folder):
    result.report(folder / "page.html")
    assert str(result).splitlines()[0] in (folder / "page.html").read_text()
    result.save(folder / "saved.ngsi")
    loaded = ngsi.load(folder / "saved.ngsi")
    assert loaded.to_dict() == result.to_dict() and loaded.components.keys() == result.components.keys()
    np.testing.assert_array_equal(loaded.reconstruct(), result.reconstruct())


@pytest.mark.usefixtures("shortcuts")
def test_a_rule_from_outside_is_simulated_discovered_reported_saved_and_loaded(with_ring, tmp_path):
    values = ngsi.simulate("RG+G", shape=(300, 30), size=2, noise=0.3)
    result = ngsi.discover(values)
    assert str(result.structure) == "RG+G" and "lie on a ring" in str(result)
    assert result.components["row_coordinates"].shape == (300, 2)
    check_end_to_end(result, tmp_path)


def test_weights_that_predate_a_rule_still_advise_on_it(with_ring):
    advice = advise(load_guider("default"), G, {(): np.random.default_rng(0).normal(size=(30, 8))})[()]
    assert advice[registry.parse("RG+G")] > 0 and advice.keys() == {*registry.PRODUCTIONS, G}


def test_a_name_or_form_cannot_be_registered_twice(with_ring):
    with pytest.raises(ValueError, match="already registered"):
        registry.register(RingRule())


@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("form", registry.PRODUCTIONS, ids=str)
def test_every_production_keeps_the_contract(form, tmp_path):
    rule = registry.PRODUCTIONS[form]
    assert registry.parse(str(form)) == form and registry.rule_at(form) is rule and rule.figure in SECTIONS
    assert form in {move.result for move in moves(G)}
    result = ngsi.fit(ngsi.simulate(form, shape=(90, 60), size=3, noise=0.3), form)
    assert result.sizes == dict.fromkeys(registry.size_names(form), 3)
    check_end_to_end(result, tmp_path)

    noise = np.random.default_rng(0).normal(size=(90, 60))
    scores = ngsi.fit(noise, form).candidates.set_index("structure")
    assert scores.gain[str(form)] < 3 * scores.stderr[str(form)]


@pytest.mark.bench_but("BG+G", "HG+G")
@pytest.mark.parametrize("form", registry.PRODUCTIONS, ids=str)
def test_every_production_wins_an_exhaustive_search_of_its_own_data(form):
    result = ngsi.discover(ngsi.simulate(form, shape=(90, 60), size=3, noise=0.3), depth=1, guider=None)
    assert result.structure == form
    assert result.sizes == dict.fromkeys(registry.size_names(form), 3)
