"""What the explorer answers, for each kind of model and column."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from live.loans import ask, explainer, loans, risk
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import paribus
from paribus.live import answers, finder

TABLE = loans(1500)
RNG = np.random.default_rng(1)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=["a", "b", "c"])
TOTAL = X["a"] + 2 * X["b"] + RNG.normal(size=400)


@pytest.fixture(scope="module")
def scorecard():
    return explainer(TABLE)


@pytest.fixture(scope="module")
def explorer(scorecard):
    with scorecard.explore(open_browser=False) as running:
        yield running


def explore(model, data, y=None, **options):
    return paribus.Explainer(model, data, y, **options).explore(open_browser=False)


def positions(explorer, **state):
    first = ask(explorer, "rows", **state)
    rest = (ask(explorer, "rows", page=page, **state) for page in range(1, first["n_pages"]))
    return [position for page in (first, *rest) for position in page["positions"]]


def test_filters_and_sorting_agree_with_pandas(explorer):
    kept = TABLE.assign(risk=risk(TABLE)).query("0.3 <= risk <= 0.45 and branch == 'north'")
    state = {"low": "30", "high": "45%", "by": "branch", "group": 0}
    for sort, keys in ("lowest", kept["risk"]), ("cutoff", abs(kept["risk"] - 0.4)):
        expected = keys.sort_values(kind="stable").index.tolist()
        assert positions(explorer, sort=sort, **state) == expected
    by_late = ask(explorer, "rows", sort="segment", by="late")["positions"]
    assert by_late == TABLE.query("late == 0").index[:20].tolist()
    assert (TABLE["late"][ask(explorer, "rows", sort="spot")["positions"]] == 3).all()


def test_a_whole_id_comes_before_those_that_hold_it(explorer):
    found = ask(explorer, "rows", find=" c-14 ", sort="highest")
    assert found["match"] == found["positions"][0] == 14
    assert found["count"] == "111 of 1,500 rows"
    assert ask(explorer, "rows", find="nobody")["positions"] == []


def test_the_verdict_filter_gives_those_of_local_fidelity_and_says_where_it_stops(
    scorecard, explorer, monkeypatch
):
    is_low = scorecard.local_fidelity(TABLE).table["verdict"] == "underpredicts"
    expected = np.flatnonzero(is_low).tolist()
    assert expected and positions(explorer, verdict="underpredicts") == expected
    assert not ask(explorer, "rows", verdict="underpredicts")["note"]
    assert ask(explorer, "trust", row=expected[0])["now"][0] == "underpredicts"
    monkeypatch.setattr(finder, "MOST_COMPARISONS", 0)
    assert positions(explorer, verdict="underpredicts") == [k for k in expected if k < 500]
    assert "only the first 500 of 1,500 rows" in ask(explorer, "rows", sort="verdict")["note"]


def test_its_sentences_and_reasons_are_the_reports(scorecard, explorer, monkeypatch):
    row = TABLE.iloc[[7]].assign(late=3, client="C-7 as changed").drop(columns="default")
    state, summary = {"row": 7, "set_late": "3"}, scorecard.report(row).summary
    assert ask(explorer, "prediction", **state)["sentence"] in summary
    assert ask(explorer, "trust", **state)["text"] in summary
    raises = dict(ask(explorer, "reasons", **state)["sides"])["raises"]
    named = [setting.rpartition(": ")[0] for _, setting, _ in raises]
    assert named == scorecard.reasons(row).table["reason"].tolist()


def test_a_million_rows_stay_on_the_server():
    table = pd.DataFrame({"a": RNG.normal(size=10**6), "b": np.arange(10**6) % 7})
    with explore(lambda rows: rows["a"] + rows["b"], table) as explorer:
        first = ask(explorer, "rows", sort="highest")
        assert first["count"] == "1,000,000 rows"
        assert first["positions"][0] == (table["a"] + table["b"]).idxmax()
        assert ask(explorer, "rows", find="999999")["match"] == 999_999
        others = [
            ask(explorer, kind, row=5, chart_a="") for kind in ("form", "profiles", "reasons")
        ]
    assert f"sample of {answers.MOST_BACKGROUND_ROWS:,} rows" in others[-1]["lead"]
    assert max(len(json.dumps(answer)) for answer in (first, *others)) < 60_000


def test_the_list_opens_without_predicting_every_row():
    sizes = []

    def model(rows):
        sizes.append(len(rows))
        return 1 / (1 + np.exp(-rows["a"]))

    with explore(model, X, TOTAL > 0, task="classification") as explorer:
        sizes.clear()
        headings = [heading for _, heading, _ in ask(explorer, "rows")["columns"]]
    assert "Decision" in headings and max(sizes) < len(X) / 2


def test_advice_does_not_lead_back_over_the_cut_off(explorer):
    answer = ask(explorer, "advice", row=7, from_late="0")
    assert "options" not in answer and "already meets" in answer["note"]


def test_an_odd_row_is_marked_without_outcomes_too():
    table = X.assign(b=X["a"] + X["b"] / 10)
    with explore(lambda rows: rows["a"] + rows["b"], table) as explorer:
        marks = [
            ask(explorer, "trust", row=0, set_a=a, set_b=b)["oddity"]
            for a, b in [(0.1, 0.1), (-1.5, 1.5), (50, 50)]
        ]
    assert not marks[0] and marks[1] and marks[2] == "Unlike any real row"


MODELS = {
    "regression": lambda: (HistGradientBoostingRegressor(max_iter=5).fit(X, TOTAL), X, TOTAL),
    "no outcomes": lambda: (lambda rows: rows["a"] * 3, X),
    "array": lambda: (LinearRegression().fit(X.values, TOTAL), X.values, TOTAL.values),
    "polars": lambda: (LinearRegression().fit(pl.from_pandas(X), TOTAL), pl.from_pandas(X), TOTAL),
    "labels": lambda: (LinearSVC().fit(X, TOTAL > 0), X, TOTAL > 0),
    "classes": lambda: (LogisticRegression().fit(X, y := np.digitize(TOTAL, [-1, 1])), X, y),
}


@pytest.mark.parametrize("kind", MODELS)
def test_every_question_is_answered_for(kind):
    with explore(*MODELS[kind]()) as explorer:
        name = ask(explorer, "form", row=0)["fields"][0]["name"]
        state = {"row": 0, f"set_{name}": "1.5", f"chart_{name}": "", "target": "0.5"}
        for question in ("rows", "prediction", "trust", "reasons", "profiles", "advice", "report"):
            answer = ask(explorer, question, **state)
            assert not answer.keys() & {"error", "problem"}, (question, answer)
        assert ask(explorer, "prediction", **state)["changed"] == [name]


def test_of_many_classes_it_keeps_to_one():
    model, x, y = MODELS["classes"]()
    own, after = model.predict_proba(pd.concat([x[:1], x[:1].assign(b=-3 * np.sign(x["b"][0]))]))
    assert own.argmax() != after.argmax()
    state = {"row": 0, "set_b": -3 * np.sign(x["b"][0])}
    with explore(model, x, y) as explorer:
        for asked, k in ("", own.argmax()), (after.argmax(), after.argmax()):
            score, decision = ask(explorer, "prediction", **state, **{"class": asked})["now"]
            assert float(score.removesuffix("%")) == pytest.approx(100 * after[k], rel=0.05)
            assert decision == f"class {after.argmax()}"


@pytest.fixture(scope="module")
def mixed():
    """The model returns a checksum of the row that it was given."""
    kinds = pd.Series(RNG.choice(["flat", "house", "boat"], 200), name="kind")
    table = pd.DataFrame(
        {
            "debt": RNG.integers(1, 50, 200),
            "price": RNG.integers(50, 99, 200) + 0.5,
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200), "D"),
            "area": np.where(np.arange(200) % 9 == 1, -999, RNG.random(200)),
            "is_new": np.arange(200) % 2 == 0,
        }
    ).join(pd.get_dummies(kinds, prefix="kind"))
    table["ltv"], seen = table["debt"] / table["price"], []

    def model(rows):
        seen.append(rows.copy())
        return rows["ltv"] + rows["kind_boat"]

    with explore(model, table, columns={"area": paribus.Column(missing=-999)}) as explorer:
        yield explorer, table, seen


def test_the_model_gets_what_was_typed_with_tied_columns_consistent(mixed):
    explorer, table, seen = mixed
    typed = {"debt": " 1,200", "since": "2021-02-03", "area": "", "is_new": "False", "kind": "boat"}
    answer = ask(explorer, "prediction", row=0, **{f"set_{k}": v for k, v in typed.items()})
    expected = table[:1].assign(
        debt=1200, since=pd.Timestamp("2021-02-03"), area=-999.0, is_new=False, kind_boat=True,
        kind_flat=False, kind_house=False, ltv=1200 / table["price"][0],
    )  # fmt: skip
    assert not answer["problems"]
    pd.testing.assert_frame_equal(seen[-1], expected, check_dtype=False)
    kinds = {field["name"]: field["kind"] for field in ask(explorer, "form", row=0)["fields"]}
    assert (kinds["ltv"], kinds["kind"]) == ("computed", "category") and "kind_boat" not in kinds


def test_a_chart_shows_what_typing_each_value_would_give(mixed):
    explorer, table, _ = mixed
    [(_, panel)] = ask(explorer, "profiles", row=0, chart_debt="")["panels"]
    points = pd.DataFrame(max(panel["datasets"].values(), key=len)).dropna(subset="prediction")
    assert points["x"].nunique() > 10
    expected = points["x"] / table["price"][0] + table["kind_boat"][0]
    np.testing.assert_allclose(points["prediction"], expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        *(("price", text, "Enter a number") for text in ("", "1,5", "inf", "nan", "1_0", "12 €")),
        ("price", "1e999", "too large"),
        ("price", "0", "ltv cannot follow"),
        ("debt", "2.5", "whole number"),
        ("debt", "1e30", "too large"),
        ("since", "03/02/2021", "year-month-day"),
        ("kind", "tent", "occurs in the data"),
    ],
)
def test_a_bad_value_is_named_and_not_used(mixed, name, text, message):
    answer = ask(mixed[0], "prediction", row=0, set_area="0.125", **{f"set_{name}": text})
    [(named, problem)] = answer["problems"]
    assert named == name and message in problem and answer["changed"] == ["area"]


@pytest.mark.parametrize("state", [{"row": 10**6}, {"row": -1}, {"row": "²"}, {"model": 1}])
def test_an_address_that_names_nothing_is_told_so(explorer, state):
    assert "there is no such" in ask(explorer, "prediction", **state)["error"]


def test_another_model_may_take_other_columns_and_have_other_rows():
    small = paribus.Explainer(LinearRegression().fit(X[["a"]], TOTAL), X)
    large = paribus.Explainer(lambda rows: rows["a"] + rows["c"], X[["a", "c"]][200:])
    with small.explore(open_browser=False, compare_with=[large]) as explorer:
        score, _ = ask(explorer, "prediction", model=1, row=3, set_c="10")["now"]
        assert "error" not in ask(explorer, "report", model=1, row=3, set_c="10")
    assert float(score) == pytest.approx(X["a"][3] + 10, abs=0.05)
    with pytest.raises(paribus.InputError, match="compare_with, has no column 'b'"):
        large.explore(open_browser=False, compare_with=[paribus.Explainer(lambda x: x["b"], X)])


def test_a_refitted_model_is_refused():
    model = LinearRegression().fit(X, TOTAL)
    with explore(model, X) as explorer:
        assert "error" not in ask(explorer, "prediction", row=0)
        model.fit(X, -TOTAL)
        assert "Explainer" in ask(explorer, "prediction", row=0)["error"]
