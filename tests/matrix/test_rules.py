"""What every rule must honour."""

import numpy as np
import pytest

import ngsi
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules import registry
from ngsi.matrix.rules.moves import moves
from ngsi.report.components import SECTIONS


def check_end_to_end(result, folder):
    result.report(folder / "page.html")
    assert str(result).splitlines()[0] in (folder / "page.html").read_text()
    result.save(folder / "saved.ngsi")
    loaded = ngsi.load(folder / "saved.ngsi")
    assert loaded.to_dict() == result.to_dict() and loaded.components.keys() == result.components.keys()
    np.testing.assert_array_equal(loaded.reconstruct(), result.reconstruct())


@pytest.mark.bench_but("brief-GC'+G", "brief-BG+G", "brief-CG+G")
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


@pytest.mark.bench
@pytest.mark.parametrize("form", registry.PRODUCTIONS, ids=str)
def test_every_production_wins_an_exhaustive_search_of_its_own_data(form):
    result = ngsi.discover(ngsi.simulate(form, shape=(90, 60), size=3, noise=0.3), depth=1, guider=None)
    assert result.structure == form
    assert result.sizes == dict.fromkeys(registry.size_names(form), 3)
