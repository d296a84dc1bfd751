"""A kernel support vector machine: one-vs-one classification with calibrated probabilities, and epsilon-SVR."""

from collections.abc import Callable
from itertools import combinations
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from mltool.algorithms.calibration import Calibration, calibrate
from mltool.algorithms.feasibility import refuse_if_too_slow
from mltool.algorithms.spatial import PointLearner
from mltool.algorithms.svm.dual import DualSolution, solve_dual
from mltool.algorithms.svm.kernel_functions import KernelKind, SvmKernel
from mltool.algorithms.svm.primal import MAX_PRIMAL_COLUMNS
from mltool.algorithms.svm.problem import MARGIN_SLOPE, Cost, Epsilon, SvmProblem, standardised_target
from mltool.core.arrays import Floats, Ints, blocks, starts_of
from mltool.core.errors import require_match
from mltool.core.option_names import option
from mltool.encoders.compact import CompactPoints, SparseColumn
from mltool.encoders.distances import squared_lengths
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, FittedModel, ReportTable
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

CALIBRATION_TOLERANCE = 0.1  # Of a margin, which is close enough to fit a slope to.
QUERY_ROWS = 256
VECTOR_ROWS = 512


class DecisionFunction(Struct, frozen=True, forbid_unknown_fields=True):
    """The support vectors and their coefficients, in order of class. For regression there is one class."""

    kernel: SvmKernel = field(name="similarity")
    vectors: Floats  # Their dense coordinates.
    counts: Ints  # The number of support vectors in each class.
    coefficients: Floats  # A row for each vector: its dual coefficient against each other class.
    intercepts: Floats  # Of the row's class against the column's.
    sparse_columns: list[SparseColumn] = field(default_factory=list, name="marks")  # Their one-hot coordinates.

    def __post_init__(self) -> None:
        classes = len(self.counts)
        require_match(self.vectors.ndim == 2 and self.counts.sum() == len(self.vectors), "vectors and counts")
        require_match(self.coefficients.shape == (len(self.vectors), classes), "vectors and coefficients")
        require_match(self.intercepts.shape == (classes, classes), "intercepts and classes")

    @classmethod
    def of(
        cls, kernel: SvmKernel, vectors: CompactPoints, *, counts: list[int], coefficients: Floats, intercepts: Floats
    ) -> "DecisionFunction":
        """A decision function from support vectors in compact form."""
        return cls(
            kernel=kernel,
            vectors=vectors.numbers,
            counts=np.array(counts),
            coefficients=coefficients,
            intercepts=intercepts,
            sparse_columns=vectors.sparse_columns,
        )

    def scores(self, x: PointMatrix) -> Floats:
        """A row for each class: its least one-vs-one margin, which is above zero only if it beats every other.

        For regression, the one row holds the predictions.
        """
        starts = starts_of(self.counts).tolist()
        vectors = CompactPoints(self.vectors, self.sparse_columns)
        groups = [
            (label, self.kernel.against(vectors[rows]), self.coefficients[rows])
            for label, start in enumerate(starts[:-1])
            for part in blocks(int(self.counts[label]), VECTOR_ROWS)
            for rows in [slice(start + part.start, start + part.stop)]
        ]

        def of_block(rows: slice) -> Floats:
            prepared = self.kernel.prepared(x[rows])
            sums = np.zeros((*self.intercepts.shape, len(prepared)))
            for label, kernel_values, coefficients in groups:
                sums[label] += (kernel_values(prepared) @ coefficients).T
            if len(sums) == 1:
                return sums[0] + self.intercepts
            margins = (sums[label] - sums[:, label] + self.intercepts[label, :, None] for label in range(len(sums)))
            return np.array([pairwise.min(axis=0) for pairwise in margins])

        return np.hstack([of_block(rows) for rows in blocks(len(x), QUERY_ROWS)])


class SvmModel(FittedModel, frozen=True):
    """A fitted kernel SVM."""

    decision_function: DecisionFunction = field(name="machine")
    calibration: Calibration | None  # None for regression.

    def predict(self, x: PointMatrix) -> Floats:
        scores = self.decision_function.scores(x)
        return self.calibration.probabilities(scores) if self.calibration else scores.T

    def kept_rows(self) -> int:
        return len(self.decision_function.vectors)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        totals = np.bincount(dataset.y.astype(np.int64), minlength=len(labels)).tolist() if labels else [len(dataset)]
        rows = [
            ({"class": labels[label]} if labels else {}) | {"rows": totals[label], "support_vectors": count}
            for label, count in enumerate(self.decision_function.counts.tolist())
        ]
        kind = self.decision_function.kernel.kind
        gamma = self.decision_function.kernel.gamma
        title = (
            f"Support vectors, the rows that the model keeps, with the {kind} kernel"
            + f" and gamma {gamma:.3g}" * (kind != "linear")
        )
        return [ReportTable("support_vectors", title, rows)]


