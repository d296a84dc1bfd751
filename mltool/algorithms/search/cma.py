"""CMA-ES, the covariance matrix adaptation evolution strategy, with active (negative) weights and restarts."""

import math
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher

MAX_WIDTH = 1000


class CmaState(Struct, frozen=True, forbid_unknown_fields=True):
    """The state of CMA-ES: the normal distribution from which points are drawn, and its evolution paths."""

    mean: Floats
    step_size: float = field(name="step")  # Sigma.
    covariance: Floats
    root: Floats  # Its square root, which is renewed only now and then.
    step_path: Floats  # The evolution path of the step size.
    covariance_path: Floats = field(name="shape_path")
    draws: Floats  # The standard normal numbers behind the points last asked.
    generations: int


class CmaConstants(NamedTuple):
    """The recombination weights and learning rates, with their symbols in Hansen's tutorial."""

    weights: Floats  # By rank; negative for the worse half.
    mu_eff: float  # The effective number of parents.
    step: float  # c_sigma, for the step size's evolution path.
    damping: float  # d_sigma.
    path: float  # c_c, for the covariance's evolution path.
    rank_one: float  # c_1.
    rank_mu: float  # c_mu.


@cache
def _rates(count: int, width: int) -> CmaConstants:
    """Hansen's default constants."""
    raw = math.log((count + 1) / 2) - np.log(np.arange(1, count + 1))
    better = raw[raw > 0]
    worse = raw[raw <= 0]
    mu_eff, worse_mu_eff = (float(half.sum() ** 2 / (half @ half)) for half in (better, worse))
    rank_one = 2 / ((width + 1.3) ** 2 + mu_eff)
    rank_mu = min(1 - rank_one, 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((width + 2) ** 2 + mu_eff))
    negative_scale = min(
        1 + rank_one / rank_mu, 1 + 2 * worse_mu_eff / (mu_eff + 2), (1 - rank_one - rank_mu) / (width * rank_mu)
    )
    step = (mu_eff + 2) / (width + mu_eff + 3)
    return CmaConstants(
        weights=np.concatenate([better / better.sum(), -negative_scale * worse / worse.sum()]),
        mu_eff=mu_eff,
        step=step,
        damping=1 + step + 2 * max(0, math.sqrt((mu_eff - 1) / (width + 1)) - 1),
        path=(4 + mu_eff / width) / (width + 4 + 2 * mu_eff / width),
        rank_one=rank_one,
        rank_mu=rank_mu,
    )


class CmaEs(Searcher, frozen=True):
    """CMA-ES (Hansen and Ostermeier, 2001) learns the size and the shape of good steps, so it suits narrow,
    slanting valleys and small budgets. Each restart doubles the population (Auger and Hansen, 2005)."""

    patience = 120

    step: Annotated[float, Meta(ge=1e-12, le=1, description="First step size, as a share of each range")] = 0.2

    def objection(self, space: SearchSpace) -> str | None:
        return f"it takes at most {MAX_WIDTH:,} variables" if space.width > MAX_WIDTH else None

    def default_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return (4 + int(3 * math.log(space.width))) << min(restarts, 8)

    def start(self, space: SearchSpace, first: Population, budget: int) -> CmaState:
        mean = first.best(len(first) // 2).points.mean(axis=0)
        identity = np.eye(space.width)
        return CmaState(
            mean=mean,
            step_size=self.step,
            covariance=identity,
            root=identity,
            step_path=0 * mean,
            covariance_path=0 * mean,
            draws=0 * first.points,
            generations=0,
        )

    def ask(self, space: SearchSpace, state: CmaState, random: Random) -> tuple[Floats, CmaState]:
        draws = random.standard_normal(state.draws.shape)
        unbounded = state.mean + state.step_size * draws @ state.root
        # The bounds are mirrors, so the distribution itself never meets an edge.
        return 1 - np.abs(unbounded % 2 - 1), replace(state, draws=draws)

    def tell(self, space: SearchSpace, state: CmaState, scored: Population) -> CmaState:
        width = space.width
        rates = _rates(len(scored), space.width)
        generations = state.generations + 1
        draws = state.draws[scored.order()]
        mean_draw = np.maximum(rates.weights, 0) @ draws
        mean_step = mean_draw @ state.root

        step_path = _cumulated(state.step_path, mean_draw, rates.step, rates.mu_eff)
        length = math.sqrt(step_path @ step_path) / (math.sqrt(width) * (1 - 1 / (4 * width) + 1 / (21 * width**2)))
        is_steady = length / math.sqrt(1 - (1 - rates.step) ** (2 * generations)) < 1.4 + 2 / (width + 1)
        covariance_path = _cumulated(state.covariance_path, mean_step * is_steady, rates.path, rates.mu_eff)

        weights = rates.weights * np.where(rates.weights < 0, width / (draws**2).sum(axis=1), 1)
        steps = draws @ state.root
        decay = 1 - rates.rank_mu * rates.weights.sum() - rates.rank_one
        decay += (not is_steady) * rates.rank_one * rates.path * (2 - rates.path)
        covariance = decay * state.covariance + rates.rank_one * np.outer(covariance_path, covariance_path)
        covariance += rates.rank_mu * (steps.T * weights) @ steps

        is_stale = generations % max(1, int(0.5 / (width * (rates.rank_one + rates.rank_mu)))) == 0
        growth = math.exp(min(1, rates.step / rates.damping * (length - 1)))
        return CmaState(
            mean=state.mean + state.step_size * mean_step,
            step_size=min(state.step_size * growth, 1 / math.sqrt(np.abs(covariance.diagonal()).mean() + 1e-200)),
            covariance=covariance,
            root=_square_root(covariance) if is_stale else state.root,
            step_path=step_path,
            covariance_path=covariance_path,
            draws=state.draws,
            generations=generations,
        )


def _cumulated(path: Floats, step: Floats, rate: float, mu_eff: float) -> Floats:
    """An evolution path after one more step."""
    return (1 - rate) * path + math.sqrt(rate * (2 - rate) * mu_eff) * step


def _square_root(covariance: Floats) -> Floats:
    """The symmetric square root of a covariance matrix."""
    eigenvalues, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(eigenvalues, 1e-18 * np.abs(eigenvalues).max())) @ axes.T
