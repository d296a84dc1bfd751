from typing import Annotated

from typer import Argument

from mltool.cli.options import algorithm_names, command
from mltool.render.terminal import Terminal


@command
def algorithms(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="An algorithm to show in full.", autocompletion=algorithm_names())
    ] = None,
    *,
    terminal: Terminal,
) -> None:
    """List the algorithms, or show one's settings and an example.

    \b
    mltool algorithms boosting
    """
    from mltool.jobs.algorithms import list_algorithms
    from mltool.render.algorithms import draw_algorithms

    result = list_algorithms(name)
    terminal.report(lambda page: draw_algorithms(page, result), lambda: result)
