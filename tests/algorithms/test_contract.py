"""What every supervised learner in the registry must do."""

import copy
import json

import numpy as np
import pytest
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.fitting import Fitted, fit
from mltool.algorithms.registry import REGISTRY, load
from mltool.algorithms.settings import describe
from mltool.algorithms.shap.sampled import explainer_of
from mltool.core.errors import UsageError
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.dataset import Categories, Dataset, Numbers, Task
from mltool.interfaces.explainer import Background
from mltool.modelfile.codec import from_plain, to_plain
from mltool.options.reading import ReadOptions
from mltool.preparation.columns import ColumnOptions
from mltool.preparation.supervised import LearningOptions, prepare
from mltool.runtime.run import Run
from mltool.tables.table import Table
from tests.helpers import dataset_of, mixed_dataset, write_rows

CLASSES = {Task.REGRESSION: [0], Task.CLASSIFICATION: [2, 3]}
CASES = [
    (name, classes)
    for name in REGISTRY
    for task in sorted(load(name, Algorithm).tasks)
    for classes in CLASSES.get(task, [])
    if (name, classes) != ("glm", 3)  # It refuses more than two.
]
QUICK = {  # Where the defaults would take seconds.
    "bagging": {"bags": 6},
    **{
        name: {"members": ["boosting:trees=30:learning_rate=0.2", "forest:trees=10"]}
        for name in ("stacking", "weighted-average")
    },
    **{name: {"trees": 12} for name in ("forest", "extra-trees", "adaboost")},
    "mlp": {"epochs": 4, "members": 1, "units": 24},
    "rbf-network": {"centres": 16},
    **{name: {"epochs": 4, "units": 16, "learning_rate": 0.03} for name in ("cnn", "rnn", "lstm")},
    **{name: {"epochs": 4, "units": 16, "features": 8, "learning_rate": 0.05} for name in ("dbn", "dbm")},
}
# A few steps cannot follow a slanting boundary.
COARSE = {"tree": 0.8, "c50": 0.75, "conditional-tree": 0.7, "stump": 0.85}
every_learner = pytest.mark.parametrize(("name", "classes"), CASES)


def train(name, dataset, **run):
    return fit(load(name, Algorithm)(**QUICK.get(name, {})), dataset, Run(**run))


def loss(dataset, predictions):
    if dataset.classes:
        return -np.log(predictions[np.arange(len(dataset)), dataset.y.astype(int)]).mean()
    return ((predictions[:, 0] - dataset.y) ** 2).mean()


def assert_sound(dataset, predictions):
    assert predictions.shape == (len(dataset), max(1, dataset.classes))
    assert np.isfinite(predictions).all()
    if dataset.classes:
        assert predictions.min() >= 0
        np.testing.assert_allclose(predictions.sum(axis=1), 1)


def assert_effects_add_up(fitted, typical, rows):
    explainer = explainer_of(fitted, Background(lambda count: typical.take(slice(count)), Run()))
    directions = np.eye(len(explainer.base))[:, :, None] * np.ones(len(rows))
    scores = explainer.base[:, None] + [explainer.shap_values(rows, one).sum(axis=0) for one in directions]
    if not explainer.subject:  # An ordinal score is no class's own.
        slack = 0.02 if explainer.method == "blended" else 1e-5
        np.testing.assert_allclose(losses.predictions(explainer.link, scores), fitted.predict(rows), atol=slack)


@every_learner
def test_the_model_is_good_repeatable_and_saved_exactly(name, classes):
    dataset, fresh = mixed_dataset(classes), mixed_dataset(classes, seed=1)
    before = copy.deepcopy(dataset)
    fitted = train(name, dataset)
    predictions = fitted.predict(fresh)
    assert_sound(fresh, predictions)
    if name != "baseline":
        most = COARSE.get(name, 0.6) if classes or name == "stump" else 0.6
        assert loss(fresh, predictions) < most * loss(fresh, train("baseline", dataset).predict(fresh))

    saved = json.dumps(to_plain(fitted), allow_nan=False)
    np.testing.assert_array_equal(from_plain(json.loads(saved), Fitted).predict(fresh), predictions)
    assert json.dumps(to_plain(train(name, dataset, threads=3))) == saved

    for row in (0, 17):
        np.testing.assert_allclose(fitted.predict(fresh.take(np.array([row])))[0], predictions[row], rtol=1e-9)
    assert len(fitted.predict(fresh.take(slice(0)))) == 0
    assert_effects_add_up(fitted, dataset, fresh.take(slice(2)))
    np.testing.assert_equal(to_plain(dataset), to_plain(before))


