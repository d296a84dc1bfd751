from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from mltool.cli.options import Data, command, names, option, pairs
from mltool.core.errors import UsageError
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.core.run import Run

_columns = partial(option, section="Columns")
_target = partial(option, section="Target")
_validation = partial(option, section="Validation")
_search = partial(option, section="Search")


@command
def train(
    data: Data,
    *,
    target: Annotated[
        str | None,
        option("-t", "--target", metavar="COL", help="The column to predict; none for clusters or anomalies."),
    ] = None,
    algorithm: Annotated[
        str, option("-a", "--algorithm", metavar="NAME", help="auto unless given; see `mltool algorithms`.")
    ] = "auto",
    output: Annotated[str | None, option("-o", "--output", metavar="FILE", help="Save the model here.")] = None,
    features: Annotated[
        list[str] | None, _columns("--features", metavar="A,B", help="Use exactly these columns.")
    ] = None,
    ignore: Annotated[list[str] | None, _columns("--ignore", metavar="A,B", help="Leave these columns out.")] = None,
    identifier: Annotated[
        str | None, _columns("--id", metavar="COL", help="Not a feature; predict copies it out.")
    ] = None,
    weight: Annotated[str | None, _columns("--weight", metavar="COL", help="How much each row counts.")] = None,
    derive: Annotated[
        list[str] | None, _columns("--derive", metavar="NAME=EXPR", help="Add a column, as in 'ratio=a/b'. Repeatable.")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None, _target("--task", help="Inferred unless given.")
    ] = None,
    positive: Annotated[
        str | None, _target("--positive", metavar="LABEL", help="Otherwise 1, true or yes, or the rarer class.")
    ] = None,
    log_target: Annotated[
        bool, _target("--log-target", help="Learn the logarithm; predict in the usual units.")
    ] = False,
    class_weight: Annotated[
        Literal["balanced"] | None, _target("--class-weight", help="Give every class the same total weight.")
    ] = None,
    threshold: Annotated[
        str | None,
        _target("--threshold", metavar="P|RULE", help="Where positive begins: a probability, f1 or 'recall>=0.8'."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        _target("--cost", metavar="fn=N,fp=N", help="Choose the threshold by what a miss and a false alarm cost."),
    ] = None,
    validation: Annotated[
        str | None, _validation("--validation", metavar="FILE", help="Score the model on this table.")
    ] = None,
    cv: Annotated[int | None, _validation("--cv", metavar="K", min=2, help="Score by K-fold cross-validation.")] = None,
    repeats: Annotated[
        int, _validation("--repeats", metavar="N", min=1, max=1000, help="Repeat --cv on new folds.")
    ] = 1,
    group: Annotated[str | None, _validation("--group", metavar="COL", help="Hold out whole groups.")] = None,
    time: Annotated[str | None, _validation("--time", metavar="COL", help="Hold out later rows.")] = None,
    require: Annotated[
        list[str] | None,
        _validation("--require", metavar="EXPR", help="Exit 4 and save nothing unless this holds on held-out rows."),
    ] = None,
    settings: Annotated[
        list[str] | None, _search("-s", "--set", metavar="NAME=VALUE", help="A setting of the algorithm. Repeatable.")
    ] = None,
    metric: Annotated[
        str | None, _search("--metric", metavar="NAME", help="What choices optimise; log_loss or rmse unless given.")
    ] = None,
    time_limit: Annotated[
        float | None, _search("--time-limit", metavar="SECONDS", help="End on time, with the best model so far.")
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Learn a model from a table. Gaps, categories, dates and text need no preparation.

    \b
    mltool train churn.csv -t churn -o model.json
    mltool train houses.csv -t price -a boosting -s leaves=16 --log-target --cv 5
    mltool train customers.csv -a kmeans -s clusters=4 -o segments.json
    """
    from mltool.core.dataset import Task
    from mltool.features.target import TargetOptions
    from mltool.render.dispatch import training_report
    from mltool.tables.files import identities
    from mltool.tables.output import Output, is_standard_output
    from mltool.tables.table import Table
    from mltool.workflows.columns import ColumnOptions
    from mltool.workflows.dispatch import training_for
    from mltool.workflows.preparation import DataOptions
    from mltool.workflows.requirements import enforce
    from mltool.workflows.scoring import opener
    from mltool.workflows.thresholds import threshold_rule
    from mltool.workflows.train import TrainOptions

    if data == validation == "-":
        raise UsageError("only one of DATA and --validation can be standard input")
    data_options = DataOptions(
        target or "",
        TargetOptions(Task(task) if task else None, positive, log_target),
        ColumnOptions(names(features), names(ignore), identifier, pairs(derive, "--derive", "NAME=EXPR")),
        weight,
        class_weight is not None,
        group,
        time,
    )
    options = TrainOptions(
        data_options,
        algorithm,
        pairs(settings, "--set", "NAME=VALUE"),
        cv,
        repeats,
        require or [],
        metric,
        time_limit,
        threshold=threshold_rule(threshold, pairs(names(cost), "--cost", "fn=N,fp=N")),
        is_kept=output is not None,
    )
    training = training_for(options, None if validation is None else opener(validation, reading, run, once=False))
    table = Table.open(data, reading, run)
    destination = None if output is None else Output(output, [*table.files, *identities(validation)])
    with terminal.progress("Training"):
        model, result = training.run(table, run)
    saved = output if all(outcome.met for outcome in result.requirements) else None
    if saved and destination:
        model.save(destination)
    terminal.report(*training_report(result, saved), is_standard_output(output))
    enforce(result.requirements)
