"""The base of the networks that are pre-trained without labels, as a stack of restricted Boltzmann machines."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.neural.batches import MiniBatch, ShuffledBatches
from mltool.algorithms.neural.boltzmann import RestrictedBoltzmannMachine, mean_field
from mltool.algorithms.neural.history import LossHistory
from mltool.algorithms.neural.layers.dense import Centre, Dense
from mltool.algorithms.neural.layers.layer import Random, affine
from mltool.algorithms.neural.network import AnyLayer, NeuralNetwork, transposed_blocks
from mltool.algorithms.neural.settings import Units
from mltool.algorithms.neural.supervised import NetworkEnsemble, SupervisedNetworkLearner
from mltool.algorithms.neural.training import TrainingObjective, TrainingPlan, train
from mltool.core.arrays import Array, Floats, Singles, systematic_sample
from mltool.core.errors import require_match
from mltool.core.option_names import option
from mltool.encoders.neural import NeuralInputs, UnitIntervalEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.runtime.run import Run

SAMPLE_ROWS = 2000
MIN_FEATURE_RANGE = 0.05  # A machine whose probabilities all range less than this has learned only the means.
GAIN = 30.0  # Over the root of a layer's inputs, since with fewer of them each has to count for more.


class RbmShape(NamedTuple):
    """One machine of a stack: its hidden units, and the input factors of `RestrictedBoltzmannMachine`."""

    units: int
    up: int = 1
    down: int = 1


class BoltzmannModel(UnsupervisedFit, frozen=True, tag_field="model", tag="machine"):
    """A trained stack of Boltzmann machines as a projection. Its features are the top units' probabilities."""

    couplings: list[Singles]
    is_joint: bool  # Whether the layers settle together, by mean field. Otherwise each feeds the next.
    means: Floats  # Of the inputs.
    history: LossHistory

    def __post_init__(self) -> None:
        require_match(self.couplings and all(coupling.ndim == 2 for coupling in self.couplings), "layers")
        require_match(self.means.shape == (self.couplings[0].shape[1] - 1,), "means and layers")

    def outputs(self) -> dict[str, type]:
        return {f"feature{index}": float for index in range(1, len(self.couplings[-1]))}

    def predict(self, x: NeuralInputs) -> Floats:
        def top(visible: Array) -> Array:
            return (
                mean_field(self.couplings, visible)[1]
                if self.is_joint
                else _upward_pass(map(RestrictedBoltzmannMachine, self.couplings), visible)
            )

        return np.hstack([top(block) for block in transposed_blocks(x)]).T

    def row_metrics(self, x: Array, outputs: Floats) -> dict[str, Floats]:
        layer = outputs.T
        for index in reversed(range(len(self.couplings))):
            layer = RestrictedBoltzmannMachine(self.couplings[index], down=2 if index and self.is_joint else 1).visible(
                layer
            )
        return {
            "reconstruction_error": np.square(layer.T - x).sum(axis=1),
            "spread": np.square(self.means - x).sum(axis=1),
        }

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [self.history.report_table("The first layer's reconstruction error")]


def _upward_pass(stack: Iterable[RestrictedBoltzmannMachine], visible: Array) -> Array:
    """Return the top layer's probabilities after one upward pass through the stack."""
    return reduce(lambda layer, machine: machine.hidden(layer), stack, visible)


