"""An autoencoder for anomaly detection: a row is an anomaly if its reconstruction error is high."""

import itertools
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from mltool.algorithms.losses import Loss
from mltool.algorithms.neural.history import LossHistory
from mltool.algorithms.neural.layers.dense import Activation, Dense
from mltool.algorithms.neural.layers.layer import Random, initial_weights
from mltool.algorithms.neural.network import AnyLayer, NeuralNetwork, forward_passes, transposed_blocks
from mltool.algorithms.neural.settings import EarlyStoppingSetting, MiniBatchLearner, Units
from mltool.algorithms.neural.trainer import NetworkTrainer, early_stopping_folds
from mltool.algorithms.neural.training import ValidationScore
from mltool.core.arrays import Array, Floats, blocks, systematic_sample
from mltool.core.errors import DataError, require_match
from mltool.encoders.points import PointEncoder, PointMatrix
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.runtime.run import Run

MAX_DEFAULT_CODES = 32
THRESHOLD_ROWS = 100_000
BLOCK_ROWS = 4096
MAX_INPUT = 1e30
MARGIN = 2.0  # How far inputs may lie beyond the middle nine tenths of a column, in widths of that range.
FENCE = 2.5  # Tukey's fence, in interquartile ranges, on the errors' cube roots, which are near to normal.
MIN_FENCE = 1e-4  # As a fraction of the variance. Smaller errors are those of the training, not of the row.


class ReconstructionLoss(Loss, frozen=True):
    """Half the mean squared error between a row and its reconstruction."""

    def values(self, y: Floats, scores: Floats) -> Floats:
        residuals = scores - y
        return np.einsum("ij,ij->j", residuals, residuals) / (2 * len(y))

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return (scores - y) / len(y), np.broadcast_to(1 / len(y), y.shape)


class AutoencoderModel(UnsupervisedFit, frozen=True):
    """A fitted autoencoder. The network's body encodes a row as latent codes, and its head decodes them.

    The anomaly score runs from 0 to 1, and is one half where the reconstruction error is at the fence.
    """

    network: NeuralNetwork
    input_scale: float = field(name="unit")  # The inputs are divided by this.
    limits: Floats  # The lowest and the highest value of each input that the network is shown.
    fence: float  # The reconstruction error, of scaled inputs, above which a row is an anomaly.
    threshold: float  # The same limit, as an anomaly score.
    history: LossHistory

    def __post_init__(self) -> None:
        require_match(self.network.body and isinstance(self.network.body[-1], Dense), "encoder and codes")
        require_match(self.input_scale > 0 and self.fence > 0, "scales and errors")
        require_match(self.limits.shape == (2, self.network.body_inputs), "limits and inputs")

    def outputs(self) -> dict[str, type]:
        codes = {f"code{index + 1}": float for index in range(len(getattr(self.network.body[-1], "weights", [])))}
        return {"prediction": float, "anomaly": int, "reconstruction_error": float, **codes}

    def predict(self, x: PointMatrix) -> Floats:
        parts = []
        for block in transposed_blocks(x):
            inputs = (block / self.input_scale).clip(-MAX_INPUT, MAX_INPUT)
            codes = forward_passes(self.network.body, inputs.clip(*self.limits[..., None]))[-1].outputs
            errors = np.square(forward_passes(self.network.head, codes)[-1].outputs - inputs).sum(axis=0)
            scores = errors / (errors + self.fence)
            parts.append(np.vstack([scores, scores > self.threshold, errors * self.input_scale**2, codes]))
        return np.hstack(parts).T

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        return {"anomaly_rate": outputs[:, 1], "reconstruction_error": outputs[:, 2]}

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [self.history.report_table("Reconstruction error")]


