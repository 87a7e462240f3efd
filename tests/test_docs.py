"""Every Python example in the README, the manual and the docstrings runs."""

import doctest
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(p.read_text("utf-8"))
]
MODULES = [p for p in sorted(ROOT.glob("src/**/*.py")) if ">>> " in p.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(EXAMPLE.findall(page.read_text("utf-8")))
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.stem)
def test_the_examples_in_docstrings_hold(path):
    name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    results = doctest.testmod(import_module(name.removesuffix(".__init__")))
    assert results.attempted and not results.failed


def test_importing_paribus_loads_no_heavy_library():
    heavy = {
        "altair",
        "dask",
        "lightgbm",
        "numba",
        "pandas",
        "polars",
        "scipy",
        "sklearn",
        "xgboost",
    }
    code = "import sys, paribus; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert heavy.isdisjoint(loaded.stdout.split())
