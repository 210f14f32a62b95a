"""Segments asked for by number: their stability, their profile, and their way back to the input's rows."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import ngsi
from benchmarks.stability import bars, cloud, groups
from ngsi.cli import main
from ngsi.record import stability
from ngsi.report.answers import cluster_profile


@pytest.fixture(scope="module")
def customers():
    frame = pd.DataFrame(groups(np.random.default_rng(0), 120, 3), columns=list("abc"))
    return frame.assign(
        plan=np.where(np.arange(120) % 4, "basic", "plus"), name=[f"n{at}" for at in range(120)]
    )


def test_plain_groups_are_stable_and_the_same_by_every_way(customers, tmp_path):
    fitted, other = ngsi.fit(customers, "MG+G", sizes=4), ngsi.fit(customers, "G")
    profile = fitted.profile()
    assert profile["stability"].min() > 0.85 and "unstable" not in str(fitted)
    assert_array_equal(other.clusters(k=4), fitted.row_clusters)
    other.save(tmp_path / "other.ngsi")
    pd.testing.assert_frame_equal(ngsi.load(tmp_path / "other.ngsi").profile(k=4), profile)
    assert profile["plan"].tolist() == ["basic"] * 4 and "name share" not in profile
    shares = (customers["plan"] == "basic").groupby(fitted.row_clusters).mean()
    assert profile["plan share"].tolist() == pytest.approx(shares.tolist())


def test_segments_of_a_cloud_are_called_unstable_and_a_saved_result_knows_it(tmp_path, monkeypatch):
    monkeypatch.setattr(stability, "MOST_RESAMPLES", 3)
    found = ngsi.fit(cloud(np.random.default_rng(0), 150, 5), "MG+G", sizes=4)
    assert "are unstable" in " ".join(str(found).split())
    found.save(tmp_path / "cut.ngsi")
    monkeypatch.delattr(stability, "Refitter")
    loaded = ngsi.load(tmp_path / "cut.ngsi")
    assert loaded.profile()["stability"].max() < 0.65
    assert "are unstable" in loaded._repr_html_()
    assert cluster_profile(loaded._record).lines[1][1].endswith("(unstable)")


def test_a_search_makes_no_refits_until_they_are_asked_for(monkeypatch):
    # The customers' groups lie on a square, and so are just as truly two binary features.
    table = ngsi.simulate("MG+G", shape=(120, 6), size=4, noise=0.05)
    with monkeypatch.context() as patch:
        patch.delattr(stability, "Refitter")
        found = ngsi.discover(table, depth=1)
        assert found.to_dict()["sizes"] == {"row_clusters": 4}
    assert "4 clusters" in str(found) and "unstable" not in str(found)
    with pytest.warns(UserWarning, match="6 clusters of rows is weak"):
        found.clusters(k=6)


def test_the_summary_calls_a_cluster_unstable_though_its_number_was_left_open():
    assert "unstable" in str(ngsi.fit(cloud(np.random.default_rng(1), 100, 5), "MG+G"))


def test_long_groups_are_refitted_with_shapes_and_come_back():
    found = ngsi.fit(bars(np.random.default_rng(0), 200, 3), "MG+G", sizes=4)
    assert found._record.verdict.partition is not None and found.profile()["stability"].min() > 0.85


def test_a_category_of_numbers_has_a_mode_and_headings_keep_clear_of_the_tables(customers):
    frame = customers.assign(stability=np.tile([1, 1, 2, 7, 9], 24), size=customers["a"] ** 2)
    profile = ngsi.fit(frame, "MG+G", sizes=1, types={"stability": "category"}).profile()
    names = ["cluster size", "cluster stability", "stability", "stability share"]
    assert profile.loc[0, names].tolist() == [120, 1, 1, 0.4]


def exported(data, folder, **options):
    found = ngsi.fit(data, "MG+G", sizes=4, **options)
    found.complete = False  # which spares the export its further fits
    with pytest.warns(UserWarning, match="cut short"):
        found.export(folder)
    return found, pd.read_csv(folder / "row_clusters.csv", index_col=0)


def test_exported_labels_carry_the_column_that_tells_the_rows_apart(customers, tmp_path):
    found, labels = exported(customers, tmp_path)
    assert_array_equal(customers.merge(labels[::-1], on="name")["cluster"], found.row_clusters)
    assert list(exported(customers, tmp_path, drop="name")[1]) == ["cluster"]


def test_rows_that_share_a_label_get_their_position(customers, tmp_path):
    found, labels = exported(customers.drop(columns="name").set_index("plan"), tmp_path)
    assert list(labels) == ["cluster", "position"] and labels["position"].tolist() == list(range(120))


def test_rows_that_are_fitted_in_the_order_of_time_are_exported_in_the_inputs(customers, tmp_path):
    frame = customers[list("abc")].assign(day=pd.date_range("2020", periods=120)[::-1])
    found, labels = exported(frame, tmp_path)
    assert_array_equal(pd.to_datetime(labels["day"]), frame["day"])
    assert_array_equal(labels["cluster"], found.model.clusters(frame))


def test_a_skipped_row_of_a_file_without_labels_keeps_its_line(customers, tmp_path, shortcuts):
    frame = customers[list("abc")].copy()
    frame.loc[[5, 60]] = np.nan
    frame.to_csv(tmp_path / "in.csv", index=False)
    options = "--structure", "MG+G", "--size", "4", "--export", str(tmp_path / "out")
    assert CliRunner().invoke(main, ["discover", str(tmp_path / "in.csv"), *options]).exit_code == 0
    labels = pd.read_csv(tmp_path / "out" / "row_clusters.csv", index_col=0)["cluster"]
    assert labels.index.equals(frame.index) and labels[labels < 0].index.tolist() == [5, 60]
    assert frame.groupby(labels).std().max(axis=None) < 1.5
    cells = pd.read_csv(tmp_path / "out" / "odd_cells.csv")
    assert cells["value"].tolist() == pytest.approx([frame.at[*at] for at in cells[["row", "column"]].values])


@pytest.mark.parametrize(("apart", "is_plain"), [(12, True), (0, False)])
def test_only_plain_clusters_of_a_long_table_are_refitted_to_few_rows(apart, is_plain, monkeypatch):
    monkeypatch.setattr(stability, "MOST_ROWS", 120)
    monkeypatch.setattr(stability, "FEW_ROWS", 40)
    monkeypatch.setattr(stability, "MOST_RESAMPLES", 5)
    counts, labels = [], stability.Refitter.labels
    monkeypatch.setattr(
        stability.Refitter, "labels", lambda *given: counts.append(len(given[1])) or labels(*given)
    )
    rng = np.random.default_rng(0)
    rows = apart * np.eye(4)[rng.integers(2, size=150)] + rng.normal(size=(150, 4))
    found = ngsi.fit(rows, "MG+G", sizes=2).profile()["stability"]
    assert (max(counts) <= 40, found.min() == 1) == (is_plain, is_plain)
