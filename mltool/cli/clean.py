from typing import TYPE_CHECKING, Annotated, Literal

from mltool.cli.options import Data, TableOutput, command, option
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


@command
def clean(
    data: Data,
    *,
    output: TableOutput = "-",
    drop_duplicates: Annotated[
        bool, option("--drop-duplicates", help="Keep the first of rows that are the same once tidy.")
    ] = False,
    gaps: Annotated[
        Literal["drop", "fill"] | None,
        option("--gaps", help="Drop rows with gaps, or fill with the median or commonest value."),
    ] = None,
    outliers: Annotated[
        Literal["drop", "clip"] | None, option("--outliers", help="For numbers 3 interquartile ranges past a quartile.")
    ] = None,
    target: Annotated[
        str | None, option("-t", "--target", metavar="COL", help="Gets --relabel, and is never filled or clipped.")
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Write a table as mltool understood it, and report each change.

    \b
    mltool clean export.csv -o tidy.parquet --drop-duplicates
    """
    from mltool.jobs import clean as workflow
    from mltool.render.clean import draw_cleaning
    from mltool.tables.output import Output, is_standard_output
    from mltool.tables.table import Table

    table, options = (Table.open(data, reading, run), workflow.CleanOptions(drop_duplicates, gaps, outliers, target))
    result = workflow.clean(table, options, Output(output, table.files), run)
    terminal.report(lambda page: draw_cleaning(page, result), lambda: result, is_standard_output(output))
