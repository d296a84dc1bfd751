"""The options of `clean`."""

from typing import Annotated, Literal

from mltool.core.option_names import option
from mltool.options.declaration import Option, Options
from mltool.options.joins import JoinOptions
from mltool.options.reading import ReadOptions
from mltool.options.shared import DataArgument, RunOptions, TableOutput


class CleanOptions(Options, frozen=True, kw_only=True):
    """Write a table as mltool understood it, and report each change."""

    data: DataArgument
    output: TableOutput = None
    drop_duplicates: Annotated[bool, Option("Keep the first of rows that are the same once tidy.")] = False
    gaps: Annotated[
        Literal["drop", "fill"] | None,
        Option("Drop rows with missing values, or impute the median or commonest value."),
    ] = None
    outliers: Annotated[
        Literal["drop", "clip"] | None, Option("For numbers 3 interquartile ranges past a quartile.")
    ] = None
    # To fill or clip it would invent answers.
    target: Annotated[
        str | None, Option(f"Gets {option('relabel')}, and is never filled or clipped.", "COL", short="t")
    ] = None
    joins: JoinOptions = JoinOptions()
    reading: ReadOptions = ReadOptions()
    running: RunOptions = RunOptions()
