"""One search of any problem, from the choice of algorithm to the result."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from mltool.algorithms.registry import name_of
from mltool.algorithms.search.loop import Reason, SearchBudget, SearchLoop, SearchOutcome
from mltool.algorithms.search.memo import EvaluationCache
from mltool.algorithms.search.pareto import scaled
from mltool.algorithms.settings import created
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, MltoolError, RequirementError, UsageError, counted, listed
from mltool.interfaces.searcher import SEVERAL_OBJECTIVES, Searcher
from mltool.jobs.evolve.goals import ObjectiveText
from mltool.jobs.evolve.problem import Problem, Solution
from mltool.runtime.run import Run

FRONT_BUDGET = 50_000
MOST_KEYS_FOR_DE = 20  # Longer permutations need the operators of `ga`.


class EvolveOptions(Struct, frozen=True):
    algorithm: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    limits: SearchBudget = field(default_factory=SearchBudget)
    checkpoint: str | None = None


class EvolveResult(Struct, frozen=True):
    problem: str
    algorithm: str
    settings: Searcher
    objectives: list[ObjectiveText]
    best: Solution  # With several objectives, the front's nearest point to the best of each.
    front: list[Solution]
    stopped: Reason
    evaluations: int
    failed: int  # Evaluations without a result.
    generations: int
    restarts: int


class History(NamedTuple):
    """After each generation."""

    evaluations: Floats
    violations: Floats
    front_sizes: Floats
    best: Floats  # A column for each objective; not finite until a point has a value.


def usual_algorithm(problem: Problem, budget: int) -> str:
    space = problem.space
    if len(problem.goals.aims) > 1:
        return "nsga2"
    if space.cities:
        return "aco"
    ordered = space.single & ~space.unordered & (space.levels != 1)
    if not ordered.any() or (~space.single).sum() > MOST_KEYS_FOR_DE:
        return "ga"
    is_short = budget < 500 * space.width and space.width <= 200
    return "cma-es" if is_short and (space.levels <= 1).all() and problem.kind != "model" else "de"


def _searcher(problem: Problem, name: str, settings: Mapping[str, object]) -> Searcher:
    searcher = created(name, Searcher, settings)
    if len(problem.goals.aims) > 1 and SEVERAL_OBJECTIVES not in searcher.tasks:
        raise UsageError(f"{name} takes one objective. Use -a nsga2, or add them up in one formula.")
    if objection := searcher.objection(problem.space):
        raise UsageError(f"{name} cannot search this problem: {objection}. Leave out -a.")
    return searcher


def evolve(problem: Problem, options: EvolveOptions, run: Run) -> tuple[EvolveResult, History]:
    if len(problem.goals.aims) > 1:
        problem.usual_budget = min(problem.usual_budget, FRONT_BUDGET)
    checkpoint = None
    if options.checkpoint:
        from mltool.jobs.evolve.checkpoint import Checkpoint

        checkpoint = Checkpoint(options.checkpoint, problem, run.seed)
    usual = usual_algorithm(problem, options.limits.evaluations or problem.usual_budget)
    name = options.algorithm or (checkpoint and checkpoint.algorithm) or usual
    search = SearchLoop(_searcher(problem, name, options.settings), problem, options.limits, run)

    def on_progress() -> None:
        _show_status(search, problem, run)
        if checkpoint:
            checkpoint.save(search)

    with ExitStack() as stack:
        if checkpoint:
            checkpoint.restore(search)
            if done := search.progress.evaluations:
                run.listener.note(f"resumed from the checkpoint after {counted(done, 'evaluation')}.")
            stack.callback(checkpoint.save, search, last=True)
        if problem.memo:
            problem.memo.after_trial = on_progress
        stack.enter_context(problem.running())
        outcome = search.finish(on_progress)
    return _result(problem, search.searcher, outcome, run), _history(problem, outcome)


def _show_status(search: SearchLoop, problem: Problem, run: Run) -> None:
    best = search.progress.best
    evaluations = len(problem.memo.trials) if problem.memo else search.progress.evaluations
    text = counted(evaluations, "evaluation")
    if best and best.violations[0]:
        text += ", none feasible"
    elif best and len(best) > 1:
        text += f", {len(best)} on the front"
    elif best:
        text += f", best {best.values[0, 0] * problem.goals.signs[0]:.7g}"
    search.show(evaluations, text)


def _result(problem: Problem, searcher: Searcher, outcome: SearchOutcome, run: Run) -> EvolveResult:
    progress = outcome.progress
    failed = _failed_runs(problem.memo, run) if problem.memo else progress.undefined
    if not progress.best:
        raise MltoolError("no evaluation finished within --time-limit")
    if math.isinf(progress.best.violations[0]):
        raise DataError(f"the result was undefined at every point tried ({progress.evaluations:,}). Check the ranges.")
    solutions = [problem.solution(progress.best.take(slice(row, row + 1))) for row in range(len(progress.best))]
    balanced = int((scaled(progress.best.values) ** 2).sum(axis=1).argmin())
    return EvolveResult(
        problem=problem.kind,
        algorithm=name_of(searcher),
        settings=searcher,
        objectives=problem.goals.aims,
        best=replace(solutions[balanced], **problem.appraise(progress.best.points[balanced])),
        front=solutions if len(problem.goals.aims) > 1 else [],
        stopped=outcome.reason,
        evaluations=progress.evaluations,
        failed=failed,
        generations=len(outcome.history),
        restarts=progress.attempt.restarts - (progress.state is None and progress.attempt.restarts > 0),
    )


def _failed_runs(memo: EvaluationCache, run: Run) -> int:
    memo.refuse_only_failures()
    failures = [trial.failure for trial in memo.in_order().values() if trial.failure]
    if failures:
        share = f"{len(failures):,} of {counted(len(memo.trials), 'run')}"
        run.listener.warn(f"{share} failed. The first one {failures[0]}")
    return len(failures)


def _history(problem: Problem, outcome: SearchOutcome) -> History:
    evaluations, violations, front_sizes = outcome.history[:, :3].T
    return History(evaluations, violations, front_sizes, outcome.history[:, 3:] * problem.goals.signs + 0.0)


def enforce_constraints(result: EvolveResult) -> None:
    if not result.best.feasible:
        broken = listed(check.constraint for check in result.best.constraints if not check.met)
        raise RequirementError(f"no point found meets every constraint; the nearest breaks {broken}")
