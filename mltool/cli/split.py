from typing import TYPE_CHECKING, Annotated

from mltool.cli.options import INDEPENDENT_ROWS, Data, command, option
from mltool.core.errors import UsageError, quoted
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


@command
def split(
    data: Data,
    *,
    output: Annotated[
        str, option("-o", "--output", metavar="DIR", help="Where the parts go; splits unless given.")
    ] = "splits",
    ratios: Annotated[
        str | None,
        option("--ratios", metavar="70,10,20", help="Shares of train, validation and test; two give train and test."),
    ] = None,
    stratify: Annotated[
        str | None, option("--stratify", metavar="COL", help="Keep this column's mix in every part.")
    ] = None,
    group: Annotated[
        str | None, option("--group", metavar="COL", help="Keep rows with the same value together.")
    ] = None,
    time: Annotated[str | None, option("--time", metavar="COL", help="Later rows go to later parts.")] = None,
    key: Annotated[str | None, option("--key", metavar="COL", help="A row keeps its part as the file grows.")] = None,
    independent_rows: Annotated[bool, option("--independent-rows", help=INDEPENDENT_ROWS)] = False,
    folds: Annotated[
        int | None, option("--folds", metavar="K", min=2, max=100, help="Write K equal parts: fold1, fold2, ...")
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Divide a table into training, validation and test files, every row as it was typed.

    \b
    mltool split churn.csv --stratify churn -o data
    """
    from mltool.jobs.split import job as workflow
    from mltool.render.split import draw_split
    from mltool.tables.table import Table

    if output == "-":
        raise UsageError("split writes several files, so -o takes a folder")
    options = workflow.SplitOptions(
        ratios=None if ratios is None else _shares(ratios),
        folds=folds,
        stratify=stratify,
        group=group,
        time=time,
        key=key,
        independent_rows=independent_rows,
    )
    result = workflow.split(Table.open(data, reading, run, once=not stratify), options, output, run)
    terminal.report(lambda page: draw_split(page, result), lambda: result)


def _shares(text: str) -> list[float]:
    try:
        return [float(share.strip().removesuffix("%")) for share in text.replace("/", ",").replace(":", ",").split(",")]
    except ValueError:
        raise UsageError(f"--ratios takes numbers such as 70,10,20, not {quoted(text)}") from None
