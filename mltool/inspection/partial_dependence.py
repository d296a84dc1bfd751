"""Partial dependence (Friedman, 2001): the mean prediction with one feature set to each of its values in every row."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import systematic_sample
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers
from mltool.modelfile.profile import ColumnProfile
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime.run import Run
from mltool.validation.quantile_metrics import quantile_name

MAX_ROWS = 250
PREDICTION_BUDGET = 6000  # For one column, as far as there are that many.
MAX_CATEGORIES = 24
MAX_WORDS = 300


class PartialDependence(Struct, frozen=True):
    """The partial dependence of the prediction on one feature."""

    name: str
    kind: str
    values: list[float] | list[str]
    predictions: dict[str, list[float]]  # One for each value: of the target, a quantile, or the probability of a class.


def partial_dependence(model: SupervisedModel, data: Dataset, name: str, run: Run) -> PartialDependence:
    """Return the partial dependence on the named feature, averaged over a sample of the rows."""
    index = model.schema.features.index(name)
    target = model.target
    grid, values = _grid(data.columns[index], model.profile[index])
    data = data.take(systematic_sample(len(data), min(MAX_ROWS, PREDICTION_BUDGET // max(1, len(values)))))
    columns = data.take(np.tile(np.arange(len(data)), len(values))).columns
    columns[index] = grid.take(np.repeat(np.arange(len(values)), len(data)))
    predictions = model.predict(columns, len(values) * len(data), run).reshape(len(values), len(data), model.width)
    outputs = target.labels or [quantile_name("quantile", level) for level in target.levels] or [target.name]
    means = zip(outputs, predictions.mean(axis=1).T.tolist(), strict=True)
    shown = {output: curve for output, curve in means if target.positive in (None, output)}
    return PartialDependence(name, model.schema.kinds()[name], values, shown)


def _grid(column: Column, profile: ColumnProfile) -> tuple[Column, list[float] | list[str]]:
    """Return the values to try, as a column and as they are shown. Text is tried one common word at a time."""
    if isinstance(column, Categories):
        counts = np.zeros(0) if profile.counts is None else profile.counts
        codes = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES].astype(np.int32)
        return replace(column, codes=codes), [column.categories[code] for code in codes]
    if not isinstance(column, Numbers):
        words = column.vocabulary[:MAX_WORDS]
        return replace(column, starts=np.arange(len(words) + 1), ids=np.arange(len(words), dtype=np.int32)), words
    quantiles = np.zeros(0) if profile.quantiles is None else profile.quantiles
    inner = np.unique(quantiles[1:-1])  # One stray extreme would squeeze the rest of a chart into a corner.
    values = inner if len(inner) > 8 else np.unique(quantiles)
    if isinstance(column, Dates):
        moments = np.rint(values * 86_400).astype(np.int64).astype("datetime64[s]")
        return replace(column, values=values), np.datetime_as_string(moments, "auto").tolist()
    return replace(column, values=values), values.tolist()
