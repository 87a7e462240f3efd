import json
import os
import shutil
import signal
from pathlib import Path

# One thread for each test process, set before any library starts its pool.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ.setdefault(variable, "1")
# These two would report their use to their makers.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", ORT_DISABLE_TELEMETRY="1")

import pandas as pd  # noqa: E402
import pytest  # noqa: E402
from support import BookForest, BookLinearModel  # noqa: E402

import paribus  # noqa: E402

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything that a test needs is present, so a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("PARIBUS_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def reference():
    """The folder with the book's data and models, and what R computes from them."""
    if not REFERENCE.is_dir():
        pytest.skip(
            "R's reference results are not beside this checkout; their licence keeps them out"
        )
    return REFERENCE


@pytest.fixture(scope="session")
def expected(reference):
    return lambda name: json.loads((reference / "expected" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def titanic(reference):
    """The seven features that the book's forest uses, and `survived`."""
    table = pd.read_csv(reference / "data" / "titanic_imputed.csv")
    return table[["class", "gender", "age", "sibsp", "parch", "fare", "embarked", "survived"]]


@pytest.fixture(scope="session")
def book_forest(reference):
    return BookForest(reference / "models" / "titanic_rf.csv.gz")


@pytest.fixture(scope="session")
def titanic_explainer(book_forest, titanic):
    return paribus.Explainer(book_forest, titanic, "survived", label="forest")


@pytest.fixture(scope="session")
def henry(expected):
    return expected("profile_henry")["instance"]


@pytest.fixture(scope="session")
def book_apartments(reference):
    return pd.read_csv(reference / "data" / "apartments_test.csv")


@pytest.fixture(scope="session")
def apartments_explainer(reference, book_apartments):
    model = BookLinearModel(reference / "models" / "apartments_lm.csv")
    return paribus.Explainer(model, book_apartments, "m2.price", label="linear")


@pytest.fixture(scope="module")
def browser():
    """Chromium, from the PATH."""
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path)
        yield chromium
        chromium.close()
