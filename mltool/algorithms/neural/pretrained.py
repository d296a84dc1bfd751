"""What the networks that start as a stack of restricted Boltzmann machines have in common."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.neural.batches import Batch, Shuffled
from mltool.algorithms.neural.history import History
from mltool.algorithms.neural.layers.dense import Centre, Dense
from mltool.algorithms.neural.layers.layer import Random, affine
from mltool.algorithms.neural.machine import Restricted, mean_field
from mltool.algorithms.neural.network import AnyLayer, Network, transposed_blocks
from mltool.algorithms.neural.settings import Units
from mltool.algorithms.neural.supervised import Networks, Supervised
from mltool.algorithms.neural.training import Objective, Plan, train
from mltool.core.arrays import Array, Floats, Singles, spread_sample
from mltool.core.errors import require_match
from mltool.encoders.neural import NeuralInputs, UnitIntervalEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.runtime.run import Run

SAMPLE_ROWS = 2000
FLAT = 0.05  # A machine whose chances all range less than this has learned only the means.
GAIN = 30.0  # Over the root of a layer's inputs, since with fewer of them each has to count for more.


class Machine(UnsupervisedFit, frozen=True, tag_field="model", tag="machine"):
    """Its features are the chances that the top units are on."""

    couplings: list[Singles]
    is_joint: bool  # Whether the layers settle together, by mean field. Otherwise each feeds the next.
    means: Floats
    history: History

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
                else _raised(map(Restricted, self.couplings), visible)
            )

        return np.hstack([top(block) for block in transposed_blocks(x)]).T

    def row_metrics(self, x: Array, outputs: Floats) -> dict[str, Floats]:
        layer = outputs.T
        for index in reversed(range(len(self.couplings))):
            layer = Restricted(self.couplings[index], down=2 if index and self.is_joint else 1).visible(layer)
        return {
            "reconstruction_error": np.square(layer.T - x).sum(axis=1),
            "spread": np.square(self.means - x).sum(axis=1),
        }

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [self.history.report_table("The first layer's reconstruction error")]


def _raised(stack: Iterable[Restricted], visible: Array) -> Array:
    return reduce(lambda layer, machine: machine.hidden(layer), stack, visible)


class Pretrained(Supervised, UnsupervisedLearner, frozen=True):
    """With a target, the machine starts a classifier. With none, it is the model."""

    tasks = {Task.CLASSIFICATION, Task.PROJECTION}
    example = Supervised.example
    metrics = ("variance_kept", "reconstruction_error")
    encoder = UnitIntervalEncoder
    uses_unlabelled = True
    usual_batch = 128
    usual_epochs = (3, 100)
    usual_rows = 200_000

    units: Units = 128
    features: Annotated[int, Meta(ge=1, le=4096, description="Units in the top layer"), Tune(16, 256)] = 64
    pretraining: (
        Annotated[int, Meta(ge=1, le=10**6, description="Epochs without labels for each stage; auto is epochs / 4")]
        | None
    ) = None

    def machine(self, x: NeuralInputs, plan: Plan, run: Run) -> Machine:
        raise NotImplementedError

    def unrolled(self, couplings: list[Singles]) -> list[AnyLayer]:
        """The machine as the hidden layers of a classifier."""
        raise NotImplementedError

    def fit(self, data: Encoded[NeuralInputs], run: Run) -> Networks | Machine:
        plan = self.plan(len(data.x))
        plan = replace(plan, epochs=self.pretraining or -(-plan.epochs // 4))
        if not data.classes:
            machine = self.machine(data.x, plan, run)
            if np.ptp(machine.predict(data.x.take(spread_sample(len(data.x), SAMPLE_ROWS))), axis=0).max() < FLAT:
                run.listener.caution(f"the features hardly differ between rows. Try -s pretraining={10 * plan.epochs}.")
            return machine
        machine = self.machine(data.x, plan, run.child("pretraining", 0.5).within(0.5))
        rows = np.flatnonzero(~np.isnan(data.y))
        labelled = Encoded(data.x.take(rows), data.dataset.take(rows), data.held_out)
        hidden = _centred(self.unrolled(machine.couplings), data.x[spread_sample(len(data.x), SAMPLE_ROWS)].T)
        return self.fit_from(lambda _: hidden, labelled, run.child("fine-tuning", 0.5))


def _centred(layers: list[AnyLayer], sample: Array) -> Network:
    """The same function, with each dense layer's inputs centred and scaled. Descent on raw chances is very slow."""
    head: list[AnyLayer] = []
    for layer in layers:
        if isinstance(layer, Dense):
            centre = _centre_of(sample)
            slopes, biases = layer.weights[:, :-1], affine(layer.weights, centre.means[:, None])
            head += [centre, Dense(np.hstack([slopes / centre.factor, biases]))]
        else:
            head.append(layer)
        sample = layer.forward(sample, None).outputs
    return Network(0, [], [*head, _centre_of(sample)])


def _centre_of(sample: Array) -> Centre:
    return Centre(sample.mean(axis=1), GAIN / max(len(sample), 1) ** 0.5)


def stacked(x: NeuralInputs, layers: Sequence[tuple[int, int, int]], plan: Plan, run: Run) -> Machine:
    """Each machine learns from the hidden layer of the one below. A layer is its units, and its `up` and `down`."""
    sample, stack, histories = x[spread_sample(len(x), SAMPLE_ROWS)].T, list[Restricted](), []
    for index, (units, up, down) in enumerate(layers):
        stage = run.child(index, 1 / len(layers)).within(1 / (len(layers) - index))
        means = _raised(stack, sample).mean(axis=1).clip(0.001, 0.999)
        coupling = 0.01 * stage.child("weights").random().standard_normal((units + 1, len(means) + 1), np.float32)
        coupling[-1, :-1] = np.log(means / (1 - means)) / down  # So that the hidden units need not learn the means.
        stack.append(Restricted(coupling, up, down))

        def gradient(batch: Batch, random: Random) -> tuple[float, Array]:
            return stack[-1].gradient(_raised(stack[:-1], batch.x), random)

        trained = train(Objective(coupling.ravel(), gradient, 2 * coupling.size), Shuffled(x), plan, stage)
        coupling[:] = trained.weights.reshape(coupling.shape)
        histories.append(History.of(trained))
    return Machine([machine.coupling for machine in stack], False, sample.mean(axis=1, dtype=np.float64), histories[0])
