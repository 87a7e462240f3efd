"""From the `features`, `grid` and `grid_resolution` that a user asks for to the values to try."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.context import Context
from paribus.data import grids
from paribus.data.distribution import Distribution
from paribus.data.reading import count_rows, read_rows, read_values
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.interface import Change, Job
from paribus.errors import InputError, check_choice, check_count
from paribus.result import check_fits
from paribus.text import listing

MAX_RESOLUTION = 100_000


@dataclass(frozen=True, eq=False)
class Grid:
    feature: int
    values: np.ndarray  # sorted and distinct, missing last
    quantiles: np.ndarray  # the share of the data at or below each value
    distribution: Distribution  # thinned, for charts and oscillations
    is_steps: bool  # the prediction holds from each value up to the next
    is_given: bool
    is_partial: bool  # a category with levels that were left out

    def __len__(self) -> int:
        return len(self.values)

    @property
    def change(self) -> Change:
        return Change.of(self.feature, self.values)

    def positions(self, values: np.ndarray) -> np.ndarray:
        """Where each value is on the grid, or -1."""
        first = np.searchsorted(self.values, values)
        return np.where(first < np.searchsorted(self.values, values, side="right"), first, -1)

    def shares(self, values: np.ndarray, schema: Schema) -> np.ndarray:
        """For each row of sorted values, the share of the data that each stands for."""
        if schema[self.feature].is_categorical:
            is_repeat = np.diff(np.nan_to_num(values, nan=-1), axis=1, prepend=-2) == 0
            shares = np.where(is_repeat, 0, self.distribution.level_shares(values))
        else:
            middles = (values[:, :-1] + values[:, 1:]) / 2
            edges = np.nextafter(values[:, 1:], -np.inf) if self.is_steps else middles
            # A missing value is last, and is nearest to nothing.
            below = np.nan_to_num(self.distribution.share_up_to(edges), nan=1.0)
            shares = np.diff(below, axis=1, prepend=0, append=1)
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class GridRequest:
    features: list[int]
    grid: str | Mapping[str, object]
    resolution: int
    scale: str

    def __post_init__(self) -> None:
        if not isinstance(self.grid, Mapping):
            check_choice("grid", self.grid, ("quantile", "uniform", "exact"))
        check_count("grid_resolution", self.resolution, least=2)
        if self.resolution > MAX_RESOLUTION:
            raise InputError(f"grid_resolution={self.resolution:,} is over {MAX_RESOLUTION:,}.")

    def grids(self, context: Context, method: str, n_profiles: int) -> tuple[Schema, list[Grid]]:
        """A grid per feature, and a schema that has any unseen category given in `grid`.

        `n_profiles` is how many the caller will keep of each, which must fit in memory.
        """
        schema, given = self._given(context.data.schema)
        made: list[Grid] = []
        n_lines = 0
        for j in self.features:
            made.append(self._grid(context, j, given.get(j)))
            n_lines += n_profiles * context.model.n_outputs * len(made[-1])
            check_fits(
                n_lines,
                f"{method} with only {len(made)} of its {len(self.features)} features",
                "Pass fewer rows or features at a time, or a lower grid_resolution. For a mean "
                "over any number of rows, use partial_dependence.",
            )
        return schema, made

    def read(
        self, context: Context, method: str, rows: object, profiles_per_row: int = 1
    ) -> tuple[Table, list[Grid]]:
        """The rows and their grids. A request too large is refused before the rows are copied."""
        schema, made = self.grids(context, method, count_rows(rows) * profiles_per_row)
        return read_rows(schema, rows), made

    def job(self, n_rows: int, made: Sequence[Grid], averaged: bool = False) -> Job:
        n_points = sum(map(len, made))
        return Job(n_rows, n_points, len(made), averaged=averaged, needs_trees=self.grid == "exact")

    def _given(self, schema: Schema) -> tuple[Schema, dict[int, np.ndarray]]:
        given = {}
        for name, values in self.grid.items() if isinstance(self.grid, Mapping) else ():
            j = schema.position(name, "grid")
            schema, coded = read_values(schema, j, values, "grid")
            if not len(coded):
                raise InputError(f"grid has no values for {name!r}. Give at least one.")
            given[j] = np.unique(coded)
        return schema, given

    def _grid(self, context: Context, j: int, given: np.ndarray | None) -> Grid:
        feature, distribution = context.data.schema[j], context.distribution(j)
        is_steps = self.grid == "exact" and not feature.is_categorical
        if given is not None:
            values = given
        elif not len(distribution.values):
            values = np.array([np.nan])
        elif is_steps:
            values = grids.step_grid(feature, distribution, _thresholds(context, j))
        elif self.grid == "uniform":
            values = grids.uniform_grid(feature, distribution, self.resolution)
        else:
            values = grids.quantile_grid(feature, distribution, self.resolution)
        is_capped = feature.is_categorical and given is None
        is_partial = is_capped and distribution.level_shares(values).sum() < 1 - 1e-9
        quantiles = data_quantiles(context, j, values)
        return Grid(
            j,
            values,
            quantiles,
            distribution.thinned,
            is_steps=is_steps,
            is_given=given is not None,
            is_partial=is_partial,
        )


def data_quantiles(context: Context, feature: int, values: np.ndarray) -> np.ndarray:
    """A result's `quantile` column, which is null for a category."""
    if context.data.schema[feature].is_categorical:
        return np.full(values.shape, np.nan)
    return context.distribution(feature).share_up_to(values)


def left_out_note(schema: Schema, made: Sequence[Grid]) -> str:
    """A sentence for a summary, if some grid holds only the most common levels."""
    capped = [
        f"the {len(g)} most common levels of {schema[g.feature].label}"
        for g in made
        if g.is_partial
    ]
    return f" Only {listing(capped)} were tried." if capped else ""


def _thresholds(context: Context, feature: int) -> np.ndarray:
    engine = context.engine(Job(1, needs_trees=True))
    thresholds = engine.steps(feature)
    if thresholds is None:
        raise InputError(
            f"grid='exact' needs the tree engine to know the steps of "
            f"{context.data.schema[feature].name!r}, and the engine here is {engine.choice}. "
            "Use grid='quantile' or 'uniform'."
        )
    return thresholds
