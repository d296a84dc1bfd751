"""The pages that are drawn from the code."""

import pytest

from docs.generator import REFERENCES
from tests.helpers import ROOT


@pytest.mark.parametrize("name", REFERENCES)
def test_a_reference_is_fresh(name):
    is_fresh = (ROOT / "docs" / name).read_text(encoding="utf-8") == REFERENCES[name]()
    assert is_fresh, f"docs/{name} is stale. Run `make references`, and commit the result."
