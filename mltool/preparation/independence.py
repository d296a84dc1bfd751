"""The one decision on which rows are independent. Every hold-out follows it, through a dataset's groups and times."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from mltool.columns.roles import is_named_like_identifier
from mltool.core.arrays import Floats, Hashes, Ints
from mltool.core.errors import counted, listed, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Column, Numbers
from mltool.modelfile.fingerprint import BloomFilter, entity_hashes
from mltool.runtime import spill
from mltool.validation.independence.autocorrelation import find_time
from mltool.validation.independence.duplicates import count_duplicates, find_duplicates
from mltool.validation.independence.entities import entity_groups, find_entity

FEWEST_ROWS = 20
PAIRED_ROWS = 3000


class Holdout(Struct, frozen=True):
    """How rows are held out, and why."""

    by: Literal["row", "copies", "entity", "group", "time", "key"]
    columns: list[str]
    reason: str
    is_inferred: bool = True

    def sentence(self) -> str:
        manner = {
            "row": "Rows are held out at random",
            "copies": "Copies of a row are held out together",
            "entity": "Whole entities are held out",
            "group": f"Each {listed(self.columns)} is held out whole",
            "time": "Later rows are held out",
            "key": f"Rows are held out by their {listed(self.columns)}",
        }
        way_out = f" {option('independent_rows')} turns this off." if self.is_inferred and self.by != "row" else ""
        return f"{manner[self.by]}: {self.reason}.{way_out}"


class Independence(NamedTuple):
    holdout: Holdout
    groups: Ints | None = None
    times: Floats | None = None
    # An entity that only helps to predict, such as a shop, and each row's. New ones deserve a score of their own.
    helpful_entity: tuple[list[str], Ints] | None = None
    entities: BloomFilter | None = None  # A sketch of those that fix the target.


class ProbeSample(NamedTuple):
    """Rows of a table in random order, which are enough to tell how all of them depend on each other."""

    rows: Ints
    features: list[Column]
    others: list[Column]  # Those that are ignored or set aside, which can name an entity or a time all the same.
    y: Floats | None  # NaN where a row has no target.
    classes: int = 0

    def take(self, positions: Ints) -> "ProbeSample":
        features, others = ([column.take(positions) for column in part] for part in (self.features, self.others))
        return ProbeSample(
            self.rows[positions], features, others, None if self.y is None else self.y[positions], self.classes
        )

    def head(self, table_rows: int) -> "ProbeSample":
        """As few of the rows as hold a few hundred pairs from one entity, if each has only two rows."""
        return self.take(np.arange(min(len(self.rows), max(PAIRED_ROWS, round(25 * table_rows**0.5)))))


INDEPENDENT_ROWS = Holdout("row", [], f"{option('independent_rows')} was given", is_inferred=False)


def given_holdout(by: Literal["group", "time", "key"], column: str) -> Holdout:
    return Holdout(by, [column], f"--{by} was given", is_inferred=False)


def infer_independence(sample: ProbeSample, hashes: Hashes, whole: Callable[[str], Column | None]) -> Independence:
    """Time comes first, then an entity that fixes the target, then copies.

    `hashes` are of every row's features and target. `whole` gives all the rows of a sampled column.
    """
    head = sample.head(len(hashes))
    copies = find_duplicates(
        hashes, head.rows, head.features if head.y is None else [*head.features, Numbers("", head.y)]
    )
    by_row = Independence(_copies_holdout(copies), copies)
    if sample.y is None:
        return by_row
    is_usable = ~np.isnan(sample.y)
    if copies is not None:  # Copies would make an entity of every column.
        is_usable &= copies[sample.rows] == sample.rows
    if np.count_nonzero(is_usable) < FEWEST_ROWS:
        return by_row
    sample = sample if is_usable.all() else sample.take(np.flatnonzero(is_usable))
    head = sample.head(len(hashes))
    assert sample.y is not None and head.y is not None
    identifiers = {one.name for one in (*sample.features, *sample.others) if is_named_like_identifier(one.name)}

    time = find_time([*sample.features, *sample.others], sample.features, sample.y, sample.classes, identifiers)
    if time and isinstance(column := whole(time.time), Numbers):
        within = f" within each {listed(time.series)}" if time.series else ""
        reason = (
            f"rows that are near in {quoted(time.time)}{within} have alike targets "
            f"(autocorrelation {min(time.correlation, 1):.2f})"
        )
        times = np.nan_to_num(column.values, nan=np.nanmin(column.values))  # A row with no time is never scored.
        return Independence(Holdout("time", [time.time], reason), copies, spill.keep(times))

    sampled_share = len(head.rows) / (len(hashes) - (0 if copies is None else count_duplicates(copies)))
    entity = find_entity([*head.features, *head.others], head.y, head.classes, identifiers, sampled_share)
    if not entity or len(key := _present(whole, entity.columns)) < len(entity.columns):
        return by_row
    groups = spill.keep(entity_groups(key, copies))
    if not entity.fixes_target:
        helps = Holdout("row", [], f"{listed(entity.columns)} helps to predict the target, but does not fix it")
        return Independence(
            helps if copies is None else by_row.holdout, copies, helpful_entity=(entity.columns, groups)
        )
    reason = f"rows with the same {listed(entity.columns)} have nearly the same target"
    return Independence(
        Holdout("entity", entity.columns, reason), groups, entities=BloomFilter.of(entity_hashes(key), slots_each=3)
    )


def _present(whole: Callable[[str], Column | None], names: Collection[str]) -> Sequence[Column]:
    return [column for name in names if (column := whole(name))]


def _copies_holdout(copies: Ints | None) -> Holdout:
    if copies is None:
        return Holdout("row", [], "no copies, entities or time were found that tie rows together")
    count = count_duplicates(copies)
    return Holdout("copies", [], f"{counted(count, 'row')} {'is a copy' if count == 1 else 'are copies'} of another")
