import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from ngsi import InputError, simulate
from ngsi.matrix.prepare.screening import Places
from ngsi.matrix.prepare.steps import prepare

pytestmark = pytest.mark.filterwarnings("error")


def low_rank(shape=(120, 40), size=3, noise=1.0, seed=0):
    return simulate("GG+G", shape=shape, size=size, noise=noise, seed=seed)


def has_note(prepared, *words):
    return any(all(word in note for word in words) for note in prepared.notes)


@pytest.mark.parametrize(("unit", "offset"), [(1e200, 0), (1e-200, 0), (1e-3, 1e6), (1e300, -1e301)])
def test_one_unit_and_offset_leave_the_prepared_matrix_unchanged(unit, offset):
    data = low_rank()
    assert_allclose(prepare(data * unit + offset).values, prepare(data).values, atol=1e-5)


def test_mixed_units_give_the_same_matrix_whatever_they_are():
    data, rng = low_rank(), np.random.default_rng(1)
    first, second = (prepare(data * 10.0 ** rng.uniform(-200, 200, 40)) for _ in range(2))
    assert_allclose(first.values, second.values, atol=1e-8)
    assert has_note(first, "different units")


def test_a_few_columns_of_one_unit_get_a_note_if_their_weights_change():
    from sklearn.datasets import load_iris

    assert prepare(np.random.default_rng(0).normal(size=(300, 5))).notes == []
    assert has_note(prepare(load_iris().data), "So few columns", 'scale="global"')


def test_mixed_units_are_undone_without_flattening_the_loadings():
    data = low_rank((300, 60), size=1, noise=0.2)
    units = 10.0 ** np.random.default_rng(1).uniform(-3, 3, 60)
    left_over = np.log(prepare(data * units).scale / units)
    assert left_over.std() < 0.12 < 0.3 < np.log(data.std(axis=0)).std()


def test_one_column_in_another_unit_is_noticed():
    data = low_rank((100, 150))
    data[:, 7] *= 1000
    assert prepare(data).values.std(axis=0)[7] < 3


@pytest.mark.parametrize("structure", ["G", "s(G)", "MG+G", "B(GB'+G)+G", "s(G)G+G", "s(GG+G)G+G", "CG+G"])
@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_data_in_one_unit_is_only_centred_and_divided(structure, noise):
    for seed in range(2):
        prepared = prepare(simulate(structure, noise=noise, seed=seed))
        assert prepared.notes == []
        assert np.ptp(prepared.scale) == 0


def test_columns_that_are_merely_noisier_keep_their_common_unit():
    rng = np.random.default_rng(0)
    signal = simulate("M(GM'+G)+G", shape=(200, 80), noise=0)
    data = signal + rng.standard_normal(signal.shape) * np.exp(rng.uniform(-2, 0, 80))
    assert np.ptp(prepare(data).scale) == 0


def test_explicit_scales():
    data = low_rank() * np.arange(1, 41)
    assert_allclose(prepare(data, scale="columns").values, stats.zscore(data), atol=1e-10)
    assert_allclose(prepare(data, scale="none").values, data - data.mean(axis=0), atol=1e-10)
    assert_allclose(prepare(data, scale="global").scale, np.sqrt(data.var(axis=0).mean()))


def test_constant_and_empty_lines_are_set_aside_and_named():
    data = low_rank()
    data[:, 2], data[:, 5], data[9] = 0.3, np.nan, np.nan
    data[:8:2, 2] = 0.1 + 0.2
    before = data.copy()
    prepared = prepare(data, places=Places(None, [f"c{i}" for i in range(40)]))
    assert_array_equal(data, before)
    assert_allclose(prepared.to_units(prepared.values), np.delete(np.delete(data, 9, 0), [2, 5], 1))
    assert has_note(prepared, "constant", "'c2'") and has_note(prepared, "empty column", "'c5'")
    assert has_note(prepared, "empty row", "9") and prepared.row_index[9] == -1


@pytest.mark.parametrize("size", [30, 1e6, 1e250])
def test_cell_outliers_are_left_out_and_named(size):
    data = low_rank()
    clean = prepare(data)
    data[3, 4], data[50, 20] = size, -size
    prepared = prepare(data)
    assert prepared.outliers.tolist() == [[3, 4], [50, 20]]
    assert_allclose(prepared.scale, clean.scale, rtol=0.01)
    assert has_note(prepared, "row 3, column 4")


def test_milder_cell_outliers_are_found_beside_gross_ones():
    data = simulate("s(G)G+G", shape=(150, 60), size=4, noise=0.05)
    calm_rows = np.argsort(data.std(axis=1))[:3]
    data[calm_rows, [1, 2, 3]] = 500, 5, -5
    assert set(map(tuple, prepare(data).outliers)) == set(zip(calm_rows, [1, 2, 3], strict=True))


