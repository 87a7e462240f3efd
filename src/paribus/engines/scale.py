"""The scales on which predictions can be shown."""

import numpy as np

from paribus.errors import InputError, check_choice
from paribus.models.model import Model

SCALES = ("response", "logit", "log")

# Forests predict exactly 0 and 1, which have no logit. No float is nearer to 1 than this.
SMALLEST_PROBABILITY = 2.0**-53


def check_scale(scale: str, model: Model) -> None:
    check_choice("scale", scale, SCALES)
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


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.where(probabilities > 0, probabilities, SMALLEST_PROBABILITY))
