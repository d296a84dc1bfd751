from typing import TYPE_CHECKING, Annotated

from mltool.cli.options import Data, ModelPath, command, names, option
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


@command
def drift(
    model: ModelPath,
    data: Data,
    *,
    require: Annotated[
        list[str] | None,
        option(
            "--require", metavar="EXPR", help="Exit 4 unless this holds of drifted, drifted_share, max_psi or rows."
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, option("--ignore", metavar="A,B", help="Columns that are expected to move.")
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Find the columns that have changed since a model was trained, by more than chance.

    \b
    mltool drift model.json today.csv --require 'drifted==0'
    """
    from mltool.jobs.drift import job
    from mltool.modelfile.file import ModelFile
    from mltool.render.drift import draw_drift
    from mltool.scoring.batches import load_trained, open_for
    from mltool.scoring.requirements import Requirements, enforce

    requirements, loaded = Requirements(require or []), load_trained(ModelFile(model))
    result = job.drift(loaded, open_for(loaded.schema, data, reading, run), requirements, names(ignore), run)
    terminal.report(lambda page: draw_drift(page, result), lambda: result)
    enforce(result.requirements)
