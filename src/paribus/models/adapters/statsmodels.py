"""statsmodels fits, which keep their classes and their columns in ways of their own."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime import private
from paribus.errors import InputError
from paribus.models.adapters.base import Adapter, Calling, Expected, expected_like
from paribus.models.predicts import Family, Meaning, Quantile

_FAMILIES: dict[str, Family] = {"Poisson": "poisson", "Gamma": "gamma", "Tweedie": "tweedie"}
_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda x: 10**x,
    "sqrt": lambda x: x.clip(0) ** 2,
}
_COLUMN = r"""(?:[^\W\d][\w.]*|Q\((?:"[^"]*"|'[^']*')\))"""
_TRANSFORMED = rf"(?:\w+\.)?(log\w*|sqrt)\((?:([\d.]+)\+)?{_COLUMN}(?:\+([\d.]+))?\)"


class Statsmodels(Adapter):
    def calling(self) -> Calling | None:
        fit = self.fitted
        if not hasattr(fit, "params"):
            raise InputError("model is a statsmodels model that is not fitted. Pass model.fit().")
        model = fit.model
        kind = type(model).__name__
        if kind == "OrderedModel":
            return _classifier(np.asarray(model.labels).tolist())
        if kind == "MNLogit":
            return _classifier(_multinomial_classes(model))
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

    def meaning(self) -> Meaning:
        fit, model = self.fitted, self.fitted.model
        kind, family = type(model).__name__, type(getattr(model, "family", model)).__name__
        if kind == "QuantReg":
            return Meaning(Quantile(fit.q))
        if kind == "PHReg":
            return Meaning("score")
        return Meaning(None, _FAMILIES.get(family))

    def is_hazard(self) -> bool:
        return type(self.fitted.model).__name__ == "PHReg"

    def outcome_expression(self) -> str | None:
        """The left side of its formula, without spaces, if that is more than a column."""
        left = str(getattr(self.fitted.model, "formula", "")).partition("~")[0].replace(" ", "")
        left = re.sub(r"^I\((.*)\)$", r"\1", left)
        return left if left and not re.fullmatch(_COLUMN, left) else None

    def outcome_columns(self) -> list[np.ndarray]:
        """The numbers from which the left side of its formula was computed, if it kept them."""
        frame, left = getattr(self.fitted.model.data, "frame", None), self.outcome_expression()
        names = [] if frame is None else [name for name in frame if isinstance(name, str)]
        used = [name for name in names if _occurs(name.replace(" ", ""), left or "")]
        columns = (np.asarray(self.fitted.model.data.frame[name]) for name in used)
        return [column.astype(float) for column in columns if column.dtype.kind in "iuf"]

    def outcome_transform(self) -> tuple[str, float] | None:
        """The function around the outcome in a formula, as "log" and 1 for `np.log(price + 1)`."""
        found = re.fullmatch(_TRANSFORMED, self.outcome_expression() or "")
        if not found or found[1] not in _INVERSES:
            return None
        return found[1], float(found[2] or 0) + float(found[3] or 0)

    def offset_term(self) -> str | None:
        """Which of "exposure" and "offset" it was fitted with. Its `predict` leaves them out."""
        model = self.fitted.model
        terms = [term for term in ("exposure", "offset") if np.any(getattr(model, term, None))]
        link = type(getattr(getattr(model, "family", None), "link", None)).__name__.lower()
        is_rate = link == "log" or any(cls.__name__ == "CountModel" for cls in type(model).__mro__)
        if len(terms) > 1 or (terms and not is_rate):
            raise InputError(
                "The model was fitted with an offset that is no exposure, and its predict leaves "
                "that out. Pass predict_function=lambda fit, rows: fit.predict(rows, offset=...)."
            )
        return terms[0] if terms else None

    def feature_names(self) -> list[str] | None:
        model = self.fitted.model
        if not hasattr(model, "formula"):
            is_named = model.data.orig_exog is None or hasattr(model.data.orig_exog, "columns")
            names = dict.fromkeys([*_columns(model), *_inflation_columns(model)])
            return [name for name in names if name != "const"] if is_named else None
        if not hasattr(model.data, "frame"):  # saved with remove_data
            return None
        terms = str(model.formula).partition("~")[2]
        return [c for c in model.data.frame if _occurs(c, terms)]

    def expected(self, n_columns: int) -> Sequence[Expected]:
        frame = getattr(self.fitted.model.data, "frame", None)
        names = [] if frame is None else self.feature_names() or []
        return [expected_like(self.fitted.model.data.frame[name]) for name in names]


def inverted(
    call: Callable[[Any, Any], Any], function: str, added: float, fit: Any, rows: Any
) -> Any:
    """The predictions with `Statsmodels.outcome_transform` undone."""
    return _INVERSES[function](np.asarray(call(fit, rows))) - added


def _occurs(column: str, terms: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(column)}(?![\w(])", terms))


def _columns(model: Any) -> list[str]:
    """Its names also list parameters, such as an inflation's first and a dispersion last."""
    if hasattr(model, "labels"):  # an ordered model
        return model.exog_names[: model.k_vars]
    names = model.exog_names[getattr(model, "k_inflate", 0) :]
    if model.exog is not None:
        return names[: model.exog.shape[1]]
    n_extra = getattr(model, "k_extra", 0) - getattr(model, "k_inflate", 0)
    return names[: len(names) - n_extra]  # saved with remove_data


def _inflation_columns(model: Any) -> list[str]:
    """Those from which a zero-inflated model predicts its extra zeros."""
    names = model.exog_names[: getattr(model, "k_inflate", 0)]
    return [name.removeprefix("inflate_") for name in names]


def _multinomial_classes(model: Any) -> list[Any]:
    names, outcome = private.multinomial_names(model), model.data.orig_endog
    if outcome is None or (np.ndim(outcome) == 2 and np.shape(outcome)[1] > 1):
        return [*map(_label, names)]
    given = {str(label): label for label in pd.unique(np.ravel(outcome)).tolist()}
    is_text = any(isinstance(label, str) for label in given.values())
    return [given.get(name, name) if is_text else _label(name) for name in names]


def _classifier(classes: list[Any] | None) -> Calling:
    is_unnamed = classes is not None and classes == list(range(len(classes)))
    return Calling(_predict, "classification", None if is_unnamed else classes, True)


def _label(name: object) -> Any:
    """The class behind a name such as `y[low]` or `2`."""
    text = re.sub(r"^[^\[]+\[(.*)\]$", r"\1", str(name))
    return int(float(text)) if re.fullmatch(r"-?(0|[1-9]\d*)(\.0)?", text) else text


def _predict(fit: Any, rows: Any) -> Any:
    import narwhals

    model = fit.model
    frame = narwhals.from_native(rows, eager_only=True, pass_through=True)
    table = frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else None
    names, inflation, extra = _columns(model), _inflation_columns(model), {}
    is_named = table is not None and not set(names).isdisjoint(table.columns)
    if table is not None and set(inflation) - {"const", "Intercept"} <= set(table.columns):
        ones = {name: table.get(name, 1.0) for name in ("const", "Intercept")}
        extra = {"exog_infl": table.assign(**ones)[inflation].to_numpy(float)} if inflation else {}
    elif len(inflation) == 1 and inflation[0] in ("const", "Intercept"):
        extra = {"exog_infl": np.ones((len(rows), 1))}
    elif inflation:
        raise ValueError(
            f"its zeros depend on {inflation}. Have a predict_function pass exog_infl."
        )
    if hasattr(model, "formula"):
        given = rows if table is None else table
    elif table is not None and is_named:
        given = table.assign(const=table.get("const", 1.0))[names].to_numpy(float)
    else:
        given = np.asarray(rows, dtype=float)
        if given.shape[1] + 1 == len(names) and model.data.const_idx is not None:
            given = np.insert(given, model.data.const_idx, 1.0, axis=1)  # as add_constant did
    answer = fit.predict(exog=given, **extra)
    return getattr(answer, "predicted_values", answer)  # as a Cox model has them
