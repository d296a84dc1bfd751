"""The `threshold` and `cost` options: the decision threshold of a binary classifier."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mltool.columns.target import Target
from mltool.core.arrays import Floats, Mask
from mltool.core.errors import DataError, UsageError, quoted
from mltool.core.option_names import option
from mltool.runtime.run import Run
from mltool.scoring.assessment import ScoredRows
from mltool.validation.thresholds import (
    BOUNDED,
    MAXIMISED,
    Costs,
    ThresholdRule,
    best_threshold,
    cross_fitted_thresholds,
)

THRESHOLD_ROWS = 5000  # Held-out rows to choose on. A threshold is far noisier than a score.
MIN_CLASS_ROWS = 20


class ChosenThresholds(NamedTuple):
    """A decision threshold, or None where the likelier class wins."""

    final: float | None  # For the saved model.
    for_scoring: float | Floats | None  # For each held-out row, one that it did not help to choose.


def parse_threshold(threshold: str | None, costs: Mapping[str, str]) -> ThresholdRule | float | None:
    """Return the threshold that the options give, or the rule for choosing one."""
    if costs and threshold is not None:
        raise UsageError(f"use {option('threshold')} or {option('cost')}, not both")
    if costs:
        return ThresholdRule("cost", costs=_parse_costs(costs))
    if threshold is None:
        return None
    text = "".join(threshold.lower().split())
    if (metric := text.replace("-", "_")) in MAXIMISED:
        return ThresholdRule(metric)
    with suppress(ValueError):
        floor = re.fullmatch(rf"(?P<metric>{'|'.join(BOUNDED)})>=?(?P<number>.+)", text)
        if 0 <= (number := float(floor["number"] if floor else text)) <= 1:
            return ThresholdRule(floor["metric"], floor=number) if floor else number
    raise UsageError(
        f"{option('threshold')} takes a number from 0 to 1, a metric to maximise ({', '.join(MAXIMISED)}), "
        f"or a floor on recall, precision or specificity, in quotes as in 'recall>=0.8'; not {quoted(threshold)}"
    )


def _parse_costs(as_typed: Mapping[str, str]) -> Costs:
    given = {name.lower(): value for name, value in as_typed.items()}
    with suppress(ValueError):
        costs = Costs(fn=float(given.get("fn", 1)), fp=float(given.get("fp", 1)))
        if given.keys() <= {"fn", "fp"} and 0 < costs.fn < math.inf and 0 < costs.fp < math.inf:
            return costs
    example = option("cost", {"fn": 50, "fp": 1})
    raise UsageError(
        f"{option('cost')} takes the costs, above 0, of a false negative and of a false positive, as in {example}"
    )


def choose_threshold(
    target: Target, rule: ThresholdRule | float | None, held_out: ScoredRows | None, run: Run
) -> ChosenThresholds:
    """Apply the rule to the held-out probabilities. A number, or no rule, stands as it is."""
    if not isinstance(rule, ThresholdRule):
        return ChosenThresholds(final=rule, for_scoring=rule)
    assert held_out is not None
    is_positive = held_out.y == target.positive_class
    probabilities = held_out.predictions[:, target.positive_class]
    _check_class_sizes(is_positive, run)
    threshold, is_met = best_threshold(rule, is_positive, probabilities, held_out.weights)
    if not is_met:
        raise DataError(f"no threshold gives {rule.metric}>={rule.floor:g} on the held-out rows. Ask for less.")
    if threshold in (0, 1):
        run.listener.caution(
            f"the best threshold calls {'no' if threshold else 'every'} row {quoted(str(target.positive))}"
        )
    units = held_out.resampling_units()
    cross_fitted = cross_fitted_thresholds(rule, is_positive, probabilities, units, held_out.weights)
    return ChosenThresholds(final=threshold, for_scoring=cross_fitted)


def _check_class_sizes(is_positive: Mask, run: Run) -> None:
    minority_rows = min(np.count_nonzero(is_positive), np.count_nonzero(~is_positive))
    message = f"one class has only {minority_rows} of the held-out rows, too few to choose a threshold"
    if not minority_rows:
        raise DataError(f"{message}. Give {option('threshold')} a number.")
    if minority_rows < MIN_CLASS_ROWS:
        run.listener.caution(f"{message} well")
