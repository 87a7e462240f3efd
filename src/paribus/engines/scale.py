"""The scales on which predictions can be shown, and the links that lead to them from sums."""

from dataclasses import dataclass

import numpy as np

from paribus.errors import InputError, check_choice
from paribus.models.model import Model, as_numbers
from paribus.trees.ensemble import Link

SCALES = ("response", "logit", "log")

# Forests predict exactly 0 and 1, which have no logit. No float is nearer to 1 than this.
SMALLEST_PROBABILITY = 2.0**-53


@dataclass(frozen=True, eq=False)
class RawModel(Model):
    """A member whose numbers go to its wrapper as they are: margins, say, one for each class."""

    method: str = "predict"

    def read_answer(self, answer: np.ndarray) -> np.ndarray:
        return as_numbers(answer)


def check_scale(scale: str, model: Model) -> None:
    check_choice("scale", scale, SCALES)
    if scale != "response" and model.is_classifier and model.predicts == "score":
        raise InputError(
            f"scale={scale!r} needs probabilities, and this model gives a score. Use "
            "scale='response', or pass predicts='logit' if the score is the log-odds."
        )
    if scale == "logit" and not model.is_classifier:
        raise InputError(
            "scale='logit' needs probabilities, and this is a regression. Use 'response' or "
            "'log', or pass task='classification'."
        )


def rescale(response: np.ndarray, scale: str, model: Model) -> np.ndarray:
    if scale == "response":
        return response
    if model.is_classifier:
        events = _log(response)
        if scale == "log":
            return events
        return events - _log(1 - response)
    if response.size and response.min() <= 0:
        raise InputError(
            f"scale='log' needs positive predictions, and the model gave {response.min():.4g}. "
            "Use scale='response'."
        )
    return np.log(response)


def link_of(model: Model, own: Link) -> Link:
    """From an estimator's sums to what `model` asks of it, given the link of its predictions."""
    if isinstance(model, RawModel) and model.method == "decision_function":
        return "identity"
    if own == "identity" and model.inverse_link is not None:
        return "exp" if model.inverse_link == "exp" else "sigmoid"
    return own


def is_additive(link: Link, scale: str) -> bool:
    """Whether predictions on this scale are the sums themselves."""
    return (link, scale) in (("identity", "response"), ("exp", "log"), ("sigmoid", "logit"))


def additive_outputs(margins: np.ndarray, scale: str, model: Model) -> np.ndarray:
    """On a scale that `is_additive`."""
    if scale == "logit" and margins.shape[-1] == 1:
        return -margins if model.picked == (0,) else margins
    return model.select(margins)


def from_margins(margins: np.ndarray, link: Link, scale: str, model: Model) -> np.ndarray:
    """From a last axis of margins, which are overwritten, to one of outputs."""
    if link == "softmax":
        margins -= margins.max(axis=-1, keepdims=True)
    elif link == "sigmoid":
        np.negative(margins, out=margins)
    if link != "identity":
        with np.errstate(over="ignore"):
            np.exp(margins, out=margins)
    if link == "softmax":
        margins /= margins.sum(axis=-1, keepdims=True)
    elif link == "sigmoid":
        margins += 1
        np.reciprocal(margins, out=margins)
    return rescale(model.select(margins), scale, model)


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.where(probabilities > 0, probabilities, SMALLEST_PROBABILITY))
