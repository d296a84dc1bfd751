from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

from mltool.cli.options import Data, ModelPath, TableOutput, Threshold, cluster_command, names, option
from mltool.core.errors import counted
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


@cluster_command
def predict(
    model: ModelPath,
    data: Data,
    *,
    output: TableOutput = "-",
    keep: Annotated[
        list[str] | None,
        option("--keep", metavar="A,B|all|none", help="Input columns to copy, instead of the identifier."),
    ] = None,
    name: Annotated[str, option("--as", metavar="NAME", help="What to call the prediction column.")] = "prediction",
    probabilities: Annotated[
        bool, option("--probabilities", help="Add probability_LABEL for each class or cluster.")
    ] = False,
    threshold: Threshold = None,
    interval: Annotated[
        float | None,
        option("--interval", metavar="P", help="Add lower and upper, which cover this share of rows, as 0.9."),
    ] = None,
    explain: Annotated[
        int | None, option("--explain", metavar="N", help="Add each row's N main reasons, and their effects.")
    ] = None,
    extras: Annotated[
        bool, option("--extras", help="Add the model's own columns, such as lda's coordinates or a std.")
    ] = False,
    allow_drift: Annotated[
        list[str] | None,
        option("--allow-drift", metavar="A,B", help="Go on even if these columns seem to have a new unit or names."),
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Apply a model to new rows: one row out for each row in, in order.

    \b
    mltool predict model.json today.csv --probabilities -o scores.csv
    mltool predict houses.json listings.csv --interval 0.9 --explain 3
    zcat today.csv.gz | mltool predict model.json - | head
    """
    from mltool.jobs.predict.job import PredictOptions, open_prediction, write_prediction
    from mltool.modelfile.file import ModelFile
    from mltool.tables.output import Output, is_standard_output

    file, kept = ModelFile(model), None if keep is None else names(keep)
    options = PredictOptions(
        keep=kept,
        name=name,
        probabilities=probabilities,
        threshold=threshold,
        extras=extras,
        interval=interval,
        explain=explain,
        allow_drift=names(allow_drift),
    )
    prediction = open_prediction(file, data, reading, options, run)
    is_watched = explain and not is_standard_output(output)
    with terminal.progress("Explaining", is_measured=False) if is_watched else nullcontext():
        result = write_prediction(prediction, Output(output, [file.identity, *prediction.files]), run)
    if result.effects and not is_standard_output(output):
        terminal.note(result.effects.in_words())
    if is_standard_output(output):
        terminal.report(None, lambda: result, beside_data=True)
    else:
        terminal.report(
            lambda page: page.line(f"Wrote {counted(result.rows, 'prediction')} to {output}"), lambda: result
        )
