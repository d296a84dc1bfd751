"""What a maze and a log have in common, once they are read."""

from msgspec import Struct

from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.core.arrays import Mask
from mltool.modelfile.policy import States
from mltool.options.reading import FileShape


class PolicyProblem(Struct, frozen=True):
    """A Markov decision process, with the names of its states and actions."""

    mdp: Mdp
    states: States  # The MDP's first states. It may have one more, for episodes that end in no named state.
    known: Mask  # Which of them the saved policy covers.
    actions: list[str]
    file: FileShape
