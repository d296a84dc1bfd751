"""What `predict` makes of a model that `train` saved: a row out for each row in."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats
from mltool.core.dataset import Column, Task
from mltool.core.errors import UsageError, quoted
from mltool.core.parallel import Result
from mltool.core.run import Run
from mltool.models.file import ModelFile
from mltool.models.supervised import SupervisedModel
from mltool.models.trained import TrainedModel
from mltool.models.unsupervised import UnsupervisedModel
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.options import ReadOptions
from mltool.tables.table import Table
from mltool.workflows.drift.watch import DriftWatch
from mltool.workflows.predict import Prediction, PredictOptions
from mltool.workflows.scoring import load_trained, open_for, score_batches


def kept_columns(table: Table, keep: list[str] | None, identifier: str | None) -> list[str]:
    if keep is None:
        return list(filter(None, [identifier and table.find(identifier)]))
    if keep in (["all"], ["none"]):
        return table.names if keep == ["all"] else []
    return list(dict.fromkeys(table.columns(keep)))


def without_twins(names: list[str]) -> list[str]:
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise UsageError(f"the output would have two columns {quoted(name)}. Change --keep or --as.")
    return names


class _Outputs(NamedTuple):
    """How a model's array becomes columns. `spell` is told whether the file keeps types."""

    model: TrainedModel
    names: list[str]
    spell: Callable[[Floats, bool], Iterable[arrow.Values]]


def _answers(model: SupervisedModel, options: PredictOptions) -> _Outputs:
    target = model.target
    target.check_threshold(options.threshold)
    if options.probabilities and not target.labels:
        raise UsageError("--probabilities needs a classification model, and this one predicts a number")

    def spell(predictions: Floats, typed: bool) -> Iterator[arrow.Values]:
        if target.labels:
            yield target.spell(target.decide(predictions, options.threshold), typed)
        if options.probabilities or not target.labels:
            yield from map(arrow.from_numpy, predictions.T)

    chances = [f"probability_{label}" for label in target.labels if options.probabilities]
    return _Outputs(model, [options.name, *chances], spell)


def _findings(model: UnsupervisedModel, options: PredictOptions) -> _Outputs:
    types = model.structure.outputs()
    chances = [name for name in types if name.startswith("probability_")]
    if options.probabilities and not chances:
        raise UsageError("--probabilities needs a classification model or a gaussian-mixture")
    shown = [(index, name) for index, name in enumerate(types) if options.probabilities or name not in chances]

    def spell(outputs: Floats, typed: bool) -> Iterator[arrow.Values]:
        return (arrow.from_numpy(outputs[:, index].astype(types[name])) for index, name in shown)

    names = [options.name if name == "prediction" else name for _, name in shown]
    if options.name != "prediction" and model.task == Task.PROJECTION:  # There, --as gives the stem.
        names = [f"{options.name}{index + 1}" for index, _ in shown]
    return _Outputs(model.with_threshold(options.threshold), names, spell)


def _extra_names(model: TrainedModel) -> list[str]:
    if not (names := list(model.extras(model.blank_row(), 1))):
        raise UsageError(f"{name_of(model.fitted.learner)} has no extra columns. Leave out --extras.")
    is_logged = isinstance(model, SupervisedModel) and model.target.transform
    return ["std_of_log" if name == "std" and is_logged else name for name in names]


class RowPrediction:
    """The output columns of one model on one table."""

    def __init__(self, model: SupervisedModel | UnsupervisedModel, table: Table, options: PredictOptions) -> None:
        self._outputs = _answers(model, options) if isinstance(model, SupervisedModel) else _findings(model, options)
        self._table, self._kept = table, kept_columns(table, options.keep, model.schema.identifier)
        self._extras = _extra_names(model) if options.extras else []
        self.names, self.files = without_twins([*self._kept, *self._outputs.names, *self._extras]), table.files

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        watch = DriftWatch(self._outputs.model)

        def outputs(batch: Batch, features: list[Column], predictions: Floats) -> tuple[int, Result]:
            watch.look(features, len(batch))
            columns = [*(batch.columns[name] for name in self._kept), *self._outputs.spell(predictions, typed)]
            if self._extras:
                columns += map(arrow.from_numpy, self._outputs.model.extras(features, len(batch)).values())
            return len(batch), finish(dict(zip(self.names, columns, strict=True)))

        yield from score_batches(self._outputs.model, self._table, outputs, run, as_typed=self._kept)
        watch.report(run.listener)


def open_prediction(file: ModelFile, data: str, reading: ReadOptions, options: PredictOptions, run: Run) -> Prediction:
    model = load_trained(file)
    return RowPrediction(model, open_for(model.schema, data, reading, run), options)
