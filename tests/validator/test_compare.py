import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from support import drawn

import paribus

N_ROWS = 1200
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N_ROWS, 3)), columns=list("abc"))
NUMBER = X.a + X.b + RNG.normal(size=N_ROWS)
DATA = X.assign(y=1 * (NUMBER > 0.5))
SHUFFLED = DATA.sample(frac=1, random_state=1)
ELSEWHERE = pd.DataFrame({"a": RNG.normal(size=300), "y": RNG.integers(0, 2, 300)})


def good(rows):
    return expit(1.5 * (rows["a"] + rows["b"] - 0.5))


def poor(rows):
    return expit(np.asarray(rows["a"]) - 0.5)


def explain(model, data=DATA, y="y", **options):
    return paribus.Explainer(model, data, y, **{"label": model.__name__} | options)


def lines(result):
    return result.table.set_index("scoring").drop(columns="model")


WANTED = explain(good).compare(explain(poor))


def test_the_difference_in_auc_is_delong_s_test():
    is_event = DATA.y.to_numpy() == 1
    wins = [np.sign(p[is_event][:, None] - p[~is_event]) / 2 for p in (good(X).to_numpy(), poor(X))]
    paired = wins[0] - wins[1]
    variance = sum(paired.mean(axis=k).var(ddof=1) / paired.shape[1 - k] for k in (0, 1))
    line = lines(WANTED).loc["roc_auc"]
    assert line.difference == pytest.approx(paired.mean())
    assert line.high - line.difference == pytest.approx(1.96 * variance**0.5, rel=0.003)
    assert stats.norm.isf(line.p_value / 2) == pytest.approx(
        paired.mean() / variance**0.5, rel=0.03
    )
    assert WANTED.is_better and WANTED.summary.startswith("good is better than poor: on 1,200 rows")


def test_each_side_has_its_own_performance_and_swapping_them_turns_the_sign():
    ours, theirs = explain(good, cutoff=0.2), explain(poor, cutoff=0.6)
    table, swapped = lines(ours.compare(theirs)), lines(theirs.compare(ours))
    for name, explainer in {"score": ours, "other_score": theirs}.items():
        own = lines(explainer.performance())["score"]
        assert table[name].to_dict() == pytest.approx(own[table.index].to_dict())
    assert swapped.low.tolist() == pytest.approx((-table.high).tolist())
    assert theirs.compare(ours).is_worse


def test_decisions_are_at_each_model_s_own_cut_off():
    named = DATA.assign(name=[f"c{i}" for i in range(N_ROWS)])
    result = explain(good, named, cutoff=0.2, id_column="name").compare(explain(poor))
    ours, theirs = good(X) >= 0.2, poor(X) >= 0.5
    rows = np.flatnonzero(ours != theirs)
    assert result.decisions.row.tolist() == rows.tolist()
    assert result.decisions.row_id.tolist() == named.name[rows].tolist()
    assert (
        result.decisions.right.tolist() == np.where(ours == DATA.y, "good", "poor")[rows].tolist()
    )
    assert f"on {len(rows)} of the 1,200 rows" in result.summary


OTHERS = {
    "shuffled with its index": lambda: explain(poor, SHUFFLED),
    "shuffled without one": lambda: explain(poor, SHUFFLED.reset_index(drop=True)),
    "shuffled in polars": lambda: explain(poor, pl.from_pandas(SHUFFLED[["a", "y"]])),
    "sorted by the outcome": lambda: explain(poor, DATA.sort_values("y", ignore_index=True)),
    "other names": lambda: explain(lambda r: poor({"a": r[:, 0]}), X.to_numpy()[:, :1], DATA.y),
    "a scaled column": lambda: explain(lambda r: poor(r / 10), DATA.assign(a=10 * X.a)),
    "no outcome": lambda: explain(poor, SHUFFLED[["a"]], None, task="classification"),
    "other rows": lambda: explain(poor, ELSEWHERE),
    "words for classes": lambda: explain(
        poor, SHUFFLED.assign(y=SHUFFLED.y.map({0: "no", 1: "yes"})).reset_index(drop=True)
    ),
    "the other class": lambda: explain(
        lambda rows: 1 - poor(rows), DATA.assign(y=DATA.y.map({1: "bad", 0: "good"}))
    ),
}


