"""What a model's number is."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from paribus.errors import InputError, check_share


@dataclass(frozen=True)
class Quantile:
    """For `predicts`: the model gives the value below which a share `level` of outcomes fall.

    Examples
    --------
    >>> Quantile(0.9).level
    0.9
    """

    level: float

    def __post_init__(self) -> None:
        check_share("level", self.level)


Predicts = Literal["mean", "probability", "label", "score"] | Quantile
Declared = (
    Predicts | Literal["logit", "log"]
)  # these two are turned back, and then are a `Predicts`
Family = Literal["poisson", "gamma", "tweedie"]

_WORDS = ("mean", "probability", "logit", "log", "label", "score")


class Meaning(NamedTuple):
    """What a model's objective tells. Nothing, for a plain mean or probability."""

    predicts: Declared | None = None
    family: Family | None = None


def check_predicts(predicts: object) -> None:
    is_word = isinstance(predicts, str) and predicts in _WORDS
    if not (is_word or predicts is None or isinstance(predicts, Quantile)):
        raise InputError(
            f"predicts={predicts!r} is not known. Use one of {', '.join(map(repr, _WORDS))}, or "
            "a quantile such as paribus.Quantile(0.9)."
        )
