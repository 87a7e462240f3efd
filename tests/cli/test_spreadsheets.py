"""What a spreadsheet adds to a table: totals, units, day numbers and outcomes still to come."""

import warnings
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import paribus
from paribus import InputError
from paribus.cli.loading.totals import summary_lines


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "rate": rng.integers(50, 300, 300) / 1000,
            "balance": rng.normal(3000, 4000, 300).round(2),
            "term": rng.integers(1, 6, 300),
        }
    )
    loss = 900 * table.rate + table.balance / 100 + table.term + rng.normal(0, 10, 300)
    return table.assign(loss=loss.round(2))


@pytest.fixture
def read(load, loans):
    def read(table, model=None, fitted_on=loans, name="data.csv", **options):
        model = LinearRegression() if model is None else model
        joblib.dump(model.fit(fitted_on.drop(columns="loss"), fitted_on["loss"]), "model.pkl")
        (table.to_excel if name.endswith("xlsx") else table.to_csv)(name, index=False)
        study = load("model.pkl", name, "loss", **options)
        return study.rows[study.features].assign(loss=study.y)

    return read


def below(table, *lines):
    return pd.concat([table, pd.DataFrame(map(dict, lines))], ignore_index=True)


def by_groups(table, line):
    groups = [table[start : start + 20] for start in range(0, len(table), 20)]
    return pd.concat(below(group, line(group)) for group in groups)


SUMMARIES = {
    "total": lambda t: below(t, {"id": "Total", **t.sum()}),
    "label among numbers": lambda t: below(t, {**t.sum(), "term": "Yhteensä"}),
    "no label": lambda t: below(t, t.sum()),
    "outcome alone": lambda t: below(t, {"loss": t.loss.sum()}),
    "stale total": lambda t: below(t, {"id": "Grand Total", **t[:200].sum()}),
    "rounded mean": lambda t: below(t, {"id": "Ø", **t.mean().round(2)}),
    "total and mean": lambda t: below(t, t.sum(), t.mean()),
    "sums beside a mean": lambda t: below(t, {**t.sum(), "rate": t.rate.mean()}),
    "total on top": lambda t: pd.concat([t.sum().to_frame().T, t]),
    "subtotals": lambda t: below(by_groups(t, lambda g: g.sum()), t.sum()),
    "group means": lambda t: by_groups(t, lambda g: {"id": "North average", **g.mean().round(2)}),
}


@pytest.mark.parametrize(
    ("kind", "name"), [*((kind, "data.csv") for kind in SUMMARIES), ("subtotals", "data.xlsx")]
)
def test_summary_lines_are_left_out_with_a_notice(read, loans, kind, name):
    with pytest.warns(UserWarning, match="left out .* a total or a mean"):
        pd.testing.assert_frame_equal(read(SUMMARIES[kind](loans), name=name), loans)


@pytest.mark.filterwarnings("error")
def test_levels_named_like_totals_and_rows_filled_with_means_are_data(read, loans):
    table = below(loans, {**loans.mean(), "loss": 5.0})
    assert len(read(table.assign(id=np.resize(["Total", "Good", "Average"], 301)))) == 301


def test_the_last_of_a_few_like_rows_may_have_the_level_average():
    rows = np.array([[30, 2, 7.5], [30, 2, 7.5], [30, 2, 7.5]])
    assert summary_lines(rows, [np.array([2])]) == []
    assert summary_lines(rows * [[1], [1], [2]], [np.array([2])]) == [2]


def test_an_infinite_cell_is_no_total(read, loans):
    assert len(read(loans.assign(rate=[np.inf, *loans.rate[1:]]))) == 300


def test_a_feature_without_any_value_is_reported(read, loans):
    with pytest.warns(UserWarning, match="no row has a value for 'term'"):
        read(loans.assign(term=None))


def test_ordinary_tables_have_no_summary_lines():
    rng = np.random.default_rng(0)
    draws = [
        lambda size: rng.integers(0, 3, size),
        lambda size: rng.integers(-20, 20, size),
        lambda size: rng.lognormal(3, 2, size).round(),
        lambda size: rng.normal(50, 5, size).round(1),
    ]
    for _ in range(300):
        size = rng.choice([3, 12, 40, 300])
        columns = [draws[i](size) for i in rng.integers(0, 4, rng.integers(2, 8))]
        table = np.column_stack(columns).astype(float).repeat(rng.integers(1, 4), axis=0)
        assert summary_lines(table, []) == []


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


