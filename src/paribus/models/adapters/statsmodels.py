"""statsmodels fits, which keep their classes and their columns in ways of their own."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from paribus._runtime import private
from paribus.errors import InputError
from paribus.models.adapters.base import Adapter, Calling, Expected, expected_like


class Statsmodels(Adapter):
    def calling(self) -> Calling | None:
        fit = self.fitted
        if not hasattr(fit, "params"):
            raise InputError("model is a statsmodels model that is not fitted. Pass model.fit().")
        model = fit.model
        for term in ("exposure", "offset"):
            if np.any(getattr(model, term, None)):
                raise InputError(
                    f"The model was fitted with an {term}, which its predict leaves out. "
                    f"Pass predict_function=lambda fit, rows: fit.predict(rows, {term}=...)."
                )
        kind = type(model).__name__
        if kind == "OrderedModel":
            return _classifier(np.asarray(model.labels).tolist())
        if kind == "MNLogit":
            return _classifier([*map(_label, private.multinomial_names(model))])
        is_binomial = (
            kind in ("Logit", "Probit")
            or type(getattr(model, "family", None)).__name__ == "Binomial"
        )
        if not is_binomial or (model.endog is not None and not np.isin(model.endog, (0, 1)).all()):
            return Calling(_predict, "regression")
        # A formula spreads a text outcome over columns `y[a]` and `y[b]`, and predicts the first.
        names = np.ravel(model.endog_names)
        return _classifier(
            [*map(_label, names[::-1])] if len(names) == 2 and "[" in names[0] else None
        )

    def feature_names(self) -> list[str] | None:
        model = self.fitted.model
        if not hasattr(model, "formula"):
            is_named = model.data.orig_exog is None or hasattr(model.data.orig_exog, "columns")
            return [name for name in _columns(model) if name != "const"] if is_named else None
        if not hasattr(model.data, "frame"):  # saved with remove_data
            return None
        terms = str(model.formula).partition("~")[2]
        return [c for c in model.data.frame if re.search(rf"(?<!\w){re.escape(c)}(?![\w(])", terms)]

    def expected(self, n_columns: int) -> Sequence[Expected]:
        frame = getattr(self.fitted.model.data, "frame", None)
        names = [] if frame is None else self.feature_names() or []
        return [expected_like(self.fitted.model.data.frame[name]) for name in names]


def _columns(model: Any) -> list[str]:
    """An ordered model lists its thresholds after its features."""
    return model.exog_names[: model.k_vars] if hasattr(model, "labels") else model.exog_names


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
    names = _columns(model)
    if table is not None and not set(names).isdisjoint(table.columns):
        return fit.predict(table.assign(const=table.get("const", 1.0))[names].to_numpy(float))
    values = np.asarray(rows, dtype=float)
    if values.shape[1] + 1 == len(names) and model.data.const_idx is not None:
        values = np.insert(values, model.data.const_idx, 1.0, axis=1)  # as add_constant did
    return fit.predict(values)
