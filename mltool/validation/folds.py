"""Which rows train and which are held out. Every scheme honours the dataset's groups and times."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Ints, Mask
from mltool.interfaces.dataset import Dataset
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.validation import parts


class Fold(NamedTuple):
    train: Ints
    held_out: Ints

    @classmethod
    def of(cls, trains: Mask, is_held_out: Mask) -> "Fold":
        return cls(spill.keep(np.flatnonzero(trains)), spill.keep(np.flatnonzero(is_held_out)))


def most_folds(dataset: Dataset) -> int:
    if dataset.times is not None:
        return len(np.unique(dataset.times)) - 1
    return len(dataset) if dataset.groups is None else len(np.unique(dataset.groups))


def parts_of(dataset: Dataset, shares: list[float], run: Run) -> Ints:
    """A part for each row: consecutive ones where there are times, and otherwise stratified."""
    if dataset.times is not None:
        return parts.by_time(dataset.times, shares)
    strata = dataset.y.astype(np.int64) if dataset.classes else parts.quantile_strata(dataset.y)
    strata = parts.narrowed(strata)
    return parts.at_random(len(dataset), shares, run.random(), strata, dataset.groups)


def k_folds(dataset: Dataset, count: int, run: Run, only: int | None = None) -> list[Fold]:
    """Stratified folds, or the last `only` of them. With times, a fold trains on earlier rows alone."""
    last = range(count - (only or count), count)
    if dataset.times is not None:
        part = parts_of(dataset, [1] * (count + 1), run) - 1
        return [Fold.of(part < fold, part == fold) for fold in last]
    part = parts_of(dataset, [1] * count, run)
    return [Fold.of(part != fold, part == fold) for fold in last]


def enough_folds(dataset: Dataset, wanted_rows: int, run: Run, spare_many_classes: bool = True) -> list[Fold]:
    """As few of five folds as hold out `wanted_rows`, or none where the table cannot be divided."""
    # Rows of a rare class carry nearly all the information, so there have to be some in the held-out part.
    rare = len(dataset) - np.bincount(dataset.y.astype(np.int64)).max() if dataset.classes else len(dataset)
    share = wanted_rows / max(1, min(len(dataset), 10 * rare))
    count = min(5 if len(dataset) < 100_000 or share > 0.1 else 10, most_folds(dataset))
    if count < (2 if dataset.times is None else 1):
        return []
    # For most learners, each class multiplies the cost of a fold.
    affordable = max(1, 30 // max(dataset.classes, 1)) if spare_many_classes else count
    return k_folds(dataset, count, run, only=min(count, affordable, int(np.ceil(share * count))))


def bootstrap_sample(dataset: Dataset, share: float, run: Run) -> Dataset:
    """Rows, or whole groups, drawn with replacement. Copies of a row are a group, so that no fold parts them."""
    owners = np.arange(len(dataset)) if dataset.groups is None else np.unique(dataset.groups, return_inverse=True)[1]
    units = int(owners.max()) + 1
    copies = np.bincount(run.random().integers(units, size=max(1, round(share * units))), minlength=units)
    rows = np.repeat(np.arange(len(dataset)), copies[owners])
    return replace(dataset.take(rows), groups=owners[rows] if dataset.times is None else None)


def subsample(dataset: Dataset, share: float, run: Run) -> Dataset:
    """About that share of the rows: whole groups, or the latest times."""
    part = parts_of(dataset, [1 - share, share], run)
    return dataset if share == 1 else dataset.take(np.flatnonzero(part == part.max()))
