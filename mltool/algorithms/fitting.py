"""The one way to fit a learner, and the one way to fit it on folds. Workflows and ensembles share them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats, Ints, blocks, spread_sample
from mltool.core.errors import UsageError
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Encoder, Learner, Model, ReportTable
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.validation.folds import Fold, enough_folds

PREDICTION_BLOCK = 16_384
SLOW_PREDICTION_BLOCK = 1024
TRIAL_ROWS = 2_000  # Held-out rows that are enough to choose a setting on.
TRIAL_PAIRS = 50_000_000  # Of a held-out row and a stored one.
FEWEST_COMPARED_ROWS = 500


class Fitted:
    """A model with the encoder that feeds it and the settings that made it."""

    def __init__(self, learner: Learner, encoder: Encoder, model: Model, trials: "OutOfFold | None" = None) -> None:
        self.learner = learner
        self.encoder = encoder
        self.model = model
        self.trials = trials  # Not saved. Intervals are made from these predictions.

    def predict(self, dataset: Dataset, run: Run | None = None) -> Floats:
        def predict_block(rows: slice) -> Floats:
            return self.model.predict(self.encoder.encode(dataset.take(rows)))

        size = SLOW_PREDICTION_BLOCK if self.learner.slow_to_predict else PREDICTION_BLOCK
        return spill.concatenate(list((run or Run()).map(predict_block, blocks(len(dataset), size))))

    def extras(self, dataset: Dataset) -> dict[str, Floats]:
        return self.model.extras(self.encoder.encode(dataset))

    def describe(self, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return self.model.describe(self.encoder, dataset, labels)


class Bagged(Learner, frozen=True):
    """A learner whose parts each leave some rows out, so that its one fit also predicts rows as if unseen."""

    @property
    def has_fair_bags(self) -> bool:
        """Whether those predictions are about as good as the whole model's."""
        raise NotImplementedError

    def fit_out_of_bag(self, dataset: Dataset, run: Run) -> "tuple[Fitted, OutOfFold]":
        raise NotImplementedError


class SelfScoring(Learner, frozen=True):
    """A learner whose own fits on folds give an honest estimate, so that `train` need not repeat them."""

    def folds(self, dataset: Dataset, run: Run) -> list[Fold]:
        raise NotImplementedError

    def fit_and_score(self, dataset: Dataset, run: Run) -> "tuple[Model, OutOfFold | None]":
        """Also predictions for the held-out rows of `folds`, which made no choice that bears on them."""
        raise NotImplementedError


def fit(learner: Learner, dataset: Dataset, run: Run, held_out: Dataset | None = None) -> Fitted:
    """Learn from every row. The encoder is fitted on these rows alone, so nothing leaks from held-out ones."""
    if dataset.weights is not None and not learner.weighs_rows:
        raise UsageError(f"{name_of(learner)} cannot weigh rows. Leave out --weight and --class-weight.")
    if isinstance(learner, SelfScoring):
        return Fitted(learner, learner.fit_encoder(dataset), *learner.fit_and_score(dataset, run))
    settled, trials = learner, None
    if learner.needs_validation and held_out is None:
        settled, trials = try_out(learner, dataset, trial_folds(dataset, run), run.child("trials", 0.6).within(0.6))
        run = run.child("final", 0.4)
    if isinstance(learner, Bagged) and learner.has_fair_bags:
        return learner.fit_out_of_bag(dataset, run)[0]
    encoder, data = encoded(learner, dataset, held_out)
    return Fitted(learner, encoder, settled.fit(data, run), trials)


def encoded(learner: Learner, dataset: Dataset, held_out: Dataset | None) -> tuple[Encoder, Encoded[Any]]:
    dataset = dataset.with_unlabelled() if learner.uses_unlabelled else dataset
    encoder = learner.fit_encoder(dataset)
    check = None if held_out is None else Encoded[Any](encoder.encode(held_out), held_out)
    return encoder, Encoded(encoder.encode_training(dataset), dataset, check)


class OutOfFold(NamedTuple):
    rows: Ints
    predictions: Floats  # For `rows`, each by the fold that did not learn from it.
    models: list[Model]


def cross_fit(learner: Learner, dataset: Dataset, folds: Sequence[Fold], run: Run, peek: bool = False) -> OutOfFold:
    """With `peek`, a learner may choose its settings on the held-out rows, which flatters their score."""

    def fit_fold(fold: Fold, run: Run) -> tuple[Floats, Model]:
        held_out = dataset.take(fold.held_out)
        fitted = fit(learner, dataset.take(fold.train), run, held_out if peek else None)
        known = fitted.model.held_out_predictions() if peek else None
        return fitted.predict(held_out, run) if known is None else known, fitted.model

    predictions, models = zip(*run.each(fit_fold, folds), strict=True)
    return OutOfFold(spill.concatenate([fold.held_out for fold in folds]), spill.concatenate(predictions), list(models))


class HyperparameterChoice(NamedTuple):
    settled: Learner
    out_of_fold: OutOfFold | None


def trial_folds(dataset: Dataset, run: Run) -> list[Fold]:
    return enough_folds(dataset, TRIAL_ROWS, run.child("trial folds")) if len(dataset) >= 10 else []


def rows_to_compare(dataset: Dataset) -> int:
    """How many rows to score a model on that compares each with its stored ones."""
    return min(max(TRIAL_PAIRS // len(dataset), FEWEST_COMPARED_ROWS), TRIAL_ROWS)


def try_out(learner: Learner, dataset: Dataset, folds: Sequence[Fold], run: Run) -> HyperparameterChoice:
    """Let a learner make its open choices on held-out rows."""
    if not folds:
        return HyperparameterChoice(learner.with_choices([], 1.0), None)
    if learner.slow_to_predict:
        folds = [Fold(train, held[spread_sample(len(held), rows_to_compare(dataset))]) for train, held in folds]
    result = cross_fit(learner, dataset, folds, run, peek=True)
    growth = len(dataset) * len(folds) / sum(len(fold.train) for fold in folds)
    return HyperparameterChoice(learner.with_choices(result.models, growth), result)


def with_chosen_hyperparameters(learner: Learner, dataset: Dataset, run: Run) -> Learner:
    """For a learner that will be fitted many times: its open choices, made once."""
    return try_out(learner, dataset, trial_folds(dataset, run), run).settled if learner.needs_validation else learner
