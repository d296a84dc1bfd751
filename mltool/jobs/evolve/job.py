"""One search of any problem, from the choice of algorithm to the result."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from mltool.algorithms.registry import name_of
from mltool.algorithms.search.evaluation_cache import EvaluationCache
from mltool.algorithms.search.loop import SearchBudget, SearchLoop, SearchOutcome
from mltool.algorithms.search.pareto import scaled
from mltool.algorithms.settings import created
from mltool.core.errors import DataError, MltoolError, RequirementError, UsageError, counted, listed
from mltool.core.option_names import option
from mltool.interfaces.searcher import SEVERAL_OBJECTIVES, Searcher
from mltool.jobs.evolve.files import ResultFiles
from mltool.jobs.evolve.problem import Problem
from mltool.jobs.evolve.problems import problem_of
from mltool.jobs.evolve.result import EvolveResult, History
from mltool.jobs.files import checked_outputs
from mltool.jobs.outcome import JobOutcome
from mltool.options.evolve import EvolveOptions
from mltool.runtime.run import Run
from mltool.tables.output import Output

FRONT_BUDGET = 50_000
MOST_KEYS_FOR_DE = 20  # Longer permutations need the operators of `ga`.


def usual_algorithm(problem: Problem, budget: int) -> str:
    space = problem.space
    if len(problem.goals.aims) > 1:
        return "nsga2"
    if space.cities:
        return "aco"
    ordered = space.single & ~space.unordered & (space.cardinalities != 1)
    if not ordered.any() or (~space.single).sum() > MOST_KEYS_FOR_DE:
        return "ga"
    is_short = budget < 500 * space.width and space.width <= 200
    return "cma-es" if is_short and (space.cardinalities <= 1).all() and problem.kind != "model" else "de"


def _searcher(problem: Problem, name: str, settings: Mapping[str, object]) -> Searcher:
    searcher = created(name, Searcher, settings)
    if len(problem.goals.aims) > 1 and SEVERAL_OBJECTIVES not in searcher.tasks:
        raise UsageError(
            f"{name} takes one objective. Use {option('algorithm', 'nsga2')}, or add them up in one formula."
        )
    if objection := searcher.objection(problem.space):
        raise UsageError(f"{name} cannot search this problem: {objection}. Leave out {option('algorithm')}.")
    return searcher


class FinishedSearch(NamedTuple):
    result: EvolveResult
    history: History
    written: dict[str, str]  # The path of each output, by what it holds.


def evolve(options: EvolveOptions, run: Run) -> JobOutcome[FinishedSearch]:
    """Search for the best point of a problem, and write what was found."""
    outputs = checked_outputs(options)
    problem = problem_of(options, run)
    files = ResultFiles(problem, outputs)
    result, history = _search(problem, options, outputs.get("checkpoint"), run)
    return JobOutcome(
        FinishedSearch(result, history, files.write(result, history)), failure=_broken_constraints(result)
    )


def _search(
    problem: Problem, options: EvolveOptions, saved_to: Output | None, run: Run
) -> tuple[EvolveResult, History]:
    if len(problem.goals.aims) > 1:
        problem.default_budget = min(problem.default_budget, FRONT_BUDGET)
    checkpoint = None
    if saved_to:
        from mltool.jobs.evolve.checkpoint import Checkpoint

        checkpoint = Checkpoint(saved_to, problem, run.seed)
    usual = usual_algorithm(problem, options.evaluations or problem.default_budget)
    name = options.algorithm or (checkpoint and checkpoint.algorithm) or usual
    search = SearchLoop(
        _searcher(problem, name, options.settings), problem, SearchBudget(options.evaluations, options.time_limit), run
    )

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
        raise MltoolError(f"no evaluation finished within {option('time_limit')}")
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


def _broken_constraints(result: EvolveResult) -> RequirementError | None:
    if result.best.feasible:
        return None
    broken = listed(check.constraint for check in result.best.constraints if not check.met)
    return RequirementError(f"no point found meets every constraint; the nearest breaks {broken}")
