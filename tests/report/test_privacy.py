"""The pages for a whole model and for the person scored give no one else's value away."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import paribus
from paribus.plots.figure import scripts
from paribus.report.compare import compare_report
from paribus.report.monitor import monitor_report

N = 600
RNG = np.random.default_rng(0)
RARE = [f"Firm-{k}-{RNG.integers(10**6)}" for k in range(120)]
X = pd.DataFrame(
    {
        "person": [f"P{k}x{RNG.integers(10**6)}" for k in range(N)],
        "income": RNG.lognormal(10.5, 0.5, N).round(2),
        "account": RNG.choice(np.arange(10**6 + 7, 10**7, 10), N, replace=False),
        "joined": pd.Timestamp("2015") + pd.to_timedelta(RNG.choice(10**8, N) | 1, "s"),
        "employer": [*RARE, *RNG.choice(["Acme", "Bolt", "Crane"], N - len(RARE))],
        "children": [41, *RNG.integers(0, 3, N - 1)],
    }
)
IS_RARE = X["employer"].isin(RARE).to_numpy()


def salary(rows):
    years = (rows["joined"] - pd.Timestamp("2015")).dt.days / 365
    firm = 9000 * (rows["employer"] == "Acme") + 30_000 * (rows["employer"] == RARE[3])
    return (rows["income"] + rows["account"] / 500 + 4000 * years + firm).to_numpy() + 2000 * rows[
        "children"
    ].to_numpy()


def risk(rows):
    return expit((salary(rows) - 65_000) / 15_000)


def bands(rows):
    return softmax(np.outer(salary(rows) - 65_000, [-1, 0, 1]) / 15_000, axis=1)


# The model is wrong for the rare employers and for high incomes, and one outcome is wild.
TRUTH = salary(X) + RNG.normal(0, 2000, N) + 25_000 * IS_RARE + 20_000 * (X["income"] > 6e4)
TRUTH = np.where(np.arange(N) == 300, 98_765_432.1, TRUTH).round(2)
TASKS = {
    "regression": (salary, TRUTH),
    "two classes": (risk, TRUTH > 65_000),
    "three classes": (bands, np.digitize(TRUTH, [55_000, 75_000])),
}


def recovered(page, rows=X, outcomes=TRUTH):
    """The planted values that are in the page's source, to five significant digits or more."""
    source = page.replace(scripts(), "")
    texts = [*rows["person"], *rows["employer"][rows["employer"].isin(RARE)]]
    found = [text for text in [*texts, *map(str, rows["joined"])] if text in source]
    written = re.findall(r"\d+(?:\.\d+)?", source)
    written += [text.replace(",", "") for text in re.findall(r"\d{1,3}(?:,\d{3})+", source)]
    numbers = np.unique(np.array(written, dtype=float))
    milliseconds = (rows["joined"] - pd.Timestamp(0)) // pd.Timedelta("1ms")
    for values in (rows["income"], rows["account"], outcomes, milliseconds):
        found += [v for v in values if np.abs(numbers - v).min() < 0.005]
    return found + ["98,765,432"] * ("98,765,4" in source)


@pytest.mark.parametrize("task", TASKS)
def test_the_page_on_a_model_gives_no_value_back(task):
    model, y = TASKS[task]
    own, other = (
        paribus.Explainer(function, X, y, id_column="person", features=X.columns[1:].tolist())
        for function in (model, lambda rows: model(rows.assign(income=0.6 * rows["income"])))
    )
    page = own.report(compare_with=[other]).html
    assert recovered(page) == []
    assert not re.search(r'"x":41(\.0)?,|"at":"41"', page.replace(scripts(), ""))
    assert all(name in page for name in ("Acme", "income", "account", "joined", "children"))
    assert "contains rows of the data" not in page


def test_the_search_does_find_values_on_the_page_that_says_it_has_them():
    explainer = paribus.Explainer(salary, X, TRUTH, id_column="person")
    page = explainer.report(X[:1]).html
    assert "contains rows of the data" in page
    assert len(recovered(page, X[1:], TRUTH[1:])) > 20


def test_rules_and_wild_rows_are_told_of_without_their_values():
    explainer = paribus.Explainer(salary, X, TRUTH, id_column="person")
    assert X["person"][300] in explainer.performance().summary
    assert "far off on 1 row" in explainer.report().html
    assert "employer is " in explainer.report().html


