"""`train --threshold` and `--cost`: where to cut between two classes."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from mltool.columns.target import Target
from mltool.core.arrays import Floats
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

CHOOSING_ROWS = 5000  # Held-out rows to choose on. A threshold is far noisier than a score.
FEW_POSITIVES = 20


def threshold_rule(threshold: str | None, costs: Mapping[str, str]) -> ThresholdRule | float | None:
    if costs and threshold is not None:
        raise UsageError(f"use {option('threshold')} or {option('cost')}, not both")
    if costs:
        return ThresholdRule("cost", costs=_costs({name.lower(): value for name, value in costs.items()}))
    if threshold is None:
        return None
    text = "".join(threshold.lower().split())
    if (name := text.replace("-", "_")) in MAXIMISED:
        return ThresholdRule(name)
    with suppress(ValueError):
        bounded = re.fullmatch(rf"({'|'.join(BOUNDED)})>=?(.+)", text)
        if 0 <= (number := float(bounded[2] if bounded else text)) <= 1:
            return ThresholdRule(bounded[1], number) if bounded else number
    raise UsageError(
        f"{option('threshold')} takes a number from 0 to 1, a metric to maximise ({', '.join(MAXIMISED)}), "
        "or a floor on recall, "
        f"precision or specificity, in quotes as in 'recall>=0.8'; not {quoted(threshold)}"
    )


def _costs(given: Mapping[str, str]) -> Costs:
    with suppress(ValueError):
        costs = Costs(float(given.get("fn", 1)), float(given.get("fp", 1)))
        if given.keys() <= {"fn", "fp"} and 0 < costs.fn < math.inf and 0 < costs.fp < math.inf:
            return costs
    raise UsageError(
        f"{option('cost')} takes the costs, above 0, of a missed positive and of a false alarm, as in fn=50,fp=1"
    )


def with_threshold(
    target: Target, rule: ThresholdRule | float | None, held: ScoredRows | None, run: Run
) -> tuple[Target, float | Floats | None]:
    """The target with its threshold, and the thresholds by which the held-out rows are scored without flattery."""
    if not isinstance(rule, ThresholdRule):
        return replace(target, threshold=rule), rule
    assert held is not None
    is_positive, chances = held.y == target.positive_class, held.predictions[:, target.positive_class]
    if (rarer := min(np.count_nonzero(is_positive), np.count_nonzero(~is_positive))) < FEW_POSITIVES:
        message = f"one class has only {rarer} of the held-out rows, too few to choose a threshold"
        if not rarer:
            raise DataError(f"{message}. Give {option('threshold')} a number.")
        run.listener.caution(f"{message} well")
    threshold, is_met = best_threshold(rule, is_positive, chances, held.weights)
    if not is_met:
        raise DataError(f"no threshold gives {rule.metric}>={rule.floor:g} on the held-out rows. Ask for less.")
    if threshold in (0, 1):
        run.listener.caution(
            f"the best threshold calls {'no' if threshold else 'every'} row {quoted(str(target.positive))}"
        )
    return replace(target, threshold=threshold), cross_fitted_thresholds(
        rule, is_positive, chances, held.resampling_units(), held.weights
    )
