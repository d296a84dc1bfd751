import functools
from typing import TYPE_CHECKING, Annotated

from mltool.cli.options import AllowLeak, Data, Html, ModelPath, Require, Threshold, cluster_command, names, option
from mltool.core.errors import UsageError
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run

_rivals = functools.partial(option, section="Old and new")


@cluster_command
def evaluate(
    model: ModelPath,
    data: Data,
    *,
    require: Require = None,
    threshold: Threshold = None,
    by: Annotated[list[str] | None, option("--by", metavar="COL", help="Score each slice of this column.")] = None,
    curve: Annotated[
        str | None, option("--curve", metavar="FILE", help="Write a row for each threshold between two classes.")
    ] = None,
    html: Html = None,
    labels: Annotated[
        str | None, option("-t", "--target", metavar="COL", help="Labels to compare clusters or anomalies with.")
    ] = None,
    positive: Annotated[
        str | None,
        option("--positive", metavar="LABEL", help="The class that counts as positive, or the anomalies' label."),
    ] = None,
    weight: Annotated[
        str | None, option("--weight", metavar="COL", help="How much each row counts; training's column unless given.")
    ] = None,
    allow_leak: AllowLeak = None,
    against: Annotated[
        str | None, _rivals("--against", metavar="OLD_MODEL", help="Compare with this model on the same rows.")
    ] = None,
    require_better: Annotated[
        bool, _rivals("--require-better", help="Exit 4 unless MODEL is better beyond noise.")
    ] = False,
    promote: Annotated[
        str | None,
        _rivals(
            "--promote", metavar="PATH", help="Copy MODEL here, if it proves no worse and meets every requirement."
        ),
    ] = None,
    metric: Annotated[
        str | None, _rivals("--metric", metavar="NAME", help="What to judge by; otherwise the report's first metric.")
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Measure a model beside a baseline that ignores the features, or beside an older model.

    \b
    mltool evaluate model.json data/test.csv --require 'auc>=0.8' --by region
    mltool evaluate new.json data/test.csv --promote live.json
    mltool evaluate clusters.json penguins.csv -t species
    """
    from mltool.jobs.dispatch import evaluation_of
    from mltool.jobs.evaluate import promotion
    from mltool.jobs.evaluate.curves import write_curve
    from mltool.jobs.evaluate.job import EvaluateOptions, EvaluateResult
    from mltool.modelfile.file import ModelFile
    from mltool.modelfile.several import SeveralTargets
    from mltool.render.dispatch import evaluation_report
    from mltool.render.html.page import check_libraries, write_html
    from mltool.scoring.batches import load_trained, opener
    from mltool.scoring.requirements import Requirements, enforce
    from mltool.tables.files import identities
    from mltool.tables.output import distinct_outputs, is_standard_output
    from mltool.tables.writing import format_for

    file = ModelFile(model)
    inputs = [file.identity, *identities(data), *identities(against if against != promote else None)]
    curve_output, page, live = distinct_outputs([curve, html, promote], inputs)
    check_libraries(html)
    if live and live.is_stream:
        raise UsageError("--promote must name a file")
    format_for(curve or "-")

    rivals = (
        promotion.OldModels.read(against, require_better, promote) if against or promote or require_better else None
    )
    options = EvaluateOptions(
        requirements=Requirements(require or []),
        threshold=threshold,
        labels=labels,
        positive=positive,
        by=names(by),
        rivals=rivals,
        metric=metric,
        needs_curve=bool(curve),
        needs_plots=bool(html),
        weight=weight,
        allow_leak=names(allow_leak),
    )
    once = not (rivals or html or file.kind == SeveralTargets.kind)
    trained, open_table = load_trained(file), opener(data, reading, run, once)
    result = run.lead(lambda: evaluation_of(trained, open_table, options, run))
    report = evaluation_report(result)
    if isinstance(result, EvaluateResult):
        if curve_output:
            write_curve(result.curves, curve_output, run)
        if live and result.promotion and result.promotion.promoted:
            promotion.promote(file, live)
    write_html(page, report.draw, result, run, terminal.speller)
    terminal.report(*report, beside_data=is_standard_output(curve) or is_standard_output(html))
    enforce(result.requirements)
