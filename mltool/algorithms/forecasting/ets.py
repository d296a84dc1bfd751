from functools import cache
from itertools import product
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.forecasting.bands import aicc, banded
from mltool.algorithms.forecasting.seasons import Season, with_long_seasons
from mltool.core.arrays import Floats, Ints, Mask
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.kernels.smoothing import fit_smoothing

_LETTERS = {"none": "N", "additive": "A", "damped": "Ad", "multiplicative": "M"}
# A column for each of the kernel's parameters: where it starts, and its least and greatest values.
# A frozen level or a jumpy slope can fit a short past well, but forecasts badly, so the box rules both out.
_BOX = np.array([
    [0.3,    0.01, 0.01,   0.95, 0,       0],
    [0.1,    1e-4, 1e-4,   0.8,  -np.inf, -np.inf],
    [0.9999, 0.2,  0.9999, 0.98, np.inf,  np.inf],
])  # fmt: skip
ALPHA, BETA, GAMMA, PHI, LEVEL, SLOPE = range(6)
_SEASONS = "NAM"
_TREND_PARAMETERS = {"N": 0, "A": 2, "Ad": 3}


class Form(NamedTuple):
    error: str
    trend: str
    season: str


def first_states(values: Floats, kind: str, period: int) -> tuple[Floats, float, float]:
    """The season, level and slope, from a decomposition and a line through the first few values."""
    season = Season(np.zeros(period), 0) if kind == "N" else Season.of(values, period, kind == "M")
    first = values[: max(10, 2 * period)]
    first = first / season.along(0, len(first)) if kind == "M" else first - season.along(0, len(first))
    times = np.arange(len(first)) - (len(first) - 1) / 2
    slope = float(first @ times / (times @ times))
    return season.indices, first.sum() / len(first) + slope * (times[0] - 1), slope


@cache
def _layout(forms: tuple[Form, ...]) -> tuple[Mask, Ints, Mask, Floats]:
    """For each form: whether errors are relative, the kind of season, whether it has no trend, and its box."""
    errors, trends, seasons = np.array(forms).T
    boxes = np.tile(_BOX, (len(forms), 1, 1))
    boxes[trends == "N", :, BETA] = boxes[trends == "N", :, SLOPE] = boxes[seasons == "N", :, GAMMA] = 0
    boxes[trends != "Ad", :, PHI] = 1
    return errors == "M", np.array(list(map(_SEASONS.index, seasons))), trends == "N", boxes


class Smoothed(NamedTuple):
    """One form, fitted to values of about one in size."""

    form: Form
    point: Floats
    state: Floats
    squares: float
    freedom: int

    @classmethod
    def best(cls, values: Floats, forms: tuple[Form, ...], period: int) -> "Smoothed":
        relative, kinds, is_flat, boxes = _layout(forms)
        starts = [first_states(values, kind, period) for kind in _SEASONS[: kinds.max() + 1]]
        seasons, levels, slopes = map(np.array, zip(*starts, strict=True))
        boxes, states, count = boxes.copy(), np.zeros((len(forms), 3 + period)), len(values)
        boxes[:, 0, LEVEL], boxes[:, 0, SLOPE] = levels[kinds] + 5 * slopes[kinds] * is_flat, slopes[kinds] * ~is_flat
        boxes[:, 1, ALPHA] = min(_BOX[1, ALPHA], 15 / count)  # A long series can show that its level is steadier.
        squares = fit_smoothing(values, relative, kinds, seasons, boxes, states).tolist()
        sizes = [2 + _TREND_PARAMETERS[form.trend] + period * (form.season != "N") for form in forms]
        best = min(range(len(forms)), key=lambda index: aicc(squares[index], count, sizes[index]))
        return cls(forms[best], boxes[best, 0], states[best], squares[best], max(1, count - sizes[best]))

    def forecast(self, outlook: ForecastRequest, unit: float) -> Forecast:
        """Variances follow Hyndman and others (2008), chapter 6, to the first order where errors are relative."""
        (alpha, beta, gamma, phi), (typical, level, slope) = self.point[:4].tolist(), self.state[:3].tolist()
        beta, gamma, season, steps = alpha * beta, (1 - alpha) * gamma, self.state[3:], np.arange(outlook.horizon)
        multiplies, variance = self.form.season == "M", self.squares / self.freedom / typical**2
        reach, indices = np.cumsum(phi ** (steps + 1)), season[steps % len(season)]
        adjusted, factors = level + slope * reach + (0 if multiplies else indices), indices if multiplies else 1
        response = np.append(1, (alpha + beta * reach + gamma * ((steps + 1) % len(season) == 0))[:-1])
        sizes = adjusted**2 if self.form.error == "M" else np.ones(len(steps))
        variances = variance * np.convolve(response**2, sizes)[: len(steps)] * (factors * unit) ** 2
        spread = variance * (unit**2 if self.form.error == "A" else 1)
        parameters: dict[str, object] = {"alpha": alpha, "level": level * unit, "variance": spread}
        if self.form.trend != "N":
            parameters |= {"beta": beta, "phi": phi, "slope": slope * unit}
        if self.form.season != "N":
            parameters |= {"gamma": gamma, "season": season * (1 if multiplies else unit)}
        limits = banded(adjusted * factors * unit, variances, outlook.coverage, self.freedom)
        return Forecast(f"ETS({','.join(self.form)})", parameters, *limits)


class Ets(Forecaster, frozen=True):
    """Exponential smoothing of level, trend and season, with the form chosen by AICc (Hyndman and others, 2002)."""

    trend: Annotated[Literal["none", "additive", "damped"], Meta(description="The kind of trend")] | None = None
    season: Annotated[Literal["none", "additive", "multiplicative"], Meta(description="The kind of season")] | None = (
        None
    )

    def forecast_one(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        return with_long_seasons(self._best, values, outlook)

    def _best(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        unit = float(np.abs(values).mean()) or 1.0
        forms = _forms(self.trend, self.season, bool(values.min() > 0), outlook.period > 1)
        return Smoothed.best(values / unit, forms, outlook.period).forecast(outlook, unit)


@cache
def _forms(trend: str | None, season: str | None, is_positive: bool, has_season: bool) -> tuple[Form, ...]:
    """A kind of season that was asked for gives way where the series cannot have it."""
    trends = [_LETTERS[trend]] if trend else list(_TREND_PARAMETERS)
    seasons = _SEASONS[: 2 + is_positive if has_season else 1]
    if season and _LETTERS[season] in seasons:
        seasons = _LETTERS[season]
    forms = map(Form._make, product("AM"[: 1 + is_positive], trends, seasons))
    return tuple(form for form in forms if (form.error, form.season) != ("A", "M"))  # Those are unstable.
