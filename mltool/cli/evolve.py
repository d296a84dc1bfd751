from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context

from mltool.cli.options import (
    INDEPENDENT_ROWS,
    algorithm_names,
    algorithm_option,
    cluster_command,
    names,
    option,
    pairs,
)
from mltool.core.errors import UsageError
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run

Text = str | None
Texts = list[str] | None


def _seconds(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1e9:
        raise UsageError("--time-limit and --timeout take a number of seconds above 0")
    return value


def _in(section: str, flags: str, metavar: str | None, help: str, **more: Any) -> Any:
    return option(*flags.split(), section=section, metavar=metavar, help=help, **more)


_goal, _problem, _search = partial(_in, "Goals"), partial(_in, "Problems other than a formula"), partial(_in, "Search")
_output, _selection = partial(_in, "Outputs"), partial(_in, "For --select-features")


@cluster_command
def evolve(
    context: Context,
    *,
    minimize: Annotated[Texts, _goal("--minimize", "EXPR", "An objective. Several give a Pareto front.")] = None,
    maximize: Annotated[Texts, _goal("--maximize", "EXPR", "An objective of which more is better.")] = None,
    var: Annotated[
        Texts,
        _goal("--var", "NAME=RANGE", "x=0:1, x=1e-5:1:log, n=1:9:int, m=a,b, b=bit, 'v[9]=0:1', 'p[9]=permutation'."),
    ] = None,
    subject_to: Annotated[Texts, _goal("--subject-to", "EXPR", "A constraint. Exit 4 if none meets it.")] = None,
    program: Annotated[
        Text, _problem("--command", "LINE", "Run this with each {NAME} filled in; its last line is `output`, or JSON.")
    ] = None,
    timeout: Annotated[
        float | None, _problem("--timeout", "SECONDS", "For each run; 600 unless given.", callback=_seconds)
    ] = None,
    model: Annotated[Text, _problem("--model", "MODEL", "Find the inputs with the best `prediction`.")] = None,
    choose: Annotated[Text, _problem("--choose", "DATA", "Pick rows; sums cover the chosen ones.")] = None,
    tour: Annotated[Text, _problem("--tour", "DATA", "The shortest round trip; a table or a TSPLIB file.")] = None,
    coordinates: Annotated[Texts, _problem("--coordinates", "A,B", "For --tour, unless x,y or lat,lon.")] = None,
    identifier: Annotated[Text, _problem("--id", "COL", "What to call the rows of --choose or --tour.")] = None,
    select_features: Annotated[
        Text, _problem("--select-features", "DATA", "Find the columns that predict -t best.")
    ] = None,
    target: Annotated[Text, _selection("-t --target", "COL", "The column to predict.")] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        _selection("--task", "classification|regression", "Inferred unless given."),
    ] = None,
    learner: Annotated[
        Text,
        _selection(
            "--learner",
            "NAME",
            "Judge by this; a quick boosting unless given.",
            autocompletion=algorithm_names("train"),
        ),
    ] = None,
    features: Annotated[Texts, _selection("--features", "A,B", "Select among these columns.")] = None,
    ignore: Annotated[Texts, _selection("--ignore", "A,B", "Leave these columns out.")] = None,
    group: Annotated[Text, _selection("--group", "COL", "Hold out whole groups.")] = None,
    time: Annotated[Text, _selection("--time", "COL", "Hold out later rows.")] = None,
    independent_rows: Annotated[bool, _selection("--independent-rows", None, INDEPENDENT_ROWS)] = False,
    algorithm: Annotated[
        Text, algorithm_option("evolve", "ga, pso, aco, bees, de, cma-es or nsga2; else by the problem.", "Search")
    ] = None,
    settings: Annotated[Texts, _search("-s --set", "NAME=VALUE", "A setting of the algorithm. Repeatable.")] = None,
    evaluations: Annotated[
        int | None, _search("--evaluations", "N", "Try at most so many points.", min=1, max=10**12)
    ] = None,
    time_limit: Annotated[
        float | None, _search("--time-limit", "SECONDS", "Stop after so long.", callback=_seconds)
    ] = None,
    checkpoint: Annotated[Text, _search("--checkpoint", "FILE", "Save the search here, and resume from it.")] = None,
    output: Annotated[Text, _output("-o --output", "FILE", "The result as .json, or as a table.")] = None,
    history: Annotated[Text, _output("--history", "FILE", "A table of the best value after each generation.")] = None,
    runs: Annotated[Text, _output("--runs", "FILE", "A table of every run of a command or a learner.")] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Optimise a formula, a command, a model's inputs, a selection or a tour.

    \b
    mltool evolve --minimize '(x-1)**2 + abs(y)' --var x=-5:5 --var y=-5:5 --subject-to 'x+y>=2'
    mltool evolve --minimize 'x**2' --minimize '(x-2)**2' --var x=-5:5 -o front.csv
    mltool evolve --command './simulate --n {n}' --minimize output --var n=1:64:int
    mltool evolve --model strength.json --maximize prediction --var cement=100:500
    mltool evolve --choose items.csv --maximize 'sum(value)' --subject-to 'sum(weight)<=50'
    mltool evolve --tour cities.csv
    mltool evolve --select-features data.csv -t price
    """
    from mltool.algorithms.search.loop import SearchBudget
    from mltool.jobs.evolve import job
    from mltool.jobs.evolve.files import ResultFiles
    from mltool.jobs.evolve.goals import ObjectiveText
    from mltool.jobs.evolve.request import Request, problem_of
    from mltool.render.evolve import draw_evolution

    aims = [ObjectiveText("minimize", text) for text in minimize or ()] + [
        ObjectiveText("maximize", text) for text in maximize or ()
    ]
    request = Request(
        aims=sorted(aims, key=lambda aim: list(context.params).index(aim.direction)),  # The first typed comes first.
        subject_to=subject_to or [], var=var or [], command=program, timeout=timeout, runs=runs, model=model,
        choose=choose, tour=tour, id=identifier, coordinates=names(coordinates), select_features=select_features,
        target=target, task=task, learner=learner, features=names(features), ignore=names(ignore), group=group,
        time=time, independent_rows=independent_rows,
    )  # fmt: skip
    limits = SearchBudget(evaluations, time_limit)
    options = job.EvolveOptions(algorithm, pairs(settings, "--set", "NAME=VALUE"), limits, checkpoint)
    problem = problem_of(request, reading, run)
    files = ResultFiles(problem, output, history, runs, checkpoint)
    with terminal.progress("Searching"):
        result, course = job.evolve(problem, options, run)
    written = files.write(result, course)
    terminal.report(
        lambda page: draw_evolution(page, result, course, written), lambda: result, files.use_standard_output
    )
    job.enforce_constraints(result)
