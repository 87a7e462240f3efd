import pickle

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

from paribus.stats import second_opinion
from paribus.stats.boosting import Binning, Booster, Link
from paribus.stats.conformal import ConformalIntervals
from paribus.stats.ruling import Doubt, Opinion, rule
from paribus.stats.second_opinion import SecondOpinion

pytestmark = pytest.mark.filterwarnings("error")


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 4))
    return rng, x, x[:, 0] + np.sin(x[:, 1])


def fit(x, y, p, kind="mean", categories=(), **options):
    is_categorical = np.isin(np.arange(x.shape[1]), categories)
    y, p = y.reshape(len(x), -1), p.reshape(len(x), -1)
    return SecondOpinion.fit(x, is_categorical, y, p, kind=kind, **options)


def estimates(opinion, x, p):
    return opinion.predict(x, p.reshape(len(x), -1)).reshape(p.shape)


def share_left(estimate, prediction, truth):
    return np.sum((estimate - truth) ** 2) / np.sum((prediction - truth) ** 2)


def jaggedness(x):
    return 0.5 * np.sin(1000 * x[:, 0] + 700 * x[:, 1])


def test_trees_score_as_a_plain_walk_does_and_as_they_did_while_growing():
    rng, x, signal = draw(600)
    x[:, 2], x[::7, 1] = rng.integers(40, size=600), np.nan
    binning = Binning.of(x, np.array([False, False, True, False]))
    codes, targets = binning(x), signal + x[:, 2] % 2
    forests, scores = Booster(depth=3, rate=0.2, most_rounds=20, ridge_rows=1.0).cross_fit(
        codes, binning.is_categorical, targets,
        weights=np.ones(600), folds=np.arange(600) % 4, starts=0.0, link=Link.IDENTITY,
    )  # fmt: skip
    walked = np.zeros(600)
    for columns, right_bins, leaves in zip(*forests[1], strict=True):
        goes_right, nodes = np.unpackbits(right_bins, axis=1, bitorder="little"), np.zeros(600, int)
        for _ in range(3):
            nodes = 2 * nodes + 1 + goes_right[nodes, codes[columns[nodes], np.arange(600)]]
        walked += leaves[nodes - 7]
    np.testing.assert_allclose(forests[1](codes), walked)
    np.testing.assert_allclose(scores[1], walked)
    assert np.mean((walked - targets)[1::4] ** 2) < 0.25 * targets.var()


@pytest.mark.parametrize("is_quirk", [True, False])
def test_it_recovers_the_truth_and_tells_a_quirk_from_a_regional_error(is_quirk):
    rng, x, truth = draw(4000)
    p = truth + (jaggedness(x) if is_quirk else x[:, 2] > 0.5)
    y = truth + rng.normal(size=4000)
    opinion = fit(x[:3000], y[:3000], p[:3000])
    new = opinion.consult(x[3000:], p[3000:, None])
    assert share_left(opinion.out_of_fold[:, 0], p[:3000], truth[:3000]) < 0.2
    assert share_left(new.estimate[:, 0], p[3000:], truth[3000:]) < 0.2
    assert np.sum(new.quirk * new.lean) / np.sum(new.lean**2) == pytest.approx(
        int(is_quirk), abs=0.15
    )
    # The planted jaggedness has a variance of 1/8, beside noise of variance 1.
    assert opinion.jaggedness == pytest.approx(is_quirk / 3, abs=0.06)
    np.testing.assert_allclose(opinion.model_losses, (y - p)[:3000] ** 2)
    np.testing.assert_allclose(opinion.estimate_losses, (y[:3000] - opinion.out_of_fold[:, 0]) ** 2)


@pytest.mark.parametrize("kind", ["mean", "probability"])
def test_a_true_model_is_nearly_always_left_exactly_as_it_is(kind):
    n_left = 0
    for seed in range(20):
        rng, x, signal = draw(1000, seed)
        p = signal if kind == "mean" else expit(signal - 2)
        y = p + rng.standard_t(3, 1000) if kind == "mean" else rng.binomial(1, p)
        opinion = fit(x, y, p, kind)
        is_same = (opinion.out_of_fold[:, 0] == p).all() and (estimates(opinion, x, p) == p).all()
        assert is_same != opinion.is_helpful
        n_left += is_same
    assert n_left >= 19


