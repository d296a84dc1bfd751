"""An additive model's report tables: every term, bin by bin, in the user's own columns and units."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.additive.terms import Term
from mltool.algorithms.trees.conditions import EXTREME, SplitCondition
from mltool.core.arrays import Floats
from mltool.interfaces.explainer import Link
from mltool.interfaces.learner import ReportTable
from mltool.interfaces.output_features import OutputFeature
from mltool.validation.distributions import student_quantile

COVERAGE = 0.95
LEADING_SHAPES = 3
MAX_NAMED = 3  # Categories in the name of a bin.
MISSING = "(missing)"


class ShapeReport:
    """Describes the terms of one model."""

    def __init__(
        self,
        features: list[OutputFeature],
        labels: list[str],
        positive: int | None,
        link: Link,
        degrees_of_freedom: int,
    ) -> None:
        self._features = features
        self._link = link
        self._band_factor = student_quantile(COVERAGE, degrees_of_freedom)
        self._outputs = [{"class": label} for label in labels] if len(labels) > 2 else [{}]
        side = 0 if positive == 0 else 1  # Two classes have one score, the log odds of the second.
        self._sign = 1 if side else -1
        if len(labels) == 2:
            self._score = f"the log odds of {labels[side]}"
        else:
            self._score = {
                "identity": "the prediction",
                "log": "the log of the prediction",
                "logit": "a class's score",
            }[link]

    def tables(self, intercept: Floats, terms: list[Term]) -> list[ReportTable]:
        """Return the tables, each with its most important terms first."""
        terms = sorted(terms, key=lambda term: -term.importance)
        importances = [{"term": self._name(term), "importance": term.importance} for term in terms]
        intercepts = [
            {**output, "value": self._sign * value}
            for output, value in zip(self._outputs, intercept.tolist(), strict=True)
        ]
        shapes = [row for term in terms if len(term.features) == 1 for row in self._shape_rows(term)]
        pairs = [row for term in terms if len(term.features) == 2 for row in self._pair_rows(term)]
        return [
            ReportTable("terms", f"Terms, by their mean absolute effect on {self._score}", importances),
            ReportTable("intercept", f"Intercept: the mean of {self._score}", intercepts),
            ReportTable("shapes", f"what it adds to {self._score}", shapes, LEADING_SHAPES),
            ReportTable("pairs", f"what it adds to {self._score}", pairs, shown=0),
        ]

    def _name(self, term: Term) -> str:
        return " & ".join(self._features[feature].name for feature in term.features)

    def _shape_rows(self, term: Term) -> Iterator[dict[str, Any]]:
        [bins] = self._bins(term)
        for index, output in enumerate(self._outputs):
            for place, about in bins.items():
                yield {"term": self._name(term), **output, **about, **self._figures(term, index, place)}

    def _pair_rows(self, term: Term) -> Iterator[dict[str, Any]]:
        firsts, seconds = self._bins(term)
        names = [self._features[feature].name for feature in term.features]
        for index, output in enumerate(self._outputs):
            for row, first in firsts.items():
                for column, second in seconds.items():
                    cell = {
                        "first": names[0],
                        "first_bin": first["bin"],
                        "second": names[1],
                        "second_bin": second["bin"],
                    }
                    yield {"term": self._name(term), **output, **cell, **self._figures(term, index, row, column)}

    def _bins(self, term: Term) -> list[dict[int, dict[str, Any]]]:
        """For each feature, describe its bins by number. That of missing values is last, if training met any."""
        described = []
        for axis, (index, edges) in enumerate(zip(term.features, term.edges, strict=True)):
            bounds = [-EXTREME, *edges.tolist(), EXTREME]
            bins = {
                place: _bin(self._features[index], *bounds[place - 1 : place + 1]) for place in range(1, len(bounds))
            }
            if term.shares.take(0, axis).any():
                bins[0] = {"bin": MISSING, "above": None, "up_to": None}
            described.append(bins)
        return described

    def _figures(self, term: Term, output: int, *cell: int) -> dict[str, float]:
        value = self._sign * float(term.values[output][cell])
        error = float(term.standard_errors[output][cell])
        figures = {
            "share": float(term.shares[cell]),
            "value": value,
            "standard_error": error,
            "low": value - self._band_factor * error,
            "high": value + self._band_factor * error,
        }
        return figures | {"relativity": math.exp(value)} if self._link == "log" else figures


def _bin(feature: OutputFeature, low: float, high: float) -> dict[str, Any]:
    """Return the name of the bin from above `low` to `high`, and for numbers and dates those limits."""
    if feature.kind in ("category", "ordinal"):
        first = math.floor(max(low, -1)) + 1
        names = feature.categories[first : math.floor(min(high, len(feature.categories))) + 1]
        name = ", ".join(names[:MAX_NAMED]) + f" and {len(names) - MAX_NAMED} more" * (len(names) > MAX_NAMED)
        return {"bin": name, "above": None, "up_to": None}
    if feature.kind == "word":
        return {"bin": "yes" if low > 0 else "no", "above": None, "up_to": None}
    condition = SplitCondition(low, high, allows_missing=False)
    return {
        "bin": condition.spelled(replace(feature, name="x")),
        "above": _limit(feature, low),
        "up_to": _limit(feature, high),
    }


def _limit(feature: OutputFeature, edge: float) -> float | str | None:
    if abs(edge) == EXTREME:
        return None
    return edge if feature.kind == "number" else str(np.datetime64(math.floor(edge * 86_400), "s"))
