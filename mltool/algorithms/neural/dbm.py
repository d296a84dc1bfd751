"""A deep Boltzmann machine: layer-wise pre-training, and then joint training of both hidden layers."""

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.neural.batches import ShuffledBatches
from mltool.algorithms.neural.boltzmann import MeanFieldLayer, PersistentChains
from mltool.algorithms.neural.layers.dense import Activation, Dense
from mltool.algorithms.neural.network import AnyLayer
from mltool.algorithms.neural.pretrained import BoltzmannModel, PretrainedLearner, RbmShape, pretrain_stack
from mltool.algorithms.neural.training import TrainingObjective, TrainingPlan, train
from mltool.core.arrays import Array, Singles
from mltool.encoders.neural import NeuralInputs
from mltool.runtime.run import Run

JOINT_RATE_FACTOR = 0.1  # Of the learning rate. The Gibbs chains keep up only with weights that move slowly.


class DeepBoltzmannMachine(PretrainedLearner, frozen=True):
    """Two hidden layers learned together by mean field, fine-tuned to any target (Salakhutdinov and Hinton, 2009)."""

    def machine(self, x: NeuralInputs, plan: TrainingPlan, run: Run) -> BoltzmannModel:
        shapes = [RbmShape(self.units, up=2), RbmShape(self.features, down=2)]
        pretrained = pretrain_stack(x, shapes, plan, run.child("layers", 0.5).within(0.5))
        return train_jointly(pretrained, x, replace(plan, rate_factor=JOINT_RATE_FACTOR), run.child("joint", 0.5))

    def unrolled(self, couplings: list[Singles]) -> list[AnyLayer]:
        """Feed the middle layer with both the inputs and the mean-field probabilities of the top layer."""
        lower, upper = couplings
        middle = np.hstack([lower[:-1, :-1], upper.T[:-1]])
        middle[:, -1] += lower[:-1, -1]
        sigmoid = Activation("sigmoid")
        return [MeanFieldLayer((lower, upper)), Dense(middle), sigmoid, Dense(upper[:-1]), sigmoid]


def train_jointly(pretrained: BoltzmannModel, x: NeuralInputs, plan: TrainingPlan, run: Run) -> BoltzmannModel:
    """Return the machine after training both its layers together, by persistent contrastive divergence."""

    def couplings_in(flat: Array) -> list[Singles]:
        parts = np.split(flat, [pretrained.couplings[0].size])
        return [part.reshape(coupling.shape) for part, coupling in zip(parts, pretrained.couplings, strict=True)]

    weights = np.concatenate(pretrained.couplings, axis=None)
    chains = PersistentChains(couplings_in(weights))
    trained = train(
        TrainingObjective(weights, lambda batch, random: chains.gradient(batch.x, random)),
        ShuffledBatches(x),
        plan,
        run,
    )
    return replace(pretrained, couplings=couplings_in(trained.weights), is_joint=True)
