"""What `local_fidelity` promises, measured on models whose errors are known."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import paribus
from validation.claims import Claim
from validation.worlds import WORLDS, World

BIASED = ("overpredicts", "underpredicts")
ROWS_JUDGED = 300

Draw = Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Flaw:
    """A bias of 1 at its full size, and the rows that lie well inside it, both from the scores."""

    bias: Callable[[np.ndarray], np.ndarray]
    inside: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Case:
    name: str
    model: str  # the method of `World` that predicts
    noise: Draw | None = None  # from the scores and the true means; None for a classifier
    n_rows: int = 5000
    is_weighted: bool = False
    n_copies: int = 1
    flaw: Flaw | None = None
    must_fit: bool = False


def _normal(rng, z, mean):
    return rng.normal(size=len(mean))


def _uneven(rng, z, mean):
    return _normal(rng, z, mean) * np.exp(0.6 * z[0])


def _skewed(rng, z, mean):
    return rng.lognormal(size=len(mean)) - np.exp(0.5)


def _heavy(rng, z, mean):
    return rng.standard_t(3, size=len(mean))


def _claims(rng, z, mean):
    return (rng.random(len(mean)) < mean / 100) * rng.exponential(100, len(mean)) - mean


def _corner(z, depth=0.0):
    return np.minimum(z[0], z[1]) > 0.5 + depth


def _wedge(z, depth=0.0):
    return z[0] + z[1] < -1.7 - 2 * depth


CORNER = Flaw(_corner, partial(_corner, depth=0.3))
WEDGE = Flaw(_wedge, partial(_wedge, depth=0.3))
CORNER_AND_SLOPE = Flaw(lambda z: _corner(z) + 0.15 * np.tanh(z[4]), CORNER.inside)
IGNORED = Flaw(lambda z: z[3] > 1, lambda z: z[3] > 1.2)
INTERACTION = Flaw(
    lambda z: np.tanh(2 * z[3]) * np.tanh(2 * z[4]), lambda z: np.minimum(z[3], z[4]) > 0.7
)

CORRECT = (
    Case("balanced classifier", "risk", must_fit=True),
    Case("2% events", "rare_risk"),
    Case("three classes", "class_risks", must_fit=True),
    Case("weighted classifier", "risk", is_weighted=True),
    Case("weighted, 2% events", "rare_risk", is_weighted=True),
    Case("classifier, each row three times", "risk", n_copies=3),
    Case("classifier, 300 rows", "risk", n_rows=300),
    Case("classifier, 50,000 rows", "risk", n_rows=50_000),
    Case("normal noise", "signal", _normal, must_fit=True),
    Case("uneven noise", "signal", _uneven),
    Case("skewed noise", "signal", _skewed),
    Case("heavy-tailed noise", "signal", _heavy),
    Case("amounts that are mostly zero", "claim_cost", _claims),
    Case("weighted, skewed noise", "signal", _skewed, is_weighted=True),
    Case("normal noise, each row three times", "signal", _normal, n_copies=3),
    Case("skewed noise, 300 rows", "signal", _skewed, n_rows=300),
    Case("normal noise, 50,000 rows", "signal", _normal, n_rows=50_000),
)
FLAWED = tuple(
    Case(f"{kind} {place}", model, noise, flaw=flaw)
    for place, flaw in {
        "in a corner": CORNER,
        "in a corner, its edges included": Flaw(_corner, _corner),
        "in a corner, with a mild slope elsewhere": CORNER_AND_SLOPE,
        "in a diagonal wedge": WEDGE,
        "along a feature that it ignores": IGNORED,
        "in a missed interaction": INTERACTION,
    }.items()
    for kind, model, noise in (
        ("classifier off by 0.2", "risk", None),
        ("regression off by 0.5 sd", "signal", _normal),
    )
)


def claims(quick: bool) -> list[Claim]:
    return [claim for case in CORRECT + FLAWED for claim in case_claims(case, quick)]


def case_claims(case: Case, quick: bool) -> Iterator[Claim]:
    n_runs = 5 if quick else 40
    if case.n_rows != 5000:
        n_runs = max(1, n_runs // 4) if case.n_rows > 5000 else 3 * n_runs
    runs = [simulate(case, run, with_book=not quick) for run in range(n_runs)]
    lines = pd.concat(runs)
    claim = partial(Claim, case=case.name, n_runs=n_runs)
    book = None if quick else float(lines["book"].mean())

    def share(*verdicts: str) -> float:
        return float(lines["verdict"].isin(verdicts).mean())

    if case.flaw:
        yield claim(
            "Bias found, with its sign", measured=share("underpredicts"), least=0.9, book=book
        )
        yield claim("`fits` said there", measured=share("fits"), most=0.02)
        return
    # A row of a multiclass model raises a false alarm if any of its classes does.
    alarms = [run["verdict"].isin(BIASED).groupby(run["row"]).any().mean() for run in runs]
    yield claim("False alarms", measured=float(np.mean(alarms)), most=0.07, book=book)
    if case.must_fit:
        yield claim("`fits` for a correct model", measured=share("fits"), least=0.6)
    if case.must_fit or case.n_rows != 5000:
        yield claim("`uncovered` for rows like the data", measured=share("uncovered"), most=0.03)
    if case.noise is None and case.n_rows == 5000:
        yield claim("`noisy` for a correct classifier", measured=share("noisy"), most=0.03)


def simulate(case: Case, run: int, with_book: bool) -> pd.DataFrame:
    """One data set, and the verdicts on new rows. Successive runs take the worlds in turn."""
    rng = np.random.default_rng([zlib.crc32(case.name.encode()), run])
    world = WORLDS[run % len(WORLDS)]
    data = world.draw(rng, case.n_rows // case.n_copies)
    y = _outcomes(case, world, data, rng)
    order = rng.permutation(np.tile(np.arange(len(data)), case.n_copies))
    explainer = paribus.Explainer(
        getattr(world, case.model),
        data.iloc[order],
        y[order],
        task="regression" if case.noise else "classification",
        sample_weight=rng.lognormal(size=len(order)) if case.is_weighted else None,
    )
    rows = world.draw(rng, 5000 if case.flaw else ROWS_JUDGED)
    if case.flaw:
        rows = rows[case.flaw.inside(world.scores(rows))][:ROWS_JUDGED]
    lines = explainer.local_fidelity(rows).table[["row", "verdict"]]
    if with_book:
        book = explainer.local_fidelity(rows, 100, metric="gower").table
        lines = lines.assign(book=book["ks_p_value"] < 0.05)
    return lines


def _outcomes(case: Case, world: World, data: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    truth, z = getattr(world, case.model)(data), world.scores(data)
    bias = case.flaw.bias(z) if case.flaw else 0
    if case.noise:
        return truth + 0.5 * bias + case.noise(rng, z, truth)
    if truth.ndim == 2:
        return (rng.random((len(data), 1)) > truth.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return (rng.random(len(data)) < truth + 0.2 * bias).astype(int)
