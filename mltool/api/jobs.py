"""The jobs that start from a table. Each returns its output, and writes only the files that its keywords name."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mltool.api.calls import CallResult, MltoolWarning, call, takes_options
from mltool.api.frames import frame_of, is_frame
from mltool.api.models import Model, Policy
from mltool.api.objectives import ChoiceValues, with_function
from mltool.core.errors import counted
from mltool.options.declaration import MemoryTable

if TYPE_CHECKING:
    import pandas as pd


@takes_options("train", "data", "target", "algorithm")
def train(keywords: dict[str, Any]) -> Model:
    """Learn a model from a table, as `mltool train` does."""
    called = call("train", keywords, returns_model=True)
    assert called.outcome.model
    return Model(called.outcome.model, called.report)


@takes_options("compare", "data", "target", "algorithms")
def compare(keywords: dict[str, Any]) -> "pd.DataFrame":
    """The leaderboard of `mltool compare`, best first."""
    import pandas as pd

    report = call("compare", keywords).report
    rows = [row["metrics"] | {key: row[key] for key in row if key != "metrics"} for row in report["leaderboard"]]
    frame = pd.DataFrame(rows).set_index("algorithm")
    frame.attrs["report"] = report
    return frame


class Parts(Mapping[str, "pd.DataFrame"]):
    """The parts of a split by name, such as `train` and `test`. `report` is the JSON report of `mltool split`."""

    def __init__(self, data: object, called: CallResult) -> None:
        self.report = called.report
        self._data = data if is_frame(data) else called.options.data
        self._reading = called.options.reading
        self._assignment = called.table

    @cached_property
    def _rows(self) -> "pd.DataFrame":
        if isinstance(self._data, MemoryTable):
            return self._data.arrow.to_pandas()
        if is_frame(self._data):
            return self._data
        with warnings.catch_warnings(action="ignore", category=MltoolWarning):
            return call("clean", {"data": self._data}, reading=replace(self._reading, relabel={})).table.to_pandas()

    def __getitem__(self, name: str) -> "pd.DataFrame":
        numbers = {part: number for number, part in enumerate(self.report["parts"])}
        is_in_part = self._assignment["part"].to_numpy() == numbers[name]
        return self._rows.iloc[self._assignment["row"].to_numpy()[is_in_part]]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {counted(part['rows'], 'row')}" for name, part in self.report["parts"].items())
        return f"<mltool.Parts {sizes}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self.report["parts"])

    def __len__(self) -> int:
        return len(self.report["parts"])


@takes_options("split", "data")
def split(keywords: dict[str, Any]) -> Parts:
    """Divide a table into parts. A DataFrame's parts keep its index and types; a file's are typed as by `clean`."""
    called = call("split", keywords)
    parts = Parts(keywords.get("data"), called)
    if called.options.output is None:  # A file that is split into files is held as a DataFrame only if one is used.
        _ = parts._rows
    return parts


@takes_options("clean", "data")
def clean(keywords: dict[str, Any]) -> "pd.DataFrame":
    """A table as mltool understood it. `attrs["report"]` has each change."""
    called = call("clean", keywords)
    return frame_of(called.table, called.report, like=keywords.get("data"), rows=called.rows)


@takes_options("rules", "data")
def rules(keywords: dict[str, Any]) -> "pd.DataFrame":
    """The association rules or frequent itemsets of `mltool rules`, with its JSON report in `attrs["report"]`."""
    called = call("rules", keywords)
    return frame_of(called.table, called.report)


@takes_options("pca", "data", "components")
def pca(keywords: dict[str, Any]) -> "pd.DataFrame":
    """Each row's scores on the principal components. `attrs["report"]` has the loadings and the variances."""
    called = call("pca", keywords, returns_table=True)
    return frame_of(called.table, called.report, like=keywords.get("data"), rows=called.rows)


@takes_options("forecast", "data", "target", "algorithm")
def forecast(keywords: dict[str, Any]) -> "pd.DataFrame":
    """The table of `mltool forecast`, with its JSON report in `attrs["report"]`. An index can hold the times."""
    import pandas as pd

    data = keywords.get("data")
    if is_frame(data) and keywords.get("time") is None and isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex):
        time = str(data.index.name or "time")
        keywords |= {"time": time, "data": data.rename_axis(time).reset_index()}
        if is_frame(future := keywords.get("future")) and time not in future.columns:
            keywords["future"] = future.rename_axis(time).reset_index()
    called = call("forecast", keywords, returns_table=True)
    return frame_of(called.table, called.report)


@takes_options("policy", "data", "algorithm")
def policy(keywords: dict[str, Any]) -> Policy:
    """Learn a policy from a log of transitions, or from the path of a maze."""
    called = call("policy", keywords)
    assert called.outcome.model
    return Policy(called.outcome.model, called.report)


@takes_options("inspect", "data", "target", "types", "html")
def inspect(keywords: dict[str, Any]) -> dict[str, Any]:
    """The JSON report of `mltool inspect`, on a table or on a model file."""
    return call("inspect", keywords).report


@takes_options("algorithms", "name")
def list_algorithms(keywords: dict[str, Any]) -> dict[str, Any]:
    """The JSON report of `mltool algorithms`."""
    return call("algorithms", keywords).report


@takes_options("evolve", "minimize", "var")
def evolve(keywords: dict[str, Any]) -> dict[str, Any]:
    """The JSON report of `mltool evolve`. `minimize` or `maximize` may be a function of the variables.

    `var` may be a dictionary, of ranges as tuples, of choices as lists, or of either as the command line spells it.
    """
    keywords = with_function(keywords)
    choices = ChoiceValues(keywords.get("var"))
    if callable(keywords.get("function")):
        keywords["function"] = choices.passed_to(keywords["function"])
    report = call("evolve", keywords).report
    for solution in (report["best"], *report["front"]):
        if solution.get("variables"):
            solution["variables"] = choices.restored(solution["variables"])
    return report
