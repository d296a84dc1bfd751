"""A model of any kind with its provenance: what a job reads from a model file, or writes to one."""

from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from mltool.core.errors import DataError, quoted
from mltool.modelfile.codec import to_plain
from mltool.modelfile.file import ModelFile, write_model
from mltool.modelfile.provenance import Provenance
from mltool.tables.output import Output

# For each kind of model that can be applied, its module and class. Each is imported only when it is needed.
KINDS = {
    "supervised": ("supervised", "SupervisedModel"),
    "unsupervised": ("unsupervised", "UnsupervisedModel"),
    "several-targets": ("multi_target", "MultiTargetModel"),
    "rules": ("rules", "RulesModel"),
    "policy": ("policy", "PolicyModel"),
}
TRAINED_KINDS = ("supervised", "unsupervised", "several-targets")


class StoredModel(NamedTuple):
    model: Any
    provenance: Provenance | None  # Format 1 has none.
    file: ModelFile | None = None  # If it was read from one.

    @property
    def kind(self) -> str:
        return next(kind for kind, (_, name) in KINDS.items() if name == type(self.model).__name__)

    @property
    def label(self) -> str:
        return self.file.path if self.file else "the model"

    @classmethod
    def read(cls, source: "str | StoredModel") -> "StoredModel":
        """The model at a path, or the one that is already loaded."""
        if isinstance(source, StoredModel):
            return source
        file = ModelFile(source)
        file.refuse_forecast()
        if file.kind not in KINDS:
            raise DataError(f"{file.path} is a model of the kind {quoted(file.kind)}, which this command cannot use")
        module, name = KINDS[file.kind]
        return cls(getattr(import_module(f"{__package__}.{module}"), name).load(file), provenance_of(file), file)

    def trained(self) -> Any:
        """The model, which must be one that `train` makes."""
        if self.kind not in TRAINED_KINDS:
            raise DataError(f"{self.label} is a model of the kind {self.kind}, which this command cannot use")
        return self.model

    def content(self) -> dict[str, Any]:
        """The keys of the model's own kind, as JSON values."""
        if self.kind == "several-targets":
            contents = [model.content() for model in self.model.models]
            return {key: contents[0][key] for key in ("algorithm", "settings")} | {"models": contents}
        return self.model.content() if self.kind in TRAINED_KINDS else to_plain(self.model)

    def save(self, output: Output) -> None:
        write_model(self.kind, self.content(), output, provenance=to_plain(self.provenance))


def provenance_of(file: ModelFile) -> Provenance | None:
    with file.checking():
        return msgspec.convert(file.provenance, Provenance | None)
