"""The second opinion through the explainer: estimates, intervals and the corrected model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from support import drawn

import paribus


def table(n, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=list("abc"))
    return rows, truth(rows) + rng.normal(0, spread(rows))


def truth(rows):
    return 3 * rows["a"] + 2 * (rows["b"] > 0)


def spread(rows):
    return np.where(rows["c"] > 0, 2.0, 0.5)


def blind(rows):
    """It knows nothing of the step in b."""
    return 3 * rows["a"]


DATA, Y = table(4000, 0)
FRESH, FRESH_Y = table(4000, 1)


@pytest.fixture(scope="module")
def explainer():
    return paribus.Explainer(blind, DATA, Y)


@pytest.fixture(scope="module")
def jagged():
    return RandomForestRegressor(10, random_state=0).fit(*table(1500, 2))


def error(values, rows=FRESH):
    return np.sqrt(np.mean((np.asarray(values) - truth(rows)) ** 2))


def test_the_estimate_finds_what_the_model_left_out(explainer):
    lines = explainer.local_fidelity(FRESH[:500]).table
    assert error(lines["estimate"], FRESH[:500]) < 0.25 * error(lines["prediction"], FRESH[:500])
    flagged = lines[lines["verdict"] == "underpredicts"]
    assert len(flagged) > 200
    assert not flagged["reason"].str.contains("quirk").any()


def test_a_true_model_is_its_own_estimate():
    lines = paribus.Explainer(truth, DATA, Y).local_fidelity(FRESH[:50]).table
    assert lines["estimate"].tolist() == lines["prediction"].tolist()


def test_a_forest_s_quirks_are_called_quirks_and_have_the_right_sign(jagged):
    lines = paribus.Explainer(jagged, DATA, Y).local_fidelity(FRESH[:1000]).table
    gap = truth(FRESH[:1000]) - lines["prediction"]
    quirks = lines[lines["reason"].str.contains("quirk")]
    assert len(quirks) > 100
    assert ((gap[quirks.index] > 0) == (quirks["verdict"] == "underpredicts")).mean() > 0.93
    assert gap[lines["verdict"] == "fits"].abs().mean() < 0.5 * gap.abs().mean()


def test_a_row_of_data_is_judged_alike_alone_and_among_all(explainer):
    everyone, one = explainer.local_fidelity().table, explainer.local_fidelity(DATA[7:8]).table
    for column in "estimate", "verdict", "bias":
        assert one[column][0] == everyone[column][7]


def test_a_row_s_own_outcome_hardly_moves_its_estimate(explainer):
    lines = explainer.local_fidelity().table
    assert abs(np.corrcoef(lines["estimate"] - truth(DATA), Y - truth(DATA))[0, 1]) < 0.06


def test_a_column_that_nothing_uses_changes_no_verdict(explainer):
    idle = np.random.default_rng(3).normal(size=len(DATA))
    wider = paribus.Explainer(blind, DATA.assign(idle=idle), Y).local_fidelity().table
    assert (wider["verdict"] == explainer.local_fidelity().table["verdict"]).mean() > 0.99


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_fresh_outcomes_in_calm_and_in_noisy_rows(explainer, coverage):
    lines = explainer.predict_interval(FRESH, coverage=coverage).table
    is_inside = FRESH_Y.between(lines["low"], lines["high"])
    assert is_inside.groupby(FRESH["c"] > 0).mean().tolist() == pytest.approx(
        [coverage] * 2, abs=0.05
    )


def test_intervals_are_nearly_as_narrow_as_the_true_ones(explainer):
    result = explainer.predict_interval(FRESH)
    widths = result.table["high"] - result.table["low"]
    assert np.median(widths / (2 * 1.645 * spread(FRESH))) == pytest.approx(1, abs=0.15)
    assert "<svg" in drawn(result.plot())


@pytest.mark.parametrize("method", ["predict_interval", "corrected_model"])
def test_training_rows_are_refused(jagged, method):
    explainer = paribus.Explainer(jagged, *table(1500, 2))
    with pytest.raises(paribus.InputError, match="fitted to"):
        getattr(explainer, method)(*[FRESH[:1]] * (method == "predict_interval"))


def test_the_corrected_model_is_better_and_survives_a_pickle(jagged):
    corrected = paribus.Explainer(jagged, DATA, Y).corrected_model()
    predictions = corrected.predict(FRESH)
    assert error(predictions) < 0.7 * error(jagged.predict(FRESH))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(corrected)).predict(FRESH), predictions)


def test_the_corrected_model_can_be_explained(explainer):
    again = paribus.Explainer(explainer.corrected_model(), FRESH, FRESH_Y)
    assert again.permutation_importance().table["feature"][:2].tolist() == ["a", "b"]


@pytest.mark.parametrize("names", [["no", "yes"], ["high", "low", "mid"]])
def test_a_corrected_classifier_has_the_classes_and_a_better_brier_score(names):
    def labelled(n, seed):
        rows, y = table(n, seed)
        return rows, np.array(names)[np.digitize(y, [-1, 3][: len(names) - 1])]

    model = RandomForestClassifier(5, random_state=0).fit(*labelled(500, 2))
    corrected = paribus.Explainer(model, *labelled(3000, 0)).corrected_model()
    rows, y = labelled(3000, 1)
    ours, theirs = (
        np.mean((one.predict_proba(rows) - (y[:, None] == model.classes_)) ** 2)
        for one in (corrected, model)
    )
    assert corrected.classes_.tolist() == names
    assert ours < 0.9 * theirs
    assert np.mean(corrected.predict(rows) == y) > np.mean(model.predict(rows) == y)


def test_advice_passes_over_a_spike_that_the_outcomes_do_not_have():
    def spiky(rows):
        return truth(rows) + 6 * rows["c"].between(0.3, 0.9)

    row = {"a": 0.0, "b": -1.0, "c": 0.0}
    explainer = paribus.Explainer(spiky, DATA, Y)
    advice = explainer.advise(row, ["a", "c"], at_least=4)
    assert truth(advice.rows).min() > 3
    assert [step.feature for step in advice.passed_over.steps] == ["c"]
    assert "By the model alone it would be enough to raise c" in advice.summary

    no_other_way = explainer.advise(row, ["c"], at_least=4)
    assert "misses the goal" in no_other_way.summary
    assert "misses the goal" in no_other_way.to_html()


def test_a_right_prediction_is_seldom_flagged_for_neighbors_that_are_wrong(explainer):
    rows = FRESH[FRESH["b"] < -0.3][:500]
    assert explainer.local_fidelity(rows).table["verdict"].str.endswith("predicts").mean() < 0.1


def test_the_corrected_model_has_no_spike_at_a_row_of_data_and_knows_those_rows(jagged):
    corrected = paribus.Explainer(jagged, DATA, Y).corrected_model()
    gaps = corrected.predict(DATA[:200]) - corrected.predict(DATA[:200] + 1e-12)
    assert np.quantile(np.abs(gaps), 0.9) < 1e-9
    assert "own training rows" in paribus.Explainer(corrected, DATA, Y).performance().summary
    assert "training" not in paribus.Explainer(corrected, FRESH, FRESH_Y).performance().summary


def test_intervals_hold_a_zero_that_is_common_even_where_the_mean_is_high():
    rng = np.random.default_rng(4)

    def mean(rows):
        return np.exp(rows["a"])

    y, fresh = (rng.gamma(2, mean(x)) * rng.integers(2, size=len(x)) for x in (DATA, FRESH))
    lines = paribus.Explainer(mean, DATA, y).predict_interval(FRESH).table
    is_inside = (lines["low"] <= fresh) & (fresh <= lines["high"])
    assert (lines["low"] == 0).all()
    assert is_inside.groupby(FRESH["a"] > 1.5).mean().tolist() == pytest.approx([0.9] * 2, abs=0.04)


@pytest.fixture(scope="module")
def lender():
    def labelled(n, seed):
        rows, y = table(n, seed)
        return rows.assign(default=np.where(y > 3, "yes", "no"))

    train = labelled(500, 2)
    model = RandomForestClassifier(10, random_state=0).fit(train[list("abc")], train["default"])
    data = labelled(2000, 0)
    return [paribus.Explainer(model, data, "default", target_class=c) for c in ("yes", "no")]


def test_a_verdict_does_not_depend_on_which_of_two_classes_is_named(lender):
    yes, no = (explainer.local_fidelity().table["verdict"] for explainer in lender)
    mirrored = no.replace({"overpredicts": "underpredicts", "underpredicts": "overpredicts"})
    assert (yes == mirrored).mean() > 0.95


def test_reasons_and_advice_are_against_default_whichever_class_is_named(lender):
    risky, safe = ({"a": a, "b": 1.0, "c": -1.0} for a in (1.5, -1.5))
    for explainer in lender:
        assert explainer.reasons(risky).table["feature"][0] == "a"
        assert explainer.advise(risky, ["a"]).rows["a"][0] < 1
        assert not explainer.advise(safe, ["a"]).is_needed
