"""The model of every linear learner."""

import numpy as np

from mltool.algorithms.effects.linear import linear_explainer
from mltool.algorithms.losses import Link, predictions
from mltool.core.arrays import Floats
from mltool.core.dataset import Dataset
from mltool.core.explainer import Explainer, Setting
from mltool.core.learner import Exhibit, Model
from mltool.features.standardized import Design, Standardized

MOST_DESCRIBED = 1000


class Hyperplane(Model, frozen=True):
    weights: Floats  # A row for each output, on the standardised columns.
    intercepts: Floats
    link: Link

    def scores(self, x: Design) -> Floats:
        return x.product(self.weights) + self.intercepts[:, None]

    def predict(self, x: Design) -> Floats:
        return predictions(self.link, self.scores(x))

    def explainer(self, view: Standardized, setting: Setting) -> Explainer | None:
        return linear_explainer(self.weights, self.intercepts, self.link, view, setting)

    def describe(self, view: Standardized, dataset: Dataset, labels: list[str]) -> list[Exhibit]:
        """Coefficients in the user's units, led by the terms that move the prediction most."""
        numbers, terms = len(view.scales), view.terms(dataset)
        coefficients = self.weights.copy()
        coefficients[:, :numbers] /= view.scales
        intercepts = self.intercepts - coefficients[:, :numbers] @ view.centres
        sample = view.encode(dataset.take(slice(10_000)))
        shares = sample.indicators.column_sums(np.ones((1, len(sample))))[0] / len(sample)
        sway = np.abs(self.weights) * np.concatenate([np.ones(numbers), np.sqrt(shares * (1 - shares))])
        leading = np.unravel_index(np.argsort(-sway, axis=None, kind="stable")[:MOST_DESCRIBED], sway.shape)

        def row(output: int, term: str, value: float) -> dict[str, str | float | None]:
            owner = {"class": labels[output]} if len(labels) > 2 else {}
            odds = {"odds_ratio": float(np.exp(min(value, 700)))} if len(labels) == 2 else {}
            return {**owner, "term": term, "coefficient": float(value), **odds}

        rows = [row(output, terms[term], coefficients[output, term]) for output, term in zip(*leading, strict=True)]
        constants = [row(output, "(intercept)", value) for output, value in enumerate(intercepts)]
        title = f"Coefficients, on the log odds of {labels[1]}" if len(labels) == 2 else "Coefficients"
        return [Exhibit("coefficients", title, constants + rows if len(constants) == 1 else rows + constants)]
