import itertools
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.losses import Loss
from mltool.algorithms.neural.history import History
from mltool.algorithms.neural.layers.dense import Activation, Dense
from mltool.algorithms.neural.layers.layer import Random, drawn_weights
from mltool.algorithms.neural.lesson import Lesson, stopping_folds
from mltool.algorithms.neural.network import AnyLayer, Network, passes_through, transposed_blocks
from mltool.algorithms.neural.settings import Descending, EarlyStopping, Units
from mltool.algorithms.neural.training import Verdict
from mltool.core.arrays import Array, Floats, blocks, spread_sample
from mltool.core.errors import DataError, require_match
from mltool.encoders.points import PointEncoder, PointMatrix
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.runtime.run import Run

MOST_USUAL_CODES = 32
THRESHOLD_ROWS, BLOCK_ROWS = 100_000, 4096
FARTHEST = 1e30
MARGIN = 2.0  # How far inputs may lie beyond the middle nine tenths of a column, in widths of that range.
FENCE = 2.5  # Interquartile ranges above the upper quartile of the errors' cube roots, which are near to normal.
LEAST_FENCE = 1e-4  # As a share of the variance. Smaller errors are those of the training, not of the row.


class Reconstruction(Loss, frozen=True):
    """Half the mean square of a row's misses."""

    def values(self, y: Floats, scores: Floats) -> Floats:
        misses = scores - y
        return np.einsum("ij,ij->j", misses, misses) / (2 * len(y))

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return (scores - y) / len(y), np.broadcast_to(1 / len(y), y.shape)


class Coder(UnsupervisedFit, frozen=True):
    """The network's body gives the codes, and its head the row again. A score is one half at the fence."""

    network: Network
    unit: float  # The points are divided by this, whatever their scale.
    limits: Floats  # The lowest and the highest value of each input that the network is shown.
    fence: float  # The reconstruction error, in units squared, above which a row is an anomaly.
    threshold: float
    history: History

    def __post_init__(self) -> None:
        require_match(self.network.body and isinstance(self.network.body[-1], Dense), "encoder and codes")
        require_match(self.unit > 0 and self.fence > 0, "scales and errors")
        require_match(self.limits.shape == (2, self.network.reads), "limits and inputs")

    def outputs(self) -> dict[str, type]:
        codes = {f"code{index + 1}": float for index in range(len(getattr(self.network.body[-1], "weights", [])))}
        return {"prediction": float, "anomaly": int, "reconstruction_error": float, **codes}

    def predict(self, x: PointMatrix) -> Floats:
        parts = []
        for block in transposed_blocks(x):
            inputs = (block / self.unit).clip(-FARTHEST, FARTHEST)
            codes = passes_through(self.network.body, inputs.clip(*self.limits[..., None]))[-1].outputs
            errors = np.square(passes_through(self.network.head, codes)[-1].outputs - inputs).sum(axis=0)
            scores = errors / (errors + self.fence)
            parts.append(np.vstack([scores, scores > self.threshold, errors * self.unit**2, codes]))
        return np.hstack(parts).T

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        return {"anomaly_rate": outputs[:, 1], "reconstruction_error": outputs[:, 2]}

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [self.history.report_table("Reconstruction error")]


class Autoencoder(Descending, UnsupervisedLearner, frozen=True):
    """Squeezes rows through a few codes, and flags those that come back badly (Hinton and Salakhutdinov, 2006)."""

    tasks = {Task.ANOMALY}
    metrics = ("anomaly_rate", "variance_kept", "reconstruction_error")
    encoder = PointEncoder
    usual_rate = 0.005
    usual_rows = 300_000

    codes: Annotated[int, Meta(ge=1, le=4096, description="How many; auto is the root of the inputs")] | None = None
    layers: Annotated[int, Meta(ge=0, le=8, description="Hidden layers on each side; with 0 it is linear")] = 1
    units: Units = 64
    scale: Annotated[bool, Meta(description="Standardise the numbers; false suits pixels")] = True
    contamination: (
        Annotated[float, Meta(gt=0, le=0.5, description="Share of rows to flag; auto flags errors that stand out")]
        | None
    ) = None
    early_stopping: EarlyStopping = True

    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        return PointEncoder.fit(dataset, self.scale)

    def fit(self, data: Encoded[PointMatrix], run: Run) -> Coder:
        (rows, width), sample = data.x.shape, data.x[spread_sample(len(data.x), BLOCK_ROWS)]
        if not width:
            raise DataError("no column has a value to reconstruct")
        unit = 1.0 if self.scale else float(np.sqrt(np.square(sample).mean())) or 1.0
        x = np.concatenate([(data.x[part] / unit).astype(np.float32) for part in blocks(rows, BLOCK_ROWS)])
        scored, limits = x[spread_sample(rows, THRESHOLD_ROWS)].copy(), self._limits(sample / unit)
        network, history = self._trained(x.clip(*limits.astype(np.float32), out=x), unit, data.dataset, run)
        model = Coder(network, 1.0, limits, 1.0, 0.5, history)
        return replace(model, unit=unit, fence=self._fence(model.predict(scored)[:, 2], width))

    def _limits(self, sample: Floats) -> Floats:
        """A network that saw a wild value would spend a code on it, and then find it ordinary. PCA does just that."""
        low, high = np.quantile(sample, [0.05, 0.95], axis=0)
        margins = np.where((high > low) & (self.layers > 0), MARGIN * (high - low), FARTHEST)
        return np.array([low - margins, high + margins])

    def _trained(self, x: Array, unit: float, dataset: Dataset, run: Run) -> tuple[Network, History]:
        width, random, plan = x.shape[1], run.child("weights").random(), self.plan(len(x))
        sizes = [width, *[self.units] * self.layers, self.codes or min(int(width**0.5), MOST_USUAL_CODES)]
        network = Network(width, _stack(sizes, random), _stack(sizes[::-1], random))
        lesson = Lesson(x, None, None, Reconstruction(), lambda loss: 2 * width * loss * unit**2)
        if not (folds := stopping_folds(dataset, 1, run) if self.early_stopping else []):
            return lesson.teach(network, plan, run)
        held_out = x[folds[0].held_out]

        def judge(network: Network) -> Verdict:
            loss = float(lesson.loss.values(held_out.T, network.outputs(held_out, np.float32)).mean())
            return Verdict(loss, loss)

        return lesson.teach_and_finish(network, plan, run, folds[0].train, judge)

    def _fence(self, errors: Floats, width: int) -> float:
        if self.contamination:
            return max(float(np.quantile(errors, 1 - self.contamination)), 1e-300)
        lower, upper = np.cbrt(np.quantile(errors, [0.25, 0.75]))
        return max(float(upper + FENCE * (upper - lower)) ** 3, LEAST_FENCE * width)


def _stack(sizes: list[int], random: Random) -> list[AnyLayer]:
    """Its last layer is linear."""
    layers: list[AnyLayer] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [Dense(drawn_weights(outputs, inputs, 1, random)), Activation("silu")]
    return layers[:-1]
