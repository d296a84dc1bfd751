"""The run that a front end hands to a workflow."""

from mltool.core.errors import UsageError
from mltool.core.listener import Listener
from mltool.core.parallel import available_cpus
from mltool.core.run import Run
from mltool.kernels import canary


def start_run(seed: int, threads: int | None, listener: Listener) -> Run:
    if seed < 0 or (threads is not None and threads < 1):
        raise UsageError("the seed cannot be negative, and there must be at least one thread")
    if not hasattr(canary, "__pythran__"):
        listener.caution("the kernels are not compiled, so all is very slow. Run `pip install -e .` in the checkout.")
    return Run(seed, threads or available_cpus(), listener)
