import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from support import mixed_formula, mixed_table

import paribus

TABLE = mixed_table()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"order": ["year", "colour"]}, {"interactions": True}])
def test_each_step_is_the_mean_with_the_features_so_far_fixed(seed, options):
    rows, weights = mixed_table(3, seed + 1), np.random.default_rng(seed).random(len(TABLE))
    result = paribus.Explainer(mixed_formula, TABLE, sample_weight=weights).break_down(
        rows, **options
    )
    assert result.baseline == pytest.approx(np.average(mixed_formula(TABLE), weights=weights))
    for position, steps in result.table.groupby("row"):
        fixed = TABLE
        for step in steps.itertuples():
            fixed = fixed.assign(**rows.iloc[position][step.feature.split(":")])
            assert step.cumulative == pytest.approx(
                np.average(mixed_formula(fixed), weights=weights)
            )
        assert_allclose(result.baseline + steps.contribution.cumsum(), steps.cumulative)
        assert sorted(":".join(steps.feature).split(":")) == sorted(TABLE)
        assert steps.feature.tolist()[: len(options.get("order", []))] == options.get("order", [])


def test_each_class_is_broken_down_as_if_alone():
    x = np.random.default_rng(0).normal(size=(100, 3))
    together = paribus.Explainer(lambda x: softmax(x, axis=1), x).break_down(x[:2]).table
    for label in range(3):
        alone = paribus.Explainer(lambda x: softmax(x, axis=1), x, target_class=label).break_down(
            x[:2]
        )
        mine = together[together.output == str(label)]
        assert mine.feature.tolist() == alone.table.feature.tolist()
        assert_allclose(mine.contribution, alone.table.contribution)
