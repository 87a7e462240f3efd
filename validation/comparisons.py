"""Do the intervals of `compare` and `segments` cover, and do they stay quiet where all is equal?

The true differences and gaps come from a sample of two million rows, and from other code.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics

import paribus
from validation.claims import Claim

_CUTOFF, _CLUSTER_SIZE = 0.3, 8
_SHARES = [0.5, 0.25, 0.15, 0.07, 0.03]


@dataclass(frozen=True)
class Case:
    name: str
    is_classifier: bool
    n_rows: int = 1000
    has_clusters: bool = False
    is_weighted: bool = False

    def draw(self, rng: np.random.Generator, n_rows: int, shift: float) -> pd.DataFrame:
        """With a `shift`, group 1 has higher predictions, and outcomes that are higher still."""
        size = _CLUSTER_SIZE if self.has_clusters else 1
        cluster = np.arange(n_rows) // size

        def normal() -> np.ndarray:
            return 0.8 * rng.normal(size=n_rows)[cluster] + 0.6 * rng.normal(size=n_rows)

        # Half of the clusters lie within one group, and the others are spread over the groups.
        groups = rng.choice(len(_SHARES), n_rows, p=_SHARES)
        group = np.where(cluster % 2, groups[cluster], rng.permutation(groups))
        a, b, c = normal() + shift * (group == 1), normal(), normal()
        y = a + 0.7 * b + 0.7 * c + shift * (group == 1) + 1.5 * normal()
        y = 1 * (y > 1.5) if self.is_classifier else y + rng.exponential(size=n_rows) - 1
        columns = {"a": a, "b": b, "c": c, "group": group, "cluster": cluster, "y": y}
        return pd.DataFrame(columns | {"weight": rng.lognormal(0, 0.5, n_rows)})

    def predict(self, rows: pd.DataFrame, second: str, slope: float = 0.7) -> np.ndarray:
        linear = (rows["a"] + slope * rows[second]).to_numpy()
        return expit(linear - 1.5) if self.is_classifier else linear

    def explainer(self, table: pd.DataFrame, second: str, slope: float = 0.7) -> paribus.Explainer:
        return paribus.Explainer(
            lambda rows: self.predict(rows, second, slope),
            table.drop(columns=["cluster", "weight"]),
            "y",
            features=["a", "b", "c"],
            cutoff=_CUTOFF if self.is_classifier else None,
            clusters=table["cluster"] if self.has_clusters else None,
            sample_weight=table["weight"] if self.is_weighted else None,
        )


_CASES = [
    Case("Classifier, 1,000 rows", True),
    Case("Regression, 1,000 rows, unequal weights", False, is_weighted=True),
    Case("Classifier, 2,000 rows in clusters of 8", True, 2000, has_clusters=True),
    Case("Regression, 2,000 rows in clusters of 8", False, 2000, has_clusters=True),
]
_LARGE = Case("Classifier, 100,000 rows", True, 100_000)


def claims(quick: bool) -> list[Claim]:
    # A few runs cannot show a share to within 3%, so the quick version only catches a gross fault.
    n_runs, (least, most), alarms = (6, (0.75, 1.0), 0.5) if quick else (300, (0.92, 0.98), 0.07)
    found = []

    def measure(claim: str, case: Case, run, n_runs: int, least: float, most: float) -> None:
        runs = [run(case, np.random.default_rng([16, i])) for i in range(n_runs)]
        found.append(Claim(claim, case.name, float(np.mean(runs)), least, most, n_runs))

    for case in _CASES:
        # A regression's scores miss together, so a run is hardly more than one trial.
        claim = "Intervals cover two models' differences"
        measure(claim, case, _differences, n_runs * (1 if quick else 4), least, most)
        measure("Intervals cover the gaps between groups", case, _gaps, n_runs, least, most)
        measure("Five equal groups raise any alarm", case, _alarm, n_runs, 0, alarms)
    measure("Five equal groups raise any alarm", _LARGE, _alarm, n_runs // 2, 0, alarms)
    for case in _CASES[0], _CASES[3]:
        claim = "Any region is reported for two models that are equally good everywhere"
        measure(claim, case, _any_region, n_runs // 2, 0, alarms)
    return found


def _differences(case: Case, rng: np.random.Generator) -> float:
    table = case.draw(rng, case.n_rows, 0)
    lines = case.explainer(table, "b").compare(case.explainer(table, "c", 0.3)).table
    return _covered(lines.set_index("scoring")[["low", "high"]], _true_differences(case))


def _gaps(case: Case, rng: np.random.Generator) -> float:
    lines = (
        case.explainer(case.draw(rng, case.n_rows, 0.4), "b").segments("group", reference=0).table
    )
    ends = lines[lines["group"] == "1"].set_index("measure")[["gap_low", "gap_high"]]
    return _covered(ends, _true_gaps(case))


def _alarm(case: Case, rng: np.random.Generator) -> bool:
    lines = case.explainer(case.draw(rng, case.n_rows, 0), "b").segments("group").table
    return bool((lines["p_value"] < 0.05).any())


def _any_region(case: Case, rng: np.random.Generator) -> bool:
    """The truth lies midway between the two, so their expected losses are equal in every row."""
    table = case.draw(rng, case.n_rows, 0)
    middle = (case.predict(table, "b") + case.predict(table, "c")) / 2
    noise = table["y"] - table["a"] - 0.7 * (table["b"] + table["c"])
    table["y"] = 1 * (rng.random(len(table)) < middle) if case.is_classifier else middle + noise
    return len(case.explainer(table, "b").compare(case.explainer(table, "c")).regions) > 0


def _covered(ends: pd.DataFrame, truth: pd.Series) -> float:
    low, high = ends.loc[truth.index].to_numpy().T
    return float(((low <= truth) & (truth <= high)).mean())


@cache
def _true_differences(case: Case) -> pd.Series:
    table = case.draw(np.random.default_rng(0), 2_000_000, 0)
    ours, theirs = case.predict(table, "b"), case.predict(table, "c", 0.3)
    differences = _measures(case, table["y"], ours) - _measures(case, table["y"], theirs)
    if not case.is_classifier:
        return differences.drop(["predicted", "bias"])
    others = ["predicted", "bias", "flagged", "false_positive_rate"]
    events = table["y"].to_numpy() == 1
    ks = [ks_2samp(p[events], p[~events], method="asymp").statistic for p in (ours, theirs)]
    differences["ks"] = ks[0] - ks[1]
    return differences.drop(others).rename({"true_positive_rate": "recall"})


@cache
def _true_gaps(case: Case) -> pd.Series:
    table = case.draw(np.random.default_rng(0), 2_000_000, 0.4)
    parts = [table[table["group"] == group] for group in (1, 0)]
    ours, theirs = (_measures(case, part["y"], case.predict(part, "b")) for part in parts)
    return ours - theirs


def _measures(case: Case, outcomes: pd.Series, predicted: np.ndarray) -> pd.Series:
    y = outcomes.to_numpy()
    found = {"predicted": predicted.mean(), "bias": (y - predicted).mean()}
    if not case.is_classifier:
        found["r2"] = metrics.r2_score(y, predicted)
        found["neg_root_mean_squared_error"] = -metrics.root_mean_squared_error(y, predicted)
        found["neg_mean_absolute_error"] = -metrics.mean_absolute_error(y, predicted)
        return pd.Series(found)
    is_flagged = predicted >= _CUTOFF
    found["flagged"], found["accuracy"] = is_flagged.mean(), (is_flagged == y).mean()
    found["true_positive_rate"] = is_flagged[y == 1].mean()
    found["false_positive_rate"] = is_flagged[y == 0].mean()
    found["precision"] = y[is_flagged].mean()
    found["roc_auc"] = metrics.roc_auc_score(y, predicted)
    found["neg_log_loss"] = np.log(np.where(y, predicted, 1 - predicted)).mean()
    return pd.Series(found)
