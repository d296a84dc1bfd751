"""A Python function as the objective of `evolve`, and Python values as its choices."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

from mltool.core.errors import UsageError


def with_function(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, in which a function given as `minimize` or `maximize` has become `function` and its `output`."""
    given = [name for name in ("minimize", "maximize", "function") if callable(keywords.get(name))]
    if len(given) > 1:
        raise UsageError(
            "evolve takes one function. For several objectives, pass function=, which returns a dictionary, "
            "and name its keys in minimize= and maximize="
        )
    if given in ([], ["function"]):
        return keywords
    return keywords | {"function": keywords[given[0]], given[0]: "output"}


class ChoiceValues:
    """The caller's own values of each choice. The search has only their text, in which False would be 'False'."""

    def __init__(self, variables: object) -> None:
        self._by_text = {
            str(name).partition("[")[0]: {str(value).strip(): value for value in values}
            for name, values in (variables.items() if isinstance(variables, Mapping) else ())
            if isinstance(values, Iterable) and not isinstance(values, str | tuple)
        }

    def restored(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """A point of the search, with each choice as the caller gave it."""
        return {name: self._value(name, found) if name in self._by_text else found for name, found in point.items()}

    def _value(self, name: str, found: Any) -> Any:
        values = self._by_text[name]
        if isinstance(found, list):
            return [self._value(name, element) for element in found]
        if str(found) in values:
            return values[str(found)]
        return next(value for text, value in values.items() if float(text) == found)

    def passed_to(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, made to take the points of the search."""
        return wraps(function)(lambda **point: function(**self.restored(point)))
