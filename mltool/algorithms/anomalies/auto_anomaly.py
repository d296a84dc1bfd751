"""The anomaly detector to try first: a blend of three that notice different things."""

import numpy as np

from mltool.algorithms.anomalies.detector import Detector, Scorer, StandardisedModel, score_scales
from mltool.algorithms.anomalies.ecod import TailScorer
from mltool.algorithms.anomalies.isolation_forest import IsolationScorer, SampleRows, TreeCount
from mltool.algorithms.anomalies.knn_distance import MaxRows, Neighbours, NeighbourScorer
from mltool.encoders.anomaly import AnomalyFeatures
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

TRIMMED_SHARE = 0.05
# The Euclidean distance is to a tenth of a small sample, a neighbourhood that no group of anomalies can fill.
COARSE_ROWS = 128
COARSE_NEIGHBOURS = 12


class AutoAnomalyModel(StandardisedModel, frozen=True):
    """A fitted blend of an isolation forest, ECOD and two distances to the nearest rows."""

    weights = (1 / 6, 1 / 6, 1 / 3, 1 / 3)

    forest: IsolationScorer
    tails: TailScorer
    mahalanobis: NeighbourScorer  # Notices a broken correlation.
    euclidean: NeighbourScorer  # Notices a row that lies far out along one, which the other discounts.

    @property
    def scorers(self) -> list[Scorer]:
        return [self.forest, self.tails, self.mahalanobis, self.euclidean]

    def kept_rows(self) -> int:
        return len(self.mahalanobis.points)


class AutoAnomaly(Detector, frozen=True):
    """Flags wild values, rare categories and odd combinations, by blending isolation-forest, ecod and knn-distance."""

    trees: TreeCount = 100
    sample: SampleRows = 256
    neighbours: Neighbours = 4
    max_rows: MaxRows = 384

    def fit(self, data: Encoded[AnomalyFeatures], run: Run) -> AutoAnomalyModel:
        forest = IsolationScorer.fit(data.x, run, trees=self.trees, sample=self.sample)
        tails = TailScorer.fit(data.x)
        ordinary = _without_oddest(data.x, [forest, tails])
        mahalanobis = NeighbourScorer.fit(
            ordinary, run, neighbours=self.neighbours, max_rows=self.max_rows, decorrelate=True
        )
        euclidean = NeighbourScorer.fit(
            ordinary, run, neighbours=COARSE_NEIGHBOURS, max_rows=min(COARSE_ROWS, self.max_rows), decorrelate=False
        )
        medians, spreads = score_scales([forest, tails, mahalanobis, euclidean], data.x)
        model = AutoAnomalyModel(forest, tails, mahalanobis, euclidean, medians=medians, spreads=spreads)
        return self.with_threshold(model, data.x, run)


def _without_oddest(x: AnomalyFeatures, scorers: list[Scorer]) -> AnomalyFeatures:
    """All but the rows that these scorers find oddest. As neighbours, anomalies would vouch for each other."""
    _, spreads = score_scales(scorers, x)
    totals = (np.array([scorer.scores(x.features) for scorer in scorers]) / spreads[:, None]).sum(axis=0)
    return x.take(np.sort(np.argsort(totals, kind="stable")[: len(x) - int(TRIMMED_SHARE * len(x))]))
