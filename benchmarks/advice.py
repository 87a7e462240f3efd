"""Advice for refused applicants of the German credit table, against brute force and DiCE."""

import contextlib
import io
import time
import warnings
from functools import partial
from itertools import combinations

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import paribus
from benchmarks.harness import timed

N_APPLICANTS = 30
GOAL = 0.5
NUMBERS = ["duration_months", "amount", "age"]
MIXED = ["duration_months", "amount", "savings", "installment_share", "other_debtors"]
REQUESTS = {"5 features": MIXED, "2 numbers": MIXED[:2]}
MODELS = ("logistic", "forest", "XGBoost")
PATIENCE = 2  # seconds for one applicant, as DiCE's genetic search has no bound of its own


def run(bench):
    for name in MODELS:
        for request, vary in REQUESTS.items():
            case = f"advice, {name}, {request}"
            if bench.wants(case) and bench.has_peers:
                _compare(case, *workload(name), vary)
            elif bench.wants(case):
                bench.alone(case, partial(ours, *workload(name), vary))


def workload(name):
    """A pipeline fitted to half of the table, the other half, and applicants that it refuses."""
    import xgboost

    table = paribus.datasets.german_credit()
    is_good = (table.pop("risk") == "good").astype(int)
    texts = table.columns.drop(NUMBERS).tolist()
    table = table.astype(dict.fromkeys(texts, object))
    prepare = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), texts)
    )
    final = {
        "logistic": LogisticRegression(max_iter=1000),
        "forest": RandomForestClassifier(100, random_state=0),
        "XGBoost": xgboost.XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1),
    }[name]
    model = make_pipeline(prepare, final).fit(table[:500], is_good[:500])
    data = table[500:].reset_index(drop=True)
    refused = np.flatnonzero(model.predict_proba(data)[:, 1] < GOAL)[:N_APPLICANTS]
    return model, data, is_good[500:].to_numpy(), [data.iloc[[i]] for i in refused]


def change_costs(column, current, values):
    if column.name not in NUMBERS:
        return (np.asarray(values) != current).astype(float)
    shares = np.searchsorted(np.sort(column), [*values, current], side="right") / len(column)
    return np.abs(shares[:-1] - shares[-1])


def cheapest(model, data, row, suggested):
    """The cost of the cheapest suggested row that the model accepts, or infinity."""
    if suggested is None or not len(suggested):
        return np.inf
    suggested = suggested[data.columns].astype(data.dtypes)
    costs = sum(change_costs(data[c], row[c].item(), suggested[c]) for c in data.columns)
    return costs[model.predict_proba(suggested)[:, 1] >= GOAL].min(initial=np.inf)


def brute_force(model, data, row, vary, max_changes=3):
    """The lowest cost of all combinations of the data's values, tried in order of cost."""
    values = {name: np.setdiff1d(data[name], row[name]) for name in vary}
    costs = {name: change_costs(data[name], row[name].item(), values[name]) for name in vary}
    best = np.inf
    for names in (c for size in range(1, max_changes + 1) for c in combinations(vary, size)):
        picks = np.indices([len(values[name]) for name in names]).reshape(len(names), -1)
        totals = sum(costs[name][pick] for name, pick in zip(names, picks, strict=True))
        order = np.argsort(totals)
        for batch in np.array_split(order, 1 + len(order) // 4000):
            batch = batch[totals[batch] < best]
            if len(batch):
                changed = {n: values[n][pick[batch]] for n, pick in zip(names, picks, strict=True)}
                rows = row.iloc[np.zeros(len(batch), dtype=int)].assign(**changed)
                best = totals[batch][model.predict_proba(rows)[:, 1] >= GOAL].min(initial=best)
    return best


def ours(model, data, y, rows, vary):
    explainer = paribus.Explainer(model, data, y)
    results = [explainer.advise(row, vary, at_least=GOAL) for row in rows]
    assert all(advice.table["verdict"].notna().all() for advice in results)
    return [advice.rows for advice in results]


class Impatient:
    """The model, until a deadline has passed."""

    def __init__(self, model):
        self.model, self.deadline = model, np.inf

    def predict_proba(self, rows):
        if time.perf_counter() > self.deadline:
            raise TimeoutError
        return self.model.predict_proba(rows)


def dice(model, data, y, rows, vary, method):
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    model = Impatient(model)
    table = dice_ml.Data(dataframe=data.assign(y=y), continuous_features=NUMBERS, outcome_name="y")
    peer = dice_ml.Dice(table, dice_ml.Model(model=model, backend="sklearn"), method=method)
    seed = {"random_seed": 0} if method == "random" else {}

    def ask(row):
        model.deadline = time.perf_counter() + PATIENCE if method == "genetic" else np.inf
        try:
            found = peer.generate_counterfactuals(
                row, total_CFs=3, desired_class=1, features_to_vary=vary, **seed
            ).cf_examples_list[0]
        except (UserConfigValidationException, TimeoutError):  # the first means none found
            return None
        sparse = found.final_cfs_df_sparse
        rows = found.final_cfs_df if sparse is None else sparse
        frozen = data.columns.drop(vary)
        return rows[(rows[frozen].to_numpy() == row[frozen].to_numpy()).all(axis=1)]

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return [ask(row) for row in rows]


def _compare(case, model, data, y, rows, vary):
    """For each method: the valid advice, its median cost, the time each, and that against ours."""

    def costs_of(answers):
        return np.array([cheapest(model, data, *pair) for pair in zip(rows, answers, strict=True)])

    ours(model, data, y, rows[:1], vary)  # loads the compiled code
    seconds, answers = timed(lambda: ours(model, data, y, rows, vary))
    assert all((model.predict_proba(a)[:, 1] >= GOAL).all() for a in answers if len(a))
    own = costs_of(answers)

    def show(method, costs, their_seconds):
        both = np.isfinite(costs) & np.isfinite(own)
        print(
            f"| {case} | {method} | {np.isfinite(costs).sum()} of {len(rows)} "
            f"| {np.median(costs[both]):.3f} (ours {np.median(own[both]):.3f}) "
            f"| {1000 * their_seconds / len(rows):.1f} ms | {their_seconds / seconds:.1f}× |",
            flush=True,
        )

    show("paribus", own, seconds)
    their_seconds, best = timed(lambda: [brute_force(model, data, r, vary) for r in rows], 0)
    show("brute force", np.array(best), their_seconds)
    # With numbers alone, the genetic method takes minutes.
    for method in ("random", "genetic") if vary is MIXED else ("random",):
        with warnings.catch_warnings(action="ignore"):
            their_seconds, answers = timed(lambda m=method: dice(model, data, y, rows, vary, m))
        label = f"DiCE {method}" + (f", stopped at {PATIENCE} s" if method == "genetic" else "")
        show(label, costs_of(answers), their_seconds)
