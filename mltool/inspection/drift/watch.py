"""`predict`'s own look-out for gross drift, such as a change of unit. It sees a few rows of each batch."""

from typing import NamedTuple

import numpy as np

from mltool.columns.roles import is_repeating_key
from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.core.errors import listed
from mltool.interfaces.dataset import Column, Numbers
from mltool.modelfile.profile import QUANTILES, missing_mask
from mltool.modelfile.trained import TrainedModel
from mltool.runtime.listener import Listener

FEWEST_ROWS = 10
FEWEST_TRAINING_ROWS = 30
ROWS_PER_BATCH = 200
FACTOR = 3  # A value is far off if it is this many times the training median, and in the outer tenth too.
MARGIN = 0.02  # Or if it is beyond the training range by this share of its size, which next year's date is not.


def _limits(quantiles: Floats) -> tuple[Floats, Floats]:
    """The usual ones and the utmost, each as a low and a high for every column."""
    least, most = quantiles.T[[0, -1], :, None]
    # Zero is the same in most units, so the usual values are the others, if enough quantiles show them.
    others = np.sort(np.where(quantiles == 0, np.nan, quantiles))
    count = np.count_nonzero(quantiles, axis=1)[:, None]
    ranks = (np.minimum(count - 1, quantiles[:, :1] != 0), count // 2, count - 2)
    low, middle, high = (np.take_along_axis(others, rank, axis=1) for rank in ranks)
    utmost = np.array([least - MARGIN * np.abs(least), most + MARGIN * np.abs(most)])
    near = np.array([low, high, middle / FACTOR, middle * FACTOR])
    usual = np.clip([near.min(axis=0), near.max(axis=0)], *utmost)
    return np.where(count > QUANTILES // 4, usual, utmost), utmost


class Sighting(NamedTuple):
    rows: int
    counts: list[Ints]  # Of the values that are far off, of all values, and of gaps.


class DriftWatch:
    """Today's rows are often one region or one day, so a mere change of mix must not get a warning."""

    def __init__(self, model: TrainedModel) -> None:
        kinds, profiles = (
            list(model.schema.kinds().items()),
            model.profile if model.rows >= FEWEST_TRAINING_ROWS else [],
        )
        quantiles = {
            index: profile.quantiles
            for index, ((name, kind), profile) in enumerate(zip(kinds, profiles, strict=False))
            if kind == "number"
            and profile.quantiles is not None
            and not is_repeating_key(Numbers(name, profile.quantiles))
        }
        # Columns that never had a gap get a warning for a single one.
        gaps = {index: one.gaps / model.rows for index, one in enumerate(profiles) if 0 < one.gaps < model.rows / 3}
        self._names, self._numbers, self._gappy = model.schema.features, list(quantiles), list(gaps)
        self._usual_gaps = np.array(list(gaps.values()))
        self._usual, self._range = _limits(np.reshape(list(quantiles.values()), (-1, QUANTILES + 1)))
        self._rows = 0
        self._far, self._known, self._gaps = (np.zeros(len(one), np.int64) for one in (quantiles, quantiles, gaps))

    def look(self, columns: list[Column], rows: int) -> Sighting:
        if not rows:
            return Sighting(0, [])
        sample, size = spread_sample(rows, ROWS_PER_BATCH), min(rows, ROWS_PER_BATCH)
        numbers = [one.values[sample] for index in self._numbers if isinstance(one := columns[index], Numbers)]
        values = np.reshape(numbers, (-1, size))
        # One value in every row, such as the first of the month, is odd only if training never came near it.
        varies = (np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1))[:, None]
        values[(values == 0) & (self._range[0] <= 0) & (self._range[1] >= 0)] = np.nan
        low, high = np.where(varies, self._usual, self._range)
        gaps = np.reshape([missing_mask(columns[index].take(sample)) for index in self._gappy], (-1, size))
        found = [np.count_nonzero(one, axis=1) for one in ((values < low) | (values > high), values == values, gaps)]
        return Sighting(rows, [counts * rows // size for counts in found])

    def add(self, sighting: Sighting) -> int:
        """Gives back its rows."""
        self._rows += sighting.rows
        for total, counts in zip((self._far, self._known, self._gaps), sighting.counts, strict=False):
            total += counts
        return sighting.rows

    def report(self, listener: Listener) -> None:
        if self._rows < FEWEST_ROWS:
            return
        far = np.compress((self._far > self._known / 2) & (self._far >= FEWEST_ROWS // 2), self._numbers)
        blank = np.compress(self._gaps / self._rows > self._usual_gaps + 0.6, self._gappy)
        causes = [
            f"most values of {listed((self._names[index] for index in found), 5)} are {what}"
            for found, what in ((far, "far from those in training"), (blank, "gaps, unlike in training"))
            if len(found)
        ]
        if causes:
            listener.warn(f"{'; '.join(causes)}, so the predictions may be wrong. `mltool drift` shows the change.")
