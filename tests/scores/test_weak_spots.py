import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier
from support import NASTY, drawn

import paribus

N = 4000


def table_of(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.normal(size=N),
            "b": rng.uniform(0, 0.001, N),
            "tenths": (rng.integers(0, 10, N) / 10).astype("float32"),
            "spend": rng.lognormal(8, 1, N) * (rng.random(N) < 0.3),
            "gaps": np.where(rng.random(N) < 0.2, np.nan, rng.integers(0, 100, N)),
            "shop": rng.choice(["p", "q", "r", "s", "t", None], N),
            "flag": rng.random(N) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D"),
            "id": [f"r{i}" for i in range(N)],
            "constant": 1,
            "empty": np.nan,
        }
    )


TABLE, NOISE = table_of(), np.random.default_rng(1).normal(size=N)
REGIONS = {
    "corner": (TABLE.a > 0.5) & (TABLE.b <= 0.0004),
    "band": TABLE.a.between(-0.3, 0.2),
    "float32": (TABLE.tenths > 0.3) & (TABLE.tenths <= 0.6),
    "zeros": (TABLE.spend > 0) & TABLE.flag,
    "missing number": TABLE.gaps.isna() & (TABLE.a > 0),
    "range or missing": ~(TABLE.gaps <= 80),
    "known": TABLE.gaps.notna() & (TABLE.a > 1),
    "levels": TABLE.shop.isin(["p", "s"]) & (TABLE.a <= 0),
    "all but a level": (TABLE.shop != "q") & (TABLE.a > 1),
    "missing level": TABLE.shop.isna(),
    "date": TABLE.day > "2022-01-15",
}


def zero(rows):
    return np.zeros(len(rows))


def spots_of(y, table=TABLE, model=zero, **options):
    return paribus.Explainer(model, table, np.asarray(y), **options).weak_spots()


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def read_by_pandas(rule, table):
    """The rows that the printed words describe, with no help from paribus."""

    def levels(match):
        name, sign, names = match[1], match[2], match[3].strip("{}").split(", ")
        texts = f"{name}.astype('object').fillna('missing').astype('str')"
        return f"{'~' * (sign in ('!=', 'not in'))}{texts}.isin({names})"

    code = re.sub(r"\((.+?) or ", r"((\1) or ", rule)
    code = re.sub(r"(\w+) (=|!=|not in|in) (\{.*?\}|\w+)", levels, code)
    code = code.replace(" is not missing", ".notna()").replace(" is missing", ".isna()")
    code = re.sub(r"(\w+ (?:>|<=)) (\d{4}-\d\d-\d\d|[-+\d.e]+)", quoted, code)
    return eval(code.replace(" and ", " & ").replace(" or ", " | "), {}, dict(table)).to_numpy()


def quoted(match):
    return f"({match[1]} {match[2]!r})" if match[1].startswith("day") else f"({match[0]})"


@pytest.mark.parametrize("name", REGIONS)
def test_a_planted_region_is_the_one_spot_and_its_words_are_exact(name):
    region = REGIONS[name].to_numpy()
    spots = spots_of(NOISE + 1.5 * region)
    [line] = spots.table.itertuples()
    holds = spots.contains(TABLE)[:, 0]
    assert overlap(holds, region) > 0.85
    assert line.n_rows == holds.sum()
    assert f"- {line.rule} (" in repr(spots)
    assert line.bias_low < 1.5 * region[holds].mean() + 0.1 and line.bias_high > 1.3
    fresh = table_of(seed=5)
    np.testing.assert_array_equal(spots.contains(fresh)[:, 0], read_by_pandas(line.rule, fresh))
    assert name == "date" or not re.search(r"[1-9]\.?\d\.?\d[1-9]", line.rule)


def test_the_u_shape_that_the_book_s_linear_model_misses(apartments_explainer, book_apartments):
    spots = apartments_explainer.weak_spots()
    flat = book_apartments.iloc[[0, 0, 0]].assign(**{"construction.year": [1925, 1965, 2005]})
    assert np.sign(spots.contains(flat) @ spots.table["bias"].to_numpy()).tolist() == [1, -1, 1]
    assert spots.table["rule"].str.contains("construction.year").all()
    assert len(spots.table) == 3


