import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.proportion import confint_proportions_2indep
from support import drawn

import paribus

N_ROWS = 3000
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "sex": RNG.choice([1, 2], N_ROWS, p=[0.6, 0.4]),
        "age": RNG.integers(20, 80, N_ROWS),
        "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 91, N_ROWS), "D"),
    }
)
DATA["a"] = RNG.normal(size=N_ROWS) + 0.5 * (DATA.sex == 2)
DATA["default"] = 1 * (RNG.random(N_ROWS) < expit(DATA.a - 1 - (DATA.sex == 2)))
COLUMNS = {"sex": paribus.Column(label="gender", levels={1: "male", 2: "female"})}


def risk(rows):
    return expit(rows["a"] - 1)


def explain(data=DATA, y="default", model=risk, **options):
    options = {"features": ["a"], "cutoff": 0.3, "columns": COLUMNS, "label": "model"} | options
    return paribus.Explainer(model, data, y, **options)


def lines(result):
    return result.table.set_index(["group", "measure"])


@pytest.mark.parametrize("weights", [None, RNG.integers(0, 4, N_ROWS)], ids=["plain", "weighted"])
def test_group_rates_and_their_ratio_are_fairlearn_s(weights):
    table, flags = lines(explain(sample_weight=weights).segments("sex")), 1 * (risk(DATA) >= 0.3)
    rates = {
        "flagged": fair.selection_rate,
        "true_positive_rate": fair.true_positive_rate,
        "false_positive_rate": fair.false_positive_rate,
        "precision": metrics.precision_score,
        "accuracy": metrics.accuracy_score,
    }
    given = {"y_true": DATA.default, "sensitive_features": DATA.sex}
    params = {name: {"sample_weight": weights} for name in rates}
    frame = fair.MetricFrame(metrics=rates, y_pred=flags, sample_params=params, **given)
    for (group, name), wanted in frame.by_group.stack().items():
        assert table.value[str(group), name] == pytest.approx(wanted)
    wanted = fair.demographic_parity_ratio(y_pred=1 - flags, sample_weight=weights, **given)
    assert table.value["2", "unflagged_ratio"] == pytest.approx(wanted)


def test_gaps_have_newcombe_s_interval_and_welch_s_corrected_test():
    table, (men, women) = lines(explain().segments("sex")), [g for _, g in DATA.groupby("sex")]
    counts = [n for part in (women, men) for n in ((risk(part) >= 0.3).sum(), len(part))]
    wanted = confint_proportions_2indep(*counts, method="newcomb")
    assert table.loc[("2", "flagged"), ["gap_low", "gap_high"]].tolist() == pytest.approx(wanted)
    welch = stats.ttest_ind(risk(women), risk(men), equal_var=False)
    n_tests = len(table.loc["2"]) - 2
    found = stats.t.isf(table.p_value["2", "predicted"] / 2 / n_tests, welch.df)
    assert found == pytest.approx(welch.statistic, rel=0.002)
    assert table.value["2", "roc_auc"] == pytest.approx(
        metrics.roc_auc_score(women.default, women.a)
    )


def test_the_summary_names_a_bias_that_the_model_cannot_see():
    result, women = explain().segments("sex"), DATA[DATA.sex == 2]
    assert result.has_gaps and result.reference == "1"
    assert result.summary.startswith("model differs by gender in its bias")
    assert (
        f"For gender = female it expects {risk(women).sum():.0f} of {len(women):,}"
        in result.summary
    )
    assert f"and {women.default.sum()} " in result.summary and "female" in drawn(result.plot())
    assert not explain().segments("age").has_gaps


@pytest.mark.parametrize("reference", [2, 2.0, "2", "female"])
def test_the_reference_goes_by_its_value_or_its_word(reference):
    table = lines(explain().segments("sex", reference=reference))
    assert table.gap["1", "bias"] == -lines(explain().segments("sex")).gap["2", "bias"] != 0


