"""The interface of every learning algorithm: settings go in, a separate, frozen model comes out."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.core.loss import RegressionLoss
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.explainer import Background, Explainer
from mltool.runtime.run import Run

Matrix = TypeVar("Matrix")


class Encoder(Struct, frozen=True):
    """A way to encode columns, fitted on training rows and stored with the model."""

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        raise NotImplementedError

    def encode(self, dataset: Dataset) -> Any:
        raise NotImplementedError

    def encode_training(self, dataset: Dataset) -> Any:
        """The rows that the encoder was fitted on. An encoder that uses the target must hide each row's own."""
        return self.encode(dataset)


class Encoded(Struct, Generic[Matrix], frozen=True):
    """Training rows in the encoder that a learner asked for."""

    x: Matrix
    dataset: Dataset
    held_out: "Encoded[Matrix] | None" = None  # Rows to choose a setting on, never to learn from.

    @property
    def y(self) -> Floats:
        return self.dataset.y

    @property
    def weights(self) -> Floats | None:
        return self.dataset.weights

    @property
    def classes(self) -> int:
        return self.dataset.classes


class ReportTable(Struct, frozen=True):
    """A table in which a model describes itself, in the user's own columns and units, best rows first."""

    key: str
    title: str
    rows: list[dict[str, Any]]  # Of text, numbers and None.
    shown: int = 10  # Rows in the terminal; with none, it is left out. JSON has them all.


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """Plain arrays. A model that hands indices to a kernel checks them in `__post_init__`."""

    def predict(self, x: Any) -> Floats:
        """A row for each row of `x`: a probability for each class, or one value."""
        raise NotImplementedError

    def held_out_predictions(self) -> Floats | None:
        """For the `held_out` rows of the fit that made this model, where they are costly and it has them already."""
        return None

    def extras(self, x: Any) -> dict[str, Floats]:
        """The columns that `predict --extras` adds, such as coordinates."""
        return {}

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return []

    def explainer(self, encoder: Any, background: Background) -> Explainer | None:
        """A model whose form tells each column's effect picks one from algorithms/shap/. Others are sampled."""
        return None

    def kept_rows(self) -> int:
        """How many training rows could be read back from this model's own arrays, not counting its members'."""
        return 0


class Stage(NamedTuple):
    """A point on a learner's way, such as so many trees, at which it could stop."""

    predictions: Floats  # For the held-out rows.
    model: Callable[[], Any]  # Made only for the stage that is chosen.
    settings: dict[str, Any]  # Those with which `fit` stops here.


class Learner(Algorithm, frozen=True):
    """An algorithm that `train` runs."""

    tasks: ClassVar[Set[str]] = frozenset({Task.CLASSIFICATION, Task.REGRESSION})
    example = "mltool train data.csv -t y -o model.json"
    encoder: ClassVar[type[Encoder]]
    weighs_rows: ClassVar[bool] = True  # Otherwise weights are refused.
    uses_unlabelled: ClassVar[bool] = False  # If so, `fit` also gets the rows with no target, whose `y` is NaN.
    slow_to_predict: ClassVar[bool] = False  # It compares each row with stored ones, so samples of rows are smaller.

    def fit_encoder(self, dataset: Dataset) -> Encoder:
        return self.encoder.fit(dataset)

    def fit(self, data: Encoded[Any], run: Run) -> Model:
        """The annotated return type says how to read the model back from a file."""
        raise NotImplementedError

    def stages(self, data: Encoded[Any], run: Run) -> Iterator[Stage]:
        """Ever closer fits, for a caller that chooses among them on `data.held_out`."""
        raise NotImplementedError

    @property
    def keeps_constant_columns(self) -> bool:
        """Whether a column counts by its position, so that a constant one must stay."""
        return False

    @property
    def regression_loss(self) -> RegressionLoss | None:
        """The loss that the settings ask for, unless that is the task's usual one."""
        return None

    @property
    def needs_validation(self) -> bool:
        """Whether `fit` chooses a setting on `data.held_out`. Trials then come first, and `with_choices` next."""
        return False

    def with_choices(self, trials: Sequence[Any], growth: float) -> Self:
        """Settings with the trials' choices, for `growth` times their rows. A tiny table has no trials."""
        return self
