import numpy as np
import pytest
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from mltool.algorithms.fitting import fit
from mltool.algorithms.svm.linear_svm import LinearSvm
from mltool.algorithms.svm.primal import linear_warm_start
from mltool.algorithms.svm.problem import SvmProblem
from mltool.algorithms.svm.svm import SupportVectorMachine
from mltool.core.errors import DataError
from mltool.encoders.linear import LinearEncoder
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run
from tests.helpers import dataset_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
X = (X - X.mean(axis=0)) / X.std(axis=0)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(0, 0.5, 400)
WEIGHTS = np.linspace(0.2, 1.8, 400)
every_kernel = pytest.mark.parametrize("kernel", ["rbf", "polynomial", "linear"])


def peer_settings(kernel):
    return {"kernel": kernel.removesuffix("nomial"), "C": 2, "coef0": 1, "tol": 1e-6}


@every_kernel
def test_decision_values_match_scikit_learn(kernel):
    dataset = dataset_of(X, SIGNAL > 0, 2, weights=WEIGHTS)
    machine = fit(SupportVectorMachine(kernel=kernel, cost=2, tolerance=1e-5), dataset, Run()).model.decision_function
    peer = SVC(**peer_settings(kernel)).fit(X, SIGNAL > 0, WEIGHTS)
    np.testing.assert_allclose(machine.scores(X)[1], peer.decision_function(X), atol=2e-3)


def test_each_class_scores_its_worst_duel():
    y = np.digitize(SIGNAL, [-0.5, 0.5])
    scores = fit(SupportVectorMachine(), dataset_of(X, y, 3), Run()).model.decision_function.scores(X)
    ab, ac, bc = SVC(C=2, decision_function_shape="ovo").fit(X, y).decision_function(X).T
    np.testing.assert_allclose(scores, np.min([[ab, ac], [-ab, bc], [-ac, -bc]], axis=1), atol=5e-3)


@every_kernel
def test_regression_matches_scikit_learn_on_a_standardised_target(kernel):
    y = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()
    dataset = dataset_of(X, 3e5 + 1e5 * y)
    ours = fit(SupportVectorMachine(kernel=kernel, cost=2, tolerance=1e-5), dataset, Run()).predict(dataset)
    np.testing.assert_allclose((ours[:, 0] - 3e5) / 1e5, SVR(**peer_settings(kernel)).fit(X, y).predict(X), atol=2e-3)


@pytest.mark.parametrize("learner", [SupportVectorMachine(cost=100, gamma=0.1), LinearSvm(cost=1)])
def test_memorised_noise_does_not_make_it_sure(learner):
    x, y = np.random.default_rng(1).normal(size=(300, 80)), np.arange(300) % 2
    probabilities = fit(learner, dataset_of(x[:150], y[:150], 2), Run()).predict(dataset_of(x[150:], y[150:], 2))
    assert -np.log(probabilities[np.arange(150), y[150:]]).mean() < 0.75


def test_probabilities_are_near_the_true_ones():
    random = np.random.default_rng(2)
    x = random.normal(size=(3000, 2))
    truth = 1 / (1 + np.exp(1 - 2 * x[:, 0]))
    dataset = dataset_of(x, random.random(3000) < truth, 2)
    assert np.abs(fit(LinearSvm(), dataset, Run()).predict(dataset)[:, 1] - truth).mean() < 0.02


def test_a_long_table_gives_the_same_bytes_on_any_threads():
    x = np.random.default_rng(3).normal(size=(4500, 2))
    dataset = dataset_of(x, np.sin(2 * x[:, 0]))
    one, three = (fit(SupportVectorMachine(), dataset, Run(threads=count)).model.decision_function for count in (1, 3))
    np.testing.assert_array_equal(one.coefficients, three.coefficients)


def test_a_late_run_says_so_and_a_hopeless_one_is_refused():
    run, dataset = Run(deadline=0), dataset_of(np.vstack([X, 2 * X]), np.tile(SIGNAL > 0, 2), 2)
    assert np.isfinite(fit(SupportVectorMachine(), dataset, run).predict(dataset)).all()
    assert run.listener.warnings == ["svm stopped before it converged; more time would help"]
    with pytest.raises(DataError, match=r"2,000,000 rows\. Use .*boosting"):
        fit(SupportVectorMachine(), dataset_of(np.zeros((2_000_000, 1)), np.zeros(2_000_000)), Run())


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_objective_is_as_low_as_scikit_learns(classes):
    y = np.digitize(SIGNAL, [-0.5, 0.5][: classes - 1])
    dataset, signs = (
        dataset_of(X, y, classes, weights=WEIGHTS),
        np.where(y == np.arange(classes == 2, classes)[:, None], 1, -1),
    )

    def objective(weights, intercepts):
        slack = np.maximum(1 - signs * (weights @ X.T + intercepts[:, None]), 0)
        return (weights**2).sum() / 2 + 0.5 * (slack**2 @ WEIGHTS).sum()

    ours = LinearSvm(cost=0.5).margins(Encoded(LinearEncoder.fit(dataset).encode(dataset), dataset), Run())
    peer = LinearSVC(C=0.5, intercept_scaling=100, tol=1e-9).fit(X, y, WEIGHTS)
    assert objective(ours.weights, ours.intercepts) == pytest.approx(objective(peer.coef_, peer.intercept_), rel=1e-6)


def test_linear_regression_matches_scikit_learn():
    y = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()
    peer = LinearSVR(epsilon=0.5, loss="squared_epsilon_insensitive", dual=False, intercept_scaling=100, tol=1e-9)
    ours = fit(LinearSvm(cost=1, tube=0.5), dataset_of(X, 7 + 100 * y), Run()).predict(dataset_of(X, y))
    np.testing.assert_allclose((ours[:, 0] - 7) / 100, peer.fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize("tube", [0.0, 0.1])
def test_the_linear_kernel_starts_from_feasible_betas_that_give_scikit_learns_plane(tube):
    betas = linear_warm_start(SvmProblem(X, SIGNAL, -WEIGHTS, WEIGHTS, tube), 1e-4, Run())
    peer = SVR(kernel="linear", epsilon=tube, tol=1e-6).fit(X, SIGNAL, WEIGHTS)
    assert (np.abs(betas) <= WEIGHTS).all()
    assert betas.sum() == pytest.approx(0, abs=1e-7)
    np.testing.assert_allclose(betas @ X, peer.coef_[0], atol=1e-3)
