"""The `exportable` option of `train`."""

from msgspec.structs import replace

from mltool.algorithms.exportable import EXPORTABLE
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.options.train import TrainOptions
from mltool.runtime.run import Run


def restricted_to_exportable(options: TrainOptions, run: Run) -> tuple[TrainOptions, Run]:
    """Return options that set text columns aside, and a run in which `auto` tries only what can be exported."""
    if not (to := options.exportable):
        return options, run
    if options.algorithm not in EXPORTABLE[to]:
        able = ", ".join(EXPORTABLE[to])
        raise UsageError(f"{options.algorithm} cannot take {option('exportable', to)}. These can: {able}.")
    learning = replace(options.learning, columns=replace(options.learning.columns, without_text=True))
    return replace(options, learning=learning), replace(run, exportable=to)
