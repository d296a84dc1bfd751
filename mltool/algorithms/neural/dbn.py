"""A deep belief network: restricted Boltzmann machines, each trained on the hidden layer of the one below."""

from mltool.algorithms.neural.layers.dense import Activation, Dense
from mltool.algorithms.neural.network import AnyLayer
from mltool.algorithms.neural.pretrained import BoltzmannModel, PretrainedLearner, RbmShape, pretrain_stack
from mltool.algorithms.neural.settings import Layers
from mltool.algorithms.neural.training import TrainingPlan
from mltool.core.arrays import Singles
from mltool.encoders.neural import NeuralInputs
from mltool.runtime.run import Run


class DeepBeliefNetwork(PretrainedLearner, frozen=True):
    """Stacked restricted Boltzmann machines, fine-tuned to any target (Hinton, Osindero and Teh, 2006)."""

    layers: Layers = 2

    def machine(self, x: NeuralInputs, plan: TrainingPlan, run: Run) -> BoltzmannModel:
        shapes = [RbmShape(self.units)] * (self.layers - 1) + [RbmShape(self.features)]
        return pretrain_stack(x, shapes, plan, run)

    def unrolled(self, couplings: list[Singles]) -> list[AnyLayer]:
        layers: list[AnyLayer] = []
        for coupling in couplings:
            layers += [Dense(coupling[:-1]), Activation("sigmoid")]
        return layers
