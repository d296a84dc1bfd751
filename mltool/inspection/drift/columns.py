"""One column's counts, which add up over batches, and what they say beside its training profile."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints
from mltool.core.errors import quoted
from mltool.interfaces.dataset import Categories, Column, Numbers
from mltool.modelfile.profile import ColumnProfile, counts_up_to, missing_mask
from mltool.tables.cells.categories import is_pooled
from mltool.validation.shifts import Shift, clearest_shift, middle_ranks, rank_p_value, stability_index

INDEX_BINS = 10
MOST_INDEX_CATEGORIES = 20


class Tally(NamedTuple):
    gaps: int
    unseen: int
    counts: Ints  # Of each category, or in each stretch of the profile.
    example: str = ""  # The first unseen category.

    @classmethod
    def of(cls, column: Column, edges: Floats, unseen: int = 0, example: str = "") -> "Tally":
        gaps = int(np.count_nonzero(missing_mask(column)))
        if not (isinstance(column, Categories) and is_pooled(column.categories)):  # Unseen categories have no code.
            gaps -= unseen
        if isinstance(column, Numbers):
            return cls(gaps, 0, counts_up_to(edges, column.values))
        return cls(gaps, unseen, column.counts() if isinstance(column, Categories) else np.zeros(0, np.int64), example)

    def merged(self, later: "Tally") -> "Tally":
        return Tally(
            self.gaps + later.gaps,
            self.unseen + later.unseen,
            self.counts + later.counts,
            self.example or later.example,
        )


class Change(Struct, frozen=True):
    kind: Literal["gaps", "unseen", "distribution"]
    part: str  # Which rows, such as "above 40".
    training: float  # Their share in training, and now.
    now: float
    p_value: float


class Verdict(NamedTuple):
    psi: float
    changes: list[Change]  # One for each test, however faint.


def _change(kind: Literal["gaps", "unseen", "distribution"], part: str, shift: Shift) -> Change:
    return Change(kind, part, shift.before, shift.after, shift.p_value)


def _one_share(before: float, rows_before: int, after: int, rows_after: int, rises_only: bool = False) -> Shift:
    shift = clearest_shift(np.array([min(before, rows_before)]), rows_before, np.array([after]), rows_after)
    return shift._replace(p_value=1.0) if rises_only and shift.after < shift.before else shift


def _gaps(profile: ColumnProfile, trained: int, tally: Tally, rows: int) -> Change:
    return _change("gaps", "gaps", _one_share(profile.gaps, trained, tally.gaps, rows))


def judge_text(profile: ColumnProfile, trained: int, tally: Tally, rows: int) -> Verdict:
    expected = max(profile.rare or 0, profile.gaps)
    shift = _one_share(expected, trained, tally.gaps, rows, rises_only=True)
    before = expected if shift.after > expected / trained else max(profile.gaps, shift.after * trained)
    psi = stability_index(np.array([before, trained - before]), np.array([tally.gaps, rows - tally.gaps]))
    return Verdict(psi, [_change("gaps", "no known word", shift._replace(before=profile.gaps / trained))])


def judge_categories(profile: ColumnProfile, levels: list[str], trained: int, tally: Tally, rows: int) -> Verdict:
    assert profile.counts is not None
    counts, filled = profile.counts, rows - tally.gaps
    total, expected = int(counts.sum()), profile.unseen_rows()
    if is_pooled(levels):  # The last category is that of the unseen values, which have their own test.
        counts, tally = np.append(counts[:-1], 0), tally._replace(counts=np.append(tally.counts[:-1], 0))
    mix = clearest_shift(counts, total, tally.counts, filled)
    twice, thrice = (int(np.count_nonzero(counts == times)) for times in (2, 3))
    variance = expected + 2 * twice + 6 * thrice * is_pooled(levels)
    new = _one_share(expected + variance**0.5, total, tally.unseen, filled, rises_only=True)
    common = np.argsort(-counts, kind="stable")[:MOST_INDEX_CATEGORIES]
    common = common[counts[common] >= min(10, counts.max(initial=0))]
    before = np.append(counts[common], [profile.gaps, total - counts[common].sum()])
    after = np.append(tally.counts[common], [tally.gaps, filled - tally.counts[common].sum()])
    changes = [
        _gaps(profile, trained, tally, rows),
        _change("unseen", f"new values, such as {quoted(tally.example, 30)}", new._replace(before=0.0)),
        _change("distribution", quoted(levels[mix.part], 30) if levels else "", mix),
    ]
    return Verdict(stability_index(before, after), changes)


def judge_numbers(profile: ColumnProfile, trained: int, tally: Tally, rows: int) -> Verdict:
    changes, counts = [_gaps(profile, trained, tally, rows)], profile.stretches
    if counts is None:  # Training had no values, or the model stores too little of them.
        counts, tally = np.ones(1, np.int64), tally._replace(counts=tally.counts.sum(keepdims=True))
    else:
        changes.append(_shape_change(profile.edges(), counts, tally.counts))
    tenths = np.minimum(middle_ranks(counts) * INDEX_BINS, INDEX_BINS - 1).astype(np.int64)
    before, after = (np.bincount(tenths, one) for one in (counts, tally.counts))
    sampled_gaps = profile.gaps * (counts.sum() / (trained - profile.gaps) if profile.gaps < trained else 1)
    return Verdict(stability_index(np.append(before, sampled_gaps), np.append(after, tally.gaps)), changes)


def _shape_change(edges: Floats, before: Ints, after: Ints) -> Change:
    """The parts tried are all that lies above each edge, and all that lies outside each central range."""
    values = edges[1::2]
    lows = np.arange(len(values) // 2) * 2  # The edge just under each value of the lower half.
    highs = len(edges) - 1 - lows

    def parts(counts: Ints) -> Ints:
        above = counts.sum() - np.cumsum(counts)[:-1]
        return np.concatenate([above, counts.sum() - above[lows] + above[highs]])

    shift = clearest_shift(parts(before), int(before.sum()), parts(after), int(after.sum()))
    shift = shift._replace(p_value=min(1.0, 2 * shift.p_value, 2 * rank_p_value(before, after)))
    if (pair := shift.part - len(edges)) >= 0:
        return _change("distribution", f"outside {values[pair]:,.6g} to {values[-1 - pair]:,.6g}", shift)
    value, is_under_it = values[shift.part // 2], shift.part % 2 == 0
    if shift.after < shift.before:  # Told by the side that grew.
        shift = shift._replace(before=1 - shift.before, after=1 - shift.after)
        return _change("distribution", f"{'below' if is_under_it else 'at most'} {value:,.6g}", shift)
    return _change("distribution", f"{'at least' if is_under_it else 'above'} {value:,.6g}", shift)
