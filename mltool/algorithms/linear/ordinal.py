import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.linear.descent import Objective, Preconditioner, minimize, preconditioner
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.losses import sigmoid
from mltool.core.arrays import Floats, Ints, blocks
from mltool.core.errors import UsageError, listed
from mltool.core.text import folded
from mltool.encoders.linear import BLOCK_ROWS, DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, Learner, Model, ReportTable
from mltool.runtime.run import Run

LEAST_CHANCE = 1e-12


class Ladder(Model, frozen=True):
    """The log odds of a class above a cut are the score less that cut."""

    score: Hyperplane
    cuts: Floats
    order: Ints  # The classes that training had, from the lowest.
    classes: int

    def predict(self, x: DesignMatrix) -> Floats:
        edges = _edges(self.cuts)[:, None] - self.score.scores(x)
        chances = np.full((self.classes, len(x)), LEAST_CHANCE)
        chances[self.order] += _chance_between(edges[:-1], edges[1:])
        return (chances / chances.sum(axis=0)).T

    def extras(self, x: DesignMatrix) -> dict[str, Floats]:
        return {"score": self.score.scores(x)[0]}

    def explainer(self, encoder: LinearEncoder, background: Background) -> Explainer | None:
        """The score is no one class's, so a blend has no use for it."""
        found = None if background.share else self.score.explainer(encoder, background)
        return found and found._replace(subject="a higher class")

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        [coefficients] = self.score.describe(encoder, dataset, [])
        names = [labels[label] for label in self.order]
        steps = zip(names, names[1:], self.cuts.tolist(), strict=False)
        return [
            ReportTable("coefficients", "Coefficients, on the log odds of a higher class", coefficients.rows[1:]),
            ReportTable(
                "cuts", "Cuts in the score", [{"below": low, "above": high, "cut": at} for low, high, at in steps]
            ),
        ]


class Ordinal(Learner, frozen=True):
    """Proportional odds, for classes that have an order (McCullagh, 1980)."""

    tasks = {Task.CLASSIFICATION}
    encoder = LinearEncoder

    order: (
        Annotated[list[str], Meta(description="The classes from the lowest, as low,mid,high; numbers need none")] | None
    ) = None
    penalty: Annotated[float, Meta(ge=0, le=1e12, description="Strength of the L2 penalty"), Tune(1e-3, 1e3)] = 1.0

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> Ladder:
        y, weights = data.y.astype(np.int64), data.dataset.row_weights()
        masses = np.bincount(y, weights, data.classes).astype(np.float64)
        order = np.array([label for label in self._ranked(data.dataset) if masses[label] > 1e-6], np.int64)
        ranks = np.zeros(data.classes, np.int64)
        ranks[order] = np.arange(len(order))
        below = masses[order].cumsum()[:-1] / masses[order].sum()
        start = np.concatenate([np.zeros(1 + data.x.width), np.log(below / (1 - below))])
        objective = _objective(data.x, ranks[y], weights, self.penalty, run)
        point = minimize(objective, start, _preconditioner(data.x, weights, masses[order], self.penalty), run)
        [shift], slopes, cuts = np.split(point, [1, 1 + data.x.width])
        # With no constant on the user's scales, the score is the sum of the reported terms.
        constant = data.x.in_own_units(slopes[None])[:, 0]
        return Ladder(Hyperplane(slopes[None], -constant, "logit"), cuts - shift - constant, order, data.classes)

    def _ranked(self, dataset: Dataset) -> list[int]:
        labels = dataset.labels or list(map(str, range(dataset.classes)))
        if self.order is not None:
            keys = _places(labels, self.order)
        elif len(labels) == 2:  # Either order gives the same predictions.
            keys = [0, 1]
        elif not all(map(math.isfinite, keys := list(map(_number, labels)))):
            raise UsageError(
                f"ordinal cannot tell the order of {listed(labels)}. Give them from the lowest: -s order=A,B,C"
            )
        return sorted(range(len(labels)), key=keys.__getitem__)


def _number(label: str) -> float:
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return math.nan


def _places(labels: list[str], order: list[str]) -> list[float]:
    """The order may also name classes that this table happens to lack."""
    spell = str if len(set(map(folded, labels))) < len(labels) else folded
    given = list(map(spell, order))
    if wrong := [label for label in labels if given.count(spell(label)) != 1]:
        raise UsageError(f"order must name each class once, and does not for {listed(wrong)}")
    return [given.index(spell(label)) for label in labels]


def _edges(cuts: Floats) -> Floats:
    return np.concatenate([[-np.inf], cuts, [np.inf]])


def _chance_between(low: Floats, high: Floats) -> Floats:
    """As a product, since the difference of two sigmoids loses its digits in the tails."""
    return sigmoid(-low) * sigmoid(high) * -np.expm1(low - high)


def _objective(x: DesignMatrix, ranks: Ints, weights: Floats, penalty: float, run: Run) -> Objective:
    """Of a point that is a shift, the weights and then the cuts."""

    def objective(point: Floats) -> tuple[float, Floats]:
        shift, slopes, cuts = np.split(point, [1, 1 + x.width])
        if (np.diff(cuts) <= 0).any():
            return np.inf, point
        edges = _edges(cuts)

        def of_block(rows: slice) -> Floats:
            block, rank, own = x.block(rows), ranks[rows], weights[rows]
            scores = block.product(slopes[None])[0] + shift
            low, high = edges[rank] - scores, edges[rank + 1] - scores
            squeeze = 1 / np.expm1(np.minimum(high - low, 700))
            on_low, on_high = own * (sigmoid(low) + squeeze), own * (-sigmoid(-high) - squeeze)
            on_cuts = np.bincount(rank, on_low, len(edges)) + np.bincount(rank + 1, on_high, len(edges))
            on_scores = -(on_low + on_high)
            value = -np.log(np.maximum(_chance_between(low, high), 1e-300)) @ own
            return np.concatenate([[value, on_scores.sum()], block.column_sums(on_scores[None])[0], on_cuts[1:-1]])

        sums = run.total(of_block, blocks(len(x), BLOCK_ROWS))
        sums[2 : 2 + x.width] += penalty * slopes
        return float(sums[0] + penalty / 2 * slopes @ slopes), sums[1:]

    return objective


def _preconditioner(x: DesignMatrix, weights: Floats, masses: Floats, penalty: float) -> Preconditioner:
    """The inverse hessians at the start, of the weights and of the cuts."""
    shares = masses / masses.sum()
    below = shares.cumsum()[:-1]
    on_weights = preconditioner(x, weights * (1 - (shares**3).sum()) / 3 + 1e-12, penalty)
    on_cuts = 1 / (np.maximum.outer(below, below) * (1 - np.minimum.outer(below, below)) * masses.sum())

    def precondition(gradient: Floats) -> Floats:
        return np.concatenate([on_weights(gradient[None, : 1 + x.width])[0], on_cuts @ gradient[1 + x.width :]])

    return precondition
