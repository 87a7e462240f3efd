import csv
import runpy
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import paribus
from paribus.cli.writing import write_table


@pytest.fixture
def inputs(flats, linear_file):
    flats.to_csv("flats.csv", index=False)
    return linear_file, "flats.csv", "--target", "price"


@pytest.mark.parametrize(("name", "read"), [("v.csv", pd.read_csv), ("v.parquet", pd.read_parquet)])
def test_check_writes_the_table_that_the_library_gives(run, inputs, flats, linear, name, read):
    assert run("check", *inputs, "-o", name).code == 0
    expected = paribus.Explainer(linear, flats, "price", label="linear").local_fidelity().table
    written = read(name)
    assert list(written) == list(expected)
    assert written["verdict"].tolist() == expected["verdict"].tolist()
    np.testing.assert_allclose(written[["prediction", "bias"]], expected[["prediction", "bias"]])


def test_check_judges_new_rows_that_have_no_outcome(run, inputs, flats, linear):
    new = flats.drop(columns="price").head(3).assign(area=[30.5, 60, 90])
    new.iloc[:, ::-1].to_excel("new.xlsx")
    assert run("check", *inputs, "--rows", "new.xlsx").code == 0
    np.testing.assert_allclose(pd.read_csv("verdicts.csv")["prediction"], linear.predict(new))


def test_the_gate_fails_a_model_with_a_weak_spot_and_still_writes_the_table(run, inputs):
    finished = run("check", *inputs, "--fail-on-weak-spots")
    assert finished.code == 1
    assert "construction_year" in finished.out
    assert len(pd.read_csv("verdicts.csv")) == 600


def test_the_gate_passes_the_true_model(run, inputs):
    joblib.dump(paribus.datasets.apartment_price, "truth.pkl")
    assert (
        run("check", "truth.pkl", *inputs[1:], "--trust-pickle", "--fail-on-weak-spots").code == 0
    )


def test_report_is_on_the_row_asked_for(run, inputs, flats, linear):
    assert run("report", *inputs, "--row", 7, "-o", "page.html").code == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "row 7" in page
    assert f"{linear.predict(flats.iloc[[7]])[0]:.0f}" in page


def test_report_without_a_row_is_on_the_model(run, inputs):
    assert run("report", *inputs).code == 0
    assert "weak" in Path("report.html").read_text(encoding="utf-8").lower()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report", "--row", "600"], "rows are 0 to 599"),
        (["report", "--row", "-1"], "--row"),
        (["report", "--target", "prize"], "no column 'prize'. Is it 'price'?"),
        (["report", "--target", "area"], "one of the model's features"),
        (["report", "--target", "[red]x\x1b[2J"], "[red]x\\x1b[2J"),
        (["report", "-o", "page.pdf"], "must end in .html"),
        (["report", "--encoding", "klingon"], "--encoding klingon"),
        (["check", "-o", "./flats.csv"], "one of the input files"),
        (["check", "--confidence", "95"], "between 0 and 1"),
        (["check", "--classes", "a,b"], "is for classifiers"),
        (["check", "--rows", "absent.csv"], "does not exist"),
        (["check", "--jobs", "0"], "number of workers"),
    ],
)
def test_a_mistake_gets_its_cause_and_no_traceback(run, inputs, arguments, cause):
    before = Path("flats.csv").read_bytes()
    finished = run(arguments[0], *inputs, *arguments[1:])
    assert (finished.code, "Traceback" in finished.err) == (2, False)
    assert cause in finished.err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_swapped_arguments_are_pointed_out(run, inputs):
    assert "MODEL comes before DATA" in run("check", inputs[1], inputs[0], *inputs[2:]).err


def test_a_pickle_that_holds_no_model_is_named(run, inputs):
    joblib.dump({"model": None}, "bundle.pkl")
    assert "holds a dict" in run("check", "bundle.pkl", *inputs[1:], "--trust-pickle").err


def test_a_bad_output_path_is_refused_before_anything_is_read(run, inputs):
    Path("flats.csv").write_text("")
    assert "Cannot write absent" in run("check", *inputs, "-o", "absent/verdicts.csv").err


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 3)])
def test_a_write_that_stops_leaves_the_earlier_file(run, inputs, monkeypatch, error, code):
    def stop(table, path, **_):
        path.write_text("half")
        raise error

    Path("verdicts.csv").write_text("earlier")
    monkeypatch.setattr(pd.DataFrame, "to_csv", stop)
    finished = run("check", *inputs)
    assert (finished.code, "Traceback" in finished.err) == (code, code == 3)
    assert Path("verdicts.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["flats.csv", "verdicts.csv"]


def test_formulas_stay_text_and_numbers_stay_numbers():
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "-1", 'a,"b"', None]
    write_table(pd.DataFrame({"output": texts, "bias": -0.5}), Path("table.csv"))
    with open("table.csv", newline="") as file:
        _, *rows = csv.reader(file)
    shielded = ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "'\t=1", "-1", 'a,"b"', ""]
    assert rows == [[text, "-0.5"] for text in shielded]


def test_python_runs_the_package_as_the_command():
    printed = subprocess.check_output([sys.executable, "-m", "paribus", "--version"], text=True)
    assert printed.strip() == f"paribus {version('paribus')}"


def test_help_lists_the_shared_options_without_loading_pandas():
    command = [sys.executable, "-X", "importtime", "-m", "paribus", "check", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in finished.stdout for name in ["MODEL", "--rows", "--classes", "--sheet"])
    assert "typer" in finished.stderr
    assert "pandas" not in finished.stderr


def test_demo_saves_charts_and_a_report_with_advice(run):
    finished = run("demo")
    assert (finished.code, finished.err) == (0, "")
    charts = list(Path("paribus-demo").glob("*.png"))
    assert len(charts) >= 4
    assert all(chart.read_bytes().startswith(b"\x89PNG") for chart in charts)
    advice = "lower months late in september from 2"
    assert advice in " ".join(finished.out.lower().split())
    assert advice in Path("paribus-demo/report.html").read_text(encoding="utf-8").lower()


def test_titanic_example_finds_henry_unlikely_to_survive(reference, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["titanic.py", str(reference / "data/titanic_imputed.csv")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "titanic.py"))
    chance = float(capsys.readouterr().out.splitlines()[0].split()[-1])
    assert 0.1 < chance < 0.5
    assert len(list(Path("paribus-titanic").glob("*.png"))) == 5
