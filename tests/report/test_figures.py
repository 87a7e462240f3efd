"""The figures in a page's sentences are those of its tables, its charts and the model itself."""

import html
import json
import re

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score
from support import mixed_formula, mixed_table

import paribus
from paribus.plots.figure import scripts

X = mixed_table(900).set_axis([f"c{k}" for k in range(900)])
RNG = np.random.default_rng(1)
TRUTH = mixed_formula(X) + 2.5 * (X["year"].to_numpy() > 2012)  # which the models miss
ROW = X.iloc[[int(np.argmin(abs(mixed_formula(X) - 1.5) + (X["colour"] != "red")))]]
WORDS = {"size": paribus.Column(label="floor area", unit="m²")}


def price(rows):
    return 1000 + 100 * mixed_formula(rows)


def risk(rows):
    return expit(mixed_formula(rows) - 1)


def bands(rows):
    return softmax(np.outer(mixed_formula(rows), [-1, 0, 1]), axis=1)


NOISY = TRUTH + RNG.logistic(size=len(X))
TASKS = {
    "regression": (price, 1000 + 100 * TRUTH + RNG.normal(0, 30, len(X)), {}),
    "two classes": (risk, (NOISY > 1) * 1, {"cutoff": 0.4}),
    "many classes": (bands, np.digitize(NOISY, [-1, 1]), {}),
}


@pytest.fixture(scope="module", params=TASKS)
def task(request):
    model, y, options = TASKS[request.param]
    return model, y, paribus.Explainer(model, X, y, columns=WORDS, **options)


def explained(model, rows):
    """Of many classes, `ROW` is likeliest to be the last."""
    return np.asarray(model(rows)).reshape(len(rows), -1)[:, -1]


def says(text, value):
    """Whether a figure is the value, rounded."""
    digits = text.replace(",", "").removesuffix("%")
    scaled = value * 100 if text.endswith("%") else value
    return abs(float(digits) - scaled) <= 0.5001 * 10.0 ** -len(digits.partition(".")[2])


def found(pattern, text):
    return re.search(pattern.replace("#", r"([-+]?\d[\d,]*(?:\.\d+)?%?)"), text).groups()


def plain(source):
    source = re.sub(r"<(style|script)>.*?</\1>", "", source, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())


def table(page, first_cell):
    source = re.search(rf"<table>\n<tr><th>{first_cell}<.*?</table>", page, re.DOTALL).group()
    lines = re.findall(r"<tr.*?</tr>", source)
    return [[*map(plain, re.findall(r"<t[dh].*?</t[dh]>", line))] for line in lines][1:]


def records(page, *fields):
    """Those behind any chart that have all these fields."""
    specs = json.loads(re.search(r"^(\[.*\])\.forEach", page.replace(scripts(), ""), re.M).group(1))
    every = (line for spec in specs for data in spec["datasets"].values() for line in data)
    return [line for line in every if line.keys() >= {*fields}]


def reasons_listed(page, side):
    listed = re.search(rf'<ol class="factors {side}">.*?</ol>', page, re.DOTALL).group()
    return [plain(text).split(":")[0] for text in re.findall(r"<strong>.*?</strong>", listed)]


def one_class(model, y, explainer):
    return (
        paribus.Explainer(model, X, y, columns=WORDS, target_class=2)
        if model is bands
        else explainer
    )


def test_a_rows_page_tells_one_story(task):
    model, y, explainer = task
    report, own = explainer.report(ROW), explained(model, ROW)[0]
    page, lines = report.html, table(report.html, "Row")
    score, mean = found(r"is #.*? The average is #", report.summary)
    assert says(score, own) and says(mean, explained(model, X).mean()) and says(lines[0][1], own)
    assert ("over the cut-off of 40%, so the model decides" in report.summary) == (model is risk)
    assert ("cut-off 40%" in page) == (model is risk)

    names = [line[0].removeprefix("row ") for line in lines]
    assert names[0] == ROW.index[0] and len(set(names)) == 11
    assert all(map(says, [line[1] for line in lines], explained(model, X.loc[names])))
    assert all(map(says, [line[2] for line in lines[1:]], y[X.index.get_indexer(names[1:])]))
    drawn = {line["line"] for line in records(page, "is_backdrop") if line["is_backdrop"]}
    assert drawn == {line[0] for line in lines[1:]}

    given = one_class(*task).reasons(ROW).table["reason"].tolist()
    assert (
        reasons_listed(page, "raises") == given and f"raised most by {given[0]}" in report.summary
    )

    value, after = found(
        r"If floor area were # m² instead of \S+ m², it would be #", report.summary
    )
    assert says(after, explained(model, ROW.assign(size=float(value)))[0])
    assert any(line["at"] == f"{value} m²" for line in records(page, "at", "says"))


