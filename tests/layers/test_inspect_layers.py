"""The table and the page, on a network whose layers have a planted structure."""

import joblib
import pandas as pd
import pytest
import torch
from torch import nn

import ngsi
from ngsi.search import search

HOSTILE = "<script>$x$"


class Planted(nn.Module):
    """Noise, then noisy clusters with two dead units, then layers that cannot be inspected."""

    def __init__(self):
        super().__init__()
        self.noise = nn.Identity()
        self.add_module(HOSTILE, nn.Identity())
        self.dead = nn.ReLU()
        self.narrow = nn.Linear(32, 1)
        self.unused = nn.Linear(2, 2)
        self.register_buffer("centres", 2 * torch.randn(4, 30))

    def forward(self, noise, labels):
        clustered = nn.functional.pad(self.noise(noise) + self.centres[labels], (0, 2))
        self.dead(-clustered.abs())
        return self.narrow(getattr(self, HOSTILE)(clustered))


@pytest.fixture(scope="module")
def case():
    torch.manual_seed(0)
    # Sorted labels look like a chain to a search that heeds the order.
    return Planted(), (torch.randn(120, 30), torch.arange(120) // 30)


@pytest.fixture(scope="module")
def table(case):
    return ngsi.inspect_layers(*case, depth=1)


def test_planted_structures_are_found(table):
    assert isinstance(table, pd.DataFrame)
    assert table[["layer", "structure", "dead_units"]].to_numpy().tolist() == [
        ["noise", "G", 0],
        [HOSTILE, "MG+G", 2],
    ]
    row = table.iloc[1]
    assert (row["name"], row["row_clusters"]) == ("clustering", 4)
    assert row["gain"] > 3 * row["stderr"] > 0
    assert row["runner_up"] != "MG+G" and row["lead"] > 0


def test_full_results_are_reachable_and_hold_no_chain(table, case):
    result = table.results[HOSTILE]
    assert len(set(zip(result.row_clusters, case[1][1].tolist(), strict=True))) == 4
    assert not result.candidates["structure"].str.contains("C").any()


def test_skipped_layers_have_reasons(table):
    assert list(table.skipped) == ["dead", "narrow", "unused"]
    for layer, words in {"dead": "dead", "narrow": "Too few columns", "unused": "did not call"}.items():
        assert words in table.skipped[layer]


def test_parallel_gives_the_same_table(table, case):
    with joblib.parallel_config(backend="threading"):
        pd.testing.assert_frame_equal(ngsi.inspect_layers(*case, depth=1, n_jobs=2), table)


def test_the_report_shows_every_layer_as_text(table, tmp_path):
    table.report(tmp_path / "layers.html")
    page = (tmp_path / "layers.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;$x$" in page and "<script" not in page
    assert "MG+G" in page and "did not call" in page and "data:image/svg+xml" in page


def test_with_nothing_to_inspect_the_table_is_empty_and_the_report_says_why(tmp_path):
    table = ngsi.inspect_layers(nn.Linear(3, 3), torch.randn(2, 3))
    assert table.empty and "structure" in table
    table.report(tmp_path / "layers.html")
    assert "Too few rows" in (tmp_path / "layers.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("option", [{"max_rows": 0}, {"depth": 0}, {"guider": "nope"}, {"layers": []}])
def test_bad_options_are_named(option):
    with pytest.raises(ngsi.InputError, match=next(iter(option))):
        ngsi.inspect_layers(nn.ReLU(), torch.randn(9, 3), **option)


def test_ctrl_c_during_a_search_stops_the_inspection(case, monkeypatch):
    def interrupted(*args, **kwargs):
        search(*args, **kwargs)
        raise KeyboardInterrupt

    monkeypatch.setattr("ngsi.search.search", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ngsi.inspect_layers(*case, depth=1)