AMOUNTS = {
    "dollars": lambda v: f"{'-' * (v < 0)}${abs(v):,.2f}",
    "sign inside": lambda v: f"US$ {v:,.2f}",
    "brackets": lambda v: f"({-v:,.2f})" if v < 0 else f"{v:,.2f}",
    "accounting": lambda v: f" $ ({-v:,.2f})" if v < 0 else f" $ {v:,.2f} ",
    "euros": lambda v: f"{german(v)}\u00a0€",
    "spaces and a true minus": lambda v: f"{v:,.2f} EUR".replace(",", " ").replace("-", "−"),
    "minus last": lambda v: f"{german(abs(v))}{'-' * (v < 0)}",
}


@pytest.mark.parametrize("write", AMOUNTS.values(), ids=AMOUNTS)
def test_amounts_of_money(read, loans, write):
    table = loans.assign(balance=loans.balance.map(write), loss=loans.loss.map(write))
    pd.testing.assert_frame_equal(read(table), loans)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["$5", "€5"], "'€5' in row 1.*one unit"), (["5%", "0.2"], "'0.2' in row 1.*one unit")]
    + [(["$5", cell], "row 1.*needs a number") for cell in ["(5", "$5k", "5-6", "-(5)"]],
)
def test_cells_that_are_not_one_kind_of_number_are_shown(read, loans, cells, cause):
    with pytest.raises(InputError, match=cause):
        read(loans.assign(rate=np.resize(cells, 300)))


def in_percent(table, name="rate"):
    return table.assign(**{name: table[name].map("{:.1%}".format)})


@pytest.mark.parametrize("factor", [1, 100])
@pytest.mark.parametrize("model", [LinearRegression(), RandomForestRegressor(5, random_state=0)])
def test_the_model_shows_the_scale_of_a_percent(read, loans, model, factor):
    truth = loans.assign(rate=loans.rate * factor)
    with pytest.warns(UserWarning, match=f"19.9% is {0.199 * factor:g},"):
        pd.testing.assert_frame_equal(read(in_percent(loans), model, truth), truth)


def test_a_percent_that_the_model_does_not_settle_needs_the_option(read, loans):
    alone = loans[["rate", "loss"]]
    with pytest.raises(InputError, match="--percent fraction"):
        read(in_percent(alone), fitted_on=alone)
    for percent, factor in [(["fraction"], 1), (["rate=points", "fraction"], 100)]:
        found = read(in_percent(alone), fitted_on=alone, percent=percent)
        np.testing.assert_allclose(found.rate, loans.rate * factor)


@pytest.mark.filterwarnings("ignore:.*suits the model")
@pytest.mark.parametrize("factor", [1, 100])
def test_an_outcome_in_percent_is_on_the_scale_of_the_predictions(read, loans, factor):
    shares = loans.assign(loss=(loans.loss / 1000).round(3))
    truth = shares.assign(loss=shares.loss * factor)
    np.testing.assert_allclose(read(in_percent(shares, "loss"), fitted_on=truth).loss, truth.loss)


@pytest.mark.parametrize("save", [in_percent, pd.DataFrame.copy])
def test_new_rows_in_percent_are_on_the_scale_of_the_data(run, loans, save):
    model = LinearRegression().fit(loans.drop(columns="loss"), loans.loss)
    joblib.dump(model, "model.pkl")
    save(loans).to_csv("data.csv")
    in_percent(loans[:3]).to_csv("new.csv")
    run("check", "model.pkl", "data.csv", "--target=loss", "--trust-pickle", "--rows=new.csv")
    expected = model.predict(loans[:3].drop(columns="loss"))
    np.testing.assert_allclose(pd.read_csv("verdicts.csv").prediction, expected)


def parse_rate(table):
    return table.assign(rate=table.rate.str.rstrip("%").astype(float), balance=table.balance / 10)


