"""What `train` reports."""

import numpy as np
from msgspec import Struct

from mltool.algorithms.fitting import rows_to_compare
from mltool.columns.leak import Leak
from mltool.core.arrays import systematic_sample
from mltool.inspection.diagnosis import Diagnosis
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Learner, ReportTable
from mltool.jobs.train.new_entities import NewEntities
from mltool.jobs.train.tuning import Tuning
from mltool.modelfile.supervised import SupervisedModel
from mltool.preparation.columns import Ignored
from mltool.preparation.independence import Holdout
from mltool.preparation.supervised import Prepared
from mltool.runtime.run import Run
from mltool.scoring.assessment import Assessment, Scores, baseline_score, headline, score
from mltool.scoring.requirements import RequirementOutcome
from mltool.validation.thresholds import ThresholdRule

TRAINING_SCORE_ROWS = 10_000


class FeatureKind(Struct, frozen=True):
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
    features: list[FeatureKind]
    ignored: list[Ignored]
    held_out: Assessment | None
    headline: list[str]
    training_rows_scored: int
    training_metrics: Scores
    training_baseline: Scores
    report_tables: list[ReportTable]
    holdout: Holdout
    leaks: list[Leak]
    weight: str | None
    new_entities: NewEntities | None = None
    threshold_rule: ThresholdRule | None = None  # How the threshold was chosen, unless it was given.
    validation: str | None = None  # How the held-out rows were chosen.
    validation_file: str | None = None
    requirements: list[RequirementOutcome] = []
    diagnosis: Diagnosis | None = None
    tuning: Tuning | None = None


def result_of(
    algorithm: str, learner: Learner, prepared: Prepared, model: SupervisedModel, held_out: Assessment | None, run: Run
) -> TrainResult:
    dataset, target = prepared.dataset, model.target
    sample = systematic_sample(
        len(dataset), rows_to_compare(dataset) if learner.slow_to_predict else TRAINING_SCORE_ROWS
    )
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
        features=[FeatureKind(name, kind) for name, kind in prepared.schema.kinds().items()],
        ignored=prepared.ignored,
        held_out=held_out,
        headline=held_out.headline if held_out else headline(target),
        training_rows_scored=len(seen),
        training_metrics=score(target, seen),
        training_baseline=baseline_score(target, seen),
        report_tables=model.report_tables,
        holdout=prepared.holdout,
        leaks=prepared.leaks,
        weight=prepared.weight_column,
    )
