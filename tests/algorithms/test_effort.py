"""A fit that would take too long is refused before it starts."""

import time

import pytest

from mltool.algorithms.feasibility import refuse_if_too_slow
from mltool.algorithms.linear.logistic import Logistic
from mltool.core.errors import DataError
from mltool.core.option_names import as_keyword, spelled
from mltool.runtime.run import Run


def test_a_hopeless_run_is_refused_unless_the_time_limit_allows_it():
    refuse_if_too_slow(Logistic(), 600, "9 rows", "boosting", Run())
    refuse_if_too_slow(Logistic(), 36_000, "9 rows", "boosting", Run(deadline=time.monotonic() + 40_000))
    for run in (Run(), Run(deadline=time.monotonic() + 60)):
        with pytest.raises(DataError, match=r"logistic would take about 10 hours .* on 9 rows") as refusal:
            refuse_if_too_slow(Logistic(), 36_000, "9 rows", "boosting", run)
        assert "Use algorithm='boosting'" in spelled(str(refusal.value), as_keyword)
