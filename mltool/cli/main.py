"""The process: start at once, turn every failure into a line and an exit code, and leave at once."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn, TextIO

from mltool.runtime.environment import configure_libraries

BUG_HINT = "This is a bug in mltool; MLTOOL_DEBUG=1 shows where."


class Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so that temporary files are removed."""


def _terminate(number: int, frame: object) -> NoReturn:
    raise Terminated(128 + number)


def _answer_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _terminate)
    # A signal that lands between two reads of a quiet pipe is not seen until something breaks the next read.
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.25, 0.25)


def _buffered(stream: TextIO | None, descriptor: int) -> TextIO:
    """Under PYTHONUNBUFFERED, a write that a signal breaks would lose the rest of its text."""
    if stream is None:  # Closed, as by >&-. Writes must still fail, and not reach the next file to get its number.
        os.dup2(os.open(os.devnull, os.O_RDONLY), descriptor)
    encoding = stream.encoding if stream else "utf-8"
    return open(descriptor, "w", buffering=1, encoding=encoding, errors="backslashreplace", closefd=False)


def main() -> NoReturn:
    gc.disable()  # Imports make many objects and no garbage.
    configure_libraries()
    if os.name == "posix":
        _answer_signals()
    sys.stdout, sys.stderr = _buffered(sys.stdout, 1), _buffered(sys.stderr, 2)
    code = execute(sys.argv[1:])
    with suppress(OSError):
        sys.stderr.flush()
    atexit._run_exitfuncs()  # With no home to write in, Matplotlib has a temporary folder to remove.
    os._exit(code)  # Tearing down the interpreter would take longer than a small job does.


def execute(arguments: list[str]) -> int:
    try:
        _run_and_commit(arguments)
    except KeyboardInterrupt as interruption:
        return int(interruption.args[0]) if isinstance(interruption, Terminated) else 130
    except SystemExit as ending:  # Typer's completion ends so, and fish reads the code.
        return int(ending.code or 0)
    except BrokenPipeError:
        return 141
    except Exception as error:
        if os.environ.get("MLTOOL_DEBUG"):
            raise
        return _explain(error)
    return 0


# CPython keeps frames in blocks of 16 KB, and maps and unmaps one at every call that crosses the end of a block. A
# loop at such a depth, as in NumPy's import, loses milliseconds. A large frame here gets a block with room for all.
execute.__code__ = execute.__code__.replace(co_stacksize=2**15)


def _run_and_commit(arguments: list[str]) -> None:
    """Run a command as one transaction, so that its files replace the old ones only after its report is out."""
    from mltool.cli.app import run_command
    from mltool.core.errors import RequirementError
    from mltool.tables.output import output_transaction

    ending = None
    with output_transaction():
        try:
            run_command(arguments)
            sys.stdout.flush()
        except (RequirementError, BrokenPipeError) as error:  # A failed gate keeps its report, and `| head` its model.
            ending = error
    if ending:
        raise ending


def _explain(error: Exception) -> int:
    from mltool.core.errors import MltoolError
    from mltool.core.option_names import spelled
    from mltool.options.flags import as_flag
    from mltool.render.terminal import complain

    if isinstance(error, MltoolError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "out of memory"
    elif isinstance(error, OSError):
        message = error.strerror or str(error)
    else:
        message = f"{type(error).__name__}: {error}. {BUG_HINT}"
    with suppress(OSError):
        complain("error", spelled(message, as_flag))
    return error.exit_code if isinstance(error, MltoolError) else 1
