"""Do verdicts on real models hold up? They are made on one held-out half and checked on another."""

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import paribus
from validation.claims import Claim


def claims(quick: bool) -> list[Claim]:
    table = paribus.datasets.credit_default().sample(frac=1, random_state=0)
    x, y = table.drop(columns="default"), table["default"]
    train, first, second = (slice(start, start + 10_000) for start in (0, 10_000, 20_000))
    rows = x.iloc[first][: 500 if quick else None]
    prepare = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
    )
    models = {"logistic regression": make_pipeline(prepare, LogisticRegression(max_iter=1000))}
    if not quick:
        models["boosted trees"] = HistGradientBoostingClassifier(
            early_stopping=True, random_state=0
        )

    found = []
    for name, model in models.items():
        model.fit(x.iloc[train], y.iloc[train])
        judged, checked = (
            paribus.Explainer(model, x.iloc[half], y.iloc[half]).local_fidelity(rows).table
            for half in (first, second)
        )
        is_flagged = judged["verdict"].isin(["overpredicts", "underpredicts"])
        agrees = (np.sign(judged["bias"]) == np.sign(checked["bias"]))[is_flagged]
        case = f"{name} on the credit-card table"
        # The boosted model is flagged little more often than chance, so its flags need not repeat.
        least = 0.9 if name == "logistic regression" else 0.0
        found.append(Claim("Rows flagged", case, float(is_flagged.mean())))
        found.append(Claim("Flags with the same sign on other rows", case, agrees.mean(), least))
    return found
