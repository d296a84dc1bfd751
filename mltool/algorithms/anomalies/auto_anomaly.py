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


class AutoAnomalyModel(StandardisedModel, frozen=True):
    """A fitted blend of an isolation forest, ECOD and the distance to the nearest rows."""

    forest: IsolationScorer
    tails: TailScorer
    neighbours: NeighbourScorer

    @property
    def scorers(self) -> list[Scorer]:
        return [self.forest, self.tails, self.neighbours]

    def kept_rows(self) -> int:
        return len(self.neighbours.points)


class AutoAnomaly(Detector, frozen=True):
    """Flags wild values, rare categories and odd combinations, by blending isolation-forest, ecod and knn-distance."""

    trees: TreeCount = 100
    sample: SampleRows = 256
    neighbours: Neighbours = 10
    max_rows: MaxRows = 1024

    def fit(self, data: Encoded[AnomalyFeatures], run: Run) -> AutoAnomalyModel:
        forest = IsolationScorer.fit(data.x, run, trees=self.trees, sample=self.sample)
        tails = TailScorer.fit(data.x)
        ordinary = _without_oddest(data.x, [forest, tails])
        neighbours = NeighbourScorer.fit(ordinary, run, neighbours=self.neighbours, max_rows=self.max_rows)
        medians, spreads = score_scales([forest, tails, neighbours], data.x)
        model = AutoAnomalyModel(forest, tails, neighbours, medians=medians, spreads=spreads)
        return self.with_threshold(model, data.x, run)


def _without_oddest(x: AnomalyFeatures, scorers: list[Scorer]) -> AnomalyFeatures:
    """All but the rows that these scorers find oddest. As neighbours, anomalies would vouch for each other."""
    _, spreads = score_scales(scorers, x)
    totals = (np.array([scorer.scores(x.features) for scorer in scorers]) / spreads[:, None]).sum(axis=0)
    return x.take(np.sort(np.argsort(totals, kind="stable")[: len(x) - int(TRIMMED_SHARE * len(x))]))
