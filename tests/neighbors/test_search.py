"""The search finds what brute force finds, whatever the table."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import paribus


def flat(rows):
    return np.zeros(len(rows))


def gower(rows, data, weights=None):
    """Gower's distance, straight from its definition."""
    total, usable = np.zeros((2, len(rows), len(data)))
    for name, column in data.items():
        if column.nunique() < 2:
            continue
        if column.dtype.kind in "if":
            gaps = abs(rows[name].to_numpy()[:, None] - column.to_numpy())
            gaps = gaps / (column.max() - column.min())
        else:
            gaps = rows[name].to_numpy(object)[:, None] != column.to_numpy(object)
        weight = (weights or {}).get(name, 1)
        is_known = rows[name].notna().to_numpy()[:, None] & column.notna().to_numpy()
        total += weight * np.where(is_known, gaps, 0)
        usable += weight * is_known
    return np.divide(total, usable, out=np.full(total.shape, np.inf), where=usable > 0)


def random_table(rng, n_rows, n_features, missing_share):
    kinds = (
        lambda: rng.normal(size=n_rows) * 10.0 ** rng.integers(-4, 6),
        lambda: rng.standard_cauchy(n_rows),
        lambda: rng.integers(-4, 1, n_rows).astype(float),
        lambda: (rng.random(n_rows) < 0.002) * 1.0,
        lambda: rng.choice(list("abc"), n_rows, p=[0.8, 0.15, 0.05]),
        lambda: rng.integers(300, size=n_rows).astype(str),
    )
    table = pd.DataFrame({f"f{j}": kinds[rng.integers(6)]() for j in range(n_features)})
    return table.mask(rng.random(table.shape) < missing_share)


def assert_nearest(result, distances):
    count = result.positions.shape[1]
    np.testing.assert_allclose(result.distances, np.sort(distances)[:, :count], 1e-9, 1e-12)
    of_those_found = np.take_along_axis(distances, result.positions, axis=1)
    np.testing.assert_allclose(result.distances, of_those_found, 1e-9, 1e-12)
    assert all(len(set(row)) == count for row in result.positions.tolist())


@pytest.mark.parametrize("seed", range(40))
def test_gower_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_features = rng.choice([3, 64, 65, 700, 3000]), rng.choice([1, 2, 5, 13, 40])
    table = random_table(rng, n_rows + 40, n_features, rng.choice([0, 0, 0.05, 0.5]))
    data, rows = table[:n_rows], table[-45:]
    count = int(min(n_rows, rng.choice([1, 7, 64, 300, 3000])))
    data, rows = data.assign(constant=1.0), rows.assign(constant=2.0)
    weights = {name: rng.lognormal(0, 2) for name in data} if seed % 2 else None
    metric = paribus.Gower(weights) if weights else "gower"
    expected = gower(rows, data, weights)
    if (data.nunique() < 2).all():
        expected[:] = 0
    assert_nearest(paribus.Explainer(flat, data).neighbors(rows, count, metric=metric), expected)


@pytest.mark.parametrize("seed", range(10))
def test_weighted_gower_prunes_no_neighbor(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng, 2040, rng.choice([2, 6, 30]), rng.choice([0, 0.2]))
    table["x"] = rng.normal(size=len(table))
    explainer = paribus.Explainer(lambda rows: rows["x"], table[:2000])
    everyone, few = explainer.neighbors(table[2000:], 2000), explainer.neighbors(table[2000:], 25)
    np.testing.assert_array_equal(few.positions, everyone.positions[:, :25])


def test_a_row_with_gaps_is_searched_for_in_data_without_any():
    rng = np.random.default_rng(0)
    data = random_table(rng, 500, 8, 0)
    rows = data[:40].mask(rng.random((40, 8)) < 0.3)
    result = paribus.Explainer(flat, data).neighbors(rows, 9, metric="gower")
    assert_nearest(result, gower(rows, data))


def test_henry_is_as_far_from_each_passenger_as_in_r(titanic_explainer, henry, reference):
    in_r = pd.read_csv(reference / "expected" / "gower_henry_all_rows.csv").iloc[:, -1].to_numpy()
    result = titanic_explainer.neighbors(henry, len(in_r), metric="gower")
    np.testing.assert_allclose(result.distances[0], in_r[result.positions[0]], atol=1e-14)


@pytest.mark.parametrize("count", [4, 50, 100])
def test_henry_has_the_neighbors_that_he_has_in_r(titanic_explainer, henry, expected, count):
    table = titanic_explainer.neighbors(henry, count, metric="gower").table
    assert set(table["neighbor"]) == set(expected(f"fidelity_henry_k{count}")["neighbors"]["rows"])


@pytest.mark.parametrize(
    "case", ["inside_flag_true", "inside_flag_false", "missing_in_instance", "unseen_categories"]
)
def test_edge_cases_are_as_in_r(expected, case):
    cases = expected("gower_edge_cases")
    in_r = np.array(cases["cases"][case]["distances_logicals_as_factors"], dtype=float)
    explainer = paribus.Explainer(flat, pd.DataFrame(cases["data"]))
    result = explainer.neighbors(cases["cases"][case]["instance"], 8, metric="gower")
    assert_nearest(result, np.nan_to_num(in_r, nan=np.inf)[None])
    assert "no known feature in common" in result.summary


