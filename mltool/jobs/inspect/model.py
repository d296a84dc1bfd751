"""Inspecting a model file: the columns it needs, how it was made, how it scored, and what training data it holds."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, convert, field, to_builtins
from msgspec.structs import astuple, replace

from mltool.algorithms.fitting import Fitted
from mltool.columns.schema import Schema
from mltool.core.errors import DataError, counted, quoted
from mltool.encoders.basket_layouts import LongLayout, WideLayout
from mltool.interfaces.learner import ReportTable
from mltool.modelfile.file import ModelFile
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.policy import PolicyModel
from mltool.modelfile.profile import ColumnProfile
from mltool.modelfile.provenance import Provenance
from mltool.modelfile.rules import RulesModel
from mltool.modelfile.stored import provenance_of
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.trained import TrainedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.dates import format_day
from mltool.tables.cells.inference import ColumnSpec, kind_of
from mltool.tables.cells.words import TextSpec


class ModelInputColumn(Struct, frozen=True, omit_defaults=True):
    """An input column of a model, as it was in training. Its fields are keys of the JSON report."""

    name: str
    kind: str
    gaps: int | None = None  # The number of missing values.
    min: float | str | None = None
    max: float | str | None = None
    levels: list[str] | None = None  # The categories.
    words: int | None = None  # The size of the vocabulary.


class RetainedData(Struct, frozen=True):
    """Training data that anyone who has the model file can read."""

    kind: str
    column: str | None
    count: int
    message: str


class ModelInspection(Struct, frozen=True, kw_only=True):
    """The description of a model file of any kind. Its fields are the keys of the JSON report."""

    path: str
    kind: str
    algorithm: str
    settings: dict[str, Any] = {}
    task: str
    target: str | None = None
    labels: list[str] = []
    positive: str | None = None
    exposure: str | None = None
    monotone: dict[str, str] = {}
    quantiles: list[float] = []
    rows: int | None = None
    details: dict[str, object] = {}  # What only some models have.
    columns: list[ModelInputColumn] = []
    metrics: dict[str, float | None] = {}
    findings: list[RetainedData] = []
    report_tables: list[ReportTable] = field(default_factory=list, name="exhibits")
    provenance: Provenance | None = None


def inspect_model(file: ModelFile) -> ModelInspection:
    """Describe a model file, or stop if it is damaged or of an unknown kind."""
    if file.kind not in _INSPECTORS:
        raise DataError(f"{file.path} is a model of the kind {quoted(file.kind)}, which this mltool does not know")
    with file.checking():
        algorithm = str(file.content["algorithm"])
        settings = dict(file.content.get("settings", {}))
        common = ModelInspection(path=file.path, kind=file.kind, algorithm=algorithm, settings=settings, task=file.kind)
        inspection = _INSPECTORS[file.kind](file, common)
    details = {name: value for name, value in inspection.details.items() if value is not None}
    return replace(inspection, details=details, provenance=provenance_of(file))


def _input_column(spec: ColumnSpec, profile: ColumnProfile | None = None) -> ModelInputColumn:
    column = ModelInputColumn(spec.name, kind_of(spec), profile.missing if profile else None)
    if isinstance(spec, CategorySpec):
        return replace(column, levels=spec.categories)
    if isinstance(spec, TextSpec):
        return replace(column, words=len(spec.vocabulary))
    if profile is None or profile.quantiles is None:
        return column
    low, high = (format_day(end) if column.kind == "date" else end for end in profile.quantiles[[0, -1]].tolist())
    return replace(column, min=low, max=high)


def _fitted_models(value: object) -> Iterator[Fitted]:
    """Yield every fitted model within a value, including the members of ensembles at any depth."""
    if isinstance(value, Fitted):
        yield value
        yield from _fitted_models(value.model)
    elif isinstance(value, Struct | list | tuple):
        for inner in astuple(value) if isinstance(value, Struct) else value:
            yield from _fitted_models(inner)


def _retained_data(model: TrainedModel) -> Iterator[RetainedData]:
    """Yield the training rows and the vocabularies that the model stores."""
    if rows := min(model.rows, sum(part.model.kept_rows() for part in _fitted_models(model.fitted))):
        yield RetainedData("keeps_rows", None, rows, f"It keeps {counted(rows, 'training row')}.")
    for spec in (spec for spec in model.schema.columns if isinstance(spec, TextSpec)):
        words = len(spec.vocabulary)
        yield RetainedData(
            "keeps_words", spec.name, words, f"It keeps {counted(words, 'word')} from {quoted(spec.name)}."
        )


def _reading_details(schema: Schema) -> dict[str, object]:
    """Return how the model reads a table. What is None is left out of the report."""
    return {
        "identifier": schema.identifier,
        "derived": {one.name: one.expression for one in schema.derived} or None,
        "joins": schema.recipe and [join.name for join in schema.recipe.joins if join.features],
        "gap_spellings": schema.file.na or None,
        "header": None if schema.file.header else False,
    }


def _with_training(model: TrainedModel, inspection: ModelInspection, details: dict[str, object]) -> ModelInspection:
    """Add the fields that supervised and unsupervised models share."""
    profiles = dict(zip(model.schema.features, model.profile, strict=True))
    return replace(
        inspection,
        settings=to_builtins(model.fitted.learner),
        rows=model.rows,
        details=details | _reading_details(model.schema),
        columns=[_input_column(spec, profiles.get(spec.name)) for spec in model.schema.columns],
        metrics=model.metrics,
        findings=list(_retained_data(model)),
    )


def _supervised(file: ModelFile, inspection: ModelInspection) -> ModelInspection:
    return _with_target(SupervisedModel.load(file), inspection)


def _multi_target(file: ModelFile, inspection: ModelInspection) -> ModelInspection:
    """Describe the first target's model, with the metrics and report tables of every target."""
    per_target = [_with_target(model, inspection) for model in MultiTargetModel.load(file).models]
    metrics = {f"{name} of {single.target}": value for single in per_target for name, value in single.metrics.items()}
    report_tables = [
        replace(table, title=f"{table.title}, for {single.target}")
        for single in per_target
        for table in single.report_tables
    ]
    return replace(
        per_target[0],
        target=",".join(str(single.target) for single in per_target),
        metrics=metrics,
        report_tables=report_tables,
    )


