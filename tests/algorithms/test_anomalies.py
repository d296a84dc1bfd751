"""The anomaly detectors: their scores against independent answers, what they flag, and what they leave alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import ensemble

import mltool as api
from mltool.algorithms.fitting import fit
from mltool.algorithms.registry import load
from mltool.interfaces.dataset import Categories, Dataset
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.runtime.run import Run
from tests.helpers import dataset_of
from tests.orders import orders

DETECTORS = ["auto-anomaly", "isolation-forest", "ecod", "knn-distance"]
pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|far from those in training)")


def learn(name, x, **settings):
    """The model, its outputs, and the features that it saw."""
    dataset = dataset_of(x, np.full(len(x), np.nan))
    fitted = fit(load(name, UnsupervisedLearner)(**settings), dataset, Run())
    return fitted.model, fitted.predict(dataset), fitted.encoder.encode(dataset).features


def matrix(features):
    return np.column_stack([feature.values for feature in features])


def flags(name, training, new):
    return api.train(training, algorithm=name).predict(new)["anomaly"].to_numpy()


def test_isolation_scores_match_scikit_learns():
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 4)) + 3 * random.integers(2, size=(1000, 1))
    x[:10] += random.choice([-9, 9], (10, 4))
    model, outputs, features = learn("isolation-forest", x, trees=400)
    scores = model.base_scores(features)
    reference = ensemble.IsolationForest(n_estimators=400, random_state=0).fit(matrix(features))
    expected = -reference.score_samples(matrix(features))
    assert np.abs(scores - expected).mean() < 0.008 and np.corrcoef(scores, expected)[0, 1] > 0.98
    assert outputs[:10, 1].all() and outputs[10:, 1].sum() <= 5


def test_isolation_in_a_wide_table_cuts_all_over_it():
    x = np.random.default_rng(0).normal(size=(100, 600))
    x[3, 300:] *= 6
    assert learn("isolation-forest", x)[1][:, 0].argmax() == 3


def test_isolation_finds_a_rare_category():
    codes = np.random.default_rng(0).choice([0, 2], 250).astype(np.int32)
    codes[7] = 1
    dataset = Dataset.unlabelled([Categories("c", codes, ["a", "b", "c"])], 250)
    outputs = fit(load("isolation-forest", UnsupervisedLearner)(), dataset, Run()).predict(dataset)
    assert np.flatnonzero(outputs[:, 1]).tolist() == [7]


@pytest.mark.parametrize(("rows", "tolerance"), [(200, 1e-9), (2000, 0.2)])  # Many distinct values are binned.
def test_ecod_matches_brute_force(rows, tolerance):
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(size=rows), random.exponential(size=rows), random.poisson(2, rows)])
    model, _, features = learn("ecod", x)
    tails = np.minimum((x[:, None] <= x).mean(axis=0), (x[:, None] >= x).mean(axis=0))
    np.testing.assert_allclose(model.tails.scores(features), -np.log(tails).sum(axis=1), atol=tolerance)


def test_neighbour_distances_match_scipys_mahalanobis():
    random = np.random.default_rng(0)
    model, _, features = learn("knn-distance", random.normal(size=(300, 3)) @ random.normal(size=(3, 3)), neighbours=5)
    z = stats.zscore(matrix(features))
    ridge = 0.02 + 30 * (3 / 300) ** 2
    precision = (1 + ridge) * np.linalg.inv(np.corrcoef(z.T) + ridge * np.eye(3))
    expected = np.sort(cdist(z, z, "mahalanobis", VI=precision))[:, 1:6].mean(axis=1)
    np.testing.assert_allclose(model.neighbours.scores(features), expected)


def test_the_blends_euclidean_distance_matches_scipys():
    x = np.random.default_rng(0).normal(size=(400, 3)).round(0)  # With many duplicates.
    blend, _, features = learn("auto-anomaly", x)
    scorer = blend.euclidean
    distances = np.sort(cdist((matrix(features) - scorer.whitening.centres) / scorer.whitening.scales, scorer.points))
    expected = np.where(distances[:, :1] < 1e-9, distances[:, 1:13], distances[:, :12]).mean(axis=1)
    np.testing.assert_allclose(scorer.scores(features), expected)


def test_the_blend_ranks_rows_by_the_smooth_maximum_of_its_parts():
    x = np.random.default_rng(0).uniform(size=(400, 3))
    blend, outputs, features = learn("auto-anomaly", x)
    forest = learn("isolation-forest", x)[1][:, 0]
    raw = [
        forest,
        learn("ecod", x)[0].tails.scores(features),
        *(distance.scores(features) for distance in (blend.mahalanobis, blend.euclidean)),
    ]
    expected = np.exp((np.column_stack(raw) - np.median(raw, axis=1)) / blend.spreads) @ [1, 1, 2, 2]
    assert stats.spearmanr(outputs[:, 0], expected).statistic > 0.9999


def test_a_tight_group_of_anomalies_does_not_vouch_for_itself():
    random = np.random.default_rng(0)
    x = np.vstack([random.normal(3.5, 0.05, (20, 4)), random.normal(size=(580, 4))])
    assert set(np.argsort(-learn("auto-anomaly", x)[1][:, 0])[:20]) == set(range(20))


@pytest.mark.parametrize("name", DETECTORS)
def test_contamination_flags_that_share(name):
    x = np.random.default_rng(0).normal(size=(400, 4))
    assert learn(name, x, contamination=0.1)[1][:, 1].sum() == 40


ODD_VALUES = [("amount", 1e9), ("amount", 1000), ("height", 290), ("fee", 1e6), ("fee", -900), ("pay", "gift")]


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("noise_columns", [0, 30])
def test_one_odd_value_is_flagged_in_training_rows_and_new_ones(name, noise_columns):
    clean = orders(1000, noise_columns=noise_columns)
    dirty = orders(1000, seed=1, noise_columns=noise_columns)
    for row, (column, value) in enumerate(ODD_VALUES):
        dirty.loc[row, column] = value
    for training in (clean, dirty):
        found = flags(name, training, dirty)
        assert found[: len(ODD_VALUES)].all() and found[len(ODD_VALUES) :].mean() < 0.02


@pytest.mark.parametrize("name", DETECTORS)
def test_a_billion_is_flagged_among_thirty_rows_or_beside_other_billions(name):
    for rows, wild in ((30, 1), (1000, 15)):
        table = orders(rows)
        table.loc[: wild - 1, "amount"] = 1e9
        assert flags(name, table, table)[:wild].all()


@pytest.mark.parametrize("name", ["auto-anomaly", "knn-distance"])
@pytest.mark.parametrize("values", [{"height": 182, "weight": 58}, {"country": "fr", "currency": "yen"}])
def test_an_odd_combination_is_flagged(name, values):
    assert flags(name, orders(1000), orders(20, seed=1).assign(**values)).all()


def test_the_gap_between_clusters_is_flagged():
    random = np.random.default_rng(0)
    centres = 10 * random.integers(-1, 2, (2000, 2))
    table = pd.DataFrame(centres + random.normal(size=centres.shape)).add_prefix("x")
    in_gap = ~centres.any(axis=1)
    found = flags("auto-anomaly", table[~in_gap], table)
    assert found[in_gap].mean() > 0.95 and found[~in_gap].mean() < 0.02


def zipf(random, rows, categories):
    weights = 1 / np.arange(1, categories + 1)
    return [f"c{code}" for code in random.choice(categories, rows, p=weights / weights.sum())]


def with_holes(random, x):
    return np.where(random.random(x.shape) < np.linspace(0.1, 0.9, x.shape[1]), np.nan, x)


ORDINARY = {
    "skewed": lambda random, rows: random.lognormal(4, 1.5, (rows, 4)),
    "heavy tails": lambda random, rows: random.pareto(1.2, (rows, 3)),
    "mostly zeros": lambda random, rows: random.lognormal(4, 1, (rows, 4)) * (random.random((rows, 4)) < 0.15),
    "many categories": lambda random, rows: {size: zipf(random, rows, size) for size in (5, 40, 500)},
    "missing": lambda random, rows: with_holes(random, 3 * random.normal(size=(rows, 1)) + random.random((rows, 5))),
    "binary and constant": lambda random, rows: 1 * (random.random((rows, 5)) < [0.5, 0.3, 0.1, 0.05, 1]),
    "wide": lambda random, rows: random.lognormal(size=(rows, 60)),
}


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("kind", ORDINARY)
def test_few_fresh_ordinary_rows_are_flagged(name, kind):
    random = np.random.default_rng(0)
    short, long, fresh = (pd.DataFrame(ORDINARY[kind](random, rows)).add_prefix("x") for rows in (60, 1000, 1000))
    assert flags(name, short, fresh).mean() < 0.05 and flags(name, long, fresh).mean() < 0.04


@pytest.mark.parametrize("name", DETECTORS)
def test_later_dates_and_campaigns_are_ordinary_but_another_century_is_not(name):
    def log(start, seed):
        days = pd.Timestamp(start) + pd.to_timedelta(np.arange(600) // 10, unit="D")
        return orders(600, seed).assign(day=days, campaign=days.strftime("week %W"))

    training = log("2024-01-01", 0)
    training.loc[5, "day"] = pd.Timestamp("2124-01-01")
    later = log("2025-06-01", 1)
    later.loc[0, "day"] = pd.Timestamp("1925-06-01")
    found = flags(name, training, later)
    assert found[0] and found.mean() < 0.03


@pytest.mark.parametrize("name", DETECTORS)
def test_a_table_with_no_common_category_is_scored(name):
    table = pd.DataFrame({"code": [f"c{index % 100}" for index in range(600)]})
    assert flags(name, table, table).mean() < 0.05
