"""A long short-term memory (LSTM) network, for rows whose numeric columns form a sequence."""

import numpy as np

from mltool.algorithms.neural.layers.layer import Random, initial_weights
from mltool.algorithms.neural.layers.recurrent import LstmLayer
from mltool.algorithms.neural.rnn import SimpleRecurrent


class LongShortTermMemory(SimpleRecurrent, frozen=True):
    """A recurrent network whose gated cells can hold a value over many steps (Hochreiter and Schmidhuber, 1997)."""

    default_learning_rate = 0.02

    def recurrent_layer(self, steps: int, features: int, random: Random) -> LstmLayer:
        weights = initial_weights(4 * self.units, self.units + features, 1, random)
        # Chrono initialisation: time scales of every length up to the sequence's (Tallec and Ollivier, 2018).
        spans = np.log(random.uniform(1, max(steps - 1, 2), self.units))
        weights[self.units : 3 * self.units, -1] = np.concatenate([-spans, spans])
        return LstmLayer(weights)
