"""Monotone constraints in linear models, against SciPy's bounded solvers."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.optimize import lsq_linear, minimize
from sklearn.preprocessing import scale

from mltool.algorithms.fitting import encode_for_fit, fit
from mltool.algorithms.settings import created
from mltool.interfaces.dataset import Dataset, Dates, Numbers
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Run
from tests.helpers import dataset_of

ROWS = 120
SIGNS = np.array([1, -1, 1, -1, 1, 1, 0])
MONOTONE = {f"x{index}": int(sign) for index, sign in enumerate(SIGNS) if sign}
LOWER, UPPER = np.append(-np.inf, np.where(SIGNS > 0, 0, -np.inf)), np.append(np.inf, np.where(SIGNS < 0, 0, np.inf))


def problem(seed):
    """Correlated columns, so that holding one weight at zero turns others round."""
    random = np.random.default_rng(seed)
    x = scale(random.normal(size=(ROWS, 3)) @ random.normal(size=(3, 7)) + 0.5 * random.normal(size=(ROWS, 7)))
    weights = random.uniform(0.5, 1.5, ROWS)
    return x, scale(x @ random.normal(size=7)) + random.normal(size=ROWS), weights / weights.mean()


def found_point(name, settings, dataset):
    model = fit(created(name, Learner, settings), dataset, Run()).model
    assert (SIGNS * model.weights >= 0).all()
    return np.append(model.intercepts, model.weights)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("name", "settings"), [("linear", {}), ("ridge", {"penalty": 20}), ("glm", {})])
def test_squared_error(name, settings, seed):
    x, y, weights = problem(seed)
    roots = np.sqrt(weights)
    design = np.vstack(
        [np.column_stack([roots, x * roots[:, None]]), settings.get("penalty", 0) ** 0.5 * np.eye(8)[1:]]
    )
    expected = lsq_linear(design, np.append(y * roots, np.zeros(7)), (LOWER, UPPER), "bvls").x
    found = found_point(name, settings, dataset_of(x, y, weights=weights, monotone=MONOTONE))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def bounded_minimum(objective):
    options = {"ftol": 1e-15, "gtol": 1e-9}
    return minimize(objective, np.zeros(8), bounds=np.transpose([LOWER, UPPER]), jac="3-point", options=options).x


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "settings"), [("lasso", {}), ("elastic-net", {"l1_ratio": 0.3})])
def test_l1_penalties(name, settings, seed):
    x, y, _ = problem(seed)
    x, y, ratio = x * (np.abs(SIGNS)), scale(y), settings.get("l1_ratio", 1)  # Within bounds, the L1 norm is smooth.

    def objective(point):
        penalty = ratio * SIGNS @ point[1:] + (1 - ratio) / 2 * point[1:] @ point[1:]
        return np.mean((point[0] + x @ point[1:] - y) ** 2) / 2 + 0.02 * penalty

    found = found_point(name, {"penalty": 0.02, **settings}, dataset_of(x, y, monotone=MONOTONE))
    np.testing.assert_allclose(found, bounded_minimum(objective), atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "penalty"), [("logistic", 0), ("logistic", 3), ("glm", 0), ("glm", 3)])
def test_log_loss(name, penalty, seed):
    x, y, weights = problem(seed)

    def objective(point):
        return np.logaddexp(0, -np.sign(y) * (point[0] + x @ point[1:])) @ weights + penalty / 2 * point[1:] @ point[1:]

    found = found_point(name, {"penalty": penalty}, dataset_of(x, y > 0, 2, weights=weights, monotone=MONOTONE))
    np.testing.assert_allclose(found, bounded_minimum(objective), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_gamma_deviance(seed):
    x, y, weights = problem(seed)

    def objective(point):
        scores = point[0] + x @ point[1:]
        return (scores + np.exp(y - scores)) @ weights

    found = found_point("glm", {}, dataset_of(x, np.exp(y), weights=weights, monotone=MONOTONE))
    np.testing.assert_allclose(found, bounded_minimum(objective), atol=1e-4)


@pytest.mark.parametrize(("name", "classes"), [("ridge", 0), ("lasso", 0), ("logistic", 2)])
def test_each_stage_of_a_path_is_the_fit_of_its_own_penalty(name, classes):
    x, y, _ = problem(0)
    dataset = dataset_of(x, y > 0 if classes else y, classes, monotone=MONOTONE)
    learner = created(name, Learner, {})
    stages = list(learner.stages(encode_for_fit(learner, dataset, dataset)[1], Run()))
    assert len(stages) > 5
    for stage in stages[::3]:
        assert (SIGNS * stage.model().weights >= 0).all()
        expected = fit(replace(learner, **stage.settings), dataset, Run()).predict(dataset)
        np.testing.assert_allclose(stage.predictions, expected, atol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("name", "classes"),
    [*((name, 0) for name in ("linear", "ridge", "lasso", "elastic-net", "glm")), ("logistic", 2), ("glm", 2)],
)
def test_a_date_with_a_weekly_pattern_and_missing_values_is_monotone_on_every_day(name, classes, sign):
    random = np.random.default_rng(0)
    days, other = 19_000.0 + random.integers(400, size=300), random.normal(size=300)
    y = (days - 19_200) / 200 + 2 * (days % 7 == 0) + other + random.normal(size=300)
    days[:20] = np.nan
    dataset = Dataset([Dates("day", days), Numbers("other", other)], 1.0 * (y > 0) if classes else y, classes)
    fitted = fit(created(name, Learner, {}), replace(dataset, monotone={"day": sign}), Run())
    grid = Dataset.unlabelled([Dates("day", np.arange(18_900.0, 19_500)), Numbers("other", np.ones(600))], 600)
    changes = np.diff(fitted.predict(grid)[:, -1])
    assert (changes > 0).all() if sign > 0 else (changes == 0).all()


def test_a_weight_held_at_zero_has_no_standard_error_and_is_not_redundant():
    x, _, noise = problem(0)
    dataset = dataset_of(x[:, :2], noise - x[:, 0], monotone={"x0": 1})
    coefficients, summary = fit(created("linear", Learner, {}), dataset, Run()).describe(dataset, [])
    assert [(row["coefficient"], row["std_error"]) for row in coefficients.rows if row["term"] == "x0"] == [(0, None)]
    assert (summary.rows[0]["redundant_terms"], summary.rows[0]["degrees_of_freedom"]) == (0, ROWS - 2)
