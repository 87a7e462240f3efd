import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

import paribus

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": RNG.normal(size=600),
        "income": RNG.lognormal(size=600),
        "age": RNG.integers(0, 9, 600),
    }
)
Y = 1 * (X.debt - np.log(X.income) + RNG.normal(size=600) > 0)
EXPECTED = {"debt": "up", "income": "down"}


@pytest.mark.parametrize("engine", ["auto", "generic"])
@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=40, monotone_constraints=(1, -1, 0), n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=40, monotone_constraints=[1, -1, 0], verbose=-1),
        HistGradientBoostingClassifier(max_iter=40, monotonic_cst=[1, -1, 0]),
    ],
    ids=["xgboost", "lightgbm", "histogram"],
)
def test_a_constrained_booster_has_no_reversal(model, engine):
    explainer = paribus.Explainer(model.fit(X, Y), X, engine=engine)
    result = explainer.monotonicity(EXPECTED)
    assert result.is_monotone and "never" in result.summary
    assert not result.table.share.any() and result.table.row.isna().all()
    assert explainer.monotonicity({"debt": "down"}).table.share[0] == 1


def test_the_model_itself_reproduces_every_reversal():
    model = xgboost.XGBClassifier(n_estimators=20, n_jobs=1).fit(X, Y)
    result = paribus.Explainer(model, X).monotonicity(EXPECTED)
    for name, sign in ("debt", 1), ("income", -1):
        lines = result.reversals.query("feature == @name")
        low, high = (
            model.predict_proba(X.iloc[lines.row].assign(**{name: lines[end].to_numpy()}))[:, 1]
            for end in ("value_from", "value_to")
        )
        assert len(lines) > 100 and (lines.value_from < lines.value_to).all()
        assert (sign * (low - high) > 0).all()
        assert_allclose(sign * (low - high), lines.reversal, atol=1e-6)


def test_trees_agree_with_brute_force_over_every_value():
    model = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, Y)
    curves = np.array([model.predict(X.assign(debt=value)) for value in np.sort(X.debt)])
    falls = np.array([(c[:, None] - c[None])[np.triu_indices(600)].max() for c in curves.T[:80]])
    found = paribus.Explainer(model, X).monotonicity({"debt": "up"}).reversals
    assert falls.any()
    assert_allclose(found.set_index("row").reversal.reindex(range(80), fill_value=0), falls)


def test_a_dip_between_two_quantiles_is_found_in_trees():
    x = pd.DataFrame({"x": np.arange(5000.0)})
    model = DecisionTreeRegressor().fit(x, (x.x > 1000) * 1.0 - 0.5 * (x.x == 2512))
    line = paribus.Explainer(model, x).monotonicity({"x": "up"}).table.iloc[0]
    assert (line.share, line.largest_reversal) == (1, 0.5)


def test_a_slow_decline_counts_whole_and_the_share_is_by_weight():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3], "slope": [1, -2, 1, -1], "id": list("abcd")})
    explainer = paribus.Explainer(
        lambda r: r.x * r.slope, data, id_column="id", sample_weight=[1, 2, 1, 4]
    )
    result = explainer.monotonicity({"x": "up"})
    line = result.table.iloc[0]
    assert (line.share, line.largest_reversal, line.row, line.row_id) == (0.75, 6, 1, "b")
    assert "row b: as x goes from 0 to 3, it falls from 0 to -6" in result.summary


def test_ordered_levels_have_a_direction_and_others_have_none():
    grades = pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True)
    data = pd.DataFrame({"grade": grades, "town": list("abc")})
    risks = {"low": 1.0, "mid": 3.0, "high": 2.0}
    explainer = paribus.Explainer(lambda rows: rows.grade.astype(str).map(risks), data)
    result = explainer.monotonicity({"grade": "up"})
    assert result.reversals.loc[0, ["level_from", "level_to"]].tolist() == ["mid", "high"]
    assert result.plot().to_dict()
    with pytest.raises(paribus.InputError, match="no order"):
        explainer.monotonicity({"town": "up"})


def test_a_large_table_is_sampled_and_says_so():
    data = pd.DataFrame({"x": np.arange(50_000.0)})
    result = paribus.Explainer(lambda r: r.x, data).monotonicity({"x": "up"}, max_rows=100)
    assert result.n_rows == 100 and "a sample of 100 of the 50,000 rows" in result.summary


@pytest.mark.parametrize("directions", [{}, ["debt"], {"debt": 1}, {"dept": "up"}])
def test_bad_directions_are_refused(directions):
    with pytest.raises(paribus.InputError, match="directions"):
        paribus.Explainer(lambda rows: rows.debt, X).monotonicity(directions)
