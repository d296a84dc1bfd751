"""Each network against an independent answer, and the training loop that they share."""

import itertools
import time

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.neural_network import MLPRegressor

from mltool.algorithms.fitting import fit
from mltool.algorithms.neural import rbf, training
from mltool.algorithms.neural.batches import ShuffledBatches
from mltool.algorithms.neural.dbm import train_jointly
from mltool.algorithms.neural.mlp import MultilayerPerceptron
from mltool.algorithms.neural.pretrained import RbmShape, pretrain_stack
from mltool.algorithms.neural.trainer import early_stopping_folds
from mltool.algorithms.neural.training import TrainingObjective, TrainingPlan, ValidationScore
from mltool.algorithms.registry import load
from mltool.core.errors import UsageError
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.modelfile.codec import to_plain
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from tests.helpers import dataset_of


def trained(name, dataset, run=None, **settings):
    return fit(load(name, Learner)(**settings), dataset, run or Run())


def unlabelled(x):
    return Dataset.unlabelled(dataset_of(x, x[:, 0]).columns, len(x))


def accuracy(fitted, dataset):
    return np.mean(fitted.predict(dataset).argmax(axis=1) == dataset.y)


def least_squares(x):
    weights = np.zeros(x.shape[1], np.float32)

    def gradient(batch, random):
        residuals = weights @ batch.x - batch.y
        return float(residuals @ residuals) / 2, batch.x @ residuals

    return TrainingObjective(weights, gradient)


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_the_loop_reaches_the_least_squares_solution(optimiser):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(100, 3)), random.normal(size=100)
    found = training.train(least_squares(x), ShuffledBatches(x, y=y), TrainingPlan(100, 50, 0.05, optimiser), Run())
    np.testing.assert_allclose(found.weights, np.linalg.lstsq(x, y)[0], atol=0.003)


def test_early_stopping_keeps_the_best_epoch():
    x, seen = np.eye(4), []

    def validate(weights):
        seen.append(weights.copy())
        return ValidationScore(1, abs(len(seen) - 3))

    found = training.train(
        least_squares(x),
        ShuffledBatches(x, y=np.ones(4)),
        TrainingPlan(50, 4, 0.1, patience=4),
        Run(),
        validate=validate,
    )
    assert (found.epoch, len(found.losses)) == (3, 7)
    np.testing.assert_array_equal(found.weights, seen[2])


def test_an_epoch_has_each_chosen_row_once():
    x, rows = np.arange(50.0)[:, None], np.arange(0, 50, 2)
    batches = list(ShuffledBatches(x, rows, -x[:, 0]).epoch(8, np.random.default_rng(0)))
    assert sorted(np.concatenate([batch.x[0] for batch in batches])) == list(rows)
    assert all((batch.y == -batch.x[0]).all() and len(batch.y) <= 8 for batch in batches)


