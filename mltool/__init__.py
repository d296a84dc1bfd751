"""Machine learning on tables. `mltool.train` and `mltool.load` are the way in from Python."""

from importlib import import_module

__version__ = "0.1.0"

_MODULES = {
    "train": "api.training",
    "compare": "api.training",
    "load": "api.model",
    "Model": "api.model",
    "inspect": "api.inspection",
    "forecast": "api.forecast",
    "policy": "api.policy",
    "Policy": "api.policy",
    "MltoolWarning": "api.calls",
    "MltoolError": "core.errors",
}


def __getattr__(name: str) -> object:
    # The command line imports this package too, and must not pay for all of it.
    if name in _MODULES:
        return getattr(import_module(f"mltool.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'mltool' has no attribute {name!r}")
