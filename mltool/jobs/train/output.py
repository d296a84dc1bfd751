"""What supervised and unsupervised training both hand back."""

from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from mltool.columns.schema import Schema

ModelType = TypeVar("ModelType", covariant=True)
ResultType = TypeVar("ResultType", covariant=True)


class TrainingOutput(NamedTuple, Generic[ModelType, ResultType]):
    """What each kind of training hands back to the job."""

    model: ModelType
    result: ResultType
    data_checksum: str


class TypedFeature(Struct, frozen=True):
    """A feature, and the type that it was read as."""

    name: str
    kind: str


def feature_kinds(schema: Schema) -> list[TypedFeature]:
    """Return each of the schema's features with its type."""
    return [TypedFeature(name, kind) for name, kind in schema.kinds().items()]