class SupportVectorMachine(PointLearner, frozen=True):
    """A kernel SVM (Cortes and Vapnik, 1995), solved by SMO. The model keeps its support vectors, which are rows."""

    slow_to_predict = True

    kernel: Annotated[KernelKind, Meta(description="The kernel function: the similarity of two rows")] = "rbf"
    cost: Cost = 2.0
    gamma: (
        Annotated[
            float, Meta(gt=0, le=1e6, description="The kernel's scale; auto is 1 / the total variance"), Tune(1e-3, 3)
        ]
        | None
    ) = None
    degree: Annotated[int, Meta(ge=1, le=10, description="The polynomial kernel's degree")] = 3
    offset: Annotated[float, Meta(ge=0, le=1e6, description="The polynomial kernel's constant term")] = 1.0
    tube: Epsilon = 0.1
    tolerance: Annotated[float, Meta(ge=1e-9, le=1, description="The error in the margins at which to stop")] = 1e-3

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> SvmModel:
        self._refuse_if_hopeless(data, run)
        points = data.x.compact()
        costs = self.cost * data.dataset.row_weights()
        variance = float(squared_lengths(points[:]).mean()) or 1.0
        kernel = SvmKernel(self.kernel, self.gamma or 1 / max(variance, 1e-100), self.degree, self.offset)
        if not data.classes:
            return SvmModel(self._regress(points, data.dataset, costs=costs, kernel=kernel, run=run), calibration=None)

        def score_held_out(fold: Fold, run: Run) -> Floats:
            rough = replace(self, tolerance=max(self.tolerance, CALIBRATION_TOLERANCE))
            return rough._classify(points, class_rows(fold.train), costs=costs, kernel=kernel, run=run).scores(
                points[fold.held_out]
            )

        def class_rows(rows: Ints) -> list[Ints]:
            return [rows[data.y[rows] == label] for label in range(data.classes)]

        jobs: list[Callable[[Run], Any]] = [  # Side by side, since a third of each solve is on one thread.
            lambda run: self._classify(points, class_rows(np.arange(len(points))), costs=costs, kernel=kernel, run=run),
            lambda run: calibrate(score_held_out, data, MARGIN_SLOPE, run),
        ]
        decision_function, calibration = run.each(lambda job, run: job(run), jobs)
        return SvmModel(decision_function, calibration)

    def _refuse_if_hopeless(self, data: Encoded[LazyPointMatrix], run: Run) -> None:
        rows, width = data.x.shape
        sizes = np.bincount(data.y.astype(np.int64)) if data.classes else np.array([rows])
        pairs_of_rows = rows**2 + max(len(sizes) - 2, 0) * float(sizes @ sizes)
        seconds = pairs_of_rows * (width + 25) * (7e-11 if self.kernel == "rbf" else 5e-10)
        if self.kernel == "linear" and width <= MAX_PRIMAL_COLUMNS:
            seconds = rows * max(len(sizes) - 1, 1) * (width + 25) ** 2 * 1e-8
        seconds += len(sizes) ** 2 * 5e-3
        shape = f"{rows:,} rows" + f" of {len(sizes):,} classes" * (len(sizes) > 2)
        refuse_if_too_slow(self, seconds, shape, "linear-svm" if self.kernel == "linear" else "boosting", run)

    def _solve(self, problem: SvmProblem, kernel: SvmKernel, run: Run) -> DualSolution:
        solution = solve_dual(problem, kernel, self.tolerance, run)
        if not solution.converged:
            advice = "more time" if run.is_past_deadline else f"a smaller `{option('settings', {'cost': ''})}`"
            run.listener.caution(f"svm stopped before it converged; {advice} would help")
        return solution

    def _regress(
        self, points: CompactPoints, dataset: Dataset, costs: Floats, kernel: SvmKernel, run: Run
    ) -> DecisionFunction:
        """Solve epsilon-SVR on the standardised target, and scale the result back."""
        y, mean, deviation = standardised_target(dataset)
        problem = SvmProblem(points=points[:], targets=y, lower_bounds=-costs, upper_bounds=costs, epsilon=self.tube)
        betas, intercept, _ = self._solve(problem, kernel, run)
        kept = np.flatnonzero(betas)
        intercepts = np.array([[mean + deviation * intercept]])
        return DecisionFunction.of(
            kernel,
            points.take(kept),
            counts=[len(kept)],
            coefficients=deviation * betas[kept, None],
            intercepts=intercepts,
        )

    def _classify(
        self, points: CompactPoints, class_rows: list[Ints], costs: Floats, kernel: SvmKernel, run: Run
    ) -> DecisionFunction:
        """Solve a two-class problem for each pair of classes (one-vs-one). `class_rows` has each class's rows."""
        present = [first for first, rows in enumerate(class_rows) if len(rows)]
        coefficients = np.zeros((len(points), len(class_rows)))
        intercepts = np.full((len(class_rows),) * 2, -np.inf)
        intercepts[present] = np.inf if len(present) > 1 else 0

        def solve_pair(pair: tuple[int, int], run: Run) -> DualSolution:
            first, second = (class_rows[label] for label in pair)
            rows = np.concatenate([first, second])
            signs = np.repeat([1.0, -1.0], [len(first), len(second)])
            bounds = signs * costs[rows]
            problem = SvmProblem(
                points=points[rows],
                targets=signs,
                lower_bounds=np.minimum(bounds, 0),
                upper_bounds=np.maximum(bounds, 0),
                epsilon=0.0,
            )
            return self._solve(problem, kernel, run)

        pairs = list(combinations(present, 2))
        for pair, (betas, intercept, _) in zip(pairs, run.each(solve_pair, pairs), strict=True):
            first, second = (class_rows[label] for label in pair)
            coefficients[first, pair[1]] = betas[: len(first)]
            coefficients[second, pair[0]] = -betas[len(first) :]
            intercepts[pair] = intercept
            intercepts[pair[::-1]] = -intercept
        supporting = [rows[coefficients[rows].any(axis=1)] for rows in class_rows]
        kept = np.concatenate(supporting)
        return DecisionFunction.of(
            kernel,
            points.take(kept),
            counts=list(map(len, supporting)),
            coefficients=coefficients[kept],
            intercepts=intercepts,
        )
