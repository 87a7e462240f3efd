"""The pieces of a verdict, each against an independent answer."""

import numpy as np
import pytest
from scipy import stats

from paribus._runtime.blocks import Runner
from paribus.stats.bias import EventTest, MeanTest, number_test
from paribus.stats.clusters import copies
from paribus.stats.histograms import ResidualRanks, bin_of, round_edges
from paribus.stats.inference import Design
from paribus.stats.local_sums import LocalTerms, Sums
from paribus.stats.residual_patterns import Terms, pair_effects, single_effects
from paribus.stats.segments import Segments


def sums_of(outcomes, predictions, weights=None, positions=None):
    """Of each row of `positions`, or of all the rows together."""
    weights = np.ones(len(outcomes)) if weights is None else weights
    positions = np.arange(len(outcomes))[None] if positions is None else positions
    columns = ((outcomes - predictions)[:, None], predictions[:, None])
    terms = LocalTerms.of(Design(weights), *columns, columns[1] * (1 - columns[1]))
    sums = terms.sums(positions, np.array(positions.shape[1:]))
    return Sums(*sums[:, :, 0, 0])


def test_equal_predictions_give_the_exact_binomial_tail_and_interval():
    sums = sums_of(np.arange(200) < 1, np.full(200, 0.04))
    assert EventTest().tail(sums) == pytest.approx(stats.binom.cdf(1, 200, 0.04))
    _, above = EventTest().margins(sums, 0.025)
    assert 1 / 200 + above == pytest.approx(stats.binomtest(1, 200).proportion_ci().high)


@pytest.mark.parametrize("seed", range(8))
def test_the_tail_is_close_to_the_poisson_binomial_one(seed):
    rng = np.random.default_rng(seed)
    risks = rng.beta(1, rng.choice([3, 10, 30]), 160)
    chances = np.ones(1)
    for risk in risks:
        chances = np.convolve(chances, [1 - risk, risk])
    count = np.searchsorted(np.cumsum(chances), 0.005)
    exact = chances[: count + 1].sum()
    found = EventTest().tail(sums_of(np.arange(160) < count, risks))
    t_test = stats.ttest_1samp((np.arange(160) < count) - risks, 0).pvalue / 2
    assert found == pytest.approx(max(exact, t_test), rel=0.2)


def test_one_error_is_not_fatal_for_a_model_that_is_certain_but_many_are():
    with np.errstate(all="ignore"):
        one, many = (sums_of(np.arange(100) < count, np.zeros(100)) for count in (1, 15))
        assert EventTest().tail(one) > 0.1
        assert EventTest().tail(many) < 1e-4


def test_normal_noise_gets_about_students_test():
    noise, ones = np.random.default_rng(0).normal(size=20_000), np.ones(20_000)
    test = MeanTest.of(noise, ones, np.array([50]))
    sums, t_test = sums_of(noise[:50] + 0.2, np.zeros(50)), stats.ttest_1samp(noise[:50] + 0.2, 0)
    assert t_test.pvalue <= 2 * test.tail(sums) * (1 + 1e-9) <= 1.3 * t_test.pvalue
    half_width = np.ptp(t_test.confidence_interval()) / 2
    np.testing.assert_allclose(test.margins(sums, 0.025), half_width, rtol=0.04)


@pytest.mark.parametrize("kind", ["events", "skewed", "counts"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_interval_excludes_zero_just_when_the_tail_is_small(kind, is_weighted):
    rng = np.random.default_rng(0)
    truth, weights = rng.beta(1, 3, 5000), rng.lognormal(size=5000) ** is_weighted
    outcomes = {
        "events": 1.0 * (rng.random(5000) < truth),
        "skewed": truth * rng.lognormal(-0.5, 1, 5000),
        "counts": 1.0 * rng.poisson(truth),
    }[kind]
    for predictions in (truth * 0.3, truth**0.6):
        test = EventTest()
        if kind != "events":
            test = number_test(outcomes, outcomes - predictions, Design(weights), np.array([80]))
        sums = sums_of(outcomes, predictions, weights, rng.integers(5000, size=(500, 80)))
        below, above = test.margins(sums, 0.025)
        excludes = (sums.bias > below) | (sums.bias < -above)
        assert 0 < excludes.mean() < 1
        np.testing.assert_array_equal(excludes, test.tail(sums) < 0.025)


@pytest.mark.parametrize("seed", range(5))
def test_kolmogorov_smirnov_is_scipys_with_ties_and_with_weights_as_repeats(seed):
    rng = np.random.default_rng(seed)
    residuals, counts = rng.normal(size=300).round(1), rng.integers(4, size=300)
    near = rng.choice(300, 40, replace=False)
    groups = [np.repeat(f(residuals, near), f(counts, near)) for f in (np.take, np.delete)]
    statistic, _ = ResidualRanks.of(residuals, 1.0 * counts).kolmogorov_smirnov(near[None])
    assert statistic == pytest.approx(stats.ks_2samp(*groups).statistic)


@pytest.mark.parametrize("ends", [(0, 0), (-1, 1), (0.3, 0.7), (5, 5), (-3e9, 1e7), (1e-9, 3e-9)])
def test_bins_cover_every_residual(ends):
    edges = round_edges(*ends)
    assert bin_of(np.array(ends), edges).tolist() == [0, len(edges) - 2]
    assert len(edges) < 36


def test_copies_are_told_from_rows_that_agree_by_chance():
    rng = np.random.default_rng(0)
    cells, classes = np.repeat(np.arange(1000), 3), rng.integers(2, size=3000)
    amounts = rng.exponential(size=3000) * classes
    assert (copies(cells, np.repeat(classes[:1000], 3)) == cells).all()
    assert copies(cells, classes) is None
    assert copies(cells, amounts) is None
    amounts[:3] = 1.234
    assert copies(cells, amounts)[:5].tolist() == [0, 0, 0, 1, 2]


def test_patterns_are_laid_to_the_right_features_and_not_to_one_that_follows_them():
    rng = np.random.default_rng(0)
    x, ones = rng.normal(size=(5, 4000)), np.ones(4000)
    x[1] = x[0] + 0.5 * x[1]
    residuals = 0.5 * x[0] ** 2 + 0.4 * x[2] * x[3] + rng.normal(size=4000)
    fine, coarse = ([Segments.by_quantile(column, n).filled() for column in x] for n in (10, 4))
    singles, rest = single_effects(Terms(ones, residuals, ones, ones), fine, coarse, 0.01)
    assert singles.argmax() == 0
    assert singles[1:].max() < singles[0] / 4
    assert np.flatnonzero(pair_effects(rest, coarse, 0.01, Runner())).tolist() == [2, 3]


def test_a_common_value_and_missing_are_groups_of_their_own():
    column = np.concatenate([np.zeros(80), np.arange(1, 11), np.full(10, np.nan)])
    assert Segments.by_quantile(column, 4).filled().tolist() == [0] * 80 + [1] * 10 + [2] * 10
    assert Segments.by_quantile(1 - column[:81], 4).filled().tolist() == [1] * 80 + [0]
