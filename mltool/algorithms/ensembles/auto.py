import numpy as np

from mltool.algorithms.effects.blended import blend_explainer
from mltool.algorithms.ensembles.boosting import Boosting
from mltool.algorithms.fitting import Fitted, OutOfFold, fit, trial_folds, try_out
from mltool.algorithms.linear.logistic import Logistic
from mltool.algorithms.linear.ridge import Ridge
from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats
from mltool.core.dataset import Dataset
from mltool.core.explainer import Explainer, Setting
from mltool.core.learner import Encoded, Exhibit, Learner, Model
from mltool.core.run import Run
from mltool.features.unencoded import Unencoded
from mltool.validation.metrics import chance_of_truth, log_losses


class Blend(Model, frozen=True):
    members: list[Fitted]
    shares: Floats

    def predict(self, x: Dataset) -> Floats:
        return np.asarray(sum(share * member.predict(x) for member, share in self._weighted()))

    def explainer(self, view: Unencoded, setting: Setting) -> Explainer:
        return blend_explainer(self.members, self.shares, setting)

    def describe(self, view: Unencoded, dataset: Dataset, labels: list[str]) -> list[Exhibit]:
        mix = Exhibit("members", "Blend", [{"algorithm": name_of(m.learner), "share": s} for m, s in self._weighted()])
        return [mix, *self.members[int(self.shares.argmax())].describe(dataset, labels)]

    def _weighted(self) -> list[tuple[Fitted, float]]:
        return list(zip(self.members, self.shares.tolist(), strict=True))


class Auto(Learner, frozen=True):
    """Boosting, a linear model or a blend of the two, whichever does best on held-out rows."""

    view = Unencoded

    def fit(self, data: Encoded[Dataset], run: Run) -> Blend:
        dataset, folds = data.x, trial_folds(data.x, run)
        trees = try_out(Boosting(), dataset, folds, run.child("trees", 0.55))
        linear = try_out(Logistic() if data.classes else Ridge(), dataset, folds, run.child("linear", 0.05))
        share = 0.0
        if trees.out_of_fold and linear.out_of_fold:
            share = _best_share(trees.out_of_fold, linear.out_of_fold, dataset)
        chosen = [(trial.settled, part) for trial, part in ((trees, share), (linear, round(1 - share, 1))) if part > 0]
        members = [fit(learner, dataset, run.child("final", 0.4)) for learner, _ in chosen]
        return Blend(members, np.array([part for _, part in chosen]))


def _best_share(first: OutOfFold, second: OutOfFold, dataset: Dataset) -> float:
    """The share of the first, in tenths, with the lowest held-out loss."""
    y, weights = dataset.y[first.rows], 1 if dataset.weights is None else dataset.weights[first.rows]

    def loss(share: float) -> float:
        blend = share * first.predictions + (1 - share) * second.predictions
        errors = log_losses(chance_of_truth(y.astype(np.int64), blend)) if dataset.classes else (blend[:, 0] - y) ** 2
        return float((errors * weights).sum())

    return min((tenths / 10 for tenths in range(11)), key=loss)
