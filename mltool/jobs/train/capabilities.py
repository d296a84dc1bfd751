"""Which algorithms can honour the `monotone` and `exposure` options. The others refuse before any row is read."""

from mltool.algorithms.registry import REGISTRY, load, name_of
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.learner import Learner
from mltool.options.learning import LearningOptions

_FLAGS = {"monotone": "keeps_monotone", "exposure": "takes_exposure"}  # Each option, and what it needs of a learner.


def unsupported_options(kind: type[Learner], options: LearningOptions) -> list[str]:
    """Return the options that were given, and that this algorithm cannot honour."""
    return [name for name, flag in _FLAGS.items() if getattr(options, name) and not getattr(kind, flag)]


def refuse_unsupported(learner: Learner, options: LearningOptions) -> None:
    """Stop if the learner cannot honour an option, and name the algorithms that can honour them all."""
    if unsupported := unsupported_options(type(learner), options):
        kinds = {name: load(name, Algorithm) for name, entry in REGISTRY.items() if entry.command == "train"}
        able = [
            name for name, kind in kinds.items() if issubclass(kind, Learner) and not unsupported_options(kind, options)
        ]
        raise UsageError(f"{name_of(learner)} cannot take {option(unsupported[0])}. These can: {', '.join(able)}.")
    loss = learner.regression_loss
    if options.exposure and (not loss.power if loss else getattr(learner, "loss", None)):
        raise UsageError(f"{option('exposure')} needs a loss with a log link: poisson, tweedie or gamma")
