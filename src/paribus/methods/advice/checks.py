"""What a plan must pass, on the real models, before anyone is told to follow it."""

from dataclasses import dataclass

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.methods.advice.goal import Goal
from paribus.methods.advice.levers import Lever
from paribus.methods.advice.models import Models
from paribus.methods.advice.moves import Moves
from paribus.methods.fidelity.findings import MOST_REMOTE
from paribus.neighbors.nearest import remoteness

OVERSHOOTS = np.array([0.01, 0.02, 0.03])  # shares of the data, or of its range if that is less
SPIKE_DEPTH = 0.25  # in standard deviations of the predictions
_SPREAD_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Checked:
    start: np.ndarray  # (models,): the predictions for the row as it is
    predictions: np.ndarray  # (plans, models)
    is_valid: np.ndarray  # it meets the goal, and would not with any one move undone
    is_on_spike: np.ndarray
    is_remote: np.ndarray


def check(models: Models, goal: Goal, moves: Moves, plans: np.ndarray) -> Checked:
    """Ask each model once: for the row, the plans, each move undone and each move overshot."""
    rows = moves.rows(models.row.values[0], plans)
    owners, slots = np.nonzero(plans)
    undone = plans[owners]
    undone[np.arange(len(owners)), slots] = 0
    overshot, overshot_owners = _overshot(moves, rows, owners, plans[owners, slots])
    asked = [models.row.values, rows, moves.rows(models.row.values[0], undone), overshot]
    answers = models.ask_directly(np.concatenate(asked))
    start, own, without, beyond = np.split(answers, np.cumsum([len(part) for part in asked[:-1]]))

    is_valid, is_on_spike = goal.is_met(own), np.zeros(len(plans), dtype=bool)
    is_valid[owners[goal.is_met(without)]] = False
    is_on_spike[overshot_owners[_falls_back(models.context, goal, start[0], beyond)]] = True
    return Checked(start[0], own, is_valid, is_on_spike, _is_remote(models, rows))


def _overshot(
    moves: Moves, rows: np.ndarray, owners: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Copies of the rows in which one number goes a little too far, and the plan of each."""
    copies, plans = [rows[:0]], [owners[:0]]
    for k in np.unique(moves.lever[numbers]):
        lever, is_own = moves.levers[k], moves.lever[numbers] == k
        if lever.is_continuous:
            plans.append(np.repeat(owners[is_own], len(OVERSHOOTS)))
            copies.append(rows[plans[-1]])
            copies[-1][:, lever.position] = _beyond(lever, moves.value[numbers[is_own]]).ravel()
    return np.concatenate(copies), np.concatenate(plans)


def _beyond(lever: Lever, values: np.ndarray) -> np.ndarray:
    """`(values, overshoots)`. The rows at the value itself count towards the share passed."""
    left = np.maximum(lever.tails(values)[:, None] - OVERSHOOTS, 0)
    values = values[:, None]
    sign = np.where(values < lever.current, -1.0, 1.0)
    by_share = sign * (lever.distribution.quantiles(np.where(sign < 0, left, 1 - left)) - values)
    return lever.feature.rounded(values + sign * np.clip(by_share, 0, OVERSHOOTS * lever.span))


def _falls_back(context: Context, goal: Goal, start: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """Whether a prediction is well short of the goal again. To pass through it is no spike."""
    if goal.is_met(beyond).all():
        return np.zeros(len(beyond), dtype=bool)
    depth = SPIKE_DEPTH * context.remember("advice spread", lambda: _spread(context))
    is_under = (beyond < goal.low - depth) & (start <= goal.high)
    is_over = (beyond > goal.high + depth) & (start >= goal.low)
    return np.asarray((is_under | is_over).any(axis=1))


def _spread(context: Context) -> float:
    if len(context.data) <= _SPREAD_ROWS:  # the verdicts need these too
        return float(context.predictions()[context.sample(_SPREAD_ROWS)].std())
    return float(context.predict(context.data.take(context.sample(_SPREAD_ROWS))).std())


def _is_remote(models: Models, rows: np.ndarray) -> np.ndarray:
    """A row that is remote already cannot be asked to become less so."""
    table = Table(models.row.schema, np.asfortranarray(np.concatenate([models.row.values, rows])))
    shares = remoteness(models.context, table)
    return shares[1:] > max(MOST_REMOTE, shares[0])
