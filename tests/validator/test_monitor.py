import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import chi2_contingency
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

import paribus
from paribus.stats.shift import Histogram, shift_p_value
from validation import monitoring

FEATURES = ["debt", "income", "unused"]


def draw(seed, n_rows=3000):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 3)), columns=FEATURES)


def total(rows):
    return 2 * rows.debt - rows.income.fillna(-1)


def risk(rows):
    return expit(total(rows) / 2)


def lines(result):
    return result.table.set_index("feature")


DATA, NEW = draw(0), draw(1)
LINEAR = paribus.Explainer(total, DATA)


def test_psi_is_the_textbook_sum_over_deciles():
    new = NEW.assign(debt=NEW.debt + 0.5)
    edges = [-np.inf, *DATA.debt.quantile(np.arange(1, 10) / 10), np.inf]
    before, now = (np.histogram(rows.debt, edges)[0] / 3000 for rows in (DATA, new))
    result = LINEAR.monitor(new)
    assert_allclose(lines(result).psi["debt"], (now - before) @ np.log(now / before), rtol=0.02)
    assert lines(result).query("is_shifted").index.tolist() == ["debt", "prediction"]
    assert result.has_shifted and result.summary.startswith("1 of 3 features shifted")


def test_the_p_value_is_that_of_the_g_test():
    counts = np.array([[3000, 5000, 2000], [1400, 2550, 1050]])
    ours = shift_p_value(*(Histogram(row / row.sum(), row.sum()) for row in counts))
    assert_allclose(ours, chi2_contingency(counts, lambda_=0).pvalue, rtol=0.01)


def test_a_shift_needs_size_as_well_as_significance():
    data, new = draw(0, 40_000), draw(1, 40_000) + np.array([0.1, 0, 0])
    explainer = paribus.Explainer(total, data)
    result = explainer.monitor(new)
    assert lines(result).p_value["debt"] < 1e-6 and not result.has_shifted
    assert explainer.monitor(new, min_psi=0).has_shifted


def test_a_shift_needs_significance_as_well_as_size():
    result = LINEAR.monitor(NEW[:12])
    assert lines(result).psi.min() > 0.1 and not result.has_shifted
    assert "so few rows" in result.summary


def test_effects_are_a_linear_models_terms():
    new = NEW + np.array([0.5, 0.3, 3])
    effects, moves = lines(LINEAR.monitor(new)).effect, new.mean() - DATA.mean()
    assert_allclose(effects[FEATURES], moves * [2, -1, 0], atol=0.01)
    assert effects["unused"] == 0
    assert_allclose(effects["prediction"], moves @ [2, -1, 0])


@pytest.mark.parametrize("changed", [{"income": np.nan}, {"town": "b"}])
def test_a_broken_column_gets_the_whole_effect_though_it_goes_with_others(changed):
    data = DATA.assign(income=DATA.debt + DATA.income / 3, town=np.where(DATA.debt > 0, "a", "b"))
    explainer = paribus.Explainer(lambda r: r.debt * (r.income.fillna(0) + (r.town == "a")), data)
    effects = lines(explainer.monitor(data.assign(**changed))).effect
    assert abs(effects["prediction"]) > 0.3 and abs(effects["debt"]) < 0.01
    assert_allclose(effects[[*changed]], effects["prediction"], atol=0.01)


def test_a_blanked_column_is_named_with_what_it_did_to_the_decisions():
    columns = {"income": paribus.Column(label="yearly income")}
    explainer = paribus.Explainer(risk, DATA, predicts="probability", cutoff=0.6, columns=columns)
    new = NEW.assign(income=np.nan)
    result = explainer.monitor(new)
    shares = [(risk(rows) >= 0.6).mean() for rows in (DATA, new)]
    assert "yearly income is missing in 100% of rows, against 0% before" in result.summary
    assert_allclose(result.periods.loc[0, ["flagged_before", "flagged_now"]].tolist(), shares)
    assert result.periods.uncovered[0] == 1
    assert_allclose(result.decisions.effect[1], np.diff(shares)[0], atol=0.03)


@pytest.mark.parametrize(
    ("income", "words"),
    [
        (NEW.income * 2, "income is spread differently"),
        (NEW.income + 1, "income averages"),
        (NEW.income.mask(NEW.index < 90), "income is missing in 3% of rows"),
    ],
)
def test_the_summary_tells_the_kind_of_shift(income, words):
    assert words in LINEAR.monitor(NEW.assign(income=income)).summary


