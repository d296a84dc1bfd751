"""What a model offers to `predict --explain`: its scores as a base plus an effect of each of the user's columns."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Run

Link: TypeAlias = Literal["identity", "log", "logit"]  # From scores to predictions.


class Background(Struct, frozen=True):
    typical: Callable[[int], Dataset]  # So many made-up rows, whose columns are each spread as in training.
    run: Run
    share: float | None = None  # For a member of a blend: how much of the effort it may take.
    place: int = 0  # Among a blend's `fits` of one learner, which share a sample out between them.
    fits: int = 1


class Explainer(NamedTuple):
    method: Literal["exact", "sampled", "blended"]
    link: Link
    base: Floats  # One for each score.
    # Takes rows, and `directions[score, row]`: the sum of scores to explain. Gives `effects[column, row]`.
    effects: Callable[[Dataset, Floats], Floats]
    subject: str | None = None  # What the one score is of, if not of the target or its classes.
