"""Which rows depend on each other, and so must be held out together.

A random split leaks when rows are a time series, share an entity, or are duplicates. That is decided once, here, and
every validation split follows it through a dataset's `groups` and `times`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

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
from mltool.validation.independence.duplicates import are_natural_repeats, count_duplicates, find_duplicates
from mltool.validation.independence.entities import entity_groups, find_entity

MIN_PROBE_ROWS = 20  # With fewer, no dependence can be told from chance.
MIN_PAIR_SAMPLE_ROWS = 3000

ColumnReader: TypeAlias = Callable[[str], Column | None]  # Gives every row of the column with that name.


class Holdout(Struct, frozen=True):
    """How rows are held out, and why."""

    by: Literal["row", "duplicates", "entity", "group", "time", "key"]
    columns: list[str]
    reason: str
    is_inferred: bool = True  # Otherwise an option gave it.

    def sentence(self) -> str:
        """Return the report's sentence on it."""
        manner = {
            "row": "Rows are held out at random",
            "duplicates": "Duplicates of a row are held out together",
            "entity": "Whole entities are held out",
            "group": f"Each {listed(self.columns)} is held out whole",
            "time": "Later rows are held out",
            "key": f"Rows are held out by their {listed(self.columns)}",
        }
        way_out = f" {option('independent_rows')} turns this off." if self.is_inferred and self.by != "row" else ""
        return f"{manner[self.by]}: {self.reason}.{way_out}"


class HelpfulEntity(NamedTuple):
    """An entity, such as a shop, that helps to predict the target but does not fix it."""

    columns: list[str]
    groups: Ints  # Each row's entity.


class Independence(NamedTuple):
    """How rows are held out, with the group or the time of each row where that matters."""

    holdout: Holdout
    groups: Ints | None = None
    times: Floats | None = None
    helpful_entity: HelpfulEntity | None = None  # It is not held out whole, but new ones get a score of their own.
    entities: BloomFilter | None = None  # Those that fix the target, so that `evaluate` can recognise them.


class ProbeSample(NamedTuple):
    """Rows of a table in random order, which are enough to tell how all of them depend on each other."""

    rows: Ints
    features: list[Column]
    others: list[Column]  # Those that are ignored or set aside, which can name an entity or a time all the same.
    y: Floats | None  # NaN where a row has no target.
    classes: int = 0

    @property
    def columns(self) -> list[Column]:
        """The features, and then the others."""
        return [*self.features, *self.others]

    def take(self, positions: Ints) -> "ProbeSample":
        """Return the rows at these positions of the sample."""
        return ProbeSample(
            rows=self.rows[positions],
            features=[column.take(positions) for column in self.features],
            others=[column.take(positions) for column in self.others],
            y=None if self.y is None else self.y[positions],
            classes=self.classes,
        )

    def enough_for_pairs(self, table_rows: int) -> "ProbeSample":
        """Return just enough rows to hold a few hundred pairs from one entity, even if each has only two rows."""
        wanted = max(MIN_PAIR_SAMPLE_ROWS, round(25 * table_rows**0.5))
        return self.take(np.arange(min(len(self.rows), wanted)))


INDEPENDENT_ROWS = Holdout("row", [], f"{option('independent_rows')} was given", is_inferred=False)


def given_holdout(by: Literal["group", "time", "key"], column: str) -> Holdout:
    """Return the hold-out that the user asked for with the option named `by`."""
    return Holdout(by, [column], f"{option(by)} was given", is_inferred=False)


def infer_independence(
    sample: ProbeSample, y: Floats | None, hashes: Hashes, hash_features: Callable[[], Hashes], whole: ColumnReader
) -> Independence:
    """Find what ties rows together: a time comes first, then an entity that fixes the target, then duplicates.

    `y` has every row's target. `hashes` are of its features and target, and `hash_features` gives those of its features
    alone. `whole` gives all the rows of a sampled column.
    """
    duplicates = _duplicates(sample, y, hashes, hash_features)
    if sample.y is None:
        return _by_duplicates(duplicates)
    is_usable = ~np.isnan(sample.y)
    if duplicates is not None:  # Only the first of each counts, or they would make an entity of every column.
        is_usable &= duplicates[sample.rows] == sample.rows
    if np.count_nonzero(is_usable) < MIN_PROBE_ROWS:
        return _by_duplicates(duplicates)
    if not is_usable.all():
        sample = sample.take(np.flatnonzero(is_usable))
    return (
        _by_time(sample, duplicates, whole)
        or _by_entity(sample.enough_for_pairs(len(hashes)), len(hashes), duplicates, whole)
        or _by_duplicates(duplicates)
    )


