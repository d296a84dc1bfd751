"""The model of every linear learner."""

import math
from collections.abc import Mapping

import numpy as np

from mltool.algorithms.losses import Link, predictions
from mltool.algorithms.shap.linear import linear_explainer
from mltool.core.arrays import Floats, Ints
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoder, FittedModel, ReportTable

MAX_REPORTED_TERMS = 1000
SAMPLE_ROWS = 10_000


class LinearModel(FittedModel, frozen=True):
    """A fitted linear model: weights, intercepts and a link function."""

    weights: Floats  # A row for each output, on the standardised columns.
    intercepts: Floats
    link: Link

    def scores(self, x: DesignMatrix) -> Floats:
        """The linear predictor (scikit-learn's decision function), with a row for each output."""
        scores = x.product(self.weights)
        scores += self.intercepts[:, None]
        return scores

    def predict(self, x: DesignMatrix) -> Floats:
        return predictions(self.link, self.scores(x))

    def explainer(self, encoder: Encoder, background: Background) -> Explainer | None:
        if not isinstance(encoder, LinearEncoder):  # A product of two columns is neither's alone.
            return None
        return linear_explainer(
            weights=self.weights, intercepts=self.intercepts, link=self.link, encoder=encoder, background=background
        )

    def in_original_units(self, x: DesignMatrix) -> Floats:
        """For each output, the intercept and then the coefficients."""
        coefficients = x.in_original_units(self.weights)
        coefficients[:, 0] += self.intercepts
        return coefficients

    def coefficient_statistics(self, coefficients: Floats) -> Mapping[str, Floats]:
        """More columns for the report, each shaped like the coefficients."""
        is_binary = self.link == "logit" and len(coefficients) == 1
        return {"odds_ratio": np.exp(np.minimum(coefficients, 700))} if is_binary else {}

    def ranked_terms(self, sample: DesignMatrix) -> Ints:
        """Flat indices of the weights, from the largest standardised coefficient to the smallest."""
        frequencies = sample.one_hot.column_sums(np.ones((1, len(sample))))[0] / len(sample)
        deviations = np.concatenate(
            [np.ones(sample.width - len(frequencies)), np.sqrt(frequencies * (1 - frequencies))]
        )
        return np.argsort(-np.abs(self.weights) * deviations, axis=None, kind="stable")

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        """Coefficients in the user's units."""
        terms = ["(intercept)", *(feature.name for feature in encoder.output_features(dataset))]
        sample = encoder.encode(dataset.take(slice(SAMPLE_ROWS)))
        side = 0 if dataset.positive == 0 else 1  # Two classes have one score, the log odds of the second.
        coefficients = self.in_original_units(sample) if side else 0.0 - self.in_original_units(sample)
        columns = {"coefficient": coefficients, **self.coefficient_statistics(coefficients)}

        def row(output: int, term: int) -> dict[str, str | float | None]:
            of_class = {"class": labels[output]} if len(labels) > 2 else {}
            figures = {name: float(values[output, term]) for name, values in columns.items()}
            return {**of_class, "term": terms[term], **{k: v if math.isfinite(v) else None for k, v in figures.items()}}

        ranked_terms = np.unravel_index(self.ranked_terms(sample)[:MAX_REPORTED_TERMS], self.weights.shape)
        rows = [row(output, term + 1) for output, term in zip(*ranked_terms, strict=True)]
        intercepts = [row(output, 0) for output in range(len(coefficients))]
        title = f"Coefficients, on the log odds of {labels[side]}" if len(labels) == 2 else "Coefficients"
        return [ReportTable("coefficients", title, intercepts + rows if len(intercepts) == 1 else rows + intercepts)]