def test_an_interaction_that_neither_feature_shows_is_found():
    is_up = ((TABLE.a > 0) == TABLE.flag).to_numpy()
    spots = spots_of(NOISE + np.where(is_up, 0.5, -0.5))
    signs = spots.contains(TABLE) @ np.sign(spots.table["bias"].to_numpy())
    assert np.mean(signs == np.where(is_up, 1, -1)) > 0.85


def test_a_noisy_region_is_found_without_a_bias():
    region = REGIONS["corner"].to_numpy()
    spots = spots_of(NOISE * (1 + 2 * region))
    assert overlap(spots.contains(TABLE)[:, 0], region) > 0.8
    assert spots.table["error_ratio"].tolist() == [pytest.approx(3, rel=0.2)]
    assert "times the expected" in spots.summary


def test_a_model_that_is_off_everywhere_still_shows_where_it_is_worse():
    region = REGIONS["missing number"].to_numpy()
    spots = spots_of(NOISE + 1 + 1.5 * region)
    assert spots.table["rule"][0] == "all rows"
    assert overlap(spots.contains(TABLE)[:, 1], region) > 0.8


def test_a_correct_model_gives_an_empty_result_that_still_works():
    for spots in (spots_of(NOISE), spots_of(np.zeros(N), task="regression")):
        columns = "model output rule n_rows bias bias_low bias_high error_ratio p_value"
        assert " ".join(spots.table) == columns
        assert spots.contains(TABLE.iloc[0]).shape == (1, 0)
        assert "No weak spot" in repr(spots)
    assert "No weak spot" in drawn(spots.plot())


@pytest.mark.parametrize("n_rows", [1, 2, 9])
def test_a_few_rows_confirm_nothing(n_rows):
    assert spots_of(NOISE[:n_rows], TABLE[:n_rows]).table.empty


def test_copies_of_a_row_are_not_evidence_for_it():
    rows = np.repeat(np.arange(200), 20)
    alarms = [
        len(spots_of(y[rows], TABLE.iloc[rows]).table) > 0 for y in NOISE.reshape(-1, 200)[:8]
    ]
    assert sum(alarms) <= 1


def test_rows_of_no_weight_are_ignored():
    region = REGIONS["corner"].to_numpy()
    assert spots_of(NOISE + 3 * region, sample_weight=1.0 * ~region).table.empty


def test_one_bad_level_among_thousands_is_named():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(
        {"zip": np.where(rng.random(20_000) < 0.01, 7, rng.integers(0, 5000, 20_000))}
    )
    y = rng.normal(size=20_000) + 1.5 * (table["zip"] == 7)
    spots = spots_of(y, table, categorical_features="zip")
    assert spots.table["rule"].tolist() == ["zip = 7"]
    assert spots.contains({"zip": [7, 99_999]}).tolist() == [[True], [False]]


def test_each_class_has_its_own_spots_and_workers_and_saving_change_nothing():
    def model(rows):
        return softmax(rows["a"].to_numpy()[:, None] * [0.5, 0, -0.5], axis=1)

    region, rng = REGIONS["zeros"].to_numpy(), np.random.default_rng(3)
    drawn_class = (rng.random((N, 1)) > model(TABLE).cumsum(axis=1)).sum(axis=1)
    y = np.array(["x", "y", "z"])[np.where(region & (drawn_class == 0), 2, drawn_class)]
    spots = spots_of(y, model=model)
    assert np.sign(spots.table.set_index("output")["bias"]).to_dict() == {"x": -1, "z": 1}
    again = pickle.loads(pickle.dumps(spots_of(y, model=model, n_jobs=2)))
    pd.testing.assert_frame_equal(again.table, spots.table)
    assert "class z" in drawn(spots.plot())


def test_bare_decisions_are_judged_by_their_error_rate():
    region = REGIONS["corner"].to_numpy()
    is_wrong = np.random.default_rng(4).random(N) < np.where(region, 0.5, 0.05)
    spots = spots_of(TABLE.flag != is_wrong, model=lambda rows: rows["flag"])
    assert overlap(spots.contains(TABLE)[:, 0], region) > 0.7


def test_the_chart_draws_several_models_with_any_names():
    table = TABLE[["a", "flag"]].set_axis(NASTY[1:3], axis=1)
    first = spots_of(NOISE + (TABLE.a > 1), table, label=NASTY[0])
    svg = drawn(first.plot(spots_of(NOISE, table)))
    assert "a.b[0]:c &gt; 1" in svg
    assert "<img" not in svg


