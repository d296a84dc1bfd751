from mltool.algorithms.neural.layers.dense import Activation, Dense
from mltool.algorithms.neural.network import AnyLayer
from mltool.algorithms.neural.pretrained import Machine, Pretrained, stacked
from mltool.algorithms.neural.settings import Layers
from mltool.algorithms.neural.training import Plan
from mltool.core.arrays import Singles
from mltool.encoders.neural import NeuralInputs
from mltool.runtime.run import Run


class DeepBeliefNetwork(Pretrained, frozen=True):
    """Stacked restricted Boltzmann machines, fine-tuned to any target (Hinton, Osindero and Teh, 2006)."""

    layers: Layers = 2

    def machine(self, x: NeuralInputs, plan: Plan, run: Run) -> Machine:
        return stacked(x, [(self.units, 1, 1)] * (self.layers - 1) + [(self.features, 1, 1)], plan, run)

    def unrolled(self, couplings: list[Singles]) -> list[AnyLayer]:
        layers: list[AnyLayer] = []
        for coupling in couplings:
            layers += [Dense(coupling[:-1]), Activation("sigmoid")]
        return layers
