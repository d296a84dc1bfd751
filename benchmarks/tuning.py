"""`--tune` against random search with as many trials, by the held-out loss that each reaches."""

import statistics

from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, print_header, print_row
from benchmarks.tables import splits_of
from mltool.algorithms.ensembles.members import parse_learner
from mltool.algorithms.hyperparameters import declared_ranges
from mltool.algorithms.search.bayesian import BayesianOptimisation
from mltool.algorithms.tuning import HyperparameterSearch
from mltool.options.learning import LearningOptions
from mltool.options.reading import ReadOptions
from mltool.preparation.supervised import prepare
from mltool.runtime.run import Run
from mltool.tables.table import Table

TRIALS = 40
TABLES = ["auto-mpg.data", "concrete.csv", "german.csv", "pima-indians-diabetes.csv"]
ALGORITHMS = ["boosting:trees=200", "svm", "forest:trees=30"]


class RandomSearch(BayesianOptimisation, frozen=True):
    def ask(self, space, state, random):
        return random.random((2, space.width)), state


def run(bench: Bench) -> None:
    if not bench.data:
        return
    print_header(["algorithm", "searches", "better than random", "worse", "loss over random's"])
    for name in filter(bench.wants, ALGORITHMS):
        ratios = [_ratio(bench, name, table, seed) for table in TABLES for seed in range(bench.rounds)]
        counts = sum(ratio < 1 for ratio in ratios), sum(ratio > 1 for ratio in ratios)
        print_row([f"`{name}`", len(ratios), *counts, f"{statistics.geometric_mean(ratios):.3f}"])


def _ratio(bench: Bench, name: str, table: str, seed: int) -> float:
    (split,), run = splits_of(bench, table, 1), Run(seed=seed, threads=2)
    dataset = prepare(
        Table.open(str(split.train), ReadOptions(), run), LearningOptions(target=[split.target]), run
    ).dataset
    learner = parse_learner(name, None)
    ranges = {setting: one for setting, one in declared_ranges(type(learner)).items() if setting not in name}
    with threadpool_limits(1):
        guided, at_random = (
            HyperparameterSearch(ranges, TRIALS, searcher=searcher).search(learner, dataset, run)[0].loss
            for searcher in (BayesianOptimisation(), RandomSearch())
        )
    return (guided / at_random) ** (1 if dataset.classes else 0.5)