@pytest.mark.parametrize("case", OTHERS)
def test_the_other_s_rows_and_classes_are_lined_up(case):
    result = explain(good).compare(OTHERS[case]())
    pd.testing.assert_frame_equal(lines(result), lines(WANTED), rtol=1e-6)
    assert result.decisions.row.tolist() == WANTED.decisions.row.tolist()
    assert ("had other rows" in result.summary) == (case == "other rows")


def test_only_shared_rows_are_compared():
    result = explain(good, DATA[:1000]).compare(explain(poor, DATA[200:]))
    wanted = explain(good, DATA[200:1000]).compare(explain(poor, DATA[200:1000]))
    pd.testing.assert_frame_equal(lines(result), lines(wanted))
    assert "Only the 800 rows" in result.summary


def test_rows_sorted_by_outcome_are_not_paired_by_position():
    ours = explain(good, DATA.sort_values("y", ignore_index=True))
    theirs = explain(poor, SHUFFLED.sort_values("y", ignore_index=True))
    pd.testing.assert_frame_equal(lines(ours.compare(theirs)), lines(WANTED))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: good, "Wrap the model"),
        (lambda: explain(poor, X, NUMBER), "one outcome"),
        (lambda: explain(poor, DATA.assign(y=1 * (X.a > X.c))), "different outcomes"),
        (lambda: explain(poor, ELSEWHERE.assign(d=1.0)), "lacks features"),
        (lambda: explain(poor, ELSEWHERE.assign(a=100 * ELSEWHERE.a)), "another scale"),
        (lambda: explain(poor, sample_weight=expit(X.c)), "same sample_weight"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, cause):
    with pytest.raises(paribus.InputError, match=cause):
        explain(good, sample_weight=expit(X.b)).compare(other())


def test_weights_and_clusters_of_either_explainer_count():
    weights = np.random.default_rng(1).integers(0, 4, N_ROWS)
    line = lines(explain(good).compare(explain(poor, sample_weight=weights))).loc["roc_auc"]
    assert line.score == pytest.approx(
        metrics.roc_auc_score(DATA.y, good(X), sample_weight=weights)
    )
    panel = DATA.loc[DATA.index.repeat(4)].reset_index(names="person")
    panel["c"] = np.random.default_rng(2).normal(size=len(panel))
    tied = explain(poor, panel, clusters="person", features=["a"])
    result = explain(good, panel.drop(columns="person"), clusters=np.arange(len(panel))).compare(
        tied
    )
    pd.testing.assert_frame_equal(lines(result), lines(WANTED), rtol=1e-6)


def test_with_cv_both_are_scored_out_of_fold():
    splits, found = KFold(3, shuffle=True, random_state=0), {}
    for names in ["a", "b"], ["a"]:
        model = LinearRegression().fit(X[names], NUMBER)
        score = metrics.r2_score(NUMBER, cross_val_predict(model, X[names], NUMBER, cv=splits))
        found[score] = paribus.Explainer(model, X, NUMBER, cv=splits)
    result = paribus.Explainer.compare(*found.values())
    assert lines(result).loc["r2", ["score", "other_score"]].tolist() == pytest.approx([*found])
    assert "out of fold" in result.summary and result.decisions.empty


def test_many_classes_are_matched_whatever_their_spelling():
    y = (X + np.random.default_rng(3).normal(size=X.shape)).to_numpy().argmax(axis=1)
    words = np.array(["red", "green", "blue"])[y]
    ours = paribus.Explainer(LogisticRegression().fit(X, y), X, y)
    model = LogisticRegression().fit(X[["a", "b"]], words)
    table = lines(ours.compare(paribus.Explainer(model, X, words)))
    for name in "roc_auc_ovr", "neg_log_loss", "f1_macro":
        wanted = metrics.get_scorer(name)(model, X[["a", "b"]], words)
        assert table.other_score[name] == pytest.approx(wanted)


