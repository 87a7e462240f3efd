"""Does `monitor` stay quiet without a shift, name a real one alone, and foresee the scores?"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import paribus
from validation.claims import Claim

N_FEATURES = 30
SLOPES = 1 / np.arange(1, N_FEATURES + 1)


def claims(quick: bool) -> list[Claim]:
    n_runs, n_large = (6, 1) if quick else (200, 30)
    # A few runs cannot show a share of 7%, so the quick version only catches a gross fault.
    most, least = (0.34, 0.6) if quick else (0.07, 0.9)
    alarm, named = (
        "An unshifted batch raises any alarm",
        "A shift of half a deviation is named alone",
    )
    cases = [
        (alarm, "1,000 rows", _alarm, n_runs),
        (alarm, "100,000 rows", partial(_alarm, n_rows=100_000), n_large),
        (alarm, "1,000 rows, a shift of any size counting", partial(_alarm, min_psi=0), n_runs),
        (alarm, "1,000 rows in 12 periods", partial(_alarm, n_periods=12), n_runs),
        (alarm, "1,000 rows in clusters of 10", partial(_alarm, cluster_size=10), n_runs),
        (named, "one of 30 features, 1,000 rows", _is_named, n_runs),
        (named, "one of 30 features, 100,000 rows", partial(_is_named, n_rows=100_000), n_large),
        (
            "The interval holds the AUC to come",
            "shifted features, 3,000 rows",
            _covers,
            n_runs // 2,
        ),
    ]
    return [
        Claim(
            claim,
            case,
            float(np.mean([run(np.random.default_rng([16, i])) for i in range(n)])),
            *((0, most) if claim == alarm else (least, 1)),
            n_runs=n,
        )
        for claim, case, run, n in cases
    ]


def _draw(rng, n_rows, cluster_size=1, shifted=None):
    """Normal features, of which every third is skewed and every fifth is whole or has gaps."""
    clusters = np.arange(n_rows) // cluster_size
    shared = np.linspace(0, 1, N_FEATURES)  # each feature's correlation within a cluster
    own, common = rng.normal(size=(2, n_rows, N_FEATURES))
    x = np.sqrt(1 - shared) * own + np.sqrt(shared) * common[clusters]
    if shifted is not None:
        x[:, shifted] += 0.5
    x[:, 2::3] = np.exp(x[:, 2::3] / 2)
    x[:, 4::10] = x[:, 4::10].round()
    x[:, 9::10][rng.random(x[:, 9::10].shape) < 0.1] = np.nan
    return pd.DataFrame(x).add_prefix("x").assign(account=clusters)


def _risk(rows, sharpness=1.0):
    return expit(sharpness * (np.nan_to_num(rows.to_numpy()[:, :N_FEATURES]) @ SLOPES - 2))


def _explainer(data, y=None, model=_risk, **options):
    return paribus.Explainer(model, data, y, features=data.columns[:N_FEATURES], **options)


def _alarm(rng, n_rows=1000, n_periods=1, cluster_size=1, min_psi=0.1):
    data, new = (_draw(rng, n_rows, cluster_size) for _ in range(2))
    explainer = _explainer(data, clusters="account" if cluster_size > 1 else None)
    new["month"] = np.arange(n_rows) % n_periods
    return explainer.monitor(new, by="month", min_psi=min_psi).has_shifted


def _is_named(rng, n_rows=1000):
    j = rng.integers(N_FEATURES)
    table = _explainer(_draw(rng, n_rows)).monitor(_draw(rng, n_rows, shifted=j)).table
    return set(table.feature[table.is_shifted]) - {"prediction"} == {f"x{j}"}


def _covers(rng, n_rows=3000):
    """The model is too sure of itself, and the new rows vary less in its leading feature."""
    data, new = _draw(rng, n_rows), _draw(rng, n_rows, shifted=1)
    new["x0"] /= 2
    y, later = (1 * (rng.random(n_rows) < _risk(rows)) for rows in (data, new))
    expected = _explainer(data, y, partial(_risk, sharpness=1.5)).monitor(new).expected
    line = expected.set_index("scoring").loc["roc_auc"]
    return line.low <= roc_auc_score(later, _risk(new)) <= line.high
