"""A searcher for a few dozen costly trials: it models the results so far, and tries where gain is likeliest."""

import math

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher
from mltool.validation.distributions import normal_below

BATCH = 2  # Fixed, so that the trials do not depend on the number of threads.
CANDIDATES = 1000
KERNEL_TRIES = 60
MOST_MODELLED = 120


class Process(Struct, frozen=True):
    """A Gaussian process with a Matérn 5/2 kernel and unit variance."""

    points: Floats
    values: Floats
    lengths: Floats
    noise: float

    def _kernel(self, others: Floats) -> Floats:
        gaps = (self.points[:, None] - others) / self.lengths
        reach = np.sqrt(5 * np.einsum("ijk,ijk->ij", gaps, gaps))
        return (1 + reach + reach**2 / 3) * np.exp(-reach)

    def _root(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self._kernel(self.points) + self.noise * np.eye(len(self.points))))

    def evidence(self) -> float:
        root = self._root()
        misfit = np.square(np.linalg.solve(root, self.values)).sum() / 2
        return float(-misfit - np.log(root.diagonal()).sum() - np.square(np.log(self.lengths)).sum() / 4)

    def expected_gains(self, candidates: Floats) -> Floats:
        root = self._root()
        shares = np.linalg.solve(root, self._kernel(candidates))
        spreads = np.sqrt(np.maximum(1 - np.square(shares).sum(axis=0), 1e-12))
        leads = (self.values.min() - np.linalg.solve(root, self.values) @ shares) / spreads
        return spreads * (leads * normal_below(leads) + np.exp(-(leads**2) / 2) / math.sqrt(2 * math.pi))


class ExpectedImprovement(Searcher, frozen=True):
    """Bayesian optimisation (Jones, Schonlau and Welch, 1998)."""

    patience = 1_000_000

    def usual_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return max(2, min(2 * space.width + 2, budget // 4))

    def start(self, space: SearchSpace, first: Population, budget: int) -> Population:
        return first

    def ask(self, space: SearchSpace, state: Population, random: Random) -> tuple[Floats, Population]:
        known = state.best(MOST_MODELLED)
        process = _fitted(_snapped(space, known.points), _softened(known.values[:, 0]), random)
        near = known.points[random.integers(min(3, len(known)), size=CANDIDATES)]
        near = near + random.normal(size=near.shape) * 10 ** random.uniform(-1.7, -0.5, (CANDIDATES, 1))
        candidates = _snapped(space, np.vstack([near, space.sample(CANDIDATES, random)]).clip(0, 1))
        asked = []
        for _ in range(BATCH):
            is_new = ~(candidates[:, None] == process.points).all(axis=2).any(axis=1)
            asked.append(candidates[np.argmax(np.where(is_new, process.expected_gains(candidates), -1))])
            # Supposing that it will do only as well as the median sends the next one elsewhere.
            values = np.append(process.values, np.median(process.values))
            process = Process(np.vstack([process.points, asked[-1]]), values, process.lengths, process.noise)
        return np.array(asked), state

    def tell(self, space: SearchSpace, state: Population, scored: Population) -> Population:
        return state.joined(scored)


def _snapped(space: SearchSpace, points: Floats) -> Floats:
    return space.encode(space.decode(points))


def _softened(values: Floats) -> Floats:
    """On a scale where a few very bad or failed trials do not flatten the differences among the good ones."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return np.zeros(len(values))
    excess = np.minimum(values, finite.max()) - finite.min()
    logs = np.log1p(excess / (float(np.median(excess)) or 1.0) * 3) + np.isinf(values)
    return (logs - logs.mean()) / (logs.std() or 1.0)


def _fitted(points: Floats, values: Floats, random: Random) -> Process:
    """The kernel with the most evidence, by a short random climb."""
    best = Process(points, values, np.full(points.shape[1], 0.7), 0.02)
    highest = best.evidence()
    for _ in range(KERNEL_TRIES):
        factors = np.exp(random.normal(size=points.shape[1] + 1) * 0.4)
        tried = Process(
            points, values, best.lengths * factors[1:], float(np.clip(best.noise * factors[0] ** 2, 1e-4, 1))
        )
        if (evidence := tried.evidence()) > highest:
            best, highest = tried, evidence
    return best
