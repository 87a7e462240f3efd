"""statsmodels fits, which keep their classes and their columns in ways of their own."""

import re
from typing import Any

import numpy as np

from paribus.errors import InputError
from paribus.models.calling import Calling


def describe(fit: Any) -> Calling:
    if not hasattr(fit, "params"):
        raise InputError("model is a statsmodels model that is not fitted. Pass model.fit().")
    model = fit.model
    for term in ("exposure", "offset"):
        if np.any(getattr(model, term, None)):
            raise InputError(
                f"The model was fitted with an {term}, which its predict leaves out unless told. "
                f"Pass predict_function=lambda fit, rows: fit.predict(rows, {term}=rows[...])."
            )
    kind = type(model).__name__
    if kind == "OrderedModel":
        return _classifier(np.asarray(model.labels).tolist())
    if kind == "MNLogit":
        return _classifier([*map(_label, model._ynames_map.values())])
    is_binomial = (
        kind in ("Logit", "Probit") or type(getattr(model, "family", None)).__name__ == "Binomial"
    )
    if not is_binomial or (model.endog is not None and not np.isin(model.endog, (0, 1)).all()):
        return Calling(_predict, "regression")
    # A formula spreads a text outcome over columns `y[a]` and `y[b]`, and predicts the first.
    names = np.ravel(model.endog_names)
    return _classifier([*map(_label, names[::-1])] if len(names) == 2 and "[" in names[0] else None)


def _classifier(classes: list[Any] | None) -> Calling:
    is_unnamed = classes is not None and classes == list(range(len(classes)))
    return Calling(_predict, "classification", None if is_unnamed else classes, True)


def _label(name: object) -> Any:
    """The class behind a name such as `y[low]` or `2`."""
    text = re.sub(r"^[^\[]+\[(.*)\]$", r"\1", str(name))
    return int(float(text)) if re.fullmatch(r"-?\d+(\.0)?", text) else text


def _predict(fit: Any, rows: Any) -> Any:
    import narwhals

    model = fit.model
    frame = narwhals.from_native(rows, eager_only=True, pass_through=True)
    table = frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else None
    if hasattr(model, "formula"):
        return fit.predict(rows if table is None else table)
    # An ordered model lists its thresholds after its features.
    names = model.exog_names[: model.k_vars] if hasattr(model, "labels") else model.exog_names
    if table is not None and not set(names).isdisjoint(table.columns):
        return fit.predict(table.assign(const=table.get("const", 1.0))[names].to_numpy(float))
    values = np.asarray(rows, dtype=float)
    if values.shape[1] + 1 == len(names) and model.data.const_idx is not None:
        values = np.insert(values, model.data.const_idx, 1.0, axis=1)  # as add_constant did
    return fit.predict(values)