def test_dates_go_by_period_numbers_by_quartile_and_columns_combine():
    data = DATA.assign(opened=DATA.opened.mask(DATA.age > 75))
    by_month = explain(data).segments("opened", reference="2024-02")
    assert by_month.groups == ("2024-01", "2024-02", "2024-03", "missing")
    assert by_month.sizes == (*data.groupby(data.opened.dt.month).size(), (DATA.age > 75).sum())
    assert explain().segments("age").sizes == tuple(pd.qcut(DATA.age, 4).value_counts(sort=False))
    both = explain().segments(["sex", "opened"], reference=(2, "2024-03"))
    assert both.sizes == tuple(DATA.groupby(["sex", DATA.opened.dt.month]).size())


def test_small_groups_and_a_group_of_one_class_are_named_and_not_overread():
    shop = np.array(["main"] * N_ROWS, object)
    shop[np.flatnonzero(DATA.default == 0)[:40]] = "safe"
    shop[-1], shop[-5:-1] = "one", "few"
    result = explain(DATA.assign(shop=shop)).segments("shop")
    table = lines(result)
    assert "Too few rows to test: few (4) and one (1)" in result.summary
    assert "All the rows of safe have one class" in result.summary
    assert table.p_value[["few", "one"]].isna().all() and table.high["one", "flagged"] > 0.7
    assert {"roc_auc", "true_positive_rate"}.isdisjoint(table.loc["safe"].index)
    assert "few (4" not in str(result.plot().spec())


def test_clusters_count_once_and_pair_the_groups_that_they_span():
    panel = DATA.loc[DATA.index.repeat(4)].reset_index(names="person")
    panel["visit"] = np.tile([1, 1, 2, 2], N_ROWS)
    panel["a"] += np.random.default_rng(1).normal(0, 1e-6, len(panel))
    explainer, ends = explain(panel, clusters="person"), ["gap_low", "gap_high"]
    wanted = lines(explain().segments("sex"))[ends]
    np.testing.assert_allclose(lines(explainer.segments("sex"))[ends], wanted, atol=3e-4)
    assert lines(explainer.segments("visit")).gap_high["2", "bias"] < 1e-5


def test_branches_that_err_alike_are_groups_and_not_clusters():
    rng = np.random.default_rng(2)
    data = DATA.assign(branch=rng.integers(0, 45, N_ROWS).astype(str))
    y = data.a + rng.normal(size=45)[data.branch.astype(int)] + rng.normal(size=N_ROWS)
    explainer = explain(data, y, lambda rows: rows["a"], cutoff=None)
    assert "share a value of branch" in explainer.performance().summary
    assert "in its bias" in explainer.segments("branch").summary


def test_without_outcomes_there_are_still_decisions():
    table = lines(explain(y=None, task="classification").segments("sex"))
    assert set(table.loc["2"].index) == {"predicted", "flagged", "flagged_ratio", "unflagged_ratio"}


def test_many_classes_and_rates():
    y = pd.cut(DATA.a + RNG.normal(size=N_ROWS), [-9, 0, 1, 9], labels=["low", "mid", "top"])
    model, is_woman = LogisticRegression().fit(DATA[["a"]], y), DATA.sex == 2
    table = explain(y=y, model=model, cutoff=None).segments("sex").table
    found = table.set_index(["group", "measure", "of_class"]).value["2", "bias", "top"]
    residuals = (y == "top") - model.predict_proba(DATA[["a"]])[:, 2]
    assert found == pytest.approx(residuals[is_woman].mean())

    years = DATA.age / 50
    claims = np.random.default_rng(3).poisson(years * risk(DATA))
    rates = explain(y=claims, cutoff=None, exposure=years, predicts="mean").segments("sex")
    wanted = claims[is_woman].sum() / years[is_woman].sum()
    assert lines(rates).value["2", "observed"] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("by", "reference", "cause"),
    [("sx", None, "Did you mean 'sex'"), ([], None, "by must"), (DATA.sex, None, "by must"),
     ("sex", 3, "none of the groups")],
)  # fmt: skip
def test_bad_arguments_are_named(by, reference, cause):
    with pytest.raises(paribus.InputError, match=cause):
        explain().segments(by, reference=reference)
