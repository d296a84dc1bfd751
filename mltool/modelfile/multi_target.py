"""One file with a model for each of several targets, which were learned from the same columns."""

from typing import ClassVar, Self

from msgspec import Struct

from mltool.columns.schema import Schema
from mltool.modelfile.file import ModelFile
from mltool.modelfile.supervised import SupervisedModel


class MultiTargetModel(Struct, frozen=True):
    """A multi-output model: an independent supervised model for each target."""

    kind: ClassVar[str] = "several-targets"

    models: list[SupervisedModel]

    @property
    def schema(self) -> Schema:
        """The first model's schema. Another's differs only where its target had missing values, which left rows out."""
        return self.models[0].schema

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """The held-out metrics of each target that has them."""
        return {model.target.name: model.metrics for model in self.models if model.metrics}

    @classmethod
    def load(cls, file: ModelFile) -> Self:
        """The models in a model file."""
        with file.checking():
            first, *others = map(SupervisedModel.from_content, file.content["models"])
        return cls([first, *others])
