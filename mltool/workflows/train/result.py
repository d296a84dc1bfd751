"""What `train` reports."""

import numpy as np
from msgspec import Struct

from mltool.algorithms.fitting import rows_to_compare
from mltool.core.arrays import spread_sample
from mltool.core.dataset import Task
from mltool.core.learner import Exhibit, Learner
from mltool.core.run import Run
from mltool.features.leakage import Leak
from mltool.models.supervised import SupervisedModel
from mltool.validation.thresholds import Rule
from mltool.workflows.shared.assessment import Assessment, Scores, baseline_score, headline, score
from mltool.workflows.shared.columns import Ignored
from mltool.workflows.shared.independence import Holdout
from mltool.workflows.shared.preparation import Prepared
from mltool.workflows.shared.requirements import Outcome
from mltool.workflows.train.diagnosis import Diagnosis
from mltool.workflows.train.new_entities import NewEntities
from mltool.workflows.train.tuning import Tuning

TRAINING_SCORE_ROWS = 10_000


class Feature(Struct, frozen=True):
    name: str
    kind: str


class TrainResult(Struct, frozen=True):
    algorithm: str
    settings: Learner
    task: Task
    target: str
    labels: list[str]
    positive: str | None
    threshold: float | None
    rows: int
    unlabelled_rows: int  # Learned from as well, by a semi-supervised algorithm.
    features: list[Feature]
    ignored: list[Ignored]
    held_out: Assessment | None
    headline: list[str]
    training_rows_scored: int
    training_metrics: Scores
    training_baseline: Scores
    exhibits: list[Exhibit]
    holdout: Holdout
    leaks: list[Leak]
    weight: str | None
    new_entities: NewEntities | None = None
    threshold_rule: Rule | None = None  # How the threshold was chosen, unless it was given.
    validation: str | None = None  # How the held-out rows were chosen.
    validation_file: str | None = None
    requirements: list[Outcome] = []
    diagnosis: Diagnosis | None = None
    tuning: Tuning | None = None


def result_of(
    algorithm: str, learner: Learner, prepared: Prepared, model: SupervisedModel, held_out: Assessment | None, run: Run
) -> TrainResult:
    dataset, target = prepared.dataset, model.target
    sample = spread_sample(len(dataset), rows_to_compare(dataset) if learner.slow_to_predict else TRAINING_SCORE_ROWS)
    rows = dataset.take(sample)
    seen = prepared.scored(np.arange(len(dataset))[sample], model.predict(rows.columns, len(rows), run))
    return TrainResult(
        algorithm=algorithm,
        settings=learner,
        task=target.task,
        target=target.name,
        labels=target.labels,
        positive=target.positive,
        threshold=target.threshold,
        rows=len(dataset),
        unlabelled_rows=model.rows - len(dataset),
        features=[Feature(name, kind) for name, kind in prepared.schema.kinds().items()],
        ignored=prepared.ignored,
        held_out=held_out,
        headline=held_out.headline if held_out else headline(target),
        training_rows_scored=len(seen),
        training_metrics=score(target, seen),
        training_baseline=baseline_score(target, seen),
        exhibits=model.exhibits,
        holdout=prepared.holdout,
        leaks=prepared.leaks,
        weight=prepared.weight_column,
    )
