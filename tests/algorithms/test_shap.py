"""Effects against Shapley values worked out over every set of columns."""

import itertools
import math

import numpy as np
import pytest
from msgspec.structs import replace

from mltool.algorithms.baseline.baseline import Baseline
from mltool.algorithms.fitting import Fitted, fit
from mltool.algorithms.registry import load
from mltool.algorithms.shap.blended import blend_explainer
from mltool.algorithms.shap.sampled import explainer_of
from mltool.algorithms.trees import tree_shap as tree_effects
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset, Dates, concatenated_datasets
from mltool.interfaces.explainer import Background
from mltool.interfaces.learner import FittedModel, Learner
from mltool.kernels.nodes import MISSING_BOTH, MISSING_LEFT
from mltool.runtime.run import Run
from tests.helpers import dataset_of, mixed_dataset
from tests.kernels.twins import exports_of, spy_on


def shapley(worth, players):
    values = np.zeros(players)
    for size in range(players + 1):
        for known in itertools.combinations(range(players), size):
            value = worth(set(known))
            for player in range(players):
                inside = player in known
                values[player] += (2 * inside - 1) * value / (players * math.comb(players - 1, size - inside))
    return values


def expected_scores(trees, features, row, known, outputs):
    def below(node):
        left, feature = trees.lefts[node], features[trees.features[node]]
        if not left:
            return trees.values[node]
        value = feature.values[row]
        if feature.source not in known or (np.isnan(value) and trees.missing_sides[node] == MISSING_BOTH):
            return np.average([below(left), below(left + 1)], axis=0, weights=trees.weights[left : left + 2])
        if np.isnan(value):
            return below(left + (trees.missing_sides[node] != MISSING_LEFT))
        if trees.set_indices[node] >= 0:
            return below(
                left + 1 - np.unpackbits(trees.category_sets[trees.set_indices[node]], bitorder="little")[int(value)]
            )
        return below(left + (value > trees.thresholds[node]))

    scores = np.zeros(outputs)
    for root, output in zip(trees.roots, trees.outputs, strict=True):
        scores[output : output + trees.values.shape[1]] += below(root)
    return scores


def dated(classes, rows=400, seed=0):
    """A date makes several features of one column."""
    dataset = mixed_dataset(classes, rows, seed)
    dataset.columns.append(Dates("day", np.random.default_rng(seed).integers(19_000, 19_900, rows) * 1.0))
    return dataset


def awkward(classes):
    """With gaps where training had none, too."""
    fresh = dated(classes, rows=4, seed=3)
    fresh.columns[0].values[0] = fresh.columns[1].values[1] = np.nan
    fresh.columns[3].codes[2] = -1
    return fresh


def trained(name, dataset, **settings):
    return fit(load(name, Learner)(**settings), dataset, Run())


def setting_of(dataset):
    return Background(lambda count: dataset.take(slice(count)), Run())


FEW_TREES = {"boosting": {"trees": 3, "leaves": 14, "early_stopping": False}, "forest": {"trees": 2, "leaves": 40}}


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("name", FEW_TREES)
def test_trees_have_exact_shapley_values(name, classes):
    dataset, fresh = dated(classes), awkward(classes)
    fitted = trained(name, dataset, **FEW_TREES[name])
    trees, start, features = fitted.model.trees, fitted.model.start, fitted.encoder.encode(fresh)
    assert (trees.set_indices >= 0).any()
    explainer, directions = (
        explainer_of(fitted, setting_of(dataset)),
        np.random.default_rng(0).normal(size=(len(start), 4)),
    )
    effects = explainer.shap_values(fresh, directions)
    for row, direction in enumerate(directions.T):
        truth = shapley(lambda known: expected_scores(trees, features, row, known, len(start)) @ direction, 5)  # noqa: B023
        np.testing.assert_allclose(effects[:, row], truth, atol=1e-12)
    gains = trees.scores(features, start) - explainer.base[:, None]
    np.testing.assert_allclose(effects.sum(axis=0), (gains * directions).sum(axis=0), atol=1e-12)