def test_rows_held_out_for_stopping_respect_groups_and_time():
    x = np.arange(200.0)[:, None]
    for fold in early_stopping_folds(dataset_of(x, x[:, 0], groups=np.arange(200) // 10), 5, Run()):
        assert not set(fold.train // 10) & set(fold.held_out // 10)
    [fold] = early_stopping_folds(dataset_of(x, x[:, 0], times=x[:, 0]), 5, Run())
    assert fold.train.max() < fold.held_out.min()


def test_the_saved_model_learns_from_the_rows_that_chose_its_epoch():
    x = np.linspace(0, 1, 300)[:, None]
    y = np.sin(5 * x[:, 0])
    before, after = (dataset_of(x, y + shift * (x[:, 0] > 0.93), times=x[:, 0]) for shift in (0, 3))
    ends = [trained("mlp", one, epochs=10, members=1).predict(one)[-10:].mean() for one in (before, after)]
    assert ends[1] > ends[0] + 0.3


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_divergence_names_the_learning_rate(optimiser):
    x = np.random.default_rng(0).normal(size=(200, 3))
    with pytest.raises(UsageError, match="diverged at learning_rate=50"):
        trained("mlp", dataset_of(x, x[:, 0]), learning_rate=50, optimiser=optimiser)


def test_a_late_run_stops_with_a_model_and_progress_shows_both_losses():
    class Watcher(Listener):
        def status(self, text):
            self.notes.append(text)

    dataset = dataset_of(x := np.random.default_rng(0).normal(size=(200, 3)), x[:, 0])
    run = Run(listener=Watcher(), deadline=time.monotonic())
    assert np.isfinite(trained("mlp", dataset, run, epochs=10**6, members=1).predict(dataset)).all()
    assert len(run.listener.notes) == 2
    assert run.listener.notes[0].startswith("epoch 1, loss") and "held out" in run.listener.notes[0]


def test_a_divided_batch_gives_the_same_bytes_on_any_threads(monkeypatch):
    dataset = dataset_of(x := np.random.default_rng(0).normal(size=(300, 3)), x[:, 0])
    settings = {"epochs": 3, "members": 1, "batch_size": 150, "dropout": 0}
    whole = trained("mlp", dataset, **settings)
    monkeypatch.setattr(training, "SHARD_COST", 1)
    one, three = (trained("mlp", dataset, Run(threads=threads), **settings) for threads in (1, 3))
    assert to_plain(one) == to_plain(three) != to_plain(whole)
    np.testing.assert_allclose(one.predict(dataset), whole.predict(dataset), atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_mlp_beats_scikit_learns_on_friedmans_function():
    random = np.random.default_rng(0)
    x = random.random((900, 8))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    x, y = (x - 0.5) * 3.5, (y + random.normal(size=900) - 14) / 5
    ours = trained("mlp", dataset_of(x[:600], y[:600]), members=1).predict(dataset_of(x[600:], y[600:]))[:, 0]
    theirs = MLPRegressor(random_state=0).fit(x[:600], y[:600]).predict(x[600:])
    assert np.square(ours - y[600:]).mean() < np.square(theirs - y[600:]).mean()


def test_an_rbf_network_interpolates_a_smooth_function():
    x = np.random.default_rng(0).uniform(-2, 2, (600, 2))
    dataset = dataset_of(x, np.sin(2 * x[:, 0]) * np.cos(x[:, 1]))
    train, test = dataset.take(slice(400)), dataset.take(slice(400, None))
    assert np.sqrt(np.square(trained("rbf-network", train).predict(test)[:, 0] - test.y).mean()) < 0.01


@pytest.mark.parametrize("classes", [0, 2])
def test_an_rbf_network_on_a_sample_predicts_as_well_as_one_on_all_rows(classes, monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 2))
    y = x[:, 0] + np.sin(x[:, 1]) + random.logistic(size=len(x)) / 2
    dataset = dataset_of(x, y > 4 if classes else np.exp(y / 2), classes)  # A rare class, or a skewed target.
    whole = trained("rbf-network", dataset, centres=10).predict(dataset)[:, -1]
    monkeypatch.setattr(rbf, "MAX_OUTPUT_ROWS", 4000)
    sampled = trained("rbf-network", dataset, centres=10).predict(dataset)[:, -1]
    assert not np.array_equal(sampled, whole)
    assert np.std(sampled - dataset.y) == pytest.approx(np.std(whole - dataset.y), rel=0.02)
    assert sampled.mean() == pytest.approx(dataset.y.mean(), abs=3 * dataset.y.std() / 4000**0.5)


def test_a_cnn_finds_a_motif_anywhere_in_a_signal():
    random = np.random.default_rng(0)
    x, y = random.normal(0, 0.4, (700, 32)), np.arange(700) % 2
    for row, start, label in zip(x, random.integers(29, size=700), y, strict=True):
        row[start : start + 3] += [2, -2, 2] if label else [2, 2, -2]
    dataset = dataset_of(x, y, 2)
    assert (
        accuracy(trained("cnn", dataset.take(slice(500)), shape="32", epochs=12), dataset.take(slice(500, None))) > 0.95
    )


def test_an_rnn_with_its_defaults_remembers_an_early_step():
    x = np.random.default_rng(0).normal(size=(6000, 30))
    y = x[:, 8] + x[:, 20] * x[:, 21] + x[:, -1] > 0
    train, test = dataset_of(x[:4000], y[:4000], classes=2), dataset_of(x[4000:], y[4000:], classes=2)
    assert accuracy(trained("rnn", train), test) > 0.82  # The last step alone gives 0.74.


def test_an_lstm_learns_a_long_lag_that_an_rnn_cannot():
    x = np.random.default_rng(0).normal(size=(700, 60))
    x[:, 0] = 2 * np.sign(x[:, 0])
    dataset = dataset_of(x, x[:, 0] > 0, 2)
    train, test = dataset.take(slice(500)), dataset.take(slice(500, None))
    settings = {"shape": "60", "units": 12, "epochs": 20, "batch_size": 64, "early_stopping": False}
    assert accuracy(trained("lstm", train, **settings), test) > 0.95
    assert accuracy(trained("rnn", train, **settings), test) < 0.65


def test_a_linear_autoencoder_finds_the_principal_components():
    random = np.random.default_rng(0)
    x = (random.normal(size=(400, 5)) * [5, 3, 1, 0.7, 0.3]) @ np.linalg.qr(random.normal(size=(5, 5)))[0]
    settings = {"codes": 2, "layers": 0, "scale": False, "learning_rate": 0.05, "epochs": 80, "early_stopping": False}
    fitted = trained("autoencoder", unlabelled(x), **settings)
    outputs, (scores, sizes, _) = fitted.predict(unlabelled(x)), np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    assert outputs[:, 2].sum() == pytest.approx(np.square(sizes[2:]).sum(), rel=0.005)
    codes = np.linalg.qr(outputs[:, 3:] - outputs[:, 3:].mean(axis=0))[0]
    assert np.linalg.svd(codes.T @ scores[:, :2])[1].min() > 0.999


def test_an_autoencoder_flags_a_row_off_a_curve():
    along = np.random.default_rng(0).uniform(-1, 1, 400)
    x = np.column_stack([along, along**2, np.sin(3 * along)]) + np.random.default_rng(1).normal(0, 0.02, (400, 3))
    fitted = trained("autoencoder", unlabelled(x), epochs=40)
    assert fitted.predict(unlabelled(x))[:, 1].mean() < 0.02
    assert fitted.predict(unlabelled(np.array([[0, 0.8, 0], [0, 0, 0]])))[:, 1].tolist() == [1, 0]


def test_an_autoencoder_does_not_learn_a_wild_value_in_its_training_rows():
    x = np.random.default_rng(0).normal(size=(300, 4))
    x[7, 0] = 500
    assert trained("autoencoder", unlabelled(x), epochs=20).predict(unlabelled(x))[:, 1].nonzero()[0].tolist() == [7]


def exact_log_likelihood(couplings, visible):
    """By listing every state of every layer."""

    def states(units):
        return np.array([[*bits, 1] for bits in itertools.product((0, 1), repeat=units - 1)])

    logs = 0
    for coupling in reversed(couplings):
        logs = logsumexp(states(coupling.shape[1]) @ coupling.T @ states(len(coupling)).T + logs, axis=1)
    return (logs - logsumexp(logs))[(visible @ 2 ** np.arange(visible.shape[1])[::-1]).astype(int)].mean()


def test_training_raises_the_exact_likelihood_of_tiny_machines():
    random = np.random.default_rng(0)
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1, 0, 0, 0, 0, 1]])
    x = (patterns[random.integers(3, size=300)] ^ (random.random((300, 6)) < 0.05)).astype(np.float32)
    brief, long = TrainingPlan(1, 300, 1e-4), TrainingPlan(60, 50, 0.1)
    before, after = (pretrain_stack(x, [RbmShape(4)], plan, Run()).couplings for plan in (brief, long))
    assert exact_log_likelihood(after, x) > exact_log_likelihood(before, x) + 1
    start = pretrain_stack(x, [RbmShape(4, up=2), RbmShape(3, down=2)], brief, Run())
    joint = train_jointly(start, x, TrainingPlan(100, 50, 0.05), Run())
    assert exact_log_likelihood(joint.couplings, x) > exact_log_likelihood(start.couplings, x) + 0.7


