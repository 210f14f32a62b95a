"""Files that come close to one of the reader's rules and must not, or must just, fall under it."""

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import ngsi
from ngsi.io.cells.numbers import exact_numbers
from ngsi.io.read import load_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return ngsi.read_matrix(tmp_path / "table.csv", **options)

    return read


def test_a_full_line_of_words_above_a_blank_line_is_not_the_header(read):
    found = read("Acme Ltd,Spring survey,draft\n\nmass,mass,length\n1.5,2.5,3.5\n4.5,5.5,7.5\n2.5,1.5,0.5\n")
    assert found.shape == (3, 3) and (found.columns[0], found.columns[2]) == ("mass", "length")


def test_a_first_row_of_years_above_more_years_is_data(read):
    years = np.array([[1990, 1975, 2004], [1987, 2011, 1962], [2001, 1999, 1958], [1969, 1984, 1993]])
    np.testing.assert_array_equal(read("".join(f"{a},{b},{c}\n" for a, b, c in years)), years)


def test_a_name_that_two_levels_of_a_header_share_is_given_once(read):
    found = read(
        "site,Age,Left,Left,Right,Right\nsite,Age,x,y,x,y\nA,1.5,2,3,4,5\nB,2.5,7,6,9,8\nC,0.5,1,9,2,4\n"
    )
    assert list(found) == ["Age", "Left x", "Left y", "Right x", "Right y"]


def test_a_ledgers_minus_may_follow_its_number(read):
    assert read("a,b\n1.5,12.50-\n2.5,(3.25)\n0.5,4.75\n")["b"].tolist() == [-12.5, -3.25, 4.75]


def test_codes_that_are_equal_as_numbers_stay_text():
    assert exact_numbers(["1.1", "1.20", ""], ".") == [1.1, 1.2, None]
    assert exact_numbers(["1.1", "1.10", ""], ".") is None


def test_an_answer_whose_name_ends_in_id_is_data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=40), "has_id": rng.integers(2, size=40)})
    found = ngsi.fit(frame.assign(shop_id=rng.permutation(400)[:40], pay=rng.normal(size=40)), "G")
    assert list(found.types.index) == ["age", "has_id", "pay"]


@pytest.mark.parametrize("is_panel", [True, False])
def test_years_are_a_panels_keys_only_if_no_unit_has_one_twice(read, is_panel):
    rng = np.random.default_rng(0)
    years = np.tile(np.arange(2001, 2007), 4) if is_panel else rng.integers(2001, 2007, 24)
    frame = pd.DataFrame({"firm": np.repeat(list("ABCD"), 6), "year": years})
    text = frame.assign(a=rng.normal(size=24), b=rng.normal(size=24)).to_csv(index=False)
    assert ("year" in read(text)) != is_panel


def test_an_empty_repeat_of_a_pair_in_a_long_table_does_not_erase_its_value(read):
    text = "who,what,score\nann,x,1.5\nann,y,2.5\nbob,x,3.5\nbob,y,4.5\nann,x,\n"
    np.testing.assert_array_equal(read(text, long=("who", "what", "score")), [[1.5, 2.5], [3.5, 4.5]])


def test_the_cells_of_a_matlab_array_are_numbered_down_its_columns(tmp_path):
    cells = np.empty((2, 2), object)
    for row, column in np.ndindex(2, 2):
        cells[row, column] = np.eye(3) + 10 * row + 100 * column
    io.savemat(tmp_path / "cells.mat", {"c": cells})
    np.testing.assert_array_equal(ngsi.read_matrix(tmp_path / "cells.mat", select="c{2}"), cells[1, 0])


@pytest.mark.parametrize("n_genes", [2, 3, 4])
def test_a_list_of_names_is_taken_only_if_it_has_the_length_of_its_axis(tmp_path, n_genes):
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(np.arange(1.0, 13).reshape(3, 4)))
    (tmp_path / "genes.tsv").write_text("".join(f"gene{at}\n" for at in range(n_genes)))
    (tmp_path / "barcodes.tsv").write_text("A\nC\nG\nT\n")
    table = load_table(tmp_path / "matrix.mtx")
    assert list(table.row_labels) == (["gene0", "gene1", "gene2"] if n_genes == 3 else [0, 1, 2])


def test_a_column_can_be_dropped_from_a_saved_sparse_matrix(tmp_path):
    values = np.arange(1.0, 13).reshape(3, 4)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(values))
    found = ngsi.read_matrix(tmp_path / "sparse.npz", drop=1)
    np.testing.assert_array_equal(found, values[:, [0, 2, 3]])
