"""A job as a Python function: its keywords come from its options struct, and its warnings are Python's."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mltool.api.frames import as_source, filtered_rows, with_sources
from mltool.core.errors import MltoolError, nearest
from mltool.core.option_names import as_keyword, spelled
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.running import running
from mltool.options import declaration
from mltool.options.catalogue import function_of, options_of
from mltool.options.config import read_config
from mltool.options.declaration import Declared, declared_options
from mltool.options.parsing import checked, parse_options
from mltool.options.shared import DATA_HELP, TERMINAL_OPTIONS
from mltool.render.html.page import check_libraries, write_html
from mltool.render.reports import report_of
from mltool.render.terminal import plain_report
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables.output import output_transaction

Returned = TypeVar("Returned")
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHON_DATA_HELP = "A path, a pandas DataFrame, or anything with Arrow's stream interface (Polars, DuckDB)."
_ROLE_TYPES: dict[type, str] = {
    declaration.Data: "Data",
    declaration.ModelSource: "Model | Policy | Path",
    declaration.InputPath: "Path",
    declaration.OutputPath: "Path",
}


class MltoolWarning(UserWarning):
    """What the command line would print as a warning."""


class CallResult(NamedTuple):
    """All that a job gave, from which its public function picks what to return."""

    options: Any
    outcome: JobOutcome[Any]
    report: dict[str, Any]  # What the command prints as JSON.
    table: Any  # The job's output as an Arrow table, if it has one.
    rows: Any  # If the table has only some of a DataFrame's rows, their positions.


@contextmanager
def in_python_terms() -> Iterator[None]:
    """An error in the block names options as Python does."""
    try:
        yield
    except MltoolError as error:
        error.args = (spelled(str(error), as_keyword),)
        raise


def call(job: str, keywords: Mapping[str, Any], **internal: Any) -> CallResult:
    """Run a job. `internal` sets fields of its options struct that users cannot, such as `returns_model`."""
    listener = Listener()
    try:
        with in_python_terms():
            options = replace(checked_options(job, dict(keywords)), **internal)
            listener.strict = hasattr(options, "running") and options.running.strict
            html = getattr(options, "html", None)
            check_libraries(html)
            # BLAS on more threads would give other bits.
            with output_transaction(), threadpool_limits(1, "blas"), running(options, listener) as run:
                outcome = function_of(job)(options, run)
                report = report_of(job, outcome, options)
                write_html(html, report.draw, outcome.result, run, as_keyword)
                table = outcome.table() if outcome.table and not outcome.failure else None
                rows = None if table is None else _kept_rows(options, outcome, run)
            called = CallResult(options, outcome, plain_report(report.content(), listener, as_keyword), table, rows)
            warn(listener.warnings)
            if outcome.failure:
                raise outcome.failure
    finally:
        listener.cancelled = True  # After an interruption, this stops the worker threads.
    return called


def checked_options(job: str, keywords: dict[str, Any]) -> Any:
    """The job's options struct, from the keywords over any config file."""
    declared = declared_options(options_of(job))
    config = {}
    if keywords.get("config") is not None:
        config = read_config(checked(declared["config"], keywords["config"]), job, declared)
        config = {name: value for name, value in config.items() if name not in TERMINAL_OPTIONS}
    for name, value in keywords.items():
        if declared[name].role is declaration.Data:
            keywords[name] = as_source(value)
        elif declared[name].role is declaration.ModelSource:
            keywords[name] = getattr(value, "stored", value)
        elif name == "join":
            keywords[name] = with_sources(value)
    return parse_options(options_of(job), keywords, config)


def _kept_rows(options: Any, outcome: JobOutcome[Any], run: Run) -> Any:
    """The input positions of the output's rows, after the `where` option and the job drop some. None means all."""
    filtered = filtered_rows(options, run)
    if filtered is None or outcome.kept_rows is None:
        return outcome.kept_rows if filtered is None else filtered
    return filtered[outcome.kept_rows]


def warn(messages: list[str]) -> None:
    """Issue each message as a warning that points at the caller's own code, outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(spelled(message, as_keyword), MltoolWarning, stacklevel=level)


def takes_options(job: str, *positional: str) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Turn `def name(keywords)` into a function whose parameters and help are the job's options.

    The decorated function gets one dictionary, of only the arguments that were passed.
    `positional` names those that need no keyword. In a method, the first is `self`, which is the job's model.
    """

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        signature = _signature(job, positional).replace(return_annotation=function.__annotations__["return"])
        public_name = function.__name__.removeprefix("_")

        @wraps(function)
        def with_options(*arguments: Any, **keywords: Any) -> Returned:
            if unknown := next((name for name in keywords if name not in signature.parameters), None):
                hint = nearest(unknown, signature.parameters) or ""
                raise TypeError(f"{public_name}() got an unexpected keyword argument {unknown!r}. {hint}".strip())
            given = signature.bind_partial(*arguments, **keywords).arguments
            in_order = {name: given[name] for name in (*positional, *keywords) if name in given}
            return function({"model" if name == "self" else name: value for name, value in in_order.items()})

        with_options.__name__ = with_options.__qualname__ = public_name
        with_options.__signature__ = signature  # type: ignore[attr-defined]
        with_options.__doc__ = f"{inspect.getdoc(function)}\n\n{_parameter_help(job, signature)}"
        del with_options.__wrapped__
        return with_options

    return decorate


def _signature(job: str, positional: tuple[str, ...]) -> inspect.Signature:
    declared, parameter = dict(declared_options(options_of(job))), inspect.Parameter
    parameters = []
    if "self" in positional:
        del declared["model"]
        parameters.append(parameter("self", parameter.POSITIONAL_OR_KEYWORD))
    for name in dict.fromkeys(name for name in (*positional, *declared) if name != "self"):
        one = declared[name]
        kind = parameter.POSITIONAL_OR_KEYWORD if name in positional else parameter.KEYWORD_ONLY
        default = parameter.empty if one.is_required else None if one.container else one.default
        annotation = _annotation(one) + " | None" * (default is None)
        parameters.append(parameter(name, kind, default=default, annotation=annotation))
    return inspect.Signature(parameters)


def _annotation(declared: Declared) -> str:
    """What a caller may pass, in the names of the package's stub."""
    kind = declared.type
    if declared.role:
        return _ROLE_TYPES[declared.role]
    if declared.option.python_type:
        return declared.option.python_type
    if declared.container:
        return "Names" if declared.container is list else f"Mapping[str, {get_args(kind)[1].__name__}]"
    if get_origin(kind) is Literal:
        return f"Literal[{', '.join(map(repr, get_args(kind)))}]"
    return kind.__name__ if isinstance(kind, type) else "Callable[..., Any]"


def _parameter_help(job: str, signature: inspect.Signature) -> str:
    helps = {name: one.option.help for name, one in declared_options(options_of(job)).items()}
    lines = (f"{name}: {spelled(helps[name], as_keyword)}" for name in signature.parameters if name in helps)
    return "\n".join(lines).replace(" Repeatable.", "").replace(DATA_HELP, _PYTHON_DATA_HELP)
