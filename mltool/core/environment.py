"""What mltool changes in its own environment, which the programs that it runs must not inherit."""

import os

_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_replaced: dict[str, str | None] = {}


def use_one_blas_thread() -> None:
    """BLAS gives other bits on other thread counts, so it runs on one, from our own threads."""
    _replaced.update({name: os.environ.get(name) for name in _BLAS_THREADS})
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))


def users_environment() -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **_replaced}.items() if value is not None}
