"""Profiles and break-downs beside dalex, on the standard pipelines and on the same grids.

dalex's explainer is built before its clock starts; ours is built inside the timed work.
"""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import paribus
from benchmarks.workloads import PIPELINES, credit_data, standard_pipeline

DEPENDENCE_ROWS = 1000
KINDS = {"partial": "partial", "local": "conditional", "accumulated": "accumulated"}


def run(bench):
    for name in PIPELINES:
        model = standard_pipeline(name)
        x, y = credit_data()
        x = x.astype(dict.fromkeys(x.select_dtypes("category"), object))  # dalex needs plain text
        what_if(bench, name, model, x, y)
        break_down(bench, name, model, x, y)
        dependence(bench, name, model, x[:DEPENDENCE_ROWS], y[:DEPENDENCE_ROWS])


def grids(x):
    """Our default grids, for dalex to use too."""
    table = paribus.Explainer(lambda rows: np.zeros(len(rows)), x).partial_dependence().table
    return {
        name: (part.level if x[name].dtype == object else part.value).to_numpy()
        for name, part in table.groupby("feature", sort=False)
    }


def what_if(bench, name, model, x, y):
    peer, splits = bench.dalex(model, x, y), grids(x)

    def theirs(rows):
        options = {"variable_splits": splits, "variable_splits_with_obs": False, "verbose": False}
        return peer.predict_profile(rows, **options).result

    def check(ours, result):
        for feature in ("age", "bill_sep"):
            mine = ours[(ours.feature == feature) & ours.value.isin(splits[feature])]
            assert_allclose(
                mine.prediction, result["_yhat_"][result["_vname_"] == feature], atol=1e-6
            )

    for rows, label, target in ((x[:1], "one row", 3), (x[:100], "100 rows", 2)):
        bench.compare(
            f"What-if, {label}, {name}",
            lambda rows=rows: paribus.Explainer(model, x, y).what_if(rows).table,
            {"dalex": lambda rows=rows: theirs(rows)},
            check=check,
            target=target,
        )

    def their_oscillations():
        """dalex has profiles but no oscillations, so two are worked out from its profiles."""
        result, own = theirs(x[:1]), peer.predict(x[:1])
        profiles = {
            f: result[result["_vname_"] == f].set_index(f)["_yhat_"] for f in ("age", "education")
        }
        return pd.Series(
            {f: abs(x[f].map(profile) - own).mean() for f, profile in profiles.items()}
        )

    bench.compare(
        f"Oscillations, {name}",
        lambda: paribus.Explainer(model, x, y).what_if(x[:1]).oscillations().table,
        {"dalex": their_oscillations},
        check=lambda ours, sizes: assert_allclose(
            ours.set_index("feature").oscillation[sizes.index], sizes, rtol=0.02
        ),
    )


def break_down(bench, name, model, x, y):
    peer = bench.dalex(model, x, y)

    def check(ours, result):
        # dalex orders the steps by signed effect and not by size, so follow its order.
        steps = [step.split(":") for step in result.variable_name[1:-1]]
        again = paribus.Explainer(model, x).break_down(x[:1], order=np.concatenate(steps)).table
        ends = np.cumsum([len(step) for step in steps]) - 1
        assert_allclose(again.cumulative[ends], result.cumulative[1:-1], atol=1e-6)
        assert_allclose(ours.cumulative.iloc[-1], result.cumulative.iloc[-1], atol=1e-6)

    for label, kind in (("", "break_down"), (" with pairs", "break_down_interactions")):
        bench.compare(
            f"Break-down{label}, {name}",
            lambda pairs=bool(label): (
                paribus.Explainer(model, x, y).break_down(x[:1], interactions=pairs).table
            ),
            {"dalex": lambda kind=kind: peer.predict_parts(x[:1], type=kind).result},
            check=check,
        )


def dependence(bench, name, model, x, y):
    peer = bench.dalex(model, x, y)
    numeric = x.select_dtypes("number").columns.tolist()
    splits = {feature: grid for feature, grid in grids(x).items() if feature in numeric}

    def theirs(kind):
        options = {"N": None, "center": False, "verbose": False}
        return peer.model_profile(kind, variables=numeric, variable_splits=splits, **options).result

    def check(ours, result, kind):
        mine = ours.prediction[ours.feature == "months_late_sep"].to_numpy()
        curve = result["_yhat_"][result["_vname_"] == "months_late_sep"].to_numpy()
        if kind == "partial":
            assert_allclose(mine, curve, atol=1e-6)
        else:  # dalex smooths these two in its own way
            assert np.corrcoef(mine, curve)[0, 1] > 0.8, pd.DataFrame([mine, curve])

    for kind, their_kind in KINDS.items():
        method = getattr(paribus.Explainer, f"{kind}_dependence")
        bench.compare(
            f"{kind.capitalize()} dependence, {name}",
            lambda method=method: (
                method(paribus.Explainer(model, x, y), numeric, grid=splits).table
            ),
            {"dalex": lambda their_kind=their_kind: theirs(their_kind)},
            check=lambda ours, result, kind=kind: check(ours, result, kind),
        )
