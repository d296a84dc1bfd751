from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from mltool.cli.options import algorithm_option, command, names, option, pairs
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run

_log = partial(option, section="Logs")


@command
def policy(
    data: Annotated[
        str, Argument(metavar="MAZE|TRANSITIONS", help="A maze in a text file, a table, or - for standard input.")
    ],
    *,
    output: Annotated[
        str | None, option("-o", "--output", metavar="FILE", help="Save the policy, for predict.")
    ] = None,
    algorithm: Annotated[
        str | None,
        algorithm_option(
            "policy", "q-learning (the default for a small maze), sarsa, or value-iteration (the default otherwise)."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, option("-s", "--set", metavar="NAME=VALUE", help="A setting, such as discount. Repeatable.")
    ] = None,
    time_limit: Annotated[
        float | None, option("--time-limit", metavar="SECONDS", help="End on time, with the policy so far.")
    ] = None,
    slip: Annotated[
        float | None, option("--slip", metavar="P", section="Mazes", help="The chance that a move goes to one side.")
    ] = None,
    state: Annotated[
        list[str] | None, _log("--state", metavar="A,B", help="The column or columns of the state.")
    ] = None,
    action: Annotated[str | None, _log("--action", metavar="COL", help="What was done.")] = None,
    reward: Annotated[str | None, _log("--reward", metavar="COL", help="What it earned; a cost is negative.")] = None,
    next_state: Annotated[
        list[str] | None, _log("--next-state", metavar="A,B", help="The state that followed.")
    ] = None,
    done: Annotated[str | None, _log("--done", metavar="COL", help="True where an episode ended.")] = None,
    min_count: Annotated[
        int, _log("--min-count", metavar="N", min=1, max=2**31, help="Pass over actions tried less often in a state.")
    ] = 1,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Learn what to do from rewards and penalties. A maze is drawn with # wall, . floor, S start, G goal and
    X hazard. A log has the columns state, action, reward, next_state and done.

    \b
    mltool policy maze.txt -a sarsa
    mltool policy offers.csv -s discount=0.9 -o policy.json
    mltool predict policy.json customers.csv --keep all
    """
    from mltool.jobs.policy.job import PolicyOptions, learn_policy, open_source
    from mltool.jobs.policy.transitions import LogColumns
    from mltool.render.policy import draw_policy, policy_json
    from mltool.tables.files import identities
    from mltool.tables.output import Output, is_standard_output

    columns = LogColumns(names(state), action, reward, names(next_state), done)
    options = PolicyOptions(algorithm, pairs(settings, "--set", "NAME=VALUE"), slip, columns, min_count, time_limit)
    source = open_source(data, reading, run)
    destination = None if output is None else Output(output, identities(data))
    with terminal.progress("Learning"):
        model, result = learn_policy(source, options, run)
    if destination:
        model.save(destination)
    terminal.report(
        lambda page: draw_policy(page, result, output), lambda: policy_json(result, output), is_standard_output(output)
    )
