"""The table, the sentences, the chart and the page."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from support import NASTY, drawn

import paribus

ROW = {"income": 30_000, "debt": 50, "town": "a"}


def score(rows):
    return rows.income / 1000 - rows.debt / 2 + 20 * (rows.town == "b")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 1500
    data = pd.DataFrame(
        {
            "income": rng.uniform(10_000, 90_000, n),
            "debt": rng.integers(0, 60, n),
            "town": rng.choice(["a", "b"], n),
        }
    )
    # The model knows nothing of a premium in town b and a discount in town a.
    return data.assign(points=score(data) + np.where(data.town == "b", 9, -9) + rng.normal(0, 2, n))


@pytest.fixture(scope="module")
def explainer(data):
    return paribus.Explainer(score, data, "points", label="scorecard")


@pytest.fixture(scope="module")
def advice(explainer):
    return explainer.advise(ROW, list(ROW), at_least=20)


@pytest.fixture(scope="module", params=["found", "missed", "stuck", "met"])
def any_advice(request, explainer):
    vary, goal = {
        "found": (list(ROW), 20),
        "missed": (list(ROW), 999),
        "stuck": ({"debt": "up"}, 20),
        "met": (list(ROW), 5),
    }[request.param]
    return explainer.advise(ROW, vary, at_least=goal)


def test_the_table_has_a_line_per_change_and_writes_to_parquet(any_advice, tmp_path):
    table = any_advice.table
    assert " ".join(table) == "model option feature current suggested prediction cost verdict"
    assert len(table) == sum(len(option.steps) for option in any_advice.options)
    for line in table.itertuples():
        assert line.suggested == str(any_advice.rows[line.feature][line.option - 1]).removesuffix(
            ".0"
        )
        assert line.current == str(ROW[line.feature])
    table.to_parquet(tmp_path / "advice.parquet")


def test_the_values_are_numbers_if_only_numbers_vary(data):
    table = paribus.Explainer(score, data[list(ROW)]).advise(ROW, ["debt"], at_least=20).table
    assert table[["current", "suggested", "prediction"]].to_numpy().tolist() == [[50, 20, 20]]


def test_each_option_has_the_verdict_of_its_own_row(explainer, advice):
    verdicts = [option.verdict for option in advice.options]
    assert verdicts == explainer.local_fidelity(advice.rows).table.verdict.tolist()
    assert verdicts == ["overpredicts", "overpredicts", "underpredicts"]


def test_there_is_no_verdict_without_outcomes(data):
    advice = paribus.Explainer(score, data[list(ROW)]).advise(ROW, ["debt"], at_least=20)
    assert advice.table.verdict.isna().all()
    assert advice.sentences == ["Lower debt from 50 to 20. The prediction becomes 20."]


def test_it_reads_as_plain_sentences(data):
    noise = np.random.default_rng(1).normal(0, 2, len(data))
    explainer = paribus.Explainer(score, data.assign(points=score(data) + noise), "points")
    advice = explainer.advise(ROW, list(ROW), at_least=20)
    assert repr(advice).startswith(
        "The predicted points for this row is 5, and the goal is at least 20. The easiest of 3 "
        "options is to raise income from 30,000 to 45,000, which gives 20."
    )
    assert advice.sentences[-1].startswith("Change town from “a” to “b”.")
    assert all(sentence in advice._repr_html_() for sentence in advice.sentences)


def test_a_prediction_just_short_is_not_shown_as_the_goal(explainer):
    advice = explainer.advise(ROW | {"income": 44_999.9}, ["debt"], at_least=20)
    assert "is 19.9999, and the goal is at least 20" in advice.summary


def test_reasons_are_each_features_own_effect_in_an_additive_model(advice, data):
    expected = {
        "income": (30_000 - data.income.mean()) / 1000,
        "debt": (data.debt.mean() - 50) / 2,
        "town": -20 * (data.town == "b").mean(),
    }
    assert {r.feature: r.effect for r in advice.reasons} == pytest.approx(expected, rel=0.03)


def test_it_pickles_without_the_model_or_the_data(advice):
    saved = pickle.dumps(advice)
    loaded = pickle.loads(saved)
    assert len(saved) < 10_000
    assert loaded.table.equals(advice.table) and loaded.rows.equals(advice.rows)
    assert loaded.to_html() == advice.to_html()


def test_the_chart_shows_every_change(any_advice):
    svg = drawn(any_advice.plot())
    options = [any_advice.nearest_miss] if any_advice.nearest_miss else any_advice.options
    for words in [step.words for option in options for step in option.steps] or ["no change"]:
        assert words in svg


def test_charts_of_one_goal_are_drawn_together(advice, data):
    other = paribus.Explainer(lambda rows: score(rows) - 3, data, "points", label="stricter")
    assert "stricter: Option 1" in drawn(advice.plot(other.advise(ROW, ["debt"], at_least=20)))
    with pytest.raises(paribus.InputError, match="different goals"):
        advice.plot(other.advise(ROW, ["debt"], at_least=21))


def test_the_page_holds_no_value_or_outcome_of_another_row(any_advice, data):
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", any_advice.to_html(), flags=re.DOTALL)
    assert "not cause and effect" in text and "30,000" in text
    shown = [float(n.replace(",", "")) for n in re.findall(r"\d[\d,]*\.?\d*", text)]
    for value in shown:
        # Round numbers are nobody's, and every other row has many digits.
        assert len(f"{value:f}".replace(".", "").strip("0")) <= 4
        assert not np.isin(value, data[["income", "points"]])


def test_a_page_needs_an_html_path(advice, tmp_path):
    with pytest.raises(paribus.InputError, match=r"\.html"):
        advice.save(tmp_path / "advice.pdf")


def test_the_page_is_one_sheet_fits_a_phone_and_keeps_text_as_text(browser, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 100, (300, 8))).rename(columns=dict(enumerate(NASTY)))
    data["kind"] = rng.choice(NASTY, 300)
    explainer = paribus.Explainer(
        lambda rows: rows.iloc[:, :8].sum(axis=1) + 99 * (rows.kind == NASTY[0]),
        data,
        pd.Series(rng.normal(size=300), name=NASTY[0]),
        label=NASTY[0],
    )
    row = dict.fromkeys(data, 40) | {"kind": NASTY[1]}
    advice = explainer.advise(row, [*NASTY, "kind"], at_least=470)
    assert len(advice.options) == 3 and "&lt;/script" in drawn(advice.plot())
    advice.save(tmp_path / "advice.html")

    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "advice.html").as_uri())
    assert len(requests) == 1 and page.locator("script, img").count() == 0
    assert all(s.words in page.text_content("main") for o in advice.options for s in o.steps)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1
    page.close()
