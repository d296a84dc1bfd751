"""Exponential smoothing in state space form: ETS, for error, trend and season."""

from functools import cache
from itertools import product
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.forecasting.intervals import aicc, with_interval
from mltool.algorithms.forecasting.seasonality import Seasonality, with_long_seasons
from mltool.core.arrays import Floats, Ints, Mask
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.kernels.smoothing import fit_smoothing

_LETTERS = {"none": "N", "additive": "A", "damped": "Ad", "multiplicative": "M"}
# A column for each of the kernel's parameters: where it starts, and its least and greatest values.
# A frozen level or a jumpy slope can fit a short past well, but forecasts badly, so the bounds rule both out.
_BOUNDS = np.array([
    [0.3,    0.01, 0.01,   0.95, 0,       0],
    [0.1,    1e-4, 1e-4,   0.8,  -np.inf, -np.inf],
    [0.9999, 0.2,  0.9999, 0.98, np.inf,  np.inf],
])  # fmt: skip
ALPHA, BETA, GAMMA, PHI, LEVEL, SLOPE = range(6)
_SEASONS = "NAM"
_TREND_PARAMETERS = {"N": 0, "A": 2, "Ad": 3}


class EtsForm(NamedTuple):
    """An ETS model's components, each N (none), A (additive), Ad (damped) or M (multiplicative)."""

    error: str
    trend: str
    season: str


def initial_states(values: Floats, kind: str, period: int) -> tuple[Floats, float, float]:
    """The initial season, level and slope, from a decomposition and a line through the first few values."""
    season = (
        Seasonality(np.zeros(period), strength=0)
        if kind == "N"
        else Seasonality.of(values, period, multiplicative=kind == "M")
    )
    first = values[: max(10, 2 * period)]
    first = first / season.along(0, len(first)) if kind == "M" else first - season.along(0, len(first))
    times = np.arange(len(first)) - (len(first) - 1) / 2
    slope = float(first @ times / (times @ times))
    return season.indices, first.sum() / len(first) + slope * (times[0] - 1), slope


@cache
def _layout(forms: tuple[EtsForm, ...]) -> tuple[Mask, Ints, Mask, Floats]:
    """For each form: whether errors are multiplicative, the kind of season, whether it has no trend, and its bounds."""
    errors, trends, seasons = np.array(forms).T
    bounds = np.tile(_BOUNDS, (len(forms), 1, 1))
    bounds[trends == "N", :, BETA] = bounds[trends == "N", :, SLOPE] = bounds[seasons == "N", :, GAMMA] = 0
    bounds[trends != "Ad", :, PHI] = 1
    return errors == "M", np.array(list(map(_SEASONS.index, seasons))), trends == "N", bounds


