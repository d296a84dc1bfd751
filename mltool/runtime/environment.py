"""What mltool changes in its own environment, which the programs that it runs must not inherit."""

import os

_SETTINGS = {
    # BLAS gives other bits on other thread counts, so it runs on one, from our own threads.
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    # Arrow's own allocator claims huge pages, which a short process never repays, and shares none with NumPy.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_replaced: dict[str, str | None] = {}


def configure_libraries() -> None:
    """Before they are imported."""
    _replaced.update({name: os.environ.get(name) for name in _SETTINGS})
    os.environ.update(_SETTINGS)


def users_environment() -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **_replaced}.items() if value is not None}
