"""The explorer in Chromium: from a change to its prediction on screen, and to everything else."""

import shutil
import statistics
import time

from playwright.sync_api import sync_playwright

import paribus
from benchmarks.workloads import numeric_data, standard_model

# Sets a field as typing does. Resolves to the milliseconds until the frames that show each part.
CHANGE = """([name, value]) => new Promise((resolve) => {
  const input = document.querySelector(`[data-name=${name}] input`), start = performance.now();
  const times = {};
  input.value = value;
  input.dispatchEvent(new Event("input"));
  const look = () => {
    for (const part of ["prediction", "trust", "reasons", "profiles"]) {
      const isShown = document.getElementById(part).ariaBusy !== "true";
      if (isShown) times[part] ??= performance.now() - start;
    }
    Object.keys(times).length === 4 ? resolve(times) : requestAnimationFrame(look);
  };
  requestAnimationFrame(look);
})"""
SETTLED = "() => !document.querySelector('main:not([hidden]) [aria-busy=true]')"


def run(bench):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 860})
        page.set_default_timeout(300_000)
        for name in ("LightGBM", "XGBoost"):
            if bench.wants(case := f"A change, {name}, 20,000 rows"):
                with _explore(name, 20_000, bench) as explorer:
                    _changes(page, explorer.url, case, bench)
        if bench.wants(case := "Open a million rows, LightGBM"):
            with _explore("LightGBM", 1_000_000, bench) as explorer:
                start = time.perf_counter()
                page.goto(explorer.url)
                page.wait_for_selector("tbody a")
                bench.show(case, time.perf_counter() - start)


def _explore(name, n_rows, bench):
    model = standard_model(name, threads=bench.threads)
    explainer = paribus.Explainer(model, *numeric_data(n_rows), n_jobs=bench.threads)
    return explainer.explore(open_browser=False)


def _changes(page, url, case, bench):
    page.goto(f"{url}#row=7")
    page.wait_for_selector(".chart svg")
    page.wait_for_function(SETTLED)
    changes = [[f"f{k % 3}", f"{0.21 * k - 1.5:.2f}"] for k in range(15)]
    warm = [page.evaluate(CHANGE, change) for change in changes][3:]
    for times in warm:
        times["everything"] = max(times.values())
    for part in warm[0]:
        seconds = [times[part] / 1000 for times in warm]
        bench.show(f"{case}: {part}, median", statistics.median(seconds))
        if part in ("prediction", "everything"):
            bench.show(f"{case}: {part}, slowest", max(seconds))
