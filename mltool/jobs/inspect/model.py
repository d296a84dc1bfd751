"""`inspect MODEL`: what a model file needs, how it was made, how it scored, and what it gives away."""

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


class Needed(Struct, frozen=True, omit_defaults=True):
    """A column of the input, as it was in training."""

    name: str
    kind: str
    gaps: int | None = None
    min: float | str | None = None
    max: float | str | None = None
    levels: list[str] | None = None
    words: int | None = None


class Keeps(Struct, frozen=True):
    """Training data that whoever has the file can read."""

    kind: str
    column: str | None
    count: int
    message: str


class ModelInspection(Struct, frozen=True, kw_only=True):
    path: str
    kind: str
    algorithm: str
    settings: dict[str, Any] = {}
    task: str
    target: str | None = None
    labels: list[str] = []
    positive: str | None = None
    rows: int | None = None
    details: dict[str, object] = {}  # What only some models have.
    columns: list[Needed] = []
    metrics: dict[str, float | None] = {}
    findings: list[Keeps] = []
    report_tables: list[ReportTable] = field(default_factory=list, name="exhibits")
    provenance: Provenance | None = None


def inspect_model(file: ModelFile) -> ModelInspection:
    if file.kind not in _KINDS:
        raise DataError(f"{file.path} is a model of the kind {quoted(file.kind)}, which this mltool does not know")
    with file.checking():
        algorithm, settings = str(file.content["algorithm"]), dict(file.content.get("settings", {}))
        found = _KINDS[file.kind](
            file,
            ModelInspection(path=file.path, kind=file.kind, algorithm=algorithm, settings=settings, task=file.kind),
        )
    details = {name: value for name, value in found.details.items() if value is not None}
    return replace(found, details=details, provenance=provenance_of(file))


def _needed(spec: ColumnSpec, profile: ColumnProfile | None = None) -> Needed:
    column = Needed(spec.name, kind_of(spec), profile.missing if profile else None)
    if isinstance(spec, CategorySpec):
        return replace(column, levels=spec.categories)
    if isinstance(spec, TextSpec):
        return replace(column, words=len(spec.vocabulary))
    if profile is None or profile.quantiles is None:
        return column
    least, most = (format_day(end) if column.kind == "date" else end for end in profile.quantiles[[0, -1]].tolist())
    return replace(column, min=least, max=most)


def _parts(value: object) -> Iterator[Fitted]:
    """An ensemble's members too, however deep."""
    if isinstance(value, Fitted):
        yield value
        yield from _parts(value.model)
    elif isinstance(value, Struct | list | tuple):
        for inner in astuple(value) if isinstance(value, Struct) else value:
            yield from _parts(inner)


def _kept(model: TrainedModel) -> Iterator[Keeps]:
    if rows := min(model.rows, sum(part.model.kept_rows() for part in _parts(model.fitted))):
        yield Keeps("keeps_rows", None, rows, f"It keeps {counted(rows, 'training row')}.")
    for spec in (spec for spec in model.schema.columns if isinstance(spec, TextSpec)):
        words = len(spec.vocabulary)
        yield Keeps("keeps_words", spec.name, words, f"It keeps {counted(words, 'word')} from {quoted(spec.name)}.")


def _reading(schema: Schema) -> dict[str, object]:
    return {
        "identifier": schema.identifier,
        "derived": {one.name: one.expression for one in schema.derived} or None,
        "gap_spellings": schema.file.na or None,
        "header": None if schema.file.header else False,
    }


def _trained(model: TrainedModel, found: ModelInspection, details: dict[str, object]) -> ModelInspection:
    profiles = dict(zip(model.schema.features, model.profile, strict=True))
    return replace(
        found,
        settings=to_builtins(model.fitted.learner),
        rows=model.rows,
        details=details | _reading(model.schema),
        columns=[_needed(spec, profiles.get(spec.name)) for spec in model.schema.columns],
        metrics=model.metrics,
        findings=list(_kept(model)),
    )


def _supervised(file: ModelFile, found: ModelInspection) -> ModelInspection:
    return _with_target(SupervisedModel.load(file), found)


def _several_targets(file: ModelFile, found: ModelInspection) -> ModelInspection:
    each = [_with_target(model, found) for model in MultiTargetModel.load(file).models]
    metrics = {f"{name} of {one.target}": value for one in each for name, value in one.metrics.items()}
    report_tables = [
        replace(shown, title=f"{shown.title}, for {one.target}") for one in each for shown in one.report_tables
    ]
    return replace(
        each[0], target=",".join(str(one.target) for one in each), metrics=metrics, report_tables=report_tables
    )


def _with_target(model: SupervisedModel, found: ModelInspection) -> ModelInspection:
    target = model.target
    details = {"threshold": target.threshold, "transform": target.transform, "relabel": target.relabel or None}
    found = _trained(model, found, {**details, "interval_rows": model.residuals and model.residuals.rows})
    found = replace(found, task=target.task, target=target.name, labels=target.labels, positive=target.positive)
    return replace(found, report_tables=model.report_tables)


def _unsupervised(file: ModelFile, found: ModelInspection) -> ModelInspection:
    model = UnsupervisedModel.load(file)
    return replace(_trained(model, found, {"outputs": list(model.structure.outputs())}), task=model.task)


def _rules(file: ModelFile, found: ModelInspection) -> ModelInspection:
    model = RulesModel.load(file)
    layout = model.layout
    if isinstance(layout, WideLayout):
        columns = list(map(_needed, layout.schema.columns))
    else:
        keys = layout.transaction if isinstance(layout, LongLayout) else []
        columns = [*(Needed(name, "transaction") for name in keys), Needed(layout.item, "item", levels=model.items)]
    details = {"rules": len(model.rules.counts), "items": len(model.items), "min_count": model.min_count}
    return replace(found, rows=model.transactions, details={**details, "layout": layout.name}, columns=columns)


def _policy(file: ModelFile, found: ModelInspection) -> ModelInspection:
    model = PolicyModel.load(file)
    details = {"states": int((model.choices >= 0).sum()), "actions": model.actions, "discount": model.discount}
    return replace(found, details={**details}, columns=list(map(_needed, model.states.columns)))


def _forecast(file: ModelFile, found: ModelInspection) -> ModelInspection:
    content = file.content
    details = {name: content[name] for name in ("time", "step", "periods", "horizon", "interval")}
    forms = [{"series": one["name"], "last": one["last"], "form": one["form"]} for one in content["series"]]
    found = replace(found, target=str(content["target"]), rows=sum(int(one["values"]) for one in content["series"]))
    metrics = convert(content["metrics"], dict[str, float | None])
    return replace(found, details=details, metrics=metrics, report_tables=[ReportTable("forms", "Fitted forms", forms)])


def _checkpoint(file: ModelFile, found: ModelInspection) -> ModelInspection:
    progress = file.content["progress"]
    details = {"seed": file.content["seed"], **{name: progress[name] for name in ("generations", "evaluations")}}
    return replace(found, task="search", details=details)


_KINDS: dict[str, Callable[[ModelFile, ModelInspection], ModelInspection]] = {
    "supervised": _supervised,
    "several-targets": _several_targets,
    "unsupervised": _unsupervised,
    "rules": _rules,
    "policy": _policy,
    "forecast": _forecast,
    "checkpoint": _checkpoint,
}
