"""A result's fields under their JSON keys, which may differ from its attributes' names."""

from typing import Any

from msgspec import Struct
from msgspec.structs import astuple


def by_json_key(result: Struct) -> dict[str, Any]:
    """Return the fields as `asdict` does, but under the names that `field(name=...)` gives them."""
    return dict(zip(result.__struct_encode_fields__, astuple(result), strict=True))