class PretrainedLearner(SupervisedNetworkLearner, UnsupervisedLearner, frozen=True):
    """Pre-trains a Boltzmann machine. With a target it is fine-tuned as a classifier; with none it is the model."""

    tasks = {Task.CLASSIFICATION, Task.PROJECTION}
    metrics = ("variance_kept", "reconstruction_error")
    encoder = UnitIntervalEncoder
    uses_unlabelled = True
    default_batch_size = 128
    default_epoch_range = (3, 100)
    default_total_rows = 200_000

    units: Units = 128
    features: Annotated[int, Meta(ge=1, le=4096, description="Units in the top layer"), Tune(16, 256)] = 64
    pretraining: (
        Annotated[int, Meta(ge=1, le=10**6, description="Epochs without labels for each stage; auto is epochs / 4")]
        | None
    ) = None

    def machine(self, x: NeuralInputs, plan: TrainingPlan, run: Run) -> BoltzmannModel:
        """Pre-train the machine on these inputs, without labels."""
        raise NotImplementedError

    def unrolled(self, couplings: list[Singles]) -> list[AnyLayer]:
        """Return the machine as the hidden layers of a classifier."""
        raise NotImplementedError

    def fit(self, data: Encoded[NeuralInputs], run: Run) -> NetworkEnsemble | BoltzmannModel:
        plan = self.plan(len(data.x))
        plan = replace(plan, epochs=self.pretraining or -(-plan.epochs // 4))
        if not data.classes:
            machine = self.machine(data.x, plan, run)
            if (
                np.ptp(machine.predict(data.x.take(systematic_sample(len(data.x), SAMPLE_ROWS))), axis=0).max()
                < MIN_FEATURE_RANGE
            ):
                longer = option("settings", {"pretraining": 10 * plan.epochs})
                run.listener.caution(f"the features hardly differ between rows. Try {longer}.")
            return machine
        machine = self.machine(data.x, plan, run.child("pretraining", 0.5).within(0.5))
        rows = np.flatnonzero(~np.isnan(data.y))
        labelled = Encoded(data.x.take(rows), data.dataset.take(rows), data.held_out)
        hidden = _centred(self.unrolled(machine.couplings), data.x[systematic_sample(len(data.x), SAMPLE_ROWS)].T)
        return self.fit_from(lambda _: hidden, labelled, run.child("fine-tuning", 0.5))


def _centred(layers: list[AnyLayer], sample: Array) -> NeuralNetwork:
    """Return the same function with each dense layer's inputs centred and scaled, which speeds up gradient descent."""
    head: list[AnyLayer] = []
    for layer in layers:
        if isinstance(layer, Dense):
            centre = _centre_of(sample)
            slopes = layer.weights[:, :-1]
            biases = affine(layer.weights, centre.means[:, None])
            head += [centre, Dense(np.hstack([slopes / centre.factor, biases]))]
        else:
            head.append(layer)
        sample = layer.forward(sample, None).outputs
    return NeuralNetwork(0, [], [*head, _centre_of(sample)])


def _centre_of(sample: Array) -> Centre:
    return Centre(sample.mean(axis=1), GAIN / max(len(sample), 1) ** 0.5)


def pretrain_stack(x: NeuralInputs, layers: Sequence[RbmShape], plan: TrainingPlan, run: Run) -> BoltzmannModel:
    """Pre-train greedily, layer by layer: each machine learns from the hidden layer of the one below."""
    sample = x[systematic_sample(len(x), SAMPLE_ROWS)].T
    stack = list[RestrictedBoltzmannMachine]()
    histories = []
    for index, (units, up, down) in enumerate(layers):
        layer_run = run.child(index, 1 / len(layers)).within(1 / (len(layers) - index))
        means = _upward_pass(stack, sample).mean(axis=1).clip(0.001, 0.999)
        coupling = 0.01 * layer_run.child("weights").random().standard_normal((units + 1, len(means) + 1), np.float32)
        coupling[-1, :-1] = np.log(means / (1 - means)) / down  # So that the hidden units need not learn the means.
        stack.append(RestrictedBoltzmannMachine(coupling, up, down))

        def gradient(batch: MiniBatch, random: Random) -> tuple[float, Array]:
            return stack[-1].gradient(_upward_pass(stack[:-1], batch.x), random)

        trained = train(
            TrainingObjective(coupling.ravel(), gradient, cost=2 * coupling.size), ShuffledBatches(x), plan, layer_run
        )
        coupling[:] = trained.weights.reshape(coupling.shape)
        histories.append(LossHistory.of(trained))
    return BoltzmannModel(
        couplings=[rbm.coupling for rbm in stack],
        is_joint=False,
        means=sample.mean(axis=1, dtype=np.float64),
        history=histories[0],
    )
