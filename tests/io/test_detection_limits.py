"""Cells such as ND are censored at a limit that their column gives, in files and frames alike."""

import numpy as np
import pandas as pd
import pytest

from ngsi import read_matrix
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table


@pytest.mark.parametrize(
    ("cells", "limits"),
    [
        ("1.5 ND 0.5 2.5 <LOD 0.75 1.25", {1: 0.5, 4: 0.5}),
        ("1.5 n.d. <0.4 2.5 <0.4 <9 1.25", {1: 0.4, 2: 0.4, 4: 0.4, 5: 9}),
        ("1.5 BDL 0 2.5 -999 0.75 1.25", {1: 0.75}),
        ("-1.5 ND -0.5 2.5 -2.25 0.75 1.25", {1: -2.25}),
        ("ND ND ND ND ND ND ND", {}),
    ],
    ids=["least detected", "usual limit", "codes", "logarithms", "never detected"],
)
def test_a_non_detect_takes_its_columns_limit(cells, limits, tmp_path):
    frame = pd.DataFrame({"ph": [7.1, 6.5, 7.4, 6.9, 7.0, 6.6, 7.3], "lead": cells.split()}, dtype=object)
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    for table in (load_table(path), as_table(read_matrix(path)), as_table(frame), as_table(frame.to_numpy())):
        rows, columns, found = table.upper_limits
        assert dict(zip(rows, found, strict=True)) == limits
        assert np.all(columns == 1) and np.isnan(table.values[rows, columns]).all()


def test_a_mark_that_is_named_as_missing_has_no_limit(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1.5,ND\n2.5,0.5\n0.5,1.5\n")
    assert "'ND' as censored" in " ".join(load_table(path).notes)
    assert not len(load_table(path, missing="ND").upper_limits.rows)