@pytest.mark.parametrize(
    ("metric", "in_scipy"),
    [
        ("euclidean", {"metric": "euclidean"}),
        ("manhattan", {"metric": "cityblock"}),
        ("chebyshev", {"metric": "chebyshev"}),
        ("cosine", {"metric": "cosine"}),
        (paribus.Minkowski(p=3), {"metric": "minkowski", "p": 3}),
        (lambda a, b: np.abs(a - b).sum(), {"metric": "cityblock"}),
    ],
)
def test_other_metrics_are_scipys_on_standardized_numbers(metric, in_scipy):
    values = np.random.default_rng(0).normal(size=(305, 4)) * [1, 10, 100, 0.1] + 7
    data, rows = values[:300], values[300:]
    standard = (values - data.mean(axis=0)) / data.std(axis=0)
    result = paribus.Explainer(flat, data).neighbors(rows, 10, metric=metric)
    assert_nearest(result, cdist(standard[300:], standard[:300], **in_scipy))


@pytest.mark.parametrize("p", [1, 1.5, 2, 4, 10, np.inf])
@pytest.mark.parametrize("n_features", [1, 2, 12, 150])
def test_no_minkowski_neighbor_is_lost_among_far_tails_and_repeated_values(p, n_features):
    rng = np.random.default_rng(n_features)
    values = rng.standard_t(2, size=(3040, n_features))
    values[:, 1::3] = values[:, 1::3].round()
    values[-3:] *= 1000
    data, rows = values[:3000], values[3000:]
    standard = (values - data.mean(axis=0)) / data.std(axis=0)
    result = paribus.Explainer(flat, data).neighbors(rows, 25, metric=paribus.Minkowski(p))
    assert_nearest(result, cdist(standard[3000:], standard[:3000], "minkowski", p=p))


def test_a_row_at_the_center_is_at_right_angles_to_every_other():
    data = np.array([[-1.0, 2], [0, 0], [1, -2], [2, 1], [-2, -1]])
    result = paribus.Explainer(flat, data).neighbors(data[1], 5, metric="cosine")
    np.testing.assert_allclose(result.distances, [[0, 1, 1, 1, 1]])


def test_mahalanobis_allows_for_correlation_and_for_a_redundant_column():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(305, 3)) @ rng.normal(size=(3, 3))
    inverse = np.linalg.inv(np.cov(values[:300].T))
    wider = np.column_stack([values, values[:, 0] + values[:, 1], np.ones(305)])
    result = paribus.Explainer(flat, wider[:300]).neighbors(wider[300:], metric="mahalanobis")
    assert_nearest(result, cdist(values[300:], values[:300], "mahalanobis", VI=inverse))


@pytest.mark.parametrize("metric", ["gower", "weighted_gower", "euclidean"])
def test_ties_favour_neither_early_rows_nor_one_side(metric):
    data = pd.DataFrame({"age": np.repeat([46.1, 48.1], 1000)})
    explainer = paribus.Explainer(lambda rows: rows["age"], data)
    twins = explainer.neighbors({"age": 46.1}, 200, metric=metric).positions
    assert 400 < twins.mean() < 600
    either_side = explainer.neighbors({"age": 47.1}, 200, metric=metric).positions
    assert 0.35 < np.mean(either_side < 1000) < 0.65


@pytest.mark.parametrize("metric", ["gower", "weighted_gower"])
@pytest.mark.parametrize("shift", [-9, -1000, 10**9])
def test_shifting_a_column_changes_nothing(metric, shift):
    data = np.random.default_rng(0).integers(10, size=(400, 3))
    plain, shifted = (
        paribus.Explainer(flat, table).neighbors(table[:5], metric=metric)
        for table in (data, data + shift)
    )
    np.testing.assert_array_equal(plain.positions, shifted.positions)
    np.testing.assert_allclose(plain.distances, shifted.distances)


def test_a_row_far_outside_the_data_is_far_from_everything():
    explainer = paribus.Explainer(flat, pd.DataFrame({"x": [0.0, 1.0, 2.0]}))
    result = explainer.neighbors({"x": 20}, 3, metric="gower")
    np.testing.assert_allclose(result.distances, [[9, 9.5, 10]])


def test_more_levels_than_a_code_can_hold_are_still_told_apart():
    data = pd.DataFrame({"id": np.arange(40_000)})
    explainer = paribus.Explainer(flat, data, categorical_features="id")
    result = explainer.neighbors({"id": 39_000}, 2, metric="gower")
    assert result.positions[0, 0] == 39_000
    assert result.distances.tolist() == [[0, 1]]


@pytest.mark.parametrize("size", [1e200, 1e-170])
def test_numbers_too_large_or_small_to_standardize_are_refused(size):
    data = pd.DataFrame({"plain": np.arange(9.0), "odd": np.arange(9.0) ** 2 * size})
    explainer = paribus.Explainer(lambda rows: rows["plain"], data)
    with pytest.raises(paribus.InputError, match="cannot standardize 'odd'"):
        explainer.neighbors(data[:1], 3, metric="euclidean")
