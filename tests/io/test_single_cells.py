"""What single-cell files say of their cells and features."""

import h5py
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import io, sparse

import ngsi
from ngsi.cli import main
from ngsi.io import read
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table

COUNTS = np.random.default_rng(0).poisson(3, size=(24, 6)).astype(float)
CELLS = [f"cell {at}" for at in range(24)]
FEATURES = ["g0", "CD3", "g1", "g2", "CD4", "g3"]
IS_GENE = np.array([name.startswith("g") for name in FEATURES])
GENES = ["g0", "g1", "g2", "g3"]
TYPES = ["Antibody Capture", "Gene Expression"]
OBS = pd.DataFrame(
    {
        "batch": pd.Categorical.from_codes([1, 0, -1] * 8, ["late", "early"], ordered=True),
        "depth": COUNTS.sum(axis=1) / 7,
        "age": pd.array([31, None, 45] * 8),
    },
    CELLS,
)


def save_h5ad(path, matrix):
    with h5py.File(path, "w") as file:
        if sparse.issparse(matrix):
            file.create_group("X").attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
            file["X"].update({part: getattr(matrix, part) for part in ("data", "indices", "indptr")})
        else:
            file["X"] = matrix
        file["obs/_index"], file["obs/depth"] = CELLS, OBS["depth"]
        file["obs/batch/codes"], file["obs/batch/categories"] = OBS["batch"].cat.codes, ["late", "early"]
        file["obs/batch"].attrs["ordered"] = True
        file["obs/age/values"], file["obs/age/mask"] = [31, 0, 45] * 8, OBS["age"].isna()
        file["obs"].attrs["column-order"] = list(OBS)
        file["var/_index"], file["var"].attrs["column-order"] = FEATURES, ["feature_types"]
        file["var/feature_types/codes"], file["var/feature_types/categories"] = IS_GENE * 1, TYPES
    return path


def save_mtx(folder, matrix):
    io.mmwrite(folder / "matrix.mtx", matrix.T)
    lines = (f"{name}\t{name}\t{TYPES[int(gene)]}\n" for name, gene in zip(FEATURES, IS_GENE, strict=True))
    (folder / "features.tsv").write_text("".join(lines))
    (folder / "barcodes.tsv").write_text("\n".join(CELLS))
    return folder


def run(*arguments):
    done = CliRunner().invoke(main, [*map(str, arguments), "--structure", "G"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.parametrize(
    ("kind", "densified"), [(np.array, 999), (sparse.csr_array, 999), (sparse.csr_array, 9)]
)
def test_obs_is_read_but_is_not_data(kind, densified, tmp_path, monkeypatch):
    monkeypatch.setattr(read, "_LARGEST_DENSIFIED", densified)
    frame = ngsi.read_table(path := save_h5ad(tmp_path / "t.h5ad", kind(COUNTS)))
    pd.testing.assert_frame_equal(frame[list(OBS)], OBS)
    assert list(ngsi.read_matrix(path)) == GENES
    assert sparse.issparse(as_table(frame).values) == (densified < COUNTS.size)
    assert list(ngsi.fit(frame, "G", covariates="batch").types.index) == GENES


def test_obs_on_the_command_line(tmp_path):
    path = save_h5ad(tmp_path / "t.h5ad", sparse.csr_array(COUNTS))
    assert sparse.issparse(load_table(path).values)
    assert "effects of 'batch'" in run("discover", path, "--covariates", "batch", "--drop", "age")
    assert "4 rows x 24 columns" in run("discover", path, "--transpose")
    assert "depth" not in ngsi.read_table(path, drop="depth")


def test_obs_from_before_anndata_had_groups(tmp_path):
    with h5py.File(tmp_path / "t.h5ad", "w") as file:
        file["X"], file["uns/batch_categories"] = COUNTS, np.array([b"late", b"early"])
        file["obs"] = np.rec.fromarrays([np.array(CELLS, "S"), [1, 0] * 12], names="index,batch")
        file["var"] = np.rec.fromarrays([np.array(FEATURES, "S")], names="index")
    assert ngsi.read_table(tmp_path / "t.h5ad")["batch"][:2].to_dict() == {
        "cell 0": "early",
        "cell 1": "late",
    }


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("name", ["t.h5ad", ""])
def test_other_features_are_left_out_of_an_analysis_but_not_of_a_copy(name, kind, tmp_path):
    path = (save_h5ad if name else save_mtx)(tmp_path / name, kind(COUNTS))
    expected = pd.DataFrame(COUNTS, CELLS, FEATURES)

    def by_cell(frame):
        return frame if name else frame.T

    genes = ngsi.read_matrix(path)
    pd.testing.assert_frame_equal(by_cell(genes), expected[GENES])
    assert "2 features of type 'Antibody Capture'" in " ".join(genes.attrs["notes"])
    pd.testing.assert_frame_equal(by_cell(ngsi.read_matrix(path, keep="Antibody Capture")), expected)
    run("impute", path, "-o", tmp_path / "out.parquet", *([] if name else ["--transpose"]))
    written = by_cell(pd.read_parquet(tmp_path / "out.parquet"))
    pd.testing.assert_frame_equal(written[FEATURES], expected, check_dtype=False)
    assert list(written) == FEATURES + (list(OBS) if name else [])
