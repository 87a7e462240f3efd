"""Each kind of page, in Chromium with the network off."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from methods import METHODS
from scipy.special import expit, softmax
from support import NASTY, mixed_formula, mixed_table

import paribus
from paribus import files
from paribus.plots.figure import script_json, scripts

X = mixed_table(600)
TRUTH = mixed_formula(X) + np.random.default_rng(1).logistic(size=len(X))
Y = np.where(TRUTH > 0, "yes", "no")
ROW = X.iloc[[int(np.argmin(abs(mixed_formula(X) + 1)))]]


def classifier(rows):
    return expit(mixed_formula(rows))


def rival(rows):
    """Wrong by a lot, and only for green."""
    return expit(mixed_formula(rows) + 3 * (np.asarray(rows["colour"]) == "green"))


def three_classes(rows):
    return softmax(np.outer(mixed_formula(rows), [-1, 0, 1]), axis=1)


def row_page():
    explainer = paribus.Explainer(classifier, X, Y)
    advice = explainer.advise(ROW, ["size", "is_new"], at_least=0.6)
    return explainer.report(ROW, advice=advice, compare_with=[paribus.Explainer(rival, X, Y)])


def nasty_explainer():
    levels = dict(zip(["red", "green", "blue"], NASTY[:3], strict=True))
    data = (
        X.assign(colour=X.colour.map(levels)).set_axis(NASTY, axis=1).set_axis([NASTY[0]] * len(X))
    )
    y = np.where(TRUTH > 0, NASTY[1], NASTY[0])
    return paribus.Explainer(
        lambda r: classifier(r.set_axis(X.columns, axis=1)), data, y, label=NASTY[0]
    ), data


PAGES = {
    "row": row_page,
    "model": lambda: paribus.Explainer(classifier, X, Y).report(
        compare_with=[paribus.Explainer(rival, X, Y)]
    ),
    "row without y": lambda: paribus.Explainer(mixed_formula, pl.from_pandas(X)).report(ROW),
    "model without y": lambda: paribus.Explainer(mixed_formula, X).report(),
    "model of three classes": lambda: paribus.Explainer(
        three_classes, X, np.digitize(TRUTH, [-1, 1])
    ).report(),
    "nasty row": lambda: nasty_explainer()[0].report(nasty_explainer()[1][:1]),
    "nasty model": lambda: nasty_explainer()[0].report(),
}


# Rendered text under 10 px, and pairs of texts that lie on one another.
ILLEGIBLE = """() => [...document.querySelectorAll("svg.marks")].flatMap(svg => {
  const scale = svg.getBoundingClientRect().width / svg.getAttribute("width");
  const texts = [...svg.querySelectorAll("text")]
    .filter(text => text.textContent.trim() && text.getAttribute("opacity") !== "0");
  const small = texts.filter(text => parseFloat(text.getAttribute("font-size")) * scale < 10);
  const upright = texts
    .filter(text => !/rotate\\(3[0-9]{2}\\)/.test(text.getAttribute("transform")))
    .flatMap(text => (text.children.length ? [...text.children] : [text]))
    .filter(line => line.textContent.trim())
    .map(line => [line.textContent, line.getBoundingClientRect()]);
  const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
  const crossed = upright.flatMap(([one, a], k) => upright.slice(0, k)
    .filter(([, b]) => shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > 3)
    .map(([other]) => `${one} / ${other}`));
  return [...small.map(text => `small: ${text.textContent}`), ...crossed];
})"""
ARE_DRAWN = """() => [...document.querySelectorAll(".chart, #chart")].every(
  place => place.querySelector("svg.marks")?.getAttribute("width") <= place.clientWidth)"""


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page with its folds open, and fail on any error, alert or request."""
    session, faults = browser.new_context(offline=True, has_touch=True), []

    def open_page(html, width=1100):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page = session.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith("file:") or faults.append(request.url)
        )
        page.goto((tmp_path / "page.html").as_uri())
        for fold in page.locator("summary").all():
            fold.press("Enter")
        page.wait_for_function(ARE_DRAWN, timeout=90_000)
        return page

    yield open_page
    session.close()
    assert faults == []


def assert_legible_when_turned_to_a_phone(page):
    assert page.evaluate(ILLEGIBLE) == []
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function(ARE_DRAWN, timeout=90_000)
    assert page.evaluate(ILLEGIBLE) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("name", PAGES)
def test_every_chart_can_be_read_on_a_desktop_and_on_a_phone(visit, name):
    page = visit(PAGES[name]().html)
    assert page.locator(".chart").count() >= 2
    for chart in page.locator(".chart").all():
        assert chart.is_visible() and chart.locator(".role-mark path, .role-mark text").count() > 0
    assert_legible_when_turned_to_a_phone(page)
    assert page.locator("img").count() == 0
    assert (NASTY[0] in page.inner_text("h1")) == ("nasty" in name)
    assert ("contains rows of the data" in page.inner_text("main")[:60]) == ("model" not in name)
    assert "paribus 0." in page.inner_text("section:last-of-type")


