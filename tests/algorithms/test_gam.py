import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from msgspec.structs import replace

import mltool as library
from mltool.algorithms.additive.bags import bag_rows
from mltool.algorithms.additive.gam import Gam
from mltool.algorithms.fitting import fit
from mltool.interfaces.dataset import Categories, Dataset, Numbers
from mltool.interfaces.explainer import Background
from mltool.runtime.run import Run
from tests.helpers import customers, dataset_of, mixed_dataset, write_rows


def trained(dataset, seed=0, **settings):
    return fit(Gam(**settings), dataset, Run(seed=seed))


def table_of(fitted, dataset, key):
    return next(table.rows for table in fitted.describe(dataset, dataset.labels) if table.key == key)


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("squared", sm.families.Gaussian()),
        ("log", sm.families.Binomial()),
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie", sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_on_categories_it_converges_to_the_weighted_glm(loss, family):
    random = np.random.default_rng(0)
    first = random.integers(3, size=6000)
    second = np.where(random.random(6000) < 0.6, first, random.integers(3, size=6000))  # Correlated.
    weights = random.uniform(0.2, 1.8, 6000)
    counts = random.poisson(weights * np.exp(0.4 * first - 0.5 * (second == 1)))  # So that the weights matter.
    y = {"log": counts > 0, "gamma": counts + 0.5}.get(loss, counts) * 1.0
    columns = [Categories(name, codes.astype(np.int32), list("abc")) for name, codes in [("u", first), ("v", second)]]
    dataset = Dataset(columns, y, classes=2 * (loss == "log"), weights=weights)
    design = np.column_stack([np.eye(3)[first], np.eye(3)[second][:, 1:]])
    expected = sm.GLM(y, design, family, var_weights=weights).fit().predict(design)
    np.testing.assert_allclose(trained(dataset, loss=loss, rounds=40).predict(dataset)[:, -1], expected, rtol=0.01)


@pytest.mark.parametrize("group_size", [1, 10])
def test_bands_cover_the_true_shapes(group_size):
    is_covered = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        groups = np.arange(1500) // group_size
        x = random.uniform(-2, 2, (4, 1500))
        x[0] = x[0, groups]
        shapes = np.array([x[0] / 2, np.sin(2 * x[1]), x[2] > 0.5, 0 * x[3]])
        shapes -= shapes.mean(axis=1, keepdims=True)
        y = shapes.sum(axis=0) + random.normal(size=1500)[groups] + random.normal(size=1500)
        dataset = dataset_of(x.T, y, groups=groups)
        rows = table_of(trained(dataset, seed), dataset, "shapes")
        for column, values, truth in zip(dataset.columns, x, shapes, strict=True):
            bins = [row for row in rows if row["term"] == column.name]
            places = np.searchsorted([row["up_to"] for row in bins[:-1]], values)
            low, high = np.array([[row["low"], row["high"]] for row in bins])[places].T
            is_covered.append((low <= truth) & (truth <= high))
    assert 0.89 < np.mean(is_covered) < 0.99


@pytest.mark.parametrize("seed", range(8))
def test_monotone_constraints_hold_exactly_on_grids(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(400, 4)).round(seed % 3)
    signal = np.sin(3 * x[:, 0]) + x[:, 0] * x[:, 2] + x[:, 1] ** 2 + x[:, 2] * x[:, 3] + random.normal(size=400)
    x[random.random(x.shape) < 0.1] = np.nan
    y, classes, loss = [(signal, 0, None), (signal > 1, 2, None), (np.exp(signal / 3), 0, "tweedie")][seed % 3]
    monotone = {"x0": int(random.choice([-1, 1])), "x1": int(random.choice([-1, 1]))}
    dataset = dataset_of(x, y, classes, monotone=monotone, weights=random.uniform(0.1, 1.9, 400))
    fitted = trained(dataset, seed, pairs=3, rounds=25, pair_rounds=5, loss=loss)
    grid = np.linspace(-5, 5, 201)
    for column, direction in enumerate(monotone.values()):
        rows = np.repeat(x[:30], len(grid), axis=0)
        rows[:, column] = np.tile(grid, 30)
        predictions = fitted.predict(dataset_of(rows, np.zeros(len(rows))))[:, -1].reshape(30, -1)
        assert (direction * np.diff(predictions) >= 0).all()
        assert np.ptp(predictions, axis=1).all()


def test_a_true_constraint_costs_nothing():
    dataset, fresh = mixed_dataset(0, rows=2000), mixed_dataset(0, rows=2000, seed=1)
    free, constrained = (
        np.mean((trained(replace(dataset, monotone=monotone)).predict(fresh)[:, 0] - fresh.y) ** 2)
        for monotone in ({}, {"x0": 1, "x1": -1})
    )
    assert constrained < 1.01 * free


