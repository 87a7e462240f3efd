import numpy as np
import pytest
from numpy.testing import assert_allclose

import paribus
from paribus.engines import generic
from paribus.engines.interface import Change, Job


def formula(x):
    return np.nan_to_num(x, nan=7) ** [1, 2, 3, 1] @ [1, 10, 100, 1000]


def engine_for(model, data):
    return paribus.Explainer(model, data, engine="generic")._context.engine(Job(len(data)))


@pytest.mark.parametrize("seed", range(10))
def test_changed_rows_are_those_built_one_by_one(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(generic, "BATCH_ROWS", int(rng.integers(1, 40)))
    pool = [0, 1, 2, -1.5, np.nan]
    rows = rng.choice(pool, (rng.integers(1, 30), 4))
    changes = [
        Change(
            tuple(rng.choice(4, width, replace=False)),
            rng.choice(pool, (rng.choice([1, len(rows)]), rng.integers(1, 6), width)),
        )
        for width in rng.integers(1, 5, 4)
    ]
    engine, weights = engine_for(formula, rows), rng.random(len(rows))
    answers = zip(
        changes, engine.vary(rows, changes), engine.average(rows, weights, changes), strict=True
    )
    for change, varied, mean in answers:
        copies = np.repeat(rows[:, None], change.n_points, axis=1)
        copies[:, :, change.features] = change.values
        assert_allclose(varied[..., 0], formula(copies))
        assert_allclose(mean[:, 0], np.average(formula(copies), axis=0, weights=weights))


def test_many_features_change_at_once():
    rng = np.random.default_rng(0)
    rows, slopes = rng.normal(size=(50, 20)), rng.normal(size=20)
    changes = [Change(tuple(rng.permutation(20)[:n]), rng.normal(size=(1, 1, n))) for n in (9, 20)]
    answers = engine_for(lambda x: x @ slopes, rows).vary(rows, changes)
    for change, varied in zip(changes, answers, strict=True):
        copies = rows.copy()
        copies[:, change.features] = change.values[0]
        assert_allclose(varied[:, 0, 0], copies @ slopes)


def test_no_row_is_scored_twice():
    rng = np.random.default_rng(0)
    rows, seen = rng.integers(0, 3, (50, 4)).astype(float), []
    engine = engine_for(lambda x: seen.append(x.copy()) or formula(x), rows)
    seen.clear()
    engine.vary(rows, [Change.of(j, rng.integers(0, 3, (50, 10)).astype(float)) for j in range(4)])
    scored = np.concatenate(seen)
    assert len(scored) == len(np.unique(scored, axis=0)) <= 3**4


def test_a_model_that_overwrites_its_input_harms_nothing():
    def vandal(x):
        answer = x[:, 0].copy()
        x[:] = 0
        return answer

    data = np.arange(12.0).reshape(6, 2)
    explainer = paribus.Explainer(vandal, data)
    for _ in range(2):
        assert explainer.break_down(data[:1]).baseline == 5
    assert data.sum() == 66
