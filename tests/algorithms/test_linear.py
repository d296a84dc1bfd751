"""Linear models against scikit-learn, and against NIST's certified values."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

import mltool
from mltool.algorithms.fitting import fit
from mltool.algorithms.linear.ridge import Ridge
from mltool.core.run import Run
from tests.helpers import dataset_of


def table(classes=0, rows=500):
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal([0, 100, -5], [1, 20, 0.01], (rows, 3)), columns=["a", "b", "c"])
    x["kind"] = random.choice(["p", "q", "r"], rows)
    y = x.a - x.b / 20 + 50 * x.c + (x.kind == "q") + random.logistic(size=rows)
    return x, pd.qcut(y, classes, labels=False) if classes else y, random.uniform(0.5, 1.5, rows)


def coefficients(model, **where):
    rows = [row for row in model.report["coefficients"] if where.items() <= row.items()]
    return {row["term"]: row["coefficient"] for row in rows}


def standardized(x):
    numbers = x[["a", "b", "c"]]
    return pd.concat([(numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(x.kind, dtype=float)], axis=1)


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_coefficients(intercept):
    x, y, weights = table()
    x = x.drop(columns="kind")
    model = mltool.train(x.assign(y=y, w=weights), "y", "linear", weight="w", settings={"intercept": intercept})
    expected = linear_model.LinearRegression(fit_intercept=intercept).fit(x, y, weights)
    expected = {"(intercept)": expected.intercept_, **dict(zip(x, expected.coef_, strict=True))}
    assert coefficients(model) == pytest.approx(expected, rel=1e-8, abs=1e-8)


def test_redundant_columns_share_their_effect():
    x, y, _ = table()
    found = coefficients(mltool.train(x.assign(twin=x.a, y=y), "y", "linear"))
    expected = linear_model.LinearRegression().fit(pd.get_dummies(x, drop_first=True), y).coef_
    assert found["a"] == pytest.approx(found["twin"]) == pytest.approx(expected[0] / 2)
    assert found["kind=q"] - found["kind=p"] == pytest.approx(expected[3])


@pytest.mark.parametrize(("name", "intercept"), [("Norris", True), ("Longley", True), ("NoInt1", False)])
@pytest.mark.filterwarnings("ignore::mltool.MltoolWarning")
def test_nist_certified_digits(public_data, name, intercept):
    lines = (public_data / f"nist/{name}.dat").read_text().splitlines()
    certified = dict(re.findall(r"^\s+B(\d+)\s+(\S+)", "\n".join(lines[30:60]), re.MULTILINE))
    frame = pd.DataFrame([map(float, line.split()) for line in lines[60:] if line.strip()]).rename(columns=str)
    model = mltool.train(
        frame, "0", "linear", settings={"intercept": intercept}, task="regression", features=frame.columns[1:]
    )
    found = coefficients(model)
    found["0"] = found.pop("(intercept)")
    assert {key: found[key] for key in certified} == pytest.approx(
        {key: float(certified[key]) for key in certified}, rel=1e-9
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("penalty", [1, 30])
def test_logistic(classes, penalty):
    x, y, weights = table(classes)
    model = mltool.train(x.assign(y=y, w=weights), "y", "logistic", weight="w", settings={"penalty": penalty})
    expected = linear_model.LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-12)
    expected.fit(standardized(x), y, weights / weights.mean())
    found = coefficients(model, **({"class": "2"} if classes > 2 else {}))
    in_own_units = expected.coef_[-1] / [*x[["a", "b", "c"]].std(ddof=0), 1, 1, 1]
    assert [found[term] for term in ["a", "b", "c", "kind=p", "kind=q", "kind=r"]] == pytest.approx(
        in_own_units, rel=1e-3, abs=1e-5
    )
    chances = model.predict(x, probabilities=True).iloc[:, 1:]
    np.testing.assert_allclose(chances, expected.predict_proba(standardized(x)), atol=1e-5)


@pytest.mark.parametrize("levels", [3, 900], ids=["exact", "by descent"])
def test_ridge(levels):
    x, y, _ = table(rows=3000)
    x["kind"] = [f"k{row % levels}" for row in range(len(x))]
    model = mltool.train(x.assign(y=y), "y", "ridge", settings={"penalty": 7})
    expected = linear_model.Ridge(7).fit(standardized(x), y).predict(standardized(x))
    np.testing.assert_allclose(model.predict(x).prediction, expected, atol=1e-4)


def test_ridge_shrinks_noise_more_than_signal():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(100, 40)), random.normal(size=100)
    penalties = [fit(Ridge(), dataset_of(x, y), Run()).model.penalty for y in (noise, x.sum(axis=1) + noise / 10)]
    assert penalties[0] > 100 > 3 > penalties[1]
