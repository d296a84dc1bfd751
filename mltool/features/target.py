"""The column to predict: which task it poses, and how its values are read and spelled."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from mltool.core.arrays import Floats, Ints, are_whole
from mltool.core.dataset import GAP, Numbers, Task
from mltool.core.errors import DataError, UsageError, listed, quoted, require, suggestion
from mltool.core.listener import Listener
from mltool.core.text import folded
from mltool.tables import arrow
from mltool.tables.cells.categories import CategorySpec, infer_categories
from mltool.tables.cells.cells import Cells, Oddity
from mltool.tables.cells.gaps import NUMBER_GAPS
from mltool.tables.cells.inference import infer_ordered, ordered_values, refuse_mostly_unreadable
from mltool.tables.cells.numbers import NumberSpec
from mltool.tables.limits import MAX_CLASSES, MAX_MAGNITUDE

MOST_INTEGER_CLASSES = 10
RARE_SHARE = 0.05  # Below this, accuracy says little of a class.
_POSITIVE_WORDS = ("1", "true", "yes", "y", "t", "positive")


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    column: NumberSpec | CategorySpec
    baseline: Floats  # The class shares or the mean, in training.
    positive: str | None = None
    transform: Literal["log", "log1p"] | None = None
    relabel: dict[str, str] = {}
    label_type: Literal["string", "int64", "double", "bool"] = "string"  # For outputs that have types.
    threshold: float | None = None  # From this probability up, a row is positive. Otherwise the likelier class wins.

    def __post_init__(self) -> None:
        is_sound = self.baseline.shape == (max(1, len(self.labels)),) and self.positive in (None, *self.labels)
        require(is_sound, "the target does not match its classes")

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def labels(self) -> list[str]:
        return self.column.levels if isinstance(self.column, CategorySpec) else []

    @property
    def task(self) -> Task:
        return Task.CLASSIFICATION if self.labels else Task.REGRESSION

    @property
    def positive_class(self) -> int | None:
        return None if self.positive is None else self.labels.index(self.positive)

    def for_learning(self, y: Floats) -> Floats:
        return y if self.transform is None else np.log(y) if self.transform == "log" else np.log1p(y)

    def from_model(self, outputs: Floats) -> Floats:
        return untransformed(outputs, self.transform)

    def check_threshold(self, threshold: object) -> None:
        if threshold is not None and self.positive is None:
            raise UsageError("--threshold needs a model with two classes")

    def decide(self, probabilities: Floats, threshold: float | Floats | None = None) -> Ints:
        threshold = self.threshold if threshold is None else threshold
        if threshold is None or (positive := self.positive_class) is None:
            return probabilities.argmax(axis=1)
        return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)

    def spell(self, classes: Ints, typed: bool) -> arrow.Values:
        return arrow.take(
            arrow.cast(arrow.strings(self.labels), pa.type_for_alias(self.label_type if typed else "string")), classes
        )

    def read(self, cells: Cells, relabel: Mapping[str, str]) -> "Truth":
        cells = relabelled(cells, {**self.relabel, **relabel})
        if isinstance(self.column, NumberSpec):
            numbers, oddities = self.column.read(cells)
            refuse_mostly_unreadable(cells, oddities, "a number as in training")
            return Truth(numbers.values, [], oddities)
        texts, gaps = cells.distinct.texts.to_pylist(), cells.distinct.among(NUMBER_GAPS)
        codes = np.array([_class_of(text, self.column) for text in texts], np.float64)
        unseen = (codes == GAP) & ~gaps
        new_labels = [texts[index] for index in np.flatnonzero(unseen)]
        codes[codes == GAP] = np.nan
        codes[unseen] = len(self.labels) + np.arange(len(new_labels))
        return Truth(cells.distinct.spread(codes, np.nan), new_labels, [])


def untransformed(values: Floats, transform: Literal["log", "log1p"] | None) -> Floats:
    return values if transform is None else (np.exp if transform == "log" else np.expm1)(np.minimum(values, 230))


def _class_of(label: str, classes: CategorySpec) -> int:
    """Stricter than for a feature: labels decide the score, so only --relabel may add or drop a full stop."""
    code = classes.code(label)
    return code if code != GAP and label.endswith(".") == classes.levels[code].endswith(".") else GAP


class Truth(NamedTuple):
    y: Floats  # NaN for a gap. Labels that training never saw are numbered after the known ones.
    new_labels: list[str]
    oddities: list[Oddity]


class TargetOptions(Struct, frozen=True):
    task: Task | None = None
    positive: str | None = None
    log: bool = False


def relabelled(cells: Cells, relabel: Mapping[str, str]) -> Cells:
    if not relabel:
        return cells
    new = {folded(old): label for old, label in relabel.items()}
    texts = arrow.strings([new.get(folded(text), text) for text in cells.distinct.texts.to_pylist()])
    return cells.with_values(arrow.take_or_null(texts, cells.distinct.codes))


def look_for_labels(cells: Cells, relabel: Mapping[str, str], listener: Listener) -> None:
    present = set(map(folded, cells.distinct.texts.to_pylist())) if relabel else set()
    for old in relabel:
        if folded(old) in present:
            listener.found_label(old)


def infer_target(
    cells: Cells, given: str | None, relabel: dict[str, str], options: TargetOptions
) -> tuple[Target, Truth]:
    cells = relabelled(cells, relabel)
    if not cells.filled:
        raise DataError(f"the target {quoted(cells.name)} is empty in every row")
    typed = infer_ordered(cells, given)
    if typed and not isinstance(typed.spec, NumberSpec):
        if options.task != Task.CLASSIFICATION:
            raise DataError(
                f"the target {quoted(cells.name)} holds dates. Predict a number, or use --task classification."
            )
        typed = None
    values = typed.column.values if typed and isinstance(typed.column, Numbers) else None
    wants_numbers = options.log or given == "number"
    task = options.task or (Task.REGRESSION if wants_numbers or _is_quantity(values) else Task.CLASSIFICATION)
    if task == Task.CLASSIFICATION:
        if options.log:
            raise UsageError("--log-target is for regression")
        # Among numbered classes, NA is a gap; any other word is one more class.
        gaps = cells.distinct.among(NUMBER_GAPS) & (typed is not None)
        if gaps.any():
            cells = cells.with_values(arrow.without(cells.values, cells.distinct.spread(gaps, False)))
        return _classes(cells, relabel, options)
    if options.positive is not None:
        raise UsageError("--positive is for classification. Add --task classification if these are classes.")
    if values is None:
        values = ordered_values(cells, given, "regression needs numbers").values
    spec = typed.spec if typed and isinstance(typed.spec, NumberSpec) else NumberSpec(cells.name)
    return _quantity(cells, spec, values, relabel, options), Truth(values, [], typed.oddities if typed else [])


def _quantity(
    cells: Cells, spec: NumberSpec, values: Floats, relabel: dict[str, str], options: TargetOptions
) -> Target:
    known = values[~np.isnan(values)]
    if not len(known):
        raise DataError(f"the target {quoted(cells.name)} has no number under {MAX_MAGNITUDE:g}. Use a larger unit.")
    if known.min() == known.max():
        raise DataError(
            f"the target {quoted(cells.name)} has the same value in every row, so there is nothing to learn"
        )
    if np.ptp(known) < 1 / MAX_MAGNITUDE and not options.log:  # Its squared errors would round to zero.
        raise DataError(f"the target {quoted(cells.name)} varies by under {1 / MAX_MAGNITUDE:g}. Use a smaller unit.")
    if options.log and known.min() < 0:
        raise DataError(
            f"{cells.place(int((values < 0).argmax()))}: --log-target needs a target with no negative values"
        )
    transform: Literal["log", "log1p"] | None = None if not options.log else "log" if known.min() > 0 else "log1p"
    return Target(spec, np.array([known.mean()]), None, transform, relabel)


def _is_quantity(values: Floats | None) -> bool:
    """A few whole numbers that repeat are taken for classes, and so are any two values."""
    if values is None:
        return False
    known = np.sort(values[~np.isnan(values)])
    distinct = known[np.diff(known, prepend=-np.inf) > 0]
    are_classes = len(distinct) <= min(MOST_INTEGER_CLASSES, len(known) / 2) and are_whole(distinct)
    return len(distinct) > 2 and not are_classes


def _classes(cells: Cells, relabel: dict[str, str], options: TargetOptions) -> tuple[Target, Truth]:
    too_many = f"the target {quoted(cells.name)} has {len(cells.distinct.texts):,} different values"
    if len(cells.distinct.texts) > MAX_CLASSES:
        raise DataError(f"{too_many}, past the limit of {MAX_CLASSES:,} classes. Is it the right column?")
    spec, column, _ = infer_categories(cells)
    counts = column.counts()
    if len(counts) < 2:
        only = f"only one class, {quoted(spec.levels[0])}" if spec.levels else "no values"
        raise DataError(f"the target {quoted(cells.name)} has {only}, so there is nothing to learn")
    if len(counts) > max(20, 0.9 * counts.sum()):
        raise DataError(f"{too_many} in {counts.sum():,} rows, too many for classes. Is it the right column?")
    positive = _positive(spec, counts, options.positive)
    target = Target(spec, counts / counts.sum(), positive, None, relabel, _label_type(cells, spec.levels))
    return target, Truth(np.where(column.codes == GAP, np.nan, column.codes), [], [])


def _positive(spec: CategorySpec, counts: Ints, given: str | None) -> str | None:
    if given is not None:
        if len(counts) > 2:
            raise UsageError(f"--positive needs two classes, but the target has {listed(spec.levels)}")
        if spec.code(given) == GAP:
            raise DataError(f"the target has no class {quoted(given)}. {suggestion(given, spec.levels)}")
        return spec.levels[spec.code(given)]
    if len(counts) > 2:
        return None
    rarer = spec.levels[int(counts[1] <= counts[0])]
    return next((level for level in spec.levels if folded(level) in _POSITIVE_WORDS), rarer)


def _label_type(cells: Cells, labels: list[str]) -> Literal["string", "int64", "double", "bool"]:
    if cells.values.type == pa.bool_():
        return "bool"
    if not cells.is_number:
        return "string"
    return "int64" if all(re.fullmatch(r"-?\d{1,18}", label) for label in labels) else "double"
