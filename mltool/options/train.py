"""The options of `train`. `target_option` and its like are an `Option` with its section of `--help` filled in."""

from typing import Annotated

from mltool.core.errors import UsageError, quoted
from mltool.core.option_names import option
from mltool.options.declaration import Data, Option, Options, OutputPath, TableSource
from mltool.options.export import ExportFormat
from mltool.options.joins import JoinOptions
from mltool.options.learning import (
    Folds,
    LearningOptions,
    Metric,
    Repeats,
    TimeLimit,
    search_option,
    target_option,
    validation_option,
)
from mltool.options.reading import ReadOptions
from mltool.options.shared import SETTINGS_HELP, ClusterOptions, DataArgument, Html, RunOptions

MAX_QUANTILES = 99


class TrainOptions(Options, frozen=True, kw_only=True):
    """Learn a model from a table. Missing values, categories, dates and text need no preprocessing."""

    data: DataArgument
    learning: LearningOptions = LearningOptions()
    algorithm: Annotated[str, Option("auto unless given; see `mltool algorithms`.", "NAME", short="a")] = "auto"
    output: Annotated[str | None, OutputPath, Option("Save the model here.", "FILE", short="o")] = None
    html: Html = None
    quantiles: Annotated[
        list[str],
        target_option(
            "Predict these quantiles of a number, as 0.1,0.5,0.9.",
            "P,Q",
            has_commas=True,
            python_type="float | str | Sequence[float]",
        ),
    ] = []
    threshold: Annotated[
        str | None,
        target_option(
            "Where positive begins: a probability, f1 or 'recall>=0.8'.", "P|RULE", python_type="float | str"
        ),
    ] = None
    cost: Annotated[
        dict[str, str],
        target_option(
            "Choose the threshold by the costs of a false negative and a false positive.",
            "fn=N,fp=N",
            has_commas=True,
            python_type="Mapping[str, float]",
        ),
    ] = {}
    validation: Annotated[TableSource | None, Data, validation_option("Score the model on this table.", "FILE")] = None
    cv: Folds = None
    repeats: Repeats = 1
    diagnose: Annotated[
        bool,
        validation_option(
            "Add a learning curve, and the loss as bias and variance.", shapes_model=False, needs_target=True
        ),
    ] = False
    require: Annotated[
        list[str],
        validation_option("Exit 4 and save nothing unless this holds on held-out rows.", "EXPR", shapes_model=False),
    ] = []
    settings: Annotated[dict[str, object], search_option(SETTINGS_HELP, "NAME=VALUE", short="s", flag="set")] = {}
    metric: Metric = None
    tune: Annotated[bool, search_option("Search for the best hyperparameters.", needs_target=True)] = False
    tune_over: Annotated[
        dict[str, str],
        search_option(
            "Search only these: a,b,c or LOW:HIGH. Repeatable.",
            "NAME=VALUES",
            needs_target=True,
            python_type="Mapping[str, Any]",
        ),
    ] = {}
    trials: Annotated[
        int | None, search_option("Settings to try; 40, or as time allows.", "N", least=1, needs_target=True)
    ] = None
    time_limit: TimeLimit = None
    joins: JoinOptions = JoinOptions()
    exportable: Annotated[
        ExportFormat | None, search_option("Use only the columns and algorithms that `export` can write so.")
    ] = None
    reading: ReadOptions = ReadOptions()
    running: RunOptions = RunOptions()
    cluster: ClusterOptions = ClusterOptions()
    returns_model: bool = False  # Not an option: a Python caller gets the model, even if no file does.

    def __post_init__(self) -> None:
        if self.data == self.validation == "-":
            raise UsageError(f"only one of the data and {option('validation')} can be standard input")
        for text in self.quantiles:
            if not _is_level(text):
                raise UsageError(f"{option('quantiles')} takes numbers between 0 and 1, as 0.9, not {quoted(text)}")
        if len(self.quantiles) > MAX_QUANTILES:
            raise UsageError(f"{option('quantiles')} takes at most {MAX_QUANTILES} levels")
        if self.quantiles and self.algorithm not in ("auto", "boosting", "quantile-boosting"):
            raise UsageError(
                f"{option('quantiles')} trains boosted trees, not {self.algorithm}. Leave out {option('algorithm')}."
            )
        if self.quantiles and self.learning.monotone:
            raise UsageError(f"{option('quantiles')} cannot go with {option('monotone')}. Choose one.")
        if self.quantiles and self.learning.exposure:
            raise UsageError(
                f"{option('quantiles')} cannot go with {option('exposure')}, since a quantile does not grow in "
                "proportion to it. Leave that out, and the column is a feature like any other."
            )

    @property
    def tunes(self) -> bool:
        return bool(self.tune or self.tune_over or self.trials)


def _is_level(text: str) -> bool:
    try:
        return 0 < float(text) < 1
    except ValueError:
        return False
