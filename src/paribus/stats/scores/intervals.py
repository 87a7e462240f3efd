"""95% intervals for a score, each on the scale where its error is nearest to normal."""

import numpy as np

from paribus.stats.inference import Design, Interval, margin
from paribus.stats.scores import SCORES
from paribus.stats.scores.truth import Truth

_BY_CLASS = {"balanced_accuracy": "recall_macro"}


def score_interval(
    name: str, truth: Truth, predictions: np.ndarray, design: Design
) -> Interval | None:
    """Wilson's for a share, and for an error or a ratio one that is symmetric in its logarithm.

    None where these rows leave it undefined, as the precision of a model that flags none.
    """
    [value], [influence] = SCORES[name].formula(truth, predictions)
    return interval_around(name, value, influence, truth, predictions, design)


def interval_around(
    name: str,
    value: float,
    influence: np.ndarray,
    truth: Truth,
    predictions: np.ndarray,
    design: Design,
) -> Interval | None:
    """`score_interval`, for what the score's formula has already given."""
    score = SCORES[name]
    variance = design.variance(influence)
    reach = margin(variance, design.n_effective)
    if not np.isfinite(value):
        return None
    if score.kind == "any":
        return Interval(value, value - reach, value + reach)
    if score.kind == "ratio" and not value:  # the rule of three, for no events at all
        expected = design.n_effective * predictions[0, truth.target_output] @ design.shares
        return Interval(0, 0, 3 / expected)
    if score.kind != "share":
        size = value if score.kind == "ratio" else score.best - value
        low, high = size * np.exp(np.array([-1, 1]) * reach / (size if size > 0 else np.inf))
        if score.kind == "ratio":
            return Interval(value, low, high)
        return Interval(value, score.best - high, score.best - low)
    kind, _, average = _BY_CLASS.get(name, name).partition("_")
    if kind not in ("precision", "recall", "f1"):
        return design.wilson(value, variance, fewest_trials(truth, design, score.reads))
    actual, decisions = np.asarray(truth.classes), truth.rule.decide(predictions)[0]
    if not average:
        return _of_class(kind, actual == truth.target, decisions == truth.target, design)
    # A class that is always or never hit has no variance of its own, so the classes' intervals are
    # joined as well, by the MOVER of Zou and Donner (2008).
    classes = np.flatnonzero(truth.class_shares)
    parts = [_of_class(kind, actual == k, decisions == k, design) for k in classes]
    ends = np.array([part for part in parts if part]).reshape(-1, 3)
    below, above = np.linalg.norm(ends[:, 1:] - ends[:, :1], axis=0) / len(classes)
    whole = design.wilson(value, variance, design.n_effective)
    return Interval(
        value, min(whole.low, max(value - below, 0)), max(whole.high, min(value + above, 1))
    )


def _of_class(
    kind: str, is_actual: np.ndarray, is_given: np.ndarray, design: Design
) -> Interval | None:
    """A proportion of its own rows. F1 follows from Jaccard's index, which is one."""
    is_trial = {"precision": is_given, "recall": is_actual, "f1": is_actual | is_given}[kind]
    if not len(rows := np.flatnonzero(is_trial)):
        return None
    found = design.take(rows).proportion((is_actual & is_given)[rows])
    return Interval(*(2 * share / (1 + share) for share in found)) if kind == "f1" else found


def fewest_trials(truth: Truth, design: Design, reads: str) -> float:
    """A perfect ranking is only as sure as its smallest class is large."""
    if truth.classes is None or reads == "decisions":
        return design.n_effective
    members = (np.flatnonzero(truth.classes == k) for k in np.flatnonzero(truth.class_shares))
    return min(design.take(rows).n_effective for rows in members)
