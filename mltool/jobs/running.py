"""The run that a front end hands to a workflow."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec

from mltool.core.errors import UsageError
from mltool.kernels import canary
from mltool.runtime import spill
from mltool.runtime.listener import Listener
from mltool.runtime.memory import parsed_cap, peak, spelled_size, usual_cap
from mltool.runtime.parallel import available_cpus
from mltool.runtime.run import Run

THREAD_BYTES = 20_000_000  # For the blocks that each works on.


def start_run(seed: int, threads: int | None, listener: Listener, memory: str | None = None) -> Run:
    if seed < 0 or (threads is not None and threads < 1):
        raise UsageError("the seed cannot be negative, and there must be at least one thread")
    if not hasattr(canary, "__pythran__"):
        listener.caution("the kernels are not compiled, so all is very slow. Run `pip install -e .` in the checkout.")
    cap = usual_cap() if memory is None else parsed_cap(memory)
    run = Run(seed, threads or available_cpus(), listener, memory=cap)
    return run if threads else run.for_bytes(THREAD_BYTES)


def on_cluster(
    run: Run, address: str, scratch: str | None, threads: int | None, memory: str | None
) -> AbstractContextManager[Run]:
    if not find_spec("distributed"):
        raise UsageError("--scheduler needs Dask. In mltool's folder, run: pip install '.[dask]'")
    from mltool.cluster.connection import connected

    return connected(run, address, scratch, threads, memory is not None)


@contextmanager
def within_memory(run: Run) -> Iterator[None]:
    """Round a whole job. A cap is kept by planning, so where the plan fell short, the user is told."""
    before = peak()
    try:
        yield
    finally:
        spill.end()
    if (reached := peak()) > run.memory >= before:
        run.listener.caution(f"this took {spelled_size(reached)}, which is past --memory {spelled_size(run.memory)}")