def test_a_hurried_member_is_additive_and_near_exact(monkeypatch):
    dataset, fresh, ones = dated(0), dated(0, rows=50, seed=1), np.ones((1, 50))
    fitted = trained("forest", dataset, trees=10)
    exact = explainer_of(fitted, setting_of(dataset)).shap_values(fresh, ones)
    monkeypatch.setattr(tree_effects, "MAX_EXACT_SPLITS", 150)
    hurried = explainer_of(fitted, replace(setting_of(dataset), share=1.0)).shap_values(fresh, ones)
    np.testing.assert_allclose(hurried.sum(axis=0), exact.sum(axis=0), atol=1e-12)
    assert 0 < np.abs(hurried - exact).mean() < 0.2 * np.abs(exact).mean()


def test_the_kernel_is_compiled_faithfully(monkeypatch):
    dataset, called = dated(3), spy_on(monkeypatch, "shapley")
    monkeypatch.setattr(tree_effects, "MAX_EXACT_SPLITS", 20)
    for name, settings in FEW_TREES.items():
        explainer = explainer_of(trained(name, dataset, **settings), replace(setting_of(dataset), share=1.0))
        explainer.shap_values(awkward(3), np.arange(12.0).reshape(3, 4))
    assert called == exports_of("shapley")


def interventional(predict, typical, fresh, row):
    pool, count = concatenated_datasets([typical, fresh]), len(typical)

    def worth(known):
        rows = np.arange(count), np.full(count, count + row)
        return predict(Dataset([one.take(rows[at in known]) for at, one in enumerate(pool.columns)], typical.y)).mean()

    return shapley(worth, len(pool.columns))


def test_linear_effects_are_shapley_values():
    dataset, fresh = dated(0), awkward(0)
    fitted = trained("linear", dataset)
    effects = explainer_of(fitted, setting_of(dataset)).shap_values(fresh, np.ones((1, 4)))
    for row in range(4):
        np.testing.assert_allclose(effects[:, row], interventional(fitted.predict, dataset, fresh, row), atol=1e-10)


class Pairs(FittedModel, frozen=True):
    def predict(self, x):
        a, b, c, _ = (column.values for column in x.columns)
        return (a * b + np.sin(b * c) + c)[:, None]


def test_sampling_is_exact_for_pairs_of_columns():
    dataset = dataset_of(np.random.default_rng(0).normal(size=(35, 4)), np.zeros(35))
    typical, fresh, fitted = (
        dataset.take(slice(32)),
        dataset.take(slice(32, 35)),
        Fitted(Baseline(), PassthroughEncoder(), Pairs()),
    )
    effects = explainer_of(fitted, setting_of(dataset)).shap_values(fresh, np.ones((1, 3)))
    for row in range(3):
        np.testing.assert_allclose(effects[:, row], interventional(fitted.predict, typical, fresh, row), atol=1e-12)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_blend_adds_up_to_its_prediction(classes):
    dataset, fresh, shares = dated(classes), awkward(classes), np.array([0.5, 0.3, 0.2])
    dataset = dataset if classes else replace(dataset, y=np.abs(dataset.y))
    members = [
        trained("boosting", dataset, **FEW_TREES["boosting"], loss=None if classes else "poisson"),
        trained("forest", dataset, **FEW_TREES["forest"]),
        trained("logistic" if classes else "linear", dataset),
    ]
    explainer, last = blend_explainer(members, shares, setting_of(dataset)), np.eye(classes or 1)[:, [-1] * 4]
    said = sum(share * member.predict(fresh)[:, -1] for member, share in zip(members, shares, strict=True))
    np.testing.assert_allclose(explainer.base[-1] + explainer.shap_values(fresh, last).sum(axis=0), said, atol=2e-3)
