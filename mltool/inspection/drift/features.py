"""Which of a model's features are checked for drift."""

import numpy as np

from mltool.columns.roles import IDENTIFIER, is_repeating_key
from mltool.core.errors import UsageError, quoted, suggestion
from mltool.core.text import matching_name
from mltool.interfaces.dataset import Categories, Column, Numbers
from mltool.modelfile.trained import TrainedModel


def unmonitored_columns(model: TrainedModel) -> dict[str, str]:
    """Return the columns that are not checked, each with its kind: dates and identifiers, which always move on."""
    found = {model.schema.identifier: IDENTIFIER} if model.schema.identifier else {}
    for (name, kind), profile in zip(model.schema.kinds().items(), model.profile, strict=True):
        values: Column = Numbers(name, profile.edges()[1::2])
        if profile.counts is not None:
            values = Categories(name, np.arange(len(profile.counts), dtype=np.int32), [])
        if kind == "date" or is_repeating_key(values):
            found[name] = "date" if kind == "date" else IDENTIFIER
    return found


def feature_named(model: TrainedModel, name: str, given_by: str) -> str:
    """Return the model's own spelling of a column. `given_by` mentions the option that named it, for the error."""
    known = [*model.schema.features, *model.schema.file.names]
    if (match := matching_name(name, dict.fromkeys(known))) is None:
        raise UsageError(
            f"{given_by}: the model has no column {quoted(name)}. {suggestion(name, model.schema.features)}"
        )
    return match