@pytest.mark.parametrize("n_rows", [1, 2, 30])
def test_few_rows_give_the_prediction(n_rows):
    _, x, p = draw(n_rows)
    assert (estimates(fit(x, p + 5, p), x, p) == p).all()


@pytest.mark.parametrize("factor", [0.5, 1.5])
@pytest.mark.parametrize("kind", ["mean", "probability"])
def test_a_scaled_model_is_caught_with_300_events(kind, factor):
    ranges = []
    for seed in range(5):
        rng, x, signal = draw(6000, seed)
        truth = 0.1 * expit(signal)
        exposure = rng.uniform(0, 2, 6000) if kind == "mean" else None
        y = rng.poisson(truth * exposure) if kind == "mean" else rng.binomial(1, truth)
        opinion = fit(x, y, factor * truth, kind, exposure=exposure)
        assert opinion.is_helpful
        ranges.append(np.quantile(estimates(opinion, x, factor * truth) / truth, [0.05, 0.95]))
    assert np.mean(ranges, axis=0) == pytest.approx([1, 1], abs=0.15)


def test_a_value_beyond_the_range_is_treated_like_the_largest():
    rng, x, p = draw(2000)
    x[:, 2] = np.minimum(x[:, 2], 1)
    opinion = fit(x, p + 2 * (x[:, 2] > 0) + rng.normal(size=2000), p)
    top, beyond = estimates(opinion, np.array([[0, 0, 1, 0], [0, 0, 9, 0.0]]), np.zeros(2))
    assert beyond == top == pytest.approx(2, abs=0.4)


def test_a_cluster_does_not_vouch_for_itself():
    rng, x, p = draw(150)
    y, clusters = p + rng.normal(size=150), np.repeat(np.arange(150), 15)
    copies = x[clusters], y[clusters], p[clusters]
    assert fit(*copies).is_helpful
    assert not fit(*copies, clusters=7 * clusters).is_helpful
    assert not fit(x, y + 3, p, clusters=np.arange(150) % 2).is_helpful


def test_weights_decide_whose_outcomes_count_whatever_their_scale():
    rng, x, p = draw(2000)
    is_heavy = np.arange(2000) % 2 == 0
    y = p + np.where(is_heavy, 2, -2) + rng.normal(size=2000)
    for scale in (1e-9, 1e9):
        opinion = fit(x, y, p, weights=scale * np.where(is_heavy, 3.0, 1.0))
        assert np.mean(estimates(opinion, x, p) - p) == pytest.approx(1, abs=0.15)


def test_one_wild_outcome_changes_little():
    rng, x, truth = draw(3000)
    p, y = truth + jaggedness(x), truth + rng.normal(size=3000)
    y[5] = 1e9
    assert share_left(estimates(fit(x, y, p), x, p), p, truth) < 0.25


def test_idle_columns_change_nothing_and_a_pickle_agrees():
    rng, x, truth = draw(2000)
    p, y = truth + jaggedness(x), truth + (x[:, 2] > 0) + rng.normal(size=2000)
    wide = np.column_stack([rng.normal(size=(2000, 10)), x, np.arange(2000), np.ones(2000)])
    narrow, padded = fit(x, y, p), pickle.loads(pickle.dumps(fit(wide, y, p, categories=[14])))
    assert narrow.is_helpful
    np.testing.assert_array_equal(padded.out_of_fold, narrow.out_of_fold)
    np.testing.assert_array_equal(estimates(padded, wide, p), estimates(narrow, x, p))

    echo = np.column_stack([x, x[:, 1] + rng.normal(size=2000)])
    told = fit(echo, y, p, is_used=np.arange(5) < 2)
    np.testing.assert_array_equal(told.out_of_fold, narrow.out_of_fold)