def test_a_new_level_and_a_constant_that_changes_are_shifts():
    data = DATA.assign(town=["a", "b"] * 1500, version=1)
    new = NEW.assign(town=["a", "b", "c"] * 1000, version=2)
    result = paribus.Explainer(total, data).monitor(new)
    assert lines(result).query("is_shifted").index.tolist() == ["town", "version"]
    assert "town is c in 33% of rows, against 0% before" in result.summary


@pytest.mark.parametrize(
    ("periods", "names"),
    [
        (
            pd.date_range("2024-01-01", "2024-03-31", periods=3000),
            ["2024-01", "2024-02", "2024-03"],
        ),
        (np.repeat(["Jan", "Feb", "Mar"], 1000), ["Jan", "Feb", "Mar"]),
        (np.repeat([202401, 202402, 202403], 1000), ["202401", "202402", "202403"]),
    ],
)
def test_periods_come_in_order_and_only_the_shifted_one_is_named(periods, names):
    new = NEW.assign(when=periods, debt=NEW.debt + (NEW.index >= 2000))
    result = LINEAR.monitor(new, by="when")
    assert result.periods.period.tolist() == names
    assert result.periods.is_shifted.tolist() == [False, False, True]
    assert result.plot().to_dict()


@pytest.mark.parametrize("new_has_column", [True, False])
def test_rows_of_one_account_count_as_one(new_has_column):
    def panel(seed):
        rows = draw(seed, 50).assign(account=range(50))
        return rows.loc[rows.index.repeat(20)].reset_index(drop=True)

    new = panel(1) if new_has_column else panel(1)[FEATURES]
    assert paribus.Explainer(total, panel(0), features=FEATURES).monitor(new).has_shifted
    explainer = paribus.Explainer(total, panel(0), features=FEATURES, clusters="account")
    assert not explainer.monitor(new).has_shifted


def test_weights_undo_a_biased_sample_on_either_side():
    def biased(rows):
        kept = rows[(rows.debt > 0) | (rows.index % 5 == 0)]
        return kept.assign(weight=np.where(kept.debt > 0, 1, 5))

    explainer = paribus.Explainer(total, biased(DATA), features=FEATURES, sample_weight="weight")
    assert not explainer.monitor(NEW).has_shifted
    assert not explainer.monitor(biased(NEW)).has_shifted
    assert explainer.monitor(biased(NEW)[FEATURES]).has_shifted


def test_the_expected_scores_follow_a_shift_without_outcomes():
    rng, new = np.random.default_rng(2), NEW.assign(debt=NEW.debt / 5)
    y, later = (1 * (rng.random(3000) < risk(rows)) for rows in (DATA, new))
    expected = paribus.Explainer(risk, DATA, y).monitor(new).expected.set_index("scoring")
    low, high = expected.loc["roc_auc", ["low", "high"]]
    assert low < roc_auc_score(later, risk(new)) < high < roc_auc_score(y, risk(DATA))

    y, signal = total(DATA) + rng.normal(size=3000), total(new).var()
    expected = paribus.Explainer(total, DATA, y).monitor(new).expected.set_index("scoring")
    low, high = expected.loc["r2", ["low", "high"]]
    assert low < signal / (signal + 1) < high < r2_score(y, total(DATA))


def test_many_classes_get_expected_scores():
    y = np.digitize(total(DATA) + np.random.default_rng(2).logistic(size=3000), [-1, 1])
    explainer = paribus.Explainer(LogisticRegression().fit(DATA, y), DATA, y)
    expected = explainer.monitor(NEW).expected.set_index("scoring").score
    measured = explainer.performance().table.set_index("scoring").score
    assert len(expected) == 5
    assert_allclose(expected, measured[expected.index], atol=0.04)


def test_expected_scores_outlive_a_refit_and_a_pickle():
    y = 1 * (np.random.default_rng(2).random(3000) < risk(DATA))
    model = LogisticRegression().fit(DATA, y)
    expected = paribus.Explainer(model, DATA, y).monitor(NEW).expected
    result = paribus.Explainer(model, DATA, y).monitor(NEW)
    model.fit(DATA, 1 - y)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).expected, expected)


