"""The search for target leakage, with the checks that suit each kind of target."""

from mltool.columns.leak import MIN_ROWS, Leak
from mltool.core.arrays import sorted_distinct
from mltool.inspection.leakage.classes import class_leaks
from mltool.inspection.leakage.copies import monotone_copies
from mltool.inspection.leakage.formulas import exact_formulas
from mltool.inspection.leakage.lags import without_lags
from mltool.inspection.leakage.sampling import independent_rows, sample_of
from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Run

REGRESSION_ROWS = 1000
MAX_DISCRETE_VALUES = 20


def find_leaks(dataset: Dataset, run: Run) -> list[Leak]:
    """Return the columns that give the target away, alone or together. A numeric target must be in its own units."""
    rows = independent_rows(dataset)
    if len(rows) < MIN_ROWS:
        return []
    if dataset.classes:
        labels = dataset.labels or list(map(str, range(dataset.classes)))
        return class_leaks(dataset, rows, labels, run)

    sample = sample_of(rows, REGRESSION_ROWS)
    candidates = [*exact_formulas(dataset, sample), *monotone_copies(dataset, sample)]
    found = without_lags(candidates, dataset, rows)
    if all(len(sorted_distinct(dataset.y[part])) <= MAX_DISCRETE_VALUES for part in (sample, rows)):
        found += class_leaks(dataset, rows, None, run)  # A rating, say, which a category can spell out.
    leaks = []
    named = set[str]()
    for leak in found:
        if not named.issuperset(leak.columns):
            leaks.append(leak)
            named.update(leak.columns)
    return leaks
