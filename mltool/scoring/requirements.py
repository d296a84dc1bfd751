"""The `require` option: conditions on metrics, which decide the exit code."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mltool.core.errors import RequirementError, UsageError, quoted, suggestion
from mltool.core.expressions import Expression, condition
from mltool.core.option_names import option

_SLICE_CALL = re.compile(r"\b(every|ratio)\s*\(", re.IGNORECASE)
# A name such as coverage_0.9 needs backticks. What has them already is matched too, and so is left as it is.
_NAME_WITH_POINT = re.compile(r"`[^`]*`|\b\w+_\d*\.\d+\w*", re.IGNORECASE)


class RequirementOutcome(Struct, frozen=True):
    """Whether one requirement was met, and the values of the metrics that it names."""

    expression: str
    met: bool
    values: dict[str, float | None]
    obstacle: str | None = None  # Why it is not met, whatever the values.
    by: str | None = None  # For a requirement on slices, their column.
    detail: str | None = None  # What was found in them.
    failed: list[str] = []  # The slices in which the condition of an `every` does not hold.
    skipped: list[str] = []  # Those too small to judge.

    @property
    def title(self) -> str:
        """The requirement, with the column of any slices."""
        return self.expression if self.by is None else f"{self.expression} by {quoted(self.by)}"

    @property
    def reason(self) -> str:
        """What decided the outcome, in words."""
        if self.obstacle:
            return self.obstacle
        values = [
            f"{name} is {'undefined' if value is None else f'{value:.6g}'}"
            for name, value in self.values.items()
            if not _SLICE_CALL.match(name)
        ]
        return ", ".join(filter(None, [*values, self.detail]))


class SeveralResults(Struct, frozen=True):
    """The results of one job on several targets."""

    targets: list[Any]  # What `train` or `evaluate` found for each.

    @property
    def requirements(self) -> list[RequirementOutcome]:
        """The outcomes for all the targets, since every target must meet each requirement."""
        return [
            replace(outcome, expression=f"{outcome.expression} for {quoted(result.target)}")
            for result in self.targets
            for outcome in result.requirements
        ]


class SliceTerm(NamedTuple):
    """A call of `every` or `ratio`, whose argument is computed on each slice."""

    function: str
    argument: "Requirement"


class Requirement:
    """An expression of metrics. Each call of `every` or `ratio` in it is one more variable, named by its text."""

    def __init__(self, text: str, *, is_condition: bool = True) -> None:
        self.text = text
        self.slice_terms: dict[str, SliceTerm] = {}
        plain = _NAME_WITH_POINT.sub(lambda match: f"`{match[0].strip('`')}`", self._with_terms_as_names(text))
        self._expression = condition(plain) if is_condition else Expression(plain)
        if self._expression.is_condition != is_condition:
            raise UsageError(f"{option('require')}: compare outside the brackets, as in 'ratio(recall)>=0.8'")

    @property
    def names(self) -> list[str]:
        """The metrics that it names, on the whole table or on slices, in lower case."""
        own = [name.lower() for name in self._expression.names if name not in self.slice_terms]
        return own + [name for term in self.slice_terms.values() for name in term.argument.names]

    def value(self, metrics: Mapping[str, float | None]) -> float | None:
        """Return its value, given those of the metrics, or None if it is undefined."""

        def lookup(name: str, form: str) -> float:
            if form != "number":
                raise UsageError(f"{option('require')} {quoted(self.text)}: write the number without quotes")
            return math.nan if (value := metrics[name.lower()]) is None else value

        result = float(self._expression.evaluate(lookup))
        return result if math.isfinite(result) else None

    def judge(self, metrics: Mapping[str, float | None]) -> RequirementOutcome:
        """Return whether the condition holds, given the metrics' values."""
        values = {name: metrics[name.lower()] for name in self._expression.names}
        return RequirementOutcome(self.text, self.value(metrics) == 1, values)

    def _with_terms_as_names(self, text: str) -> str:
        """Record each call of `every` or `ratio`, and return the text with a backticked name in its place."""
        done = ""
        while (call := _SLICE_CALL.search(text)) and (end := _closing_bracket(text, call.end())):
            function = call[1].lower()
            argument = text[call.end() : end].replace("`", "").strip()
            if _SLICE_CALL.search(argument):
                raise UsageError(f"{option('require')} {quoted(self.text)}: every and ratio cannot be nested")
            name = f"{function}({argument})"
            self.slice_terms[name] = SliceTerm(function, Requirement(argument, is_condition=function == "every"))
            done += text[: call.start()] + (f"(`{name}` == 1)" if function == "every" else f"`{name}`")
            text = text[end + 1 :]
        return done + text


def _closing_bracket(text: str, start: int) -> int | None:
    """Return the position of the bracket that closes one opened just before `start`."""
    depths = accumulate((character == "(") - (character == ")") for character in text[start:])
    return next((position for position, depth in enumerate(depths, start) if depth < 0), None)


class Requirements:
    """Parsed conditions on metrics, such as `auc >= 0.8`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._all = [Requirement(text) for text in texts]
        self.on_slices = [requirement for requirement in self._all if requirement.slice_terms]

    def __bool__(self) -> bool:
        return bool(self._all)

    @property
    def names(self) -> list[str]:
        """The metrics that the conditions name, in lower case."""
        return list(dict.fromkeys(name for requirement in self._all for name in requirement.names))

    def check_names(self, known: Collection[str], *, has_slices: bool = False) -> None:
        """Raise a `UsageError` for an unknown metric, before the work, so that a typo does not cost a training run."""
        if self.on_slices and not has_slices:
            raise UsageError(
                f"{option('require')} {quoted(self.on_slices[0].text)} is about slices, "
                f"so it needs evaluate with {option('by', 'COL')}"
            )
        for name in self.names:
            if name not in known:
                raise UsageError(f"{option('require')}: there is no {quoted(name)} here. {suggestion(name, known)}")

    def judge(self, metrics: Mapping[str, float | None]) -> list[RequirementOutcome]:
        """Return the outcome of each condition that is not on slices, given the metrics' values."""
        return [requirement.judge(metrics) for requirement in self._all if not requirement.slice_terms]


def enforce(outcomes: Sequence[RequirementOutcome]) -> None:
    """Raise a `RequirementError` if any requirement was not met."""
    if failed := [f"{outcome.title} ({outcome.reason})" for outcome in outcomes if not outcome.met]:
        raise RequirementError(f"requirement not met: {'; '.join(failed)}")
