"""Verdicts and weak spots on what real tables bring: quantiles, exposure, clusters and typos."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

import paribus
from validation.claims import Claim
from validation.fidelity import BIASED, CORNER
from validation.worlds import WORLDS, World

_N_ROWS, _ROWS_JUDGED = 6000, 200


class Drawn(NamedTuple):
    model: Callable
    table: pd.DataFrame
    y: np.ndarray
    options: dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    draw: Callable[..., Drawn]  # of a world, a generator, the flaw's size from 0 to 1, and settings
    settings: dict[str, Any] = field(default_factory=dict)
    flaw: str = ""  # in words, if one is planted too
    most: float = 0.07


def _quantile(world: World, rng, flaw: float, level: float) -> Drawn:
    table = world.draw(rng, _N_ROWS)

    def spread(rows):
        return np.exp(0.3 * world.scores(rows)[2])

    noise = rng.normal(size=_N_ROWS) + 0.8 * flaw * CORNER.bias(world.scores(table))
    return Drawn(
        lambda rows: world.signal(rows) + spread(rows) * ndtri(level),
        table,
        world.signal(table) + spread(table) * noise,
        {"predicts": paribus.Quantile(level)},
    )


def _counts(world: World, rng, flaw: float, rate: float, frailty: float = 0) -> Drawn:
    table = world.draw(rng, _N_ROWS)
    exposure = rng.uniform(0.1, 1, _N_ROWS) * np.where(world.scores(table)[3] > 0, 3, 1)

    def model(rows):
        return rate * np.exp(0.6 * world.signal(rows))

    means = exposure * model(table) * (1 + flaw * CORNER.bias(world.scores(table)))
    means *= rng.gamma(1 / frailty, frailty, _N_ROWS) if frailty else 1
    return Drawn(model, table, rng.poisson(means), {"exposure": exposure})


def _panel(world: World, rng, flaw: float, size: int, shown_by: str, has_classes=False) -> Drawn:
    """A person's first two features and two thirds of the others never change, and half of the
    noise is their own."""
    n_people = 1500 if flaw else _N_ROWS // size
    people = np.arange(n_people).repeat(size)
    table, own = world.draw(rng, len(people)), world.draw(rng, n_people).iloc[people]
    if shown_by not in ("order", "index"):
        for j, name in enumerate(table):
            table[name] = table[name] if j % 3 == 2 else own[name].array
    noise = (rng.normal(size=n_people)[people] + rng.normal(size=len(people))) / np.sqrt(2)
    corner = flaw * CORNER.bias(world.scores(table))
    model, y = world.signal, world.signal(table) + noise + 0.7 * corner
    if has_classes:
        model, y = world.risk, 1 * (ndtr(noise) < world.risk(table) + 0.3 * corner)
    order = np.arange(len(people)) if shown_by == "order" else rng.permutation(len(people))
    table, y, people = table.iloc[order].reset_index(drop=True), y[order], people[order]
    features = list(table)
    if shown_by == "index":
        table.index = people
    elif shown_by != "order":
        table["person"] = rng.permutation(n_people)[people]
    given = {"clusters": "person"} if shown_by == "clusters" else {}
    return Drawn(model, table, y, {"features": features, **given})


def _typo(world: World, rng, flaw: float) -> Drawn:
    table = world.draw(rng, _N_ROWS)
    y = world.signal(table) + rng.normal(size=_N_ROWS)
    y += 0.5 * flaw * CORNER.bias(world.scores(table))
    y[rng.integers(_N_ROWS)] = 999
    return Drawn(world.signal, table, y, {})


CASES = (
    *(
        Case(f"the {level:.0%} quantile", _quantile, {"level": level}, "off by 0.8 sd")
        for level in (0.5, 0.9)
    ),
    Case("counts with exposure", _counts, {"rate": 0.5}, "twice the rate"),
    Case("rare counts with exposure", _counts, {"rate": 0.05}),
    Case("overdispersed counts with exposure", _counts, {"rate": 2, "frailty": 0.5}),
    *(
        Case(
            f"{kind}, given clusters of {size}",
            _panel,
            {"size": size, "shown_by": "clusters", "has_classes": kind == "classifier"},
            flaw,
        )
        for size in (3, 20)
        for kind, flaw in (("regression", "off by 0.7 sd"), ("classifier", "off by 0.3"))
    ),
    *(
        Case(
            f"{kind}, clusters of {size} that {where} shows",
            _panel,
            {"size": size, "shown_by": shown_by, "has_classes": kind == "classifier"},
            most=0.1,
        )
        for kind, size, shown_by, where in (
            ("regression", 3, "column", "an ID"),
            ("classifier", 20, "column", "an ID"),
            ("regression", 15, "order", "the order"),
            ("classifier", 15, "index", "the index"),
        )
    ),
    Case("one outcome of 999", _typo, flaw="off by 0.5 sd"),
)


def claims(quick: bool) -> list[Claim]:
    found = [claim for case in CASES for claim in case_claims(case, quick)]
    n_runs = 5 if quick else 100
    share = np.mean([_finds_missing_income(run) for run in range(n_runs)])
    case = "153 of 1,782 rows without an income, off by 4.7 standard errors"
    return [
        *found,
        Claim(
            "A flaw on one condition is found", case, share, 0.6 if quick else 0.9, n_runs=n_runs
        ),
    ]


def case_claims(case: Case, quick: bool) -> Iterator[Claim]:
    """A few runs cannot show a share of 7%, so the quick version only catches a gross fault."""
    n_runs, slack = (2, 0.15) if quick else (60, 0)
    claim = partial(Claim, case=case.name, n_runs=n_runs)
    verdicts = pd.concat(_verdicts(case, run, 0) for run in range(n_runs))
    yield claim("False alarms", measured=verdicts.isin(BIASED).mean(), most=case.most + slack)
    yield any_weak_spot(case, quick)
    if case.flaw:
        n_runs = 2 if quick else 20
        claim = partial(
            Claim, case=f"{case.name}, {case.flaw} in a corner", n_runs=n_runs, least=0.9 - slack
        )
        verdicts = pd.concat(_verdicts(case, run, 1) for run in range(n_runs))
        yield claim("Bias found, with its sign", measured=verdicts.eq("underpredicts").mean())
        spots = [_has_weak_spot(case, run, 1) for run in range(n_runs)]
        yield claim("A weak spot is reported", measured=np.mean(spots))


def any_weak_spot(case: Case, quick: bool) -> Claim:
    """A run is one trial here, and not 200, so it takes more of them."""
    n_runs, most = (2, 0.5) if quick else (240, case.most)
    share = np.mean([_has_weak_spot(case, run, 0) for run in range(n_runs)])
    return Claim("Any weak spot is reported", case.name, share, most=most, n_runs=n_runs)


def _simulate(case: Case, run: int, flaw: float) -> tuple[paribus.Explainer, pd.DataFrame]:
    rng = np.random.default_rng([zlib.crc32(case.name.encode()), run])
    world = WORLDS[run % len(WORLDS)]
    model, table, y, options = case.draw(world, rng, flaw, **case.settings)
    rows = world.draw(rng, 5000 if flaw else _ROWS_JUDGED)
    if flaw:
        rows = rows[CORNER.inside(world.scores(rows))][:_ROWS_JUDGED]
    return paribus.Explainer(model, table, y, **options), rows


def _verdicts(case: Case, run: int, flaw: float) -> pd.Series:
    explainer, rows = _simulate(case, run, flaw)
    return explainer.local_fidelity(rows).table["verdict"]


def _has_weak_spot(case: Case, run: int, flaw: float) -> bool:
    return len(_simulate(case, run, flaw)[0].weak_spots().table) > 0


def _finds_missing_income(run: int) -> bool:

    rng, world = np.random.default_rng([5, run]), WORLDS[run % len(WORLDS)]
    table = world.draw(rng, 1782).assign(income=rng.lognormal(size=1782))
    table.loc[:152, "income"] = np.nan

    def model(rows):
        return expit(world.signal(rows) - 0.6)

    risks = model(table)
    y, some = 1 * (rng.random(1782) < risks), slice(153)
    wanted = risks[some].sum() + 4.7 * np.sqrt(risks[some] @ (1 - risks[some]))
    y[some] = 0
    y[np.argsort(rng.random(153) / risks[some])[: round(wanted)]] = 1
    order = rng.permutation(1782)
    explainer = paribus.Explainer(model, table.iloc[order], y[order])
    rules = explainer.weak_spots(random_state=run).table["rule"]
    return bool(rules.str.contains("income is missing").any())
