"""`predict --explain`: the columns that did most to each row's prediction."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mltool.algorithms.instances.cases import Cases
from mltool.algorithms.registry import name_of
from mltool.algorithms.shap.sampled import explainer_of
from mltool.columns.target import Target
from mltool.core.arrays import Floats, Ints, blocks
from mltool.core.errors import UsageError, counted
from mltool.encoders.linear import MISSING_CATEGORY
from mltool.inspection.effect_units import EffectUnits
from mltool.interfaces.dataset import Column, Dataset, Numbers
from mltool.interfaces.explainer import Background, Explainer
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.typical import typical_rows
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.cells.items import guarded
from mltool.tables.table import Table

CHUNK_ROWS = 512
LONGEST_VALUE = 60


class Reasons:
    """The effects are on the positive class, or with more than two classes on the one that is predicted."""

    def __init__(self, model: SupervisedModel, table: Table, count: int, run: Run) -> None:
        self._model, self._run, self._count = model, run, min(count, len(model.schema.features))
        self.names, self._done = _names(self._count), 0
        self._explainer = explainer_of(model.fitted, Background(partial(typical_rows, model, run=run), run))
        derived = {one.name for one in model.schema.derived}
        self._inputs = [None if name in derived else table.column(name) for name in model.schema.features]
        self.as_typed = list(filter(None, self._inputs))
        self._directions = _directions(self._explainer, model.target)
        self._bases = self._explainer.base @ self._directions

    @property
    def meaning(self) -> EffectUnits:
        target, (method, link, *_, subject) = self._model.target, self._explainer
        if target.labels:
            unit = "probability" if link == "identity" else "log odds"
        else:
            unit = " of the ".join(filter(None, ["log" * (link == "log"), target.transform])) or "value"
        subjects = [subject or target.positive or target.name] if len(self._bases) == 1 else target.labels
        return EffectUnits(method, unit, dict(zip(subjects, self._bases.tolist(), strict=True)))

    def effects(self, dataset: Dataset, predictions: Floats) -> Floats:
        """A row for each column."""
        target, rows = self._model.target, np.arange(len(dataset))
        chosen = predictions.argmax(axis=1) if len(self._bases) > 1 else np.zeros_like(rows)
        effects = self._explainer.effects(dataset, np.ascontiguousarray(self._directions[:, chosen]))
        if self._explainer.method == "blended":  # What a calibration or a shortcut left over is shared out.
            said = target.for_learning(predictions @ self._directions)[rows, chosen]
            sizes, rest = np.abs(effects), said - self._bases[chosen] - effects.sum(axis=0)
            effects += rest * sizes / np.maximum(sizes.sum(axis=0), 1e-300)
        return effects

    def columns(self, batch: Batch, features: list[Column], predictions: Floats) -> Iterator[arrow.Values]:
        dataset = replace(Dataset.unlabelled(features, len(batch)), classes=len(self._model.target.labels))

        def leading(rows: slice) -> tuple[Ints, Floats]:
            effects = self.effects(dataset.take(rows), predictions[rows]).T
            order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, : self._count]
            return order, np.take_along_axis(effects, order, axis=1) + 0.0

        chunks = map(self._counted, self._run.map(leading, blocks(len(batch), CHUNK_ROWS)))
        orders, effects = map(np.vstack, zip(*chunks, strict=True))
        names = guarded(arrow.strings(self._model.schema.features))
        values = pa.concat_arrays(
            [_spelled(batch, name, column) for name, column in zip(self._inputs, features, strict=True)]
        )
        for order, effect in zip(orders.T, effects.T, strict=True):
            shown = arrow.trimmed(arrow.take(values, order * len(batch) + np.arange(len(batch))))
            shown = arrow.call("coalesce", arrow.shortened(shown, LONGEST_VALUE), arrow.scalar(MISSING_CATEGORY, shown))
            yield arrow.without(arrow.joined([arrow.take(names, order), shown], "="), effect == 0)
            yield arrow.from_numpy(effect)

    def _counted(self, chunk: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
        self._done += len(chunk[0])
        self._run.listener.status(counted(self._done, "row"))
        return chunk


def _names(count: int) -> list[str]:
    return [f"{stem}_{rank + 1}" for rank in range(count) for stem in ("reason", "effect")]


def _directions(explainer: Explainer, target: Target) -> Floats:
    """A column for each thing that effects may be on, with how much of each score it takes."""
    scores, positive = len(explainer.base), target.positive_class
    if explainer.subject or not target.labels:
        return np.ones((1, 1))
    if positive is None:  # A softmax ignores what all the classes' scores have in common.
        return np.eye(scores) - (explainer.link == "logit") / scores
    is_positive = np.eye(2)[:, [positive]]
    return (2 * is_positive - 1)[-scores:] if explainer.link == "logit" else is_positive


def _spelled(batch: Batch, name: str | None, column: Column) -> arrow.Values:
    """As it was typed, unless it was derived."""
    if name is None and isinstance(column, Numbers):
        return arrow.as_text(arrow.without(arrow.from_numpy(column.values.astype(np.float32)), np.isnan(column.values)))
    return arrow.cast(batch.columns[str(name)], pa.string())


class Precedents:
    """A model that answers from its nearest training rows has those rows for reasons."""

    meaning = EffectUnits("nearest cases", "distance", {})

    def __init__(self, model: SupervisedModel, cases: Cases, count: int, run: Run) -> None:
        self._model, self._cases, self._run, self._count = model, cases, run, min(count, cases.kept_rows())
        self.names = _names(self._count)
        self.as_typed: list[str] = []

    def columns(self, batch: Batch, features: list[Column], predictions: Floats) -> Iterator[arrow.Values]:
        target, dataset = self._model.target, Dataset.unlabelled(features, len(batch))
        parts = self._run.map(
            lambda rows: self._cases.nearest_cases(self._model.fitted.encoder.encode(dataset.take(rows)), self._count),
            blocks(len(batch), 4096),
        )
        for rows, distances, answers in zip(*(np.vstack(part).T for part in zip(*parts, strict=True)), strict=True):
            if target.labels:
                spelled = target.spell(answers.astype(np.int64), typed=False)
            else:  # Twelve digits hide what a logarithm and its undoing leave behind.
                spelled = arrow.strings([f"{answer:.12g}" for answer in target.from_model(answers).tolist()])
            start, middle = arrow.strings(["row ", f": {target.name}="])
            yield arrow.joined([start, arrow.as_text(arrow.from_numpy(rows)), middle, spelled], "")
            yield arrow.from_numpy(distances)


def reasons_for(model: SupervisedModel, table: Table, count: int, run: Run) -> Reasons | Precedents:
    if count < 1:
        raise UsageError("--explain takes the number of reasons for each row, at least 1")
    if isinstance(cases := model.fitted.model, Cases) and name_of(model.fitted.learner) == "knn":
        return Precedents(model, cases, count, run)
    return Reasons(model, table, count, run)