@every_learner
@pytest.mark.parametrize("rows", [3, 12, 60])
def test_degenerate_tables(name, classes, rows):
    y = np.arange(rows) % 2.0  # With three classes, one never occurs.
    columns = [
        Numbers("constant", np.full(rows, 1.7e9)),
        Numbers("empty", np.full(rows, np.nan)),
        Numbers("huge", np.arange(rows) * 1e90),
        Numbers("tiny", np.arange(rows) * 1e-200),
        Categories("unique", np.arange(rows, dtype=np.int32), list(map(str, range(rows)))),
        Categories("blank", np.full(rows, -1, np.int32), []),
    ]
    for chosen in (columns, columns[:1], columns[-1:]):
        dataset = Dataset(chosen, y, classes)
        assert_sound(dataset, train(name, dataset).predict(dataset))


@every_learner
def test_weights_count(name, classes):
    x, y = np.arange(200.0)[:, None] // 2 % 5, np.arange(200) % 2
    dataset = dataset_of(x, y, classes, weights=np.where(y == 1, 1.8, 0.2))
    if not load(name, Algorithm).weighs_rows:
        with pytest.raises(UsageError, match=f"{name} cannot weigh rows"):
            train(name, dataset)
        return
    expected = 0.97 if (name, classes) == ("svm", 0) else 0.9  # Absolute errors lead to the median, less the tube.
    expected = 1 if name == "quantile-boosting" else expected
    # The perceptron never pushes an absent class further down than the others, so that class keeps some chance.
    slack = 0.15 if (name, classes) == ("perceptron", 3) else 0.03
    assert train(name, dataset).predict(dataset)[:, min(classes, 1)].mean() == pytest.approx(expected, abs=slack)


@every_learner
def test_a_row_of_weight_zero_is_absent(name, classes, tmp_path):
    random = np.random.default_rng(0)
    rows = [[x, "ab"[row % 2], row % (classes or 40), 1 + row % 3] for row, x in enumerate(random.normal(size=40))]
    weightless = [[-9999, "c", row % 2, 0] for row in range(30)]
    options = LearningOptions(target=["y"], weight="w", columns=ColumnOptions(features=["x", "kind"]))

    def predictions(table):
        path = write_rows(str(tmp_path / "table.csv"), [["x", "kind", "y", "w"], *table])
        dataset = prepare(Table.open(path, ReadOptions(), Run()), options, Run()).dataset
        return train(name, dataset).predict(dataset)

    if load(name, Algorithm).weighs_rows:  # The others refuse weights.
        np.testing.assert_array_equal(predictions([*weightless[:9], *rows, *weightless[9:]]), predictions(rows))


@every_learner
def test_a_large_offset_changes_nothing(name, classes):
    dataset = mixed_dataset(classes, rows=150)
    dataset.columns[0] = Numbers("x0", np.rint(dataset.columns[0].values * 16))
    shifted = replace(dataset, columns=[Numbers("x0", dataset.columns[0].values + 1.7e9), *dataset.columns[1:]])
    slack = 5e-3 if name == "svm" else 1e-4  # SMO stops anywhere within 0.001 of each margin.
    np.testing.assert_allclose(train(name, shifted).predict(shifted), train(name, dataset).predict(dataset), atol=slack)


@pytest.mark.parametrize("name", REGISTRY)
def test_it_explains_itself(name):
    algorithm = load(name, Algorithm)
    assert algorithm.__doc__
    assert all(setting.description for setting in describe(algorithm))
