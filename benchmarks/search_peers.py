"""The test functions, and pymoo and pycma on them. As a script: PEER FUNCTION DIMENSIONS EVALUATIONS SEED."""

import sys

import numpy as np

# Each has its least value, 0, at z = 0. The text is both mltool's formula and the peers' NumPy.
FUNCTIONS = {
    "sphere": (5.12, "sum(z**2)", lambda z: (z**2).sum(1)),
    "rosenbrock": (
        5.0,
        "sum(100*(z[1:] + 1 - (z[:-1] + 1)**2)**2 + z[:-1]**2)",
        lambda z: (100 * (z[:, 1:] + 1 - (z[:, :-1] + 1) ** 2) ** 2 + z[:, :-1] ** 2).sum(1),
    ),
    "rastrigin": (5.12, "sum(z**2 - 10*cos(2*pi*z) + 10)", lambda z: (z**2 - 10 * np.cos(2 * np.pi * z) + 10).sum(1)),
    "ackley": (
        32.768,
        "20 - 20*exp(-0.2*sqrt(mean(z**2))) + e - exp(mean(cos(2*pi*z)))",
        lambda z: 20 - 20 * np.exp(-0.2 * np.sqrt((z**2).mean(1))) + np.e - np.exp(np.cos(2 * np.pi * z).mean(1)),
    ),
}


def shift(function, dimensions, seed):
    """Where the optimum is: anywhere in the middle 60% of each range, and elsewhere for each seed."""
    return (np.random.default_rng(seed).uniform(-0.6, 0.6, dimensions) * FUNCTIONS[function][0]).round(3)


def with_pymoo(name, function, dimensions, evaluations, seed):
    from pymoo.algorithms.soo.nonconvex.de import DE
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    (reach, _, formula), centre = FUNCTIONS[function], shift(function, dimensions, seed)

    class Shifted(Problem):
        def _evaluate(self, x, out):
            out["F"] = formula(x - centre)

    problem = Shifted(n_var=dimensions, xl=-reach, xu=reach)
    return float(minimize(problem, {"ga": GA, "de": DE}[name](), ("n_eval", evaluations), seed=seed).F[0])


def with_pycma(function, dimensions, evaluations, seed):
    """With restarts, or it would leave most of its evaluations unused."""
    import cma

    (reach, _, formula), centre = FUNCTIONS[function], shift(function, dimensions, seed)
    random, values = np.random.default_rng(seed + 1000), []

    def batch(points):
        found = formula(np.array(points) - centre).tolist()
        values.extend(found)
        return found

    def start():
        return random.uniform(-reach, reach, dimensions)

    options = {"bounds": [-reach, reach], "maxfevals": evaluations, "seed": seed + 1, "verbose": -9, "verb_log": 0}
    cma.fmin2(None, start, reach / 2, options, restarts=9, parallel_objective=batch)
    return min(values[:evaluations])


def zdt_front(name, evaluations, seed):
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    return minimize(get_problem(name), NSGA2(), ("n_eval", evaluations), seed=seed).F.tolist()


def peer_result(peer, function, dimensions, evaluations, seed):
    if peer == "nsga2":
        return zdt_front(function, evaluations, seed)
    if peer == "pycma":
        return with_pycma(function, dimensions, evaluations, seed)
    return with_pymoo(peer, function, dimensions, evaluations, seed)


if __name__ == "__main__":
    print(peer_result(*sys.argv[1:3], *map(int, sys.argv[3:])))
