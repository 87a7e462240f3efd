"""What an adapter tells of a model. The defaults are those of a plain function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import pandas as pd

from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.predicts import Declared, Meaning


@dataclass(frozen=True)
class Calling:
    """How to ask a model for predictions, and what it says of them."""

    predict: Callable[[Any, Any], Any]
    task: str | None = None
    classes: Sequence[Any] | None = None
    gives_probabilities: bool = False
    gives_labels: bool = False


@dataclass(frozen=True)
class Expected:
    """`levels`: a category, missing allowed. `text`: a category that is never missing."""

    kind: Literal["number", "levels", "text", "anything"] = "anything"
    levels: tuple[Any, ...] = ()  # empty if the model does not record them


NUMBER = Expected("number")


@dataclass(frozen=True, eq=False)
class Adapter:
    fitted: Any
    offset_argument: ClassVar[str] = ""  # of `fit`, for the log of an exposure

    def calling(self) -> Calling | None:
        """None if there is no known way to call this object."""
        return Calling(_call) if callable(self.fitted) else None

    def calling_after_trial(self, data: Table, declared: Declared | None) -> Calling | None:
        """A better `calling`, from a model that must be run to learn what its outputs are."""
        return None

    def meaning(self) -> Meaning:
        return Meaning()

    def is_hazard(self) -> bool:
        """Whether it is a Cox model, whose higher score stands for a shorter time."""
        return False

    def groups(self) -> list[Any] | None:
        """The labels of a model that was fitted to none, such as the numbers of its clusters."""
        return None

    def threshold(self) -> float | None:
        """The probability of the second class at which it decides, if that was set."""
        return None

    def had_offset(self) -> bool | None:
        """Whether it was fitted with the log of an exposure as an offset. None if that is open."""
        return False

    def without_offset(self) -> Any:
        """The model, or a copy, whose plain `predict` is that for an offset of 0."""
        return self.fitted

    def feature_names(self) -> list[str] | None:
        """None if it was fitted on an array."""
        return None

    def feature_count(self) -> int | None:
        return None

    def expected(self, n_columns: int) -> Sequence[Expected]:
        """The kind of value in each of its columns. Empty if it leaves that to a later step."""
        return ()

    def missing_code(self) -> Any:
        """What it takes for a missing value, besides NaN. None if nothing."""
        return None

    def marks_of_fit(self) -> list[object] | None:
        """Objects that any new fit would replace. None if it could change and leave no trace."""
        return None

    def stopped_at(self) -> int | None:
        """The rounds that it predicts with, if rows given to `fit` for that purpose chose them."""
        return None

    def unfitted(self) -> Any:
        """A new estimator that `fit` turns into one like this, or an `InputError` with why not."""
        raise cannot_refit(f"a {type(self.fitted).__name__} cannot be cloned")

    def fit_arguments(self) -> dict[str, Any]:
        """What `unfitted` must be told when it is fitted."""
        return {}


def cannot_refit(why: str) -> InputError:
    return InputError(
        f"cv refits clones of the model, and {why}. Pass held-out rows as data without cv, or a "
        "scikit-learn style estimator as it came from its own fit."
    )


def several_outcomes() -> InputError:
    return InputError(
        "model predicts several outcomes or labels at once. Pick one with predict_function, such "
        "as lambda model, rows: model.predict_proba(rows)[:, 0], and pass that label as y. If "
        "predict_proba gives a list, take its [0]."
    )


def levels_of(levels: Any) -> Expected:
    return Expected("levels", tuple(pd.Index(levels).dropna().tolist()))


def expected_like(column: pd.Series) -> Expected:
    if column.dtype.kind in "iufb":
        return NUMBER
    if column.dtype.kind == "M":
        return Expected()
    return levels_of(column.astype("category").cat.categories)


def real_names(names: Sequence[str] | None) -> list[str] | None:
    """None for the names that a booster makes up for the columns of an array."""
    if names is None or all(name in (f"Column_{i}", str(i)) for i, name in enumerate(names)):
        return None
    return list(names)


def predict(model: Any, rows: Any) -> Any:
    return model.predict(rows)


def predict_proba(model: Any, rows: Any) -> Any:
    return model.predict_proba(rows)


def _call(model: Any, rows: Any) -> Any:
    return model(rows)
