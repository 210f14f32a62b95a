"""A dropped column returns in the filled table, has no say in the analysis, and is in no other output."""

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.record.profile import profile

ROWS = 45
RNG = np.random.default_rng(0)
VALUES = (5 * RNG.normal(size=(3, 4))[np.arange(ROWS) % 3] + RNG.normal(size=(ROWS, 4))).round(3)
VALUES[3, 1] = np.nan
NUMBERS = pd.DataFrame(VALUES, columns=list("abcd"))
EMAILS = [f"secret{row}@example.org" for row in range(ROWS)]


def fitted(data, **options):
    return ngsi.fit(data, "MG+G", sizes=3, **options)


def test_one_level_of_the_index_is_dropped():
    frame = NUMBERS.assign(email=EMAILS, site=["x", "y", "z"] * 15).set_index(["email", "site"])
    found = fitted(frame, drop="email")
    filled, std = found.impute(return_std=True)
    assert filled.index.equals(frame.index)
    for other in (std, found.reconstruct(), found.memberships()):
        assert other.index.equals(frame.index.droplevel("email"))


def test_a_dropped_column_does_not_steer_the_analysis():
    panel = NUMBERS.assign(firm=np.repeat(list("pqrstuvwx"), 5), year=np.tile(np.arange(2000, 2005), 9))
    assert "year" not in fitted(panel).types
    dropped, absent = fitted(panel, drop="firm"), fitted(panel.drop(columns="firm"))
    assert dropped.types.equals(absent.types)
    assert [note for note in dropped.notes if "Dropped" not in note] == absent.notes
    assert dropped.reconstruct()["firm"].isna().all() and "firm" not in dropped.profile()


@pytest.mark.parametrize("role", ["time", "unit", "covariates", "categories"])
def test_a_dropped_column_has_no_other_role(role):
    with pytest.raises(ngsi.InputError, match="'e' cannot be .*dropped"):
        fitted(NUMBERS.assign(e=np.arange(ROWS) % 5), drop="e", **{role: "e"})


@pytest.mark.parametrize("cell", [np.inf, "oops"])
def test_an_error_does_not_name_a_row_by_a_dropped_label(cell):
    frame = NUMBERS.assign(e=[*VALUES[1:, 0], cell]).set_axis(pd.Index(EMAILS, name="email"))
    with pytest.raises(ngsi.InputError, match="row 45, column 'e'"):
        fitted(frame, drop="email")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("options", [{}, {"row_labels": "email"}])
def test_the_readers_leave_out_dropped_row_labels(name, options, tmp_path):
    frame, path = NUMBERS.set_axis(pd.Index(EMAILS, name="email")), tmp_path / name
    (frame.to_csv if name == "t.csv" else frame.to_parquet)(path)
    for read in (ngsi.read_table, ngsi.read_matrix):
        pd.testing.assert_frame_equal(read(path, drop="email", **options), NUMBERS)


def test_a_loaded_result_says_that_it_lacks_the_values(tmp_path):
    fitted(NUMBERS.assign(email=EMAILS), drop="email").save(tmp_path / "m.ngsi")
    with pytest.warns(UserWarning, match="lacks those of 'email'"):
        filled = ngsi.load(tmp_path / "m.ngsi").impute()
    assert filled["email"].isna().all() and filled[list("abcd")].notna().all(axis=None)


def test_only_what_recurs_and_is_common_is_typical():
    labels = np.array([0] * 30 + [1] * 14 + [2])
    remarks, phones = np.full(ROWS, None), np.full(ROWS, np.nan)
    remarks[[0, 1, 30, 44]], phones[[2, 44]] = ["late", "late", "rude", "moved"], [5550101, 5550102]
    frame = NUMBERS.assign(
        remark=remarks, phone_id=pd.array(phones, "Int64"), town=["Ely"] * 20 + ["Ulm"] * 25
    )
    found = profile(fitted(frame, covariates="phone_id")._record, labels, np.ones(3))
    assert found[["remark", "phone_id"]].isna().all(axis=None)
    assert found["town"].fillna("").tolist() == ["Ely", "Ulm", ""]
