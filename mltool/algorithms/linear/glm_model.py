"""A fitted generalised linear model, and its report: coefficients and relativities against base levels."""

import math
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from mltool.algorithms.linear.families import Family
from mltool.algorithms.linear.linear_model import SAMPLE_ROWS, LinearModel
from mltool.algorithms.linear.maximum_likelihood import MAX_PARAMETERS, wald_statistics
from mltool.core.arrays import Floats, Ints
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import ReportTable

SHOWN_ROWS = 30
Z_95 = 1.959963984540054


class FitSummary(Struct, frozen=True):
    """How well a model fits its training rows, with sample weights in the user's units."""

    deviance: float
    null_deviance: float  # Of the intercept alone.
    degrees_of_freedom: int | None  # Of the residuals. A penalised fit has no such count.
    dispersion: float | None  # Pearson's estimate.


class GlmModel(LinearModel, frozen=True):
    """A generalised linear model. Its weights are in sum-to-zero coding, and its report is against base levels."""

    family: Family
    base_levels: Ints  # A term for each column of categories.
    std_errors: Floats  # Of the reported coefficients, the intercept's first. NaN where there is none.
    summary: FitSummary

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        sample = encoder.encode(dataset.take(slice(SAMPLE_ROWS)))
        features = encoder.output_features(dataset)
        names = ["(intercept)", *(feature.name for feature in features)]
        bases: list[str | None] = [None] * len(names)
        for terms, base in zip(sample.category_terms, self.base_levels, strict=True):
            bases[1 + terms.start : 1 + terms.stop] = [features[base].category] * (terms.stop - terms.start)

        def rows_of(indices: Ints, **columns: Floats) -> list[dict[str, Any]]:
            return [
                {"term": names[index], "base": bases[index]}
                | {
                    key: float(values[index]) if math.isfinite(values[index]) else None
                    for key, values in columns.items()
                }
                for index in indices
            ]

        side = 0 if dataset.positive == 0 else 1  # Two classes have one score, the log odds of the second.
        coefficients = self._against_base_levels(sample) if side else 0.0 - self._against_base_levels(sample)
        errors = self.std_errors
        reported = np.append(0, 1 + np.sort(self.ranked_terms(sample)[:MAX_PARAMETERS]))
        with np.errstate(all="ignore"):
            inference = wald_statistics(coefficients, errors)
            interval = {"lower": np.exp(coefficients - Z_95 * errors), "upper": np.exp(coefficients + Z_95 * errors)}
            relativities = np.exp(coefficients)
        if np.isnan(errors).all():
            inference = interval = {}

        scale = f", on the log odds of {labels[side]}" if labels else ", on the log scale" * (self.link == "log")
        estimated = np.setdiff1d(reported, 1 + self.base_levels)
        tables = [
            ReportTable(
                "coefficients",
                f"Coefficients{scale}",
                rows_of(estimated, coefficient=coefficients, **inference),
                SHOWN_ROWS,
            )
        ]
        if self.link != "identity":
            subject = f"odds of {labels[side]}" if labels else "rate" if dataset.is_rate else "mean"
            title = f"Relativities: factors on the {subject}" + ", with 95% intervals" * bool(interval)
            rows = rows_of(reported, relativity=relativities, **interval)
            tables.append(ReportTable("relativities", title, rows, SHOWN_ROWS))
        summary = {"family": self.family.name, "power": self.family.power, **asdict(self.summary)}
        return [*tables, ReportTable("fit", "Goodness of fit", [summary])]

    def _against_base_levels(self, x: DesignMatrix) -> Floats:
        """The intercept and the coefficients, in treatment coding and the user's units."""
        [coefficients] = self.in_original_units(x)
        for terms, base in zip(x.category_terms, self.base_levels, strict=True):
            coefficients[0] += self.weights[0, base]
            coefficients[1:][terms] -= self.weights[0, base]
        return coefficients
