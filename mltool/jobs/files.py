"""The tables that a job's options name as inputs, and the files that they name as outputs."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mltool.options import declaration
from mltool.options.declaration import MemoryTable, Options, TableSource, declared_options, flattened
from mltool.options.reading import FileShape, ReadOptions
from mltool.runtime.run import Run
from mltool.tables.output import Output, refuse_same_file

if TYPE_CHECKING:  # A search over a formula reads no table, and so need not load Arrow.
    from mltool.columns.schema import Schema
    from mltool.tables.table import Table


def open_table(
    source: TableSource, reading: ReadOptions, run: Run, *, once: bool = False, like: FileShape | None = None
) -> "Table":
    """With `once`, a pipe is streamed and cannot be read again. `like` is the file that trained a model."""
    from mltool.tables.columnar import MemorySource
    from mltool.tables.table import Table

    reading = replace(reading, like=like)
    if isinstance(source, MemoryTable):
        return Table([MemorySource(source.arrow, source.label)], reading)
    return Table.open(source, reading, run, once)


def table_opener(source: TableSource, reading: ReadOptions, run: Run, *, once: bool) -> "Callable[[Schema], Table]":
    """For several models, each of which reads the same rows as it did its training file."""
    from mltool.tables.files import input_files
    from mltool.tables.table import Table

    if isinstance(source, MemoryTable):
        return lambda schema: open_table(source, reading, run, like=schema.file)
    files = cache(lambda: input_files(source, run, once))
    opened = files().copy if run.cluster else files  # A worker would look for them in another folder.
    return lambda schema: Table.of_files(opened(), replace(reading, like=schema.file), run)


def checked_outputs(options: Options, *, replaced_inputs: Collection[str] = ()) -> dict[str, Output]:
    """The outputs by option. Before the work, each is found to be writable, and no input or other output.

    The options in `replaced_inputs` name files that may be read and then written.
    """
    inputs = input_identities(options, besides=replaced_inputs)
    outputs = {
        name: Output(path, inputs) for name, (path, role) in _paths(options).items() if role is declaration.OutputPath
    }
    refuse_same_file(outputs.values())
    return outputs


def input_identities(options: Options, *, besides: Collection[str] = ()) -> list[os.stat_result]:
    """The files that the options name as inputs, which no output may replace. The config file is one."""
    return [
        found
        for name, (path, role) in _paths(options).items()
        if role is not declaration.OutputPath and name not in besides
        for found in _identities(path, is_table=role is declaration.Data)
    ]


def _paths(options: Options) -> dict[str, tuple[str, type]]:
    """Each path among the options, with its role."""
    roles = {name: one.role for name, one in declared_options(type(options)).items() if one.role}
    values = flattened(options)
    return {name: (values[name], role) for name, role in roles.items() if isinstance(values[name], str)}


def _identities(path: str, *, is_table: bool) -> list[os.stat_result]:
    if is_table and path != "-":
        from mltool.tables.files import identities

        return identities(path)
    with suppress(OSError):  # Whoever opens it will say why it cannot be read.
        return [os.fstat(0) if path == "-" else os.stat(path)]
    return []
