"""Bayesian optimisation, for a few dozen costly trials: a Gaussian process surrogate with expected improvement."""

import math

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher
from mltool.validation.distributions import normal_cdf

BATCH = 2  # Fixed, so that the trials do not depend on the number of threads.
CANDIDATES = 1000
KERNEL_TRIES = 60
MAX_MODELLED = 120


class GaussianProcess(Struct, frozen=True):
    """A Gaussian process with a Matérn 5/2 kernel and unit variance."""

    points: Floats
    values: Floats
    length_scales: Floats
    noise: float

    def _kernel(self, others: Floats) -> Floats:
        offsets = (self.points[:, None] - others) / self.length_scales
        distances = np.sqrt(5 * np.einsum("ijk,ijk->ij", offsets, offsets))
        return (1 + distances + distances**2 / 3) * np.exp(-distances)

    def _cholesky(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self._kernel(self.points) + self.noise * np.eye(len(self.points))))

    def log_marginal_likelihood(self) -> float:
        """The log marginal likelihood, up to a constant, with a log-normal prior on the length scales."""
        cholesky = self._cholesky()
        misfit = np.square(np.linalg.solve(cholesky, self.values)).sum() / 2
        return float(-misfit - np.log(cholesky.diagonal()).sum() - np.square(np.log(self.length_scales)).sum() / 4)

    def expected_improvement(self, candidates: Floats) -> Floats:
        """The expected improvement at each candidate."""
        cholesky = self._cholesky()
        solved = np.linalg.solve(cholesky, self._kernel(candidates))
        deviations = np.sqrt(np.maximum(1 - np.square(solved).sum(axis=0), 1e-12))
        z_scores = (self.values.min() - np.linalg.solve(cholesky, self.values) @ solved) / deviations
        return deviations * (z_scores * normal_cdf(z_scores) + np.exp(-(z_scores**2) / 2) / math.sqrt(2 * math.pi))


class BayesianOptimisation(Searcher, frozen=True):
    """Bayesian optimisation (Jones, Schonlau and Welch, 1998)."""

    patience = 1_000_000

    def default_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return max(2, min(2 * space.width + 2, budget // 4))

    def start(self, space: SearchSpace, first: Population, budget: int) -> Population:
        return first

    def ask(self, space: SearchSpace, state: Population, random: Random) -> tuple[Floats, Population]:
        known = state.best(MAX_MODELLED)
        process = _fitted_process(_snapped(space, known.points), _warped(known.values[:, 0]), random)
        near = known.points[random.integers(min(3, len(known)), size=CANDIDATES)]
        near = near + random.normal(size=near.shape) * 10 ** random.uniform(-1.7, -0.5, (CANDIDATES, 1))
        candidates = _snapped(space, np.vstack([near, space.sample(CANDIDATES, random)]).clip(0, 1))
        asked = []
        for _ in range(BATCH):
            is_new = ~(candidates[:, None] == process.points).all(axis=2).any(axis=1)
            asked.append(candidates[np.argmax(np.where(is_new, process.expected_improvement(candidates), -1))])
            # The constant liar: supposing that it does only as well as the median sends the next one elsewhere.
            values = np.append(process.values, np.median(process.values))
            process = GaussianProcess(
                np.vstack([process.points, asked[-1]]), values, process.length_scales, process.noise
            )
        return np.array(asked), state

    def tell(self, space: SearchSpace, state: Population, scored: Population) -> Population:
        return state.joined(scored)


def _snapped(space: SearchSpace, points: Floats) -> Floats:
    """The points with each discrete gene moved to the middle of its value's range."""
    return space.encode(space.decode(points))


def _warped(values: Floats) -> Floats:
    """The values on a standardised log scale, where a few bad or failed trials do not flatten the good ones."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return np.zeros(len(values))
    excess = np.minimum(values, finite.max()) - finite.min()
    logs = np.log1p(excess / (float(np.median(excess)) or 1.0) * 3) + np.isinf(values)
    return (logs - logs.mean()) / (logs.std() or 1.0)


def _fitted_process(points: Floats, values: Floats, random: Random) -> GaussianProcess:
    """The Gaussian process whose kernel has the highest marginal likelihood, by a short random hill climb."""
    best = GaussianProcess(points, values, np.full(points.shape[1], 0.7), 0.02)
    highest = best.log_marginal_likelihood()
    for _ in range(KERNEL_TRIES):
        factors = np.exp(random.normal(size=points.shape[1] + 1) * 0.4)
        tried = GaussianProcess(
            points, values, best.length_scales * factors[1:], float(np.clip(best.noise * factors[0] ** 2, 1e-4, 1))
        )
        if (likelihood := tried.log_marginal_likelihood()) > highest:
            best = tried
            highest = likelihood
    return best
