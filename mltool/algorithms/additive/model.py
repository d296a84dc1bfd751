"""The fitted additive model."""

import numpy as np

from mltool.algorithms import losses
from mltool.algorithms.additive.report import ShapeReport
from mltool.algorithms.additive.terms import Term
from mltool.core.arrays import Floats
from mltool.core.errors import require
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import FittedModel, ReportTable


class AdditiveModel(FittedModel, frozen=True):
    """The raw score is the intercept plus one entry from each term's table."""

    intercept: Floats  # For each output.
    terms: list[Term]  # A shape for each feature in turn, and then the pairs.
    link: losses.Link
    degrees_of_freedom: int = 1  # Of the terms' standard errors.
    rounds: int = 0
    pair_rounds: int = 0
    scale: float = 1.0  # The factor that balances its totals on new rows, which `intercept` includes.

    def __post_init__(self) -> None:
        outputs = self.intercept.shape
        require(all(term.values.shape[:1] == outputs for term in self.terms), "a term does not match the outputs")

    def scores(self, x: list[TreeFeature]) -> Floats:
        """Return the raw scores, as `[output, row]`."""
        scores = np.repeat(self.intercept[:, None], len(x[0].values), axis=1)
        for term in self.terms:
            scores += term.look_up(term.values, x)
        return scores

    def predict(self, x: list[TreeFeature]) -> Floats:
        return losses.predictions(self.link, self.scores(x))

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer:
        tables = [
            (term, feature, table)
            for term in self.terms
            for feature, table in zip(term.features, term.shap_tables(), strict=True)
        ]

        def shap_values(dataset: Dataset, directions: Floats) -> Floats:
            x = encoder.encode(dataset)
            values = np.zeros((len(dataset.columns), len(dataset)))
            for term, feature, table in tables:
                contributions = term.look_up(table, x)
                values[x[feature].source] += (contributions * directions).sum(axis=0)
            return values

        return Explainer("exact", self.link, self.intercept, shap_values)

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        report = ShapeReport(
            encoder.output_features(dataset), labels, dataset.positive, self.link, self.degrees_of_freedom
        )
        return report.tables(self.intercept, self.terms)
