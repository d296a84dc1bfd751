"""What `split` keeps of each batch in order to find dependent rows: duplicates, repeated entities and time order."""

import numpy as np

from mltool.columns.probing import probe_column
from mltool.core.arrays import Floats, are_whole
from mltool.interfaces.dataset import Column, Dates, Numbers, Words
from mltool.modelfile.fingerprint import row_hashes
from mltool.preparation.independence import MIN_PROBE_ROWS, Independence, ProbeSample, infer_independence
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import Cells
from mltool.tables.loading import compacted, load
from mltool.tables.row_hashing import cell_hashes
from mltool.tables.sampling import RowSample
from mltool.tables.table import Table
from mltool.validation.independence.values import value_codes

ROWS_TO_FIND_IDENTIFIERS = 5000
IDENTIFIER_DISTINCT_FRACTION = 0.95
MAX_EXPORT_DATES = 5


class HashedRows:
    """A hash of every row, without its identifiers and its target, and a sample of the rows."""

    def __init__(self, table: Table, target: str | None) -> None:
        self._table = table
        self._target = target
        self._hashed_names: list[str] | None = None
        self._hashes = spill.GrowingArray()
        self._sample = RowSample(len(table.names), table.names)

    def add(self, batch: Batch) -> None:
        """Hash and sample a batch. The first rows decide which columns are identifiers."""
        cells = {name: self._table.cells(batch, name) for name in self._table.names}
        if self._hashed_names is None and len(batch):
            first = np.arange(min(len(batch), ROWS_TO_FIND_IDENTIFIERS))
            self._hashed_names = [
                name for name in cells if name != self._target and self._is_content(cells[name].take(first))
            ]
        self._hashes.add(cell_hashes([cells[name] for name in self._hashed_names or []], len(batch)))
        self._sample.add(list(cells.values()))

    def independence(self, y: Floats | None, classes: int, run: Run) -> Independence:
        """Infer which rows must stay in one part to avoid leakage. With no `y`, only duplicates can be found."""
        feature_hashes = self._hashes.whole()
        hashes = feature_hashes if y is None else spill.keep(feature_hashes ^ row_hashes([], y))
        hashed = set(self._hashed_names or [])
        rows = self._sample.rows(len(hashes))
        columns = [
            column
            for cells in self._sample.cells(rows)
            if cells.name != self._target and (column := self._probed(cells))
        ]
        sample = ProbeSample(
            rows=rows,
            features=[column for column in columns if column.name in hashed],
            others=[column for column in columns if column.name not in hashed],
            y=None if y is None else y[rows],
            classes=classes,
        )
        return infer_independence(
            sample,
            y,
            hashes,
            lambda: feature_hashes,
            lambda name: self._probed(load(self._table, [name], run, obstacle=None)[name]),
        )

    def _probed(self, cells: Cells) -> Column | None:
        return probe_column(compacted(cells), self._table.types.get(cells.name))

    def _is_content(self, cells: Cells) -> bool:
        """Return False for a column in which duplicates may differ: an identifier, or the date of an export."""
        column = self._probed(cells)
        if isinstance(column, Dates):
            return bool(value_codes(column).max() >= MAX_EXPORT_DATES)
        if isinstance(column, Words) or (isinstance(column, Numbers) and not are_whole(column.values)):
            return True
        return column is not None and value_codes(column).max() + 1 < max(
            IDENTIFIER_DISTINCT_FRACTION * len(cells), MIN_PROBE_ROWS
        )
