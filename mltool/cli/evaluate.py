from typing import TYPE_CHECKING

from mltool.cli.options import Data, ModelPath, Require, Threshold, command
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
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Measure a model on rows whose answers are known, beside a baseline that ignores the features.

    \b
    mltool evaluate model.json data/test.csv --require 'auc>=0.8'
    """
    from mltool.models.file import ModelFile
    from mltool.models.supervised import SupervisedModel
    from mltool.render.assessment import draw_evaluation, evaluation_json
    from mltool.workflows import evaluate as workflow
    from mltool.workflows.requirements import Requirements, enforce
    from mltool.workflows.scoring import open_for

    requirements, loaded = Requirements(require or []), SupervisedModel.load(ModelFile(model))
    result = workflow.evaluate(loaded, open_for(loaded.schema, data, reading, run), requirements, threshold, run)
    terminal.report(lambda page: draw_evaluation(page, result), lambda: evaluation_json(result))
    enforce(result.requirements)
