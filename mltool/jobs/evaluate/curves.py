"""What a model with two classes would give at other thresholds."""

import numpy as np
from msgspec import Struct

from mltool.columns.target import Target
from mltool.core.arrays import Array, Floats, Mask, blocks
from mltool.runtime.run import Run
from mltool.scoring.assessment import as_counts
from mltool.scoring.labelled_rows import LabelledRows
from mltool.tables import arrow
from mltool.tables.output import Output, writing
from mltool.tables.writing import format_for, write_blocks
from mltool.validation.thresholds import ThresholdCurve

ROUND_THRESHOLDS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
WRITE_ROWS = 65_536


class Choice(Struct, frozen=True):
    threshold: float
    flagged: int
    precision: float | None
    recall: float | None
    specificity: float | None
    f1: float | None
    in_use: bool


class ThresholdTable(Struct, frozen=True):
    cuts: ThresholdCurve
    choices: list[Choice]  # A few round thresholds, and the one in use.


def curves_of(target: Target, answers: LabelledRows, threshold: float | None) -> ThresholdTable | None:
    """None where the rows have only one class."""
    is_positive, chances = answers.y == target.positive_class, answers.predictions[:, target.positive_class]
    if is_positive.all() or not is_positive.any():
        return None
    in_use = next(one for one in (threshold, target.threshold, 0.5) if one is not None)
    thresholds = sorted({in_use, *(one for one in ROUND_THRESHOLDS if one >= is_positive.mean() / 4)})
    flags = [chances >= one for one in thresholds]
    flags[thresholds.index(in_use)] = target.decide(answers.predictions, threshold) == target.positive_class
    choices = [
        _choice(one, flagged, is_positive, answers.weights, one == in_use)
        for one, flagged in zip(thresholds, flags, strict=True)
    ]
    return ThresholdTable(
        ThresholdCurve.of(is_positive, chances, answers.weights), [one for one in choices if one.flagged or one.in_use]
    )


def _choice(threshold: float, flagged: Mask, is_positive: Mask, weights: Floats | None, in_use: bool) -> Choice:
    counts = np.bincount(2 * is_positive + flagged, weights, 4).reshape(2, 2).astype(np.float64)
    alarms, hits = np.column_stack([counts[:, 1], counts.sum(axis=1)])
    cuts = ThresholdCurve(np.array([threshold, 0]), hits, alarms)
    precision, recall, specificity, f1 = (float(cuts.values(name)[0]) for name in Choice.__struct_fields__[2:-1])
    return Choice(threshold, int(flagged.sum()), precision if flagged.any() else None, recall, specificity, f1, in_use)


def write_curve(curves: ThresholdTable | None, output: Output, run: Run) -> None:
    """A row for each threshold that calls more rows positive than the one before."""
    if curves is None:
        run.listener.caution(f"these rows have only one class, so {output.path} has no thresholds")
    cuts, format = curves.cuts if curves else ThresholdCurve(*np.zeros((3, 1))), format_for(output.path)
    counts = {
        "tp": cuts.true_positives,
        "fp": cuts.false_positives,
        "fn": cuts.true_positives[-1] - cuts.true_positives,
        "tn": cuts.false_positives[-1] - cuts.false_positives,
    }
    rates: dict[str, Floats] = {
        name: cuts.values(name) for name in ("precision", "recall", "specificity", "f1", "accuracy")
    }
    columns: dict[str, Array] = {"threshold": cuts.thresholds, **rates}
    columns |= {name: as_counts(values) for name, values in counts.items()}

    def cells(rows: slice) -> dict[str, arrow.Values]:  # The first cut calls no row positive.
        return {name: arrow.from_numpy(values[1:][rows]) for name, values in columns.items()}

    with writing([output]) as [file]:
        write_blocks(file, format, cells, blocks(len(cuts.thresholds) - 1, WRITE_ROWS), run)
