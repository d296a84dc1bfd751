"""Generalised linear models, and the standard errors of logistic regression, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from sklearn.linear_model import TweedieRegressor
from sklearn.preprocessing import scale
from statsmodels.formula.api import glm, mnlogit

import mltool
from mltool.algorithms.fitting import fit
from mltool.algorithms.linear.glm import Glm
from mltool.runtime.run import Run
from tests.helpers import dataset_of

LOG = sm.families.links.Log()
FAMILIES = {  # The target that suits each, and statsmodels' own family.
    "poisson": ("claims", sm.families.Poisson()),
    "gamma": ("size", sm.families.Gamma(LOG)),
    "tweedie": ("amount", sm.families.Tweedie(LOG, var_power=1.5)),
    "binomial": ("lapsed", sm.families.Binomial()),
    "gaussian": ("margin", sm.families.Gaussian()),
}
FEATURES = ["age", "value", "area"]
FORMULA = "age + value + C(area, Treatment('town'))"
TERMS = ["(intercept)", "area=city", "area=farm", "age", "value"]  # In statsmodels' order.


def policies(rows=600):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.uniform(18, 80, rows), "value": random.normal(2e4, 5e3, rows)})
    table["area"] = random.choice(["city", "farm", "town"], rows, p=[0.3, 0.2, 0.5])
    score = 0.5 - table.age / 60 + table.value / 4e4 + 0.4 * (table.area == "city")
    table["years"] = random.uniform(0.2, 3, rows)
    table["w"] = random.uniform(1, 2, rows)
    table["claims"] = random.poisson(np.exp(score) * table.years / 2)
    table["size"] = random.gamma(2, 500 * np.exp(score))
    table["amount"] = random.gamma(table.claims, 700)
    table["lapsed"] = (score + random.logistic(size=rows) > 1).astype(int)
    table["margin"] = score + random.normal(size=rows)
    return table


def train(table, target, algorithm="glm", features=FEATURES, **options):
    return mltool.train(table, target, algorithm, features=features, **options)


def figures(model, key, terms=TERMS, table="coefficients", **where):
    found = {row["term"]: row[key] for row in model.report[table] if where.items() <= row.items()}
    return [found[term] for term in terms]


def assert_matches(model, expected):
    assert figures(model, "coefficient") == pytest.approx(expected.params.tolist(), rel=1e-7)
    assert figures(model, "std_error") == pytest.approx(expected.bse.tolist(), rel=1e-7)
    assert figures(model, "p_value") == pytest.approx(expected.pvalues.tolist(), rel=1e-4)
    [found] = model.report["fit"]
    assert [found["deviance"], found["null_deviance"]] == pytest.approx([expected.deviance, expected.null_deviance])
    assert found["dispersion"] == pytest.approx(expected.pearson_chi2 / expected.df_resid)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_is_chosen_for_its_target_and_matches_statsmodels(name, weight):
    table = policies()
    target, family = FAMILIES[name]
    model = train(table, target, weight=weight, task="regression" if name == "poisson" else None)
    expected = glm(f"{target} ~ {FORMULA}", table, family=family, var_weights=weight and table.w).fit(tol=1e-13)
    assert model.report["fit"][0]["family"] == name
    assert_matches(model, expected)
    predictions = model.predict(table, probabilities=True) if name == "binomial" else model.predict(table)
    np.testing.assert_allclose(pd.DataFrame(predictions).iloc[:, -1], expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("weight", [None, "w"])
def test_an_exposure_is_an_offset_and_totals_balance(weight):
    table = policies()
    model = train(table, "claims", exposure="years", weight=weight)
    weights = table.w if weight else np.ones(len(table))
    expected = glm(
        f"claims ~ {FORMULA}", table, family=sm.families.Poisson(), exposure=table.years, var_weights=weights
    )
    expected = expected.fit(tol=1e-13)
    assert_matches(model, expected)
    assert np.ravel(model.predict(table)) @ weights == pytest.approx(table.claims @ weights)
    interval = np.transpose([figures(model, key, table="relativities") for key in ("lower", "upper")])
    np.testing.assert_allclose(interval, np.exp(expected.conf_int()), rtol=1e-7)


@pytest.mark.parametrize("power", [1.01, 1.2, 1.9])
def test_a_pure_premium_is_a_rate_weighted_by_exposure(power):
    table = policies()
    model = train(table, "amount", exposure="years", settings={"family": "tweedie", "power": power})
    family = sm.families.Tweedie(LOG, var_power=power)
    assert_matches(
        model, glm(f"I(amount / years) ~ {FORMULA}", table, family=family, var_weights=table.years).fit(tol=1e-13)
    )


def test_a_base_level_changes_the_report_and_no_prediction():
    table = policies()
    usual, chosen = train(table, "size"), train(table, "size", settings={"base": "area=farm"})
    areas = ["area=city", "area=farm", "area=town"]
    relativities = np.array(figures(usual, "relativity", areas, "relativities", base="town"))
    assert figures(chosen, "relativity", areas, "relativities", base="farm") == pytest.approx(
        relativities / relativities[1]
    )
    np.testing.assert_allclose(chosen.predict(table), usual.predict(table))


def test_the_report_speaks_of_the_positive_class():
    first, second = (figures(train(policies(), "lapsed", positive=label), "coefficient") for label in (0, 1))
    assert first == pytest.approx(-np.array(second))


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_a_penalty_matches_scikit_learn_and_has_no_unit(name, power):
    table = policies()
    x, y = scale(table[["age", "value"]]), table[FAMILIES[name][0]].to_numpy(float)
    alpha = 50 * y.var() / y.mean() ** power / len(y)
    expected = TweedieRegressor(power=power, alpha=alpha, solver="newton-cholesky", tol=1e-12).fit(x, y).predict(x)
    for unit in (1, 1e4):
        dataset = dataset_of(x, y * unit)
        found = fit(Glm(family=name, penalty=50), dataset, Run()).predict(dataset)[:, 0]
        np.testing.assert_allclose(found / unit, expected, rtol=1e-5)


def test_logistic_has_standard_errors_without_a_penalty():
    table = policies()
    model = train(table, "lapsed", "logistic", weight="w", settings={"penalty": 0})
    expected = glm("lapsed ~ age + value + C(area, Sum)", table, family=sm.families.Binomial(), var_weights=table.w)
    expected = expected.fit(tol=1e-13)
    for key, values in {"coefficient": expected.params, "std_error": expected.bse, "p_value": expected.pvalues}.items():
        assert figures(model, key) == pytest.approx(values.tolist(), rel=1e-6)
    assert "std_error" not in train(table, "lapsed", "logistic").report["coefficients"][0]


def test_multinomial_standard_errors_are_of_each_class_against_the_mean():
    table = policies().assign(band=lambda table: pd.qcut(table.margin, 3, labels=False))
    model = train(table, "band", "logistic", settings={"penalty": 0})
    expected = mnlogit("band ~ age + value + C(area, Sum)", table).fit(disp=False, tol=1e-13)
    contrast = np.kron([-1 / 3, 2 / 3], np.eye(len(TERMS)))
    errors = np.sqrt(np.diag(contrast @ expected.cov_params().to_numpy() @ contrast.T))
    assert figures(model, "coefficient", **{"class": "2"}) == pytest.approx(contrast @ np.ravel(expected.params.T))
    assert figures(model, "std_error", **{"class": "2"}) == pytest.approx(errors)


@pytest.mark.parametrize("algorithm", ["glm", "logistic"])
def test_a_collinear_term_is_named_and_left_out(algorithm):
    table = policies().assign(total=lambda table: 100 * table.age + table.value)
    with pytest.warns(mltool.MltoolWarning, match="collinearity: 'total' follows exactly from 'age', 'value',"):
        model = train(table, "lapsed", algorithm, [*FEATURES, "total"], settings={"penalty": 0})
    without = train(table, "lapsed", algorithm, settings={"penalty": 0})
    assert figures(model, "std_error", [*TERMS, "total"]) == pytest.approx([*figures(without, "std_error"), None])


def test_a_category_with_no_claims_is_named_and_not_priced_at_zero():
    table = policies()
    table.loc[table.index[table.claims == 0][:3], "area"] = "isle"
    with pytest.warns(mltool.MltoolWarning, match="separation: 'area=isle' can"):
        model = train(table, "claims", exposure="years")
    assert 0.2 < figures(model, "relativity", ["area=isle"], "relativities")[0] < 1
    assert figures(model, "std_error", ["area=isle"]) == [None]
    others = train(table[table.area != "isle"], "claims", exposure="years")
    assert figures(model, "std_error") == pytest.approx(figures(others, "std_error"), rel=0.01)


@pytest.mark.parametrize("algorithm", ["glm", "logistic"])
@pytest.mark.parametrize("is_complete", [True, False])
def test_a_number_that_separates_the_classes_is_named(algorithm, is_complete):
    table = policies()
    table["arrears"] = table.lapsed * (table.w if is_complete else (table.w - 1.8).clip(0))
    with pytest.warns(mltool.MltoolWarning, match="separation: 'arrears' can"):
        model = train(table, "lapsed", algorithm, [*FEATURES, "arrears"], settings={"penalty": 0}, allow_leak="arrears")
    assert None not in figures(model, "std_error")


def test_an_outlier_is_not_taken_for_separation():
    random = np.random.default_rng(0)
    x = random.normal(size=500)
    y = x + random.logistic(size=500) > 0
    best = minimize(lambda point: np.logaddexp(0, (1 - 2 * y) * (point[0] + point[1] * x)).sum(), [0, 0], tol=1e-8)
    dataset, run = dataset_of(np.append(x, 1e6)[:, None], np.append(y, 1), 2), Run()
    [table, *_] = fit(Glm(), dataset, run).describe(dataset, ["no", "yes"])
    assert [row["coefficient"] for row in table.rows] == pytest.approx(best.x, rel=1e-4)
    assert not run.listener.warnings


def test_separation_in_one_fold_is_not_reported():
    table = policies()
    table.loc[[(table.claims == 0).idxmax(), (table.claims > 0).idxmax()], "area"] = "isle"
    assert train(table, "claims", exposure="years", cv=3, strict=True).report["warnings"] == []


def test_the_poisson_family_warns_of_overdispersion():
    with pytest.warns(mltool.MltoolWarning, match="overdispersion"):
        train(policies(), "amount", exposure="years", settings={"family": "poisson"})


@pytest.mark.parametrize("unit", [1, 1e6])
def test_costs_get_quasi_poisson_standard_errors_in_any_unit(unit):
    table = policies().assign(amount=lambda table: table.amount.round() / unit)
    model = train(table, "amount", exposure="years", strict=True)
    assert model.report["fit"][0]["family"] == "quasi-poisson"
    expected = glm(f"amount ~ {FORMULA}", table, family=sm.families.Poisson(), exposure=table.years)
    assert figures(model, "std_error") == pytest.approx(expected.fit(scale="X2", tol=1e-13).bse.tolist())


def test_the_parts_of_one_date_are_not_reported_as_collinear():
    table = policies()
    table["start"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index % 400, "D")).where(table.w < 1.9)
    assert train(table, "size", features=[*FEATURES, "start"], strict=True).report["warnings"] == []


def test_past_its_limit_it_is_penalised_and_says_so(monkeypatch):
    monkeypatch.setattr("mltool.algorithms.linear.maximum_likelihood.MAX_PARAMETERS", 4)
    with pytest.warns(mltool.MltoolWarning, match="no standard errors"):
        model = train(policies(), "size")
    assert model.report["coefficients"] == train(policies(), "size", settings={"penalty": 1}).report["coefficients"]


def test_it_is_tuned_by_its_deviance():
    assert train(policies(200), "size", tune=True, trials=3).report["tuning"]["metric"] == "gamma_deviance"


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("amount", {"settings": {"family": "gamma"}}, "above zero"),
        ("margin", {"settings": {"family": "poisson"}}, "no negative values"),
        ("size", {"settings": {"family": "binomial"}}, "needs a target of two classes"),
        ("size", {"settings": {"power": 1.2}}, "power needs"),
        ("size", {"settings": {"base": "area=twon"}}, "Did you mean 'area=town'"),
        ("size", {"settings": {"base": "area=town,area=city"}}, "one category of each column"),
        ("size", {"log_target": True}, "its own link"),
        ("claims", {"settings": {"family": "gaussian"}, "exposure": "years"}, "log link"),
        ("claims", {"task": "classification"}, "a number or two classes"),
    ],
)
def test_what_does_not_suit_the_family_is_refused(target, options, message):
    with pytest.raises(mltool.MltoolError, match=message):
        train(policies(100), target, **options)
