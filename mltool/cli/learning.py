"""The options that `train` and `compare` share."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from mltool.cli.options import GROUPS, INDEPENDENT_ROWS, AllowLeak, names, option, pairs

if TYPE_CHECKING:
    from mltool.preparation.supervised import DataOptions

_columns = partial(option, section="Columns")
target_option = partial(option, section="Target")
validation_option = partial(option, section="Validation")
search_option = partial(option, section="Search")

Folds = Annotated[int | None, validation_option("--cv", metavar="K", min=2, help="Score by K-fold cross-validation.")]
Repeats = Annotated[int, validation_option("--repeats", metavar="N", min=1, max=1000, help="Repeat --cv on new folds.")]
Metric = Annotated[
    str | None, search_option("--metric", metavar="NAME", help="What choices optimise; log_loss or rmse unless given.")
]
TimeLimit = Annotated[
    float | None, search_option("--time-limit", metavar="SECONDS", help="End on time, with the best model so far.")
]


def learning_options(
    target: Annotated[
        str | None,
        option("-t", "--target", metavar="COL", help="The column to predict; none for clusters or anomalies."),
    ] = None,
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
        Literal["classification", "regression"] | None, target_option("--task", help="Inferred unless given.")
    ] = None,
    positive: Annotated[
        str | None, target_option("--positive", metavar="LABEL", help="Otherwise 1, true or yes, or the rarer class.")
    ] = None,
    log_target: Annotated[
        bool, target_option("--log-target", help="Learn the logarithm; predict in the usual units.")
    ] = False,
    class_weight: Annotated[
        Literal["balanced"] | None, target_option("--class-weight", help="Give every class the same total weight.")
    ] = None,
    group: Annotated[str | None, validation_option("--group", metavar="COL", help="Hold out whole groups.")] = None,
    time: Annotated[str | None, validation_option("--time", metavar="COL", help="Hold out later rows.")] = None,
    independent_rows: Annotated[bool, validation_option("--independent-rows", help=INDEPENDENT_ROWS)] = False,
    allow_leak: AllowLeak = None,
) -> "DataOptions":
    from mltool.columns.target import TargetOptions
    from mltool.interfaces.dataset import Task
    from mltool.preparation.columns import ColumnOptions
    from mltool.preparation.supervised import DataOptions

    return DataOptions(
        target or "",
        TargetOptions(Task(task) if task else None, positive, log_target),
        ColumnOptions(names(features), names(ignore), identifier, pairs(derive, "--derive", "NAME=EXPR")),
        weight=weight,
        balance_classes=class_weight is not None,
        group=group,
        time=time,
        independent_rows=independent_rows,
        allow_leak=names(allow_leak),
    )


GROUPS["learning"] = learning_options
