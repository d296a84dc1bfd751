"""Clusters and anomalies, told in the user's own columns and units."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.interfaces.dataset import Categories, Column, Dates, Numbers, Words
from mltool.runtime.run import Run

MOST_TRAITS = 3
LEAST_EFFECT = 0.25
MOST_LEVELS = 200  # Of a column's categories or words, the commonest that are looked at.
MOST_ANOMALIES = 10
BRIEF_DAYS = 7  # With a standard deviation below this, the day alone may not tell two means apart.

Value: TypeAlias = float | str | None


class Trait(Struct, frozen=True):
    """A mean, or the share of rows that have `level`, beside that of all rows."""

    column: str
    kind: str
    level: str | None
    value: Value
    overall: Value


class Cluster(Struct, frozen=True):
    cluster: int
    size: int
    share: float
    traits: list[Trait]  # What sets it apart, the strongest first.
    centre: dict[str, Value]  # Each column's mean, or its commonest category or word.


class Anomaly(Struct, frozen=True):
    place: str
    id: str | None
    score: float
    flagged: bool
    traits: list[Trait]


class _Contrast(NamedTuple):
    """Groups of rows against all rows, in one column."""

    effects: Floats  # For each group, in standard deviations.
    centres: list[Value]
    trait: Callable[[int], Trait]


def describe_clusters(columns: list[Column], clusters: Ints, run: Run) -> list[Cluster]:
    """The largest first."""
    sizes = np.bincount(clusters)
    contrasts = list(run.for_cells(len(clusters)).map(lambda one: _contrast(one, one, clusters, len(sizes)), columns))
    traits = _strongest(contrasts)
    return [
        Cluster(
            cluster,
            int(sizes[cluster]),
            float(sizes[cluster] / len(clusters)),
            traits[cluster],
            {column.name: contrast.centres[cluster] for column, contrast in zip(columns, contrasts, strict=True)},
        )
        for cluster in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    ]


def describe_anomalies(
    columns: list[Column], outputs: Floats, name_row: Callable[[int], tuple[str, str | None]]
) -> list[Anomaly]:
    """The highest scores. `name_row` gives a row's place in the file and its identifier."""
    columns = [one for one in columns if not isinstance(one, Words)] or columns  # Every text has a rare word.
    rows, usual = np.argsort(-outputs[:, 0], kind="stable")[:MOST_ANOMALIES], spread_sample(len(outputs), 100_000)
    traits = _strongest(
        [_contrast(one.take(rows), one.take(usual), np.arange(len(rows)), len(rows)) for one in columns]
    )
    return [
        Anomaly(*name_row(row), float(outputs[row, 0]), bool(outputs[row, 1]), found)
        for row, found in zip(rows.tolist(), traits, strict=True)
    ]


def _strongest(contrasts: list[_Contrast]) -> list[list[Trait]]:
    effects = np.array([contrast.effects for contrast in contrasts]).T
    leading = np.argsort(-effects, axis=1, kind="stable")[:, :MOST_TRAITS]
    return [
        [contrasts[index].trait(group) for index in indices if effects[group, index] >= LEAST_EFFECT]
        for group, indices in enumerate(leading)
    ]


def _contrast(column: Column, everything: Column, groups: Ints, count: int) -> _Contrast:
    if isinstance(column, Numbers) and isinstance(everything, Numbers):
        return _contrast_means(column, everything, groups, count)
    levels = column.categories if isinstance(column, Categories) else getattr(column, "vocabulary", [])
    (owners, codes, known), (_, all_codes, all_known) = _entries(column), _entries(everything)
    overall = np.bincount(all_codes, minlength=len(levels)) / max(1, len(all_known))
    present = np.flatnonzero(np.bincount(codes))
    kept = present[np.argsort(-overall[present], kind="stable")[:MOST_LEVELS]]
    if not len(kept):
        return _Contrast(np.zeros(count), [None] * count, lambda _: Trait(column.name, "category", None, None, None))
    positions = np.full(len(levels), len(kept))
    positions[kept] = np.arange(len(kept))
    counts = np.bincount(groups[owners] * (len(kept) + 1) + positions[codes], minlength=count * (len(kept) + 1))
    shares = counts.reshape(count, -1)[:, :-1] / np.maximum(np.bincount(groups[known], minlength=count), 1)[:, None]
    # The floor under the variance keeps a trace of a rare level from outweighing everything else.
    effects = (shares - overall[kept]) / np.sqrt(np.maximum(overall * (1 - overall), 0.1))[kept]

    def trait(group: int) -> Trait:
        best, kind = effects[group].argmax(), "category" if isinstance(column, Categories) else "text"
        return Trait(column.name, kind, levels[kept[best]], float(shares[group, best]), float(overall[kept[best]]))

    return _Contrast(effects.max(axis=1), [levels[kept[row.argmax()]] if row.any() else None for row in shares], trait)


def _entries(column: Column) -> tuple[Ints, Ints, Ints]:
    """The row and the code of each category or word, and the rows that shares are taken of."""
    assert not isinstance(column, Numbers)
    if isinstance(column, Categories):
        known = np.flatnonzero(column.codes >= 0)
        return known, column.codes[known].astype(np.int64), known
    return column.owners(), column.ids.astype(np.int64), np.arange(len(column.starts) - 1)


def _contrast_means(column: Numbers, everything: Numbers, groups: Ints, count: int) -> _Contrast:
    values, usual = column.values, everything.values
    if np.isnan(values.sum() + usual.sum()):
        values, groups, usual = values[~np.isnan(values)], groups[~np.isnan(values)], usual[~np.isnan(usual)]
    overall = usual.sum() / len(usual) if len(usual) else np.nan
    spread = np.linalg.norm(usual - overall) / max(len(usual), 1) ** 0.5  # `std` is slow to call, on a wide table.
    sizes = np.bincount(groups, minlength=count)
    means = np.bincount(groups, values, count) / np.where(sizes, sizes, np.nan)
    is_date = isinstance(column, Dates)
    has_times = is_date and spread < BRIEF_DAYS and bool((usual % 1).any())

    def spelled(value: float) -> Value:
        if value != value or not is_date:
            return None if value != value else value
        return str(np.datetime64(round(value * 86_400), "s").astype("M8[s]" if has_times else "M8[D]"))

    def trait(group: int) -> Trait:
        return Trait(column.name, "date" if is_date else "number", None, centres[group], spelled(float(overall)))

    centres = list(map(spelled, means.tolist()))
    return _Contrast(np.fmax(np.abs(means - overall) / (spread or np.inf), 0), centres, trait)
