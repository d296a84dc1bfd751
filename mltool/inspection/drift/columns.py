"""Drift in one column: counts that add up over batches, tested against the column's training profile."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints
from mltool.core.errors import quoted
from mltool.interfaces.dataset import Categories, Column, Numbers
from mltool.modelfile.profile import ColumnProfile, counts_up_to, missing_mask
from mltool.tables.cells.categories import has_rare_category
from mltool.validation.two_sample_tests import (
    ProportionShift,
    bin_midranks,
    most_significant_shift,
    population_stability_index,
    wilcoxon_p_value,
)

PSI_BINS = 10
MAX_PSI_CATEGORIES = 20


class DriftCounts(NamedTuple):
    """One column's missing values, unseen categories and histogram in the new rows."""

    missing: int
    unseen: int
    counts: Ints  # Of each category, or in each bin of the profile.
    example: str = ""  # The first unseen category.

    @classmethod
    def of(cls, column: Column, edges: Floats, unseen: int = 0, example: str = "") -> "DriftCounts":
        """Count one batch. `edges` are the bin edges of the training profile, for a numeric column."""
        missing = int(np.count_nonzero(missing_mask(column)))
        if not (
            isinstance(column, Categories) and has_rare_category(column.categories)
        ):  # Unseen categories have no code.
            missing -= unseen
        if isinstance(column, Numbers):
            return cls(missing, 0, counts_up_to(edges, column.values))
        return cls(
            missing, unseen, column.counts() if isinstance(column, Categories) else np.zeros(0, np.int64), example
        )

    def merged(self, later: "DriftCounts") -> "DriftCounts":
        """Return the sum of these counts and those of a later batch."""
        return DriftCounts(
            self.missing + later.missing,
            self.unseen + later.unseen,
            self.counts + later.counts,
            self.example or later.example,
        )


class DriftChange(Struct, frozen=True):
    """One test of a column: the fraction of rows in some part, in training and now. "gaps" are missing values."""

    kind: Literal["gaps", "unseen", "distribution"]
    part: str  # Which rows, such as "above 40".
    training: float  # Their share in training, and now.
    now: float
    p_value: float


class DriftTests(NamedTuple):
    """A column's population stability index (PSI), and the result of each test."""

    psi: float
    changes: list[DriftChange]  # One for each test, however faint.


def _change(kind: Literal["gaps", "unseen", "distribution"], part: str, shift: ProportionShift) -> DriftChange:
    return DriftChange(kind=kind, part=part, training=shift.before, now=shift.after, p_value=shift.p_value)


def _proportion_shift(
    before: float, rows_before: int, after: int, rows_after: int, *, rises_only: bool = False
) -> ProportionShift:
    """Test whether one proportion has changed."""
    shift = most_significant_shift(np.array([min(before, rows_before)]), rows_before, np.array([after]), rows_after)
    return shift._replace(p_value=1.0) if rises_only and shift.after < shift.before else shift


def _missing_change(profile: ColumnProfile, training_rows: int, observed: DriftCounts, rows: int) -> DriftChange:
    return _change("gaps", "gaps", _proportion_shift(profile.missing, training_rows, observed.missing, rows))


def text_drift(profile: ColumnProfile, training_rows: int, observed: DriftCounts, rows: int) -> DriftTests:
    """Test a text column for a rise in the rows that have no known word."""
    expected = max(profile.rare or 0, profile.missing)
    shift = _proportion_shift(expected, training_rows, observed.missing, rows, rises_only=True)
    before = expected if shift.after > expected / training_rows else max(profile.missing, shift.after * training_rows)
    psi = population_stability_index(
        np.array([before, training_rows - before]), np.array([observed.missing, rows - observed.missing])
    )
    return DriftTests(psi, [_change("gaps", "no known word", shift._replace(before=profile.missing / training_rows))])


