"""The options of `evaluate`."""

from functools import partial
from typing import Annotated

from mltool.options.declaration import InputPath, Option, Options, OutputPath
from mltool.options.joins import JoinOptions
from mltool.options.reading import ReadOptions
from mltool.options.shared import AllowLeak, ClusterOptions, DataArgument, Html, ModelArgument, RunOptions, Threshold

_old_and_new = partial(Option, section="Old and new")


class EvaluateOptions(Options, frozen=True, kw_only=True):
    """Measure a model beside a baseline that ignores the features, or beside an older model."""

    model: ModelArgument
    data: DataArgument
    require: Annotated[
        list[str],
        Option("Exit 4 unless this holds, as in 'auc>=0.8' or, of slices, 'every(auc>=0.7)'. Repeatable.", "EXPR"),
    ] = []
    threshold: Threshold = None
    by: Annotated[list[str], Option("Score each slice of this column.", "COL", has_commas=True, needs_target=True)] = []
    amount: Annotated[
        str | None, Option("Money at stake: show how much of it the highest scores catch.", "COL", needs_target=True)
    ] = None
    curve: Annotated[
        str | None, OutputPath, Option("Write a row for each threshold between two classes.", "FILE", needs_target=True)
    ] = None
    html: Html = None
    target: Annotated[str | None, Option("Labels to compare clusters or anomalies with.", "COL", short="t")] = None
    positive: Annotated[
        str | None, Option("The class that counts as positive, or the anomalies' label.", "LABEL", python_type="object")
    ] = None
    weight: Annotated[
        str | None, Option("How much each row counts; training's column unless given.", "COL", needs_target=True)
    ] = None
    allow_leak: AllowLeak = []
    against: Annotated[
        str | None, InputPath, _old_and_new("Compare with this model on the same rows.", "OLD_MODEL", needs_target=True)
    ] = None
    require_better: Annotated[bool, _old_and_new("Exit 4 unless MODEL is better beyond noise.", needs_target=True)] = (
        False
    )
    promote: Annotated[
        str | None,
        OutputPath,
        _old_and_new("Copy MODEL here, if it proves no worse and meets every requirement.", "PATH", needs_target=True),
    ] = None
    metric: Annotated[
        str | None, _old_and_new("What to judge by; otherwise the report's first metric.", "NAME", needs_target=True)
    ] = None
    joins: JoinOptions = JoinOptions()
    reading: ReadOptions = ReadOptions()
    running: RunOptions = RunOptions()
    cluster: ClusterOptions = ClusterOptions()

    @property
    def has_old_model(self) -> bool:
        return bool(self.against or self.promote or self.require_better)
