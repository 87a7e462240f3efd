"""`paribus demo`: one credit-card client with a bad score, from the model to the report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from paribus import datasets
from paribus.cli.terminal import say, say_finding
from paribus.cli.writing import check_writable
from paribus.errors import InputError
from paribus.explainer import Explainer

# A lender may not decide by these, so the model never sees them.
_PROTECTED = ["sex", "marital_status"]
_TRAINING_SHARE = 0.8
_CUTOFF = 0.4
_SHOWN = ["months_late_sep", "credit_limit", "bill_sep"]
_IN_THE_CLIENTS_HANDS = {"months_late_sep": (0, 2), "bill_sep": "down", "paid_sep": "up"}


def run_demo(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    page = folder / "report.html"
    check_writable(page)
    explainer, client = _model_and_client()

    advice = explainer.advise(client, _IN_THE_CLIENTS_HANDS)
    findings: dict[str, tuple[str, Any]] = {
        "break_down": ("What drove the score?", explainer.break_down(client)),
        "local_fidelity": (
            "Does the model fit clients like this one?",
            explainer.local_fidelity(client),
        ),
        "local_stability": ("Does it treat them alike?", explainer.local_stability(client, _SHOWN)),
        "what_if": ("What would move the score?", explainer.what_if(client, _SHOWN)),
        "advice": ("What could the client do?", advice),
        "importance": (
            "What does the model rely on, over all clients?",
            explainer.permutation_importance(),
        ),
    }
    for question, result in findings.values():
        say_finding(question, result.summary)
    explainer.report(client, advice=advice).save(page)  # first, for it needs no picture
    advice.save(folder / "letter.html")
    for name, (_, result) in findings.items():
        result.plot().save(folder / f"{name}.png")
    say(
        f"\nSaved {len(findings)} charts in {folder}. Beside them is letter.html, for the client. "
        f"Open the client's report: {page}"
    )


def _model_and_client() -> tuple[Explainer, pd.DataFrame]:
    clients = datasets.credit_default().drop(columns=_PROTECTED)
    training = clients.sample(frac=_TRAINING_SHARE, random_state=0)
    rest = clients.drop(training.index)
    model = HistGradientBoostingClassifier(
        max_iter=60, max_leaf_nodes=16, early_stopping=False, random_state=0
    )
    model.fit(training.drop(columns="default"), training["default"])
    say(
        f"Fitted gradient boosting to {len(training):,} credit-card clients, to predict who will "
        f"default.\nExamining it on the other {len(rest):,}."
    )
    explainer = Explainer(
        model,
        rest,
        "default",
        columns=datasets.columns(rest),
        cutoff=_CUTOFF,
        label="Gradient boosting",
    )
    # A typical one of those who have just fallen two months behind.
    late = rest.query("months_late_sep == 2 and months_late_aug == 0")
    return explainer, late.iloc[
        [np.argsort(explainer.predict(late), kind="stable")[len(late) // 2]]
    ]


def explainer_to_explore() -> Explainer:
    explainer, client = _model_and_client()
    say(f"To start with a client who has just fallen behind, find the ID {client.index[0]}.")
    return explainer
