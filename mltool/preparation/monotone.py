"""The `monotone` option, checked against the features and the target that a table turned out to have."""

from collections.abc import Mapping

from mltool.columns.schema import Schema
from mltool.columns.target import Target
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.options.learning import DIRECTIONS, LearningOptions
from mltool.preparation.columns import SelectedFeatures
from mltool.tables.table import Table


def constrained_columns(options: LearningOptions, table: Table) -> dict[str, str]:
    """Return the direction of each constrained column, as the table or the `derive` option spells it."""
    directions: dict[str, str] = {}
    for typed_name, direction in options.monotone.items():
        name = matching_name(typed_name, options.columns.derive) or table.column(typed_name)
        if directions.setdefault(name, direction) != direction:
            raise UsageError(f"{option('monotone')} gives {quoted(name)} both directions")
    return directions


def monotone_signs(directions: Mapping[str, str], features: SelectedFeatures, target: Target) -> dict[str, int]:
    """Return the constraints as `Dataset.monotone` has them, or stop at one that no model could be held to."""
    if not directions:
        return {}
    if len(target.labels) > 2:
        raise UsageError(
            f"{option('monotone')} needs a number or two classes to predict, but the target has {listed(target.labels)}"
        )
    target.refuse_ambiguous_positive(option("monotone"))
    for name in directions:
        _check_column(name, features)
    flip = -1 if target.positive_class == 0 else 1
    return {name: flip * DIRECTIONS[directions[name]] for name in features.schema.features if name in directions}


def _check_column(name: str, features: SelectedFeatures) -> None:
    cannot = f"{option('monotone')} cannot constrain {quoted(name)}"
    kind = features.schema.kinds().get(name)
    if kind is None:
        reason = next((f" ({column.reason})" for column in features.ignored if column.name == name), "")
        raise DataError(f"{cannot}, which is not a feature{reason}")
    if kind not in ("number", "date"):
        raise DataError(
            f"{cannot}, which was read as {'text' if kind == 'text' else 'categories'} and so has no order. "
            f"If it holds numbers, use {option('types', {name: 'number'})}."
        )
    if derived := _features_derived_from(name, features.schema):
        raise UsageError(
            f"{cannot}, since it could move the prediction the other way through {listed(derived)}. "
            f"Drop the derived column, or constrain only that one and use {option('ignore', [name])}."
        )


def _features_derived_from(name: str, schema: Schema) -> list[str]:
    """Return the features whose formulas use this column, directly or through another derived one."""
    dependent = [name]
    for derived in schema.derived:
        if set(derived.inputs.values()) & set(dependent):
            dependent.append(derived.name)
    return [column for column in dependent[1:] if column in schema.features]
