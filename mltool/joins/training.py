"""From the options to a table with the features of all its related tables, and the recipe that a model stores."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from mltool.columns.recipe import Join, Recipe
from mltool.core.arrays import Floats, sorted_distinct
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.option_names import option
from mltool.joins.findings import JoinFindings
from mltool.joins.planner import JoinedPart, Planner
from mltool.joins.table import JoinedTable, MainRows
from mltool.joins.times import DAY, Times, read_cutoffs
from mltool.options.joins import NO_TIME, JoinOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.table import Table

MIN_CUTOFFS_AS_FEATURE = 24


def join_for_training(
    table: Table,
    related: Mapping[str, Table],
    options: JoinOptions,
    run: Run,
    *,
    targets: Collection[str],
    ignored: Collection[str],
) -> JoinedTable:
    """Choose the features of each related table, and add them to the main one.

    `ignored` may name a related table's column, as `orders.amount`, which then gives no features.
    """
    _check_options(table, related, options)
    main = MainRows(table, run)
    if not len(main):
        raise DataError(f"{table.label} has no rows" + f" that meet {option('where')}" * bool(table.options.where))
    cutoffs = None if options.as_of is None else read_cutoffs(main, options.as_of)
    planner = Planner(main, cutoffs, run, targets=targets, ignored=ignored)
    parts = [planner.join(name, given, related[name]) for name, given in options.join.items()]

    features = {name: values for part in parts for name, values in part.features.items()}
    if clashing := [name for name in features if name in table.names]:
        raise UsageError(f"{table.label} already has {listed(clashing, 3)}. Use another name in {option('join')}.")
    as_of = cutoffs.spec if cutoffs and cutoffs.spec.name in table.names else None
    findings = JoinFindings(
        recipe=Recipe([part.join for part in parts], as_of),
        reports=[part.report for part in parts],
        summaries={name: features[name] for part in parts if not part.join.is_lookup for name in part.features},
        identifiers={name for part in parts for name in (part.join.key, *part.identifiers)},
        not_features={as_of.name: option("as_of")} if as_of and cutoffs and _are_snapshots(cutoffs) else {},
        features_by_column=dict(
            pair for part in parts for pair in _features_by_column(part.join, related[part.join.name])
        ),
        repeated_cutoffs=cutoffs and _repeated_cutoffs(parts, cutoffs),
    )
    joined = JoinedTable(main, features, findings)
    for part in parts:
        run.listener.note(part.report.sentence())
        joined.types |= _feature_types(part, related[part.join.name])
    return joined


def _check_options(table: Table, related: Mapping[str, Table], options: JoinOptions) -> None:
    """Find what is missing or misspelled before any row is read."""
    timed = [name for name, given in options.join.items() if given.time not in (None, NO_TIME)]
    for name, given in options.join.items():
        if not (given.key and given.related_key):
            shared = [column for column in table.names if related[name].find(column)]
            hint = f" Both tables have {listed(shared, 5)}." if shared else ""
            raise UsageError(f"{option('join', name)} needs key=COL, or key=COL:COL if the names differ.{hint}")
        table.column(given.key)
        related_key = related[name].column(given.related_key)
        if name in timed and related[name].column(given.time or "") == related_key:
            raise UsageError(f"{option('join', name)} has one column as both its key and its time")
    if timed and options.as_of is None:
        raise UsageError(
            f"the events of {quoted(timed[0])} have times, so each row needs a cutoff, or the model would see the "
            f"future. Give a column or a date with {option('as_of')}."
        )
    if options.as_of is not None and not timed:
        raise UsageError(f"{option('as_of')} cuts off events by their times. Add time=COL to {option('join')}.")


def _feature_types(part: JoinedPart, related: Table) -> dict[str, str]:
    """The features whose types are known, so that no count is taken for a key, nor a code for a number."""
    if part.join.is_lookup:
        given = ((feature.name, related.types.get(feature.column or "")) for feature in part.join.features)
        return {name: kind.partition(":")[0] for name, kind in given if kind}
    return {name: "category" if arrow.is_text(values) else "number" for name, values in part.features.items()}


def _features_by_column(join: Join, related: Table) -> Iterator[tuple[str, list[str]]]:
    for column in related.names:
        yield f"{join.name}.{column}", [feature.name for feature in join.features if feature.column == column]


def _are_snapshots(cutoffs: Times) -> bool:
    """Whether the cutoffs are too few to show a trend or a season, so that a model could only memorise them."""
    return len(sorted_distinct(cutoffs.local)) < MIN_CUTOFFS_AS_FEATURE


def _repeated_cutoffs(parts: list[JoinedPart], cutoffs: Times) -> Floats | None:
    """Each row's cutoff in days, if some key of events has several."""
    for keys in (part.keys for part in parts if part.join.time):
        of_key = np.empty(keys.max() + 2, np.int64)
        of_key[keys] = cutoffs.local
        if ((of_key[keys] != cutoffs.local) & (keys >= 0)).any():
            return cutoffs.beside(cutoffs) / DAY
    return None
