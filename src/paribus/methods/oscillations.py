"""Oscillations: the mean absolute change in a prediction along a feature's what-if profile.

Each grid point is weighted by the share of the data that is nearest to it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.errors import check_count
from paribus.plots.importance import ranked_bars
from paribus.profiles.ice import Profiles
from paribus.profiles.panels import omitted, shown_features
from paribus.result import Columns, Result, axes_of, stacked
from paribus.text import counted, listing, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Oscillations(Result):
    """Table columns: `row`, `output`, `feature`, `oscillation`."""

    rows: Table
    features: tuple[str, ...]
    sizes: np.ndarray  # (rows, outputs, features)
    moves: np.ndarray  # (features,): whether any profile changes, even where the data is not

    def order(self) -> list[int]:
        """Positions in `features`, the most influential first."""
        return np.lexsort((~self.moves, -self.sizes.mean(axis=(0, 1)))).tolist()

    def ranked_features(self) -> list[str]:
        """The features, the most influential first."""
        return [self.features[g] for g in self.order()]

    @property
    def finding(self) -> str:
        rows = (
            self.rows.row_name(0)
            if len(self.rows) == 1
            else f"these {counted(len(self.rows), 'row')}"
        )
        subject = f"For {rows}, the {self.about.quantity()}"
        if not self.moves.any():
            return f"{subject} does not respond to {listing(self.features, 3)}"
        most = "most " if len(self.features) > 1 else ""
        return f"{subject} responds {most}to {self.features[self.order()[0]]}"

    @property
    def summary(self) -> str:
        means = self.sizes.mean(axis=(0, 1))
        sizes = [f"{number(means[g])} for {self.features[g]}" for g in self.order()[:3] if means[g]]
        typical = f" Another value from the data moves it on average by {listing(sizes)}."
        return f"{self.finding}.{typical if sizes else ''}"

    def plot(self, *others: Self, max_features: int = 20) -> "Figure":
        """A bar per feature: the mean over the rows and outputs."""
        check_count("max_features", max_features)
        results = self._together(others)
        rankings = [result.ranked_features() for result in results.values()]
        names = shown_features(rankings, max_features)
        lines = stacked({label: result._frame() for label, result in results.items()})
        means = lines.groupby(["model", "feature"], sort=False)["oscillation"].mean()
        return ranked_bars(
            means.rename_axis(["model", "name"]).reset_index(name="size"),
            names,
            self.finding,
            "The mean change in the prediction when the feature takes another value from the data."
            + omitted(len(names), len(self.features), "top", "features"),
            f"mean change in the {self.about.quantity()}",
        )

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    def _columns(self) -> Columns:
        row, output, feature = axes_of(*self.sizes.shape)
        return {
            "row": row,
            "output": Labels(self.about.outputs, output),
            "feature": Labels(self.features, feature),
            "oscillation": self.sizes.flatten(),
        }


def oscillations(profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """The `sizes` and `moves` of an `Oscillations`."""
    sizes, moves = [], []
    for g, grid in enumerate(profiles.grids):
        values, predictions, _ = profiles.of_grid(g)
        gaps = abs(predictions - profiles.at_anchors[:, [g]])
        gaps[gaps < 1e-12 * abs(predictions)] = 0
        sizes.append(np.einsum("rp,rpo->ro", grid.shares(values, profiles.schema), gaps))
        moves.append(gaps.any())
    return np.stack(sizes, axis=-1), np.array(moves)
