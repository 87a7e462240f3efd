"""Each kind of page, in Chromium with the network off."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from support import NASTY, mixed_formula, mixed_table

import paribus
from paribus import files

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
    "row": (row_page, 5),
    "model": (
        lambda: paribus.Explainer(classifier, X, Y).report(
            compare_with=[paribus.Explainer(rival, X, Y)]
        ),
        5,
    ),
    "row without y": (lambda: paribus.Explainer(mixed_formula, pl.from_pandas(X)).report(ROW), 3),
    "model without y": (lambda: paribus.Explainer(mixed_formula, X).report(), 2),
    "three classes": (
        lambda: paribus.Explainer(three_classes, X, np.digitize(TRUTH, [-1, 1])).report(ROW),
        4,
    ),
    "nasty row": (lambda: nasty_explainer()[0].report(nasty_explainer()[1][:1]), 4),
    "nasty model": (lambda: nasty_explainer()[0].report(), 5),
}


@pytest.fixture
def visit(browser, tmp_path):
    """Open something that has `.save`, and fail on any error, alert or request."""
    session, faults = browser.new_context(offline=True), []

    def open_page(saved, n_charts, width=1100):
        saved.save(tmp_path / "page.html")
        page = session.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith("file:") or faults.append(request.url)
        )
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_function(f"document.querySelectorAll('svg.marks').length == {n_charts}")
        return page

    yield open_page
    session.close()
    assert faults == []


@pytest.mark.parametrize("name", PAGES)
def test_every_chart_is_drawn_and_the_page_fits_a_phone(visit, name):
    make, n_charts = PAGES[name]
    page = visit(make(), n_charts, width=390)
    assert page.locator(".chart").count() == n_charts
    for chart in page.locator(".chart").all():
        assert chart.locator(".role-mark path, .role-mark text").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("img").count() == 0
    assert (NASTY[0] in page.inner_text("h1")) == ("nasty" in name)
    assert ("contains rows of the data" in page.inner_text("main")[:60]) == ("model" not in name)
    assert "paribus 0." in page.inner_text("section:last-of-type")


def test_the_pointer_shows_the_prediction_along_a_profile(visit):
    explainer = paribus.Explainer(mixed_formula, X)
    page = visit(explainer.report(ROW, features="size"), 3)
    line = page.locator("section", has_text="What would change it?").locator(".mark-line").last
    line.scroll_into_view_if_needed()
    box, seen = line.bounding_box(), []
    for share in (0.3, 0.7):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=3)
        label = page.locator(".role-mark text", has_text=" at ").text_content()
        prediction, size = label.replace("−", "-").split(" at ")
        assert float(prediction) == pytest.approx(
            explainer.predict(ROW.assign(size=float(size)))[0], abs=1e-3
        )
        seen.append(float(size))
    assert seen[0] < seen[1]


def test_a_saved_chart_needs_no_network(visit):
    explainer, data = nasty_explainer()
    page = visit(explainer.what_if(data[:1]).plot(), 1)
    assert NASTY[1] in page.locator("svg.marks").text_content()


def test_the_opening_words_give_the_whole_answer():
    report = row_page()
    differing = np.mean((classifier(X) >= 0.5) != (rival(X) >= 0.5))
    for words in (
        f"is {classifier(ROW)[0]:.3g}",
        "typical error",
        "moved most by",
        "responds most to",
        "at least 0.6",
        f"{differing:.1%}",
    ):
        assert words in report.summary
    assert "<td>rival</td><td>colour: green</td>" in report.html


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