def test_a_value_that_only_one_cluster_has_is_not_shared():
    rows = X.loc[X.index[100:160].repeat(12)].reset_index(drop=True)
    y = salary(rows) + np.random.default_rng(1).normal(0, 2000, len(rows))
    explainer = paribus.Explainer(
        salary, rows, y, clusters="person", features=X.columns[1:].tolist()
    )
    assert recovered(explainer.report().html, rows, y) == []


def test_the_pages_on_two_models_and_on_new_rows_give_no_value_back():
    own, other = (
        paribus.Explainer(model, X[::2], TRUTH[::2], id_column="person")
        for model in (salary, lambda rows: salary(rows) + 20_000 * (rows["income"] > 6e4))
    )
    new = X[1::2].assign(income=(1.5 * X["income"]).round(2), employer=[*RARE, *["Acme"] * 180])
    pages = (
        compare_report(own.compare(other), [own._context, other._context]).html,
        monitor_report(own.monitor(new), own._context).html,
    )
    assert [recovered(page, rows) for page in pages for rows in (X, new)] == [[]] * 4


def test_too_few_rows_get_a_page_with_no_figures():
    report = paribus.Explainer(salary, X[:9], TRUTH[:9], id_column="person").report()
    assert "only 9 rows" in report.summary
    assert "datasets" not in report.html.replace(scripts(), "")


@pytest.mark.parametrize("vary", [["employer"], ["income", "account"], ["joined"]])
def test_the_letter_gives_no_other_value_back(vary):
    explainer = paribus.Explainer(salary, X, TRUTH, id_column="person")
    row = X[X["employer"] == "Bolt"].nsmallest(1, "joined")
    advice = explainer.advise(row, vary, at_least=salary(row)[0] + 10_000)
    assert advice.options or advice.nearest_miss
    assert recovered(advice.to_html(), X.drop(row.index), TRUTH) == []


@pytest.mark.parametrize(
    ("n_classes", "n_features", "n_levels"), [(100, 4, 0), (2, 500, 0), (2, 2, 5000)]
)
def test_a_page_is_bounded(n_classes, n_features, n_levels):
    rng = np.random.default_rng(0)
    n_rows = max(1500, 2 * n_levels)
    data = pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("x")
    y = (data["x0"] + rng.normal(size=n_rows)).rank().astype(int) * n_classes // (n_rows + 1)
    model = LogisticRegression(max_iter=500).fit(data, y)
    if n_levels:
        data["shop"] = [f"shop {k % n_levels}" for k in range(n_rows)]
        model = lambda rows: expit(rows["x0"] + rows["shop"].str.len() - 8)  # noqa: E731
    explainer = paribus.Explainer(model, data, y)
    for report in (explainer.report(), explainer.report(data[:1])):
        assert len(report.html) - len(scripts()) < 600_000


def test_segments_and_monotonicity_get_an_answer_and_a_step_and_name_no_row():
    explainer = paribus.Explainer(salary, X, TRUTH, id_column="person")
    report = explainer.report(
        segments=["employer", "income", "joined", "children"],
        monotonicity={"income": "up", "account": "down"},
    )
    assert recovered(report.html) == []
    finding = explainer.segments("income").summary.partition(". ")[0]
    assert f"Does it differ by income? {finding}." in report.summary
    assert "moves the wrong way with account for 600 of 600 rows" in report.summary
    assert "Refit salary with monotonic constraints." in report.summary
    assert any(name in explainer.segments("employer").summary for name in RARE)


def test_a_column_with_no_common_value_has_no_groups():
    rows = X[:50].assign(desk=[f"desk {k}" for k in range(50)])
    explainer = paribus.Explainer(salary, rows, TRUTH[:50], features=X.columns[1:].tolist())
    report = explainer.report(segments="desk")
    assert "No group of desk has 10 rows" in report.summary and "desk 1" not in report.html


def test_segments_are_refused_for_a_row():
    explainer = paribus.Explainer(salary, X, TRUTH, id_column="person")
    with pytest.raises(paribus.InputError, match="for the whole model"):
        explainer.report(X[:1], segments="employer")
