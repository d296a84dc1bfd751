"""The recursions against statsmodels and SciPy, and each method on series whose answer is known."""

import numpy as np
import pytest
from scipy import signal, stats
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.statespace.sarimax import SARIMAX

from mltool.algorithms.forecasting.arima import Arima
from mltool.algorithms.forecasting.combination import ForecastCombination
from mltool.algorithms.forecasting.ets import Ets, EtsForm, FittedEts, initial_states
from mltool.algorithms.forecasting.fallbacks import FallbackReason, forecast_all
from mltool.algorithms.forecasting.lagged import LaggedRegression
from mltool.algorithms.forecasting.seasonality import find_periods
from mltool.algorithms.forecasting.theta import Theta
from mltool.interfaces.forecaster import ForecastRequest, Series
from mltool.kernels.arma import fit_arma, project_arma
from mltool.runtime.run import Run
from mltool.validation.distributions import student_quantile
from tests.kernels.twins import exports_of, spy_on


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def log_likelihood(squares, count):
    return -count / 2 * (np.log(2 * np.pi * squares / count) + 1)


def test_compiled_kernels_agree_with_their_source(monkeypatch):
    called = spy_on(monkeypatch, "smoothing", "arma")
    values = 20 + noise(16) + np.tile([4, -4], 8)
    Ets(trend="damped").forecast_one(values, ForecastRequest(3, (2,)))
    Arima(max_terms=2).forecast_one(values, ForecastRequest(3, (2,)))
    Arima(max_terms=1).forecast_one(noise(302), ForecastRequest(3))
    assert called == exports_of("smoothing", "arma")


def test_arma_reaches_the_exact_likelihood_and_forecasts_as_a_kalman_filter():
    values = signal.lfilter([1, 0.4, 0, 0, -0.5, -0.2], [1, -0.5, 0.3], noise(90))
    orders, point = np.array([[1, 2, 1], [4, 1, 1]]), np.zeros(6)
    squares = fit_arma(values, orders, True, point, np.array([0, *[0.99] * 5]))
    errors, future, response = np.zeros(90), np.zeros(9), np.zeros(9)
    terms = project_arma(values, orders, point, errors, future, response)[1:] * [1, 1, -1, 1, -1]
    reference = SARIMAX(values, order=(2, 0, 1), seasonal_order=(1, 0, 1, 4), concentrate_scale=True)
    ours = reference.filter(terms)
    assert log_likelihood(squares, 90) == pytest.approx(ours.llf, abs=1e-6)
    assert ours.llf > reference.fit(disp=False).llf - 0.05
    np.testing.assert_allclose(future, ours.forecast(9), atol=1e-7)
    np.testing.assert_allclose(response, ours.impulse_responses(8), atol=1e-9)


def test_arima_undoes_its_differences_in_the_mean_and_the_interval():
    values = signal.lfilter([1, -0.5], [1, -1, 0, 0, -1, 1], noise(200, 3))
    found = Arima(differences=1, seasonal_differences=1, max_terms=1).forecast_one(values, ForecastRequest(10, (4,)))
    assert found.form == "ARIMA(0,1,1)(0,1,0)[4]"
    known = [*found.parameters["ma"], found.parameters["variance"]]
    expected = SARIMAX(values, order=(0, 1, 1), seasonal_order=(0, 1, 0, 4)).filter(known).get_forecast(10)
    np.testing.assert_allclose(found.mean, expected.predicted_mean, atol=1e-4)
    np.testing.assert_allclose(found.upper - found.mean, stats.t.ppf(0.95, 194) * expected.se_mean, rtol=1e-4)


def test_a_long_autoregression_is_recovered():
    found = Arima().forecast_one(signal.lfilter([1], [1, -0.6, 0.3], noise(3000)), ForecastRequest(1))
    np.testing.assert_allclose(found.parameters["ar"], [0.6, -0.3], atol=0.04)


