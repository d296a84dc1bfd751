"""Trained models, and the jobs that apply one. Each job is both a function and a method."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mltool.api.calls import call, in_python_terms, takes_options
from mltool.api.frames import frame_of
from mltool.api.records import predict_frame_row, predict_record
from mltool.core.errors import DataError, UsageError
from mltool.modelfile.stored import StoredModel
from mltool.tables.output import Output

if TYPE_CHECKING:
    import pandas as pd


def _predict(keywords: dict[str, Any]) -> "pd.DataFrame | dict[str, Any]":
    """The columns of `mltool predict`: a DataFrame for a table, and a dictionary for a dictionary of one row's values.

    A DataFrame that was passed lends its index. With `output`, the rows go to that file in bounded memory, and the
    DataFrame is empty.
    """
    if keywords.get("stream"):
        raise UsageError("stream= is for the command line. Pass each record to predict() as a dictionary.")
    if isinstance(keywords.get("data"), Mapping):
        return predict_record(keywords)
    if (frame := predict_frame_row(keywords)) is None:
        called = call("predict", keywords)
        frame = frame_of(called.table, called.report, like=keywords.get("data"), rows=called.rows)
    if effects := frame.attrs["report"].get("effects"):
        frame.attrs["effects"] = effects
    return frame


def _evaluate(keywords: dict[str, Any]) -> dict[str, Any]:
    """The JSON report of `mltool evaluate`."""
    return call("evaluate", keywords).report


def _explain(keywords: dict[str, Any]) -> dict[str, Any]:
    """The JSON report of `mltool explain`."""
    return call("explain", keywords).report


def _drift(keywords: dict[str, Any]) -> dict[str, Any]:
    """The JSON report of `mltool drift`."""
    return call("drift", keywords).report


def _export(keywords: dict[str, Any]) -> dict[str, Any]:
    """Write the model as ONNX or SQL, and return the JSON report of `mltool export`."""
    return call("export", keywords).report


# The options that need no keyword, after the model.
_PREDICT = ("data", "probabilities", "extras", "keep", "threshold", "interval", "explain")
_EVALUATE = ("data", "target", "positive", "threshold", "by", "against", "metric", "html")
_EXPLAIN = ("data", "target", "features", "top")
_DRIFT = ("data", "ignore")

predict = takes_options("predict", "model", *_PREDICT)(_predict)
evaluate = takes_options("evaluate", "model", *_EVALUATE)(_evaluate)
explain = takes_options("explain", "model", *_EXPLAIN)(_explain)
drift = takes_options("drift", "model", *_DRIFT)(_drift)
export = takes_options("export", "model", "output")(_export)


@contextmanager
def _path_for(function: str, path: object) -> Iterator[str]:
    """The path as text. An error in the block names options as Python does."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"{function} takes a path, not {type(path).__name__}")
    with in_python_terms():
        yield os.fspath(path)


class _Applicable:
    def __init__(self, stored: StoredModel, report: dict[str, Any]) -> None:
        self.stored = stored._replace(file=None)
        self.report = report

    predict = takes_options("predict", "self", *_PREDICT)(_predict)

    def __repr__(self) -> str:
        return f"<mltool.{type(self).__name__} of the kind {self.stored.kind}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file."""
        with _path_for("save", path) as text:
            self.stored.save(Output(text))


class Model(_Applicable):
    """A trained model. `report` is the JSON report of its training, and is empty in a loaded model."""

    evaluate = takes_options("evaluate", "self", *_EVALUATE)(_evaluate)
    explain = takes_options("explain", "self", *_EXPLAIN)(_explain)
    drift = takes_options("drift", "self", *_DRIFT)(_drift)
    export = takes_options("export", "self", "output")(_export)

    @property
    def metrics(self) -> dict[str, Any]:
        """From held-out rows; empty if training held none out. Several targets have a dictionary each."""
        return dict(getattr(self.stored.model, "metrics", {}))


class Policy(_Applicable):
    """What to do in each state. `report` is the JSON report of its learning, and is empty in a loaded policy."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        """Read a policy's model file."""
        stored = load(path).stored
        if stored.kind != "policy":
            raise DataError(f"{path} is a model of the kind '{stored.kind}', not a policy")
        return cls(stored, {})


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file."""
    with _path_for("load", path) as text:
        return Model(StoredModel.read(text), {})