class Autoencoder(MiniBatchLearner, UnsupervisedLearner, frozen=True):
    """Compresses rows to a few codes, and flags high reconstruction errors (Hinton and Salakhutdinov, 2006)."""

    tasks = {Task.ANOMALY}
    metrics = ("anomaly_rate", "variance_kept", "reconstruction_error")
    encoder = PointEncoder
    default_learning_rate = 0.005
    default_total_rows = 300_000

    codes: Annotated[int, Meta(ge=1, le=4096, description="How many; auto is the root of the inputs")] | None = None
    layers: Annotated[int, Meta(ge=0, le=8, description="Hidden layers on each side; with 0 it is linear")] = 1
    units: Units = 64
    scale: Annotated[bool, Meta(description="Standardise the numbers; false suits pixels")] = True
    contamination: (
        Annotated[float, Meta(gt=0, le=0.5, description="Fraction of rows to flag; auto flags errors that stand out")]
        | None
    ) = None
    early_stopping: EarlyStoppingSetting = True

    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        return PointEncoder.fit(dataset, self.scale)

    def fit(self, data: Encoded[PointMatrix], run: Run) -> AutoencoderModel:
        rows, width = data.x.shape
        sample = data.x[systematic_sample(len(data.x), BLOCK_ROWS)]
        if not width:
            raise DataError("no column has a value to reconstruct")
        input_scale = 1.0 if self.scale else float(np.sqrt(np.square(sample).mean())) or 1.0
        x = np.concatenate([(data.x[part] / input_scale).astype(np.float32) for part in blocks(rows, BLOCK_ROWS)])
        scored = x[systematic_sample(rows, THRESHOLD_ROWS)].copy()
        limits = self._limits(sample / input_scale)
        x.clip(*limits.astype(np.float32), out=x)
        network, history = self._train(x, input_scale, data.dataset, run)
        # The fence comes from the errors of a first model, on rows that are scaled already.
        model = AutoencoderModel(
            network=network, input_scale=1.0, limits=limits, fence=1.0, threshold=0.5, history=history
        )
        return replace(model, input_scale=input_scale, fence=self._fence(model.predict(scored)[:, 2], width))

    def _limits(self, sample: Floats) -> Floats:
        """Return the range to which each input is clipped.

        A network that saw an outlier would spend a code on it, and then reconstruct it well, as PCA does.
        """
        low, high = np.quantile(sample, [0.05, 0.95], axis=0)
        margins = np.where((high > low) & (self.layers > 0), MARGIN * (high - low), MAX_INPUT)
        return np.array([low - margins, high + margins])

    def _train(self, x: Array, input_scale: float, dataset: Dataset, run: Run) -> tuple[NeuralNetwork, LossHistory]:
        width = x.shape[1]
        random = run.child("weights").random()
        plan = self.plan(len(x))
        sizes = [width, *[self.units] * self.layers, self.codes or min(int(width**0.5), MAX_DEFAULT_CODES)]
        network = NeuralNetwork(width, _dense_layers(sizes, random), _dense_layers(sizes[::-1], random))
        trainer = NetworkTrainer(
            x=x,
            y=None,
            weights=None,
            loss=ReconstructionLoss(),
            in_user_units=lambda loss: 2 * width * loss * input_scale**2,
        )
        if not (folds := early_stopping_folds(dataset, 1, run) if self.early_stopping else []):
            return trainer.train_network(network, plan, run)
        held_out = x[folds[0].held_out]

        def validate(network: NeuralNetwork) -> ValidationScore:
            loss = float(trainer.loss.values(held_out.T, network.outputs(held_out, np.float32)).mean())
            return ValidationScore(loss=loss, score=loss)

        return trainer.train_then_use_all_rows(network, plan, run, rows=folds[0].train, validate=validate)

    def _fence(self, errors: Floats, width: int) -> float:
        """Return the reconstruction error above which a row is an anomaly."""
        if self.contamination:
            return max(float(np.quantile(errors, 1 - self.contamination)), 1e-300)
        lower, upper = np.cbrt(np.quantile(errors, [0.25, 0.75]))
        return max(float(upper + FENCE * (upper - lower)) ** 3, MIN_FENCE * width)


def _dense_layers(sizes: list[int], random: Random) -> list[AnyLayer]:
    """Return dense layers of these sizes, with an activation after all but the last."""
    layers: list[AnyLayer] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [Dense(initial_weights(outputs, inputs, 1, random)), Activation("silu")]
    return layers[:-1]