def test_quantiles_rates_and_points_get_their_own_scores():
    high = [
        explain(lambda r, k=k: r.a + k * r.b + 1.3, X, NUMBER, predicts=paribus.Quantile(0.9))
        for k in (1, 0)
    ]
    result = high[0].compare(high[1])
    wanted = metrics.mean_pinball_loss(NUMBER, X.a + 1.3, alpha=0.9)
    assert lines(result).other_score["neg_mean_pinball_loss"] == pytest.approx(-wanted)
    assert result.is_better and "pinball loss" in result.summary

    years = expit(X.c)
    claims = np.random.default_rng(4).poisson(years * np.exp(X.a))
    rates = [explain(lambda r, k=k: np.exp(k * r.a), X, claims, exposure=years) for k in (1, 0.5)]
    wanted = metrics.mean_poisson_deviance(claims / years, np.exp(X.a / 2), sample_weight=years)
    assert lines(rates[0].compare(rates[1])).other_score.iloc[0] == pytest.approx(-wanted)

    points = explain(lambda rows: 600 - 50 * rows.a, predicts="score")
    table = lines(explain(good).compare(points))
    assert table.other_score["roc_auc"] == pytest.approx(metrics.roc_auc_score(DATA.y, X.a))
    assert "neg_log_loss" not in table.index and "accuracy" not in table.index


def test_a_model_does_not_differ_from_itself_by_rounding():
    result = explain(good).compare(explain(lambda rows: good(rows) * (1 + 1e-9)))
    assert (result.table.p_value == 1).all() and result.regions.empty
    assert "not clearly better" in result.summary and "decide alike" in result.summary


def test_regions_and_retests_show_what_a_fix_fixed_left_and_broke():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.random((6000, 3)), columns=list("abc"))
    y = 1.0 * (data.a > 0.8) + 1.0 * (data.b > 0.8) + rng.normal(size=len(data))
    old = explain(lambda rows: 0 * rows.a, data, y, label="old")
    columns = {"a": paribus.Column(label="debt", unit="€")}
    new = explain(lambda r: 1.0 * (r.a > 0.8) - (r.c < 0.1), data, y, label="new", columns=columns)
    result = pickle.loads(pickle.dumps(new.compare(old)))
    won, lost = (result.regions[side * result.regions.difference > 0] for side in (1, -1))
    assert "a > 0.8" in won.rule.iloc[0] and "c <= 0.1" in lost.rule.iloc[0]
    assert "debt > 0.8 €" in result.summary and "debt &gt; 0.8 €" in drawn(result.plot())
    verdicts = {line.rule[:7]: line.verdict for line in result.weak_spots.itertuples()}
    assert verdicts == {"a > 0.8": "smaller", "b > 0.8": "remains"}  # some rows are in both
    perfect = explain(lambda r: 1.0 * (r.a > 0.8) + (r.b > 0.8), data, y)
    assert set(perfect.compare(old).weak_spots.verdict) == {"fixed"}


@pytest.mark.parametrize("target_class", [0, 1])
def test_a_list_breaks_a_tie_as_its_member_does_and_a_bare_function_for_the_target(target_class):
    model = KNeighborsClassifier(4).fit(X[:300], DATA.y[:300])
    n_ties = np.count_nonzero(model.predict_proba(X)[:, 1] == 0.5)
    own, listed, bare = (
        paribus.Explainer(each, X, DATA.y, target_class=target_class)
        for each in (model, [model, model], lambda rows: model.predict_proba(rows))
    )
    assert n_ties and own.compare(listed).decisions.empty
    assert len(own.compare(bare).decisions) == n_ties * target_class


def test_gains_and_losses_beside_the_leading_score_are_one_sentence():
    ours, theirs = (paribus.Explainer(good, X, DATA.y, cutoff=cutoff) for cutoff in (0.3, 0.7))
    summary = ours.compare(theirs).summary
    assert summary.count("But it is") == 1 and ", and clearly worse in" in summary
