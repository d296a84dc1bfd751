"""The base of the networks that read a row's numeric columns as an image or a sequence."""

import math
import re
from typing import Annotated, ClassVar

from msgspec import Meta

from mltool.algorithms.neural.layers.dense import Activation, Dense, Dropout
from mltool.algorithms.neural.layers.layer import Random, initial_weights
from mltool.algorithms.neural.network import AnyLayer
from mltool.algorithms.neural.supervised import NetworkEnsemble, NetworkLearner
from mltool.core.errors import UsageError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.encoders.neural import NeuralEncoder, NeuralInputs, non_date_numbers
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run


class ShapedLearner(NetworkLearner, frozen=True):
    """A network with a `shape` setting. Other columns join it after the image or the sequence has been read."""

    keeps_constant_columns = True
    default_batch_size = 64
    default_total_rows = 200_000
    forms: ClassVar[tuple[str, ...]]  # For each count of sizes in a shape. The last form ends with the channels.

    shape: Annotated[str, Meta(description="How the numeric columns lie, such as 28x28; auto is one sequence")] = "auto"

    def __post_init__(self) -> None:
        if self.shape != "auto" and not (self._parsed_shape() and len(self._parsed_shape()) <= len(self.forms)):
            raise UsageError(f"shape must be {' or '.join(self.forms)}, such as 28x28, not {quoted(self.shape)}")

    def _parsed_shape(self) -> list[int]:
        """Return the sizes in the `shape` setting, or none if it is `auto` or cannot be read."""
        sizes = [size.strip() for size in re.split("[xX\u00d7*,]", self.shape.strip("()[]"))]
        return list(map(int, sizes)) if all(re.fullmatch("[1-9][0-9]{0,8}", size) for size in sizes) else []

    def sizes(self, dataset: Dataset) -> list[int]:
        """Return the shape in its longest form, after checking it against the number of numeric columns."""
        cells = [column.name for column in non_date_numbers(dataset)]
        sizes = self._parsed_shape() or [len(cells)]
        if math.prod(sizes) != len(cells):
            span = f", from {quoted(cells[0])} to {quoted(cells[-1])}" if cells else ""
            others = [column.name for column in dataset.columns if column.name not in set(cells)]
            raise UsageError(
                f"shape={self.shape} takes {counted(math.prod(sizes), 'numeric column')}, but the table has "
                f"{len(cells):,}{span}. Change the shape, or use {option('ignore')}"
                + (f" or {option('types')}: {listed(others, 3)} did not read as numbers." if others else ".")
            )
        sizes += [1] * (len(sizes) < len(self.forms))
        return [1] * (len(self.forms) - len(sizes)) + sizes

    def fit_encoder(self, dataset: Dataset) -> NeuralEncoder:
        """Scale the columns of a channel together, but only if a shape says that they are of one kind."""
        return NeuralEncoder.fit(dataset, self.sizes(dataset)[-1] if self._parsed_shape() else 0)

    def fit(self, data: Encoded[NeuralInputs], run: Run) -> NetworkEnsemble:
        if not non_date_numbers(data.dataset):
            run.listener.caution("there is no numeric column to read as a sequence, so only the last layers learn")
        elif not self._parsed_shape():
            setting = option("settings", {"shape": "..."})
            run.listener.note(f"The numeric columns were read as one sequence. {setting} changes that.")
        return super().fit(data, run)


def dense_block(units: int, inputs: int, dropout: float, random: Random) -> list[AnyLayer]:
    """Return a dense layer with He initialisation, a ReLU and dropout."""
    return [Dense(initial_weights(units, inputs, 2**0.5, random)), Activation("relu"), Dropout(dropout)]