@pytest.mark.parametrize(
    "form", [EtsForm("A", "Ad", "A"), EtsForm("A", "A", "N"), EtsForm("M", "N", "A"), EtsForm("M", "A", "M")]
)
def test_smoothing_has_the_likelihood_and_forecasts_of_statsmodels(form):
    values = (5 + 0.1 * noise(60).cumsum() + 0.1 * noise(60, 1)) * np.tile([1.2, 0.7, 1, 1.1], 15)
    season, fitted = initial_states(values, form.season, 4)[0], FittedEts.best(values, (form,), 4)
    found, words = fitted.forecast(ForecastRequest(3, (4,)), 1.0), {"A": "add", "Ad": "add", "M": "mul", "N": None}
    first = {"initial_level": fitted.parameters[4], "initial_trend": fitted.parameters[5], "initial_seasonal": season}
    kinds = (words[form.error], words[form.trend], form.trend == "Ad", words[form.season], 4)
    names = [name for name in ("alpha", "beta", "gamma", "phi"[: 3 * kinds[2]]) if name in found.parameters]
    reference = ETSModel(values, *kinds, initialization_method="known", **first)
    expected = reference.smooth([found.parameters[name] for name in names])
    assert log_likelihood(fitted.sum_of_squares, 60) == pytest.approx(expected.llf, abs=1e-3)
    np.testing.assert_allclose(found.mean, expected.forecast(3), rtol=1e-5)


def test_theta_follows_half_of_a_straight_line():
    found = Theta().forecast_one(np.arange(1.0, 51) * 2, ForecastRequest(3))
    np.testing.assert_allclose(found.mean, [101, 102, 103], atol=0.01)


@pytest.mark.parametrize("forecaster", [Ets(), Arima(), Theta(), ForecastCombination(), LaggedRegression()])
def test_a_weekly_season_is_found_beside_the_daily_one(forecaster):
    hours = np.arange(7 * 168)
    truth = 50 + 10 * np.sin(hours * np.pi / 12) - 15 * (hours % 168 >= 120)
    [found] = forecaster.forecast([Series((truth + noise(len(hours)))[:-168])], ForecastRequest(168, (24, 168)), Run())
    assert np.abs(found.mean - truth[-168:]).mean() < 1.5


def test_the_default_interval_holds_far_ahead_of_a_short_wandering_series():
    walks = 100 + noise((150, 40)).cumsum(axis=1)
    found = ForecastCombination().forecast(list(map(Series, walks[:, :20])), ForecastRequest(20), Run())
    held = [(one.lower <= future) & (future <= one.upper) for one, future in zip(found, walks[:, 20:], strict=True)]
    assert 0.86 < np.mean(held) < 0.95


def test_lagged_follows_a_season_that_grows_with_the_level():
    truth = np.exp(0.04 * np.arange(72)) * np.tile([3, 0.1, 1, 2], 18)
    [found] = LaggedRegression().forecast(
        [Series((truth * np.exp(0.05 * noise(72)))[:64])], ForecastRequest(8, (4,)), Run()
    )
    assert found.form.startswith("log ridge")
    np.testing.assert_allclose(found.mean, truth[64:], rtol=0.15)


@pytest.mark.parametrize("period", [None, 3, 7, 12, 52])
def test_seasons_are_found_in_the_values(period):
    pattern = np.resize(3 * noise(period or 1, 5), 300)
    assert find_periods([pattern + noise(300).cumsum()]) == ((period,) if period else ())


def test_only_zeros_with_no_pattern_count_as_mostly_zero():
    rare = np.random.default_rng(0).poisson(0.2, 400) * 1.0
    weekends, launched = np.tile([0, 0, 0, 0, 0, 9.0, 7], 20), np.append(np.zeros(99), 50 + noise(20))
    found = forecast_all(
        ForecastCombination(), list(map(Series, [rare, weekends, launched])), ForecastRequest(7, (7,)), Run()
    )
    assert [one.fallback for one in found] == [FallbackReason.MOSTLY_ZERO, None, None]
    for one, expected, slack in zip(found, (0.2, weekends[:7], 50), (0.1, 0.01, 2), strict=True):
        np.testing.assert_allclose(one.forecast.mean, expected, atol=slack)


@pytest.mark.parametrize("freedom", [1, 2, 3, 5, 30])
def test_student_quantiles(freedom):
    assert student_quantile(0.9, freedom) == pytest.approx(stats.t.ppf(0.95, freedom), rel=0.003)
