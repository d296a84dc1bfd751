"""Every algorithm, by name. An entry's module is imported only when the algorithm is used."""

from importlib import import_module
from typing import NamedTuple

from mltool.core.errors import UsageError, quoted, suggestion
from mltool.core.learner import Learner


class Entry(NamedTuple):
    family: str
    path: str  # module:Class, below this package

    def load(self) -> type[Learner]:
        module, name = self.path.split(":")
        learner: type[Learner] = getattr(import_module(f"{__package__}.{module}"), name)
        return learner


REGISTRY = {
    "auto": Entry("ensembles", "ensembles.auto:Auto"),
    "boosting": Entry("ensembles", "ensembles.boosting:Boosting"),
    "linear": Entry("linear", "linear.least_squares:LeastSquares"),
    "ridge": Entry("linear", "linear.ridge:Ridge"),
    "logistic": Entry("linear", "linear.logistic:Logistic"),
    "baseline": Entry("baseline", "baseline.baseline:Baseline"),
}


def entry(name: str) -> Entry:
    if name not in REGISTRY:
        raise UsageError(f"there is no algorithm {quoted(name)}. {suggestion(name, REGISTRY)}")
    return REGISTRY[name]


def name_of(learner: Learner) -> str:
    path = f"{type(learner).__module__.removeprefix(f'{__package__}.')}:{type(learner).__name__}"
    return next(name for name, known in REGISTRY.items() if known.path == path)