def test_the_share_in_a_weak_spot_is_followed():
    y = total(DATA) + 3 * (DATA.unused > 1) + np.random.default_rng(2).normal(size=3000)
    line = paribus.Explainer(total, DATA, y).monitor(NEW + np.array([0, 0, 1])).periods.iloc[0]
    assert_allclose([line.in_weak_spots_before, line.in_weak_spots_now], [0.16, 0.5], atol=0.04)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (NEW.drop(columns="income"), {}, "no column 'income'"),
        (NEW, {"by": "month"}, "not a column of rows"),
        (NEW, {"by": "debt"}, "3,000 values"),
        (NEW, {"min_psi": -1}, "min_psi"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, options, cause):
    with pytest.raises(paribus.InputError, match=cause):
        LINEAR.monitor(rows, **options)


def test_the_claims_hold_in_a_quick_run():
    assert [claim for claim in monitoring.claims(quick=True) if not claim.holds] == []


@pytest.mark.parametrize("broken", [999, np.inf, NEW.unused + 3, DATA.unused.max()])
def test_a_broken_feed_within_an_end_decile_is_seen(broken):
    explainer = paribus.Explainer(lambda rows: rows.debt + rows.unused.clip(-5, 5) ** 2, DATA)
    new = NEW.assign(unused=NEW.unused.mask(NEW.unused > 1.45, broken))
    assert lines(explainer.monitor(new)).is_shifted[FEATURES].tolist() == [False, False, True]


def test_a_small_shift_counts_only_where_it_moves_the_predictions():
    found = lines(LINEAR.monitor(NEW + np.array([0.25, 0, 0.25])))
    assert (found.psi < 0.1).all() and found.p_value["unused"] < 0.05
    assert found.is_shifted[FEATURES].tolist() == [True, False, False]


@pytest.mark.parametrize("n_broken", [6, 200, 900])
def test_scores_are_forecast_for_the_covered_rows_alone(n_broken):
    y = total(DATA) + np.random.default_rng(2).normal(size=3000)
    new = NEW.assign(debt=NEW.debt.mask(NEW.index < n_broken, 999))
    result = paribus.Explainer(total, DATA, y).monitor(new)
    line = result.expected.set_index("scoring").loc["r2"]
    signal = total(NEW[n_broken:]).var()
    assert line.low < signal / (signal + 1) < line.high < 0.87
    assert_allclose(1 - line.covered, n_broken / 3000, rtol=0.1)
    assert "That leaves out" in result.summary


def test_no_score_is_forecast_if_most_rows_are_uncovered():
    y = total(DATA) + np.random.default_rng(2).normal(size=3000)
    result = paribus.Explainer(total, DATA, y).monitor(NEW.assign(debt=NEW.debt * 100))
    assert result.expected.empty and "No score can be foreseen" in result.summary


@pytest.mark.parametrize(("factor", "has_column"), [(1, True), (1, False), (0.1, True)])
def test_the_expected_error_of_a_rate_follows_the_exposure(factor, has_column):
    def rate(rows):
        return np.exp(rows.debt / 3)

    rng = np.random.default_rng(2)
    data, new = (rows.assign(years=rng.lognormal(size=3000)) for rows in (DATA, NEW))
    y, new["years"] = rng.poisson(rate(data) * data.years), factor * new.years
    explainer = paribus.Explainer(rate, data, y, features=FEATURES, exposure="years")
    expected = explainer.monitor(new if has_column else NEW).expected.set_index("scoring").score
    by_poisson = np.sqrt(rate(new).sum() / new.years.sum())
    assert_allclose(-expected["neg_root_mean_squared_error"], by_poisson, rtol=0.06)
    assert "neg_mean_absolute_error" not in expected


def test_many_rows_in_a_gap_of_the_data_are_left_out_too():
    data, new = (rows.assign(income=rows.debt + rows.income / 20) for rows in (DATA, NEW))
    new["income"] = new.income.mask((new.index < 1500) & new.debt.abs().between(0.7, 2), -new.debt)
    y = total(data) + np.random.default_rng(2).normal(size=3000)
    covered = paribus.Explainer(total, data, y).monitor(new).expected.covered
    assert_allclose(covered, (new.income != -new.debt).mean(), atol=0.04)
