from collections.abc import Callable
from itertools import combinations
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mltool.algorithms.calibration import Calibration, calibrate
from mltool.algorithms.feasibility import refuse_if_hopeless
from mltool.algorithms.spatial import PointLearner
from mltool.algorithms.svm.dual import Solution, solve
from mltool.algorithms.svm.margins import MARGIN_SLOPE, Cost, Problem, Tube, standardised_target
from mltool.algorithms.svm.primal import MOST_COLUMNS
from mltool.algorithms.svm.similarity import Shape, Similarity
from mltool.core.arrays import Floats, Ints, blocks, starts_of
from mltool.core.errors import require_match
from mltool.encoders.compact import CompactPoints, SparseColumn
from mltool.encoders.distances import squared_lengths
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Model, ReportTable
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

CALIBRATION_TOLERANCE = 0.1  # Of a margin, which is close enough to fit a slope to.
QUERY_ROWS = 256
VECTOR_ROWS = 512


class Machine(Struct, frozen=True, forbid_unknown_fields=True):
    """Support vectors in order of class. For regression there is one class."""

    similarity: Similarity
    vectors: Floats  # Their coordinates, but for those that `marks` stand for.
    counts: Ints  # Of each class's vectors.
    coefficients: Floats  # A row for each vector: its weight in the duel of its class with each other one.
    intercepts: Floats  # Of the row's class against the column's.
    marks: list[SparseColumn] = []

    def __post_init__(self) -> None:
        classes = len(self.counts)
        require_match(self.vectors.ndim == 2 and self.counts.sum() == len(self.vectors), "vectors and counts")
        require_match(self.coefficients.shape == (len(self.vectors), classes), "vectors and coefficients")
        require_match(self.intercepts.shape == (classes, classes), "intercepts and classes")

    @classmethod
    def of(
        cls, similarity: Similarity, vectors: CompactPoints, counts: list[int], coefficients: Floats, intercepts: Floats
    ) -> "Machine":
        return cls(similarity, vectors.numbers, np.array(counts), coefficients, intercepts, vectors.marks)

    def scores(self, x: PointMatrix) -> Floats:
        """A row for each class: its margin in its worst duel, so above zero only if it wins them all."""
        starts, vectors = starts_of(self.counts).tolist(), CompactPoints(self.vectors, self.marks)
        groups = [
            (own, self.similarity.to(vectors[rows]), self.coefficients[rows])
            for own, start in enumerate(starts[:-1])
            for part in blocks(int(self.counts[own]), VECTOR_ROWS)
            for rows in [slice(start + part.start, start + part.stop)]
        ]

        def of_block(rows: slice) -> Floats:
            prepared = self.similarity.prepared(x[rows])
            sums = np.zeros((*self.intercepts.shape, len(prepared)))
            for own, similarities, coefficients in groups:
                sums[own] += (similarities(prepared) @ coefficients).T
            if len(sums) == 1:
                return sums[0] + self.intercepts
            margins = (sums[own] - sums[:, own] + self.intercepts[own, :, None] for own in range(len(sums)))
            return np.array([duels.min(axis=0) for duels in margins])

        return np.hstack([of_block(rows) for rows in blocks(len(x), QUERY_ROWS)])


class SupportVectors(Model, frozen=True):
    machine: Machine
    calibration: Calibration | None

    def predict(self, x: PointMatrix) -> Floats:
        scores = self.machine.scores(x)
        return self.calibration.probabilities(scores) if self.calibration else scores.T

    def kept_rows(self) -> int:
        return len(self.machine.vectors)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        totals = np.bincount(dataset.y.astype(np.int64), minlength=len(labels)).tolist() if labels else [len(dataset)]
        rows = [
            ({"class": labels[own]} if labels else {}) | {"rows": totals[own], "support_vectors": count}
            for own, count in enumerate(self.machine.counts.tolist())
        ]
        shape, gamma = self.machine.similarity.shape, self.machine.similarity.gamma
        title = f"Rows that the model keeps, with the {shape} kernel" + f" and gamma {gamma:.3g}" * (shape != "linear")
        return [ReportTable("support_vectors", title, rows)]


