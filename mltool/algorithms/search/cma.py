import math
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher

MAX_WIDTH = 1000


class Cloud(Struct, frozen=True, forbid_unknown_fields=True):
    """The normal distribution from which points are drawn."""

    mean: Floats
    step: float
    covariance: Floats
    root: Floats  # Its square root, which is renewed only now and then.
    step_path: Floats
    shape_path: Floats
    draws: Floats  # The standard normal numbers behind the points last asked.
    generations: int


class Rates(NamedTuple):
    weights: Floats  # By rank; negative for the worse half.
    mass: float  # The effective number of parents.
    step: float
    damping: float
    path: float
    rank_one: float
    rank_mu: float


@cache
def _rates(count: int, width: int) -> Rates:
    """Hansen's default constants."""
    raw = math.log((count + 1) / 2) - np.log(np.arange(1, count + 1))
    better, worse = raw[raw > 0], raw[raw <= 0]
    mass, worse_mass = (float(half.sum() ** 2 / (half @ half)) for half in (better, worse))
    rank_one = 2 / ((width + 1.3) ** 2 + mass)
    rank_mu = min(1 - rank_one, 2 * (mass - 1.75 + 1 / mass) / ((width + 2) ** 2 + mass))
    push = min(1 + rank_one / rank_mu, 1 + 2 * worse_mass / (mass + 2), (1 - rank_one - rank_mu) / (width * rank_mu))
    step = (mass + 2) / (width + mass + 3)
    return Rates(
        np.concatenate([better / better.sum(), -push * worse / worse.sum()]),
        mass,
        step,
        1 + step + 2 * max(0, math.sqrt((mass - 1) / (width + 1)) - 1),
        (4 + mass / width) / (width + 4 + 2 * mass / width),
        rank_one,
        rank_mu,
    )


class CovarianceAdaptation(Searcher, frozen=True):
    """CMA-ES (Hansen and Ostermeier, 2001) learns the size and the shape of good steps, so it suits narrow,
    slanting valleys and small budgets. Each restart doubles the population (Auger and Hansen, 2005)."""

    patience = 120

    step: Annotated[float, Meta(ge=1e-12, le=1, description="First step size, as a share of each range")] = 0.2

    def objection(self, space: SearchSpace) -> str | None:
        return f"it takes at most {MAX_WIDTH:,} variables" if space.width > MAX_WIDTH else None

    def usual_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return (4 + int(3 * math.log(space.width))) << min(restarts, 8)

    def start(self, space: SearchSpace, first: Population, budget: int) -> Cloud:
        mean, identity = first.best(len(first) // 2).points.mean(axis=0), np.eye(space.width)
        return Cloud(mean, self.step, identity, identity, 0 * mean, 0 * mean, 0 * first.points, 0)

    def ask(self, space: SearchSpace, state: Cloud, random: Random) -> tuple[Floats, Cloud]:
        draws = random.standard_normal(state.draws.shape)
        unbounded = state.mean + state.step * draws @ state.root
        # The bounds are mirrors, so the distribution itself never meets an edge.
        return 1 - np.abs(unbounded % 2 - 1), replace(state, draws=draws)

    def tell(self, space: SearchSpace, state: Cloud, scored: Population) -> Cloud:
        width, rates, generations = space.width, _rates(len(scored), space.width), state.generations + 1
        draws = state.draws[scored.order()]
        mean_draw = np.maximum(rates.weights, 0) @ draws
        mean_step = mean_draw @ state.root

        step_path = _cumulated(state.step_path, mean_draw, rates.step, rates.mass)
        length = math.sqrt(step_path @ step_path) / (math.sqrt(width) * (1 - 1 / (4 * width) + 1 / (21 * width**2)))
        is_steady = length / math.sqrt(1 - (1 - rates.step) ** (2 * generations)) < 1.4 + 2 / (width + 1)
        shape_path = _cumulated(state.shape_path, mean_step * is_steady, rates.path, rates.mass)

        weights = rates.weights * np.where(rates.weights < 0, width / (draws**2).sum(axis=1), 1)
        steps = draws @ state.root
        kept = 1 - rates.rank_mu * rates.weights.sum() - rates.rank_one
        kept += (not is_steady) * rates.rank_one * rates.path * (2 - rates.path)
        covariance = kept * state.covariance + rates.rank_one * np.outer(shape_path, shape_path)
        covariance += rates.rank_mu * (steps.T * weights) @ steps

        is_stale = generations % max(1, int(0.5 / (width * (rates.rank_one + rates.rank_mu)))) == 0
        growth = math.exp(min(1, rates.step / rates.damping * (length - 1)))
        return Cloud(
            state.mean + state.step * mean_step,
            min(state.step * growth, 1 / math.sqrt(np.abs(covariance.diagonal()).mean() + 1e-200)),
            covariance,
            _square_root(covariance) if is_stale else state.root,
            step_path,
            shape_path,
            state.draws,
            generations,
        )


def _cumulated(path: Floats, step: Floats, rate: float, mass: float) -> Floats:
    return (1 - rate) * path + math.sqrt(rate * (2 - rate) * mass) * step


def _square_root(covariance: Floats) -> Floats:
    spreads, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(spreads, 1e-18 * np.abs(spreads).max())) @ axes.T