def category_drift(
    profile: ColumnProfile, categories: list[str], training_rows: int, observed: DriftCounts, rows: int
) -> DriftTests:
    """Test a categorical column for changes in missing values, unseen categories and category frequencies."""
    assert profile.counts is not None
    counts = profile.counts
    filled = rows - observed.missing
    total = int(counts.sum())
    expected = profile.unseen_rows()
    if has_rare_category(categories):  # The last category is that of the unseen values, which have their own test.
        counts = np.append(counts[:-1], 0)
        observed = observed._replace(counts=np.append(observed.counts[:-1], 0))
    frequency_shift = most_significant_shift(counts, total, observed.counts, filled)
    seen_twice, seen_thrice = (int(np.count_nonzero(counts == times)) for times in (2, 3))
    # New categories are expected at the Good-Turing rate; only a rise past its standard deviation counts.
    variance = expected + 2 * seen_twice + 6 * seen_thrice * has_rare_category(categories)
    unseen_shift = _proportion_shift(expected + variance**0.5, total, observed.unseen, filled, rises_only=True)
    common = np.argsort(-counts, kind="stable")[:MAX_PSI_CATEGORIES]
    common = common[counts[common] >= min(10, counts.max(initial=0))]
    before = np.append(counts[common], [profile.missing, total - counts[common].sum()])
    after = np.append(observed.counts[common], [observed.missing, filled - observed.counts[common].sum()])
    changes = [
        _missing_change(profile, training_rows, observed, rows),
        _change(
            "unseen", f"unseen categories, such as {quoted(observed.example, 30)}", unseen_shift._replace(before=0.0)
        ),
        _change("distribution", quoted(categories[frequency_shift.part], 30) if categories else "", frequency_shift),
    ]
    return DriftTests(population_stability_index(before, after), changes)


def number_drift(profile: ColumnProfile, training_rows: int, observed: DriftCounts, rows: int) -> DriftTests:
    """Test a numeric column for changes in missing values and in distribution."""
    changes = [_missing_change(profile, training_rows, observed, rows)]
    counts = profile.histogram
    if counts is None:  # Training had no values, or the model stores too little of them.
        counts = np.ones(1, np.int64)
        observed = observed._replace(counts=observed.counts.sum(keepdims=True))
    else:
        changes.append(_distribution_change(profile.edges(), counts, observed.counts))
    deciles = np.minimum(bin_midranks(counts) * PSI_BINS, PSI_BINS - 1).astype(np.int64)
    before, after = (np.bincount(deciles, one) for one in (counts, observed.counts))
    sampled_missing = profile.missing * (
        counts.sum() / (training_rows - profile.missing) if profile.missing < training_rows else 1
    )
    return DriftTests(
        population_stability_index(np.append(before, sampled_missing), np.append(after, observed.missing)), changes
    )


def _distribution_change(edges: Floats, before: Ints, after: Ints) -> DriftChange:
    """Find the range whose fraction of the rows changed most clearly.

    The ranges tried are all that lies above each edge, and all that lies outside each central interval.
    """
    values = edges[1::2]
    lows = np.arange(len(values) // 2) * 2  # The edge just under each value of the lower half.
    highs = len(edges) - 1 - lows

    def parts(counts: Ints) -> Ints:
        above = counts.sum() - np.cumsum(counts)[:-1]
        return np.concatenate([above, counts.sum() - above[lows] + above[highs]])

    shift = most_significant_shift(parts(before), int(before.sum()), parts(after), int(after.sum()))
    shift = shift._replace(p_value=min(1.0, 2 * shift.p_value, 2 * wilcoxon_p_value(before, after)))
    if (pair := shift.part - len(edges)) >= 0:
        return _change("distribution", f"outside {values[pair]:,.6g} to {values[-1 - pair]:,.6g}", shift)
    value = values[shift.part // 2]
    is_under_it = shift.part % 2 == 0
    if shift.after < shift.before:  # Described by the side that grew.
        shift = shift._replace(before=1 - shift.before, after=1 - shift.after)
        return _change("distribution", f"{'below' if is_under_it else 'at most'} {value:,.6g}", shift)
    return _change("distribution", f"{'at least' if is_under_it else 'above'} {value:,.6g}", shift)
