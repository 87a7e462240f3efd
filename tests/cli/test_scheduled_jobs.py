"""`compare` and `monitor`, and what `check` adds on request."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import paribus


@pytest.fixture
def data(flats):
    flats.assign(flat=[f"flat-{k:04}" for k in range(600)]).to_csv("flats.csv", index=False)
    return "flats.csv", "--target", "price"


@pytest.fixture
def new():
    rows = paribus.datasets.apartments(900, random_state=5).drop(columns="price")
    return rows.assign(lift=rows["floor"].gt(4).map({True: "yes", False: "no"}))


def page(name):
    return Path(name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("is_truth_first", "gate", "code"),
    [
        (True, "--fail-unless-better", 0),
        (False, "--fail-unless-better", 1),
        (False, "--fail-if-worse", 1),
        (False, "--jobs=1", 0),
    ],
)
def test_compare_fails_only_the_gate_asked_for(run, data, linear_file, is_truth_first, gate, code):
    joblib.dump(paribus.datasets.apartment_price, "truth.pkl")
    models = ["truth.pkl", linear_file][:: 1 if is_truth_first else -1]
    finished = run("compare", *models, *data, "--trust-pickle", "--id-column", "flat", gate)
    assert finished.code == code, finished.err
    verdict = "truth is better than linear" if is_truth_first else "linear is worse than truth"
    assert verdict in finished.out and verdict in page("compare.html")
    assert "flat-0" not in page("compare.html")


def test_a_model_is_not_worse_than_itself_nor_better(run, data, linear_file):
    assert run("compare", linear_file, linear_file, *data, "--fail-if-worse").code == 0
    assert run("compare", linear_file, linear_file, *data, "--fail-unless-better").code == 1


def test_monitor_passes_rows_that_have_not_shifted(run, data, linear_file, new):
    new.to_csv("new.csv")
    finished = run("monitor", linear_file, *data, "--rows", "new.csv", "--fail-on-shift")
    assert finished.code == 0, finished.err
    assert "Nothing has clearly shifted" in page("monitor.html")


def test_monitor_names_the_period_and_keeps_a_lone_row_off_the_page(run, data, linear_file, new):
    days = pd.to_datetime(["2024-01-15"] * 450 + ["2024-02-15"] * 449 + ["2024-03-15"])
    new = new.assign(day=days.strftime("%d/%m/%Y"), area=new.area + 40 * (days.month == 2))
    new.to_csv("new.csv", index=False)
    arguments = linear_file, *data, "--rows", "new.csv", "--by", "day", "--date-format", "%d/%m/%Y"
    assert run("monitor", *arguments).code == 0
    assert run("monitor", *arguments, "--fail-on-shift").code == 1
    assert "1 of 3 periods (2024-02-15): area" in page("monitor.html")
    assert "2024-03-15" not in page("monitor.html")


def test_monitor_says_which_column_new_rows_lack(run, data, linear_file, new):
    new.drop(columns="area").to_csv("new.csv", index=False)
    finished = run("monitor", linear_file, *data, "--rows", "new.csv")
    assert finished.code == 2 and "'area'" in finished.err
    assert not Path("monitor.html").exists()


def test_check_adds_ids_reasons_and_intervals_in_the_files_order(run, flats, linear, linear_file):
    waiting = flats.index % 50 == 0
    names = [f"flat-{k}" for k in range(600)]
    flats.assign(flat=names, price=flats.price.mask(waiting)).to_csv("flats.csv", index=False)
    options = [
        "--id-column",
        "flat",
        "--reasons",
        "--n-reasons",
        "2",
        "--exclude",
        "floor",
        "--intervals",
    ]
    finished = run("check", linear_file, "flats.csv", "--target", "price", *options)
    assert finished.code == 0, finished.err
    written, explainer = (
        pd.read_csv("verdicts.csv"),
        paribus.Explainer(linear, flats[~waiting], "price"),
    )
    reasons = explainer.reasons(flats, n_reasons=2, exclude="floor").table
    assert written.row.tolist() == written.row_id.tolist() == names
    for rank, lines in reasons.groupby("rank"):
        assert written[f"reason_{rank}"].dropna().to_dict() == dict(lines[["row", "reason"]].values)
    assert 0.85 < np.mean(flats.price.between(written.low, written.high)) < 0.97
