"""The text of a reason in the output of `predict`: a feature's name, and its value in the row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mltool.columns.schema import Schema
from mltool.core.arrays import Ints
from mltool.encoders.linear import MISSING_CATEGORY
from mltool.interfaces.dataset import Column, Numbers
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.cells.items import quoted_if_needed
from mltool.tables.table import Table

MAX_VALUE_LENGTH = 60


class NamedValues:
    """Spells a chosen feature of each row as `name=value`, with the value as it was typed."""

    def __init__(self, schema: Schema, table: Table) -> None:
        self._features = schema.features
        derived = {one.name for one in schema.derived}
        self._inputs = [None if name in derived else table.column(name) for name in schema.features]
        self.as_typed = list(filter(None, self._inputs))

    def spell(self, batch: Batch, features: list[Column], orders: Ints) -> Iterator[arrow.Values]:
        """Yield a column of texts for each row of `orders`, which has a feature's index for each row of the batch."""
        names = quoted_if_needed(arrow.strings(self._features))
        values = pa.concat_arrays(
            [_as_text(batch, name, column) for name, column in zip(self._inputs, features, strict=True)]
        )
        for order in orders:
            shown = arrow.trimmed(arrow.take(values, order * len(batch) + np.arange(len(batch))))
            shown = arrow.call(
                "coalesce", arrow.shortened(shown, MAX_VALUE_LENGTH), arrow.scalar(MISSING_CATEGORY, shown)
            )
            yield arrow.joined([arrow.take(names, order), shown], "=")


def _as_text(batch: Batch, name: str | None, column: Column) -> arrow.Values:
    """Return a feature's values as text: as they were typed, unless the feature was derived."""
    if name is None and isinstance(column, Numbers):
        return arrow.as_text(arrow.without(arrow.from_numpy(column.values.astype(np.float32)), np.isnan(column.values)))
    return arrow.cast(batch.columns[str(name)], pa.string())
