from typing import TYPE_CHECKING, Annotated

from mltool.cli.options import Data, ModelPath, Require, Threshold, command, option
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.core.run import Run


@command
def evaluate(
    model: ModelPath,
    data: Data,
    *,
    require: Require = None,
    threshold: Threshold = None,
    labels: Annotated[
        str | None, option("-t", "--target", metavar="COL", help="Labels to compare clusters or anomalies with.")
    ] = None,
    positive: Annotated[
        str | None,
        option("--positive", metavar="LABEL", help="The anomalies' label; otherwise 1, true, yes or the rarer."),
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Measure a model beside a baseline that ignores the features.

    \b
    mltool evaluate model.json data/test.csv --require 'auc>=0.8'
    mltool evaluate clusters.json penguins.csv -t species
    """
    from mltool.models.file import ModelFile
    from mltool.render.dispatch import evaluation_report
    from mltool.workflows.dispatch import EvaluateOptions, evaluation_of
    from mltool.workflows.requirements import Requirements, enforce
    from mltool.workflows.scoring import load_trained, open_for

    options = EvaluateOptions(Requirements(require or []), threshold, labels, positive)
    loaded = load_trained(ModelFile(model))
    result = evaluation_of(loaded, open_for(loaded.schema, data, reading, run), options, run)
    terminal.report(*evaluation_report(result))
    enforce(result.requirements)