class FittedEts(NamedTuple):
    """One ETS form, fitted to values of about one in size."""

    form: EtsForm
    parameters: Floats  # Indexed by ALPHA to SLOPE. Beta is a fraction of alpha, and gamma of 1 - alpha.
    state: Floats  # The errors' scale, the last level, the last slope, and then the seasonal indices.
    sum_of_squares: float
    degrees_of_freedom: int

    @classmethod
    def best(cls, values: Floats, forms: tuple[EtsForm, ...], period: int) -> "FittedEts":
        """Fit every form, and return the one with the least AICc."""
        relative, kinds, is_flat, bounds = _layout(forms)
        starts = [initial_states(values, kind, period) for kind in _SEASONS[: kinds.max() + 1]]
        seasons, levels, slopes = map(np.array, zip(*starts, strict=True))
        bounds = bounds.copy()
        states = np.zeros((len(forms), 3 + period))
        count = len(values)
        bounds[:, 0, LEVEL] = levels[kinds] + 5 * slopes[kinds] * is_flat
        bounds[:, 0, SLOPE] = slopes[kinds] * ~is_flat
        bounds[:, 1, ALPHA] = min(_BOUNDS[1, ALPHA], 15 / count)  # A long series can show that its level is steadier.
        sums_of_squares = fit_smoothing(values, relative, kinds, seasons, bounds, states).tolist()
        parameter_counts = [2 + _TREND_PARAMETERS[form.trend] + period * (form.season != "N") for form in forms]
        best = min(range(len(forms)), key=lambda index: aicc(sums_of_squares[index], count, parameter_counts[index]))
        return cls(
            form=forms[best],
            parameters=bounds[best, 0],
            state=states[best],
            sum_of_squares=sums_of_squares[best],
            degrees_of_freedom=max(1, count - parameter_counts[best]),
        )

    def forecast(self, request: ForecastRequest, scale: float) -> Forecast:
        """The forecast, multiplied by `scale` back into the series' units.

        Variances follow Hyndman and others (2008), chapter 6, to the first order where errors are multiplicative.
        """
        alpha, beta, gamma, phi = self.parameters[:LEVEL].tolist()
        error_scale, level, slope = self.state[:3].tolist()
        beta = alpha * beta
        gamma = (1 - alpha) * gamma
        season = self.state[3:]
        steps = np.arange(request.horizon)
        multiplicative = self.form.season == "M"
        variance = self.sum_of_squares / self.degrees_of_freedom / error_scale**2
        damped_steps = np.cumsum(phi ** (steps + 1))
        indices = season[steps % len(season)]
        adjusted = level + slope * damped_steps + (0 if multiplicative else indices)
        factors = indices if multiplicative else 1
        psi_weights = np.append(1, (alpha + beta * damped_steps + gamma * ((steps + 1) % len(season) == 0))[:-1])
        error_scales = adjusted**2 if self.form.error == "M" else np.ones(len(steps))
        variances = variance * np.convolve(psi_weights**2, error_scales)[: len(steps)] * (factors * scale) ** 2
        reported_variance = variance * (scale**2 if self.form.error == "A" else 1)
        parameters: dict[str, object] = {"alpha": alpha, "level": level * scale, "variance": reported_variance}
        if self.form.trend != "N":
            parameters |= {"beta": beta, "phi": phi, "slope": slope * scale}
        if self.form.season != "N":
            parameters |= {"gamma": gamma, "season": season * (1 if multiplicative else scale)}
        return with_interval(
            f"ETS({','.join(self.form)})",
            parameters,
            mean=adjusted * factors * scale,
            variance=variances,
            coverage=request.coverage,
            degrees_of_freedom=self.degrees_of_freedom,
        )


class Ets(Forecaster, frozen=True):
    """Exponential smoothing of level, trend and season, with the form chosen by AICc (Hyndman and others, 2002)."""

    trend: Annotated[Literal["none", "additive", "damped"], Meta(description="The kind of trend")] | None = None
    season: Annotated[Literal["none", "additive", "multiplicative"], Meta(description="The kind of season")] | None = (
        None
    )

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
        return with_long_seasons(self._best, values, request)

    def _best(self, values: Floats, request: ForecastRequest) -> Forecast:
        scale = float(np.abs(values).mean()) or 1.0
        forms = _forms(self.trend, self.season, is_positive=bool(values.min() > 0), has_season=request.period > 1)
        return FittedEts.best(values / scale, forms, request.period).forecast(request, scale)


@cache
def _forms(trend: str | None, season: str | None, *, is_positive: bool, has_season: bool) -> tuple[EtsForm, ...]:
    """The forms to compare. A kind of season that was asked for gives way where the series cannot have it."""
    trends = [_LETTERS[trend]] if trend else list(_TREND_PARAMETERS)
    seasons = _SEASONS[: 2 + is_positive if has_season else 1]
    if season and _LETTERS[season] in seasons:
        seasons = _LETTERS[season]
    forms = map(EtsForm._make, product("AM"[: 1 + is_positive], trends, seasons))
    return tuple(form for form in forms if (form.error, form.season) != ("A", "M"))  # Those are unstable.
