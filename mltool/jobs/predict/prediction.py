"""`Prediction`, which each kind of model implements for `predict`, and the rules for column names that they share."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Protocol

from mltool.core.errors import UsageError, quoted
from mltool.core.option_names import option
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.table import Table


class Prediction(Protocol):
    """The output columns of one model on one input. One that gives SHAP values also has a `shap_scale`."""

    names: list[str]

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        """Yield at least one batch: its number of rows, and what `finish` makes of its columns.

        `finish` runs on the batch's own thread, so that formatting is parallel too. With `typed`, the output keeps
        types, so labels need not be text.
        """
        ...


def kept_columns(table: Table, keep: list[str] | None, identifier: str | None) -> list[str]:
    """Return the input columns to copy to the output: those of the `keep` option, or else the model's identifier."""
    if keep is None:
        name = identifier and table.find(identifier)
        return [name] if name else []
    if keep == ["all"]:
        return table.names
    if keep == ["none"]:
        return []
    return list(dict.fromkeys(table.columns(keep)))


def require_distinct_names(names: list[str]) -> list[str]:
    """Return the output's column names as they are, or refuse them if one occurs twice."""
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise UsageError(
            f"the output would have two columns {quoted(name)}. Change {option('keep')} or {option('name')}."
        )
    return names
