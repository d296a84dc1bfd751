"""Discriminants against scikit-learn, and against each other."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.preprocessing import scale

from mltool.algorithms.discriminants.fda import Fda
from mltool.algorithms.discriminants.lda import Lda
from mltool.algorithms.discriminants.mda import Mda
from mltool.algorithms.discriminants.qda import Qda
from mltool.algorithms.fitting import fit
from mltool.runtime.run import Run
from tests.helpers import SAMPLES, dataset_of, mixed_dataset, rows_of


def clouds(classes, rows=300, width=4):
    random = np.random.default_rng(0)
    y = random.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    x = random.normal(size=(rows, width)) * (1 + y[:, None] / 2) + random.normal(size=(classes, width))[y]
    return scale(x @ random.normal(size=(width, width))), y


def chances(learner, dataset):
    return fit(learner, dataset, Run()).predict(dataset)


@pytest.mark.parametrize("classes", [2, 4])
def test_lda_and_its_projection(classes):
    x, y = clouds(classes)
    expected = LinearDiscriminantAnalysis("eigen").fit(x, y)
    fitted, dataset = fit(Lda(shrinkage=0), dataset_of(x, y, classes), Run()), dataset_of(x, y, classes)
    np.testing.assert_allclose(fitted.predict(dataset), expected.predict_proba(x), atol=1e-9)
    coordinates = np.column_stack(list(fitted.extras(dataset).values()))
    np.testing.assert_allclose(np.abs(coordinates), np.abs(expected.transform(x)), atol=1e-9)


def test_shrunk_lda_on_more_columns_than_rows():
    x, y = clouds(3, rows=30, width=50)
    means = np.array([x[y == label].mean(axis=0) for label in range(3)])
    weights = np.linalg.solve(0.2 * np.cov((x - means[y]).T, ddof=0) + 0.8 * np.eye(50), means.T)
    odds = np.bincount(y) * np.exp(x @ weights - np.vecdot(means, weights.T) / 2)
    np.testing.assert_allclose(chances(Lda(shrinkage=0.8), dataset_of(x, y, 3)), odds / odds.sum(axis=1)[:, None])


def test_qda():
    x, y = clouds(3)
    expected = QuadraticDiscriminantAnalysis(solver="eigen").fit(x, y).predict_proba(x)
    np.testing.assert_allclose(chances(Qda(shrinkage=0, pooling=0), dataset_of(x, y, 3)), expected, atol=1e-5)


@pytest.mark.parametrize(
    "learner",
    [Mda(shrinkage=0.1, subclasses=1), Fda(shrinkage=0.1, degree=1, knots=0), Qda(shrinkage=0.1, pooling=1e12)],
)
def test_they_reduce_to_lda(learner):
    dataset = mixed_dataset(3)
    np.testing.assert_allclose(chances(learner, dataset), chances(Lda(shrinkage=0.1), dataset), atol=1e-6)


@pytest.mark.parametrize("learner", [Mda(), Fda(), Fda(degree=1)])
def test_they_beat_lda_on_a_ring(learner):
    x = np.random.default_rng(0).normal(size=(1000, 2))
    rows = dataset_of(x, np.hypot(*x.T) > 1.2, 2)
    train, test = rows.take(slice(500)), rows.take(slice(500, None))
    own, plain = (np.mean(fit(one, train, Run()).predict(test).argmax(axis=1) != test.y) for one in (learner, Lda()))
    assert own < 0.15 < 0.35 < plain


def test_the_report_and_the_extra_columns(mltool):
    path = SAMPLES / "penguins.csv"
    report = mltool("train", path, "-t", "species", "-a", "lda", "-o", "lda.json", "--json").json
    means = pd.read_csv(path).groupby("species").flipper_length_mm.mean()
    [row] = [row for row in report["profiles"] if (row["class"], row["term"]) == ("Gentoo", "flipper_length_mm")]
    assert row["mean"] == pytest.approx(means["Gentoo"])
    assert rows_of(mltool("predict", "lda.json", path, "--extras").out)[0] == ["prediction", "ld1", "ld2"]
    mltool("train", path, "-t", "species", "-a", "qda", "-o", "qda.json")
    assert "qda has no extra columns" in mltool("predict", "qda.json", path, "--extras", code=2).err


def test_a_wide_table_loses_only_its_rarest_levels(mltool):
    tickets = [f"t{number // 2}" for number in range(420)] + ["shared"] * 3 + ["common"] * 77
    pd.DataFrame({"ticket": tickets, "y": ["a", "b"] * 250}).to_csv("data.csv", index=False)
    trained = mltool("train", "data.csv", "-t", "y", "-a", "lda", "--features", "ticket", "--json").json
    assert {row["term"] for row in trained["coefficients"]} == {"(intercept)", "ticket=shared", "ticket=common"}
