from mltool.algorithms.neural.layers.layer import Random, drawn_weights
from mltool.algorithms.neural.layers.recurrent import Recurrent
from mltool.algorithms.neural.network import AnyLayer, Network
from mltool.algorithms.neural.settings import Units
from mltool.algorithms.neural.shaped import ShapedLearner, dense_block
from mltool.encoders.neural import NeuralInputs
from mltool.interfaces.learner import Encoded


class SimpleRecurrent(ShapedLearner, frozen=True):
    """A simple recurrent network, which reads the numeric columns as the steps of a sequence (Elman, 1990)."""

    example = "mltool train signals.csv -t y -s shape=50x3 -o model.json"
    forms = ("STEPS", "STEPSxFEATURES")
    usual_rate = 0.005
    usual_rows = 100_000
    longest_gradient = 1.0  # Gradients through many steps can explode.

    units: Units = 48

    def reader(self, steps: int, features: int, random: Random) -> AnyLayer:
        return Recurrent(drawn_weights(self.units, self.units + features, 1, random))

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> Network:
        steps, features = self.sizes(data.dataset)
        body = [self.reader(steps, features, random)] if steps else []
        others = data.x.shape[1] - steps * features
        head = dense_block(self.units, self.units * len(body) + others, 0, random) if others or not body else []
        return Network(steps * features, body, head)
