"""From a maze or a log to a policy, and the account of it."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from mltool.algorithms.registry import name_of
from mltool.algorithms.reinforcement.agent import ActionValues, Agent
from mltool.algorithms.reinforcement.policy_evaluation import evaluate_policy
from mltool.algorithms.settings import created
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import UsageError, counted
from mltool.core.option_names import option
from mltool.jobs.files import checked_outputs, open_table
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.policy.log import Advice, Log
from mltool.jobs.policy.maze import arrows, maze_problem
from mltool.jobs.policy.problem import PolicyProblem
from mltool.modelfile.policy import PolicyModel
from mltool.modelfile.provenance import Provenance, checksum_of_data
from mltool.modelfile.stored import StoredModel
from mltool.options.declaration import MemoryTable, TableSource
from mltool.options.policy import LogColumns, PolicyOptions
from mltool.options.reading import ReadOptions
from mltool.preparation.goal import with_time_limit
from mltool.runtime.run import Run
from mltool.tables.files import InputFile, expand
from mltool.tables.maze import Maze, is_maze, read_maze
from mltool.tables.table import Table

LOG_DISCOUNT = 0.95
MOST_CELLS_TO_PLAY = 1000  # Past this, learning by trial takes more than a moment.
CURVE_POINTS = 100


class PolicyResult(Struct, frozen=True, rename={"expected_return": "return"}):
    algorithm: str
    settings: Agent
    discount: float
    states: int
    actions: list[str]
    expected_return: float | None
    steps: int | None
    path: list[Any]
    settled: bool
    curve: list[dict[str, float]]


class MazeResult(PolicyResult, frozen=True):
    slip: float
    arrows: list[str]


class LogResult(PolicyResult, frozen=True):
    rows: int
    logged_return: float | None
    policy: list[Advice]


class _Solution(NamedTuple):
    model: PolicyModel
    result: PolicyResult
    learned: ActionValues
    choices: Ints


def _open_source(data: TableSource, reading: ReadOptions, run: Run) -> Maze | Table:
    """Told apart by what the file holds, since either may be called .txt or come through a pipe."""
    if isinstance(data, MemoryTable):
        return open_table(data, reading, run)
    files = [InputFile(path) for path in expand(data)]
    if len(files) == 1 and is_maze(files[0], reading):
        if reading.where:
            raise UsageError(f"{option('where')} is for a log, and {files[0].label} is a maze")
        return read_maze(files[0], reading, run.listener)
    return Table.of_files(files, reading, run)


def policy(options: PolicyOptions, run: Run) -> JobOutcome[PolicyResult]:
    """Learn what to do in each state of a maze or a log, and save that."""
    output = checked_outputs(options).get("output")
    source = _open_source(options.data, options.reading, run)
    run = with_time_limit(run, options.time_limit)
    outcome = _from_maze(source, options, run) if isinstance(source, Maze) else _from_log(source, options, run)
    if output and outcome.model:
        outcome.model.save(output)
    return outcome


def _agent(options: PolicyOptions, usual: str) -> Agent:
    name = options.algorithm or usual
    return created(name, Agent, options.settings)


def _from_maze(maze: Maze, options: PolicyOptions, run: Run) -> JobOutcome[PolicyResult]:
    if options.columns != LogColumns() or options.min_count > 1:
        raise UsageError(f"{maze.label} is a maze, so it has no columns to name and no rows to count")
    if options.slip is not None and not 0 <= options.slip < 1:
        raise UsageError(f"{option('slip')} must be at least 0 and below 1")
    maze = maze if options.slip is None else replace(maze, slip=options.slip)
    agent = _agent(options, "q-learning" if maze.grid.size <= MOST_CELLS_TO_PLAY else "value-iteration")
    problem = maze_problem(maze, 1.0 if agent.discount is None else agent.discount)
    model, result, _, _ = _solve(problem, agent, run)
    if result.steps is None or result.expected_return is None:
        advice = (
            "Raise the discount."
            if result.settled and model.discount < 1
            else f"Try {option('algorithm', 'value-iteration')}."
        )
        run.listener.caution(f"the policy does not surely lead from the start to a goal. {advice}")
    path = [list(map(int, cell)) for cell in result.path]
    found = MazeResult(**asdict(replace(result, path=path)), slip=maze.slip, arrows=arrows(maze, model))
    return JobOutcome(found, model=_stored(model, problem, options))


def _from_log(table: Table, options: PolicyOptions, run: Run) -> JobOutcome[PolicyResult]:
    if options.slip is not None:
        raise UsageError(f"{option('slip')} is for a maze, and {table.label} is a table")
    agent = _agent(options, "value-iteration")
    log = Log(
        table, options.columns, LOG_DISCOUNT if agent.discount is None else agent.discount, options.min_count, run
    )
    model, result, learned, choices = _solve(log.problem, agent, run)
    evidence = np.append(log.problem.world.visits, 0)[choices[:-1][log.problem.known]].astype(np.int64)
    path = [", ".join(state) or "(end)" for state in result.path]
    advice = log.advice(learned.values, choices)
    found = LogResult(
        **asdict(replace(result, path=path)), rows=log.rows, logged_return=log.own_return(), policy=advice
    )
    return JobOutcome(found, model=_stored(replace(model, evidence=evidence), log.problem, options))


def _stored(model: PolicyModel, problem: PolicyProblem, options: PolicyOptions) -> StoredModel:
    return StoredModel(model, Provenance.of(options, checksum_of_data(problem.states, problem.actions, problem.world)))


def _solve(problem: PolicyProblem, agent: Agent, run: Run) -> _Solution:
    world, name, known = problem.world, name_of(agent), np.flatnonzero(problem.known)
    learned = agent.learn(world, run)
    if not learned.settled:
        rounds = counted(len(learned.curve), agent.round)
        run.listener.caution(f"{name} had not settled after {rounds}, so the policy may not be the best")
    choices = world.greedy_choices(learned.values)
    model = PolicyModel(
        name,
        asdict(agent),
        world.discount,
        problem.file,
        replace(problem.states, codes=problem.states.codes[:, known]),
        problem.actions,
        np.append(world.actions, -1)[choices[known]].astype(np.int32),
        world.state_values(learned.values)[known],
        None,
    )
    expected, path = evaluate_policy(world, choices, run)
    result = PolicyResult(
        name,
        agent,
        world.discount,
        int(np.count_nonzero(choices >= 0)),
        problem.actions,
        expected,
        len(path) - 1 if path else None,
        [problem.states.spelled(state) if state < len(problem.states) else [] for state in path],
        learned.settled,
        _thinned(learned.curve, agent.round),
    )
    return _Solution(model, result, learned, choices)


def _thinned(curve: Floats, unit: str) -> list[dict[str, float]]:
    """Means over stretches that grow longer, since most is learned early."""
    ends = sorted(set(np.geomspace(1, len(curve), CURVE_POINTS).round().astype(int).tolist()))
    return [{unit: end, "reward": float(curve[start:end].mean())} for start, end in zip([0, *ends], ends, strict=False)]
