from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

from mltool.cli.options import Data, Html, cluster_command, names, option
from mltool.core.errors import UsageError, quoted
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


@cluster_command
def pca(
    data: Data,
    *,
    output: Annotated[
        str | None, option("-o", "--output", metavar="FILE", help="Write the scores: .csv, .tsv, .parquet or -.")
    ] = None,
    model: Annotated[str | None, option("--model", metavar="FILE", help="Save the model, for predict.")] = None,
    components: Annotated[
        str | None,
        option("-k", "--components", metavar="N|0.95", help="How many to keep, or their share of the variance."),
    ] = None,
    no_scale: Annotated[bool, option("--no-scale", help="Only centre the columns; they share a unit.")] = False,
    whiten: Annotated[bool, option("--whiten", help="Give every score a variance of one.")] = False,
    features: Annotated[
        list[str] | None, option("--features", metavar="A,B", help="Use exactly these columns.")
    ] = None,
    ignore: Annotated[list[str] | None, option("--ignore", metavar="A,B", help="Leave these columns out.")] = None,
    identifier: Annotated[
        str | None, option("--id", metavar="COL", help="Not a feature; copied to the scores.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        option("--keep", metavar="A,B|all|none", help="Input columns to copy, instead of the identifier."),
    ] = None,
    html: Html = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Find the few directions in which the numeric columns vary most. They are standardised first.

    \b
    mltool pca survey.csv
    mltool pca genes.csv -k 0.95 --keep tissue -o scores.csv --model pca.json
    """
    from mltool.jobs.unsupervised import pca as workflow
    from mltool.preparation.columns import ColumnOptions
    from mltool.render.html.page import check_libraries, write_html
    from mltool.render.unsupervised import discovery_json, draw_pca
    from mltool.tables.output import distinct_outputs, is_standard_output
    from mltool.tables.table import Table

    columns, kept = ColumnOptions(names(features), names(ignore), identifier), None if keep is None else names(keep)
    options = workflow.PcaOptions(
        _components(components), not no_scale, whiten, columns, kept, output, model, bool(html)
    )
    check_libraries(html)
    table = Table.open(data, reading, run)
    page = distinct_outputs([output, model, html], table.files)[-1] if html else None
    result = workflow.pca(table, options, run)
    draw = partial(draw_pca, result=result.found, scores=output, saved=model)
    write_html(page, draw, result, run, terminal.speller)
    terminal.report(
        draw,
        lambda: discovery_json(result.found, model) | {"scores": output},
        any(map(is_standard_output, (output, model, html))),
    )


def _components(text: str | None) -> float | None:
    """`1` is one component, while `1.0` and `100%` are all the variance."""
    if text is None:
        return None
    with suppress(ValueError):
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if number >= 1 and text.isdecimal() and number.is_integer():
            return number
        if 0 < number <= 1:
            return number if number < 1 else None
    raise UsageError(f"-k takes a number of components, or a share of the variance such as 0.95, not {quoted(text)}")
