from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument

from mltool.cli.options import Html, command, option
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


@command
def inspect(
    data: Annotated[str, Argument(metavar="DATA|MODEL", help="A table, as the other commands take it, or a model.")],
    *,
    target: Annotated[
        str | None, option("-t", "--target", metavar="COL", help="Add class balance, information gain and leaks.")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None, option("--task", help="Otherwise inferred from the target.")
    ] = None,
    html: Html = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Profile a table and list its problems, worst first, or show what a model file holds.

    \b
    mltool inspect churn.csv -t churn --html churn.html
    mltool inspect model.json
    """
    from mltool.interfaces.dataset import Task
    from mltool.jobs.inspect.job import inspection_of
    from mltool.render.dispatch import inspection_report
    from mltool.render.html.page import check_libraries, write_html
    from mltool.tables.files import identities
    from mltool.tables.output import distinct_outputs, is_standard_output
    from mltool.tables.table import Table

    check_libraries(html)
    [output] = distinct_outputs([html], identities(data))
    result = inspection_of(data, lambda: Table.open(data, reading, run), target, Task(task) if task else None, run)
    report = inspection_report(result)
    write_html(output, report.draw, result, run, terminal.speller)
    terminal.report(*report, beside_data=is_standard_output(html))
