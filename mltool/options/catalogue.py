"""Every job, by name. Its modules are imported only when it is used."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # The list of commands needs no more than this file.
    from mltool.options.declaration import Options


class Job(NamedTuple):
    summary: str
    module: str  # Below mltool.jobs. It has the job's function, which is named after the job.
    activity: str | None = None  # What to call the wait beside a progress bar.


JOBS = {
    "split": Job("Divide a table into training, validation and test files.", "split.job"),
    "train": Job("Learn a model from a table.", "train.job", "Training"),
    "evaluate": Job("Measure a model on rows whose answers are known.", "evaluate.job"),
    "predict": Job("Apply a model to new rows.", "predict.job"),
    "explain": Job("Show what a model relies on, and how.", "explain.job", "Shuffling"),
    "export": Job("Write a model as an ONNX graph or an SQL query.", "export"),
    "compare": Job("Rank the algorithms on one table.", "compare", "Comparing"),
    "rules": Job("Find what goes together in baskets.", "rules.job", "Mining"),
    "pca": Job("Find the principal components of a table.", "pca"),
    "evolve": Job("Optimise a formula, a command, a model's inputs, a selection or a tour.", "evolve.job", "Searching"),
    "inspect": Job("Profile a table, or show what a model file holds.", "inspect.job"),
    "drift": Job("Check new rows against those that trained a model.", "drift.job"),
    "policy": Job("Learn what to do from rewards, in a maze or from a log.", "policy.job", "Learning"),
    "forecast": Job("Continue one time series, or thousands, into the future.", "forecast.job", "Forecasting"),
    "clean": Job("Write a table as mltool understood it.", "clean"),
    "algorithms": Job("List the algorithms, or show one's settings.", "algorithms"),
}


def options_of(job: str) -> "type[Options]":
    """The job's options struct: `TrainOptions` in train.py, and so on."""
    return getattr(import_module(f"{__package__}.{job}"), f"{job.title()}Options")


def function_of(job: str) -> Callable[..., Any]:
    """The job's function, which takes its options and a `Run`, and returns a `JobOutcome`."""
    return getattr(import_module(f"mltool.jobs.{JOBS[job].module}"), job)
