"""Friedman's H²: the share of two features' joint effect that their separate effects leave out.

With partial dependences taken at each row's own values and centered,
H² = mean((PD_xy - PD_x - PD_y)²) / mean(PD_xy²) (Friedman and Popescu, 2008).
"""

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Self

import numpy as np

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.engines.interface import Change, Engine, Job
from paribus.errors import InputError, check_count, check_seed
from paribus.plots.importance import ranked_bars
from paribus.profiles.panels import among, omitted, shown_features
from paribus.quantity import Quantity
from paribus.result import About, Columns, Result, axes_of, distinct_labels, stacked
from paribus.text import counted, shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

MAX_FEATURES = 40
_ROUNDING = 1e-6  # of a prediction: a single-precision model is no more exact


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Interactions(Result):
    """Table columns: `output`, `feature_x`, `feature_y`, `strength` (H²) and its `numerator`.

    H² is a ratio, and can be high for two features that barely matter. The numerator is the mean
    square of the interaction in the prediction's own units, and sets the order of the table.
    """

    quantity: Quantity
    features: tuple[str, ...]
    pairs: np.ndarray  # (pairs, 2): positions in `features`
    strength: np.ndarray  # (outputs, pairs)
    numerator: np.ndarray
    n_rows: int  # how many rows of `data` it used
    n_features: int  # how many were asked for; past `MAX_FEATURES`, only some are paired

    @property
    def summary(self) -> str:
        note = f"This is from {counted(self.n_rows, 'row')}"
        if self.n_features > MAX_FEATURES:
            note += f", and the {MAX_FEATURES} of {self.n_features:,} features that interact most"
        if not self.numerator.any():
            return f"{self._finding()}. {note}."
        size = self.quantity.change(self.numerator[:, 0].mean() ** 0.5)  # as long as its bar
        share = min(1, self.strength[:, 0].mean())
        part = f"{share:.0%}" if share >= 0.01 else "under 1%"
        return (
            f"{self._finding()}. Together they typically move the {self.quantity.name} by {size} "
            "more or less than their separate effects add up to, which is "
            f"{part} of their joint effect (H²). {note}."
        )

    def plot(self, *others: Self, max_pairs: int = 15) -> "Figure":
        """A bar per pair, as long as its interaction is large. With several outputs, their mean."""
        check_count("max_pairs", max_pairs)
        results = self._together(others)
        names = shown_features([result._names() for result in results.values()], max_pairs)
        lines = stacked({label: result._frame() for label, result in results.items()})
        lines["name"] = [name for r in results.values() for name in r._names() * len(r.strength)]
        means = lines.groupby(["model", "name"], sort=False)[["numerator", "strength"]].mean()
        return ranked_bars(
            means.assign(size=means.pop("numerator") ** 0.5).reset_index(),
            names,
            self._finding(),
            "How far the pair's joint effect is from the sum of its two separate effects."
            + omitted(len(names), len(self.pairs), "strongest", "pairs"),
            f"typical size of the interaction, in the {self.quantity.title}",
            is_share=self.quantity.is_share,
        )

    def _names(self) -> list[str]:
        names = distinct_labels(
            [shortened(self.about.wording.label(name), 30) for name in self.features]
        )
        return [" × ".join(sorted(names[j] for j in pair)) for pair in self.pairs]

    def _finding(self) -> str:
        tried = among(self.n_features, len(self.features))
        if not self.numerator.any():
            return f"No two features interact in the {self.quantity.name}{tried}"
        x, y = (self.about.wording.label(self.features[j]) for j in self.pairs[0])
        return f"The strongest interaction is between {x} and {y}{tried}"

    def _columns(self) -> Columns:
        output, pair = axes_of(*self.strength.shape)
        return {
            "output": Labels(self.about.outputs, output),
            "feature_x": Labels(self.features, self.pairs[pair, 0]),
            "feature_y": Labels(self.features, self.pairs[pair, 1]),
            "strength": self.strength.flatten(),
            "numerator": self.numerator.flatten(),
        }


def interactions(
    context: Context, features: list[int], *, scale: str, max_rows: int, random_state: int | None
) -> Interactions:
    check_count("max_rows", max_rows, least=2)
    check_seed(random_state)
    if len(features) < 2:
        raise InputError(
            "interactions is about pairs, and features names only one. Name two or more."
        )
    drawn = context.sample(max_rows, random_state)
    rows, weights = context.data.values[drawn], context.sample_weights(drawn)
    n_paired = min(len(features), MAX_FEATURES)
    n_changes = len(features) + n_paired * (n_paired - 1) // 2
    job = Job(len(rows), len(rows) * n_changes, n_changes, width=2, averaged=True)
    engine = context.engine(job, scale=scale)

    kept = (
        features
        if len(features) <= MAX_FEATURES
        else _most_interacting(engine, rows, weights, features)
    )
    pairs = list(combinations(kept, 2))
    singles = [(j,) for j in kept]
    effects, size = _dependences(engine, rows, weights, [*singles, *pairs])
    joint = np.array([effects[pair] for pair in pairs])
    separate = np.array([effects[x,] + effects[y,] for x, y in pairs])
    numerator, whole = (
        np.average(a**2, axis=1, weights=weights).T for a in (joint - separate, joint)
    )
    is_real = (
        numerator > min((_ROUNDING * size) ** 2, _ROUNDING * whole.max()) + (1e-13 * size) ** 2
    )
    numerator = np.where(is_real, numerator, 0)
    order = np.argsort(-numerator.sum(axis=0), kind="stable")
    return Interactions(
        about=About.of(context, scale),
        engine=engine.choice,
        quantity=Quantity.of(About.of(context, scale), context.data.schema),
        features=context.data.schema.names,
        pairs=np.array(pairs)[order],
        strength=(numerator / np.where(is_real & (whole > 0), whole, 1))[:, order],
        numerator=numerator[:, order],
        n_rows=len(rows),
        n_features=len(features),
    )


def _dependences(
    engine: Engine, rows: np.ndarray, weights: np.ndarray, groups: list[tuple[int, ...]]
) -> tuple[dict[tuple[int, ...], np.ndarray], float]:
    """Each group's centered partial dependence at the rows' own values, and the largest before."""
    changes, repeats = [], []
    for group in groups:
        # Compared as bytes, so that one missing value equals another.
        cells = np.ascontiguousarray(rows[:, group]).view(f"V{8 * len(group)}").ravel()
        _, firsts, kinds = np.unique(cells, return_index=True, return_inverse=True)
        changes.append(Change(group, rows[firsts][None][:, :, group]))
        repeats.append(kinds)
    means = [
        mean[kinds]
        for mean, kinds in zip(engine.average(rows, weights, changes), repeats, strict=True)
    ]
    centered = [mean - weights @ mean / weights.sum() for mean in means]
    return dict(zip(groups, centered, strict=True)), abs(np.array(means)).max()


def _most_interacting(
    engine: Engine, rows: np.ndarray, weights: np.ndarray, features: list[int]
) -> list[int]:
    """The features whose effect differs most from row to row, in their given order."""
    changes = [Change.of(j, rows[:: max(1, len(rows) // 8), j]) for j in features]
    sizes = []
    for profiles in engine.vary(rows, changes):
        effects = profiles - profiles.mean(axis=1, keepdims=True)
        effects -= np.average(effects, axis=0, weights=weights)
        sizes.append(np.average(effects**2, axis=0, weights=weights).mean())
    return [
        features[i] for i in np.sort(np.argsort(-np.array(sizes), kind="stable")[:MAX_FEATURES])
    ]
