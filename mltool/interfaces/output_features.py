"""How every encoder describes the features that it produces, like scikit-learn's `get_feature_names_out`."""

from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import are_whole
from mltool.interfaces.dataset import Dataset, Dates

FeatureKind: TypeAlias = Literal[
    "number",
    "date",  # Days since 1970.
    "datetime",  # The same, with the time of day as the fraction.
    "category",  # A code for each of `categories`, in no order.
    "ordinal",  # A code for each of `categories`, in their order: months, say, or the bins of a number.
    "one_hot",  # Whether the column's value is `category`.
    "word",  # Whether the text has the word `category`.
    "missing_indicator",  # Whether the column's value is missing.
    "target_encoding",  # Of a column's values, or of the pairs of values in two columns.
    "embedding",  # A coordinate by which strings that are spelled alike are close.
    "score",  # What a linear model of the strings predicts.
    "formula",  # Arithmetic on several numbers, which `name` spells out.
    "product",  # A power of a number, or a product of several.
    "hinge",  # A piece of a linear spline: zero up to its knot, and rising from there.
    "text",  # A set of words, not encoded.
]


class OutputFeature(Struct, frozen=True, kw_only=True):
    """One feature that an encoder produces, in the user's own terms."""

    name: str  # As reports show it, such as "age", "plan=basic" or "note has refund".
    kind: FeatureKind
    source: int  # The index of the dataset's column that it comes from. For a product, that of its first factor.
    column: str  # That column's name.
    other_sources: tuple[int, ...] = ()  # Any further columns that a tree's feature is made from.
    category: str | None = None  # The one category or word that the feature stands for.
    categories: Sequence[str] = ()  # A label for each code, where the feature's values are codes.

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        source: int,
        kind: FeatureKind,
        *,
        name: str | None = None,
        category: str | None = None,
        categories: Sequence[str] = (),
    ) -> Self:
        """A feature of column number `source`. It is named after the column, and `category` if there is one."""
        column = dataset.columns[source].name
        name = column if name is None else name
        if category is not None:
            name += f" has {category}" if kind == "word" else f"={category}"
        return cls(name=name, kind=kind, source=source, column=column, category=category, categories=categories)

    @classmethod
    def of_several(cls, dataset: Dataset, sources: Sequence[int], kind: FeatureKind, name: str) -> Self:
        """A feature that is made from all of these columns."""
        return replace(cls.of(dataset, sources[0], kind, name=name), other_sources=tuple(sources[1:]))

    @classmethod
    def numeric(cls, dataset: Dataset, source: int) -> Self:
        """The feature that holds the values of a column of numbers or dates."""
        column = dataset.columns[source]
        if isinstance(column, Dates):
            return cls.of(dataset, source, "date" if are_whole(column.values) else "datetime")
        return cls.of(dataset, source, "number")


def numbered(name: str, count: int) -> list[str]:
    """The names of so many features of one kind. A single one needs no number."""
    return [name] if count == 1 else [f"{name} {number + 1}" for number in range(count)]
