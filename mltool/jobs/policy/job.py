"""The `policy` job: learn a policy for a maze or from a log, and evaluate it."""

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
from mltool.jobs.policy.log import StateAdvice, TransitionLog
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
from mltool.tables.files import InputFile
from mltool.tables.folders import expand
from mltool.tables.maze import Maze, is_maze, read_maze
from mltool.tables.table import Table

DEFAULT_LOG_DISCOUNT = 0.95
MAX_CELLS_FOR_Q_LEARNING = 1000  # Past this, Q-learning takes more than a moment.
CURVE_POINTS = 100


class PolicyResult(Struct, frozen=True, rename={"expected_return": "return"}):
    """What is reported of any policy. Its fields are the keys of the JSON report."""

    algorithm: str
    settings: Agent
    discount: float
    states: int
    actions: list[str]
    expected_return: float | None
    steps: int | None
    path: list[Any]  # The states of the likeliest episode.
    settled: bool  # Whether learning converged.
    curve: list[dict[str, float]]  # The learning curve.


class MazeResult(PolicyResult, frozen=True):
    """A policy for a maze, with the maze drawn in arrows."""

    slip: float
    arrows: list[str]


class LogResult(PolicyResult, frozen=True):
    """A policy from a log, with the evidence for its action in each state."""

    rows: int
    logged_return: float | None  # The expected return of the behaviour policy.
    policy: list[StateAdvice]


class _SolvedMdp(NamedTuple):
    model: PolicyModel
    result: PolicyResult
    learned: ActionValues
    choices: Ints  # The greedy state-action pair in each state, or -1 in a terminal one.


def _open_source(data: TableSource, reading: ReadOptions, run: Run) -> Maze | Table:
    """Open a maze or a log. They are told apart by content, since either may be called .txt or come through a pipe."""
    if isinstance(data, MemoryTable):
        return open_table(data, reading, run)
    files = [InputFile(file) for file in expand(data)]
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


def _create_agent(options: PolicyOptions, default_name: str) -> Agent:
    name = options.algorithm or default_name
    return created(name, Agent, options.settings)


def _from_maze(maze: Maze, options: PolicyOptions, run: Run) -> JobOutcome[PolicyResult]:
    if options.columns != LogColumns() or options.min_count > 1:
        raise UsageError(f"{maze.label} is a maze, so it has no columns to name and no rows to count")
    if options.slip is not None:
        if not 0 <= options.slip < 1:
            raise UsageError(f"{option('slip')} must be at least 0 and below 1")
        maze = replace(maze, slip=options.slip)
    agent = _create_agent(options, "q-learning" if maze.grid.size <= MAX_CELLS_FOR_Q_LEARNING else "value-iteration")
    problem = maze_problem(maze, 1.0 if agent.discount is None else agent.discount)
    solved = _solve(problem, agent, run)
    result = solved.result
    if result.steps is None or result.expected_return is None:
        is_short_sighted = result.settled and result.discount < 1
        hint = "Raise the discount." if is_short_sighted else f"Try {option('algorithm', 'value-iteration')}."
        run.listener.caution(f"the policy does not surely lead from the start to a goal. {hint}")
    path = [list(map(int, cell)) for cell in result.path]
    maze_result = MazeResult(**asdict(replace(result, path=path)), slip=maze.slip, arrows=arrows(maze, solved.model))
    return JobOutcome(maze_result, model=_stored(solved.model, problem, options))


def _from_log(table: Table, options: PolicyOptions, run: Run) -> JobOutcome[PolicyResult]:
    if options.slip is not None:
        raise UsageError(f"{option('slip')} is for a maze, and {table.label} is a table")
    agent = _create_agent(options, "value-iteration")
    discount = DEFAULT_LOG_DISCOUNT if agent.discount is None else agent.discount
    log = TransitionLog(table, options.columns, discount=discount, min_count=options.min_count, run=run)
    problem = log.problem
    solved = _solve(problem, agent, run)
    # A terminal state's choice is -1, which picks the appended count of zero.
    evidence = np.append(problem.mdp.visits, 0)[solved.choices[:-1][problem.known]].astype(np.int64)
    path = [", ".join(state) or "(end)" for state in solved.result.path]
    advice = log.advice(solved.learned.values, solved.choices)
    log_result = LogResult(
        **asdict(replace(solved.result, path=path)),
        rows=log.rows,
        logged_return=log.offline.behaviour_return(run),
        policy=advice,
    )
    return JobOutcome(log_result, model=_stored(replace(solved.model, evidence=evidence), problem, options))


def _stored(model: PolicyModel, problem: PolicyProblem, options: PolicyOptions) -> StoredModel:
    return StoredModel(model, Provenance.of(options, checksum_of_data(problem.states, problem.actions, problem.mdp)))


def _solve(problem: PolicyProblem, agent: Agent, run: Run) -> _SolvedMdp:
    """Learn the action values, take the greedy policy, and evaluate it."""
    mdp = problem.mdp
    name = name_of(agent)
    learned = agent.learn(mdp, run)
    if not learned.settled:
        rounds = counted(len(learned.curve), agent.round)
        run.listener.caution(f"{name} had not converged after {rounds}, so the policy may not be the best")
    choices = mdp.greedy_choices(learned.values)
    known = np.flatnonzero(problem.known)
    model = PolicyModel(
        algorithm=name,
        settings=asdict(agent),
        discount=mdp.discount,
        file=problem.file,
        states=replace(problem.states, codes=problem.states.codes[:, known]),
        actions=problem.actions,
        choices=np.append(mdp.actions, -1)[choices[known]].astype(np.int32),
        values=mdp.state_values(learned.values)[known],
        evidence=None,
    )
    expected_return, path = evaluate_policy(mdp, choices, run)
    result = PolicyResult(
        algorithm=name,
        settings=agent,
        discount=mdp.discount,
        states=int(np.count_nonzero(choices >= 0)),
        actions=problem.actions,
        expected_return=expected_return,
        steps=len(path) - 1 if path else None,
        path=[problem.states.spelled(state) if state < len(problem.states) else [] for state in path],
        settled=learned.settled,
        curve=_binned_curve(learned.curve, agent.round),
    )
    return _SolvedMdp(model=model, result=result, learned=learned, choices=choices)


def _binned_curve(curve: Floats, unit: str) -> list[dict[str, float]]:
    """Average the learning curve over bins that grow geometrically, since most is learned early."""
    ends = sorted(set(np.geomspace(1, len(curve), CURVE_POINTS).round().astype(int).tolist()))
    return [{unit: end, "reward": float(curve[start:end].mean())} for start, end in zip([0, *ends], ends, strict=False)]
