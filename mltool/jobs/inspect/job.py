"""The `inspect` job, which takes a table or a model, and imports only what it needs for the one that it got."""

from typing import TYPE_CHECKING

from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.interfaces.dataset import Task
from mltool.jobs.files import checked_outputs, open_table
from mltool.jobs.outcome import JobOutcome
from mltool.modelfile.file import ModelFile, looks_like_a_model
from mltool.options.inspect import InspectOptions
from mltool.runtime.run import Run

if TYPE_CHECKING:
    from mltool.jobs.inspect.model import ModelInspection
    from mltool.jobs.inspect.table import TableInspection


def inspect(options: InspectOptions, run: Run) -> "JobOutcome[TableInspection | ModelInspection]":
    """Profile a table, or describe a model file."""
    checked_outputs(options)
    if not (isinstance(options.data, str) and looks_like_a_model(options.data)):
        from mltool.jobs.inspect.table import inspect_table

        task = Task(options.task) if options.task else None
        return JobOutcome(inspect_table(open_table(options.data, options.reading, run), options.target, task, run))
    if options.target or options.task:
        raise UsageError(f"{option('target')} and {option('task')} are for a table, and {options.data} is a model")
    from mltool.jobs.inspect.model import inspect_model

    return JobOutcome(inspect_model(ModelFile(options.data)))