def test_it_finds_a_pair_with_no_main_effects_and_shares_it_by_shapley_values():
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 5))
    x[:, 3] += x[:, 1] / 2
    dataset = dataset_of(x, x[:, 0] + 2 * np.sign(x[:, 1] * x[:, 3]) + random.normal(size=1500) / 2)
    fitted = trained(dataset, pairs=1)
    assert [term.features for term in fitted.model.terms[5:]] == [[1, 3]]
    assert np.mean((fitted.predict(dataset)[:, 0] - dataset.y) ** 2) < np.var(dataset.y) / 4

    def mean_knowing(columns):
        rows = x.copy()
        rows[:, columns] = x[0, columns]
        return fitted.predict(dataset_of(rows, dataset.y)).mean()

    expected = np.zeros(5)
    for order in map(list, permutations(range(5))):
        expected[order] += np.diff([mean_knowing(order[:known]) for known in range(6)]) / 120
    explainer = fitted.model.explainer(fitted.encoder, Background(lambda _: dataset, Run()))
    np.testing.assert_allclose(
        explainer.shap_values(dataset.take(slice(1)), np.ones((1, 1)))[:, 0], expected, atol=1e-9
    )


def test_a_special_value_gets_its_own_effect_and_an_unknown_one_gets_none():
    random = np.random.default_rng(0)
    amounts = random.integers(100, size=3000).astype(float)
    fitted = trained(Dataset([Numbers("amount", amounts)], 5.0 * (amounts == 50) + random.normal(size=3000)))
    predictions = fitted.predict(Dataset([Numbers("amount", np.array([49, 50, 51, np.nan]))], np.zeros(4)))[:, 0]
    np.testing.assert_allclose(predictions[:3], [0, 5, 0], atol=0.5)
    assert predictions[3] == fitted.model.intercept[0]


@pytest.mark.parametrize(("table_rows", "parts"), [(0, 2), (400_000, 8)])
def test_bags_keep_groups_whole_and_use_every_row_alike(table_rows, parts):
    dataset = replace(mixed_dataset(2), groups=np.arange(400) // 4, table_rows=table_rows)
    cuts = bag_rows(dataset, 16, Run())
    assert [len(cut) for cut in cuts] == [parts] * (16 // parts)
    for cut in cuts:
        assert sorted(np.concatenate(cut)) == list(range(400))
        assert all(set(np.bincount(dataset.groups[rows])) <= {0, 4} for rows in cut)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_claims_add_up_on_new_policies(loss, tmp_path):
    def policies(rows, seed):
        random = np.random.default_rng(seed)
        age, years = random.integers(18, 80, rows), random.uniform(0.05, 1, rows)
        expected = years * np.exp(-0.5 + 20 / age)
        table = [["age", "years", "claims"], *zip(age, years, random.poisson(expected), strict=True)]
        return write_rows(str(tmp_path / f"{seed}.csv"), table), expected

    (old, _), (new, expected) = policies(8000, 0), policies(2000, 1)
    model = library.train(old, "claims", "gam", exposure="years", settings={"loss": loss})
    predicted = model.predict(new)["prediction"].to_numpy()
    assert predicted.sum() == pytest.approx(expected.sum(), rel=0.03)
    assert np.abs(predicted / expected - 1).mean() < 0.05


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_a_reader_can_score_a_row_from_the_report(mltool, positive):
    table = customers(400)
    for row in table[1::9]:
        row[1] = ""
    write_rows("customers.csv", table)
    options = {"features": ["age", "city"], "positive": positive, "output": "model.json"}
    model = library.train("customers.csv", "churn", "gam", **options)
    report = model.report
    scores = np.full(400, report["intercept"][0]["value"])
    for index, (_, age, _, city, *_) in enumerate(table[1:]):
        for row in report["shapes"]:
            is_range = row["term"] == "age" and row["bin"] != "(missing)"
            holds = age and (row["above"] or 0) < int(age) <= (row["up_to"] or 99) if is_range else False
            if holds or row["bin"] in (city, age or "(missing)"):
                scores[index] += row["value"]
    probabilities = model.predict("customers.csv", probabilities=True)[f"probability_{positive}"]
    np.testing.assert_allclose(1 / (1 + np.exp(-scores)), probabilities, atol=1e-5)
    assert len(json.loads(Path("model.json").read_text())["parameters"]["terms"]) == 2


def test_shapes_are_drawn_in_the_terminal_and_on_a_page(mltool):
    write_rows("customers.csv", customers(300))
    settings = ["-s", "pairs=1", "-s", "pair_rounds=2", "--features", "age,city,joined"]
    text = mltool("train", "customers.csv", "-t", "churn", "-a", "gam", *settings, "-o", "model.json").out
    assert "Shape of age: what it adds to the log odds of yes" in text
    assert "Orléans" in text
    mltool("inspect", "model.json", "--html", "model.html")
    terms = json.loads(Path("model.json").read_text())["parameters"]["terms"]
    assert Path("model.html").read_text().count("<figure>") == len(terms)
