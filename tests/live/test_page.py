"""The officer's tasks, in Chromium, with nothing but the explorer in reach."""

import numpy as np
import pytest
from live.loans import MARKUP, REFUSED_INCOME, explainer, loans, risk
from playwright.sync_api import expect

TABLE = loans()
CLIENT = TABLE.iloc[[7]]
DEVICES = {
    "pointer": {"viewport": {"width": 1280, "height": 800}},
    "keyboard": {"viewport": {"width": 1280, "height": 800}},
    "touch": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}
# Each line of text that is drawn, with its size and box. The page scrolls under the prediction.
TEXTS = """() => {
  const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, range = new Range();
    const options = {opacityProperty: true, visibilityProperty: true};
    if (!node.data.trim() || !parent.checkVisibility(options)) continue;
    range.selectNode(node);
    const matrix = parent.getScreenCTM?.();
    const scale = matrix ? Math.hypot(matrix.a, matrix.b) : 1;
    const size = parseFloat(getComputedStyle(parent).fontSize) * scale;
    for (const box of range.getClientRects()) {
      found.push({
        text: node.data, size: size * visualViewport.scale, is_turned: Boolean(matrix?.b),
        is_fixed: Boolean(parent.closest("#prediction")),
        scrolls: Boolean(parent.closest(".scroll")),
        left: box.left, right: box.right,
        top: box.top + box.height / 5, bottom: box.bottom - box.height / 5,
      });
    }
  }
  return found;
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def explorer():
    other = explainer(TABLE, f"gentler {MARKUP}", slope=0.3)
    with explainer(TABLE).explore(open_browser=False, compare_with=[other]) as running:
        yield running


class Officer:
    def __init__(self, page, device):
        self.page, self.device = page, device

    def reach(self, control):
        """By Tab alone."""
        control.wait_for()
        is_behind = control.evaluate("e => e.compareDocumentPosition(document.activeElement) & 4")
        for _ in range(80):
            if control.evaluate("e => e === document.activeElement"):
                return
            self.page.keyboard.press("Shift+Tab" if is_behind else "Tab")
        pytest.fail(f"Tab never reaches {control}")

    def press(self, control, key="Enter"):
        if self.device == "keyboard":
            self.reach(control)
            self.page.keyboard.press(key)
        else:
            control.tap() if self.device == "touch" else control.click()

    def button(self, name):
        self.press(self.page.get_by_role("button", name=name).first)

    def field(self, label):
        return self.page.get_by_role("textbox", name=label, exact=True)

    def type(self, control, text):
        self.press(control, "End")
        expect(control).to_be_focused()
        place = control.bounding_box()["y"]
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.type(text)
        self.settle()
        assert control.bounding_box()["y"] == pytest.approx(place, abs=2)  # answers move no field

    def choose(self, label, option):
        control = self.page.get_by_role("combobox", name=label)
        if self.device == "keyboard":
            self.reach(control)
            self.page.keyboard.type(option[:6])
        else:
            control.select_option(label=option)

    def settle(self):
        self.page.evaluate(
            "new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))"
        )
        expect(self.page.locator("main:not([hidden]) [aria-busy=true]")).to_have_count(0)

    def sees_score(self, rows, side="now", slope=0.9):
        self.settle()
        text = self.page.locator(f"#{side} strong").inner_text()
        assert float(text.removesuffix("%")) == pytest.approx(100 * risk(rows, slope)[0], abs=0.5)

    def can_read(self):
        self.settle()
        texts, width = self.page.evaluate(TEXTS), self.page.viewport_size["width"]
        assert len(texts) > 30 and min(text["size"] for text in texts) >= 10
        assert self.page.evaluate("document.documentElement.scrollWidth") <= width
        assert not [t["text"] for t in texts if t["right"] > width and not t["scrolls"]]
        level = [text for text in texts if not text["is_turned"]]
        assert not [
            (one["text"], other["text"])
            for k, one in enumerate(level)
            for other in level[:k]
            if one["is_fixed"] == other["is_fixed"]
            and min(one["right"], other["right"]) - max(one["left"], other["left"]) > 1
            and min(one["bottom"], other["bottom"]) > max(one["top"], other["top"])
        ]


@pytest.fixture
def officer(browser, explorer, request):
    device, faults = getattr(request, "param", "pointer"), []
    context = browser.new_context(**DEVICES[device])
    own = explorer.url.partition("?")[0]
    context.route(
        lambda url: not url.startswith(own),
        lambda route: (faults.append(route.request.url), route.abort()),
    )
    page = context.new_page()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    yield Officer(page, device)
    assert page.locator("img").count() == 0
    context.close()
    assert not faults


def changed(**values):
    return CLIENT.assign(**values).eval("burden = amount / income")


@pytest.mark.parametrize("officer", DEVICES, indirect=True)
def test_the_officer_finds_a_client_tries_changes_takes_advice_and_saves(officer, explorer):
    page = officer.page
    page.goto(explorer.url)
    expect(page.locator("#spot-list li").first).to_be_visible()
    officer.can_read()
    officer.type(page.get_by_label("Find by ID"), "c-7")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("row C-7")
    officer.sees_score(CLIENT)
    expect(page.locator("#now")).to_contain_text("default = yes")
    expect(page.locator("#trust")).to_contain_text("the model expected")
    expect(page.locator(".raises li").first).to_contain_text("months late: 2")
    officer.can_read()

    officer.type(officer.field("months late"), "0")
    officer.type(officer.field("yearly income (€)"), "80,000")
    officer.sees_score(changed(late=0, income=80_000))
    officer.sees_score(CLIENT, "before")
    expect(page.locator("#now")).to_be_in_viewport()
    expect(page.locator("#now")).to_contain_text("default = no")
    expect(page.locator("[data-name=burden] output")).to_have_text("0.25")
    expect(page.locator(".lowers li").first).to_contain_text("months late: 0")
    # The rings are the row as recorded and as it now is.
    rings = page.locator("[data-name=income] .mark-symbol path[stroke]")
    drawn = rings.evaluate_all(
        "all => all.map(e => [e.__data__.datum.x, e.__data__.datum.prediction])"
    )
    expected = [[40_000, risk(CLIENT)[0]], [80_000, risk(changed(late=0, income=80_000))[0]]]
    np.testing.assert_allclose(drawn, expected)
    officer.can_read()

    officer.button("Undo all changes")
    officer.press(page.locator("#may-change summary"))
    officer.press(page.get_by_role("checkbox", name="months late"), "Space")
    officer.press(page.locator("#may-change summary"))
    officer.button("Find options")
    officer.button("Apply option 1")
    expect(page.locator("#now")).to_contain_text("default = no")
    late = int(officer.field("months late").input_value())
    assert risk(changed(late=late))[0] < 0.4 <= risk(changed(late=late + 1))[0]
    officer.sees_score(changed(late=late))

    with page.expect_download() as download:
        officer.button("Save report")
    saved = download.value.path().read_text("utf-8")
    assert "row C-7 as changed" in saved and page.locator("#now strong").inner_text() in saved
    officer.choose("Model", f"gentler {MARKUP}")
    officer.sees_score(changed(late=late), slope=0.3)


@pytest.mark.parametrize("officer", ["touch", "keyboard"], indirect=True)
def test_a_slider_changes_a_value_and_a_chart_tells_of_its_points(officer, explorer):
    page = officer.page
    page.goto(f"{explorer.url}#row=7")
    slider, chart = (
        page.get_by_label("months late, slider"),
        page.locator("[data-name=late] .chart"),
    )
    if officer.device == "touch":
        slider.tap(position={"x": 3, "y": 20})
    else:
        officer.press(slider, "Home")
    officer.sees_score(changed(late=0))
    officer.press(
        chart.locator("path[stroke]").last if officer.device == "touch" else chart, "ArrowRight"
    )
    expect(page.locator(".chart-tip")).to_be_visible()


def test_a_weak_spots_rows_and_the_filters_last_through_reload_and_back(officer, explorer):
    page = officer.page
    page.goto(explorer.url)
    expect(page.locator("#spot-list li").first).to_contain_text("months late")
    officer.button("Show its rows")
    officer.choose("Segment by", "branch")
    officer.settle()
    page.get_by_label("Show only").select_option(index=2)
    officer.choose("Sort by", "Highest prediction")
    kept = TABLE.query("late == 3 and branch == 'south'")
    worst = kept.iloc[[risk(kept).argmax()]]
    count = f"{len(kept)} of 3,000 rows, in weak spot 1"
    expect(page.locator("#count")).to_have_text(count)
    officer.settle()
    officer.press(page.locator("tbody a").first)
    officer.type(officer.field("amount"), "12345")
    page.get_by_role("combobox", name="home").select_option(MARKUP)
    page.reload()
    officer.sees_score(worst.assign(burden=12345 / worst["income"], home=MARKUP))
    expect(officer.field("amount")).to_have_value("12345")
    for _ in range(1 + (worst["home"].item() != MARKUP)):  # five keys were one step
        page.go_back()
    officer.sees_score(worst)
    page.go_back()
    expect(page.locator("#count")).to_have_text(count)
    expect(page.get_by_label("Show only")).to_have_value("1")


def test_bad_values_and_a_models_error_leave_the_page_usable(officer, explorer):
    page, income = officer.page, officer.field("yearly income (€)")
    page.goto(f"{explorer.url}#row=7&set%3Alate=1")
    income.fill("lots")
    expect(income).to_have_accessible_description("Enter a number, such as 1200 or 0.5.")
    expect(page.locator("#prediction")).to_contain_text("Not applied: yearly income")
    officer.sees_score(changed(late=1))
    income.fill(str(REFUSED_INCOME))
    expect(page.locator("#prediction .error")).to_contain_text(f"the scorecard broke {MARKUP}")
    expect(page.locator("#now")).to_be_hidden()
    income.fill("9000000")
    officer.sees_score(changed(late=1, income=9_000_000))
    expect(page.locator("#verdict")).to_contain_text("Unlike any real row")
    expect(income).to_have_accessible_description("")
    expect(page.locator(".error:visible")).to_have_count(0)
    officer.choose("Goal", "At least")
    page.get_by_label("Prediction (%)").fill("120")
    officer.button("Find options")
    expect(page.get_by_label("Prediction (%)")).to_have_accessible_description(
        "Enter a percentage from 0 to 100."
    )


@pytest.mark.parametrize("kind", ["prediction", "reasons"])
def test_a_late_answer_never_replaces_a_newer_one(officer, explorer, kind):
    page = officer.page
    page.goto(f"{explorer.url}#row=7")
    officer.sees_score(CLIENT)
    # The answer has arrived, so it is past aborting, and is held until a newer one is on show.
    page.evaluate(
        """kind => {
          const real = fetch;
          window.fetch = async (address, options) => {
            const answer = await (await real(address, options)).json();
            if (address.includes(kind) && address.includes("late=3")) {
              await new Promise(resolve => { window.release = resolve; });
            }
            return {json: () => answer};
          };
        }""",
        kind,
    )
    officer.field("months late").fill("3")
    page.wait_for_function("() => Boolean(window.release)")
    officer.field("months late").fill("0")
    officer.sees_score(changed(late=0))
    page.evaluate("release()")
    officer.sees_score(changed(late=0))
    expect(page.locator(".lowers li").first).to_contain_text("months late: 0")
