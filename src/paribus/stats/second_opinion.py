"""A second opinion on each prediction, learnt from held-out rows.

On the link's scale, and each part cross-fitted:

1. A *stiff copy*: small trees fitted to the model's own predictions. It has no noise to learn, so
   the model less its copy is the model's jagged part.
2. A *blend*: the outcome regressed on the prediction and that jagged part.
3. Trees on what is left, for as many rounds as help.

The estimate is exactly the prediction unless it has clearly less squared error out of fold.
Importing this loads Numba.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from paribus.stats.boosting import N_FOLDS, Binning, Booster, Link, Trees
from paribus.stats.ruling import Opinion

Kind = Literal["mean", "probability"]

MOST_ROWS_FITTED = 30_000
MOST_COLUMNS = 50
MOST_OUTPUTS_WITH_TREES = 10
LEAST_ROWS = 50
BLOCK_ROWS = 65_536

_COPY = Booster(depth=3, rate=0.15, most_rounds=140, ridge_rows=10.0)
_PILOT = Booster(depth=3, rate=0.3, most_rounds=40, ridge_rows=10.0)
_GENTLE = Booster(depth=6, rate=0.04, most_rounds=120, ridge_rows=8.0)
_SHARP = Booster(depth=8, rate=0.1, most_rounds=100, ridge_rows=4.0, row_share=0.8)
_BLEND_PRIOR = np.array([1.0, 0.3, 0.3, 0.5])  # the standard deviation of each term's coefficient

_PART_LEVEL = 0.15
_HELP_LEVEL = 0.04
_HARM_LEVEL = 0.015
_HARMLESS_SHARE = 0.0025
_COLUMN_LEVEL = 1e-4
_PAIR_SCORE = 5.0
_MOST_PAIRED_COLUMNS = 300
_LEAST_EVENTS = 10
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Sample:
    """Held-out rows, in folds that keep each cluster whole."""

    outcomes: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray  # codes from 0
    folds: np.ndarray

    @classmethod
    def of(
        cls,
        outcomes: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray | None,
        clusters: np.ndarray | None,
    ) -> "Sample":
        everyone = np.arange(len(outcomes))
        weights = np.ones(len(outcomes)) if weights is None else weights / np.max(weights)
        codes = everyone if clusters is None else np.unique(clusters, return_inverse=True)[1]
        folds = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % N_FOLDS
        outcomes, predictions = np.asarray(outcomes, float), np.asarray(predictions, float)
        return cls(outcomes, predictions, weights.astype(float), codes, folds)

    @property
    def can_be_learnt(self) -> bool:
        folds = self.folds[self.weights > 0]
        return len(folds) >= LEAST_ROWS and len(np.unique(folds)) == N_FOLDS

    @property
    def own_fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The index that takes each row's out-of-fold entry from `(folds, rows)`."""
        return self.folds, np.arange(len(self.folds))

    def output(self, output: int) -> "Sample":
        """With one-dimensional outcomes and predictions."""
        outcomes, predictions = self.outcomes[:, output], self.predictions[:, output]
        return replace(self, outcomes=outcomes, predictions=predictions)

    def tamed(self) -> "Sample":
        """With no residual over three times the fourth largest, so that no one row decides."""
        outcomes, counted = self.outcomes.copy(), self.weights > 0
        for y, p in zip(outcomes.T, self.predictions.T, strict=True):
            if np.count_nonzero(y[counted]) >= _LEAST_EVENTS:
                cap = 3 * np.partition(np.abs(y - p)[counted], -4)[-4]
                np.clip(y, p - cap, p + cap, out=y)
        return replace(self, outcomes=outcomes)

    def steadied(self) -> "Sample":
        """With less weight at the predictions whose residuals are large."""
        n_groups = np.clip(len(self.weights) // 250, 1, 8)
        level = self.predictions[:, 0]
        groups = np.searchsorted(np.quantile(level, np.arange(1, n_groups) / n_groups), level)
        sizes = self.weights * np.abs(self.outcomes - self.predictions).sum(axis=1)
        totals = np.maximum(np.bincount(groups, self.weights), np.finfo(float).tiny)
        noise = (np.bincount(groups, sizes) / totals / (sizes.sum() / totals.sum() or 1)) ** 2
        return replace(self, weights=self.weights / (noise[groups] + 1))

    def thinned(self, most_rows: int) -> tuple[np.ndarray, "Sample"]:
        """The rows to fit to. Large residuals, such as rare events, are likelier and weigh less."""
        chances = (self.weights > 0).astype(float)
        if chances.sum() > most_rows:
            sizes = self.weights * np.abs(self.outcomes - self.predictions).sum(axis=1)
            shares = self.weights / self.weights.sum() + sizes / (sizes.sum() or 1)
            chances = np.minimum(most_rows * shares / shares.sum(), 1)
        rows = np.flatnonzero(np.random.default_rng(1).random(len(chances)) < chances)
        kept = Sample(*(array[rows] for array in vars(self).values()))
        return rows, replace(kept, weights=kept.weights / chances[rows])


@dataclass(frozen=True, eq=False)
class SecondOpinion:
    """A better estimate of each row's expected outcome, or else the prediction itself."""

    is_helpful: bool  # if not, every estimate is exactly the prediction
    jaggedness: float  # the root-mean-square quirk, as a share of the root-mean-square residual
    of_data: Opinion  # for each row of data, by the fit that left out its fold
    model_losses: np.ndarray  # each row's squared error, over all outputs, times its exposure
    estimate_losses: np.ndarray
    _corrector: "_Corrector"

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        is_categorical: np.ndarray,
        outcomes: np.ndarray,
        predictions: np.ndarray,
        *,
        kind: Kind,
        weights: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
        exposure: np.ndarray | None = None,
        is_used: np.ndarray | None = None,
    ) -> "SecondOpinion":
        """`values` is `(rows, features)`; outcomes and predictions are finite `(rows, outputs)`.

        With `exposure`, outcomes are totals, and predictions and estimates are rates. `is_used` is
        False for the features that the model is known to ignore. Trees are fitted to a sample of
        at most `MOST_ROWS_FITTED` rows, and every row counts in the test of whether they help.
        """
        sample, units = Sample.of(outcomes, predictions, weights, clusters), np.ones(len(values))
        if exposure is not None:
            units = np.asarray(exposure, float)
            rates = sample.outcomes / np.where(units > 0, units, np.inf)[:, None]
            sample = replace(sample, outcomes=rates, weights=sample.weights * units)

        def losses(estimate: np.ndarray) -> np.ndarray:
            return units * np.square(sample.outcomes - estimate).sum(axis=1)

        tame = sample.tamed() if kind == "mean" else sample
        link = _link(kind, tame)
        if link is Link.IDENTITY:
            tame = tame.steadied()
        corrector = _Corrector.fit(values, is_categorical, tame, link, is_used)
        opinion = corrector(values, sample.predictions, sample.folds)
        is_helpful = bool(corrector.corrections) and _is_shown_to_help(tame, opinion.estimate, link)
        if not is_helpful:
            opinion = opinion._replace(estimate=sample.predictions.copy())
        squares = [opinion.quirk**2, (tame.outcomes - sample.predictions) ** 2]
        of_quirks, of_residuals = (np.sum(sample.weights @ square) for square in squares)
        jaggedness = float(np.sqrt(of_quirks / (of_residuals or 1)))
        return cls(
            is_helpful,
            jaggedness,
            opinion,
            losses(sample.predictions),
            losses(opinion.estimate),
            corrector,
        )

    @property
    def out_of_fold(self) -> np.ndarray:
        """The estimates for the rows of data."""
        return self.of_data.estimate

    def predict(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The estimates for new rows."""
        return self.consult(values, predictions).estimate

    def consult(self, values: np.ndarray, predictions: np.ndarray) -> Opinion:
        """The estimates for new rows, with their quirks."""
        opinion = self._corrector(values, predictions, None)
        return opinion if self.is_helpful else opinion._replace(estimate=predictions.astype(float))


@dataclass(frozen=True, eq=False)
class _Corrector:
    """The fits for all the outputs, whether or not they help."""

    link: Link
    binning: Binning
    corrections: dict[int, "_Correction"]  # for each output that seems to need one
    is_mirrored: bool = False  # fitted to the other of two classes

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        is_categorical: np.ndarray,
        sample: Sample,
        link: Link,
        is_used: np.ndarray | None,
    ) -> "_Corrector":
        # Always for the rarer of two classes, so that it does not matter which is explained.
        is_of_two = link is Link.LOGIT and sample.outcomes.shape[1] == 1
        if is_of_two and sample.weights @ (sample.outcomes[:, 0] - 0.5) > 0:
            other = replace(
                sample, outcomes=1 - sample.outcomes, predictions=1 - sample.predictions
            )
            return replace(cls.fit(values, is_categorical, other, link, is_used), is_mirrored=True)
        # The rarest of many classes are only recalibrated.
        leading = np.argsort(-(sample.weights @ sample.outcomes), kind="stable")
        leading = leading[:MOST_OUTPUTS_WITH_TREES]
        rows, sample = sample.thinned(2 * MOST_ROWS_FITTED // max(len(leading), 2))
        y, p = sample.outcomes, sample.predictions
        if (
            not sample.can_be_learnt
            or np.abs(y - p).max() <= _ROUNDING * np.abs(y).max()
            or (link is not Link.LOGIT and np.count_nonzero(y) < _LEAST_EVENTS)
        ):
            return cls(link, Binning({}), {})

        values = values[rows]
        part = replace(sample, outcomes=y[:, leading], predictions=p[:, leading])
        binning = relevant_columns(values, is_categorical, part, (y - p)[:, leading], is_used)
        columns = binning(values), binning.is_categorical
        found = {
            output: _Correction.fit(
                sample.output(output), link, columns if output in leading else None
            )
            for output in range(y.shape[1])
        }
        return cls(link, binning, {output: fit for output, fit in found.items() if fit})

    def __call__(
        self, values: np.ndarray, predictions: np.ndarray, folds: np.ndarray | None
    ) -> Opinion:
        if self.is_mirrored:
            _, lean, quirk = replace(self, is_mirrored=False)(values, 1 - predictions, folds)
            return Opinion(np.clip(predictions - lean, 0, 1), -lean, -quirk)
        estimate, quirk = np.array(predictions, dtype=float), np.zeros(predictions.shape)
        for start in range(0, len(values), BLOCK_ROWS) if self.corrections else ():
            block = slice(start, start + BLOCK_ROWS)
            codes = self.binning(values[block])
            for output, correction in self.corrections.items():
                estimate[block, output], quirk[block, output] = correction(
                    codes, estimate[block, output], None if folds is None else folds[block]
                )
            if self.link is Link.LOGIT and estimate.shape[1] > 1:
                estimate[block] /= estimate[block].sum(axis=1, keepdims=True)
        return Opinion(estimate, estimate - predictions, quirk)


def _link(kind: Kind, sample: Sample) -> Link:
    if kind == "probability":
        return Link.LOGIT
    y, p = sample.outcomes[sample.weights > 0], sample.predictions[sample.weights > 0]
    is_amount = y.min() >= 0 and p.min() >= 0 and p.any() and y.std() > y.mean() / 2
    return Link.LOG if is_amount else Link.IDENTITY


@dataclass(frozen=True, eq=False)
class _Scale:
    """From one output's predictions to scores on the link's scale, and to the blend's terms."""

    link: Link
    limits: tuple[float, float]  # on predictions, to keep their scores finite
    usual: tuple[float, float]  # the scores beyond which a correction is not extrapolated
    center: float
    least_estimate: float

    @classmethod
    def of(cls, sample: Sample, link: Link) -> "_Scale":
        p = sample.predictions
        limits = (
            -np.inf if link is Link.IDENTITY else _nearly_zero(p),
            1 - _nearly_zero(1 - p) if link is Link.LOGIT else np.inf,
        )
        scores = link.of(p.clip(*limits))
        low, high = np.quantile(scores, [0.001, 0.999], method="nearest")
        hessians = sample.weights * link.variance(link.inverse(scores))
        center = float(np.average(scores.clip(low, high), weights=hessians))
        return cls(link, limits, (low, high), center, 0 if sample.outcomes.min() >= 0 else -np.inf)

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        return self.link.of(predictions.clip(*self.limits))

    def terms(self, scores: np.ndarray, copy: np.ndarray | None) -> np.ndarray:
        """`(rows, 4)`: level, slope, bend, and the copy less the score."""
        scores, terms = scores.clip(*self.usual), np.zeros((len(scores), 4))
        copy = scores if copy is None else copy
        terms[:, 0], terms[:, 1], terms[:, 3] = 1, copy - self.center, copy - scores
        if self.link is Link.LOGIT:
            # This makes it beta calibration (Kull et al., 2017), which can undo a factor.
            terms[:, 2] = np.logaddexp(0, copy) - np.logaddexp(0, self.center)
        return terms


def _nearly_zero(predictions: np.ndarray) -> float:
    """What stands in for zero. A forest's 0 means less than one vote, not never."""
    least, mean = predictions[predictions > 0].min(initial=1.0), max(predictions.mean(), 1e-8)
    return float(np.clip(least / 2, 1e-4 * mean, 0.02 * mean))


def _views(scores: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """What the trees see beside the features: the score, its copy and its jagged part."""
    return np.column_stack([scores, terms[:, 1], terms[:, 3]])


@dataclass(frozen=True, eq=False)
class _Correction:
    """One output's fits. Each list of trees is by fold."""

    scale: _Scale
    copies: list[Trees] | None
    blends: np.ndarray  # (folds, terms)
    view_binning: Binning
    stages: list[list[Trees]]

    @classmethod
    def fit(
        cls, sample: Sample, link: Link, columns: tuple[np.ndarray, np.ndarray] | None
    ) -> "_Correction | None":
        """None if no part helps. `columns`, for any trees, are codes and which are categories."""
        codes, is_categorical = columns or (
            np.empty((0, len(sample.folds)), np.uint8),
            np.empty(0, bool),
        )
        scale, own = _Scale.of(sample, link), sample.own_fold
        scores = scale.scores(sample.predictions)
        cross_fit = partial(
            Booster.cross_fit, weights=sample.weights, folds=sample.folds, link=link
        )
        best = unchanged = np.tile(scores, (N_FOLDS, 1))

        def beats_best(new: np.ndarray) -> bool:
            gain = _Gain.of(sample, link.inverse(new[own]), link.inverse(best[own]), link)
            return gain.at_least(_PART_LEVEL) > 0

        # From the simplest blend up: the level alone, a recalibration, and one with the copy.
        plain = scale.terms(scores, None)
        choices: list[tuple[list[Trees] | None, np.ndarray, int]] = [
            (None, plain, 1),
            (None, plain, 3),
        ]
        if len(codes):
            means = link.inverse(scores.clip(*scale.usual))
            trees, copied = cross_fit(_COPY, codes, is_categorical, means, starts=scale.center)
            choices.append((trees, scale.terms(scores, copied[own]), 4))
        copies, terms, blends = None, plain, np.zeros((N_FOLDS, len(_BLEND_PRIOR)))
        for its_copies, its_terms, n_terms in choices:
            tried = np.zeros(blends.shape)
            for fold in range(N_FOLDS):
                tried[fold, :n_terms] = _blend(its_terms[:, :n_terms], scores, sample, fold, link)
            if beats_best(blended := scores + tried @ its_terms.T):
                copies, terms, blends, best = its_copies, its_terms, tried, blended

        views = _views(scores, terms)
        view_binning, stages = Binning.of(views), []
        codes = np.vstack([codes, view_binning(views)])
        is_categorical = np.append(is_categorical, view_binning.is_categorical)
        for booster in (_GENTLE, _SHARP) if columns else ():
            trees, boosted = cross_fit(booster, codes, is_categorical, sample.outcomes, starts=best)
            if not beats_best(boosted):
                break
            best = boosted
            stages.append(trees)
            # Deeper trees pay only where there is so much to learn that the others ran out.
            if len(trees[0].leaves) < 0.8 * booster.most_rounds:
                break
        return None if best is unchanged else cls(scale, copies, blends, view_binning, stages)

    def __call__(
        self, codes: np.ndarray, predictions: np.ndarray, folds: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimates and quirks, by each row's own fold or, without folds, by the mean of all."""
        scores = self.scale.scores(predictions)
        if folds is not None:
            changes = np.empty((2, len(scores)))
            for fold in range(N_FOLDS):
                rows = folds == fold
                changes[:, rows] = self._changes(codes[:, rows], scores[rows], fold)
        elif self.copies or self.stages:
            changes = np.mean([self._changes(codes, scores, f) for f in range(N_FOLDS)], axis=0)
        else:
            changes = np.outer([1, 0], self.scale.terms(scores, None) @ self.blends.mean(axis=0))
        estimate, smoothed = self.scale.link.inverse(scores + changes)
        return np.maximum(estimate, self.scale.least_estimate), smoothed - self.scale.link.inverse(
            scores
        )

    def _changes(self, codes: np.ndarray, scores: np.ndarray, fold: int) -> np.ndarray:
        """Of the scores: the whole change, and the part that undoes jaggedness."""
        copy = self.scale.center + self.copies[fold](codes) if self.copies else None
        terms, blend = self.scale.terms(scores, copy), self.blends[fold]
        change = terms @ blend
        if self.stages:
            codes = np.vstack([codes, self.view_binning(_views(scores, terms))])
            change += sum(stage[fold](codes) for stage in self.stages)
        return np.array([change, terms[:, -1] * blend[-1]])


@np.errstate(over="ignore")
def _blend(
    terms: np.ndarray, offsets: np.ndarray, sample: Sample, fold: int, link: Link
) -> np.ndarray:
    """A generalized linear model of the other folds, shrunk towards leaving the prediction be."""
    others = sample.folds != fold
    terms, offsets = terms[others], offsets[others]
    y, weights, means = sample.outcomes[others], sample.weights[others], link.inverse(offsets)
    hessians = weights * link.variance(means)
    # Capped, since a model that is far too low would pass its own error off as noise.
    square_sum = np.sum(np.square(weights * (y - means)))
    dispersion = square_sum / max(hessians.sum(), weights @ y if link is Link.LOG else 0)
    if link is Link.LOGIT:
        dispersion = min(dispersion, weights.max())
    ridge = dispersion / _BLEND_PRIOR[: terms.shape[1]] ** 2
    if link is Link.IDENTITY:
        ridge[0] = 0  # the level is in the outcome's units, so it has no usual size
    ridge += 1e-9 * (hessians @ terms**2) + np.finfo(float).tiny

    def loss(blend: np.ndarray) -> float:
        return float(weights @ link.loss(y, offsets + terms @ blend) + ridge @ blend**2 / 2)

    blend = np.zeros(len(ridge))
    least = loss(blend)
    for _ in range(20):  # Newton's method, halving any step that overshoots
        means = link.inverse(offsets + terms @ blend)
        gradient = terms.T @ (weights * (y - means)) - ridge * blend
        hessian = (terms.T * (weights * link.variance(means))) @ terms + np.diag(ridge)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step <= 1e-3 * dispersion:
            break
        for _ in range(30):
            if (tried := loss(blend + step)) < least:
                blend, least = blend + step, tried
                break
            step /= 2
    return blend


class _Gain(NamedTuple):
    """A fall in the weighted sum of squared errors, with its standard error by cluster."""

    total: float
    error: float
    n_clusters: int
    before: float  # the sum that it falls from
    link_error: float  # the error if the old values were right, with the link's own variance

    @classmethod
    def of(cls, sample: Sample, new: np.ndarray, old: np.ndarray, link: Link) -> "_Gain":
        y, new, old = (array.reshape(len(new), -1) for array in (sample.outcomes, new, old))
        # Each error counts against its expected size, or the noisiest rows would drown the rest.
        noise = link.variance((new + old) / 2)
        weights = sample.weights[:, None] / (noise + noise.mean() / 10 + np.finfo(float).tiny)
        change = weights * (new - old)
        gains = np.bincount(sample.clusters, np.sum(change * (2 * y - new - old), axis=1))
        gains = gains[np.bincount(sample.clusters, sample.weights) > 0]
        return cls(
            total=gains.sum(),
            error=np.sqrt(len(gains) * gains.var(ddof=1)),
            n_clusters=len(gains),
            before=np.sum(weights * (y - old) ** 2),
            link_error=2 * np.sqrt(np.sum(change**2 * np.abs(link.variance(old)))),
        )

    def at_least(self, level: float) -> float:
        """The lower confidence limit, which is too high with the chance `level`."""
        return float(self.total + stdtrit(self.n_clusters - 1, level) * self.error)


def _is_shown_to_help(sample: Sample, estimate: np.ndarray, link: Link) -> bool:
    """Likely to help, and almost sure to do no harm worth the name."""
    gain = _Gain.of(sample, estimate, sample.predictions, link)
    if link is Link.LOGIT:  # a lucky lack of rare events shows no scatter of its own
        gain = gain._replace(error=max(gain.error, gain.link_error))
    return bool(
        gain.at_least(_HELP_LEVEL) > 0
        and gain.at_least(_HARM_LEVEL) > -_HARMLESS_SHARE * gain.before
        and _Gain.of(sample, estimate, sample.predictions, Link.IDENTITY).total > 0
    )


def relevant_columns(
    values: np.ndarray,
    is_categorical: np.ndarray,
    sample: Sample,
    residuals: np.ndarray,
    is_used: np.ndarray | None,
) -> Binning:
    """The columns that the predictions or the residuals clearly depend on, up to `MOST_COLUMNS`.

    No column's test depends on how many others there are, so an idle one changes nothing.
    """
    binning = Binning.of(values, is_categorical)
    codes, kinds, weights = binning(values), binning.is_categorical, sample.weights
    may_be_used = np.ones(len(codes)) if is_used is None else is_used
    predictions = sample.predictions.clip(*np.quantile(sample.predictions, [0.005, 0.995], axis=0))
    strengths = np.maximum(
        _dependence(codes, residuals, weights),
        may_be_used * _dependence(codes, predictions, weights),
    )

    def chosen() -> np.ndarray:
        strongest = np.argsort(-strengths, kind="stable")[:MOST_COLUMNS]
        return np.sort(strongest[strengths[strongest] > 1])

    # A minor feature of the model shows only once the major ones are taken out.
    if len(first := chosen()) < min(len(codes), MOST_COLUMNS):
        for target in predictions.T:
            target -= _PILOT.cross_fit(
                codes[first], kinds[first], target,
                weights=weights, folds=sample.folds, starts=target.mean(), link=Link.IDENTITY,
            )[1][sample.own_fold]  # fmt: skip
        strengths = np.maximum(strengths, may_be_used * _dependence(codes, predictions, weights))
    return Binning({j: binning.bins[j] for j in chosen().tolist()})


@np.errstate(divide="ignore", invalid="ignore")
def _dependence(codes: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column, its clearest test against any of the targets. Over 1 is significant."""
    centered = targets - np.average(targets, axis=0, weights=weights)
    influences = (weights[:, None] * centered).T
    influences = influences[np.ptp(targets, axis=0) > _ROUNDING * np.abs(targets).max(axis=0)]
    influences /= influences.std(axis=1, keepdims=True)
    strengths = np.zeros(len(codes))
    for j, column in enumerate(codes):
        counts = np.bincount(column)
        for terms in influences:
            variances = np.maximum(counts, np.bincount(column, terms**2))
            chi_square = np.nansum(np.bincount(column, terms) ** 2 / variances)
            critical = chdtri(max(np.count_nonzero(counts) - 1, 1), _COLUMN_LEVEL)
            strengths[j] = max(strengths[j], chi_square / critical)

    # Trends, which a test over many bins is slow to see, and products, which it cannot see at all.
    paired = np.argsort(-strengths, kind="stable")[:_MOST_PAIRED_COLUMNS]
    partners = np.ones((len(paired) + 1, len(weights)), np.float32)
    ranks = partners[:-1]
    ranks[:] = codes[paired]
    ranks -= ranks.mean(axis=1, keepdims=True)
    for terms in influences.astype(np.float32):
        parts = ranks * terms
        squares = np.nan_to_num((parts @ partners.T) ** 2 / (parts**2 @ partners.T**2))
        strengths[paired] = np.maximum(strengths[paired], squares.max(axis=1) / _PAIR_SCORE**2)
    return strengths
