"""The HTML report, on fits that are known to be right."""

import base64
import re
import tracemalloc
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ngsi.matrix.prepare import steps as preparation
from ngsi.record.checks import checks
from ngsi.report import components, variance
from ngsi.report.heatmaps import HeatMaps
from ngsi.report.page import report_html
from ngsi.report.view import View

# An old matplotlib calls names that a new pyparsing has deprecated.
pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def figure_text(self):
        figures = (base64.b64decode(link.split(",")[1]) for link in self.links if "svg" in link[:20])
        return {text for figure in figures for text in ElementTree.fromstring(figure).itertext()}


def test_the_page_is_whole_and_self_contained_and_labels_stay_text(planted, candidate, tmp_path):
    labels = ["<script>", r"$\bad{$", "dose [mg]", "{{ 7*7 }}", "体重", 'a"&\x00b']

    def label(data):
        return pd.DataFrame(data, [f"<b>{row}</b>" for row in range(40)], labels)

    rivals = [candidate("G", lead=30.0), candidate("MG+G", "G"), candidate("GG+G", "G", lead=9.0)]
    result = planted("MG+G", shape=(40, 6), change=label, candidates=rivals, answers=[("MG+G", {}, 0.995)])
    with matplotlib.rc_context({"text.usetex": True}):
        result.report(tmp_path / "report.html")
        assert matplotlib.rcParams["text.usetex"]
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    page = Page(html)
    assert re.findall(r'<h2 id="(\w+)"', html) == [
        *("matrix", "components", "odd", "ranking", "variance", "check", "search", "notes", "repeat")
    ]
    for words in (
        "The rows fall into",
        "Strong evidence",
        "50.0%",
        "+2.50",
        "Read 40 rows",
        "ngsi.discover(",
    ):
        assert words in page.text
    assert all(link.startswith(("data:", "#")) for link in page.links) and "://" not in html
    assert not page.tags & {"script", "b"}
    assert all(f"<b>{row}</b>" in page.text for row in range(40))
    assert all(label in page.text and label in page.figure_text for label in labels[:-1])


@pytest.mark.bench_but("brief-s(G)-shape1-titles1", "brief-GC'+G-shape2-titles2")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize(
    ("text", "shape", "titles"),
    [
        ("G", (4, 2), []),
        ("s(G)", (40, 12), ["Magnitudes"]),
        ("GC'+G", (12, 2500), ["Trajectories across the columns"]),
        ("s(G)G+G", (40, 35), ["Factors"]),
        ("(CG+G)G+G", (40, 12), ["Time", "Trajectories down the rows", "Factors"]),
        ("HG+G", (80, 12), ["Time", "Regimes of rows"]),
        ("(BG+G)M'+G", (40, 12), ["Binary features of rows", "Clusters of columns"]),
    ],
)
def test_each_component_gets_its_section(planted, text, shape, titles):
    html = report_html(planted(text, shape=shape)._record)
    assert re.findall("<h3>(.*)</h3>", html) == titles
    assert not re.search(r"\b(nan|inf|None)\b", Page(html).text)


def test_cards_name_the_true_members_when_rows_are_set_aside_or_copied(planted):
    truth = planted("MG+G").row_clusters.copy()
    twin = int(np.flatnonzero(truth == truth[0])[-1])

    def damage(data):
        data[twin], data[:, 3] = data[0], 7.0
        data[1] = np.nan
        return pd.DataFrame(data, [f"r{row}" for row in range(40)])

    (section,) = components.sections(View(planted("MG+G", change=damage)._record))
    assert len(section.cards) == 3
    for cluster, card in enumerate(section.cards):
        expected = {f"r{row}" for row in np.flatnonzero(truth == cluster) if row != 1}
        assert {*card.lists["Members"], *card.folded} == expected
        assert card.bars and {bar.label for bar in card.bars} <= {
            f"column {at}" for at in range(12) if at != 3
        }


def test_the_heat_map_groups_clusters_and_keeps_the_order_of_a_chain(planted):
    result = planted("(CG+G)M'+G")
    maps = HeatMaps(View(result._record))
    assert maps.rows.lines.tolist() == list(range(40))
    assert result.column_clusters[maps.columns.lines].tolist() == sorted(result.column_clusters)


def test_variance_explained_is_that_of_the_reconstruction(planted):
    result = planted("GG+G", shape=(300, 20))
    data = result.impute()
    expected = 1 - np.mean((data - result.reconstruct()) ** 2) / data.var(axis=0).mean()
    view = View(result._record)
    assert variance.explained(view) == pytest.approx(expected)
    assert variance.component_shares(view).sum() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("text", "extra", "concern"),
    [
        ("GG+G", lambda rng: 0, ""),
        ("s(G)", lambda rng: 0, ""),
        ("GG+G", lambda rng: 3 * (rng.random((200, 40)) < 0.03), "heavier tails"),
        ("GG+G", lambda rng: 0.3 * np.outer(rng.normal(size=200), rng.normal(size=40)), "move together"),
        ("GG+G", lambda rng: 0.5 * rng.normal(size=(20, 40)).repeat(10, axis=0), "Neighbouring rows"),
    ],
)
def test_the_model_check_passes_a_true_model_and_names_what_a_false_one_misses(planted, text, extra, concern):
    result = planted(text, shape=(200, 40), change=lambda data: data + extra(np.random.default_rng(5)))
    concerns = "".join(check.concern for check in checks(result._record))
    assert concern in concerns and bool(concerns) == bool(concern)


def test_the_model_check_notices_ratings(planted):
    result = planted("GG+G", shape=(200, 40), change=lambda data: data.round().clip(-3, 3))
    assert "only a few values" in checks(result._record)[-1].concern


@pytest.mark.bench
def test_a_long_table_gives_a_small_page(planted):
    html = report_html(planted("(MG+G)G+G", shape=(100_000, 6))._record)
    assert len(html) < 600_000
    assert "a sample of 200 of 100,000" in html


def test_a_sparse_matrix_is_only_sampled(planted, monkeypatch):
    monkeypatch.setattr(preparation, "DENSIFY_CELLS", 0)
    monkeypatch.setattr("ngsi.record.sample.SAMPLE_CELLS", 30_000)
    result = planted("GG+G", shape=(5_000, 300), change=lambda data: sparse.csr_array(data * (data > 1)))
    assert sparse.issparse(result._record.prepared.values)
    tracemalloc.start()
    view = View(result._record)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert view.is_sampled and peak < 8 * 5_000 * 300 / 2
    cells = np.ix_(view.sample.rows, view.sample.columns)
    expected = result._record.prepared.values.toarray()[cells]
    np.testing.assert_allclose(view.sample.data, expected - expected.mean(axis=0), atol=1e-12)