def test_the_chart_of_every_method_can_be_read_with_long_names(visit):
    names = {name: paribus.Column(label=f"the {name} as the land register has it") for name in X}
    explainer = paribus.Explainer(mixed_formula, X, TRUTH + 3 * (X["size"] > 0.3), columns=names)
    specs = [method(explainer, ROW).plot().spec() for method in METHODS.values()]
    specs.append(explainer.shapley(X[:30]).plot().spec())
    page = visit(
        f"<!DOCTYPE html><meta charset='utf-8'><script>{scripts()}</script><body><script>"
        f"for (const spec of {script_json(specs)}) paribusChart(document.body.appendChild("
        "Object.assign(document.createElement('div'), {className: 'chart'})), spec)</script>"
    )
    assert_legible_when_turned_to_a_phone(page)


def tip(page):
    return dict(line.split(": ", 1) for line in page.inner_text(".chart-tip").splitlines())


def test_a_saved_chart_tells_its_figures_to_a_pointer_a_finger_and_the_keys(visit):
    explainer = paribus.Explainer(mixed_formula, X, TRUTH)
    page = visit(explainer.local_stability(ROW, "size", n_neighbors=3).plot().to_html(), 390)
    told = []
    line = page.locator(".mark-line").last.bounding_box()
    page.touchscreen.tap(line["x"] + 0.9 * line["width"], line["y"] + 0.1 * line["height"])
    told.append(tip(page))
    page.locator("#chart").press("Escape")
    assert page.locator(".chart-tip").count() == 0
    page.locator(".mark-symbol").first.locator("path").nth(3).hover(force=True)
    told.append(tip(page))
    for said in told:
        expected = explainer.predict(ROW.assign(size=float(said["At"])))[0]
        assert float(said["Prediction"]) == pytest.approx(expected, abs=0.01)
    assert float(told[0]["At"]) > 1 > -1 > float(told[1]["At"])
    for _ in range(2):  # backwards, past the row's own dot to a neighbor's
        page.locator("#chart").press("ArrowLeft")
    neighbor = int(tip(page)["For"].removeprefix("row "))
    assert float(tip(page)["At"]) == pytest.approx(X["size"][neighbor], abs=1e-4)
    assert float(tip(page)["Outcome"]) == pytest.approx(TRUTH[neighbor], abs=0.01)


def test_a_saved_chart_keeps_text_as_text_in_its_tooltips(visit):
    explainer, _ = nasty_explainer()
    page = visit(explainer.permutation_importance(n_repeats=2).plot().to_html(), 390)
    assert NASTY[1] in page.locator("svg.marks").text_content()
    page.locator(".mark-rect path").first.tap()
    assert tip(page)["Model"] == NASTY[0] and page.locator("img").count() == 0


def test_the_groups_where_decisions_differ_are_named():
    differing = np.mean((classifier(X) >= 0.5) != (rival(X) >= 0.5))
    page = row_page().html
    assert f"({differing:.1%})" in page
    assert "<td>rival</td><td>colour: green</td>" in page


def test_the_page_does_not_grow_with_the_data():
    sizes = []
    for n_rows in (2000, 20_000):
        data = mixed_table(n_rows)
        y = mixed_formula(data) + np.random.default_rng(0).normal(size=n_rows)
        sizes.append(len(paribus.Explainer(mixed_formula, data, y).report(ROW).html.encode()))
    assert sizes[1] < min(1.05 * sizes[0], 3e6)


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch, error):
    path = tmp_path / "page.html"
    path.write_text("earlier")

    def write_half(scratch, content):
        scratch.write_text(content[:5].decode())
        raise error

    monkeypatch.setattr(files.Path, "write_bytes", write_half)
    with pytest.raises((paribus.InputError, KeyboardInterrupt)):
        paribus.Explainer(mixed_formula, X).report().save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_advice_for_another_row_is_refused():
    explainer = paribus.Explainer(classifier, X, Y)
    advice = explainer.advise(ROW, ["size"], at_least=0.6)
    with pytest.raises(paribus.InputError, match="for another row"):
        explainer.report(X[:1], advice=advice)
    with pytest.raises(paribus.InputError, match="Pass that row"):
        explainer.report(advice=advice)


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30, 8 * 2**30))
import paribus

flats = paribus.datasets.apartments(200)
explainer = paribus.Explainer(paribus.datasets.apartment_price, flats, "price")
chart = explainer.performance().plot()
explainer.report().save(f"{sys.argv[1]}/report.html")
chart.save(f"{sys.argv[1]}/chart.html")
print(*chart._repr_mimebundle_())
try:
    chart.save(f"{sys.argv[1]}/chart.png")
except paribus.InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_under_a_memory_cap_pages_are_written_and_a_picture_is_refused(tmp_path):
    run = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "memory limit of 8 GB" in run.stdout and "vegalite" in run.stdout
    assert sorted(file.name for file in tmp_path.iterdir()) == ["chart.html", "report.html"]
