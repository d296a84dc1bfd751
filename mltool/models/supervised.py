"""A model that predicts a target, with all that it takes to apply it to a raw table."""

import numpy as np
from msgspec import Struct

from mltool.algorithms.fitting import Fitted
from mltool.core.arrays import Floats
from mltool.core.dataset import Column, Dataset
from mltool.core.errors import DataError
from mltool.core.run import Run
from mltool.features.schema import Schema
from mltool.features.target import Target
from mltool.models.codec import from_plain, to_plain
from mltool.models.file import ModelFile, write_model
from mltool.models.fingerprint import Fingerprint
from mltool.models.profile import ColumnProfile
from mltool.tables.cells.inference import blank_column
from mltool.tables.output import Output

KIND = "supervised"
_FITTED_KEYS = ("algorithm", "settings", "encoding", "parameters")


class SupervisedModel(Struct, frozen=True, forbid_unknown_fields=True):
    rows: int
    metrics: dict[str, float | None]  # From rows that chose nothing; may be empty.
    target: Target
    schema: Schema
    profile: list[ColumnProfile]  # One for each feature.
    fingerprint: Fingerprint
    fitted: Fitted

    def predict(self, columns: list[Column], rows: int, run: Run | None = None) -> Floats:
        dataset = Dataset(columns, np.full(rows, np.nan), len(self.target.labels))
        return self.target.from_model(self.fitted.predict(dataset, run))

    def save(self, output: Output) -> None:
        content = to_plain(self)
        fitted = content.pop("fitted")
        write_model(
            KIND, {"algorithm": fitted["algorithm"], "settings": fitted["settings"], **content, **fitted}, output
        )

    @classmethod
    def load(cls, file: ModelFile) -> "SupervisedModel":
        if file.kind != KIND:
            raise DataError(f"{file.path} is a model of the kind {file.kind}, which this command cannot use")
        with file.checking():
            content = dict(file.content)
            content["fitted"] = {key: content.pop(key) for key in _FITTED_KEYS}
            model: SupervisedModel = from_plain(content, cls)
            model._try_out()
        return model

    def _try_out(self) -> None:
        """Predicting a row of gaps makes every part check its shapes against its neighbours'."""
        blank = self.schema.assemble({spec.name: blank_column(spec) for spec in self.schema.columns}, 1)
        with np.errstate(all="ignore"):
            outputs = self.predict(blank, 1)
        if outputs.shape != (1, len(self.target.baseline)) or not np.isfinite(outputs).all():
            raise ValueError("its parameters do not match its target")
        if len(self.profile) != len(blank) or self.fingerprint.smallest.ndim != 1:
            raise ValueError("its profile does not match its columns")
