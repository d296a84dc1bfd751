import numpy as np
import pytest
from msgspec.structs import replace
from sklearn import semi_supervised
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mltool.algorithms.fitting import fit
from mltool.algorithms.semisupervised.label_spreading import LabelSpreading
from mltool.algorithms.semisupervised.seeded_kmeans import SeededKMeans
from mltool.algorithms.semisupervised.self_training import SelfTraining
from mltool.runtime.run import Run
from tests.helpers import customers, dataset_of, write_rows


def partly_labelled(x, y, each, **more):
    """The dataset of the first few rows of each class, and the labels as scikit-learn takes them."""
    rows = np.sort(np.concatenate([np.flatnonzero(y == own)[:each] for own in range(y.max() + 1)]))
    known = np.where(np.isin(np.arange(len(y)), rows), y, np.nan)
    whole = dataset_of(x, known, int(y.max()) + 1, row_numbers=np.arange(len(y)) + 1, **more)
    return replace(whole.take(rows), whole=whole), np.nan_to_num(known, nan=-1).astype(int)


def blobs(width, spread, seed=0):
    x, y = make_blobs(450, width, centers=3, cluster_std=spread, random_state=seed)
    return (x - x.mean(axis=0)) / x.std(axis=0), y


@pytest.mark.parametrize(
    ("learner", "table"),
    [
        (LabelSpreading(), make_moons(450, noise=0.06, random_state=0)),
        (SeededKMeans(), blobs(30, 10)),
        (SelfTraining(confidence=0.75), blobs(30, 10)),
    ],
)
def test_unlabelled_rows_help(learner, table):
    dataset, _ = partly_labelled(*table, each=3)
    with_them, without = (
        (fit(learner, rows, Run()).predict(dataset.whole).argmax(axis=1) == table[1]).mean()
        for rows in (dataset, replace(dataset, whole=None))
    )
    assert with_them > max(0.9, without + 0.03)


def test_self_training_adopts_the_rows_that_scikit_learn_does_and_grows_no_surer():
    x, y = blobs(5, 6)
    member = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8))
    dataset, known = partly_labelled(x, y, 20)
    fitted = fit(SelfTraining(confidence=0.75), dataset, Run())
    peer = semi_supervised.SelfTrainingClassifier(member).fit(x, known)
    assert fitted.model.pseudo_labelled[0] == (peer.labeled_iter_ == 1).sum()
    assert (fitted.predict(dataset.whole).argmax(axis=1) == peer.predict(x)).mean() > 0.99
    first = member.fit(x[known >= 0], y[known >= 0]).predict_proba(x)
    assert fitted.predict(dataset.whole).max(axis=1).mean() == pytest.approx(first.max(axis=1).mean(), abs=0.01)


def test_label_spreading_matches_scikit_learn_on_the_same_graph():
    x, y = blobs(5, 6)
    dataset, known = partly_labelled(x, y, 10)
    model, graph = fit(LabelSpreading(neighbours=6, alpha=0.7), dataset, Run()).model, kneighbors_graph(x, 6).toarray()
    peer = semi_supervised.LabelSpreading(lambda *_: graph + graph.T, alpha=0.7, max_iter=999, tol=1e-9).fit(x, known)
    ours, theirs = np.argsort(model.points[:, 0]), np.argsort(x[:, 0])
    np.testing.assert_allclose(model.label_distributions[ours], peer.label_distributions_[theirs], atol=3e-3)


@pytest.mark.parametrize("keep_labels", [False, True])
def test_seeded_centres_are_the_means_of_their_clusters(keep_labels):
    x, y = blobs(2, 1.5)
    dataset, known = partly_labelled(x, y, 30)
    centres = fit(SeededKMeans(keep_labels=keep_labels, label_weight=1), dataset, Run()).model.codebook.points
    nearest = np.linalg.norm(x[:, None] - centres, axis=2).argmin(axis=1)
    clusters = np.where((known >= 0) & keep_labels, known, nearest)
    np.testing.assert_allclose(centres, [x[clusters == own].mean(axis=0) for own in range(3)], atol=1e-9)
    if not keep_labels:
        seeds = np.array([x[known == own].mean(axis=0) for own in range(3)])
        np.testing.assert_allclose(centres, KMeans(3, init=seeds, tol=0).fit(x).cluster_centers_, atol=1e-9)


def test_seeded_centres_stay_with_their_labels_where_the_clusters_are_not_the_classes():
    random = np.random.default_rng(0)
    y = np.arange(4000) % 2
    x = np.column_stack([y + random.normal(0, 0.3, 4000), random.choice([-2, 2], 4000)])
    dataset, _ = partly_labelled(x, y, 100)

    def accuracy(**settings):
        return np.mean(
            fit(SeededKMeans(scale=False, **settings), dataset, Run()).predict(dataset).argmax(1) == dataset.y
        )

    assert accuracy(label_weight=1) < 0.7 < 0.85 < accuracy()


def test_a_fold_gets_no_unlabelled_rows_from_a_held_out_group_or_from_its_future():
    x, y = np.zeros((8, 1)), np.arange(8) % 2
    grouped, _ = partly_labelled(x, y, 2, groups=np.array([0, 0, 1, 1, 0, 1, 1, 2]))
    timed, _ = partly_labelled(x, y, 2, times=np.array([1, 2, 3, 4, 0, 2, 3, 9.0]))
    assert grouped.take(slice(2)).with_unlabelled().row_numbers.tolist() == [1, 2, 5, 8]
    assert timed.take(slice(2)).with_unlabelled().row_numbers.tolist() == [1, 2, 5, 6]
    assert len(grouped.with_unlabelled()) == len(timed.with_unlabelled()) == 8


@pytest.mark.parametrize("name", ["self-training", "label-spreading", "seeded-kmeans"])
def test_an_empty_target_is_an_unlabelled_row_that_no_score_counts(mltool, name):
    header, *rows = customers(150)
    rows = [[*row, "2"] if index % 3 == 0 else [*row[:-1], "", ""] for index, row in enumerate(rows)]
    write_rows("some.csv", [[*header, "w"], *rows])
    options = ["some.csv", "-t", "churn", "--weight", "w", "--cv", "2", "--json"]
    outcome = mltool("train", *options, "-a", name, "--strict", "-o", "model.json")
    report, plain = outcome.json, mltool("train", *options, "-a", "baseline").json
    assert (outcome.err, report["rows"], report["unlabelled_rows"], plain["unlabelled_rows"]) == ("", 50, 100, 0)
    assert (report["baseline"], report["training_baseline"]) == (plain["baseline"], plain["training_baseline"])
    assert len(mltool("predict", "model.json", "some.csv", "--strict").out.splitlines()) == 151


def test_the_member_must_classify(mltool):
    write_rows("all.csv", customers(30))
    options = ["train", "all.csv", "-t", "churn", "-a", "self-training", "-s"]
    assert "ridge" in mltool(*options, "member=ridge", code=2).err
    assert "Trained self-training" in mltool(*options, "member=knn").out
