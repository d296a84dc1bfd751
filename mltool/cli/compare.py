from typing import TYPE_CHECKING, Annotated

from mltool.cli.learning import Folds, Metric, Repeats, TimeLimit
from mltool.cli.options import Data, algorithm_option, cluster_command, names, option
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.preparation.supervised import DataOptions
    from mltool.runtime.run import Run


@cluster_command
def compare(
    data: Data,
    *,
    learning: "DataOptions",
    algorithms: Annotated[
        list[str] | None,
        algorithm_option("train", "Each NAME or NAME:SETTING=VALUE; all that apply unless given.", metavar="A,B"),
    ] = None,
    output: Annotated[str | None, option("-o", "--output", metavar="FILE", help="Save the best model here.")] = None,
    cv: Folds = None,
    repeats: Repeats = 1,
    metric: Metric = None,
    time_limit: TimeLimit = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Rank algorithms on the same folds, and say which are tied with the best.

    \b
    mltool compare churn.csv -t churn --metric auc -o best.json
    mltool compare houses.csv -t price -a ridge,forest,boosting,boosting:leaves=4
    """
    from msgspec.structs import asdict

    from mltool.jobs.compare import CompareOptions, Comparison
    from mltool.render.compare import draw_comparison
    from mltool.tables.output import Output, is_standard_output
    from mltool.tables.table import Table

    options = CompareOptions(learning, names(algorithms), cv, repeats, metric, time_limit, output is not None)
    comparison = Comparison(options)
    table = Table.open(data, reading, run)
    destination = None if output is None else Output(output, table.files)
    with terminal.progress("Comparing"):
        model, result = run.lead(lambda: comparison.run(table, run))
    if model and destination:
        model.save(destination)
    terminal.report(
        lambda page: draw_comparison(page, result, output),
        lambda: {**asdict(result), "model": output},
        is_standard_output(output),
    )
