"""Monotone constraints in boosting and `auto`: exact on grids, and nearly free where they are true."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.optimize import minimize

from mltool.algorithms.ensembles.auto import Auto
from mltool.algorithms.ensembles.boosting import Boosting
from mltool.algorithms.fitting import fit
from mltool.interfaces.dataset import Categories, Dates
from mltool.kernels.nodes import FEATURE, LEFT, NODE_FIELDS
from mltool.runtime.run import Run
from tests.helpers import dataset_of
from tests.kernels.twins import assert_twins_agree

DIRECTIONS = {"x0": 1, "x1": -1, "day": 1}
LEARNERS = [
    Boosting(trees=40, leaves=30, learning_rate=0.5, min_leaf=1, early_stopping=False),
    Boosting(trees=40, thresholds="random", categories="means"),
    Boosting(trees=20, learning_rate=0.5, loss="quantile", quantile=0.8),
    Auto(),
]


def unruly(seed, classes):
    """A table that breaks every constraint, with missing values in some columns and none in others."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(400, 4))
    days = random.integers(18_000, 18_100, 400) * 1.0
    codes = random.integers(12, size=400).astype(np.int32)
    y = np.sin(3 * x[:, 0]) * x[:, 2] + x[:, 1] * (codes % 3 - 1) + x[:, 0] * x[:, 3] + x[:, 0] + (days % 7 > 4)
    x[random.random(400) < 0.1, 1] = np.nan
    x[random.random(400) < 0.1, 2] = np.nan
    dataset = dataset_of(x, y > 0 if classes else y, classes, monotone=DIRECTIONS)
    dataset.columns.extend([Dates("day", days), Categories("kind", codes, list("abcdefghijkl"))])
    return dataset


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("is_large", [False, True])
def test_predictions_are_monotone_on_grids(learner, seed, is_large):
    dataset = unruly(seed, classes=0 if getattr(learner, "loss", None) else 2 * seed)
    fitted = fit(learner, replace(dataset, table_rows=10**6 * is_large), Run())
    rows = dataset.take(np.repeat(np.arange(60), 50))
    rows.columns[3].values[:1000] = np.nan  # Training had none here, nor an unknown category.
    rows.columns[5].codes[500:1500] = -1
    ranges = []
    for index, column in enumerate(dataset.columns):
        if direction := DIRECTIONS.get(column.name):
            grid = np.linspace(np.nanmin(column.values) - 1, np.nanmax(column.values) + 1, 50)
            columns = list(rows.columns)
            columns[index] = replace(column, values=np.tile(grid, 60))
            predicted = fitted.predict(replace(rows, columns=columns))[:, -1].reshape(60, 50)
            assert (direction * np.diff(predicted)).min() >= (-1e-14 if isinstance(learner, Auto) else 0)
            ranges.append(np.ptp(predicted, axis=1).max())
    assert ranges[0] > 0.05


def test_a_true_constraint_costs_under_one_per_cent():
    random = np.random.default_rng(0)
    x = random.normal(size=(8000, 4))
    y = x[:, 0] * (1 + (x[:, 2] > 0)) - np.tanh(2 * x[:, 1]) * np.abs(x[:, 3]) + 0.4 * random.normal(size=8000)
    dataset = dataset_of(x, y)
    training, fresh = dataset.take(slice(4000)), dataset.take(slice(4000, None))
    free, constrained = (
        np.std(fit(Boosting(), replace(training, monotone=given), Run()).predict(fresh)[:, 0] - fresh.y)
        for given in ({}, DIRECTIONS)
    )
    assert constrained < 1.01 * free


@pytest.mark.parametrize("effect", [-5, 5])
def test_missing_values_may_lie_on_either_side_of_the_rest(effect):
    x = np.append(np.linspace(0, 1, 200), np.full(50, np.nan))
    dataset = dataset_of(x[:, None], np.nan_to_num(x, nan=effect), monotone={"x0": 1})
    learner = Boosting(trees=200, learning_rate=0.5, subsample=1, early_stopping=False)
    assert fit(learner, dataset, Run()).predict(dataset)[:, 0] == pytest.approx(dataset.y, abs=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_leaves_move_no_more_than_a_quadratic_programme_says(seed):
    # The constrained feature splits at the root. Another then splits its left side after bin 2, and its right after 4.
    nodes = np.zeros((7, NODE_FIELDS), np.int64)
    nodes[:3, LEFT], nodes[:3, FEATURE] = [1, 3, 5], [0, 1, 1]
    goes_left = np.zeros((7, 4), np.int64)
    goes_left[:3, 0] = [0b111, 0b111, 0b11111]
    random = np.random.default_rng(seed)
    values, weights = random.normal(size=7), random.uniform(0.5, 2, 7)
    best = minimize(
        lambda moved: weights @ (moved - values) ** 2,
        values,
        constraints={"type": "ineq", "fun": lambda moved: moved[[5, 5, 6]] - moved[[3, 4, 4]]},
    ).x
    assert_twins_agree("monotone.order_leaves", nodes, goes_left, np.array([1, 0]), weights, values)
    assert values == pytest.approx(best, abs=1e-3)
