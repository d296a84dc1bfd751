"""A job as a Python function: its keywords come from its options struct, and its warnings are Python's."""

import inspect
import os
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mltool.api.frames import as_source
from mltool.core.errors import MltoolError
from mltool.core.option_names import as_keyword, spelled
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.running import running
from mltool.options import declaration
from mltool.options.catalogue import JOBS, function_of, options_of
from mltool.options.config import read_config
from mltool.options.declaration import Declared, declared_options
from mltool.options.parsing import parse_options
from mltool.render.html.page import check_libraries, write_html
from mltool.render.reports import report_of
from mltool.render.terminal import plain_report
from mltool.runtime.listener import Listener
from mltool.tables.output import output_transaction

Returned = TypeVar("Returned")
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ROLE_TYPES: dict[type, str] = {
    declaration.Data: "Data",
    declaration.ModelSource: "Model | Policy | Path",
    declaration.InputPath: "Path",
    declaration.OutputPath: "Path",
}
# Options that are text to a shell, but often numbers in Python.
_NUMERIC_TYPES = {
    **dict.fromkeys(["threshold", "components", "min_support", "min_confidence"], "float | str"),
    **dict.fromkeys(["ratios", "period"], "float | str | Sequence[float]"),
    **dict.fromkeys(["minimize", "maximize"], "Names | Callable[..., Any]"),
    "positive": "object",
    "cost": "Mapping[str, float]",
    "var": "Names | Mapping[str, Any]",
}


class MltoolWarning(UserWarning):
    """What the command line would print as a warning."""


class Called(NamedTuple):
    outcome: JobOutcome[Any]
    report: dict[str, Any]  # What the command prints as JSON.
    table: Any  # The job's output as an Arrow table, if it has one.


def call(job: str, keywords: Mapping[str, Any], **internal: Any) -> Called:
    """Run a job. `internal` sets fields of its options that are no options."""
    listener = Listener()
    try:
        options = replace(_options(job, dict(keywords)), **internal)
        listener.strict = hasattr(options, "running") and options.running.strict
        html = getattr(options, "html", None)
        check_libraries(html)
        # BLAS on more threads would give other bits.
        with output_transaction(), threadpool_limits(1, "blas"), running(options, listener) as run:
            outcome = function_of(job)(options, run)
            report = report_of(job, outcome, options)
            write_html(html, report.draw, outcome.result, run, as_keyword)
            table = outcome.table() if outcome.table and not outcome.failure else None
        called = Called(outcome, plain_report(report.content(), listener, as_keyword), table)
        _warn(listener.warnings)
        if outcome.failure:
            raise outcome.failure
    except MltoolError as error:
        error.args = (spelled(str(error), as_keyword),)
        raise
    finally:
        listener.cancelled = True  # After an interruption, this stops the worker threads.
    return called


def _options(job: str, keywords: dict[str, Any]) -> Any:
    declared, path = declared_options(options_of(job)), keywords.pop("config", None)
    config = {} if path is None else read_config(os.fspath(path), job, JOBS, declared, ignored=("json", "quiet"))
    for name, value in keywords.items():
        if declared[name].role is declaration.Data:
            keywords[name] = as_source(value)
        elif declared[name].role is declaration.ModelSource:
            keywords[name] = getattr(value, "stored", value)
    return parse_options(options_of(job), keywords, config)


def _warn(messages: list[str]) -> None:
    """Each at the line of the caller's own code."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(spelled(message, as_keyword), MltoolWarning, stacklevel=level)


def takes_options(job: str, *positional: str) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Give a function the job's options as its signature. It is called with those that were passed, in a dictionary.

    `positional` names those that need no keyword. In a method, the first is `self`, which is the job's model.
    """

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        signature = _signature(job, positional).replace(return_annotation=function.__annotations__["return"])

        @wraps(function)
        def with_options(*arguments: Any, **keywords: Any) -> Returned:
            given = signature.bind_partial(*arguments, **keywords).arguments
            in_order = {name: given[name] for name in (*positional, *keywords) if name in given}
            return function({"model" if name == "self" else name: value for name, value in in_order.items()})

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
    parameters.append(parameter("config", parameter.KEYWORD_ONLY, default=None, annotation="Path | None"))
    return inspect.Signature(parameters)


def _annotation(declared: Declared) -> str:
    """What a caller may pass, in the names of the package's stub."""
    kind = declared.type
    if declared.role:
        return _ROLE_TYPES[declared.role]
    if declared.name in _NUMERIC_TYPES and kind is not float:
        return _NUMERIC_TYPES[declared.name]
    if declared.container:
        return "Names" if declared.container is list else f"Mapping[str, {get_args(kind)[1].__name__}]"
    if get_origin(kind) is Literal:
        return f"Literal[{', '.join(map(repr, get_args(kind)))}]"
    return kind.__name__ if isinstance(kind, type) else "Callable[..., Any]"


def _parameter_help(job: str, signature: inspect.Signature) -> str:
    helps = {name: one.option.help for name, one in declared_options(options_of(job)).items()}
    helps["config"] = "Read options from this TOML file; keywords override it."
    lines = (f"{name}: {spelled(helps[name], as_keyword)}" for name in signature.parameters if name in helps)
    return "\n".join(lines).replace(" Repeatable.", "")
