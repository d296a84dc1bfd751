"""How far an export's output is from that of `predict`."""

import numpy as np

from mltool.core.arrays import Array, Floats
from mltool.exporting.pipeline import AnyModel
from mltool.modelfile.supervised import SupervisedModel

TOLERANCES = {"onnx": 1e-5, "sql": 1e-9}
ROUNDING = 1e-13  # Of a probability, from adding the same numbers in another order.
NEAR_ZERO = 1e-3  # Of a column's typical size. A smaller value is a difference of larger ones, and has their errors.


def relative_differences(exported: Array, expected: Array) -> Floats:
    """Each row's difference, as a fraction of the expected number. That of another label, or of no value, is 1."""
    if expected.dtype != np.float64:
        return (exported != expected).astype(np.float64)
    sizes = np.maximum(np.abs(expected), NEAR_ZERO * np.median(np.abs(expected)) or 1e-12)
    return np.nan_to_num(np.abs(exported.astype(np.float64) - expected) / sizes, nan=1, posinf=1)


def row_differences(model: AnyModel, exported: list[Array], expected: list[Array]) -> Floats:
    """Each row's largest difference. Where rounding alone decides between classes, either of them is right."""
    differences = np.array([relative_differences(*pair) for pair in zip(exported, expected, strict=True)])
    if isinstance(model, SupervisedModel) and model.target.labels:
        target = model.target
        probabilities = np.column_stack(expected[1:])
        nudges = ROUNDING * np.eye(len(target.labels))
        for nudge in (*nudges, *-nudges) if differences[0].any() else ():
            labels = np.array(target.spell(target.decide(probabilities + nudge), typed=True).to_pylist())
            differences[0, exported[0] == labels] = 0
    return differences.max(axis=0)
