"""The training rows with the highest anomaly scores, in the user's own columns and units."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, are_whole
from mltool.inspection.anomaly_reasons import AnomalyExplainer, Reason
from mltool.inspection.descriptions import MAX_TRAITS, Trait
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers
from mltool.modelfile.profile import QUANTILES, ColumnProfile
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.tables.cells.dates import format_day

MAX_ANOMALIES = 10


class AnomalousTrait(Trait, frozen=True):
    """A value that makes a row odd. For a number or a date, `overall` is the median."""

    usual: str | None


class AnomalousRow(Struct, frozen=True):
    """A row with a high anomaly score, and the values that make it odd."""

    place: str
    id: str | None
    score: float
    flagged: bool
    traits: list[AnomalousTrait]


def describe_anomalies(
    model: UnsupervisedModel, dataset: Dataset, outputs: Floats, name_row: Callable[[int], tuple[str, str | None]]
) -> list[AnomalousRow]:
    """Return the rows with the highest anomaly scores.

    `outputs` has each row's score and flag. `name_row` gives a row's place in the file and its identifier.
    """
    rows = np.argsort(-outputs[:, 0], kind="stable")[:MAX_ANOMALIES]
    anomalies = []
    for row, reasons in zip(
        rows.tolist(), AnomalyExplainer(model).reasons(dataset.take(rows), MAX_TRAITS), strict=True
    ):
        place, identifier = name_row(row)
        score, flag = outputs[row, :2].tolist()
        traits = [_trait(dataset.columns[one.column], row, model.profile[one.column], one) for one in reasons]
        anomalies.append(AnomalousRow(place=place, id=identifier, score=score, flagged=bool(flag), traits=traits))
    return anomalies


def _trait(column: Column, row: int, profile: ColumnProfile, reason: Reason) -> AnomalousTrait:
    trait = AnomalousTrait(column=column.name, kind="text", level=None, value=None, overall=None, usual=reason.usual)
    if isinstance(column, Categories) and profile.counts is not None:
        code = column.codes[row]
        share = float(profile.counts[code] / profile.counts.sum())
        return replace(trait, kind="category", level=column.categories[code], value=1.0, overall=share)
    if not isinstance(column, Numbers) or profile.quantiles is None:
        return trait
    value = float(column.values[row])
    median = float(profile.quantiles[QUANTILES // 2])
    if isinstance(column, Dates):
        with_time = not are_whole(profile.quantiles)
        return replace(trait, kind="date", value=format_day(value, with_time), overall=format_day(median, with_time))
    return replace(trait, kind="number", value=value, overall=median)
