"""What the job needs to know of a maze or a log."""

from msgspec import Struct

from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.core.arrays import Mask
from mltool.modelfile.policy import States
from mltool.options.reading import FileShape


class PolicyProblem(Struct, frozen=True):
    world: Mdp
    states: States  # The world's first states. It may have one more, for episodes that end nowhere in particular.
    known: Mask  # Which of them the policy can speak for.
    actions: list[str]
    file: FileShape
