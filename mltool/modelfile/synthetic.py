"""Synthetic rows, drawn from the column profiles, that stand in for the training table, which is not stored."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Floats, are_whole, starts_of
from mltool.interfaces.dataset import Categories, Column, Dataset, Numbers, Words
from mltool.modelfile.profile import QUANTILES, ColumnProfile
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.trained import TrainedModel
from mltool.runtime.run import Run

WORDS_DRAWN = 16
SHIFT_ROWS = 256


def synthetic_rows(model: SupervisedModel, count: int, run: Run) -> Dataset:
    """Unlabelled rows whose columns each follow their training distribution."""
    return Dataset(_synthetic_columns(model, count, run), np.full(count, np.nan), len(model.target.labels))


def prediction_shift(model: TrainedModel, replacements: Sequence[Numbers | Categories]) -> float:
    """How far predictions change when synthetic rows take these columns' values, in their standard deviations.

    The change is measured row by row. A tree that has saturated, or an unknown category, gives all rows one effect,
    which may well be the mean effect.
    """
    synthetic = _synthetic_columns(model, SHIFT_ROWS, Run())
    by_name = {one.name: one for one in replacements}
    changed = [_repeated(by_name[one.name], SHIFT_ROWS) if one.name in by_name else one for one in synthetic]
    with np.errstate(all="ignore"):
        before, after = (model.predict(columns, SHIFT_ROWS) for columns in (synthetic, changed))
        squared_change = np.nan_to_num(np.square(after - before), nan=np.inf).mean(axis=0).sum()
        return float(np.sqrt(squared_change / before.var(axis=0).sum())) if squared_change else 0.0


def _repeated(column: Numbers | Categories, rows: int) -> Column:
    if isinstance(column, Numbers):
        return replace(column, values=np.resize(column.values, rows))
    return replace(column, codes=np.resize(column.codes, rows))


def _synthetic_columns(model: TrainedModel, count: int, run: Run) -> list[Column]:
    """A Latin hypercube sample: each column is spread evenly over its profile, independently of the others."""
    random = run.child("typical rows").random()
    columns = []
    for blank, profile in zip(model.blank_row(), model.profile, strict=True):
        ranks = (random.permutation(count) + 0.5) / count
        missing_fraction = profile.missing / model.rows
        ranks = (ranks - missing_fraction) / max(1 - missing_fraction, 1e-12)  # Negative for a missing value.
        columns.append(_words(blank, ranks, random) if isinstance(blank, Words) else _values(blank, profile, ranks))
    return columns


def _values(blank: Numbers | Categories, profile: ColumnProfile, ranks: Floats) -> Column:
    if isinstance(blank, Categories) and profile.counts is not None and profile.counts.any():
        ends = np.cumsum(np.append(0, profile.counts)) / profile.counts.sum()
        return replace(blank, codes=(np.searchsorted(ends, ranks) - 1).astype(np.int32))
    if not isinstance(blank, Numbers) or profile.quantiles is None:
        return blank.take(np.zeros(len(ranks), np.int64))
    inner = np.clip(ranks * QUANTILES, 1, QUANTILES - 1)
    positions = inner + (ranks * QUANTILES - inner) ** 5  # An extreme may be one stray value, so few rows go near it.
    values = np.interp(positions, np.arange(QUANTILES + 1), profile.quantiles)
    return replace(
        blank, values=np.where(ranks < 0, np.nan, np.rint(values) if are_whole(profile.quantiles) else values)
    )


def _words(blank: Words, ranks: Floats, random: "np.random.Generator") -> Words:
    """Texts with words drawn by Zipf's law, since a vocabulary has the commonest words first."""
    ids = np.sort((len(blank.vocabulary) + 1) ** random.random((len(ranks), WORDS_DRAWN))).astype(np.int32) - 1
    kept = (np.diff(ids, prepend=-1) > 0) & (ranks[:, None] >= 0) & (ids < len(blank.vocabulary))
    return replace(blank, starts=starts_of(kept.sum(axis=1)), ids=ids[kept])
