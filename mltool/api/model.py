import os
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from mltool.api.arguments import Data, Names, as_column, as_names, as_path, as_text, as_threshold, expect
from mltool.api.calls import frame_of, html_output, running, table_of
from mltool.jobs.dispatch import evaluation_of
from mltool.jobs.drift.job import drift
from mltool.jobs.evaluate.job import EvaluateOptions
from mltool.jobs.evaluate.promotion import OldModels
from mltool.jobs.explain.job import explain, model_to_explain
from mltool.jobs.predict.job import PredictOptions
from mltool.jobs.predict.rows import RowPrediction
from mltool.jobs.predict.several import SeveralPredictions
from mltool.modelfile.file import ModelFile
from mltool.modelfile.several import SeveralTargets
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.render.dispatch import evaluation_report
from mltool.render.explain import explanation_json
from mltool.render.html.page import write_html
from mltool.render.terminal import plain_report
from mltool.scoring.batches import load_trained
from mltool.scoring.requirements import Requirements
from mltool.tables.options import ReadOptions
from mltool.tables.output import Output

if TYPE_CHECKING:
    import pandas as pd


class Model:
    """A trained model. `report` is what `train --json` prints, and is empty in a loaded model."""

    def __init__(self, model: SupervisedModel | UnsupervisedModel | SeveralTargets, report: dict[str, Any]) -> None:
        self._model, self.report = model, report

    @property
    def metrics(self) -> dict[str, Any]:
        """From held-out rows; empty if training held none out. Several targets have a dictionary each."""
        return dict(self._model.metrics)

    def predict(
        self,
        data: Data,
        *,
        probabilities: bool = False,
        extras: bool = False,
        keep: Names | None = None,
        threshold: float | None = None,
        interval: float | None = None,
        explain: int | None = None,
        allow_drift: Names = (),
        seed: int = 0,
        threads: int | None = None,
    ) -> "pd.DataFrame":
        """The columns of `mltool predict`, on the index of a DataFrame that was passed."""
        kept = None if keep is None else as_names(keep)
        expect("interval", interval, Real | None, "a share, such as 0.9")
        expect("explain", explain, Integral | None, "a whole number of reasons")
        options = PredictOptions(
            keep=kept,
            probabilities=probabilities,
            threshold=as_threshold(threshold),
            extras=extras,
            interval=interval,
            explain=explain,
            allow_drift=as_names(allow_drift),
        )
        with running(seed, threads) as run:
            model, table = self._model, table_of(data, ReadOptions(), run, self._model.schema.file)
            prediction = (
                SeveralPredictions(model, table, options, run)
                if isinstance(model, SeveralTargets)
                else RowPrediction(model, table, options, run)
            )
            frame = frame_of(prediction, data, run)
        if prediction.meaning:
            frame.attrs["effects"] = asdict(prediction.meaning)
        return frame

    def evaluate(
        self,
        data: Data,
        target: str | None = None,
        *,
        positive: object = None,
        threshold: float | None = None,
        weight: str | None = None,
        allow_leak: Names = (),
        by: Names = (),
        against: str | os.PathLike[str] | None = None,
        metric: str | None = None,
        html: str | os.PathLike[str] | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """What `mltool evaluate --json` prints. `target` names labels to compare clusters or anomalies with."""
        options = EvaluateOptions(
            Requirements([]), as_threshold(threshold), as_column("target", target), as_text(positive)
        )
        rivals = None if against is None else OldModels.read(as_path("against", against, "the path of a model"))
        options = replace(options, by=as_names(by), rivals=rivals, metric=as_text(metric), needs_plots=html is not None)
        options = replace(options, weight=as_column("weight", weight), allow_leak=as_names(allow_leak))
        page = html_output(html, data)
        with running(seed, threads) as run:
            result = evaluation_of(
                self._model, lambda schema: table_of(data, ReadOptions(), run, schema.file), options, run
            )
            report = evaluation_report(result)
            write_html(page, report.draw, result, run)
            return plain_report(report.content(), run.listener)

    def explain(
        self,
        data: "Data | None" = None,
        *,
        target: str | None = None,
        features: Names = (),
        top: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """What `mltool explain --json` prints."""
        expect("top", top, Integral | None, "a whole number of columns")
        model = model_to_explain(self._model, as_column("target", target))
        with running(seed, threads) as run:
            table = None if data is None else table_of(data, ReadOptions(), run, model.schema.file)
            return plain_report(explanation_json(explain(model, table, as_names(features), top, run)), run.listener)

    def drift(self, data: Data, *, ignore: Names = (), threads: int | None = None) -> dict[str, Any]:
        """What `mltool drift --json` prints."""
        with running(0, threads) as run:
            table = table_of(data, ReadOptions(), run, self._model.schema.file)
            return plain_report(drift(self._model, table, Requirements([]), as_names(ignore), run), run.listener)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._model.save(Output(as_path("save", path)))


def load(path: str | os.PathLike[str]) -> Model:
    return Model(load_trained(ModelFile(as_path("load", path))), {})