@pytest.mark.parametrize(("rule", "count"), [("hebb", 6), ("projection", 30)])
def test_hopfield_recalls_from_noise_and_missing_values_below_capacity(rule, count):
    random = np.random.default_rng(0)
    patterns = random.integers(2, size=(count, 120)) * 1.0
    fitted = trained("hopfield", unlabelled(patterns), rule=rule)
    flips = random.permuted(np.tile(np.arange(120) < 12, (count, 1)), axis=1)
    for damaged in (abs(patterns - flips), np.where(np.arange(120) < 50, np.nan, patterns)):
        np.testing.assert_array_equal(fitted.predict(unlabelled(damaged)), np.c_[1 : count + 1, patterns])


def test_hopfield_warns_past_its_capacity():
    run = Run()
    trained("hopfield", unlabelled(np.random.default_rng(0).integers(2, size=(30, 60)) * 1.0), run, rule="hebb")
    assert "too many" in run.listener.warnings[0]


@pytest.mark.parametrize("classes", [2, 3])
def test_label_smoothing_caps_the_confidence(classes):
    y = np.arange(300) % classes
    dataset = dataset_of(y[:, None] * 1.0, y, classes)
    learner = MultilayerPerceptron(label_smoothing=0.3, members=1, early_stopping=False, dropout=0, epochs=30)
    assert fit(learner, dataset, Run()).predict(dataset).max(axis=1) == pytest.approx(0.7 + 0.3 / classes, abs=0.01)
