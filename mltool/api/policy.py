import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from mltool.api.arguments import Data, Names, as_names, as_path, as_text, expect
from mltool.api.calls import frame_of, running, table_of
from mltool.jobs.policy.job import PolicyOptions, learn_policy, open_source
from mltool.jobs.policy.prediction import PolicyPrediction
from mltool.jobs.policy.transitions import LogColumns
from mltool.jobs.predict.job import PredictOptions
from mltool.modelfile.file import ModelFile
from mltool.modelfile.policy import PolicyModel
from mltool.render.terminal import plain_report
from mltool.tables.options import ReadOptions
from mltool.tables.output import Output

if TYPE_CHECKING:
    import pandas as pd


class Policy:
    """What to do in each state. `report` is what `policy --json` prints, and is empty in a loaded policy."""

    def __init__(self, model: PolicyModel, report: dict[str, Any]) -> None:
        self._model, self.report = model, report

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        return cls(PolicyModel.load(ModelFile(as_path("load", path))), {})

    def predict(self, data: Data) -> "pd.DataFrame":
        """The columns of `mltool predict`, on the index of a DataFrame that was passed."""
        with running(0, None) as run:
            table = table_of(data, ReadOptions(), run, self._model.file)
            return frame_of(PolicyPrediction(self._model, table, PredictOptions()), data, run)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._model.save(Output(as_path("save", path)))


def policy(
    data: Data,
    algorithm: str | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    slip: float | None = None,
    state: Names = (),
    action: str | None = None,
    reward: str | None = None,
    next_state: Names = (),
    done: str | None = None,
    min_count: int = 1,
    seed: int = 0,
) -> Policy:
    """`mltool policy`, on a log of transitions or the path of a maze."""
    expect("settings", settings, Mapping | None, "a dictionary, such as {'discount': 0.9}")
    expect("slip", slip, Real | None, "a chance")
    expect("min_count", min_count, Integral, "a whole number")
    columns = LogColumns(as_names(state), as_text(action), as_text(reward), as_names(next_state), as_text(done))
    with running(seed, None) as run:
        is_path = isinstance(data, str | os.PathLike)
        source = (
            open_source(as_path("data", data), ReadOptions(), run) if is_path else table_of(data, ReadOptions(), run)
        )
        model, result = learn_policy(
            source, PolicyOptions(as_text(algorithm), settings or {}, slip, columns, min_count), run
        )
        return Policy(model, plain_report(result, run.listener))
