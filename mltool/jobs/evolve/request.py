"""From the options that describe a problem to the problem. Each kind's code is loaded only when it is used."""

from msgspec import Struct, field
from msgspec.structs import replace

from mltool.core.errors import UsageError
from mltool.jobs.evolve.goals import Goals, ObjectiveText
from mltool.jobs.evolve.problem import Problem
from mltool.jobs.evolve.variables import Variables, parse_variable
from mltool.runtime.run import Run
from mltool.tables.options import ReadOptions

KINDS = ("command", "model", "choose", "tour", "select_features")
# Options that only some kinds take; None stands for a formula.
_APPLIES_TO = {
    "var": (None, "command", "model"), "subject_to": (None, "command", "model", "choose", "select_features"),
    "timeout": ("command",), "runs": ("command", "select_features"), "id": ("choose", "tour"),
    "coordinates": ("tour",),
    **dict.fromkeys(["target", "task", "learner", "features", "ignore"], ("select_features",)),
    **dict.fromkeys(["group", "time", "independent_rows"], ("select_features",)),
}  # fmt: skip


class Request(Struct, frozen=True, kw_only=True):
    """Each field is the option of that name."""

    aims: list[ObjectiveText] = field(default_factory=list)
    subject_to: list[str] = field(default_factory=list)
    var: list[str] = field(default_factory=list)
    command: str | None = None
    timeout: float | None = None
    runs: str | None = None
    model: str | None = None
    choose: str | None = None
    tour: str | None = None
    id: str | None = None
    coordinates: list[str] = field(default_factory=list)
    select_features: str | None = None
    target: str | None = None
    task: str | None = None
    learner: str | None = None
    features: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    group: str | None = None
    time: str | None = None
    independent_rows: bool = False


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _check(request: Request) -> None:
    kinds = [kind for kind in KINDS if getattr(request, kind) is not None]
    if len(kinds) > 1:
        raise UsageError(f"evolve takes one kind of problem, not {' and '.join(map(_flag, kinds))}")
    kind = next(iter(kinds), None)
    for name, takers in _APPLIES_TO.items():
        if getattr(request, name) and kind not in takers:
            raise UsageError(f"{_flag(name)} does not apply to {_flag(kind) if kind else 'a formula'}")
    if kind == "tour" and request.aims not in ([], [ObjectiveText("minimize", "length")]):
        raise UsageError("--tour always minimises the length")
    if kind is None and not request.aims:
        raise UsageError("give a problem, such as --minimize '(x-1)**2' --var x=-5:5; --help shows every kind")


def problem_of(request: Request, reading: ReadOptions, run: Run) -> Problem:
    _check(request)
    if run.cluster and request.select_features is None and request.command is None:
        run.listener.note("this search ran here: only --command and --select-features are slow enough for a cluster.")
        run = replace(run, cluster=None)
    if request.tour is not None:
        from mltool.jobs.evolve.tour import TourProblem

        return TourProblem(request.tour, request.coordinates, request.id, reading, run)
    if request.select_features is not None:
        from mltool.jobs.evolve.features import FeaturesProblem
        from mltool.tables.table import Table

        table = Table.open(request.select_features, reading, run)
        return run.lead(lambda: FeaturesProblem(request, table, run), keep=True)
    goals = Goals(request.aims, request.subject_to)
    if request.choose is not None:
        from mltool.jobs.evolve.choose import ChoiceProblem

        return ChoiceProblem(request.choose, request.id, goals, reading, run)
    if request.model is not None:
        from mltool.jobs.evolve.model import ModelProblem

        return ModelProblem(request.model, request.var, goals, run)
    variables = Variables(list(map(parse_variable, request.var)))
    if request.command is not None:
        from mltool.jobs.evolve.command import CommandProblem

        return CommandProblem(request.command, request.timeout, variables, goals, run)
    from mltool.jobs.evolve.formula import FormulaProblem

    return FormulaProblem(variables, goals, run)
