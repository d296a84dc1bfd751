"""A hash of every row, which finds duplicates and makes a model's fingerprint and checksum."""

from mltool.core.arrays import Floats, Hashes, blocks
from mltool.interfaces.dataset import Dataset
from mltool.modelfile.fingerprint import row_hashes
from mltool.runtime import spill
from mltool.runtime.run import Run

BLOCK_ROWS = 65_536


def table_hashes(dataset: Dataset, truth: Floats, run: Run) -> Hashes:
    """Return a hash of each row's features and of `truth`, its target in the user's units."""

    def hash_block(rows: slice) -> Hashes:
        return row_hashes([column.take(rows) for column in dataset.columns], truth[rows])

    return spill.concatenate(list(run.map(hash_block, blocks(len(dataset), BLOCK_ROWS))))