def test_a_rows_verdict_is_that_of_local_fidelity(task):
    model, _, explainer = task
    text, fidelity = plain(explainer.report(ROW).html), one_class(*task).local_fidelity(ROW)
    line, near = fidelity.table.iloc[0], fidelity.side_by_side()[1:]
    if model is price:
        count, expected = found(r"For the # most similar rows the model predicted #", text)
        ends = explainer.predict_interval(ROW).table.loc[0, ["low", "high"]]
        assert all(map(says, found(r"9 come to between # and #", text), ends))
        assert says(expected, near["prediction"].mean())
    else:
        count, expected = found(r"Of the # [^.]*rows[^.]* the model expected #", text)
        assert says(expected, near["prediction"].sum())
    assert int(count) == line["n_neighbors"] == len(near)
    assert says(*found(r"other rows suggests #", text), line["estimate"])


def test_the_letter_gives_the_decision_the_reasons_against_and_true_options(task):
    model, explainer = task[0], one_class(*task)
    own = explained(model, ROW)[0]
    advice = explainer.advise(
        ROW, ["size"], **({} if model is risk else {"at_most": round(0.9 * own, 2)})
    )
    page, text = advice.to_html(), plain(advice.to_html())
    assert says(*found(r"# This is your score", text), own)
    against = "The decision goes against you: your score needs to be under 40%."
    assert (against if model is risk else "score does not meet the goal, which is at most") in text
    given = explainer.reasons(ROW).table["reason"].tolist()
    assert reasons_listed(page, "raises") == given
    assert reasons_listed(explainer.report(ROW, advice=advice).html, "raises") == given
    value, after = found(r"lower floor area from \S+ m² to # m² Your score becomes #", text)
    assert says(after, explained(model, ROW.assign(size=float(value)))[0])


def test_a_models_conclusions_are_those_of_its_tables(task):
    model, y, explainer = task
    report = explainer.report()
    scores = {name: text.split()[0] for name, text in table(report.html, "Score")}
    if model is price:
        error, share, r2 = found(r"off by # on average, and explains # .*?\(R² #\)", report.summary)
        assert says(error, mean_absolute_error(y, price(X))) and r2 == scores["R²"]
        assert says(share, r2_score(y, price(X))) and says(r2, r2_score(y, price(X)))
    elif model is risk:
        share, caught, right = found(r"round # of the time.*?catches # .*?and # of", report.summary)
        assert says(share, roc_auc_score(y, risk(X))) and says(
            scores["AUC"], roc_auc_score(y, risk(X))
        )
        assert says(caught, (risk(X) >= 0.4)[y == 1].mean()) and says(
            right, y[risk(X) >= 0.4].mean()
        )
    else:
        accuracy = np.mean(bands(X).argmax(axis=1) == y)
        assert says(*found(r"decides # of", report.summary), accuracy)
        assert says(scores["accuracy"], accuracy)
    spots, lines = explainer.weak_spots().table, table(report.html, "Where")
    assert [int(line[2]) for line in lines] == spots["n_rows"].tolist()
    assert f"It has {len(spots)} weak spot" in report.summary
    assert f"where {lines[0][0]} ({lines[0][2]} rows): {lines[0][1]}." in report.summary
    assert lines[0][0].startswith("year is") and "Do not rely on" in report.summary
    (drawn,) = records(report.html, "bias_low")[:1]
    size = abs(drawn["bias"]) * (1 if model is price else 100)
    assert says(*found(r"by #", lines[0][1]), size) and drawn["bias"] == pytest.approx(
        spots["bias"][0]
    )


def test_of_two_models_each_is_judged_and_the_better_is_named():
    y = TASKS["two classes"][1]
    worse = paribus.Explainer(lambda rows: expit(rows["size"]), X, y, label="crude")
    better = paribus.Explainer(risk, X, y, label="full")
    summary = worse.report(compare_with=[better]).summary
    ours, theirs = found(r"crude is worse than full: on 900 rows its AUC is # against #", summary)
    assert says(ours, roc_auc_score(y, X["size"])) and says(theirs, roc_auc_score(y, risk(X)))
    assert all(
        text in summary
        for text in ("How good is crude?", "How good is full?", "Prefer full to crude.")
    )


def test_the_last_section_tells_fits_outcomes_and_cutoffs_apart():
    def origin(model, y, **options):
        page = paribus.Explainer(model, X[:100], y[:100], label="m", **options).report(
            features="size"
        )
        return dict(re.findall(r"<tr><th>(Model|Data|Outcomes|Cut-off)</th><td>(.*?)<", page.html))

    def refitted(rows):
        return risk(rows) ** 1.01

    refitted.__name__, y = "risk", TASKS["two classes"][1]
    first = origin(risk, y)
    others = {
        "Model": origin(refitted, y),
        "Outcomes": origin(risk, y[::-1]),
        "Cut-off": origin(risk, y, cutoff=0.3),
    }
    for part, other in others.items():
        assert [name for name in first if first[name] != other[name]] == [part]