class SupportVectorMachine(PointLearner, frozen=True):
    """The widest margin under a kernel (Cortes and Vapnik, 1995), by SMO. The model keeps the rows on the margin."""

    slow_to_predict = True

    kernel: Annotated[Shape, Meta(description="The similarity of two rows")] = "rbf"
    cost: Cost = 2.0
    gamma: (
        Annotated[
            float, Meta(gt=0, le=1e6, description="The kernel's scale; auto is 1 / the total variance"), Tune(1e-3, 3)
        ]
        | None
    ) = None
    degree: Annotated[int, Meta(ge=1, le=10, description="Of the polynomial kernel")] = 3
    offset: Annotated[float, Meta(ge=0, le=1e6, description="The polynomial kernel's constant term")] = 1.0
    tube: Tube = 0.1
    tolerance: Annotated[float, Meta(ge=1e-9, le=1, description="The error in the margins at which to stop")] = 1e-3

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> SupportVectors:
        self._refuse_if_hopeless(data, run)
        points, costs = data.x.compact(), self.cost * data.dataset.row_weights()
        variance = float(squared_lengths(points[:]).mean()) or 1.0
        similarity = Similarity(self.kernel, self.gamma or 1 / max(variance, 1e-100), self.degree, self.offset)
        if not data.classes:
            return SupportVectors(self._regress(points, data.dataset, costs, similarity, run), None)

        def score_held_out(fold: Fold, run: Run) -> Floats:
            rough = replace(self, tolerance=max(self.tolerance, CALIBRATION_TOLERANCE))
            return rough._classify(points, members(fold.train), costs, similarity, run).scores(points[fold.held_out])

        def members(rows: Ints) -> list[Ints]:
            return [rows[data.y[rows] == own] for own in range(data.classes)]

        jobs: list[Callable[[Run], Any]] = [  # Side by side, since a third of each solve is on one thread.
            lambda run: self._classify(points, members(np.arange(len(points))), costs, similarity, run),
            lambda run: calibrate(score_held_out, data, MARGIN_SLOPE, run),
        ]
        return SupportVectors(*run.each(lambda job, run: job(run), jobs))

    def _refuse_if_hopeless(self, data: Encoded[LazyPointMatrix], run: Run) -> None:
        rows, width = data.x.shape
        sizes = np.bincount(data.y.astype(np.int64)) if data.classes else np.array([rows])
        pairs_of_rows = rows**2 + max(len(sizes) - 2, 0) * float(sizes @ sizes)
        seconds = pairs_of_rows * (width + 25) * (7e-11 if self.kernel == "rbf" else 5e-10)
        if self.kernel == "linear" and width <= MOST_COLUMNS:
            seconds = rows * max(len(sizes) - 1, 1) * (width + 25) ** 2 * 1e-8
        seconds += len(sizes) ** 2 * 5e-3
        shape = f"{rows:,} rows" + f" of {len(sizes):,} classes" * (len(sizes) > 2)
        refuse_if_hopeless(self, seconds, shape, "linear-svm" if self.kernel == "linear" else "boosting", run)

    def _solve(self, problem: Problem, similarity: Similarity, run: Run) -> Solution:
        solution = solve(problem, similarity, self.tolerance, run)
        if not solution.converged:
            advice = "more time" if run.is_late else "a smaller `-s cost=`"
            run.listener.caution(f"svm stopped before it converged; {advice} would help")
        return solution

    def _regress(
        self, points: CompactPoints, dataset: Dataset, costs: Floats, similarity: Similarity, run: Run
    ) -> Machine:
        y, centre, spread = standardised_target(dataset)
        betas, intercept, _ = self._solve(Problem(points[:], y, -costs, costs, self.tube), similarity, run)
        kept = np.flatnonzero(betas)
        intercepts = np.array([[centre + spread * intercept]])
        return Machine.of(similarity, points.take(kept), [len(kept)], spread * betas[kept, None], intercepts)

    def _classify(
        self, points: CompactPoints, members: list[Ints], costs: Floats, similarity: Similarity, run: Run
    ) -> Machine:
        """A duel between each two classes."""
        present = [own for own, rows in enumerate(members) if len(rows)]
        coefficients, intercepts = np.zeros((len(points), len(members))), np.full((len(members),) * 2, -np.inf)
        intercepts[present] = np.inf if len(present) > 1 else 0

        def duel(pair: tuple[int, int], run: Run) -> tuple[Floats, float]:
            own, other = (members[one] for one in pair)
            rows, signs = np.concatenate([own, other]), np.repeat([1.0, -1.0], [len(own), len(other)])
            bounds = signs * costs[rows]
            problem = Problem(points[rows], signs, np.minimum(bounds, 0), np.maximum(bounds, 0), 0.0)
            return self._solve(problem, similarity, run)[:2]

        pairs = list(combinations(present, 2))
        for pair, (betas, intercept) in zip(pairs, run.each(duel, pairs), strict=True):
            own, other = (members[one] for one in pair)
            coefficients[own, pair[1]], coefficients[other, pair[0]] = betas[: len(own)], -betas[len(own) :]
            intercepts[pair], intercepts[pair[::-1]] = intercept, -intercept
        supporting = [rows[coefficients[rows].any(axis=1)] for rows in members]
        kept = np.concatenate(supporting)
        return Machine.of(similarity, points.take(kept), list(map(len, supporting)), coefficients[kept], intercepts)
