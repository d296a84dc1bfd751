"""Forests and AdaBoost, against scikit-learn and their own definitions."""

import json

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mltool.algorithms.ensembles.adaboost import AdaBoost
from mltool.algorithms.ensembles.extra_trees import ExtraTrees
from mltool.algorithms.ensembles.forest import Forest
from mltool.algorithms.fitting import Fitted, fit
from mltool.interfaces.dataset import Categories
from mltool.modelfile.codec import from_plain, to_plain
from mltool.runtime.run import Goal, Run
from mltool.validation.held_out_loss import held_out_loss
from tests.algorithms.test_trees import numbers
from tests.helpers import dataset_of, mixed_dataset

TEXTBOOK = {"learning_rate": 1.0, "sharpness": 1.0, "early_stopping": False}


@pytest.mark.parametrize(
    ("learner", "peer", "classes"),
    [
        (Forest(trees=40), ensemble.RandomForestClassifier(40), 3),
        (Forest(trees=40, feature_fraction=1.0), ensemble.RandomForestRegressor(40), 0),
        (ExtraTrees(trees=40), ensemble.ExtraTreesClassifier(40), 3),
        (ExtraTrees(trees=40), ensemble.ExtraTreesRegressor(40), 0),
        (AdaBoost(trees=30, depth=4, **TEXTBOOK), ensemble.AdaBoostRegressor(DecisionTreeRegressor(max_depth=4)), 0),
    ],
)
def test_the_loss_is_that_of_scikit_learn(learner, peer, classes):
    (x, y), (fresh, truth) = numbers(classes, 500), numbers(classes, 2000, seed=1)
    wanted, ours, theirs = np.eye(3)[truth] if classes else truth, 0, 0
    for seed in range(3):  # One draw of AdaBoost's rows moves its loss by 5%.
        said = fit(learner, dataset_of(x, y, classes), Run(seed)).predict(dataset_of(fresh, truth, classes))
        peer.set_params(random_state=seed, n_estimators=learner.trees).fit(x, y)
        ours += np.square(said.squeeze() - wanted).mean()
        theirs += np.square((peer.predict_proba if classes else peer.predict)(fresh) - wanted).mean()
    assert 0.85 * theirs < ours < 1.1 * theirs  # The regression of extra-trees is about a tenth better here.


@pytest.mark.parametrize("classes", [2, 4])
def test_samme_votes_as_scikit_learn_does(classes):
    x, y = numbers(classes)
    x = np.rint(x * 4)  # Few enough values for a bin each.
    fitted = fit(AdaBoost(trees=12, depth=1, **TEXTBOOK), dataset_of(x, y, classes), Run())
    peer = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=12).fit(x, y)
    np.testing.assert_allclose(fitted.model.tree_weights, peer.estimator_weights_)
    np.testing.assert_array_equal(fitted.predict(dataset_of(x, y, classes)).argmax(axis=1), peer.predict(x))


def test_adaboost_stores_one_vote_for_a_node_however_many_the_classes():
    x = np.arange(400.0)[:, None]
    dataset = dataset_of(x, x[:, 0] // 10, 40)
    fitted = from_plain(to_plain(fit(AdaBoost(trees=3, depth=20, **TEXTBOOK), dataset, Run())), Fitted)
    assert fitted.model.trees.values.shape[1] == 1
    assert (fitted.predict(dataset).argmax(axis=1) == dataset.y).mean() > 0.9


def test_adaboosts_probabilities_are_chosen_to_be_usable():
    dataset, fresh = mixed_dataset(2, 200), mixed_dataset(2, 1000, seed=1)
    learners = AdaBoost(trees=40, learning_rate=1.0), AdaBoost(trees=40, **TEXTBOOK)
    chosen, textbook = (held_out_loss(fresh, fit(one, dataset, Run()).predict(fresh), Goal()) for one in learners)
    assert chosen < 0.85 * textbook


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("kind", [Forest, ExtraTrees])
def test_a_lone_tree_predicts_its_unseen_rows_alike_once_unpacked(kind, classes):
    dataset = mixed_dataset(classes, 600, seed=3)
    codes = np.random.default_rng(0).integers(-1, 255, 600).astype(np.int32)
    dataset.columns.append(Categories("many", codes, list(map(str, range(255)))))
    fitted, unseen = kind(trees=1, subsample=0.5).fit_out_of_bag(dataset, Run())
    assert len(unseen.rows) == pytest.approx(600 * (np.exp(-0.5) if kind is Forest else 0.5), rel=0.05)
    np.testing.assert_allclose(fitted.predict(dataset.take(unseen.rows)), unseen.predictions, atol=1e-5)


def test_the_out_of_bag_score_is_honest_or_absent():
    dataset, fresh = mixed_dataset(0, 1000), mixed_dataset(0, 2000, seed=1)
    fitted = fit(Forest(trees=40), dataset, Run())
    assert fitted.model.out_of_bag["rmse"] == pytest.approx(
        held_out_loss(fresh, fitted.predict(fresh), Goal("rmse")), 0.1
    )
    assert not fit(ExtraTrees(trees=2), dataset, Run()).model.out_of_bag
    assert not fit(Forest(trees=2), replace(dataset, groups=np.arange(1000) // 2), Run()).model.out_of_bag


def test_the_limits_bound_a_forest_and_its_file():
    dataset = mixed_dataset(26, 3000)
    fitted = fit(Forest(trees=20, leaves=200, min_leaf=3), dataset, Run())
    assert fitted.model.packed.shapes.sizes.max() in range(180, 200)
    assert fitted.model.trees.weights.min() >= 3
    assert fitted.predict(dataset).min() > 0
    assert len(json.dumps(to_plain(fitted))) < 20 * 200 * 45


@pytest.mark.parametrize(
    ("field", "value"), [("nodes", -1), ("nodes", 1), ("nodes", 10**6), ("cuts", 10**6), ("sizes", 0)]
)
def test_a_damaged_forest_reaches_no_kernel(field, value):
    dataset = mixed_dataset(2, 50)
    plain = to_plain(fit(Forest(trees=2), dataset, Run()))
    plain["parameters"]["packed"]["shapes"][field][0] = value
    with pytest.raises((ValueError, IndexError)):
        from_plain(plain, Fitted).predict(dataset)
