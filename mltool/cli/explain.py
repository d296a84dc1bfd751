from typing import TYPE_CHECKING, Annotated

from typer import Argument

from mltool.cli.options import ModelPath, command, names, option
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


@command
def explain(
    model: ModelPath,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="Rows to measure on, best with the target and new to the model.")
    ] = None,
    *,
    features: Annotated[
        list[str] | None, option("--features", metavar="A,B", help="Show the effects of these columns.")
    ] = None,
    top: Annotated[
        int | None, option("--top", metavar="N", help="Show the effects of so many leading columns; 4 unless given.")
    ] = None,
    target: Annotated[
        str | None, option("-t", "--target", metavar="COL", help="Which target, if the model has several.")
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Show which columns a model relies on, how its prediction moves with them, and its coefficients or rules.

    \b
    mltool explain model.json
    mltool explain model.json data/test.csv --features tenure,contract
    """
    from mltool.jobs.explain import job
    from mltool.modelfile.file import ModelFile
    from mltool.render.explain import draw_explanation, explanation_json
    from mltool.scoring.batches import load_trained, open_for

    loaded = job.model_to_explain(load_trained(ModelFile(model)), target)
    table = None if data is None else open_for(loaded.schema, data, reading, run)
    with terminal.progress("Shuffling"):
        found = job.explain(loaded, table, names(features), top, run)
    terminal.report(lambda page: draw_explanation(page, found), lambda: explanation_json(found))
