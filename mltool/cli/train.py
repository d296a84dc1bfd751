from typing import TYPE_CHECKING, Annotated

from mltool.cli.learning import Folds, Metric, Repeats, TimeLimit, search_option, target_option, validation_option
from mltool.cli.options import Data, algorithm_option, cluster_command, names, option, pairs
from mltool.core.errors import UsageError
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.preparation.supervised import DataOptions
    from mltool.runtime.run import Run


@cluster_command
def train(
    data: Data,
    *,
    learning: "DataOptions",
    algorithm: Annotated[str, algorithm_option("train", "auto unless given; see `mltool algorithms`.")] = "auto",
    output: Annotated[str | None, option("-o", "--output", metavar="FILE", help="Save the model here.")] = None,
    threshold: Annotated[
        str | None,
        target_option(
            "--threshold", metavar="P|RULE", help="Where positive begins: a probability, f1 or 'recall>=0.8'."
        ),
    ] = None,
    cost: Annotated[
        list[str] | None,
        target_option(
            "--cost", metavar="fn=N,fp=N", help="Choose the threshold by what a miss and a false alarm cost."
        ),
    ] = None,
    validation: Annotated[
        str | None, validation_option("--validation", metavar="FILE", help="Score the model on this table.")
    ] = None,
    cv: Folds = None,
    repeats: Repeats = 1,
    diagnose: Annotated[
        bool, validation_option("--diagnose", help="Add a learning curve, and the loss as bias and variance.")
    ] = False,
    require: Annotated[
        list[str] | None,
        validation_option(
            "--require", metavar="EXPR", help="Exit 4 and save nothing unless this holds on held-out rows."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        search_option("-s", "--set", metavar="NAME=VALUE", help="A setting of the algorithm. Repeatable."),
    ] = None,
    metric: Metric = None,
    tune: Annotated[bool, search_option("--tune", help="Search for the best settings.")] = False,
    tune_over: Annotated[
        list[str] | None,
        search_option("--tune-over", metavar="NAME=VALUES", help="Search only these: a,b,c or LOW:HIGH. Repeatable."),
    ] = None,
    trials: Annotated[
        int | None, search_option("--trials", metavar="N", min=1, help="Settings to try; 40, or as time allows.")
    ] = None,
    time_limit: TimeLimit = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Learn a model from a table. Gaps, categories, dates and text need no preparation.

    \b
    mltool train churn.csv -t churn -o model.json
    mltool train houses.csv -t price -a boosting -s leaves=16 --log-target --cv 5
    mltool train churn.csv -t churn -a boosting --tune --metric auc
    mltool train customers.csv -a kmeans -s clusters=4 -o segments.json
    """
    from mltool.jobs.dispatch import training_for
    from mltool.jobs.train.job import TrainOptions, TuneOptions
    from mltool.jobs.train.thresholds import threshold_rule
    from mltool.render.dispatch import training_report
    from mltool.scoring.batches import opener
    from mltool.scoring.requirements import enforce
    from mltool.tables.files import identities
    from mltool.tables.output import Output, is_standard_output
    from mltool.tables.table import Table

    if data == validation == "-":
        raise UsageError("only one of DATA and --validation can be standard input")
    options = TrainOptions(
        learning,
        algorithm,
        pairs(settings, "--set", "NAME=VALUE"),
        cv,
        repeats,
        require or [],
        metric,
        time_limit,
        threshold=threshold_rule(threshold, pairs(names(cost), "--cost", "fn=N,fp=N")),
        is_kept=output is not None,
        tune=TuneOptions(pairs(tune_over, "--tune-over", "NAME=VALUES"), trials)
        if tune or tune_over or trials
        else None,
        diagnose=diagnose,
    )
    training = training_for(options, None if validation is None else opener(validation, reading, run, once=False))
    table = Table.open(data, reading, run)
    destination = None if output is None else Output(output, [*table.files, *identities(validation)])
    with terminal.progress("Training"):
        model, result = run.lead(lambda: training.run(table, run))
    saved = output if all(outcome.met for outcome in result.requirements) else None
    if saved and destination:
        model.save(destination)
    terminal.report(*training_report(result, saved), is_standard_output(output))
    enforce(result.requirements)
