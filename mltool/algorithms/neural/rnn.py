"""A simple (Elman) recurrent network, for rows whose numeric columns form a sequence."""

from mltool.algorithms.neural.layers.layer import Random, initial_weights
from mltool.algorithms.neural.layers.recurrent import ElmanLayer
from mltool.algorithms.neural.network import AnyLayer, NeuralNetwork
from mltool.algorithms.neural.settings import Units
from mltool.algorithms.neural.shaped import ShapedLearner, dense_block
from mltool.encoders.neural import NeuralInputs
from mltool.interfaces.learner import Encoded


class SimpleRecurrent(ShapedLearner, frozen=True):
    """A simple recurrent network, which reads the numeric columns as the steps of a sequence (Elman, 1990)."""

    forms = ("STEPS", "STEPSxFEATURES")
    default_learning_rate = 0.003  # At higher rates it often never learns what early steps hold.
    default_total_rows = 100_000
    max_gradient_norm = 1.0  # Gradients through many steps can explode.

    units: Units = 48

    def recurrent_layer(self, steps: int, features: int, random: Random) -> AnyLayer:
        """Return the layer that reads the sequence, with initial weights."""
        return ElmanLayer(initial_weights(self.units, self.units + features, 1, random))

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> NeuralNetwork:
        steps, features = self.sizes(data.dataset)
        body = [self.recurrent_layer(steps, features, random)] if steps else []
        other_inputs = data.x.shape[1] - steps * features
        head = (
            dense_block(self.units, self.units * len(body) + other_inputs, 0, random)
            if other_inputs or not body
            else []
        )
        return NeuralNetwork(steps * features, body, head)