def test_bad_arguments_are_named():
    explainer = paribus.Explainer(zero, TABLE, NOISE)
    with pytest.raises(paribus.InputError, match="confidence=95"):
        explainer.weak_spots(confidence=95)
    with pytest.raises(paribus.InputError, match="no column 'a'"):
        explainer.weak_spots().contains(TABLE.drop(columns="a"))


def test_a_range_of_one_whole_number_reads_as_that_number():
    table = pd.DataFrame({"children": np.arange(N) % 5})
    spots = spots_of(NOISE + (table["children"] == 2), table)
    assert spots.table["rule"].tolist() == ["children = 2"]
    assert spots.contains({"children": [1, 1.5, 2, 3]})[:, 0].tolist() == [
        False,
        False,
        True,
        False,
    ]


def test_a_chance_cluster_of_rare_events_does_not_outshine_a_real_region():
    n_found = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.random((10_000, 12))
        region = (x[:, 0] > 0.7) & (x[:, 1] < 0.35)
        y = 1 * (rng.random(len(x)) < 0.02 + 0.1 * region)
        holds = spots_of(y, x, model=lambda rows: zero(rows) + 0.02).contains(x)
        n_found += any(overlap(column, region) > 0.7 for column in holds.T)
    assert n_found >= 5


def test_a_tree_that_is_always_certain_gets_finite_error_ratios():
    region, x = REGIONS["corner"].to_numpy(), TABLE[["a", "b", "flag"]]
    tree = DecisionTreeClassifier().fit(x, TABLE.flag)
    is_wrong = np.random.default_rng(4).random(N) < np.where(region, 0.5, 0.05)
    spots = spots_of(TABLE.flag != is_wrong, x, tree)
    assert np.isfinite(spots.table["error_ratio"]).all()
    # The region comes in two parts: too low where the tree says 0, and too high where it says 1.
    is_grave = spots.table["bias"].abs().to_numpy() > 0.3
    assert overlap(spots.contains(x)[:, is_grave].any(axis=1), region) > 0.7


def with_extra_columns(is_classifier):
    """The model sees `a`, and is off for one sex."""
    rng = np.random.default_rng(8)
    data = pd.DataFrame({"a": rng.normal(size=N), "sex": rng.choice(["m", "f"], N, p=[0.7, 0.3])})
    y = data.a + 0.8 * (data.sex == "f") + rng.normal(size=N)
    y = 1 * (y > 1.5) if is_classifier else y

    def model(rows):
        return 1 / (1 + np.exp(1.7 * (1.5 - rows.a))) if is_classifier else rows.a

    return data.assign(y=y), model


def test_an_extra_column_is_searched_worded_and_needed_by_contains():
    data, model = with_extra_columns(False)
    columns = {"sex": paribus.Column(label="gender", levels={"f": "female", "m": "male"})}
    spots = paribus.Explainer(model, data, "y", features=["a"], columns=columns).weak_spots()
    assert spots.table.rule.tolist() == ["sex = f"]
    assert "where gender = female" in spots.summary and "gender = female" in drawn(spots.plot())
    new = pd.DataFrame({"sex": ["x", "f", "m", None], "a": 0})
    assert spots.contains(new)[:, 0].tolist() == [False, True, False, False]
    with pytest.raises(paribus.InputError, match="no column 'sex'"):
        spots.contains(new[["a"]])


@pytest.mark.parametrize("is_classifier", [False, True])
def test_ids_and_columns_made_from_the_outcome_are_not_searched(is_classifier):
    data, model = with_extra_columns(is_classifier)
    y, rng = data.y, np.random.default_rng(9)
    made = {"copy": y, "band": np.where(y > 0.9, "high", "low"), "scaled": np.exp(y)}
    if is_classifier:
        made["loss"] = y * rng.lognormal(size=N)
        made["recovered"] = np.where(y * rng.random(N) > 0.5, rng.lognormal(size=N), np.nan)
        made["days_late"] = 90 * y + rng.integers(0, 90, N)
    ranks = (y - model(data)).rank(method="first").astype(int)
    data = data.assign(**made, serial=ranks, name=ranks.astype(str), notes=[[]] * N)
    spots = paribus.Explainer(model, data.drop(columns="y"), y, features=["a"]).weak_spots()
    assert spots.restating == tuple(made) and "restating the outcome: copy" in spots.summary
    assert "sex = f" in spots.table.rule[0]
    assert not spots.table.rule.str.contains("serial|name").any()
