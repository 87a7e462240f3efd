import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import paribus

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 4)), columns=["debt", "late", "age", "income"])
SLOPES = np.array([2, 1, 0.5, -1])
IS_BAD = X @ SLOPES + RNG.normal(size=400) > 0
ROW = {"debt": 1, "late": 3, "age": 8, "income": 1}
CENTERED = X - X.mean()


def linear(**options):
    return paribus.Explainer(lambda rows: rows @ SLOPES, CENTERED, **options)


def lines(result):
    return [(r.reason, r.feature, round(r.contribution, 6)) for r in result.table.itertuples()]


def test_reasons_are_the_adverse_terms_in_order():
    result = linear().reasons(ROW)
    assert lines(result) == [("age", "age", 4), ("late", "late", 3), ("debt", "debt", 2)]
    assert result.table["rank"].tolist() == [1, 2, 3]
    assert lines(linear().reasons(ROW, adverse="lower")) == [("income", "income", 1)]


def test_a_row_with_nothing_against_it_gets_no_reason():
    result = linear().reasons({"debt": -1, "late": -1, "age": 0, "income": 1})
    assert result.table.empty and "no reason" in result.summary
    assert result.plot().to_dict()


def test_columns_with_one_sentence_are_summed_before_they_are_ranked():
    owing = paribus.Column(reason="Too much debt")
    explainer = linear(columns={"debt": owing, "late": owing, "age": paribus.Column(label="years")})
    assert lines(explainer.reasons(ROW)) == [("Too much debt", "late", 5), ("years", "age", 4)]
    assert lines(explainer.reasons(ROW | {"debt": -2})) == [("years", "age", 4)]


def test_an_excluded_feature_gives_way_and_is_counted():
    rows = pd.DataFrame([ROW, ROW | {"age": 1}, ROW | {"age": -1}])
    result = linear().reasons(rows, n_reasons=2, exclude="age")
    assert result.table.feature.tolist() == ["late", "debt"] * 3
    assert "age for 1 row" in result.summary


@pytest.mark.parametrize(
    ("name", "bad", "good", "target"),
    [
        ("risk", "bad", "good", None),
        ("risk", "bad", "good", "bad"),
        ("default", 1, 0, None),
        ("is_approved", 0, 1, None),
        ("status", "Charged Off", "Fully Paid", None),
    ],
)
def test_no_reason_is_favourable_whichever_class_is_explained(name, bad, good, target):
    y = pd.Series(np.where(IS_BAD, bad, good), name=name)
    explainer = paribus.Explainer(LogisticRegression().fit(X, y), X, y, target_class=target)
    assert set(explainer.reasons(ROW).table.feature) == {"debt", "late", "age"}


@pytest.mark.parametrize("engine", ["auto", "generic"])
def test_a_booster_is_explained_in_log_odds_as_by_every_coalition(engine):
    model = lightgbm.LGBMClassifier(n_estimators=15, verbose=-1).fit(X, IS_BAD)
    result = paribus.Explainer(model, X, engine=engine).reasons(X[:5])
    margins = paribus.Explainer(lambda rows: model.predict(rows, raw_score=True), X)
    adverse = margins.shapley(X[:5]).table.query("contribution > 0")
    adverse = adverse.sort_values(["row", "contribution"], ascending=[True, False])
    assert result.scale == "logit" and result.table.feature.tolist() == adverse.feature.tolist()
    assert_allclose(result.table.contribution, adverse.contribution, atol=1e-8)


def test_sampled_reasons_do_not_depend_on_the_batch():
    wide = pd.DataFrame(RNG.normal(size=(300, 14))).add_prefix("x")
    explainer = paribus.Explainer(lambda r: np.tanh(r.sum(axis=1)) * r.x0, wide)
    in_batch = explainer.reasons(wide[:4]).table.query("row == 2")
    assert len(in_batch)
    assert_allclose(explainer.reasons(wide[2:3]).table.contribution, in_batch.contribution)


@pytest.mark.parametrize(
    "options", [{"n_reasons": 0}, {"exclude": "aeg"}, {"adverse": "up"}, {"scale": "odds"}]
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(paribus.InputError, match=next(iter(options))):
        linear().reasons(ROW, **options)
