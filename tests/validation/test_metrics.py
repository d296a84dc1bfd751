"""Every metric against scikit-learn's, with and without weights."""

import numpy as np
import pytest
from sklearn import metrics as reference

from mltool.runtime.run import Run
from mltool.validation.confidence_intervals import bootstrap
from mltool.validation.metrics import classification_measure, point_estimates, regression_measure


def weightings(random, rows):
    return np.vstack([np.ones(rows), random.poisson(1, rows)])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("classes", "positive"), [(2, 1), (2, 0), (4, None), (12, None)])
def test_classification(seed, classes, positive):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=300)
    probabilities = random.integers(1, 5, (300, classes)) + 2.0 * np.eye(classes)[y]  # Coarse, so that there are ties.
    probabilities = probabilities if seed else np.tile(probabilities[0], (300, 1))  # As the baseline predicts.
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predicted, weights = probabilities.argmax(axis=1), weightings(random, 300)
    found = classification_measure(y, probabilities, predicted, positive)(weights)
    for index, w in enumerate(weights):
        averaged = {"sample_weight": w, **({"average": "macro"} if positive is None else {"pos_label": positive})}
        truth, scores = (
            (np.eye(classes)[y], probabilities) if positive is None else (y == positive, probabilities[:, positive])
        )
        negatives = [reference.recall_score(y != k, predicted != k, sample_weight=w) for k in range(classes)]
        expected = {
            "accuracy": reference.accuracy_score(y, predicted, sample_weight=w),
            "error_rate": reference.zero_one_loss(y, predicted, sample_weight=w),
            "balanced_accuracy": reference.balanced_accuracy_score(y, predicted, sample_weight=w),
            "precision": reference.precision_score(
                y, predicted, **averaged, zero_division=0 if classes > 2 else np.nan
            ),
            "recall": reference.recall_score(y, predicted, **averaged),
            "sensitivity": reference.recall_score(y, predicted, **averaged),
            "specificity": np.mean(negatives) if positive is None else negatives[positive],
            "f1": reference.f1_score(y, predicted, **averaged),
            "mcc": reference.matthews_corrcoef(y, predicted, sample_weight=w) if seed else np.nan,
            "auc": reference.roc_auc_score(truth, scores, sample_weight=w),
            "average_precision": reference.average_precision_score(truth, scores, sample_weight=w),
            "log_loss": reference.log_loss(y, probabilities, sample_weight=w),
            "brier": reference.brier_score_loss(y, probabilities, sample_weight=w),
        }
        assert {name: found[name][index] for name in expected} == pytest.approx(expected, rel=1e-12, nan_ok=True)


@pytest.mark.parametrize("offset", [10, 1.7e9])
def test_regression(offset):
    random = np.random.default_rng(0)
    y = offset + random.normal(size=200)
    predicted, weights = y + random.normal(size=200), weightings(random, 200)
    found = regression_measure(y, predicted)(weights)
    functions = {
        "rmse": reference.root_mean_squared_error,
        "mse": reference.mean_squared_error,
        "mae": reference.mean_absolute_error,
        "mape": reference.mean_absolute_percentage_error,
        "rmsle": reference.root_mean_squared_log_error,
        "r2": reference.r2_score,
    }
    for name, function in functions.items():
        assert found[name] == pytest.approx([function(y, predicted, sample_weight=w) for w in weights], rel=1e-9)


def test_a_class_that_is_never_predicted_counts_as_zero_in_a_mean():
    y, predicted = np.array([0, 1, 2, 2]), np.array([0, 1, 1, 1])
    found = point_estimates(classification_measure(y, np.eye(4)[predicted], predicted, None), 4)
    assert found["precision"] == pytest.approx(
        reference.precision_score(y, predicted, average="macro", zero_division=0)
    )


def test_intervals_cover_the_truth_about_95_times_in_100():
    random, covered = np.random.default_rng(0), 0
    for seed in range(200):
        low, high = bootstrap(regression_measure(np.zeros(150), random.random(150)), 150, Run(seed))["mae"]
        covered += low <= 0.5 <= high
    assert 180 <= covered <= 198


def test_repeating_rows_within_groups_does_not_narrow_an_interval():
    errors = np.random.default_rng(0).random(50)
    alone = bootstrap(regression_measure(np.zeros(50), errors), 50, Run())["mae"]
    repeated = bootstrap(regression_measure(np.zeros(500), errors.repeat(10)), 500, Run(), np.arange(500) // 10)["mae"]
    assert np.diff(repeated) == pytest.approx(np.diff(alone), rel=0.2)


def test_mcc_is_undefined_for_one_predicted_class_however_weights_round():
    random = np.random.default_rng(0)
    measure = classification_measure(np.arange(50) % 2, np.full((50, 2), 0.5), np.zeros(50, np.int64), 1)
    assert np.isnan(measure(random.random((200, 50)))["mcc"]).all()