def test_a_transformer_that_parses_percents_gets_the_text_and_amounts_as_numbers(read, loans):
    truth = in_percent(loans)
    model = make_pipeline(FunctionTransformer(parse_rate), LinearRegression())
    found = read(truth.assign(balance=truth.balance.map(AMOUNTS["dollars"])), model, truth)
    assert found.to_dict("list") == truth.to_dict("list")


def month_by_accessor(table):
    return table.assign(start=table.start.dt.month)


def month_by_parsing(table):
    return table.assign(start=pd.to_datetime(table.start, format="mixed").dt.month)


@pytest.mark.parametrize("prepare", [month_by_accessor, month_by_parsing])
def test_dates_as_numbers_or_with_short_years_before_a_transformer(read, loans, prepare):
    start = pd.Series(pd.date_range("2024-01-01", periods=300))
    truth = loans.assign(start=start, balance=loans.balance.abs() + 30_000)
    model = make_pipeline(FunctionTransformer(prepare), LinearRegression())
    numbered = {"serial": 45292 + np.arange(300), "%Y%m%d": start.dt.strftime("%Y%m%d")}
    for date_format, cells in numbered.items():
        with pytest.raises(InputError, match=f"'start' has .*--date-format {date_format}"):
            read(truth.assign(start=cells), model, truth)
        found = read(truth.assign(start=cells), model, truth, date_format=date_format)
        assert found[["start", "balance"]].equals(
            truth[["start", "balance"]].astype(found.dtypes[["start", "balance"]])
        )
    short = truth.assign(start=start.dt.strftime("%d/%m/%y"))
    with pytest.warns(UserWarning, match="'01/01/24'.*--date-format"):
        read(short, model, truth)
    with warnings.catch_warnings(action="error"):
        assert read(short, model, truth, date_format="%d/%m/%y").start.tolist() == start.tolist()


def test_rows_without_an_outcome_are_judged_in_place_and_are_no_evidence(run, loans):
    X = loans.drop(columns="loss")
    model = LinearRegression().fit(X, loans.loss)
    joblib.dump(model, "model.pkl")
    waiting = loans.index % 7 == 0
    cells = loans.loss.astype(object).mask(waiting, np.resize(["", "Pending"], 300))
    loans.assign(loss=cells).to_csv("data.csv")
    inputs = ["model.pkl", "data.csv", "--target=loss", "--trust-pickle"]
    finished = run("check", *inputs, "--unknown-outcome=pending")
    assert "43 rows without an outcome" in finished.err
    written = pd.read_csv("verdicts.csv")
    assert written.row.tolist() == list(range(300))
    np.testing.assert_allclose(written.prediction, model.predict(X))
    explainer = paribus.Explainer(model, loans[~waiting], "loss")
    np.testing.assert_allclose(written.bias[~waiting], explainer.local_fidelity().table.bias)
    np.testing.assert_allclose(
        written.bias[waiting], explainer.local_fidelity(X[waiting]).table.bias
    )


@pytest.mark.filterwarnings("ignore:The model file does not name its classes")
@pytest.mark.filterwarnings("ignore:.*read as text")
@pytest.mark.parametrize("labels", [("late", "paid"), (0, 1)])
@pytest.mark.parametrize("name", ["model.pkl", "model.txt"])
def test_odd_outcome_cells(load, loans, name, labels):
    X, y = loans.drop(columns="loss"), pd.Series(np.take(labels, loans.loss > 180), name="status")
    joblib.dump(LogisticRegression().fit(X, y), "model.pkl")
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y == labels[1]), 5
    )
    Path("model.txt").write_text(booster.model_to_string())
    cells = y.astype(str)
    cells[0], cells[5] = cells[0].upper(), "pending"
    X.assign(status=cells).to_csv("data.csv")
    with pytest.raises(InputError, match=r"'pending' in row 5.*--unknown-outcome"):
        load(name, "data.csv", "status")
    study = load(name, "data.csv", "status", unknown_outcome=["pending"])
    assert study.y.to_dict() == y.drop(5).to_dict()
    assert study.explainer().outputs == [str(labels[1])]
