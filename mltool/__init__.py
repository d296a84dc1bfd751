"""Machine learning on tables. `mltool.train` and `mltool.load` are the way in from Python."""

from importlib import import_module

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # The command line imports this package too, and must not pay for pandas.
    if name in ("train", "load", "inspect", "policy", "forecast", "Model", "Policy", "MltoolError", "MltoolWarning"):
        return getattr(import_module("mltool.api"), name)
    raise AttributeError(f"module 'mltool' has no attribute {name!r}")
