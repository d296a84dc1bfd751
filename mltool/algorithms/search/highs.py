"""A script that runs SciPy's `milp`, which is HiGHS, for a `HelperProcess`.

HiGHS cannot be interrupted, and prints to standard output whatever its options say, so it gets a process of its own.
"""

import os
import pickle
import sys
import threading
from typing import IO, Any


def solve(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the result of `milp` for these keyword arguments."""
    from scipy.optimize import milp

    return dict(milp(**arguments))


def _answer(arguments: dict[str, Any], replies: IO[bytes]) -> None:
    try:
        reply = pickle.dumps(solve(arguments))
    except Exception as error:
        reply = pickle.dumps(error)
    replies.write(reply)
    replies.flush()


def serve() -> None:
    """Solve on other threads, so as to exit as soon as the input closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        while True:
            threading.Thread(target=_answer, args=(pickle.load(sys.stdin.buffer), replies)).start()
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
