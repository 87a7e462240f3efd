"""The one interval and the one way to cut rows, each against an independent answer."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.proportion import proportion_confint

from paribus.data.feature import Feature
from paribus.stats.inference import Design
from paribus.stats.local_sums import LocalTerms, Sums
from paribus.stats.segments import Segments


@pytest.mark.parametrize("seed", range(5))
def test_the_variance_of_a_mean_is_statsmodels_cluster_robust_one(seed):
    rng = np.random.default_rng(seed)
    clusters = np.unique(rng.integers(40, size=300), return_inverse=True)[1]
    values, weights = rng.normal(size=300) + rng.normal(size=40)[clusters], rng.lognormal(size=300)
    options = {"groups": clusters, "use_correction": False}
    fit = sm.WLS(values, np.ones(300), weights).fit(cov_type="cluster", cov_kwds=options)
    design = Design(weights, clusters)
    assert design.mean(values).value == pytest.approx(fit.params[0])
    assert design.variance(values) == pytest.approx(fit.bse[0] ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_a_neighborhood_has_the_variance_of_its_part_of_the_design(seed):
    rng = np.random.default_rng(seed)
    design = Design(rng.lognormal(size=500), rng.permutation(500) // 7, 0.4)
    residuals, near = rng.normal(size=(500, 1)), rng.permutation(500)[:400].reshape(2, 200)
    sums = LocalTerms.of(design, residuals, residuals).sums(near, np.array([50, 200]))
    for row, step, size in [(0, 0, 50), (1, 0, 50), (1, 1, 200)]:
        found, rows = Sums(*sums[:, row, 0, step]), near[row, :size]
        part = design.take(rows)
        unbiased = part.n_effective / (part.n_effective - 1)
        assert found.n == part.n_clusters
        assert found.wc == pytest.approx(part.square_weights.sum())
        for error, power in ((found.standard_error, 1), (found.mean_square_error, 2)):
            assert error**2 == pytest.approx(unbiased * part.variance(residuals[rows, 0] ** power))


@pytest.mark.parametrize(("count", "trials"), [(0, 3), (0, 207), (3, 3), (1, 9), (40, 100)])
def test_a_proportion_gets_wilsons_interval(count, trials):
    found = Design(np.ones(trials)).proportion(np.arange(trials) < count)
    assert found[1:] == pytest.approx(proportion_confint(count, trials, method="wilson"), abs=1e-9)


def test_folds_keep_clusters_whole_and_share_out_a_rare_stratum():
    rng = np.random.default_rng(0)
    clusters, strata = np.arange(600) // 6, 1 * (np.arange(600) % 60 == 0)
    folds = Design(np.ones(600), clusters).folds(5, rng, strata)
    assert (folds.reshape(-1, 6) == folds[::6, None]).all()
    assert np.bincount(folds, strata).tolist() == [2] * 5


@pytest.mark.parametrize("seed", range(10))
def test_whole_weights_cut_as_repeated_rows_do_and_names_say_who_is_in(seed):
    rng = np.random.default_rng(seed)
    column, counts = rng.poisson(rng.uniform(1, 30), 200) * 1.0, rng.integers(1, 4, 200)
    segments = Segments.by_quantile(column, 4, 1.0 * counts)
    repeated = Segments.by_quantile(column.repeat(counts), 4)
    assert segments.codes.repeat(counts).tolist() == repeated.codes.tolist()
    names = segments.names(Feature("x", "number", float))
    for segment, rows in segments.members().items():
        if "up to" in names[segment]:
            assert column[rows].max() == float(names[segment].rpartition(" ")[2])