def test_it_learns_from_levels_missing_values_and_infinities_and_takes_unseen_ones():
    rng, x, p = draw(5000)
    x[:, 2], x[::5, 3], x[1::5, 3] = rng.integers(100, size=5000), np.nan, np.inf
    truth = p + x[:, 2] % 2 + np.isnan(x[:, 3]) - np.isinf(x[:, 3])
    opinion = fit(x, truth + rng.normal(0, 0.5, 5000), p, categories=[2])
    assert share_left(opinion.out_of_fold[:, 0], p, truth) < 0.1
    odd = np.array([[np.nan, -np.inf, 100, 0], [0, 0, np.nan, -np.inf], [0, 0, -1, 0]])
    assert estimates(opinion, odd, np.zeros(3)) == pytest.approx(0.5, abs=1)


@pytest.mark.parametrize("n_classes", [3, 40])
def test_classes_are_corrected_and_sum_to_one(n_classes):
    rng, x, _ = draw(3000)
    scores = x @ rng.normal(size=(4, n_classes))
    truth, p = softmax(scores, axis=1), softmax(2 * scores, axis=1)
    opinion = fit(x, rng.multinomial(1, truth), p, "probability")
    for estimate in (opinion.out_of_fold, estimates(opinion, x, p)):
        np.testing.assert_allclose(estimate.sum(axis=1), 1)
        assert share_left(estimate, p, truth) < 0.3


@pytest.mark.parametrize("kind", ["mean", "probability"])
@pytest.mark.parametrize("model", [np.zeros_like, np.ones_like, np.round, lambda p: 0 * p + 0.1])
def test_constant_and_certain_predictions_are_corrected(model, kind):
    rng, x, signal = draw(2000)
    truth = expit(signal)
    p = model(truth)
    assert share_left(estimates(fit(x, rng.binomial(1, truth), p, kind), x, p), p, truth) < 0.1


def test_an_exact_model_and_an_outcome_without_events_are_left_alone():
    _, x, signal = draw(500)
    assert not fit(x, signal, signal * (1 + 1e-15)).is_helpful
    assert not fit(x, np.zeros(500), np.full(500, 0.002), "probability").is_helpful
    assert not fit(x, np.zeros(500), np.full(500, 0.002)).is_helpful


def test_a_sample_of_many_rows_keeps_their_rare_events(monkeypatch):
    monkeypatch.setattr(second_opinion, "MOST_ROWS_FITTED", 2000)
    monkeypatch.setattr(second_opinion, "BLOCK_ROWS", 7000)
    rng, x, signal = draw(60_000)
    truth = 0.01 * expit(signal)
    opinion = fit(x, rng.binomial(1, truth), 1.5 * truth, "probability")
    assert share_left(opinion.out_of_fold[:, 0], 1.5 * truth, truth) < 0.15


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ({"fits": True, "lean": 0.5}, (0, Doubt.NONE, False)),
        ({"fits": True, "lean": 0.5, "jaggedness": 0.5}, (0, Doubt.GAP, False)),
        ({"fits": True, "lean": -2, "quirk": -1.5}, (-1, Doubt.NONE, True)),
        ({"lean": 2, "quirk": 0.5}, (1, Doubt.NONE, False)),
        ({"fits": True, "lean": 2, "is_helpful": False}, (0, Doubt.GAP, False)),
        ({"fits": True, "lean": 0.7}, (0, Doubt.GAP, False)),
        ({"fits": True, "lean": 0.3, "size": 1.0}, (0, Doubt.RELATIVE_GAP, False)),
        ({"fits": True, "near_mean": 12}, (0, Doubt.UNLIKE_NEIGHBORS, False)),
        ({"fits": True, "near_mean": 12, "near_spread": 3}, (0, Doubt.NONE, False)),
        ({"is_biased": True, "bias": -1}, (-1, Doubt.NONE, False)),
        ({"is_biased": True, "bias": 1, "lean": 0.1, "quirk": -0.4}, (0, Doubt.UNCONFIRMED, False)),
        ({"is_biased": True, "bias": 1, "lean": -2, "quirk": -3}, (-1, Doubt.NONE, True)),
    ],
)
def test_the_rule(found, expected):
    plain = {"is_biased": False, "fits": False, "bias": 0.0, "near_mean": 10, "near_spread": 0.5}
    found = {name: np.array([value]) for name, value in (plain | found).items()}
    jaggedness = found.pop("jaggedness", [0.0])[0]
    lean, quirk = found.pop("lean", np.zeros(1)), found.pop("quirk", np.zeros(1))
    opinion = Opinion(10 + lean * found.pop("is_helpful", True), lean, quirk)
    ruling = rule(np.array([10.0]), opinion, tolerance=np.ones(1), jaggedness=jaggedness, **found)
    assert tuple(array[0] for array in ruling) == expected


