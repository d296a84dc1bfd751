from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from mltool.algorithms.fitting import fit, select_hyperparameters
from mltool.algorithms.instances.knn import NearestNeighbours
from mltool.algorithms.instances.lvq import VectorQuantisation
from mltool.algorithms.instances.lwl import BANDWIDTH_FACTOR, LocallyWeighted
from mltool.core.arrays import starts_of
from mltool.encoders.compact import CompactPoints
from mltool.encoders.neighbours import NeighbourIndex, leaf_order
from mltool.encoders.points import PointEncoder
from mltool.interfaces.dataset import Categories, Dataset, Numbers, Words
from mltool.modelfile.file import ModelFile
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime.run import Run
from mltool.validation.folds import Fold
from tests.helpers import dataset_of, write

RANDOM = np.random.default_rng(0)
CLOUDS = {
    "flat": RANDOM.normal(size=(5000, 2)),
    "wide": RANDOM.normal(size=(2500, 30)),
    "ties": RANDOM.integers(3, size=(3000, 3)) * 1.0,
    "closer than single precision": RANDOM.choice([-1e4, 1e4], (2500, 1)) + RANDOM.normal(0, 1e-5, (2500, 3)),
    "too large for single precision": RANDOM.normal(size=(1500, 2)) * 10.0 ** RANDOM.integers(0, 60, (1500, 1)),
    "too small for single precision": RANDOM.normal(size=(1500, 2)) * 1e-30,
}


@pytest.mark.parametrize("name", CLOUDS)
def test_the_search_is_exact(name):
    queries, points = CLOUDS[name][:40], CLOUDS[name][40:]
    points = points[leaf_order(CompactPoints(points, []))]
    distances = np.linalg.norm(queries[:, None] - points, axis=2)
    for count in (1, 7, 1100):
        found = NeighbourIndex(points).nearest(queries, count)
        np.testing.assert_allclose(found.distances, np.sort(distances)[:, :count], rtol=1e-12)
        np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.places, 1), rtol=1e-12)
        assert all(len(set(row)) == count for row in found.places.tolist())


def test_compact_points_are_those_of_their_definition(monkeypatch):
    rows, random = 2500, np.random.default_rng(1)
    x, codes, has = random.normal(size=rows), random.integers(-1, 4, rows, np.int32), random.random((rows, 5)) < 0.3
    words = Words("note", starts_of(has.sum(axis=1)), has.nonzero()[1].astype(np.int32), list("vwxyz"))
    dataset = Dataset([Categories("city", codes, list("abcd")), Numbers("x", x / 9), words], x)
    encoder = PointEncoder.fit(dataset, scale=False, max_categories=3)
    cities, bags = 1.0 * (codes[:, None] == encoder.kept_codes[0]), has[:, encoder.kept_codes[1]]
    cities[codes < 0] = cities[codes >= 0].mean(axis=0)
    expected = np.column_stack([x / 9, cities, bags / np.sqrt(bags.sum(axis=1, keepdims=True).clip(1))])
    expected -= expected.mean(axis=0)
    np.testing.assert_allclose(encoder.encode(dataset)[:], expected, atol=1e-12)

    order = leaf_order(points := encoder.encode(dataset).compact())
    np.testing.assert_allclose([points.coordinate(one, order) for one in range(9)], expected[order].T, atol=1e-12)
    monkeypatch.setattr("mltool.encoders.neighbours.PREPARED_CELLS", 1)
    points.reorder(order)
    np.testing.assert_allclose(points[:], expected[order], atol=1e-12)
    found = NeighbourIndex(points).nearest(expected[:20], 5)
    distances = np.linalg.norm(expected[:20, None] - expected, axis=2)
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, :5], atol=1e-12)


@pytest.mark.parametrize(("levels", "kept"), [(3000, 32), (4000, 0)])
def test_categories_that_cover_a_sliver_of_their_column_are_no_coordinates(levels, kept):
    column = Categories("shop", np.arange(12_000, dtype=np.int32) % levels, list(map(str, range(levels))))
    x = np.zeros(12_000)
    assert len(PointEncoder.fit(Dataset([column, Numbers("x", x)], x)).kept_codes[0]) == kept
    assert len(PointEncoder.fit(Dataset([column], x)).kept_codes[0]) == 32


@pytest.mark.parametrize("weighting", ["uniform", "distance"])
@pytest.mark.parametrize("classes", [0, 3])
def test_knn_matches_scikit_learn(weighting, classes):
    x, y = CLOUDS["wide"][:1500, :6], np.arange(1500) % 3
    learner = NearestNeighbours(neighbours=7, weighting=weighting, smoothing=0.0, scale=False)
    ours = fit(learner, dataset_of(x[:1300], y[:1300], classes), Run()).predict(dataset_of(x[1200:], y[1200:], classes))
    peer = (KNeighborsClassifier if classes else KNeighborsRegressor)(7, weights=weighting).fit(x[:1300], y[:1300])
    np.testing.assert_allclose(ours, peer.predict_proba(x[1200:]) if classes else peer.predict(x[1200:])[:, None])


