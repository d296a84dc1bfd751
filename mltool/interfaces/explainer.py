"""The interface for SHAP values: a model's scores as a base value plus a contribution from each input column."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Run

Link: TypeAlias = Literal["identity", "log", "logit"]  # The link function between raw scores and predictions.


class Background(Struct, frozen=True):
    """The background distribution that SHAP values are measured against, and the budget for computing them."""

    typical: Callable[[int], Dataset]  # Returns so many synthetic rows, with each column distributed as in training.
    run: Run
    share: float | None = None  # For a member of a blend: the fraction of the computing budget that it may use.
    # A blend's `fits` of one learner divide a background sample between them. `place` is this one's index.
    place: int = 0
    fits: int = 1


class Explainer(NamedTuple):
    """Computes the SHAP values of one model."""

    method: Literal["exact", "sampled", "blended"]
    link: Link
    base: Floats  # The base (expected) value of each score.
    # Takes rows, and `directions[score, row]`: the weight of each score in the sum to explain.
    # Returns that sum's SHAP values as `[column, row]`.
    shap_values: Callable[[Dataset, Floats], Floats]
    subject: str | None = None  # What the one score is of, if not of the target or its classes.