def intervals(x, y, estimate, **options):
    return ConformalIntervals.fit(x, np.zeros(x.shape[1], bool), y, estimate, **options)


def covered(y, limits):
    return (limits[:, 0] <= y) & (y <= limits[:, 1])


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_follow_uneven_and_skewed_noise(coverage):
    rng, x, mean = draw(16_000)
    y = mean + np.exp(0.7 * x[:, 2]) * (rng.exponential(size=16_000) - 1)
    y[0] = 1e9
    fitted = intervals(x[:6000], y[:6000], mean[:6000])
    new = pickle.loads(pickle.dumps(fitted)).predict(x[6000:], mean[6000:], coverage)
    is_covered = covered(y, np.vstack([fitted.out_of_fold(coverage), new]))
    for rows in (slice(6000), slice(6000, None)):
        assert is_covered[rows].mean() == pytest.approx(coverage, abs=0.025)
    assert is_covered[x[:, 2] > 1].mean() == pytest.approx(coverage, abs=0.06)
    assert np.mean(y[6000:] > new[:, 1]) == pytest.approx((1 - coverage) / 2, abs=0.015)


@pytest.mark.parametrize(
    ("n_rows", "expected"),
    [(1, [-np.inf, np.inf]), (8, [-np.inf, np.inf]), (9, [-9, 9]), (19, [1, 19]), (39, [2, 38])],
)
def test_few_rows_give_the_order_statistics_of_split_conformal(n_rows, expected):
    x = np.zeros((n_rows, 1))
    fitted = intervals(x, np.arange(1.0, n_rows + 1), np.zeros(n_rows))
    assert fitted.predict(x[:1], np.zeros(1), 0.9).tolist() == [expected]
    assert fitted.out_of_fold(0.9).shape == (n_rows, 2)


def test_intervals_allow_for_weights_clusters_and_exposure():
    rng, x, mean = draw(8000)
    noise, is_counted = rng.normal(size=8000), np.arange(8000) % 2

    def half_width(fitted, **options):
        return np.median(np.diff(fitted.predict(x, mean, 0.9, **options))) / 2

    weighted = intervals(x, mean + noise * (5 - 4 * is_counted), mean, weights=is_counted)
    assert half_width(weighted) == pytest.approx(norm.ppf(0.95), rel=0.06)
    assert half_width(intervals(x, mean + noise, mean, clusters=np.arange(8000) % 5)) == np.inf

    exposure = rng.uniform(0.1, 10, 8000) * (np.arange(8000) > 9)
    totals = intervals(x, mean * exposure + noise * np.sqrt(exposure), mean, exposure=exposure)
    assert half_width(totals, exposure=np.full(8000, 4)) == pytest.approx(
        2 * norm.ppf(0.95), rel=0.06
    )
    assert not totals.out_of_fold(0.9)[:10].any()


def test_an_outcome_that_is_never_negative_has_no_negative_limit():
    rng, x, signal = draw(2000)
    y = rng.poisson(np.exp(signal))
    limits = intervals(x, y, np.exp(signal)).out_of_fold(0.9)
    assert limits.min() == 0
    assert covered(y, limits).mean() == pytest.approx(0.9, abs=0.02)
