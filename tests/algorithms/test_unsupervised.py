"""Each learner that takes no target, against an independent answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster, metrics, mixture

from mltool.algorithms.fitting import fit
from mltool.algorithms.projection import axes
from mltool.algorithms.registry import load
from mltool.encoders.distances import Distances
from mltool.encoders.points import PointEncoder
from mltool.interfaces.dataset import Categories
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.runtime.run import Run
from tests.helpers import dataset_of
from tests.kernels.twins import exports_of, spy_on


def table(x):
    return dataset_of(x, np.full(len(x), np.nan))


def learn(name, x, run=None, **settings):
    fitted = fit(load(name, UnsupervisedLearner)(**settings), table(x), run or Run())
    return fitted, fitted.predict(table(x))


def blobs(rows=600, count=4, width=3, spread=6, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(count, size=rows)
    return random.normal(size=(count, width))[labels] * spread + random.normal(size=(rows, width)), labels


def standard(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def row_metrics(fitted, x):
    points = fitted.encoder.encode(table(x))[:]
    return fitted.model.row_metrics(points, fitted.model.predict(points))


def stress(x, places):
    return ((pdist(places) - pdist(x)) ** 2 / pdist(x)).sum() / pdist(x).sum()


@given(st.integers(0, 40), st.integers(1, 40), st.integers(1, 6))
def test_distances_match_scipy(rows, others, width):
    points, fixed = np.split(np.random.default_rng(rows).normal(size=(rows + others, width)), [rows])
    np.testing.assert_allclose(Distances(fixed).squared(points), cdist(points, fixed, "sqeuclidean"), atol=1e-12)
    np.testing.assert_array_equal(Distances(fixed).nearest(points), cdist(points, fixed).argmin(axis=1))


def test_a_missing_value_or_an_unseen_category_lies_at_the_mean():
    dataset = table(np.array([[1.0], [3], [np.nan], [2]]))
    dataset.columns.append(Categories("c", np.array([0, 1, -1, 0], np.int32), ["a", "b"]))
    points = PointEncoder.fit(dataset).encode(dataset)[:]
    assert not points[2].any() and ((points[0, 1:] - points[1, 1:]) ** 2).sum() == pytest.approx(2)


@pytest.mark.parametrize(("rows", "count", "spread"), [(600, 4, 6), (600, 9, 1), (70_000, 6, 1)])
def test_kmeans_reaches_scikit_learns_inertia(rows, count, spread):
    x, _ = blobs(rows, count, 5, spread)
    fitted, outputs = learn("kmeans", x, clusters=count)
    reference = cluster.KMeans(count, n_init=3, random_state=0).fit(standard(x))
    assert row_metrics(fitted, x)["inertia"].sum() <= 1.005 * reference.inertia_
    means = [standard(x)[outputs[:, 0] == number + 1].mean(axis=0) for number in range(count)]
    np.testing.assert_allclose(fitted.model.centres, means, atol=0.01)


def test_kmeans_finds_a_few_far_rows_in_a_large_table():
    x, _ = blobs(60_000, 2)
    x[:3] += 3000
    _, outputs = learn("kmeans", x, clusters=3, scale=False)
    assert np.flatnonzero(outputs[:, 0] == 3).tolist() == [0, 1, 2]


@given(st.lists(st.integers(0, 6), min_size=2, max_size=30), st.integers(1, 7))
def test_kmeans_leaves_no_cluster_empty(values, count):
    count = min(count, len(set(values)))
    _, outputs = learn("kmeans", np.array(values, float)[:, None], clusters=count, starts=1)
    assert set(outputs[:, 0]) == set(range(1, count + 1))


@pytest.mark.parametrize("name", ["kmeans", "hierarchical", "gaussian-mixture"])
def test_the_number_of_clusters_is_found_and_the_largest_comes_first(name):
    x, labels = blobs(count=4, width=6)
    _, outputs = learn(name, x)
    assert metrics.adjusted_rand_score(labels, outputs[:, 0]) == 1
    assert (np.diff(np.bincount(outputs[:, 0].astype(int))[1:]) <= 0).all()


@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single", "weighted"])
def test_hierarchical_cuts_as_scipy_does(linkage):
    x, _ = blobs(200, spread=1)
    _, outputs = learn("hierarchical", x, clusters=5, linkage=linkage)
    expected = hierarchy.fcluster(hierarchy.linkage(standard(x), linkage), 5, "maxclust")
    assert metrics.adjusted_rand_score(expected, outputs[:, 0]) == 1


def test_hierarchical_gives_new_rows_to_their_ring_and_says_when_it_samples():
    random, run = np.random.default_rng(0), Run()
    angles, radii = random.uniform(0, 2 * np.pi, 2000), random.choice([1, 3], 2000)
    x = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
    _, outputs = learn("hierarchical", x, run, clusters=2, linkage="single", max_rows=400)
    assert metrics.adjusted_rand_score(radii, outputs[:, 0]) == 1
    assert "400 random rows" in run.listener.notes[0]


@pytest.mark.parametrize(("covariance", "rows"), [("full", 900), ("diagonal", 900), ("full", 25_000)])
def test_the_mixture_matches_scikit_learn(covariance, rows):
    x = blobs(rows, 3, spread=2.5, seed=3)[0] @ np.array([[1, 0.5, 0], [0, 1, 0], [0.3, 0, 1]])
    fitted, outputs = learn("gaussian-mixture", x, clusters=3, covariance=covariance)
    reference = mixture.GaussianMixture(3, covariance_type=covariance[:4], tol=1e-6, random_state=0).fit(standard(x))
    assert row_metrics(fitted, x)["log_likelihood"].mean() == pytest.approx(reference.score(standard(x)), abs=2e-3)
    order = cdist(fitted.model.centres, reference.means_).argmin(axis=1)
    assert np.abs(outputs[:, 1:] - reference.predict_proba(standard(x))[:, order]).mean() < 0.02


def test_the_mixtures_bic_matches_scikit_learn_and_ignores_rounding():
    x = blobs(500, 2)[0]
    expected = mixture.GaussianMixture(2, random_state=0).fit(standard(x)).bic(standard(x))
    assert learn("gaussian-mixture", x)[0].model.tried[1] == {"clusters": 2, "bic": pytest.approx(expected, abs=0.1)}
    counts = np.random.default_rng(0).normal(5, 1.5, (500, 2)).round()
    assert len(learn("gaussian-mixture", counts)[0].model.centres) == 1


def test_a_map_of_a_sheet_is_close_and_keeps_its_order():
    sheet = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    x = np.column_stack([sheet, 0.5 * sheet[:, 0] ** 2])
    fitted, outputs = learn("som", x, width=8, height=6, scale=False)
    distances, found = cdist(x - x.mean(axis=0), fitted.model.centres), row_metrics(fitted, x)
    best, second = (np.array(np.divmod(units, 8)) for units in distances.argsort(axis=1).T[:2])
    np.testing.assert_array_equal(outputs[:, 1:], best.T + 1)
    np.testing.assert_allclose(found["quantisation_error"], distances.min(axis=1))
    np.testing.assert_array_equal(found["topographic_error"], np.abs(best - second).max(axis=0) > 1)
    unordered = cluster.KMeans(48, random_state=0).fit(x).transform(x).min(axis=1).mean()
    assert found["quantisation_error"].mean() < 1.25 * unordered and found["topographic_error"].mean() < 0.02


def assert_matches_svd(x, kept=None, **settings):
    fitted, scores = learn("pca", x, components=kept, **settings)
    centred = standard(x) if settings.get("scale", True) else x - x.mean(axis=0)
    _, singular, loadings = np.linalg.svd(centred, full_matrices=False)
    count = kept or min(len(x) - 1, x.shape[1])
    loadings = np.array([axis * np.sign(axis[np.abs(axis).round(9).argmax()]) for axis in loadings[:count]])
    np.testing.assert_allclose(fitted.model.variances[:count], singular[:count] ** 2 / (len(x) - 1), rtol=1e-6)
    np.testing.assert_allclose(fitted.model.axes, loadings, atol=1e-6)
    np.testing.assert_allclose(scores / singular[:count], centred @ loadings.T / singular[:count], atol=1e-6)


@given(st.integers(3, 30), st.integers(1, 30), st.booleans())
def test_pca_matches_numpys_svd(rows, width, scale):
    assert_matches_svd(np.random.default_rng(rows * width).normal(size=(rows, width)), scale=scale)


def test_pca_keeps_small_components_beside_huge_ones():
    assert_matches_svd(blobs(300, width=40)[0] * np.geomspace(1e-3, 1e5, 40), scale=False)


def test_pca_finds_a_few_components_of_a_large_table_alone(monkeypatch):
    monkeypatch.setattr(axes, "LARGE_SIDE", 10)
    assert_matches_svd(blobs(100, width=70)[0], kept=3)


def test_pca_is_unmoved_by_offsets_and_the_order_of_rows():
    x = blobs(300, width=2)[0].round(2)
    scores = learn("pca", x)[1]
    for seed in range(10):  # Two standardised columns always tie for the largest loading.
        order = np.random.default_rng(seed).permutation(300)
        np.testing.assert_allclose(learn("pca", x[order] + [1.7e9, 0])[1], scores[order], atol=1e-6)


def test_whitening_leaves_a_component_with_no_variance_at_zero():
    x = blobs(width=2)[0]
    scores = learn("pca", np.column_stack([x, x.sum(axis=1)]), whiten=True)[1]
    np.testing.assert_allclose(np.cov(scores.T), np.diag([1, 1, 0]), atol=1e-9)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_sammon_has_less_stress_than_pca_on_old_rows_and_new(dimensions):
    old, new = np.split(blobs(300, 6, 8, 2)[0], [200])
    sammon, places = learn("sammon", old, dimensions=dimensions, scale=False)
    pca, scores = learn("pca", old, components=dimensions, scale=False)
    assert stress(old, places) < 0.8 * stress(old, scores)
    assert stress(new, sammon.predict(table(new))) < 0.85 * stress(new, pca.predict(table(new)))


def test_kernels_agree_with_their_source(monkeypatch):
    for name in ("kmeans", "isolation-forest", "sammon"):
        load(name, UnsupervisedLearner)
    called, x = spy_on(monkeypatch, "centres", "isolating", "placing"), blobs(25)[0]
    x[::4, 1] = np.nan
    learn("kmeans", x, clusters=3, starts=2)
    learn("hierarchical", x)
    learn("isolation-forest", x, trees=5)
    learn("sammon", x, iterations=3)[0].predict(table(x[:3] + 1))
    assert called == exports_of("centres", "isolating", "placing")
