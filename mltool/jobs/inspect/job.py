"""`inspect` takes a table or a model, and imports only what it needs for the one that it got."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from mltool.core.errors import UsageError
from mltool.interfaces.dataset import Task
from mltool.modelfile.file import ModelFile, looks_like_a_model
from mltool.runtime.run import Run
from mltool.tables.table import Table

if TYPE_CHECKING:
    from mltool.jobs.inspect.model import ModelInspection
    from mltool.jobs.inspect.table import TableInspection


def inspection_of(
    path: str | None, open_table: Callable[[], Table], target: str | None, task: Task | None, run: Run
) -> "TableInspection | ModelInspection":
    if not (path and looks_like_a_model(path)):
        from mltool.jobs.inspect.table import inspect_table

        return inspect_table(open_table(), target, task, run)
    if target or task:
        raise UsageError(f"-t and --task are for a table, and {path} is a model")
    from mltool.jobs.inspect.model import inspect_model

    return inspect_model(ModelFile(path))
