"""`--command`: the objective is what a program prints."""

import json
import os
import re
import shlex
import shutil
from contextlib import AbstractContextManager

from mltool.algorithms.search.evaluation_cache import Evaluation
from mltool.core.errors import DataError, UsageError, quoted
from mltool.core.option_names import option
from mltool.jobs.evolve.black_box import BlackBoxProblem
from mltool.jobs.evolve.goals import Goals
from mltool.jobs.evolve.processes import Ending, Processes
from mltool.jobs.evolve.variables import Variables
from mltool.runtime.run import Run

USUAL_TIMEOUT = 600.0
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|\d?>>?.*|<|.*;|.*\}[|>].*")
_PLACEHOLDER = re.compile(r"\{([^{}\[\]]+)(?:\[(\d+)\])?\}")

# An argument such as --mode={mode}, unlike the braces of JSON or of a script.
_UNFILLED = re.compile(r"[-\w./=]*(\{[^\W\d]\w*(\[-?\d+\])?(:[.\d]*[defg])?\})[\w./]*")


class Template:
    """A command line, split into arguments before any value goes in. Other braces stay as they are."""

    def __init__(self, text: str, variables: Variables, run: Run) -> None:
        try:
            self._arguments = shlex.split(text)
        except ValueError as error:
            raise UsageError(f"{option('command')}: {str(error).lower()}") from None
        if not self._arguments:
            raise UsageError(f"{option('command')} is empty")
        unquoted = re.sub(r"""\\.|'[^']*'|"(\\.|[^"\\])*\"""", "_", text).split()
        if operators := [word for word in unquoted if _SHELL_OPERATOR.fullmatch(word)]:
            raise UsageError(
                f"{option('command')} runs no shell, so {quoted(operators[0])} would be an argument. "
                "Put the line in a script."
            )
        if not _PLACEHOLDER.search(program := self._arguments[0]) and not shutil.which(program):
            hint = ". Make it executable, and write ./ before a name in this folder." * os.path.isfile(program)
            raise DataError(f"{option('command')}: {quoted(program)} is not a program that can be run{hint}")
        self._check_placeholders(variables, run)

    def _check_placeholders(self, variables: Variables, run: Run) -> None:
        found = [match for argument in self._arguments for match in _PLACEHOLDER.finditer(argument)]
        for name, variable in variables.by_name.items():
            uses = [match for match in found if match[1] == name]
            if not uses:
                raise UsageError(f"{option('command')} has no {{{name}}}, so the program would never get that variable")
            if beyond := [match[0] for match in uses if int(match[2] or 0) >= (variable.length or 1)]:
                raise UsageError(f"{option('command')}: {beyond[0]} is past the end; elements count from 0")
            passed = {int(match[2]) for match in uses if match[2]}
            if all(match[2] for match in uses) and (absent := set(range(variable.length or 1)) - passed):
                raise UsageError(
                    f"{option('command')} has no {{{name}[{min(absent)}]}}, so the program would never get it"
                )
        for argument in self.fill({name: ["0"] * (one.length or 1) for name, one in variables.by_name.items()}):
            if unfilled := _UNFILLED.fullmatch(argument):
                run.listener.caution(
                    f"{option('command')}: {unfilled[1]} is no {option('var')}, so the program gets it as it is"
                )

    def fill(self, words: dict[str, list[str]]) -> list[str]:
        def value(match: re.Match[str]) -> str:
            if match[1] not in words:
                return match[0]
            return ",".join(words[match[1]]) if match[2] is None else words[match[1]][int(match[2])]

        return [_PLACEHOLDER.sub(value, argument) for argument in self._arguments]


class CommandProblem(BlackBoxProblem):
    kind = "command"

    def __init__(self, command: str, timeout: float | None, variables: Variables, goals: Goals, run: Run) -> None:
        self._template, self._timeout = Template(command, variables, run), timeout or USUAL_TIMEOUT
        super().__init__(variables, goals, run)
        self._processes = Processes(run.listener)
        self.identity = [command, *variables.by_name.values()]
        self.default_budget = min(2000, max(200, 100 * self.space.width))

    def running(self) -> AbstractContextManager[None]:
        return self._processes.guarded()

    def measure(self, key: str, run: Run) -> Evaluation | None:
        arguments, left = self._template.fill(json.loads(key)), run.seconds_left
        try:
            ending = self._processes.run(arguments, min(self._timeout, left))
        except OSError as error:
            return Evaluation(failure=f"could not start: {error.strerror}")
        if ending is None or (ending.timed_out and left < self._timeout):
            return None
        try:
            return Evaluation(self._outputs_of(ending))
        except ValueError as cause:
            said = f": {' | '.join(ending.errors[-3:])[-300:]}" if ending.errors else ""
            return Evaluation(failure=f"{cause}{said}", killed=ending.code < 0 and not ending.timed_out)

    def _outputs_of(self, ending: Ending) -> dict[str, float]:
        if ending.timed_out:
            raise ValueError(f"passed the {option('timeout')} of {self._timeout:g} s")
        if ending.code:
            raise ValueError(f"exited with {ending.code}" if ending.code > 0 else f"died of signal {-ending.code}")
        if not ending.output:
            raise ValueError("printed nothing")
        line = ending.output[-1]
        try:
            printed = json.loads(line, parse_int=float) if line[0] == "{" else {self.wanted[0]: float(line)}
        except (ValueError, RecursionError):
            raise ValueError(f"printed {quoted(line)} last, not a number or a JSON object") from None
        return self.numbers_among(printed, f"printed {quoted(line)} last")
