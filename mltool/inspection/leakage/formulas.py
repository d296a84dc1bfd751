"""Target leakage in regression: columns of which the target is a weighted sum or a product, to within rounding."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from mltool.columns.leak import MIN_FILLED, MIN_ROWS, Leak, allowed_outliers, inliers, rms
from mltool.core.arrays import Floats, Ints, Mask
from mltool.core.errors import listed, quoted
from mltool.inspection.leakage.lags import LeakCandidate
from mltool.inspection.leakage.sampling import matrix_at
from mltool.interfaces.dataset import Dataset, Numbers

SAMPLE_ROWS = 400
MAX_FORMULAS = 8
MAX_TERMS = 24
ROWS_PER_TERM = 6
MAX_PAIRED_COLUMNS = 200
MIN_GAIN = 0.05  # The share of the remaining squared error that one more term must remove.
MIN_ERROR_GROWTH = 1.3  # Without a term, for that term to be named.
# Of the target's mean absolute deviation.
NEGLIGIBLE_ERROR = 0.003
MAX_ROUNDING_ERROR = 0.12


class _Regression(Struct, frozen=True, kw_only=True):
    """A least-squares fit of the target to some columns, which are its terms."""

    terms: list[int]
    weights: Floats
    intercept: float
    rows: Ints  # The inliers, among the rows that all terms fill.
    error: float
    is_exact: bool


def exact_formulas(dataset: Dataset, sample: Ints) -> Iterator[LeakCandidate]:
    """Yield a candidate for each set of two or more numbers or dates that makes up the target."""
    sample = sample[:SAMPLE_ROWS]
    columns = [column for column in dataset.columns if isinstance(column, Numbers)]
    if len(columns) < 2:
        return
    x = matrix_at(columns, sample)
    y = dataset.y[sample]
    is_sparse = np.isnan(x).mean(axis=1) > 1 - MIN_FILLED
    is_unused = np.ones(len(columns), bool)
    for is_product in (False, True):
        search = _StepwiseSearch(_additive_terms(x, is_sparse, is_product), y, is_product)
        for _ in range(MAX_FORMULAS):
            if not (found := search.exact_regression(is_unused)):
                break
            is_unused[found.terms] = False
            if len(found.terms) > 1:
                yield _candidate(found, [columns[at] for at in found.terms], is_sparse[found.terms], is_product)


def _logarithms(values: Floats) -> Floats:
    return np.log(np.abs(np.where(values == 0, np.nan, values)))


def _additive_terms(x: Floats, is_sparse: Mask, is_product: bool) -> Floats:
    """Return the terms to add up. In a mostly empty column, such as a discount, a missing value adds nothing."""
    x = _logarithms(x) if is_product else x
    return np.where(is_sparse[:, None] & np.isnan(x), 0, x) if is_sparse.any() else x


def _residuals(y: Floats, sums: Floats, is_product: bool) -> Floats:
    """Return the residuals in the target's units."""
    return np.abs(y) - np.exp(np.minimum(sums, 300)) if is_product else y - sums


def _rounding_step(y: Floats) -> float:
    """The largest power of ten, from a thousand down to a millionth, that divides every value; or else 0."""
    steps = 10.0 ** np.arange(3, -7, -1)
    multiples = y / steps[:, None]
    return float(steps[(np.abs(multiples - multiples.round()) < 1e-4).all(axis=1)].max(initial=0))


