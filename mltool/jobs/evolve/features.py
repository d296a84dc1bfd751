"""`--select-features`: the columns on which a learner cross-validates best."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import cross_fit
from mltool.algorithms.search.memo import Evaluation, EvaluationCache
from mltool.algorithms.settings import created
from mltool.columns.target import TargetOptions
from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.vector_expressions import CONSTANTS, Scope
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Learner
from mltool.interfaces.search_space import SearchSpace
from mltool.jobs.evolve.costly import CostlyProblem
from mltool.jobs.evolve.goals import Goals, ObjectiveText, lookup_among
from mltool.jobs.evolve.items import digest
from mltool.jobs.evolve.request import Request
from mltool.preparation.columns import ColumnOptions
from mltool.preparation.supervised import DataOptions, prepare
from mltool.runtime.run import Run
from mltool.scoring.assessment import Scores, headline, metrics_of, score
from mltool.tables.table import Table
from mltool.validation.folds import Fold, k_folds, most_folds

FOLDS = 3
MOST_SEARCH_ROWS = 5000
MOST_CHECK_ROWS = 50_000
LEAST_ROWS_TO_HOLD_OUT = 100
PRICE_OF_A_FEATURE = 0.005  # The share of the loss that it has to save.
# Hundreds of fits need a quick learner, and one without chance in it.
QUICK_BOOSTING: Mapping[str, object] = {
    "trees": 40, "leaves": 12, "learning_rate": 0.15, "subsample": 1, "feature_fraction": 1, "early_stopping": False,
}  # fmt: skip


def _data_options(request: Request) -> DataOptions:
    if request.target is None:
        raise UsageError("name the column to predict with -t COL")
    task, columns = Task(request.task) if request.task else None, ColumnOptions(request.features, request.ignore)
    return DataOptions(
        request.target,
        TargetOptions(task),
        columns,
        group=request.group,
        time=request.time,
        independent_rows=request.independent_rows,
    )


def _stored_options(data: DataOptions) -> dict[str, Any]:
    """The options as a checkpoint's checksum has them. The keys are part of the file format."""
    target = {"task": data.target_options.task, "positive": None, "log": False}
    chosen = {"features": data.columns.features, "ignore": data.columns.ignore}
    return {
        "target": data.target,
        "target_options": target,
        "columns": chosen | {"id": None, "derive": {}, "keep_places": False},
        "weight": None,
        "balance_classes": False,
        "group": data.group,
        "time": data.time,
        "more_targets": [],
    } | ({"independent_rows": True} if data.independent_rows else {})


class FeaturesProblem(CostlyProblem):
    kind = "select-features"

    def __init__(self, request: Request, table: Table, run: Run) -> None:
        name = request.learner or "boosting"
        self._learner = created(name, Learner, {} if request.learner else QUICK_BOOSTING)
        data = _data_options(request)
        prepared = prepare(table, data, run)
        self._prepared, self._dataset, self._target = prepared, prepared.dataset, prepared.target
        if self._target.task not in self._learner.tasks:
            raise UsageError(f"{name} does not do {self._target.task}, which {quoted(self._target.name)} calls for")
        if most_folds(self._dataset) < (2 if prepared.holdout.by == "entity" else 4) * FOLDS:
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
        self.goals = Goals(request.aims or usual, ["features >= 1", *request.subject_to])
        self.goals.check_names(["features", *metrics_of(self._target)], "figure")
        self.space, self.memo, self.inputs = (
            SearchSpace.of_bits(len(self._names)),
            EvaluationCache(self._measure, run),
            table.files,
        )
        self.identity = [name, self._names, _stored_options(data), digest(prepared.hashes)]
        self.usual_budget, self.distinct_points = min(1000, 100 + 15 * len(self._names)), self.space.size - 1

    def _divide(self) -> tuple[Fold | None, Ints]:
        """A fold whose held-out rows the search never sees, and the rows that it does."""
        rows, check = np.arange(len(self._dataset)), None
        if len(rows) >= LEAST_ROWS_TO_HOLD_OUT:
            [fold] = k_folds(self._dataset, 5, self._run.child("check"), only=1)
            rows, check = fold.train, Fold(*(part[spread_sample(len(part), MOST_CHECK_ROWS)] for part in fold))
        if len(rows) > MOST_SEARCH_ROWS:
            self._run.listener.note(f"the search used a sample of {MOST_SEARCH_ROWS:,} rows.")
        return check, rows[spread_sample(len(rows), MOST_SEARCH_ROWS)]

    def is_plain(self, name: str) -> bool:
        return name.lower() == "features" or name in CONSTANTS

    def plain_scope(self, points: Floats) -> Scope:
        counts = (points >= 0.5).sum(axis=1, keepdims=True) * 1.0
        return Scope(lookup_among(["features"], lambda name, form: counts), len(points))

    def key(self, point: Floats) -> str:
        return "".join(np.where(point >= 0.5, "1", "0"))

    def openers(self, points: Floats) -> Floats:
        """The whole table is among them, so that the result is never behind it."""
        return np.vstack([np.full(self.space.width, 0.75), points[1:]])

    def _scores(self, key: str, rows: Ints, folds: Sequence[Fold]) -> Scores:
        columns = [column for column, bit in zip(self._dataset.columns, key, strict=True) if bit == "1"]
        dataset = replace(self._dataset, columns=columns).take(rows)
        run = replace(self._run.alone(), share=0)
        held_out, predictions, _ = cross_fit(self._learner, dataset, folds, run)
        return score(self._target, self._prepared.scored(rows[held_out], self._target.from_model(predictions)))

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
        found = self._run.spread(lambda key: self._scores(key, rows, [check]), list(keys.values()))
        shown = [{name: scores[name] for name in headline(self._target)} for scores in found]
        return {"held_out": dict(zip(keys, shown, strict=True))}
