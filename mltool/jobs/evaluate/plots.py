"""What the plots of an evaluation show beyond its figures."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, systematic_sample
from mltool.inspection.permutation_importance import FeatureImportance, permutation_importance
from mltool.jobs.explain.job import read_sample
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.scoring.labelled_rows import LabelledRows
from mltool.tables.table import Table
from mltool.validation.associations import equal_frequency_bins
from mltool.validation.thresholds import ThresholdCurve

MOST_CURVES = 8
MOST_RESIDUALS = 20_000


class Diagnostics(Struct, frozen=True):
    cuts: dict[str, ThresholdCurve]  # For the positive class, or for each of the commonest against the rest.
    said: Floats  # A sample of the predicted values, or the mean probability in each band of rows.
    happened: Floats
    importance: list[FeatureImportance]


def diagnose(model: SupervisedModel, table: Table, answers: LabelledRows, run: Run) -> Diagnostics:
    target, y, predictions = model.target, answers.y, answers.predictions
    sample, _ = read_sample(model, table, replace(run, listener=Listener()))  # The first reading gave the warnings.
    has_answers = (sample.y < (len(target.labels) or np.inf)).any()
    importance = permutation_importance(model, sample, run) if has_answers else []
    if not target.labels:
        rows = systematic_sample(len(y), MOST_RESIDUALS)
        return Diagnostics({}, predictions[rows, 0], y[rows], importance)
    counts, positive = np.bincount(y.astype(np.int64), minlength=len(target.labels)), target.positive_class
    common = np.sort(np.argsort(-counts[: len(target.labels)], kind="stable")[:MOST_CURVES])
    classes = [one for one in (common if positive is None else [positive]) if 0 < counts[one] < len(y)]
    cuts = {target.labels[one]: ThresholdCurve.of(y == one, predictions[:, one], answers.weights) for one in classes}
    about = predictions.argmax(axis=1) if positive is None else np.full(len(y), positive)
    chances = predictions[np.arange(len(y)), about]
    bands = np.unique(equal_frequency_bins(chances, min(max(len(y) // 30, 3), 10)), return_inverse=True)[1]
    weights = np.ones(len(y)) if answers.weights is None else answers.weights
    said, happened = (
        np.bincount(bands, values * weights) / np.bincount(bands, weights) for values in (chances, y == about)
    )
    return Diagnostics(cuts, said, happened, importance)