class _StepwiseSearch:
    """Stepwise selection for a least-squares fit that may ignore a few outliers. A product is a sum of logarithms."""

    def __init__(self, x: Floats, y: Floats, is_product: bool) -> None:
        self._x = x
        self._y = y
        self._is_product = is_product
        self._target = _logarithms(y) if is_product else y
        self._rows = np.flatnonzero(~np.isnan(self._target))
        self._step = _rounding_step(y)
        is_filled = ~np.isnan(x)
        means = np.where(is_filled, x, 0).sum(axis=1) / np.maximum(is_filled.sum(axis=1), 1)
        self._imputed = np.where(is_filled, x - means[:, None], 0)
        self._is_usable = is_filled[:, self._rows].sum(axis=1) >= max(MIN_ROWS, MIN_FILLED * len(self._rows))

    def exact_regression(self, is_unused: Mask) -> _Regression | None:
        """Add unused columns until the fit is exact, then drop those that it does not need. None if it never is."""
        is_unused = is_unused & self._is_usable
        if np.count_nonzero(is_unused) < 2:
            return None
        fit = self._fitted(self._best_pair(np.flatnonzero(is_unused)))
        while fit and not fit.is_exact:
            term = self._best_addition(fit, is_unused)
            fit = None if term is None else self._fitted([*fit.terms, term])
        if not fit:
            return None
        for term in fit.terms:
            smaller = self._fitted([other for other in fit.terms if other != term])
            if smaller and (smaller.is_exact or smaller.error < MIN_ERROR_GROWTH * fit.error):
                fit = smaller
        return fit

    def _best_pair(self, unused: Ints) -> list[int]:
        """Return the two columns that explain most.

        Neither term of a difference need correlate with the target alone.
        """
        x = _unit_vectors(self._imputed[:, self._rows])[unused]
        target = _unit_vectors(self._target[None, self._rows])[0]
        best = np.argsort(-np.abs(x @ target), kind="stable")[:MAX_PAIRED_COLUMNS]
        explained = _explained_by_pairs(x[best], ~np.isnan(self._x[unused[best]][:, self._rows]), target)
        np.fill_diagonal(explained, -1)
        return [int(unused[best[at]]) for at in np.unravel_index(explained.argmax(), explained.shape)]

    def _best_addition(self, fit: _Regression, is_unused: Mask) -> int | None:
        """Return the column that would reduce the squared error most, or None if none reduces it enough."""
        x = _unit_vectors(self._imputed[:, fit.rows])
        basis = np.linalg.qr(x[fit.terms].T)[0]
        target = _unit_vectors(self._target[None, fit.rows])[0]
        unexplained = target - basis @ (target @ basis)
        gains = is_unused * (x @ unexplained) ** 2 / np.maximum(1 - np.square(x @ basis).sum(axis=1), 1e-12)
        gains[fit.terms] = 0
        return int(gains.argmax()) if gains.max() > MIN_GAIN * (unexplained @ unexplained) else None

    def _fitted(self, terms: list[int]) -> _Regression | None:
        """Fit the target to these terms, ignoring a few outliers. None if they leave too few rows to tell."""
        terms = sorted(terms)
        rows = self._rows[~np.isnan(self._x[terms][:, self._rows]).any(axis=0)]
        min_rows = max(MIN_ROWS, MIN_FILLED * len(self._rows), ROWS_PER_TERM * len(terms))
        if not 0 < len(terms) <= MAX_TERMS or len(rows) < min_rows:
            return None
        x = self._x[terms][:, rows].T
        y = self._y[rows]
        target = self._target[rows]
        if np.count_nonzero(y != np.sort(y)[len(y) // 2]) < ROWS_PER_TERM * len(terms):
            return None
        outliers = allowed_outliers(y)
        is_inlier = np.ones(len(y), bool)
        for _ in range(3):
            centre = x[is_inlier].mean(axis=0)
            target_mean = target[is_inlier].mean()
            weights = np.linalg.lstsq(x[is_inlier] - centre, target[is_inlier] - target_mean)[0]
            residuals = _residuals(y, (x - centre) @ weights + target_mean, self._is_product)
            is_inlier = inliers(residuals, outliers)
        sizes = np.abs(y[is_inlier]) if self._is_product else y[is_inlier]
        spread = np.abs(sizes - sizes.mean()).mean()
        rounding = self._step * np.sqrt((len(terms) + 2) / 12)  # Of the target and each term, with one to spare.
        tolerance = np.clip(rounding, NEGLIGIBLE_ERROR * spread, MAX_ROUNDING_ERROR * spread)
        error = rms(residuals[is_inlier])
        return _Regression(
            terms=terms,
            weights=weights,
            intercept=float(target_mean - centre @ weights),
            rows=rows[is_inlier],
            error=error,
            is_exact=bool(np.ptp(sizes) > 0 and error < tolerance),
        )


def _unit_vectors(x: Floats) -> Floats:
    """Return each row centred and of length one, or all zeros if it is constant."""
    x = x - x[:, :1]
    x -= x.mean(axis=1, keepdims=True)
    x /= np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), 1e-150)[:, None]
    return x


def _explained_by_pairs(x: Floats, is_filled: Mask, y: Floats) -> Floats:
    """Return the R² of `y` on each pair of features (rows of `x`), over the samples that have both."""
    filled = is_filled.astype(np.float64)
    x = x * is_filled
    counts = np.maximum(filled @ filled.T, 1)
    x_sums = x @ filled.T
    y_sums = (filled * y) @ filled.T
    x_norms = np.sqrt(np.maximum(np.square(x) @ filled.T - x_sums**2 / counts, 1e-12))
    y_norms = np.sqrt(np.maximum((filled * y**2) @ filled.T - y_sums**2 / counts, 1e-12))
    first = ((x * y) @ filled.T - x_sums * y_sums / counts) / (x_norms * y_norms)
    between = (x @ x.T - x_sums * x_sums.T / counts) / (x_norms * x_norms.T)
    return np.asarray(first**2 + (first.T - between * first) ** 2 / np.maximum(1 - between**2, 1e-12))


def _candidate(found: _Regression, columns: list[Numbers], is_sparse: Mask, is_product: bool) -> LeakCandidate:
    def residuals_of(rows: Ints, y: Floats) -> Floats:
        x = _additive_terms(matrix_at(columns, rows), is_sparse, is_product)
        return _residuals(y, found.weights @ x + found.intercept, is_product)

    names = [column.name for column in columns]
    terms = f"{listed(names[:-1], MAX_TERMS)} and {quoted(names[-1])}"
    if np.allclose(found.weights, 1, atol=0.02):
        reason = f"{terms} {'multiply' if is_product else 'add up'} to the target"
    else:
        reason = f"the target is a {'product or ratio' if is_product else 'weighted sum or difference'} of {terms}"
    return LeakCandidate(Leak(names, reason), residuals_of)