def test_knn_takes_more_neighbours_where_there_is_more_noise():
    x = CLOUDS["flat"][:500]
    calm, noisy = (dataset_of(x, x[:, 0] + noise * CLOUDS["flat"][-500:, 0]) for noise in (0, 3))
    assert fit(NearestNeighbours(), calm, Run()).model.neighbours <= 8
    assert fit(NearestNeighbours(), noisy, Run()).model.neighbours >= 27


@pytest.mark.parametrize("learner", [NearestNeighbours(), LocallyWeighted()])
@pytest.mark.parametrize("held", [50, 450])
def test_a_trial_gives_the_predictions_of_the_settings_that_it_chose(learner, held):
    x = CLOUDS["wide"][:600, :3]
    dataset, fold = dataset_of(x, x[:, 0] * x[:, 1]), Fold(np.arange(held, 600), np.arange(held))
    settled, found = select_hyperparameters(learner, dataset, [fold], Run())
    afresh = fit(settled, dataset.take(fold.train), Run()).predict(dataset.take(fold.held_out))
    np.testing.assert_allclose(found.predictions, afresh)


def test_ties_do_not_favour_the_top_of_a_sorted_file():
    dataset = dataset_of(np.zeros((3000, 1)), np.arange(3000) >= 1500, 2)
    learner = NearestNeighbours(neighbours=40, weighting="uniform")
    assert fit(learner, dataset, Run()).predict(dataset.take(slice(1)))[0, 0] == pytest.approx(0.5, abs=0.15)


def test_the_nearest_cases_have_their_row_numbers_and_no_identifiers(mltool):
    write("homes.csv", "id,size,price\nH-a,10,1.5\nH-b,20,\nH-c,31,3.5\nH-d,45,4.5\nH-e,70,5.5\n")
    mltool("train", "homes.csv", "-t", "price", "--id", "id", "-a", "knn", "-s", "scale=no", "-o", "model.json")
    fitted = SupervisedModel.load(ModelFile("model.json")).fitted
    cases = fitted.model.nearest_rows(fitted.encoder.encode(dataset_of(np.array([[40.0]]), np.zeros(1))), 3)
    np.testing.assert_allclose(cases, [[[4, 3, 1]], [[5, 9, 30]], [[4.5, 3.5, 1.5]]])
    assert fitted.model.kept_rows() == 4
    assert "H-" not in Path("model.json").read_text()


@pytest.mark.parametrize(("neighbours", "columns"), [(4, 6), (40, 6), (40, 300)])
def test_lwl_is_a_weighted_ridge_fit_to_the_neighbours(neighbours, columns):
    x, weights = CLOUDS["wide"].reshape(-1, 300)[:205, :columns], np.linspace(0.2, 1.8, 200)
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2]
    learner = LocallyWeighted(neighbours=neighbours, penalty=0.3, scale=False)
    ours = fit(learner, dataset_of(x[:200], y[:200], weights=weights), Run()).predict(dataset_of(x[200:], y[200:]))
    for query, said in zip(x[200:], ours[:, 0], strict=True):
        distances = np.linalg.norm(x[:200] - query, axis=1)
        near = np.argsort(distances)[:neighbours]
        tricube = (1 - (distances[near] / (BANDWIDTH_FACTOR * distances[near].max())) ** 3) ** 3
        assert said == pytest.approx(Ridge(0.3).fit(x[near], y[near], tricube * weights[near]).predict([query])[0])


def test_lvq_is_nearly_as_accurate_as_knn_with_few_prototypes():
    x, y = load_digits(return_X_y=True)
    train, test = dataset_of(x[:1200], y[:1200], 10), dataset_of(x[1200:], y[1200:], 10)

    def accuracy(**settings):
        fitted = fit(VectorQuantisation(prototypes=3, scale=False, **settings), train, Run())
        assert len(fitted.model.codebook.points) == 30
        return (fitted.predict(test).argmax(axis=1) == test.y).mean()

    knn = KNeighborsClassifier().fit(x[:1200], y[:1200]).score(x[1200:], y[1200:])
    assert accuracy() > max(knn - 0.035, accuracy(epochs=0))


def test_prototypes_are_described_in_the_tables_own_terms(mltool):
    rows = [f"{1000 + row},2020-01-01,Lyon,low\n{9000 + row},2024-06-01,Oslo,high\n" for row in (0, 10, 20)]
    write("table.csv", "income,joined,city,y\n" + "".join(rows))
    report = mltool("train", "table.csv", "-t", "y", "-a", "lvq", "-s", "epochs=0", "--json").json
    high = next(row for row in report["prototypes"] if row["class"] == "high")
    assert high["share_of_rows"] == 0.5
    assert {"income 9,010", "joined 2024-06-01"} < set(high["stands_out_by"].split(", "))
