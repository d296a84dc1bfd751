"""A least-squares fit, with how sure each of its coefficients is."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from mltool.algorithms.linear.decomposition import Decomposition, decompose
from mltool.algorithms.linear.descent import descend
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.linear.scatter import Scatter
from mltool.algorithms.losses import SquaredLoss
from mltool.core.arrays import Floats
from mltool.core.errors import DataError
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.encoders.rare_terms import most_words
from mltool.interfaces.dataset import Dataset, Words
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run
from mltool.validation.distributions import two_sided_p

FEW_TERMS, MOST_TERMS = 30, 3000
MOST_CELLS = 30_000_000  # Of a table with more terms than that, but fewer rows.
WEIGHTLESS = 1e-11
SLIGHT_PENALTY = 1e-4


class Inference(Struct, frozen=True):
    std_errors: Floats  # In the user's units, the intercept's first. NaN for a redundant term.
    inflation: Floats  # The VIF of each term.
    freedom: int
    residual_std: float


class LeastSquaresFit(Hyperplane, frozen=True):
    inference: Inference | None = None

    def statistics(self, coefficients: Floats) -> Mapping[str, Floats]:
        if self.inference is None:
            return {}
        errors = self.inference.std_errors
        with np.errstate(all="ignore"):
            p_values = two_sided_p(coefficients[0] / errors, self.inference.freedom)
        vif = np.append(np.nan, self.inference.inflation)
        return {"std_error": errors[None], "p_value": p_values[None], "vif": vif[None]}

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        report_tables = super().describe(encoder, dataset, labels)
        if found := self.inference:
            redundant = int(np.isnan(found.inflation).sum())
            row = {"residual_std": found.residual_std, "degrees_of_freedom": found.freedom}
            report_tables.append(ReportTable("fit", "Residuals", [{**row, "redundant_terms": redundant}]))
        return report_tables


def least_squares(data: Encoded[DesignMatrix], intercept: bool, run: Run) -> LeastSquaresFit:
    x, most = data.x, most_words(data.dataset)
    if any(isinstance(column, Words) and len(column.vocabulary) > most for column in data.dataset.columns):
        run.listener.note("least squares used only the commonest words; `-a ridge` uses them all.")
    if x.width > MOST_TERMS and (len(x) > MOST_TERMS or len(x) * x.width > MOST_CELLS):
        return _by_descent(data, intercept, run)
    scatter = Scatter(data, run)
    origin = None if intercept else np.pad(x.origins, (0, x.indicators.width))
    found = decompose(scatter, data.y, origin, run)
    weights = found.target / found.lengths @ found.axes
    intercepts = scatter.through_the_mean(weights)[1] if intercept else -x.in_own_units(weights[None])[:, 0]
    freedom = int(np.count_nonzero(scatter.weights > WEIGHTLESS)) - len(found.lengths) - intercept
    if freedom < 1:
        run.listener.caution("with as many terms as rows, least squares fits any target exactly. Try `-a ridge`.")
    elif len(found.lengths) > max(freedom, FEW_TERMS):
        run.listener.caution("with fewer than two rows for each term, least squares fits noise. Try `-a ridge`.")
    inference = _inference(found, scatter, intercept, freedom) if freedom > 0 else None
    return LeastSquaresFit(weights[None], intercepts, "identity", inference)


def _by_descent(data: Encoded[DesignMatrix], intercept: bool, run: Run) -> LeastSquaresFit:
    size = f"the columns, categories and words make {data.x.width:,} terms"
    if not intercept:
        raise DataError(f"{size}, past the limit of {MOST_TERMS:,} for a fit with no intercept. Use `-a ridge`.")
    run.listener.caution(f"past {MOST_TERMS:,} terms there are no standard errors, and `-a ridge` usually does better")
    plane = descend(data, SquaredLoss(), SLIGHT_PENALTY, run)
    return LeastSquaresFit(plane.weights, plane.intercepts, plane.link)


def _inference(found: Decomposition, scatter: Scatter, intercept: bool, freedom: int) -> Inference:
    x, residual_std = scatter.x, math.sqrt(found.unexplained / freedom)
    root = found.axes / found.lengths[:, None]  # The weights' covariance is `root.T @ root`, for noise of 1.
    own = x.in_own_units(root)
    own[:, 0] -= root @ scatter.centres
    errors = residual_std * np.hypot.reduce(own, axis=0, initial=0)
    errors[0] = math.hypot(errors[0], residual_std / math.sqrt(scatter.total)) if intercept else np.nan

    # How much of each term lies in directions that the rows say nothing about. Levels share one such direction.
    unknown = 1 - np.vecdot(found.axes.T, found.axes.T)
    spans = found.axes * found.lengths[:, None]
    inflation = np.vecdot(spans.T, spans.T) * np.vecdot(root.T, root.T)
    for run in x.categories:
        count, first = run.stop - run.start, x.width - x.indicators.width + run.start
        levels = slice(first, first + count)
        unknown[levels] -= 1 / count
        inflation[levels] = _joint_inflation(spans[:, levels], root[:, levels])
    inflation[unknown > 1e-8] = errors[1:][unknown > 1e-8] = np.nan
    return Inference(errors, inflation, freedom, residual_std)


def _joint_inflation(spans: Floats, root: Floats) -> float:
    """One VIF for all of a category: the generalised VIF (Fox and Monette, 1992), to the power 1/df."""
    contrasts = root[:, 1:] - root[:, :1]
    logs = sum(np.linalg.slogdet(part.T @ part).logabsdet for part in (spans[:, 1:], contrasts))
    return float(np.exp(logs / max(contrasts.shape[1], 1)))
