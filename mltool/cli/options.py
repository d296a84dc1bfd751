"""The options that commands share, each declared once."""

import functools
import gc
import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mltool.cli.spelling import as_flag
from mltool.core.errors import UsageError, quoted
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run


def option(*names: str, help: str, section: str | None = None, metavar: str | None = None, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel=section, metavar=metavar, show_default=False, **more)


def algorithm_names(command: str | None = None) -> Callable[[], list[str]]:
    """For shell completion: the algorithms that one command runs, or all of them."""

    def complete() -> list[str]:
        from mltool.algorithms.registry import REGISTRY

        return [name for name, entry in REGISTRY.items() if not command or entry.command == command]

    return complete


def algorithm_option(command: str, help: str, section: str | None = None, metavar: str = "NAME") -> Any:
    names = algorithm_names(command)
    return option("-a", "--algorithm", help=help, section=section, metavar=metavar, autocompletion=names)


def _not_nan(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise UsageError("--threshold must be a number from 0 to 1")
    return value


INDEPENDENT_ROWS = "Hold out single rows; look for no copies, entities or time."
AllowLeak = Annotated[
    list[str] | None, option("--allow-leak", metavar="COL", help="This column is no target leakage. Repeatable.")
]
Data = Annotated[
    str, Argument(metavar="DATA", help="A CSV, TSV or Parquet file, a folder or quoted glob, or - for standard input.")
]
TableOutput = Annotated[
    str,
    option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet file; otherwise CSV on standard output."),
]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file.")]
Html = Annotated[
    str | None, option("--html", metavar="FILE", help="Also write the report, with plots, as one self-contained page.")
]
Require = Annotated[
    list[str] | None,
    option("--require", metavar="EXPR", help="Exit 4 unless this holds, as in 'auc>=0.8'. Repeatable."),
]
Threshold = Annotated[
    float | None,
    option(
        "--threshold",
        metavar="P",
        min=0,
        max=1,
        callback=_not_nan,
        help="Predict the positive class, or flag an anomaly, from this value up.",
    ),
]


def names(values: Iterable[str] | None) -> list[str]:
    """From an option that takes a,b and may be repeated."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def pairs(values: Iterable[str] | None, flag: str, form: str) -> dict[str, str]:
    """From an option that takes NAME=VALUE. In `<=50K.=<=50K`, an = after < or > belongs to the label."""
    found = {}
    for value in values or ():
        cut = next(
            (index for index in range(1, len(value)) if value[index] == "=" and value[index - 1] not in "<>"), None
        )
        if cut is None:
            raise UsageError(f"{flag} takes {form}, not {quoted(value)}")
        found[value[:cut].strip()] = value[cut + 1 :].strip()
    return found


_reading = functools.partial(option, section="Reading")


def reading_options(
    no_header: Annotated[bool, _reading("--no-header", help="The first row is data; columns are c1, c2, ...")] = False,
    header: Annotated[bool, _reading("--header", help="The first row has the names, whatever it looks like.")] = False,
    columns: Annotated[
        list[str] | None, _reading("--columns", metavar="A,B", help="Names for a file with no header.")
    ] = None,
    delimiter: Annotated[str | None, _reading("--delimiter", metavar="CHAR", help="A character, tab or space.")] = None,
    encoding: Annotated[str, _reading("--encoding", metavar="NAME", help="Such as cp1252, if not UTF-8.")] = "utf-8",
    skip_rows: Annotated[int, _reading("--skip-rows", metavar="N", min=0, help="Lines to skip at the top.")] = 0,
    no_quotes: Annotated[bool, _reading("--no-quotes", help="Quote marks are plain text.")] = False,
    decimal: Annotated[
        str | None, _reading("--decimal", metavar="MARK", help=". or , where 1,234 could be either.")
    ] = None,
    na: Annotated[
        list[str] | None, _reading("--na", metavar="TEXT", help="Another spelling of a gap. Repeatable.")
    ] = None,
    types: Annotated[
        list[str] | None,
        _reading("--type", metavar="COL=KIND", help="number, category, text, date or date:FORMAT. Repeatable."),
    ] = None,
    where: Annotated[str | None, _reading("--where", metavar="EXPR", help="Use only the rows that meet this.")] = None,
    relabel: Annotated[
        list[str] | None, _reading("--relabel", metavar="OLD=NEW", help="Rename a target label. Repeatable.")
    ] = None,
) -> ReadOptions:
    if header and no_header:
        raise UsageError("use --header or --no-header, not both")
    return ReadOptions(
        header=True if header else False if no_header else None,
        columns=names(columns),
        delimiter=delimiter,
        encoding=encoding,
        skip_rows=skip_rows,
        quotes=not no_quotes,
        decimal=decimal,
        na=na or [],
        types=pairs(types, "--type", "COL=KIND"),
        where=where,
        relabel=pairs(relabel, "--relabel", "OLD=NEW"),
    )


_general = functools.partial(option, section="General")


def terminal_options(
    json: Annotated[bool, _general("--json", help="Print the report as one JSON object.")] = False,
    quiet: Annotated[bool, _general("--quiet", "-q", help="Print only warnings and errors.")] = False,
    strict: Annotated[bool, _general("--strict", help="Exit 3, with no output, at a warning about the data.")] = False,
) -> Terminal:
    return Terminal(as_flag, json, quiet, strict)


def run_options(
    terminal: Terminal,
    seed: Annotated[
        int, _general("--seed", metavar="N", min=0, max=2**62, help="For every random choice; 0 unless given.")
    ] = 0,
    threads: Annotated[
        int | None, _general("--threads", metavar="N", min=1, max=1024, help="All usable CPUs unless given.")
    ] = None,
    memory: Annotated[
        str | None, _general("--memory", metavar="SIZE", help="A cap such as 2GB; 75% of what there is unless given.")
    ] = None,
) -> "Run":
    from mltool.jobs.running import start_run

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    return start_run(seed, threads, terminal, memory)


GROUPS: dict[str, Callable[..., Any]] = {"reading": reading_options, "terminal": terminal_options, "run": run_options}


def cluster_options(
    scheduler: Annotated[
        str | None, _general("--scheduler", metavar="ADDRESS|local", help="Do the work on this Dask cluster.")
    ] = None,
    scratch: Annotated[
        str | None, _general("--scratch", metavar="DIR", help="A folder that workers share; . unless given.")
    ] = None,
) -> tuple[str | None, str | None]:
    if scratch is not None and scheduler is None:
        raise UsageError("--scratch needs --scheduler. On one machine, TMPDIR chooses the temporary folder.")
    return scheduler, scratch


@contextmanager
def _running(values: dict[str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        if run := values.get("run"):
            from mltool.jobs.running import on_cluster, within_memory

            stack.enter_context(within_memory(run))
            address, scratch = values.get("cluster", (None, None))
            if address is not None:
                values["run"] = stack.enter_context(
                    on_cluster(run, address, scratch, values["threads"], values["memory"])
                )
        yield


def command(function: Callable[..., None], **more: Callable[..., Any]) -> Callable[..., None]:
    """Replace each parameter that names a group, such as `reading`, by the options that make it."""
    declared = inspect.signature(function).parameters
    makers = {name: make for name, make in GROUPS.items() if name in declared} | more
    groups = {name: (make, inspect.signature(make).parameters) for name, make in makers.items()}

    @functools.wraps(function)
    def with_groups(**values: Any) -> None:
        for name, (make, parameters) in groups.items():
            values[name] = make(**{parameter: values[parameter] for parameter in parameters})
        if "reading" in values:
            values["terminal"].to_rename = values["reading"].relabel
        with _running(values):
            function(**{name: values[name] for name in declared})

    every = [*declared.values(), *(parameter for _, parameters in groups.values() for parameter in parameters.values())]
    own = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in every if parameter.name not in GROUPS]
    with_groups.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return with_groups


def cluster_command(function: Callable[..., None]) -> Callable[..., None]:
    """A command whose `run` may have a cluster."""
    return command(function, cluster=cluster_options)
