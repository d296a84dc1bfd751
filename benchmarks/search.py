"""`evolve` against pymoo and pycma, on g01 to g11 and TSPLIB's tours, and against dynamic programming."""

import json
import statistics
import sys

import numpy as np

from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, print_row
from benchmarks.search_constrained import PROBLEMS
from benchmarks.search_peers import FUNCTIONS, peer_result, shift

SEEDS = range(10)
EVALUATIONS_PER_DIMENSION = 2000
FRONT_EVALUATIONS = 25_000
# The second objective of each, as a share of g.
ZDT = {"zdt1": "1 - sqrt(x[0]/g)", "zdt2": "1 - (x[0]/g)**2", "zdt3": "1 - sqrt(x[0]/g) - x[0]/g*sin(10*pi*x[0])"}
OPTIMAL_TOURS = {
    "gr17": 2085, "att48": 10628, "eil51": 426, "berlin52": 7542, "kroA100": 21282,
    "ch150": 6528, "a280": 2579, "pcb442": 50778, "pr1002": 259045,
}  # fmt: skip


def run(bench: Bench) -> None:
    for job in (speed, functions, constrained, fronts, tours, knapsacks):
        if bench.wants(job.__name__):
            job(bench)
            print()


def remembered(bench: Bench, *job: object):
    """The peers take ten minutes in all, so `--work` keeps their results."""
    path = bench.work / ("-".join(map(str, job)) + ".json")
    if not path.exists():
        path.write_text(json.dumps(peer_result(*job)))
    return json.loads(path.read_text())


def shifted(function: str, dimensions: int, evaluations: int, seed: int) -> list[object]:
    reach, formula, _ = FUNCTIONS[function]
    formula = formula.replace("z", f"(v - {shift(function, dimensions, seed).tolist()})")
    space = f"v[{dimensions}]={-reach}:{reach}"
    return ["evolve", "--minimize", formula, "--var", space, "--evaluations", evaluations, "--seed", seed]


def speed(bench: Bench) -> None:
    job = ["rastrigin", 30, 200_000, 0]
    peers = {name: [sys.executable, "-m", "benchmarks.search_peers", name, *map(str, job)] for name in ("ga", "de")}
    print_header(COMPARISON_HEADER)
    bench.compare("evolve, Rastrigin", mltool(*shifted(*job)), {f"pymoo {name}": peers[name] for name in peers}, 10)
    reached = [f"pymoo {name} {remembered(bench, name, *job):.2g}" for name in peers]
    print(f"\nReached: mltool {bench.report(*shifted(*job))['best']['value']:.2g},", ", ".join(reached))


def functions(bench: Bench) -> None:
    print_header(["function", "dimensions", "default", "`-a cma-es`", "pymoo GA", "pymoo DE", "pycma"])
    for function, dimensions in ((function, dimensions) for function in FUNCTIONS for dimensions in (10, 30)):
        jobs = [(function, dimensions, EVALUATIONS_PER_DIMENSION * dimensions, seed) for seed in SEEDS]
        ours = [[bench.report(*shifted(*job), *how)["best"]["value"] for job in jobs] for how in ([], ["-a", "cma-es"])]
        peers = [[remembered(bench, peer, *job) for job in jobs] for peer in ("ga", "de", "pycma")]
        print_row([function, dimensions, *(f"{statistics.median(values):.2g}" for values in ours + peers)])


def constrained(bench: Bench) -> None:
    print_header(["problem", "seeds within 0.1% of the optimum", "worst relative error"])
    for name, problem in PROBLEMS.items():
        found = [bench.report(*problem.arguments(), "--seed", seed)["best"] for seed in SEEDS]
        errors = [abs(best["value"] / problem.optimum - 1) if best["feasible"] else np.inf for best in found]
        print_row([name, f"{sum(error <= 1e-3 for error in errors)} of {len(SEEDS)}", f"{max(errors):.1g}"])


def fronts(bench: Bench) -> None:
    from pymoo.indicators.igd import IGD
    from pymoo.problems import get_problem

    print_header(["problem", "mltool, IGD", "pymoo NSGA-II, IGD"])
    for name, share in ZDT.items():
        second = f"g * ({share})".replace("g", "(1 + 9*mean(x[1:]))")
        problem = ["evolve", "--minimize", "x[0]", "--minimize", second, "--var", "x[30]=0:1"]
        reports = [bench.report(*problem, "--evaluations", FRONT_EVALUATIONS, "--seed", seed) for seed in SEEDS]
        ours = [[point["values"] for point in report["front"]] for report in reports]
        theirs = [remembered(bench, "nsga2", name, 30, FRONT_EVALUATIONS, seed) for seed in SEEDS]
        distance = IGD(get_problem(name).pareto_front())
        print_row([name, *(f"{np.median([distance(np.array(one)) for one in side]):.4f}" for side in (ours, theirs))])


def tours(bench: Bench) -> None:
    if not bench.data:
        return
    print_header(["instance", "seeds at the optimum", "worst optimality gap", "longest time"])
    for name, optimum in OPTIMAL_TOURS.items():
        lengths, seconds = [], []
        for seed in SEEDS:
            command = mltool(
                "evolve", "--tour", bench.data / "tsplib" / f"{name}.tsp", "--seed", seed, "-o", "tour.json"
            )
            seconds.append(bench.time(command).seconds)
            lengths.append(json.loads((bench.work / "tour.json").read_text())["best"]["value"])
        excess = max(lengths) / optimum - 1
        print_row([name, f"{lengths.count(optimum)} of {len(SEEDS)}", f"{excess:.2%}", f"{max(seconds):.1f} s"])


def knapsacks(bench: Bench) -> None:
    kinds = ("uncorrelated", "weakly correlated", "strongly correlated")
    print_header(["items", *kinds])
    for count in (50, 200, 1000):
        matches = [sum(knapsack_matches(bench, count, kind, seed) for seed in SEEDS) for kind in kinds]
        print_row([count, *(f"{matched} of {len(SEEDS)}" for matched in matches)])


def knapsack_matches(bench: Bench, count: int, kind: str, seed: int) -> bool:
    random = np.random.default_rng([seed, count])
    weights, noise = random.integers(1, 1001, (2, count))
    values = {"u": noise, "w": np.maximum(1, weights + noise // 5 - 100), "s": weights + 100}[kind[0]]
    capacity = int(weights.sum() * random.uniform(0.1, 0.7))
    best = np.zeros(capacity + 1, np.int32)
    for value, weight in zip(values.tolist(), weights.tolist(), strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    np.savetxt(bench.work / "items.csv", np.c_[values, weights], "%d", ",", header="value,weight", comments="")
    goals = ["--maximize", "sum(value)", "--subject-to", f"sum(weight) <= {capacity}"]
    report = bench.report("evolve", "--choose", "items.csv", *goals)
    return (report["best"]["value"], report["stopped"]) == (best[capacity], "optimal")
