"""The options of `drift`."""

from typing import Annotated

from mltool.options.declaration import Option, Options
from mltool.options.joins import JoinOptions
from mltool.options.reading import ReadOptions
from mltool.options.shared import DataArgument, ModelArgument, RunOptions


class DriftOptions(Options, frozen=True, kw_only=True):
    """Find the columns that have changed since a model was trained, by more than chance."""

    model: ModelArgument
    data: DataArgument
    require: Annotated[
        list[str], Option("Exit 4 unless this holds of drifted, drifted_share, max_psi or rows.", "EXPR")
    ] = []
    ignore: Annotated[list[str], Option("Columns that are expected to move.", "A,B", has_commas=True)] = []
    joins: JoinOptions = JoinOptions()
    reading: ReadOptions = ReadOptions()
    running: RunOptions = RunOptions()
