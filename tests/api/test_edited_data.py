"""Editing the data after the fit changes no answer: it was copied, or the answer is refused."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ngsi
from ngsi import analysis


def mapped(values, folder):
    np.save(folder / "a.npy", values)
    return np.load(folder / "a.npy", mmap_mode="r+")


@pytest.mark.parametrize("kind", ["array", "columns", "frame", "sparse", "mapped"])
@pytest.mark.parametrize("is_copied", [True, False])
def test_an_edit_is_harmless_or_named(kind, is_copied, monkeypatch, tmp_path):
    if not is_copied:
        monkeypatch.setattr(analysis, "MOST_CELLS_COPIED", 100)
    data = cells = ngsi.simulate("GG+G", shape=(40, 6), size=1)
    if kind == "columns":
        data = cells = np.asfortranarray(data)
    elif kind == "frame":
        data = pd.DataFrame(cells, copy=False)
    elif kind == "sparse":
        data = sparse.csr_array(data)
        cells = data.data
    elif kind == "mapped":
        data = cells = mapped(data, tmp_path)
    found = ngsi.fit(data, "GG+G", sizes=1)
    before = copy.deepcopy(found).odd_rows()
    cells[[3, 4]] = cells[[4, 3]]  # which no sum would show
    if not is_copied:
        for answer in (found.impute, found.odd_rows, found.profile, lambda: found.save(tmp_path / "m.ngsi")):
            with pytest.raises(ngsi.InputError, match="changed since it was fitted"):
                answer()
        assert not (tmp_path / "m.ngsi").exists()
        cells[[3, 4]] = cells[[4, 3]]
    pd.testing.assert_series_equal(found.odd_rows(), before)
