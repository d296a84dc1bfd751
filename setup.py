"""Compiles mltool/kernels with Pythran. Everything else is declared in pyproject.toml."""

import os
import platform
import re
import shutil
import sys
import threading
from pathlib import Path

import gast
from pythran import generate_cxx
from pythran.backend import CxxFunction
from pythran.config import cfg, make_extension
from pythran.spec import spec_parser
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

KERNELS = Path("mltool/kernels")
SOURCES = sorted(KERNELS.glob("*.py"))
# Forward substitution miscompiles: it moves a read past a write made through a view.
SAFE_PASSES = [name for name in cfg.get("pythran", "optimizations").split() if "ForwardSubst" not in name]
# No fused multiply-add and no -march=native, so that compiled kernels round as their source does.
FLAGS = ["-O3", "-g0", "-w", "-ffp-contract=off"]
if platform.machine() == "x86_64":
    FLAGS.append("-march=x86-64-v2")


def never_negative(self: CxxFunction, index: object) -> bool:
    """Return whether a subscript can skip the test for a negative index.

    All but slices can, since kernels never count from the end.
    """
    return not any(isinstance(part, gast.Slice) for part in getattr(index, "elts", [index]))


CxxFunction.all_positive = never_negative


def with_cached_types(code: str) -> str:
    """Wrap each deduced type in a struct, which the compiler then works out only once.

    GCC expands a chain of bare typedefs afresh at every mention. That is exponential in the length of a
    function: minutes and gigabytes for the tree kernels, against seconds this way.
    """
    cached = r"struct \2_ { typedef \1 type; }; typedef typename \2_::type \2;"
    return re.sub(r"typedef (.*) (__type\d+);", cached, code)


class BuildKernels(build_ext):
    """Translates each kernel module to C++ with Pythran, and compiles it."""

    translating = threading.Lock()  # Pythran takes one kernel at a time, while the other threads compile.

    def build_extensions(self) -> None:
        if not shutil.which(self.compiler.compiler_cxx[0]):
            sys.exit("mltool needs a C++ compiler: `apt install g++`, or `xcode-select --install` on macOS.")
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        with self.translating:
            extension.sources = [self.translate(Path(extension.sources[0]))]
        super().build_extension(extension)

    def translate(self, source: Path) -> str:
        """Write a kernel's C++ into the build folder, touching the file only when the code changed."""
        python = source.read_text(encoding="utf-8")
        module, _ = generate_cxx(source.stem, python, spec_parser(python), SAFE_PASSES, str(KERNELS))
        code = with_cached_types(str(module))
        target = Path(self.build_temp, source.stem + ".cpp")
        if not target.exists() or target.read_text(encoding="utf-8") != code:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(code, encoding="utf-8")
        return str(target)


class WholeSource(sdist):
    """A source distribution with all that `make demo` and `make test` need."""

    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        found = (path for folder in ("benchmarks", "docs", "sample_data", "tests") for path in Path(folder).rglob("*"))
        more = [str(path) for path in found if path.is_file() and path.suffix != ".pyc"]
        super().make_release_tree(base_dir, sorted({*files, *more, "CHANGELOG.md", "Makefile"}))


def kernel_extension(source: Path) -> Extension:
    """Return the extension module that a kernel's source file is built into."""
    options = make_extension(python=True, config=["compiler.blas=none"])
    options = {name: value for name, value in options.items() if name not in ("cc", "cxx")}
    options["extra_compile_args"] += FLAGS
    return Extension(f"mltool.kernels.{source.stem}", [source.as_posix()], **options)


setup(
    ext_modules=[kernel_extension(source) for source in SOURCES if b"# pythran export" in source.read_bytes()],
    cmdclass={"build_ext": BuildKernels, "sdist": WholeSource},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
