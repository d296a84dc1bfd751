"""Runs a kernel both compiled and as plain Python, which also finds indices out of bounds."""

import copy
import importlib
import re
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

import numpy as np

import mltool.kernels

KERNELS = Path(mltool.kernels.__file__).parent  # An installed wheel's, when that is under test.

# The same folder as a second package, in which only the .py files can be found.
_SOURCES_ONLY = f"{KERNELS}/."
sys.path_importer_cache[_SOURCES_ONLY] = FileFinder(str(KERNELS), (SourceFileLoader, [".py"]))
sys.modules["interpreted"] = ModuleType("interpreted")
sys.modules["interpreted"].__path__ = [_SOURCES_ONLY]


def exports():
    """Return every exported kernel, as module.function."""
    found = ((path.stem, re.findall(r"# pythran export (\w+)", path.read_text())) for path in KERNELS.glob("*.py"))
    return sorted({f"{module}.{function}" for module, functions in found for function in functions})


def compiled(name):
    """Return the compiled kernel that module.function names."""
    module, function = name.split(".")
    loaded = importlib.import_module(f"mltool.kernels.{module}")
    assert hasattr(loaded, "__pythran__"), f"{module} is not compiled"
    return getattr(loaded, function)


def assert_twins_agree(name, *arguments, kernel=None):
    """Run a kernel compiled and interpreted, and return its result.

    The result, and every array that was passed, must be equal to the last bit.
    """
    module, function = name.split(".")
    source = importlib.import_module(f"interpreted.{module}")
    assert not hasattr(source, "__pythran__")
    copies = copy.deepcopy(arguments)
    result = (kernel or compiled(name))(*arguments)
    with np.errstate(over="ignore"):  # Hashes wrap round on purpose.
        expected = getattr(source, function)(*copies)
    np.testing.assert_equal((result, arguments), (expected, copies), err_msg=name)
    return result


def spy_on(monkeypatch, *modules):
    """Check every call that mltool makes into these kernel modules. Returns the set of kernels called."""
    called = set()
    for name in (name for name in exports() if name.split(".")[0] in modules):
        kernel = compiled(name)

        def checked(*arguments, name=name, kernel=kernel):
            called.add(name)
            return assert_twins_agree(name, *arguments, kernel=kernel)

        for module in [module for key, module in sys.modules.items() if key.startswith("mltool.")]:
            for attribute in [attribute for attribute, value in vars(module).items() if value is kernel]:
                monkeypatch.setattr(module, attribute, checked)
    return called


def exports_of(*modules):
    """Return the exported kernels of these modules, as module.function."""
    return {name for name in exports() if name.split(".")[0] in modules}
