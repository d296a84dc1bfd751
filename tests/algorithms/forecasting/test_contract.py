"""What every forecaster must do."""

import numpy as np
import pytest

from mltool.algorithms.forecasting.fallbacks import forecast_all
from mltool.algorithms.registry import REGISTRY, load
from mltool.interfaces.forecaster import Forecaster, ForecastRequest, Series
from mltool.modelfile.codec import to_plain
from mltool.runtime.run import Run

NAMES = [name for name, entry in REGISTRY.items() if entry.family == "forecasting"]
every_forecaster = pytest.mark.parametrize("name", NAMES)


def forecasts(name, series, request, threads=1):
    found = forecast_all(load(name, Forecaster)(), list(map(Series, series)), request, Run(threads=threads))
    return [outcome.forecast for outcome in found]


def intervals(name, series, request):
    return np.array([(one.mean, one.lower, one.upper) for one in forecasts(name, series, request)]).transpose(1, 0, 2)


def seasonal(count, length, seed=0):
    random, times = np.random.default_rng(seed), np.arange(length)
    wander = random.normal(0, 0.3, (count, length)).cumsum(axis=1)
    return 100 + 0.1 * times + 10 * np.sin(times * np.pi / 2 + 1) + wander + random.normal(0, 1, (count, length))


@every_forecaster
def test_threads_change_nothing_and_inputs_are_untouched(name):
    series, request = seasonal(5, 40), ForecastRequest(6, (4,))
    before = series.copy()
    assert to_plain(forecasts(name, list(series), request)) == to_plain(forecasts(name, list(series), request, 3))
    np.testing.assert_array_equal(series, before)


@every_forecaster
def test_a_series_alone_is_as_in_a_crowd_unless_pooled(name):
    series, request = list(seasonal(3, 40)), ForecastRequest(6, (4,))
    is_same = np.array_equal(intervals(name, series, request)[:, 1], intervals(name, series[1:2], request)[:, 0])
    assert is_same != load(name, Forecaster).is_global


@every_forecaster
def test_units_and_a_huge_level_do_not_matter(name):
    series, request = seasonal(2, 48) - 100, ForecastRequest(6, (4,))
    plain = intervals(name, list(series), request)
    np.testing.assert_allclose(intervals(name, list(series * 1e-30), request) * 1e30, plain, atol=0.02)
    np.testing.assert_allclose(intervals(name, list(series + 1.7e12), request)[0] - 1.7e12, plain[0], atol=2)


@every_forecaster
@pytest.mark.parametrize("periods", [(), (2,), (12,), (4, 30)])
def test_awkward_series_get_an_ordered_finite_interval(name, periods):
    random = np.random.default_rng(1)
    series = [random.normal(size=length) for length in (1, 2, 3, 7, 8, 9, 13, 24, 25, 60)]
    series += [np.zeros(30), np.full(30, -3.0), np.arange(30.0), np.arange(60.0) % 2, 2.0 ** np.arange(40)]
    series += [
        random.poisson(0.2, 70) * 1.0,
        np.append(np.ones(40), 1e90),
        np.append(np.zeros(40), 5),
        0.5 ** np.arange(61),
    ]
    mean, lower, upper = intervals(name, series, ForecastRequest(50, periods))
    assert np.isfinite([lower, upper]).all()
    assert ((lower <= mean) & (mean <= upper)).all()
    assert all(low.min() >= 0 for low, values in zip(lower, series, strict=True) if values.min() >= 0)


@pytest.mark.parametrize("name", [name for name in NAMES if "naive" not in name])
def test_it_beats_seasonal_naive_and_its_interval_holds_what_it_says(name):
    series, request = seasonal(80, 68), ForecastRequest(8, (4,), 0.8)
    past, future = list(series[:, :60]), series[:, 60:]
    mean, lower, upper = intervals(name, past, request)
    assert np.abs(mean - future).mean() < 0.9 * np.abs(intervals("seasonal-naive", past, request)[0] - future).mean()
    assert 0.7 < ((lower <= future) & (future <= upper)).mean() < 0.9