def _duplicates(
    sample: ProbeSample, y: Floats | None, hashes: Hashes, hash_features: Callable[[], Hashes]
) -> Ints | None:
    """For each row, the first that it must be held out with as a duplicate. None if there are no duplicates."""
    few = sample.enough_for_pairs(len(hashes))
    columns = few.features if few.y is None else [*few.features, Numbers("", few.y)]
    duplicates = find_duplicates(hashes, few.rows, columns)
    if duplicates is None or y is None:
        return duplicates
    feature_hashes = hash_features()
    if are_natural_repeats(feature_hashes, y):
        return None
    # Were each class held out apart, the rows left to learn from would say the opposite of those held out.
    of_any_class = find_duplicates(feature_hashes, few.rows, few.features) if sample.classes and few.features else None
    return duplicates if of_any_class is None else of_any_class


def _by_time(sample: ProbeSample, duplicates: Ints | None, whole: ColumnReader) -> Independence | None:
    """Hold out later rows, if the target is autocorrelated along some column, as in a time series."""
    assert sample.y is not None
    found = find_time(sample.columns, sample.features, sample.y, sample.classes, _identifier_names(sample))
    if not found or not isinstance(column := whole(found.time), Numbers):
        return None
    within = f" within each {listed(found.series)}" if found.series else ""
    reason = (
        f"rows that are near in {quoted(found.time)}{within} have alike targets "
        f"(autocorrelation {min(found.correlation, 1):.2f})"
    )
    times = np.nan_to_num(column.values, nan=np.nanmin(column.values))  # A row with no time is never scored.
    return Independence(Holdout("time", [found.time], reason), groups=duplicates, times=spill.keep(times))


def _by_entity(
    sample: ProbeSample, table_rows: int, duplicates: Ints | None, whole: ColumnReader
) -> Independence | None:
    """Hold out whole entities if they fix the target, or else note one that helps to predict it."""
    assert sample.y is not None
    distinct_rows = table_rows - (0 if duplicates is None else count_duplicates(duplicates))
    sampled_share = len(sample.rows) / distinct_rows
    entity = find_entity(sample.columns, sample.y, sample.classes, _identifier_names(sample), sampled_share)
    if not entity:
        return None
    key = [column for name in entity.columns if (column := whole(name))]
    if len(key) < len(entity.columns):
        return None
    groups = spill.keep(entity_groups(key, duplicates))
    if entity.fixes_target:
        reason = f"rows with the same {listed(entity.columns)} have nearly the same target"
        entities = BloomFilter.of(entity_hashes(key), slots_each=3)
        return Independence(Holdout("entity", entity.columns, reason), groups=groups, entities=entities)
    helpful = HelpfulEntity(entity.columns, groups)
    if duplicates is not None:
        return _by_duplicates(duplicates)._replace(helpful_entity=helpful)
    reason = f"{listed(entity.columns)} helps to predict the target, but does not fix it"
    return Independence(Holdout("row", [], reason), helpful_entity=helpful)


def _by_duplicates(duplicates: Ints | None) -> Independence:
    """Hold out duplicates together, and all other rows at random."""
    if duplicates is None:
        return Independence(Holdout("row", [], "no duplicates, entities or time were found that tie rows together"))
    count = count_duplicates(duplicates)
    reason = f"{counted(count, 'row')} {'is a duplicate' if count == 1 else 'are duplicates'} of another"
    return Independence(Holdout("duplicates", [], reason), groups=duplicates)


def _identifier_names(sample: ProbeSample) -> set[str]:
    return {column.name for column in sample.columns if is_named_like_identifier(column.name)}