def _with_target(model: SupervisedModel, inspection: ModelInspection) -> ModelInspection:
    target = model.target
    details = {"threshold": target.threshold, "transform": target.transform, "relabel": target.relabel or None}
    inspection = _with_training(
        model, inspection, {**details, "interval_rows": model.residuals and model.residuals.rows}
    )
    exposure = [ModelInputColumn(target.exposure.name, "exposure")] if target.exposure else []
    return replace(
        inspection,
        task=target.task,
        target=target.name,
        labels=target.labels,
        positive=target.positive,
        exposure=target.exposure.name if target.exposure else None,
        monotone=model.monotone,
        quantiles=sorted(target.levels),
        columns=[*inspection.columns, *exposure],
        report_tables=model.report_tables,
    )


def _unsupervised(file: ModelFile, inspection: ModelInspection) -> ModelInspection:
    model = UnsupervisedModel.load(file)
    return replace(_with_training(model, inspection, {"outputs": list(model.structure.outputs())}), task=model.task)


def _rules(file: ModelFile, inspection: ModelInspection) -> ModelInspection:
    model = RulesModel.load(file)
    layout = model.layout
    if isinstance(layout, WideLayout):
        columns = list(map(_input_column, layout.schema.columns))
    else:
        keys = layout.transaction if isinstance(layout, LongLayout) else []
        columns = [
            *(ModelInputColumn(name, "transaction") for name in keys),
            ModelInputColumn(layout.item, "item", levels=model.items),
        ]
    details = {"rules": len(model.rules.counts), "items": len(model.items), "min_count": model.min_count}
    return replace(inspection, rows=model.transactions, details={**details, "layout": layout.name}, columns=columns)


def _policy(file: ModelFile, inspection: ModelInspection) -> ModelInspection:
    model = PolicyModel.load(file)
    details = {"states": int((model.choices >= 0).sum()), "actions": model.actions, "discount": model.discount}
    return replace(inspection, details={**details}, columns=list(map(_input_column, model.states.columns)))


def _forecast(file: ModelFile, inspection: ModelInspection) -> ModelInspection:
    content = file.content
    details = {name: content[name] for name in ("time", "step", "periods", "horizon", "interval")}
    forms = [{"series": one["name"], "last": one["last"], "form": one["form"]} for one in content["series"]]
    inspection = replace(
        inspection, target=str(content["target"]), rows=sum(int(one["values"]) for one in content["series"])
    )
    metrics = convert(content["metrics"], dict[str, float | None])
    return replace(
        inspection, details=details, metrics=metrics, report_tables=[ReportTable("forms", "Fitted forms", forms)]
    )


def _checkpoint(file: ModelFile, inspection: ModelInspection) -> ModelInspection:
    progress = file.content["progress"]
    details = {"seed": file.content["seed"], **{name: progress[name] for name in ("generations", "evaluations")}}
    return replace(inspection, task="search", details=details)


# For each kind of model file, the function that adds what is particular to it to the common fields.
_INSPECTORS: dict[str, Callable[[ModelFile, ModelInspection], ModelInspection]] = {
    "supervised": _supervised,
    "several-targets": _multi_target,
    "unsupervised": _unsupervised,
    "rules": _rules,
    "policy": _policy,
    "forecast": _forecast,
    "checkpoint": _checkpoint,
}
