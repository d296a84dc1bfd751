"""Made-up rows that stand in for the training table, which a model file does not hold."""

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Floats, are_whole, starts_of
from mltool.core.dataset import Categories, Column, Dataset, Numbers, Words
from mltool.core.run import Run
from mltool.models.profile import QUANTILES, ColumnProfile
from mltool.models.supervised import SupervisedModel

WORDS_DRAWN = 16


def typical_rows(model: SupervisedModel, count: int, run: Run) -> Dataset:
    """Each column is spread evenly over its profile, and knows nothing of the others."""
    random, columns = run.child("typical rows").random(), []
    for blank, profile in zip(model.blank_row(), model.profile, strict=True):
        ranks, gaps = (random.permutation(count) + 0.5) / count, profile.gaps / model.rows
        ranks = (ranks - gaps) / max(1 - gaps, 1e-12)  # Negative for a gap.
        columns.append(_words(blank, ranks, random) if isinstance(blank, Words) else _values(blank, profile, ranks))
    return Dataset(columns, np.full(count, np.nan), len(model.target.labels))


def _values(blank: Numbers | Categories, profile: ColumnProfile, ranks: Floats) -> Column:
    if isinstance(blank, Categories) and profile.counts is not None and profile.counts.any():
        ends = np.cumsum(np.append(0, profile.counts)) / profile.counts.sum()
        return replace(blank, codes=(np.searchsorted(ends, ranks) - 1).astype(np.int32))
    if not isinstance(blank, Numbers) or profile.quantiles is None:
        return blank.take(np.zeros(len(ranks), np.int64))
    inner = np.clip(ranks * QUANTILES, 1, QUANTILES - 1)
    places = inner + (ranks * QUANTILES - inner) ** 5  # An extreme may be one stray value, so few rows go near it.
    values = np.interp(places, np.arange(QUANTILES + 1), profile.quantiles)
    return replace(
        blank, values=np.where(ranks < 0, np.nan, np.rint(values) if are_whole(profile.quantiles) else values)
    )


def _words(blank: Words, ranks: Floats, random: "np.random.Generator") -> Words:
    """A vocabulary has the commonest words first, and they are drawn by Zipf's law."""
    ids = np.sort((len(blank.vocabulary) + 1) ** random.random((len(ranks), WORDS_DRAWN))).astype(np.int32) - 1
    kept = (np.diff(ids, prepend=-1) > 0) & (ranks[:, None] >= 0) & (ids < len(blank.vocabulary))
    return replace(blank, starts=starts_of(kept.sum(axis=1)), ids=ids[kept])
