"""A small lender's table and models, with every kind of column that the explorer must handle."""

import json
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd

import paribus

MARKUP = "<img src=x onerror=alert(1)></script>{{ 7 * 7 }}"
REFUSED_INCOME = 666


def loans(n_rows=3000):
    """Those who are late default more often than the model says."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "client": [f"C-{k}" for k in range(n_rows)],
            "income": rng.integers(20, 90, n_rows) * 1000,
            "amount": rng.integers(5, 40, n_rows) * 1000.0,
            "late": rng.integers(0, 4, n_rows),
            "home": rng.choice(["owns", "rents", MARKUP], n_rows),
            "branch": rng.choice(["north", "south"], n_rows),
        }
    )
    table.loc[7, ["income", "amount", "late", "home"]] = [40_000, 20_000.0, 2, "rents"]
    table["burden"] = table["amount"] / table["income"]
    chance = np.where(table["late"] == 3, 0.98, risk(table))
    return table.assign(default=np.where(rng.random(n_rows) < chance, "yes", "no"))


def risk(rows, slope=0.9):
    logit = -2.5 + slope * rows["late"] + 1.5 * rows["burden"] + 0.4 * (rows["home"] == "rents")
    return np.asarray(1 / (1 + np.exp(-logit.astype(float))))


class Scorecard:
    classes_ = np.array(["no", "yes"])

    def __init__(self, slope):
        self.slope = slope

    def predict_proba(self, rows):
        if (rows["income"] == REFUSED_INCOME).any():
            raise RuntimeError(f"the scorecard broke {MARKUP}")
        chance = risk(rows, self.slope)
        return np.column_stack([1 - chance, chance])


def explainer(table, label="scorecard", slope=0.9):
    columns = {
        "income": paribus.Column(label="yearly income", unit="€"),
        "late": paribus.Column(label="months late"),
        "home": paribus.Column(label=f"home {MARKUP}"),
        "burden": paribus.Column(formula=lambda rows: rows["amount"] / rows["income"]),
    }
    features = ["income", "amount", "late", "home", "burden"]
    return paribus.Explainer(
        Scorecard(slope), table, "default", label=label, features=features, columns=columns,
        id_column="client", cutoff=0.4,
    )  # fmt: skip


def ask(explorer, kind, **state):
    """As the page does. `set_age` stands for `set:age`."""
    keys = {key.replace("_", ":", 1): value for key, value in state.items()}
    address = explorer.url.replace("/?", f"/api/{kind}?") + "&" + urlencode(keys)
    with build_opener(ProxyHandler({})).open(address) as response:
        return json.load(response)
