"""The terminal summary and the notebook display."""

import math

import numpy as np
import pandas as pd

from ngsi.options import Options
from ngsi.report import evidence
from ngsi.report.page import python_call
from ngsi.report.text import printable
from ngsi.report.verdict import verdict
from ngsi.report.view import View


def test_the_verdict_claims_nothing_that_was_not_tested(planted):
    assert verdict(planted("MG+G", structure="MG+G")._record).level == "Not searched"
    assert verdict(planted("MG+G")._record).level == "Not graded"
    result = planted("MG+G")
    result.complete = False
    assert verdict(result._record).level == "Provisional"
    assert "Incomplete" in str(result) and "Incomplete" in result._repr_html_()


def test_a_search_cut_short_does_not_call_the_data_noise(planted, candidate):
    ahead = candidate("GG+G", "G", lead=-90.0, status="dropped after 1 of 4 folds")
    result = planted("G", candidates=[candidate("G"), ahead])
    result.complete = False
    summary = " ".join(str(result).split())
    assert "No structure yet" in summary and "not scored in full" in summary and "noise" not in summary


def test_the_table_is_ranked_and_marks_a_pick_that_ranks_low(planted, candidate):
    deeper = [f"{'s(' * depth}G{')' * depth}" for depth in range(2, 14)]
    candidates = [candidate(text, "G", score=-50.0 - rank) for rank, text in enumerate(deeper)]
    candidates += [candidate("G", score=-130.0), candidate("MG+G", "G", score=-100.0)]
    table = str(planted("MG+G", candidates=candidates[::-1])).split("\n\n")[1].splitlines()[2:]
    assert [line[1:].split()[1] for line in table] == [*deeper[:8], "MG+G", "G"]
    assert [line.split()[1:3] for line in table if line.startswith("*")] == [["13", "MG+G"]]


def test_a_failed_fit_is_listed_with_its_reason(planted, candidate):
    failed = candidate("BG+G", "G", score=math.nan, lead=math.nan, status="failed: singular matrix")
    summary = str(planted("G", candidates=[candidate("G"), failed]))
    assert "(2)  BG+G" in summary and "(2): failed: singular matrix" in summary
    assert "nan" not in summary


def test_notes_stay_plain_text(planted):
    result = planted("MG+G")
    result.notes.append("Set aside \x1b[2J[bold]dose [mg] <script>x</script>")
    assert "[bold]dose [mg] <script>" in str(result) and "\x1b" not in str(result)
    fragment = result._repr_html_()
    assert "&lt;script&gt;" in fragment and "<script" not in fragment
    assert "<html" not in fragment and "body {" not in fragment


def test_the_tree_puts_each_candidate_under_its_parent(candidate):
    fitted = [("G", None), ("GG+G", "G"), ("MG+G", "G"), ("s(G)G+G", "GG+G"), ("M(GM'+G)+G", "MG+G")]
    tree = evidence.search_tree([candidate(*pair) for pair in fitted])
    assert [f"{twig}{node.structure}" for twig, node in tree] == [
        "G",
        "├ GG+G",
        "│ └ s(G)G+G",
        "└ MG+G",
        "  └ M(GM'+G)+G",
    ]


def test_the_call_to_repeat_has_the_options_that_were_changed():
    assert python_call(Options(guider=None, log=True)) == "ngsi.discover(data, seed=0, guider=None, log=True)"
    given = Options(seed=2, structure="GM'+G", sizes={"column_clusters": 3})
    assert python_call(given) == """ngsi.fit(data, "GM'+G", seed=2, sizes={'column_clusters': 3})"""


def test_a_chain_with_a_short_memory_is_called_jagged(planted):
    result = planted("CG+G")
    for kept, is_jagged in ((0.45, True), (0.97, False)):
        result._record.summary.extras["row_persistence"] = np.array([kept])
        summary = " ".join(str(result).split())
        assert ("jagged: each step keeps only 45%" in summary) == is_jagged and "smooth" not in summary


def test_answers_without_a_chance_are_not_listed(planted):
    answers = [("MG+G", {"row_clusters": k}, p) for k, p in ((3, 0.9), (4, 0.005), (5, 0.002))]
    listed = str(planted("MG+G", answers=answers)).partition("The likeliest answers")[2]
    assert "4 clusters" in listed and "5 clusters" not in listed


def test_shortened_names_keep_their_ends():
    names = {printable(f"life_expectancy_{year}", 16) for year in (1970, 2018)}
    assert names == {"life_expec…_1970", "life_expec…_2018"}


def test_numbered_rows_are_shown_with_their_names(planted):
    def named(data):
        return pd.DataFrame(data).add_prefix("x").assign(kind="town", town=[f"Town {n}" for n in range(40)])

    assert View(planted("MG+G", change=named)._record).rows.input_names(np.array([7])) == ["7 / Town 7"]
