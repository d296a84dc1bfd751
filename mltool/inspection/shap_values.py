"""The `explain` option of `predict`: the features with the largest SHAP values in each row."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.instances.neighbour_model import NeighbourModel
from mltool.algorithms.registry import name_of
from mltool.algorithms.shap.sampled import explainer_of
from mltool.columns.target import Target
from mltool.core.arrays import Floats, Ints, blocks
from mltool.core.errors import UsageError, counted
from mltool.core.option_names import option
from mltool.inspection.anomaly_columns import AnomalyColumns
from mltool.inspection.named_values import NamedValues
from mltool.inspection.shap_scale import ShapScale
from mltool.interfaces.dataset import Column, Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.synthetic import synthetic_rows
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.table import Table

CHUNK_ROWS = 512


class ShapColumns:
    """Makes the `reason_N` and `effect_N` output columns: a feature with its value, and its SHAP value.

    The SHAP values are for the positive class, or with more than two classes for the predicted one.
    """

    def __init__(self, model: SupervisedModel, table: Table, count: int, run: Run) -> None:
        self._model = model
        self._run = run
        self._count = min(count, len(model.schema.features))
        self.names = _output_names(self._count)
        self._rows_done = 0
        self._explainer = explainer_of(model.fitted, Background(partial(synthetic_rows, model, run=run), run))
        self._named_values = NamedValues(model.schema, table)
        self.as_typed = self._named_values.as_typed
        self._directions = _directions(self._explainer, model.target)
        self._bases = self._explainer.base @ self._directions

    @property
    def meaning(self) -> ShapScale:
        """The unit and the base values of the SHAP values."""
        target = self._model.target
        method = self._explainer.method
        link = self._explainer.link
        subject = self._explainer.subject
        if target.labels:
            unit = "probability" if link == "identity" else "log odds"
        else:
            unit = " of the ".join(filter(None, ["log" * (link == "log"), target.transform])) or "value"
        if target.exposure:
            unit = "log rate" if link == "log" else "rate"
        subjects = [subject or target.positive or target.name] if len(self._bases) == 1 else target.labels
        return ShapScale(method, unit, dict(zip(subjects, self._bases.tolist(), strict=True)))

    def shap_values(self, dataset: Dataset, predictions: Floats) -> Floats:
        """Return the SHAP values, indexed by feature and then by row."""
        target = self._model.target
        rows = np.arange(len(dataset))
        chosen = predictions.argmax(axis=1) if len(self._bases) > 1 else np.zeros_like(rows)
        contributions = self._explainer.shap_values(dataset, np.ascontiguousarray(self._directions[:, chosen]))
        if self._explainer.method == "blended":  # Spread the remainder, so that the values add up to the prediction.
            predicted = target.transform_y(predictions[:, : len(self._directions)] @ self._directions)[rows, chosen]
            magnitudes = np.abs(contributions)
            remainder = predicted - self._bases[chosen] - contributions.sum(axis=0)
            contributions += remainder * magnitudes / np.maximum(magnitudes.sum(axis=0), 1e-300)
        return contributions

    def columns(self, batch: Batch, features: list[Column], predictions: Floats) -> Iterator[arrow.Values]:
        """Yield the output columns for one batch, in the order of `names`."""
        dataset = replace(Dataset.unlabelled(features, len(batch)), classes=len(self._model.target.labels))

        def largest(rows: slice) -> tuple[Ints, Floats]:
            contributions = self.shap_values(dataset.take(rows), predictions[rows]).T
            order = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, : self._count]
            return order, np.take_along_axis(contributions, order, axis=1) + 0.0

        chunks = map(self._report_progress, self._run.map(largest, blocks(len(batch), CHUNK_ROWS)))
        orders, contributions = map(np.vstack, zip(*chunks, strict=True))
        reasons = self._named_values.spell(batch, features, orders.T)
        for reason, contribution in zip(reasons, contributions.T, strict=True):
            yield arrow.without(reason, contribution == 0)
            yield arrow.from_numpy(contribution)

    def _report_progress(self, chunk: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
        self._rows_done += len(chunk[0])
        self._run.listener.status(counted(self._rows_done, "row"))
        return chunk


def _output_names(count: int) -> list[str]:
    return [f"{stem}_{rank + 1}" for rank in range(count) for stem in ("reason", "effect")]


def _directions(explainer: Explainer, target: Target) -> Floats:
    """Return the weight of each raw score (down) in each output that can be explained (across)."""
    scores = len(explainer.base)
    positive = target.positive_class
    if explainer.subject or not target.labels:
        return np.ones((1, 1))
    if positive is None:  # A softmax ignores what all the classes' scores have in common.
        return np.eye(scores) - (explainer.link == "logit") / scores
    is_positive = np.eye(2)[:, [positive]]
    return (2 * is_positive - 1)[-scores:] if explainer.link == "logit" else is_positive


class NeighbourColumns:
    """Makes the same output columns for k-nearest neighbours: a nearest training row, and its distance."""

    meaning = ShapScale("nearest cases", "distance", {})

    def __init__(self, model: SupervisedModel, cases: NeighbourModel, count: int, run: Run) -> None:
        self._model = model
        self._cases = cases
        self._run = run
        self._count = min(count, cases.kept_rows())
        self.names = _output_names(self._count)
        self.as_typed: list[str] = []

    def columns(self, batch: Batch, features: list[Column], predictions: Floats) -> Iterator[arrow.Values]:
        """Yield the output columns for one batch, in the order of `names`."""
        target = self._model.target
        dataset = Dataset.unlabelled(features, len(batch))
        parts = self._run.map(
            lambda rows: self._cases.nearest_rows(self._model.fitted.encoder.encode(dataset.take(rows)), self._count),
            blocks(len(batch), 4096),
        )
        for rows, distances, targets in zip(*(np.vstack(part).T for part in zip(*parts, strict=True)), strict=True):
            if target.labels:
                texts = target.spell(targets.astype(np.int64), typed=False)
            else:  # Twelve digits hide what a logarithm and its undoing leave behind.
                texts = arrow.strings([f"{value:.12g}" for value in target.inverse_transform_y(targets).tolist()])
            start, middle = arrow.strings(["row ", f": {target.name}="])
            yield arrow.joined([start, arrow.as_text(arrow.from_numpy(rows)), middle, texts], "")
            yield arrow.from_numpy(distances)


def explanation_columns(
    model: SupervisedModel | UnsupervisedModel, table: Table, count: int, run: Run
) -> ShapColumns | NeighbourColumns | AnomalyColumns:
    """Return the maker of `count` sets of explanation columns that suits the model."""
    if count < 1:
        raise UsageError(f"{option('explain')} takes the number of reasons for each row, at least 1")
    if isinstance(model, UnsupervisedModel):
        return AnomalyColumns(model, table, count, run)
    if isinstance(cases := model.fitted.model, NeighbourModel) and name_of(model.fitted.learner) == "knn":
        return NeighbourColumns(model, cases, count, run)
    return ShapColumns(model, table, count, run)