def test_a_far_value_that_similar_rows_share_is_not_outlying():
    data = low_rank(noise=0.05)
    data[1] = data[0] + np.random.default_rng(1).normal(0, 0.1, 40)
    data[[0, 1], 5], data[[2, 3], 9] = (40, 41), (40, 41)
    assert prepare(data).outliers.tolist() == [[2, 9], [3, 9]]


def test_a_tail_that_emerges_from_gaussian_noise_is_not_outlying_but_a_cell_past_it_is():
    data = simulate("s(G)") + simulate("G", seed=1)
    assert len(prepare(data).outliers) == 0
    data[5, 5] = 1e4
    assert prepare(data).outliers.tolist() == [[5, 5]]


def test_a_far_row_and_a_small_far_group_are_not_outlying():
    data = low_rank((200, 8))
    data[0] *= 100
    data[100:119, 3] += 100
    assert len(prepare(data).outliers) == 0


def test_repeated_records_count_once_but_noise_free_clusters_stay():
    data = low_rank()
    prepared = prepare(np.vstack([data, data[:30]]))
    assert_array_equal(prepared.row_index, [*range(120), *range(30)])
    assert len(prepare(simulate("MG+G", noise=0)).values) == 200
    assert len(prepare(np.sign(low_rank((300, 6)))).values) == 300


@pytest.mark.parametrize("sentinel", [-999, 9999, 99, -1, 9, 123456])
def test_a_sentinel_earns_a_note_and_can_be_named(sentinel):
    ratings = np.clip(np.rint(low_rank() + 3), 1, 5)
    gaps = np.random.default_rng(0).random(ratings.shape) < 0.05
    assert not has_note(prepare(ratings), "sentinel")
    coded = np.where(gaps, sentinel, ratings)
    assert has_note(prepare(coded), "sentinel", f"missing={sentinel}")
    assert_array_equal(np.isnan(prepare(coded, missing=sentinel).values), gaps)


def test_a_sentinel_matches_in_single_precision():
    data = low_rank().astype(np.float32)
    data[1, 1] = -999.9
    assert np.isnan(prepare(data, missing=-999.9).values[1, 1])


def test_a_log_round_trips():
    data = np.exp(low_rank())
    counts = np.floor(data)
    assert_allclose(prepare(data, log=True).values, prepare(np.log(data)).values)
    prepared = prepare(counts, log=True, scale="global")
    assert_allclose(
        prepared.values,
        prepare(np.log1p(counts), scale="global", declared=dict.fromkeys(range(40), "continuous")).values,
    )
    assert_allclose(prepared.to_units(prepared.values), counts, atol=1e-9)


def test_the_spread_under_a_log_is_the_lognormal_one():
    prepared = prepare(np.exp(low_rank()), log=True)
    column, signal, variance = np.array([3]), np.array([0.4]), np.array([0.2])
    draws = prepared.to_units(np.random.default_rng(0).normal(0.4, 0.2**0.5, 200_000), column)
    expected = np.sqrt(np.mean((draws - prepared.to_units(signal, column)) ** 2))
    assert_allclose(prepared.spread_in_units(signal, variance, column), expected, rtol=0.03)


def test_grid_steps_follow_the_unit():
    data = low_rank()
    data[:, 0] = np.rint(data[:, 0]) * 0.25 + 7
    prepared = prepare(data)
    assert_allclose(prepared.steps * prepared.scale, [0.25] + [0] * 39)


@pytest.mark.parametrize("log", [False, True])
def test_a_large_sparse_matrix_stays_sparse(log):
    matrix = sparse.random_array((5000, 1000), density=0.002, random_state=0, format="csr") * 1e100
    prepared = prepare(matrix, log=log)
    assert sparse.issparse(prepared.values)
    assert_allclose(
        prepared.to_units(prepared.values[:50].toarray()), matrix[:50, prepared.columns].toarray()
    )
    assert (prepared.replay(matrix).values != prepared.values).nnz == 0


def test_a_large_matrix_is_copied_once():
    data = np.random.default_rng(0).standard_normal((60_000, 100))
    data[:, 3], data[5] = 1, np.nan
    tracemalloc.start()
    prepare(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.7 * data.nbytes


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.eye(3), {}, "Too few rows"),
        (np.arange(9.0)[:, None], {}, "Too few columns"),
        (np.ones((9, 4)), {}, "constant"),
        (np.full((9, 4), np.nan), {}, "missing"),
        (np.diag([1, 1, np.inf, 1]), {}, "infinite value at row 2, column 2"),
        (np.diag([1, -2, 1, 1]), {"log": True}, "logarithm of -2 at row 1, column 1"),
    ],
)
def test_unusable_data_is_refused_with_the_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        prepare(data, **options)


def test_only_a_round_number_is_taken_for_a_sentinel():
    data = simulate("MG+G", shape=(80, 40), size=3, noise=0, seed=11)
    assert not has_note(prepare(data), "sentinel")
    data[:8, 0] = np.float32(-777.7)
    assert has_note(prepare(data), "sentinel")
