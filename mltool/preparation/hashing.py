"""A hash of every row, which finds copies and makes a model's fingerprint and checksum."""

from mltool.core.arrays import Floats, Hashes, blocks
from mltool.interfaces.dataset import Dataset
from mltool.modelfile.fingerprint import row_hashes
from mltool.runtime import spill
from mltool.runtime.run import Run

BLOCK_ROWS = 65_536


def table_hashes(dataset: Dataset, truth: Floats, run: Run) -> Hashes:
    """Of each row's features and its target in the user's units."""

    def of_block(rows: slice) -> Hashes:
        return row_hashes([column.take(rows) for column in dataset.columns], truth[rows])

    return spill.concatenate(list(run.map(of_block, blocks(len(dataset), BLOCK_ROWS))))
