"""What is advised: valid, needed, cheap, different and robust."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import paribus
from benchmarks import advice as german


def uniform(n_features, n_rows=1000, seed=0):
    values = np.random.default_rng(seed).uniform(0, 100, (n_rows, n_features))
    return pd.DataFrame(values, columns=[f"x{j}" for j in range(n_features)])


def everywhere(data, value):
    return dict.fromkeys(data.columns, value)


def feature_sets(advice):
    return [{step.feature for step in option.steps} for option in advice.options]


def share_between(column, a, b):
    return abs((column <= a).mean() - (column <= b).mean())


@pytest.fixture(scope="module", params=["logistic", "XGBoost"])
def applicants(request):
    """Without outcomes, so that no second opinion passes over the cheapest option."""
    model, data, _, rows = german.workload(request.param)
    explainer, rows = paribus.Explainer(model, data), rows[:10]
    return model, data, rows, [explainer.advise(r, german.MIXED, at_least=0.5) for r in rows]


def test_every_option_meets_the_goal_and_needs_each_of_its_changes(applicants):
    model, data, rows, results = applicants
    for row, advice in zip(rows, results, strict=True):
        assert advice.rows.dtypes.equals(data.dtypes)
        scores = model.predict_proba(advice.rows)[:, 1]
        assert (scores >= 0.5).all()
        assert [option.prediction for option in advice.options] == pytest.approx(scores)
        for k, names in enumerate(feature_sets(advice)):
            suggested = advice.rows.iloc[[k]]
            assert names == {c for c in data if suggested[c].item() != row[c].item()}
            assert names <= set(german.MIXED) and len(names) <= 3
            undone = pd.concat([suggested.assign(**{name: row[name].item()}) for name in names])
            assert (model.predict_proba(undone)[:, 1] < 0.5).all()


def test_cost_is_near_that_of_brute_force(applicants):
    model, data, rows, results = applicants
    best = np.array([german.brute_force(model, data, row, german.MIXED) for row in rows])
    own = [german.cheapest(model, data, r, a.rows) for r, a in zip(rows, results, strict=True)]
    assert [advice.options[0].cost for advice in results] == pytest.approx(own)
    assert np.median(own / best) <= 1.05


def test_options_rise_in_cost_and_none_contains_an_earlier_one(applicants):
    results = applicants[-1]
    assert sum(len(advice.options) == 3 for advice in results) >= 8
    for advice in results:
        costs = [option.cost for option in advice.options]
        assert costs == sorted(costs)
        assert not any(a <= b for a, b in combinations(feature_sets(advice), 2))


def test_amounts_are_round(applicants):
    amounts = [
        step.suggested
        for advice in applicants[-1]
        for option in advice.options
        for step in option.steps
        if step.feature == "amount"
    ]
    assert len(amounts) >= 5 and all(amount % 10 == 0 for amount in amounts)


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_model_is_advised_as_its_closed_form_says(seed):
    """On uniform data, the steepest feature is used up first."""
    data, slopes = uniform(35, 4000), np.random.default_rng(seed).uniform(-1, 1, 35)
    first, second, third = np.sort(np.abs(slopes))[::-1][:3]
    goal = 50 * slopes.sum() + 50 * first + 50 * second + 20 * third
    advice = paribus.Explainer(lambda rows: rows @ slopes, data).advise(
        everywhere(data, 50), list(data), at_least=goal
    )
    assert advice.options[0].cost == pytest.approx(0.5 + 0.5 + 0.2, rel=0.05)


def test_more_changes_are_used_when_they_are_allowed_and_needed():
    data = uniform(8)
    explainer = paribus.Explainer(lambda rows: rows.sum(axis=1), data)
    row = everywhere(data, 50)
    assert not explainer.advise(row, list(data), at_least=660).options
    advice = explainer.advise(row, list(data), at_least=660, max_changes=6)
    assert len(advice.options[0].steps) == 6


def test_changes_that_only_work_together_are_found():
    data = uniform(6)
    explainer = paribus.Explainer(lambda r: 1.0 * ((r.x0 > 70) & (r.x1 < 20) & (r.x2 > 60)), data)
    [option] = explainer.advise(everywhere(data, 50), list(data), at_least=1).options
    assert {step.feature for step in option.steps} == {"x0", "x1", "x2"}
    assert option.cost == pytest.approx(0.2 + 0.3 + 0.1, rel=0.12)


@pytest.mark.parametrize("width", [5, 0.01, 0.0001])
@pytest.mark.parametrize("start", [10, 95])
def test_a_goal_with_two_ends_is_met_from_either_side(start, width):
    explainer = paribus.Explainer(lambda rows: rows.x0, uniform(2))
    advice = explainer.advise({"x0": start, "x1": 5}, "x0", at_least=61.237, at_most=61.237 + width)
    assert 61.237 <= advice.rows.x0.item() <= 61.237 + width


def test_a_round_amount_is_preferred_where_it_works():
    data = pd.DataFrame({"income": np.random.default_rng(0).uniform(1e4, 1e5, 2000)})
    advice = paribus.Explainer(lambda rows: rows.income, data).advise(
        {"income": 23_456.78}, ["income"], at_least=49_871.3
    )
    assert advice.rows.income.item() == 50_000


def test_rounding_does_not_cross_back_over_a_split():
    data = pd.DataFrame({"income": np.arange(0, 10_000, 7)})
    explainer = paribus.Explainer(lambda rows: 1.0 * (rows.income > 5000), data)
    income = explainer.advise({"income": 4000}, ["income"], at_least=1).rows.income
    assert income.dtype == np.int64 and 5000 < income.item() <= 5100


@pytest.mark.parametrize("dtype", ["int64", "float64", "float32"])
@pytest.mark.parametrize("direction", [1, -1])
def test_one_feature_advice_on_trees_is_exactly_optimal(dtype, direction):
    data = (uniform(2, 1500) * 50).astype(dtype)
    model = GradientBoostingRegressor(n_estimators=40, random_state=0)
    model.fit(data, data.x0 + 0.3 * data.x1)
    explainer, row = paribus.Explainer(model, data), data.iloc[[0]].assign(x0=2500).astype(dtype)
    cuts = np.concatenate(
        [t.tree_.threshold[t.tree_.feature == 0] for t in model.estimators_[:, 0]]
    )
    values = np.concatenate([data.x0, cuts - 1e-3, cuts + 1e-3, np.floor(cuts) + 1, np.floor(cuts)])
    tried = row.iloc[np.zeros(len(values), dtype=int)].assign(x0=values).astype(dtype)
    ordered = np.sort(data.x0)
    costs = np.abs(ordered.searchsorted(tried.x0, "right") - (ordered <= 2500).sum()) / len(data)
    for gain in (150, 700, 1300, 1900):
        goal = model.predict(row)[0] + direction * gain
        bound = {"at_least" if direction > 0 else "at_most": goal}
        best = costs[direction * (model.predict(tried) - goal) >= 0].min()
        assert explainer.advise(row, ["x0"], **bound).options[0].cost == pytest.approx(best)


@pytest.mark.parametrize("engine", ["auto", "generic"])
@pytest.mark.parametrize("direction", [1, -1])
def test_no_round_amount_is_cheaper_than_a_lone_change_on_trees(engine, direction):
    data = uniform(2, 3000) * 50  # the quartiles are 2,500 apart, so tens are round
    model = GradientBoostingRegressor(n_estimators=40, random_state=0).fit(data, data.x0)
    explainer, row = paribus.Explainer(model, data, engine=engine), data[:1].assign(x0=2500.0)
    tried = row.iloc[np.zeros(499, dtype=int)].assign(x0=np.arange(10.0, 5000, 10))
    costs = np.array([share_between(data.x0, 2500, value) for value in tried.x0])
    for gain in (150, 700, 1300, 1900):
        goal = model.predict(row)[0] + direction * gain
        bound = {"at_least" if direction > 0 else "at_most": goal}
        [step] = explainer.advise(row, ["x0", "x1"], **bound).options[0].steps
        assert step.suggested % 10 == 0
        best = costs[direction * (model.predict(tried) - goal) >= 0].min()
        assert step.cost == pytest.approx(best)


def spiky(rows):
    return 1.0 * ((rows.x0 > 70) | rows.x0.between(29.5, 30.5))


@pytest.mark.parametrize("as_tree", [False, True])
@pytest.mark.parametrize("vary", [["x0"], ["x0", "x1"]])
def test_a_narrow_spike_is_passed_over(as_tree, vary):
    data = uniform(2, 3000)
    model = DecisionTreeRegressor().fit(data, spiky(data)) if as_tree else spiky
    advice = paribus.Explainer(model, data).advise({"x0": 20, "x1": 50}, vary, at_least=0.5)
    assert 69.9 < advice.rows.x0.item() < 73


def test_a_spike_alone_is_no_advice_and_the_summary_says_why():
    explainer = paribus.Explainer(spiky, uniform(2, 3000))
    advice = explainer.advise({"x0": 20, "x1": 50}, {"x0": (0, 60)}, at_least=0.5)
    assert not advice.options and "narrow spike" in advice.summary


def test_advice_stays_where_the_data_has_rows():
    data = uniform(3)
    data["x1"] = data.x0 + np.random.default_rng(1).normal(0, 1, len(data))
    explainer = paribus.Explainer(lambda rows: 2 * (rows.x0 - rows.x1) + rows.x2, data)
    advice = explainer.advise({"x0": 50, "x1": 50, "x2": 10}, list(data), at_least=80)
    assert len(advice.rows)
    assert (advice.rows.x0 - advice.rows.x1).abs().max() < 20  # the cheapest would be 35 apart


def test_moderate_changes_are_found_when_the_cheapest_run_off_into_the_tails():
    x = np.random.default_rng(0).normal(size=(50_000, 6))
    slopes = np.array([4, 2, 2, 2, 0.2, 0.2])
    explainer = paribus.Explainer(lambda rows: rows @ slopes, x, x @ slopes)
    advice = explainer.advise([1.5, 0, 0, 0, 1.5, 1.5], explainer.features, at_least=16)
    assert advice.options and "uncovered" not in advice.table.verdict.tolist()


def test_a_gap_in_the_data_is_stepped_over():
    values = np.random.default_rng(0).uniform(0, 10, 1000) + 90 * (np.arange(1000) < 50)
    advice = paribus.Explainer(lambda rows: rows[:, 0], values[:, None]).advise(
        [5], ["x0"], at_least=30
    )
    assert 88 < advice.rows.item() < 96


def test_a_goal_out_of_reach_ends_with_the_nearest_miss():
    data, asked = uniform(30), []

    def model(rows):
        asked.append(len(rows))
        return rows @ np.arange(30.0)

    explainer, row = paribus.Explainer(model, data), everywhere(data, 50)
    advice = explainer.advise(row, dict.fromkeys(data, (40, 60)), at_least=1e6)
    assert len(advice.table) == len(advice.rows) == 0
    assert {s.feature: s.suggested for s in advice.nearest_miss.steps} == dict.fromkeys(
        ["x27", "x28", "x29"], 60
    )
    assert advice.nearest_miss.prediction == 50 * 435 + 10 * (27 + 28 + 29)
    assert "No way" in advice.summary and "nearest miss" in advice.summary
    assert sum(asked) < 30_000 and len(asked) < 25


def test_a_feature_without_effect_gives_no_near_miss():
    explainer = paribus.Explainer(lambda rows: rows.x0, uniform(2))
    advice = explainer.advise({"x0": 5, "x1": 5}, ["x1"], at_least=50)
    assert advice.nearest_miss is None and "No allowed change" in advice.summary


@pytest.mark.parametrize("start", [50, 70])
def test_a_row_that_meets_the_goal_needs_no_advice(start):
    explainer = paribus.Explainer(lambda rows: rows.x0, uniform(2))
    advice = explainer.advise({"x0": start, "x1": 5}, ["x0"], at_least=50)
    assert not advice.is_needed and len(advice.table) == 0 and advice.nearest_miss is None
    assert "already meets" in advice.summary


def test_cost_counts_a_weight_as_repeated_rows():
    data, weights = uniform(1, 300), np.random.default_rng(0).integers(0, 5, 300)
    explainer = paribus.Explainer(lambda rows: rows.x0, data, sample_weight=weights)
    advice = explainer.advise({"x0": 20}, ["x0"], at_least=60)
    repeated = data.x0.repeat(weights)
    assert advice.options[0].cost == pytest.approx(
        share_between(repeated, 20, advice.rows.x0.item())
    )


def test_the_engine_and_the_workers_do_not_change_the_answer():
    model, data, y, rows = german.workload("forest")
    tables = [
        pd.concat(
            paribus.Explainer(model, data, y, **settings).advise(row, vary, at_least=0.6).table
            for row, vary in zip(rows[:2], (german.MIXED, ["amount"]), strict=True)
        )
        for settings in ({"engine": "generic"}, {"engine": "tree"}, {"n_jobs": 2})
    ]
    assert len(tables[0])
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])
