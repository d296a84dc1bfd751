"""`--select-features`: the columns on which a learner cross-validates best."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import cross_fit
from mltool.algorithms.search.evaluation_cache import Evaluation, EvaluationCache
from mltool.algorithms.settings import created
from mltool.core.arrays import Floats, Ints, systematic_sample
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.option_names import option
from mltool.core.vector_expressions import CONSTANTS, Scope
from mltool.interfaces.learner import Learner
from mltool.interfaces.search_space import SearchSpace
from mltool.jobs.evolve.costly import CostlyProblem
from mltool.jobs.evolve.goals import Goals, ObjectiveText, lookup_among, objectives_of
from mltool.jobs.evolve.items import digest
from mltool.options.evolve import EvolveOptions
from mltool.options.learning import ColumnOptions, LearningOptions
from mltool.preparation.supervised import prepare
from mltool.runtime.run import Run
from mltool.scoring.assessment import Scores, headline, metrics_of, score
from mltool.tables.table import Table
from mltool.validation.folds import Fold, k_folds, max_fold_count

FOLDS = 3
MOST_SEARCH_ROWS = 5000
MOST_CHECK_ROWS = 50_000
LEAST_ROWS_TO_HOLD_OUT = 100
PRICE_OF_A_FEATURE = 0.005  # The share of the loss that it has to save.
# Hundreds of fits need a quick learner, and one without chance in it.
QUICK_BOOSTING: Mapping[str, object] = {
    "trees": 40, "leaves": 12, "learning_rate": 0.15, "subsample": 1, "feature_fraction": 1, "early_stopping": False,
}  # fmt: skip


def _learning_options(options: EvolveOptions) -> LearningOptions:
    if options.target is None:
        raise UsageError(f"name the column to predict with {option('target', 'COL')}")
    return LearningOptions(
        target=[options.target],
        task=options.task,
        columns=ColumnOptions(features=options.features, ignore=options.ignore),
        group=options.group,
        time=options.time,
        independent_rows=options.independent_rows,
    )


def _stored_options(options: EvolveOptions) -> dict[str, Any]:
    """The options as a checkpoint's checksum has them. The keys are part of the file format."""
    chosen = {"features": options.features, "ignore": options.ignore}
    return {
        "target": options.target,
        "target_options": {"task": options.task, "positive": None, "log": False},
        "columns": chosen | {"id": None, "derive": {}, "keep_places": False},
        "weight": None,
        "balance_classes": False,
        "group": options.group,
        "time": options.time,
        "more_targets": [],
    } | ({"independent_rows": True} if options.independent_rows else {})


class FeaturesProblem(CostlyProblem):
    kind = "select-features"

    def __init__(self, options: EvolveOptions, table: Table, run: Run) -> None:
        name = options.learner or "boosting"
        self._learner = created(name, Learner, {} if options.learner else QUICK_BOOSTING)
        prepared = prepare(table, _learning_options(options), run)
        self._prepared, self._dataset, self._target = prepared, prepared.dataset, prepared.target
        if self._target.task not in self._learner.tasks:
            raise UsageError(f"{name} does not do {self._target.task}, which {quoted(self._target.name)} calls for")
        if max_fold_count(self._dataset) < (2 if prepared.holdout.by == "entity" else 4) * FOLDS:
            raise DataError(f"{table.label} has too few rows, groups or times to compare features on")
        if prepared.ignored:
            run.listener.note(f"set aside before the search: {listed(column.name for column in prepared.ignored)}.")
        if prepared.holdout.is_inferred and prepared.holdout.by != "row":
            run.listener.note(prepared.holdout.sentence())
        self._run, self._names = run, [column.name for column in self._dataset.columns]
        self._check, self._rows = self._divide()
        self._folds = k_folds(self._dataset.take(self._rows), FOLDS, run.child("folds"))
        loss = "log_loss" if self._target.labels else "rmse"
        usual = [ObjectiveText("minimize", f"{loss} * (1 + {PRICE_OF_A_FEATURE} * features)")]
        self.goals = Goals(objectives_of(options) or usual, ["features >= 1", *options.subject_to])
        self.goals.check_names(["features", *metrics_of(self._target)], "figure")
        self.space = SearchSpace.of_bits(len(self._names))
        self.memo = EvaluationCache(self._measure, run)
        self.identity = [name, self._names, _stored_options(options), digest(prepared.hashes)]
        self.default_budget, self.distinct_points = min(1000, 100 + 15 * len(self._names)), self.space.size - 1

    def _divide(self) -> tuple[Fold | None, Ints]:
        """A fold whose held-out rows the search never sees, and the rows that it does."""
        rows, check = np.arange(len(self._dataset)), None
        if len(rows) >= LEAST_ROWS_TO_HOLD_OUT:
            [fold] = k_folds(self._dataset, 5, self._run.child("check"), only=1)
            rows, check = fold.train, Fold(*(part[systematic_sample(len(part), MOST_CHECK_ROWS)] for part in fold))
        if len(rows) > MOST_SEARCH_ROWS:
            self._run.listener.note(f"the search used a sample of {MOST_SEARCH_ROWS:,} rows.")
        return check, rows[systematic_sample(len(rows), MOST_SEARCH_ROWS)]

    def is_plain(self, name: str) -> bool:
        return name.lower() == "features" or name in CONSTANTS

    def plain_scope(self, points: Floats) -> Scope:
        counts = (points >= 0.5).sum(axis=1, keepdims=True) * 1.0
        return Scope(lookup_among(["features"], lambda name, form: counts), len(points))

    def key(self, point: Floats) -> str:
        return "".join(np.where(point >= 0.5, "1", "0"))

    def initial_population(self, points: Floats) -> Floats:
        """The whole table is among them, so that the result is never behind it."""
        return np.vstack([np.full(self.space.width, 0.75), points[1:]])

    def _scores(self, key: str, rows: Ints, folds: Sequence[Fold]) -> Scores:
        columns = [column for column, bit in zip(self._dataset.columns, key, strict=True) if bit == "1"]
        dataset = replace(self._dataset, columns=columns).take(rows)
        run = replace(self._run.single_threaded(), share=0)
        held_out, predictions, _ = cross_fit(self._learner, dataset, folds, run)
        return score(self._target, self._prepared.scored(rows[held_out], self._target.inverse_transform_y(predictions)))

    def _measure(self, key: str, run: Run) -> Evaluation:
        scores = self._scores(key, self._rows, self._folds)
        return Evaluation({name: float(value) for name, value in scores.items() if value is not None})

    def _chosen(self, key: str) -> list[str]:
        return [name for name, bit in zip(self._names, key, strict=True) if bit == "1"]

    def details(self, point: Floats) -> dict[str, Any]:
        outputs = self.outputs(point)
        shown = {name: outputs[name] for name in headline(self._target) if name in outputs}
        return {"chosen": self._chosen(self.key(point)), "outputs": shown}

    def trial_rows(self) -> list[dict[str, Any]]:
        return [{"chosen": self._chosen(key), **trial.outputs} for key, trial in self.memo.in_order().items()]

    def appraise(self, point: Floats) -> dict[str, Any]:
        if not (check := self._check) or "1" not in self.key(point):
            self._run.listener.note("the scores come from rows that chose the features, so they flatter them.")
            return {}
        keys, rows = {"chosen": self.key(point), "all": "1" * len(point)}, np.arange(len(self._dataset))
        found = self._run.distributed_map(lambda key: self._scores(key, rows, [check]), list(keys.values()))
        shown = [{name: scores[name] for name in headline(self._target)} for scores in found]
        return {"held_out": dict(zip(keys, shown, strict=True))}
