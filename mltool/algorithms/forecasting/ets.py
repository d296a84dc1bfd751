from itertools import product
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.forecasting.bands import aicc, banded
from mltool.algorithms.forecasting.seasons import Season, with_long_seasons
from mltool.core.arrays import Floats
from mltool.core.forecaster import Forecast, Forecaster, Outlook
from mltool.kernels.smoothing import fit_smoothing

_LETTERS = {"none": "N", "additive": "A", "damped": "Ad", "multiplicative": "M"}
# A column for each of the kernel's parameters: where it starts, and its least and greatest values.
_BOX = np.array([
    [0.3,    0.01, 0.01,   0.95, 0,       0],
    [0.1,    1e-4, 1e-4,   0.8,  -np.inf, -np.inf],
    [0.9999, 0.3,  0.9999, 0.98, np.inf,  np.inf],
])  # fmt: skip
ALPHA, BETA, GAMMA, PHI, LEVEL, SLOPE = range(6)
_TREND_PARAMETERS = {"N": 0, "A": 2, "Ad": 3}


class Form(NamedTuple):
    error: str
    trend: str
    season: str


class Start(NamedTuple):
    """First states, from a decomposition and a line through the first few values."""

    season: Floats
    level: float
    slope: float

    @classmethod
    def of(cls, values: Floats, kind: str, period: int) -> "Start":
        season = Season(np.zeros(1), 0) if kind == "N" else Season.of(values, period, kind == "M")
        first = values[: max(10, 2 * period)]
        first = first / season.along(0, len(first)) if kind == "M" else first - season.along(0, len(first))
        times = np.arange(len(first)) - (len(first) - 1) / 2
        slope = float(first @ times / (times @ times))
        return cls(season.indices, first.sum() / len(first) + slope * (times[0] - 1), slope)


def _box(form: Form, start: Start, count: int) -> Floats:
    """A frozen level or a jumpy slope can fit a short past well, but forecasts badly. The box rules both out."""
    box = _BOX.copy()
    box[0, LEVEL], box[0, SLOPE], box[1, ALPHA] = start.level, start.slope, min(box[1, ALPHA], 15 / count)
    if form.trend == "N":
        box[0, LEVEL] += 5 * start.slope
        box[:, BETA] = box[:, SLOPE] = 0
    if form.trend != "Ad":
        box[:, PHI] = 1
    if form.season == "N":
        box[:, GAMMA] = 0
    return box


class Smoothed(NamedTuple):
    """One form, fitted to values of about one in size."""

    criterion: float
    form: Form
    point: Floats
    state: Floats
    squares: float
    freedom: int

    @classmethod
    def fit(cls, values: Floats, form: Form, start: Start) -> "Smoothed":
        box, state = _box(form, start, len(values)), np.zeros(3 + len(start.season))
        squares = fit_smoothing(
            values, start.season, form.error == "M", form.season == "M", box[0], box[1], box[2], state
        )
        parameters = 2 + _TREND_PARAMETERS[form.trend] + len(start.season) * (form.season != "N")
        return cls(
            aicc(squares, len(values), parameters), form, box[0], state, squares, max(1, len(values) - parameters)
        )

    def forecast(self, outlook: Outlook, unit: float) -> Forecast:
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

    def forecast_one(self, values: Floats, outlook: Outlook) -> Forecast:
        return with_long_seasons(self._best, values, outlook)

    def _best(self, values: Floats, outlook: Outlook) -> Forecast:
        unit = float(np.abs(values).mean()) or 1.0
        values, forms = values / unit, self._forms(bool(values.min() > 0), outlook.period > 1)
        starts = {kind: Start.of(values, kind, outlook.period) for kind in {form.season for form in forms}}
        fits = [Smoothed.fit(values, form, starts[form.season]) for form in forms]
        return min(fits, key=lambda fit: fit.criterion).forecast(outlook, unit)

    def _forms(self, is_positive: bool, has_season: bool) -> list[Form]:
        trends = [_LETTERS[self.trend]] if self.trend else list(_TREND_PARAMETERS)
        seasons = "NAM"[: 2 + is_positive if has_season else 1]
        if self.season and _LETTERS[self.season] in seasons:
            seasons = _LETTERS[self.season]
        forms = map(Form._make, product("AM"[: 1 + is_positive], trends, seasons))
        return [form for form in forms if (form.error, form.season) != ("A", "M")]  # Those are unstable.
