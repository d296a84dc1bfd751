"""Gini, KS, calibration and the top of the list, against scikit-learn, SciPy and brute force."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from mltool.core.loss import RegressionLoss
from mltool.runtime.run import Run
from mltool.validation.confidence_intervals import bootstrap, reported_interval
from mltool.validation.lift import lift_table
from mltool.validation.metrics import classification_measure, point_estimates, regression_measure
from mltool.validation.optional_metrics import optional_metrics, with_optional


def binary_measure(names, y, scores, amounts=None):
    probabilities = np.column_stack([1 - scores, scores])
    measure = classification_measure(y.astype(np.int64), probabilities, (scores > 0.5).astype(np.int64), 1)
    return with_optional(measure, names, y, probabilities, positive=1, amounts=amounts)


def numeric_measure(names, y, predicted, loss=None):
    return with_optional(regression_measure(y, predicted, loss), names, y, predicted[:, None], positive=None, loss=loss)


def thousandths(values, scores, weights):
    """The sum of the values in each thousandth of the list: copy the rows by weight, and average over each tie."""
    means = np.array(
        [np.average(values[scores == score], weights=weights[scores == score] + 1e-30) for score in scores]
    )
    order = np.argsort(-scores)
    return means[order].repeat(1000 * weights[order].astype(int)).reshape(1000, -1).sum(axis=1) / 1000


def loans(seed, rate=0.5):
    random = np.random.default_rng(seed)
    scores = np.round(2 * rate * random.random(203), [1, 2, 9][seed % 3]).clip(0.01, 0.99)
    weights = np.vstack([np.ones(203), random.poisson(1, 203)])
    return (random.random(203) < scores) * 1.0, scores, weights


@pytest.mark.parametrize("rate", [0.5, 0.06])
@pytest.mark.parametrize("seed", range(3))
def test_two_classes(seed, rate):
    y, scores, weightings = loans(seed, rate)
    amounts = y * np.arange(203)
    for index, w in enumerate(weightings):
        found, residuals, money = (thousandths(values, scores, w) for values in (y, y - scores, amounts))
        copies = (scores[y == label].repeat(w[y == label].astype(int)) for label in (0, 1))
        expected = {
            "gini": 2 * reference.roc_auc_score(y, scores, sample_weight=w) - 1,
            "ks": stats.ks_2samp(*copies, alternative="greater", method="asymp").statistic,
            "deviance": 2 * reference.log_loss(y, scores, sample_weight=w),
            "actual_over_expected": (w * y).sum() / (w * scores).sum(),
            "selection_rate": np.average(scores > 0.5, weights=w),
            "calibration_error": np.abs(residuals.reshape(10, -1).sum(axis=1)).sum() / w.sum(),
            "recall_top_0.3pct": found[:3].sum() / found.sum(),
            "recall_top_25pct": found[:250].sum() / found.sum(),
            "precision_top_7pct": found[:70].sum() / (0.07 * w.sum()),
            "precision_top_100pct": np.average(y, weights=w),
            "amount_top_5pct": money[:50].sum() / (w * amounts).sum(),
        }
        values = binary_measure(expected, y, scores, amounts)(weightings)
        assert {name: values[name][index] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_ks_of_several_classes_is_a_macro_average():
    random = np.random.default_rng(0)
    y = random.integers(3, size=200)
    probabilities = random.dirichlet([1, 1, 1], 200) / 1.2 + np.eye(3)[y] / 6
    each = [
        stats.ks_2samp(p[y != k], p[y == k], alternative="greater").statistic for k, p in enumerate(probabilities.T)
    ]
    found = point_estimates(classification_measure(y, probabilities, probabilities.argmax(axis=1), None), 200)
    assert found["ks"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize("digits", [0, 9])
def test_claims_per_unit_of_exposure(digits):
    random = np.random.default_rng(digits)
    predicted = np.round(0.6 + random.gamma(2, size=150), digits)
    exposure = random.uniform(0.1, 1, 150)
    y = random.poisson(predicted * exposure) / exposure

    def concordance(scores):  # Over all pairs, which is the area of the Lorenz curve by another road.
        return (
            np.outer(exposure, exposure) * np.subtract.outer(y, y) * np.sign(np.subtract.outer(scores, scores))
        ).sum()

    expected = {
        "gini": concordance(predicted) / concordance(y),
        "actual_over_expected": (y @ exposure) / (predicted @ exposure),
        "poisson_deviance": reference.mean_poisson_deviance(y, predicted, sample_weight=exposure),
        "deviance": reference.mean_tweedie_deviance(y, predicted, sample_weight=exposure, power=1.5),
        "gamma_deviance": np.nan,
    }
    values = numeric_measure(expected, y, predicted, RegressionLoss.deviance(1.5))(exposure[None])
    assert {name: values[name][0] for name in expected} == pytest.approx(expected, rel=1e-9, nan_ok=True)


def test_the_gini_of_zeros_and_ones_is_that_of_two_classes():
    y, scores, weights = loans(0)
    as_numbers = numeric_measure(["gini"], y + 1e9, scores)(weights)["gini"]
    assert as_numbers == pytest.approx(binary_measure([], y, scores)(weights)["gini"])
    assert np.isnan(numeric_measure(["gini"], np.full(203, 0.1), scores)(weights)["gini"]).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_lift_table_in_any_order_of_the_rows(seed):
    y, scores, (_, weights) = loans(seed)
    amounts = y * np.arange(203)
    actual, predicted, money = (
        thousandths(values, scores, weights).reshape(10, -1).sum(axis=1) for values in (y, scores, amounts)
    )
    expected = {
        "actual": actual / (weights.sum() / 10),
        "predicted": predicted / (weights.sum() / 10),
        "lift": actual / actual.mean(),
        "captured": actual.cumsum() / actual.sum(),
        "amount": money,
        "amount_captured": money.cumsum() / money.sum(),
    }
    for order in (np.argsort(y), np.argsort(-y)):
        table = lift_table(y[order], scores[order], weights[order], amounts[order])
        for name, values in expected.items():
            assert [getattr(tenth, name) for tenth in table] == pytest.approx(values)


def test_a_target_with_negative_values_has_no_lift():
    table = lift_table(np.arange(-5.0, 15), np.arange(20.0), None, None)
    assert (table[0].actual, table[0].lift, table[0].captured) == (13.5, None, None)


def test_the_top_is_a_share_above_zero_of_two_classes():
    names = ["recall_top_0pct", "recall_top_101pct", "recall_top_5", "recall_top_5pct"]
    assert [list(optional_metrics(names, classes)) for classes in (0, 2, 3)] == [[], ["recall_top_5pct"], []]


@pytest.mark.parametrize("error", [0, 0.03, 0.1])
def test_the_interval_of_the_calibration_error_allows_for_its_bias(error):
    random, covered = np.random.default_rng(0), 0
    for seed in range(30):
        scores = random.uniform(0.1, 0.7, 1000)
        measure = binary_measure(["calibration_error"], (random.random(1000) < scores + error) * 1.0, scores)
        value = point_estimates(measure, 1000)["calibration_error"]
        bounds = bootstrap(measure, 1000, Run(seed), most=200)
        low, high = reported_interval("calibration_error", value, bounds)
        assert low <= value <= high
        covered += low <= error <= high
    assert covered >= 27
