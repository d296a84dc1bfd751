"""`algorithms`: what the registry holds."""

from inspect import getdoc

from msgspec import Struct

from mltool.algorithms.registry import all_entries, entry_of, load
from mltool.algorithms.settings import Setting, describe
from mltool.core.errors import MltoolError
from mltool.interfaces.algorithm import Algorithm
from mltool.jobs.outcome import JobOutcome
from mltool.options.algorithms import AlgorithmsOptions
from mltool.runtime.run import Run


class Description(Struct, frozen=True):
    name: str
    family: str
    tasks: list[str]
    summary: str
    settings: list[Setting]
    command: str  # The one that runs it.
    example: str | None = None  # A command line, which only the shell's report has.


class AlgorithmsResult(Struct, frozen=True):
    algorithms: list[Description]


def description_of(name: str) -> Description:
    algorithm, entry = load(name, Algorithm), entry_of(name)
    return Description(
        name=name,
        family=entry.family,
        tasks=sorted(algorithm.tasks),
        summary=" ".join((getdoc(algorithm) or "").split()),
        settings=describe(algorithm),
        command=entry.command,
    )


def algorithms(options: AlgorithmsOptions, run: Run) -> JobOutcome[AlgorithmsResult]:
    """Describe one algorithm, or all that can be loaded."""
    if options.name:
        return JobOutcome(AlgorithmsResult([description_of(options.name)]))
    described = []
    for name in all_entries():
        try:
            described.append(description_of(name))
        except MltoolError as error:  # A broken plug-in must not hide the rest.
            run.listener.caution(str(error))
    return JobOutcome(AlgorithmsResult(described))
