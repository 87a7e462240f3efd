"""Does `weak_spots` stay quiet for a correct model, and recover a region that was planted?"""

import numpy as np

import paribus
from validation.claims import Claim
from validation.worlds import WORLDS, World


def claims(quick: bool) -> list[Claim]:
    n_null, n_planted = (8, 5) if quick else (150, 50)
    # A few runs cannot show a share of 7%, so the quick version only catches a gross fault.
    most, least = (0.3, 0.6) if quick else (0.07, 0.9)
    return [
        Claim("Any weak spot is reported", case, _share(run, n_null), most=most, n_runs=n_null)
        for case, run in _CORRECT.items()
    ] + [
        Claim(
            "A planted region is recovered", case, _share(run, n_planted), least, n_runs=n_planted
        )
        for case, run in _PLANTED.items()
    ]


def _share(run, n_runs: int) -> float:
    runs = (run(WORLDS[i % len(WORLDS)], np.random.default_rng([7, i])) for i in range(n_runs))
    return float(np.mean(list(runs)))


def _alarm(model, table, y, **options) -> bool:
    return len(paribus.Explainer(model, table, y, **options).weak_spots().spots) > 0


def _regression(noise, n_rows=2000, copies=1, weighted=False):
    def run(world: World, rng: np.random.Generator) -> bool:
        table = world.draw(rng, n_rows)
        y = world.signal(table) + noise(rng, n_rows)
        rows = np.repeat(np.arange(n_rows), copies)
        weights = rng.lognormal(size=len(rows)) if weighted else None
        return _alarm(world.signal, table.iloc[rows], y[rows], sample_weight=weights)

    return run


def _classifier(risk: str, n_rows: int):
    def run(world: World, rng: np.random.Generator) -> bool:
        table, model = world.draw(rng, n_rows), getattr(world, risk)
        return _alarm(model, table, 1 * (rng.random(n_rows) < model(table)))

    return run


def _three_classes(world: World, rng: np.random.Generator) -> bool:
    table = world.draw(rng, 1500)
    y = (rng.random((1500, 1)) > world.class_risks(table).cumsum(axis=1)).sum(axis=1)
    return _alarm(world.class_risks, table, y)


def _normal(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    return rng.normal(size=n_rows)


def _planted(kind: str, region_of):
    def run(world: World, rng: np.random.Generator) -> bool:
        n_rows = 10_000 if kind == "rare" else 5000
        table = world.draw(rng, n_rows)
        region, noise = region_of(world, table, rng), rng.normal(size=n_rows)
        if kind == "rare":
            model = world.rare_risk
            y = 1 * (rng.random(n_rows) < model(table) + 0.15 * region)
        elif kind == "risk":

            def model(rows):
                return 0.6 * world.risk(rows)

            y = 1 * (rng.random(n_rows) < model(table) + 0.3 * region)
        else:
            model = world.signal
            y = model(table) + (
                noise + 0.7 * region if kind == "bias" else noise * (1 + 2 * region)
            )
        found = paribus.Explainer(model, table, y).weak_spots().contains(table).T
        return any((holds & region).sum() >= 0.7 * (holds | region).sum() for holds in found)

    return run


def _corner(world: World, table, rng: np.random.Generator) -> np.ndarray:
    z = world.scores(table)
    return (z[0] > 0.45) & (z[3] < -0.4)


def _level_and_gap(world: World, table, rng: np.random.Generator) -> np.ndarray:
    """Adds the two columns that the region is made of."""
    table["shop"] = rng.choice(list("abcdef"), len(table))
    table["income"] = np.where(rng.random(len(table)) < 0.3, np.nan, rng.random(len(table)))
    return (table["shop"].isin(["b", "e"]) & table["income"].isna()).to_numpy()


_CORRECT = {
    "Correct regression, normal noise": _regression(_normal),
    "Correct regression, 300 rows": _regression(_normal, n_rows=300),
    "Correct regression, skewed noise": _regression(
        lambda rng, n: rng.lognormal(size=n) - np.exp(0.5)
    ),
    "Correct regression, heavy-tailed noise": _regression(lambda rng, n: rng.standard_t(3, n)),
    "Correct regression, three copies of each row": _regression(_normal, 700, copies=3),
    "Correct regression, unequal weights": _regression(_normal, weighted=True),
    "Correct classifier, balanced": _classifier("risk", 2000),
    "Correct classifier, 2% events": _classifier("rare_risk", 5000),
    "Correct classifier, three classes": _three_classes,
}
_PLANTED = {
    "Regression off by 0.7 standard deviations in a corner": _planted("bias", _corner),
    "The same for two levels and a missing value": _planted("bias", _level_and_gap),
    "Classifier off by 0.3 in a corner": _planted("risk", _corner),
    "2% events, off by 0.15 in a corner": _planted("rare", _corner),
    "Three times the noise in a corner": _planted("noise", _corner),
}
