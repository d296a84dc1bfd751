"""Class labels of any type, and the spellings under which a model knows them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.multiclass import check_classification_targets

from mltool.core.arrays import Array, Floats, Ints
from mltool.core.errors import listed
from mltool.interfaces.dataset import MISSING
from mltool.tables import arrow
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells


class Spellings(NamedTuple):
    """How each of some classes is given to mltool."""

    values: arrow.Values  # In the target column.
    labels: list[str]  # In the model that is trained on that column.


def encode_classes(y: Array) -> tuple[Array, Ints]:
    """The sorted classes, and each row's index among them. Numbers come before text where there are both."""
    if y.dtype.kind == "f":
        check_classification_targets(y)
    if y.dtype != object:
        return np.unique(y, return_inverse=True)
    codes, classes = pd.factorize(y)
    order = sorted(range(len(classes)), key=lambda index: (isinstance(classes[index], str), classes[index]))
    sorted_classes = classes[order]
    # scikit-learn's metrics refuse numbers in an array of objects.
    if pd.api.types.infer_dtype(classes) in ("integer", "floating", "boolean"):
        sorted_classes = np.array(sorted_classes.tolist())
    return sorted_classes, np.argsort(order)[codes]


def spell_classes(classes: Array) -> Spellings:
    """The classes as they are, so that a saved model predicts them, if mltool's reader keeps them all apart.

    It would merge "a" with "A", and take "?" for a missing value. Then all are numbered, as in "0: A" and "1: a".
    """
    is_plain = classes.dtype.kind in "biuf"
    values = pa.array(classes if is_plain else list(map(str, classes)))
    spec, column, _ = infer_categories(Cells("y", values, place=str, decimal=None, decimal_is_given=False))
    if len(spec.categories) == len(classes) and MISSING not in column.codes:
        return Spellings(values, [spec.categories[code] for code in column.codes])
    numbered = [f"{index}: {label}" for index, label in enumerate(classes)]
    return spell_classes(np.array(numbered, dtype=object))


def weights_of_classes(class_weight: Mapping[Any, float], classes: Array) -> Floats:
    """The weight of each class, which is 1 unless given.

    As in scikit-learn, a label that `y` lacks is an error only if a class has no weight: a fold may lack a rare class.
    """
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    if unknown and any(label not in class_weight for label in known):
        raise ValueError(f"class_weight has {unknown}, but the classes are {listed(map(str, known))}")
    return np.array([class_weight.get(label, 1) for label in known], dtype=np.float64)
