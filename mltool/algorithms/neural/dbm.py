import numpy as np
from msgspec.structs import replace

from mltool.algorithms.neural.batches import Shuffled
from mltool.algorithms.neural.layers.dense import Activation, Dense
from mltool.algorithms.neural.machine import Deep, Inference
from mltool.algorithms.neural.network import AnyLayer
from mltool.algorithms.neural.pretrained import Machine, Pretrained, stacked
from mltool.algorithms.neural.training import Objective, Plan, train
from mltool.core.arrays import Array, Singles
from mltool.encoders.neural import NeuralInputs
from mltool.runtime.run import Run

JOINT_PACE = 0.1  # The chains keep up only with weights that move slowly.


class DeepBoltzmannMachine(Pretrained, frozen=True):
    """Two hidden layers learned together by mean field, fine-tuned to any target (Salakhutdinov and Hinton, 2009)."""

    def machine(self, x: NeuralInputs, plan: Plan, run: Run) -> Machine:
        start = stacked(x, [(self.units, 2, 1), (self.features, 1, 2)], plan, run.child("layers", 0.5).within(0.5))
        return jointly_trained(start, x, replace(plan, pace=JOINT_PACE), run.child("joint", 0.5))

    def unrolled(self, couplings: list[Singles]) -> list[AnyLayer]:
        """The middle layer hears from the inputs, and from the machine's beliefs about its top layer."""
        lower, upper = couplings
        middle = np.hstack([lower[:-1, :-1], upper.T[:-1]])
        middle[:, -1] += lower[:-1, -1]
        sigmoid = Activation("sigmoid")
        return [Inference((lower, upper)), Dense(middle), sigmoid, Dense(upper[:-1]), sigmoid]


def jointly_trained(start: Machine, x: NeuralInputs, plan: Plan, run: Run) -> Machine:
    def couplings_in(flat: Array) -> list[Singles]:
        parts = np.split(flat, [start.couplings[0].size])
        return [part.reshape(coupling.shape) for part, coupling in zip(parts, start.couplings, strict=True)]

    weights = np.concatenate(start.couplings, axis=None)
    deep = Deep(couplings_in(weights))
    trained = train(Objective(weights, lambda batch, random: deep.gradient(batch.x, random)), Shuffled(x), plan, run)
    return replace(start, couplings=couplings_in(trained.weights), is_joint=True)
