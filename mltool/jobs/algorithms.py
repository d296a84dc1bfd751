"""`algorithms`: what the registry holds."""

from inspect import getdoc

from msgspec import Struct

from mltool.algorithms.registry import REGISTRY, load
from mltool.algorithms.settings import Setting, describe
from mltool.interfaces.algorithm import Algorithm


class Description(Struct, frozen=True):
    name: str
    family: str
    tasks: list[str]
    summary: str
    settings: list[Setting]
    example: str


class AlgorithmsResult(Struct, frozen=True):
    algorithms: list[Description]


def _description(name: str) -> Description:
    algorithm = load(name, Algorithm)
    summary = " ".join((getdoc(algorithm) or "").split())
    example = f"{algorithm.example} -a {name}"
    return Description(name, REGISTRY[name].family, sorted(algorithm.tasks), summary, describe(algorithm), example)


def list_algorithms(name: str | None) -> AlgorithmsResult:
    return AlgorithmsResult([_description(known) for known in ([name] if name else REGISTRY)])
