"""Learners fitted on the same folds, a stage at a time, for as long as each keeps gaining.

The held-out rows come in parts. Whatever is chosen for the final model is also chosen for each part from the
other parts alone. That gives an estimate which no choice has flattered, with no further fitting.
"""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.early_stopping import EarlyStopping
from mltool.algorithms.fitting import Fitted, encoded, fit
from mltool.core.arrays import Floats, Ints
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner, Stage
from mltool.runtime.run import Goal, Run
from mltool.validation.folds import Fold, parts_of
from mltool.validation.held_out_loss import held_out_loss

PARTS = 5


class Finisher(NamedTuple):
    learner: Learner  # With the settings of its best stage.
    fits: list[Fitted]  # One for each fold, at that stage.
    predictions: Floats  # For each part, at the stage that the other parts chose.
    seconds: float


class Track:
    def __init__(self, dataset: Dataset, folds: Sequence[Fold], run: Run) -> None:
        self.dataset, self.folds = dataset, folds
        self.rows = np.concatenate([fold.held_out for fold in folds])
        self.truth = replace(dataset, columns=[]).take(self.rows)
        if len(folds) > 2:
            part = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
        else:
            part = parts_of(self.truth, [1] * PARTS, run.child("parts"))
        self.parts: list[Ints] = [np.flatnonzero(part == one) for one in np.unique(part)]
        self._truths = [self.truth.take(rows) for rows in self.parts]

    def race(self, learner: Learner, run: Run) -> Finisher:
        started, patience = time.monotonic(), EarlyStopping(self.truth, run.goal)
        lowest_elsewhere = np.full(len(self.parts), np.inf)
        fair = np.empty((len(self.rows), max(self.dataset.classes, 1)))
        for stages in self._laps(learner, run):
            predictions = np.concatenate([stage.predictions for stage in stages])
            losses = self._losses(predictions, run.goal)
            elsewhere = losses.sum() - losses if len(losses) > 1 else losses
            for part in np.flatnonzero(~(elsewhere >= lowest_elsewhere) | np.isinf(lowest_elsewhere)):
                fair[self.parts[part]], lowest_elsewhere[part] = predictions[self.parts[part]], elsewhere[part]
            if patience.is_best(float(losses.sum())):
                best = stages
            if patience.is_spent or run.is_late:
                break
        fits = [stage.model() for stage in best]
        return Finisher(replace(learner, **best[0].settings), fits, fair, time.monotonic() - started)

    def _losses(self, predictions: Floats, goal: Goal) -> Floats:
        """Each part's share of the mean loss. A part on which the metric is undefined has no say."""
        pairs = zip(self._truths, self.parts, strict=True)
        losses = np.array([held_out_loss(truth, predictions[rows], goal) * len(rows) for truth, rows in pairs])
        return (losses if goal.metric is None else np.where(np.isinf(losses), 0, losses)) / len(self.rows)

    def _laps(self, learner: Learner, run: Run) -> Iterator[Sequence[Stage]]:
        """The folds go in step, so that one stopping point serves them all. Their models come as `Fitted`."""
        if type(learner).stages is Learner.stages:
            yield run.each(lambda fold, own: self._only_stage(learner, fold, own), self.folds)
            return
        shared = run.among(len(self.folds))
        courses = [
            self._course(learner, fold, shared.child(index, 1 / len(self.folds)))
            for index, fold in enumerate(self.folds)
        ]
        while all(stages := list(run.map(lambda course: next(course, None), courses))):
            yield [stage for stage in stages if stage]

    def _only_stage(self, learner: Learner, fold: Fold, run: Run) -> Stage:
        fitted = fit(learner, self.dataset.take(fold.train), run)
        return Stage(fitted.predict(self.dataset.take(fold.held_out), run), lambda: fitted, {})

    def _course(self, learner: Learner, fold: Fold, run: Run) -> Iterator[Stage]:
        encoder, data = encoded(learner, self.dataset.take(fold.train), self.dataset.take(fold.held_out))

        def with_encoder(stage: Stage) -> Stage:
            return stage._replace(model=lambda: Fitted(replace(learner, **stage.settings), encoder, stage.model()))

        yield from map(with_encoder, learner.stages(data, run))
