from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from mltool.cli.options import Data, algorithm_option, command, names, option
from mltool.core.errors import UsageError, quoted
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from fractions import Fraction

    from mltool.runtime.run import Run

_baskets = partial(option, section="Baskets")
_filter = partial(option, section="Filters")


@command
def rules(
    data: Data,
    *,
    output: Annotated[
        str | None,
        option("-o", "--output", metavar="FILE", help="Write a .csv, .tsv or .parquet file, or - for standard output."),
    ] = None,
    model: Annotated[str | None, option("--model", metavar="FILE", help="Save the rules, for predict.")] = None,
    algorithm: Annotated[
        str | None, algorithm_option("rules", "eclat, apriori or fp-growth; the results are the same.")
    ] = None,
    itemsets: Annotated[
        Literal["all", "closed", "maximal"] | None, option("--itemsets", help="Itemsets instead of rules.")
    ] = None,
    layout: Annotated[
        Literal["baskets", "long", "table"] | None, _baskets("--layout", help="Inferred where certain.")
    ] = None,
    transaction: Annotated[
        list[str] | None,
        _baskets("--transaction", metavar="A,B", help="Rows that agree in these columns are one basket."),
    ] = None,
    item: Annotated[str | None, _baskets("--item", metavar="COL", help="The column of items.")] = None,
    features: Annotated[
        list[str] | None, _baskets("--features", metavar="A,B", help="Use just these columns of a table.")
    ] = None,
    ignore: Annotated[
        list[str] | None, _baskets("--ignore", metavar="A,B", help="Leave these columns of a table out.")
    ] = None,
    identifier: Annotated[
        str | None, _baskets("--id", metavar="COL", help="Gives no items; predict copies it out.")
    ] = None,
    bins: Annotated[
        int | None,
        _baskets("--bins", metavar="N", min=2, max=100, help="Ranges for a table's numbers; 4 unless given."),
    ] = None,
    min_support: Annotated[
        str | None, _filter("--min-support", metavar="SHARE", help="Of all baskets, as 0.05 or 5%.")
    ] = None,
    min_count: Annotated[
        int | None, _filter("--min-count", metavar="N", min=1, max=2**31, help="The same, in baskets.")
    ] = None,
    min_confidence: Annotated[
        str | None, _filter("--min-confidence", metavar="SHARE", help="How often a rule must hold, as 0.6 or 60%.")
    ] = None,
    min_lift: Annotated[
        float | None,
        _filter("--min-lift", metavar="X", min=0, help="How many times likelier it must make its consequent."),
    ] = None,
    max_length: Annotated[
        int | None, _filter("--max-length", metavar="N", min=1, help="Items in a rule or itemset.")
    ] = None,
    max_consequent: Annotated[
        int | None, _filter("--max-consequent", metavar="N", min=1, max=100, help="Items after 'then'; 1 unless given.")
    ] = None,
    antecedent: Annotated[
        list[str] | None,
        _filter("--antecedent", metavar="ITEM", help="Rules with this after 'if'. Repeat for any of several."),
    ] = None,
    consequent: Annotated[
        list[str] | None, _filter("--consequent", metavar="ITEM", help="The same for 'then'.")
    ] = None,
    prune: Annotated[bool, _filter("--prune", help="Drop a rule if a shorter one is as confident.")] = False,
    top: Annotated[int | None, _filter("--top", metavar="N", min=1, help="Show and write only the best N.")] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Find what goes together: association rules, or frequent itemsets. DATA has a basket on each line, a row
    for each item bought, or is an ordinary table. With no thresholds, it picks a readable list.

    \b
    mltool rules baskets.csv
    mltool rules till.csv --transaction receipt --item product --min-support 1% -o rules.csv --model rules.json
    """
    from mltool.jobs.rules import job as workflow
    from mltool.jobs.rules.columns import LayoutOptions
    from mltool.jobs.rules.reading import open_baskets, read_baskets
    from mltool.preparation.columns import ColumnOptions
    from mltool.render.rules import draw_rules
    from mltool.tables.output import is_standard_output

    support, confidence = _share(min_support, "--min-support"), _share(min_confidence, "--min-confidence")
    options = workflow.RulesOptions(
        algorithm,
        support,
        min_count,
        None if confidence is None else float(confidence),
        min_lift,
        max_length,
        max_consequent,
        antecedent or [],
        consequent or [],
        itemsets,
        prune,
        top,
    )
    columns = ColumnOptions(names(features), names(ignore), identifier)
    layout_options = LayoutOptions(layout, names(transaction), item, columns, bins)
    source = open_baskets(data, reading, layout_options, run)
    destinations = workflow.Destinations.checked(output, model, source.table.files, options)
    with terminal.progress("Mining"):
        outcome = workflow.mine(read_baskets(source, layout_options, run), options, run)
    destinations.write(outcome, run)
    terminal.report(
        lambda page: draw_rules(page, outcome, options, output, model),
        lambda: outcome.result,
        is_standard_output(output) or is_standard_output(model),
    )


def _share(text: str | None, flag: str) -> "Fraction | None":
    """Exact, so that 0.07 of 100 baskets is 7 and not 8."""
    from fractions import Fraction

    if text is None:
        return None
    try:
        share = Fraction(repr(float(text.strip().removesuffix("%").replace(",", ".")))) / (100 if "%" in text else 1)
    except ValueError:
        share = Fraction(-1)
    if not 0 <= share <= 1:
        count = ". For a number of baskets, use --min-count." if flag == "--min-support" else ""
        raise UsageError(f"{flag} takes a share from 0 to 1, as 0.05 or 5%, not {quoted(text)}{count}")
    return share
