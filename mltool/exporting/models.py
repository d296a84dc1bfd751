"""Each model in operations.

To export another, register the counterpart of its `predict` here, and name its algorithm in algorithms/exportable.py.
The contract tests then compare the two in every engine.
"""

from functools import singledispatch
from typing import Any

import numpy as np

from mltool.algorithms.additive.model import AdditiveModel
from mltool.algorithms.baseline.baseline import ConstantModel
from mltool.algorithms.clustering.clusters import ClusterModel
from mltool.algorithms.ensembles.blend import Blend
from mltool.algorithms.ensembles.boosting import BoostedTrees
from mltool.algorithms.ensembles.forest import ForestModel
from mltool.algorithms.ensembles.quantile_boosting import QuantileModel
from mltool.algorithms.exportable import EXPORTABLE
from mltool.algorithms.fitting import Fitted
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.ordinal import MIN_PROBABILITY, ProportionalOddsModel
from mltool.algorithms.losses import Link
from mltool.algorithms.neural.supervised import NetworkEnsemble
from mltool.algorithms.projection.pca import PcaModel
from mltool.algorithms.registry import name_of
from mltool.algorithms.trees.single import SingleTree
from mltool.encoders.distances import squared_lengths
from mltool.exporting.columns import Columns, NumberColumn, any_values
from mltool.exporting.encoders import Design, encode
from mltool.exporting.networks import network_outputs, sigmoid
from mltool.exporting.operations import (
    NotExportable,
    Values,
    apply,
    bin_of,
    clip,
    constant,
    exp,
    largest,
    look_up,
    position_of_largest,
    row_sums,
    side_by_side,
    total,
    where,
)
from mltool.exporting.trees import tree_scores, tree_sum
from mltool.interfaces.learner import FittedModel
from mltool.options.export import ExportFormat
from mltool.validation.ensemble_selection import MIN_BLEND_PROBABILITY


def predictions_of(fitted: Fitted, columns: Columns, to: ExportFormat) -> Values:
    """The counterpart of `Fitted.predict`."""
    if (name := name_of(fitted.learner)) not in EXPORTABLE[to]:
        other = ", only to ONNX" if name in EXPORTABLE["onnx"] else ""
        raise NotExportable(f"{name} cannot be exported to {to.upper()}{other}")
    return _predict(fitted.model, encode(fitted.encoder, columns), to)


@singledispatch
def _predict(model: FittedModel, x: Any, to: ExportFormat) -> Values:
    raise NotExportable(f"{type(model).__name__} cannot be exported")


def _inverse_link(link: Link, scores: Values) -> Values:
    """The counterpart of `losses.predictions`."""
    if link == "logit":
        return _normalised(exp(scores - largest(scores))) if scores.width > 1 else sigmoid(scores * np.array([-1, 1]))
    return exp(clip(scores, high=200)) if link == "log" else scores


def _normalised(odds: Values) -> Values:
    return odds / row_sums(odds)


@_predict.register
def _baseline(model: ConstantModel, x: Columns, to: ExportFormat) -> Values:
    return constant(model.prediction, any_values(x))


@_predict.register
def _linear(model: LinearModel, x: Design, to: ExportFormat) -> Values:
    return _inverse_link(model.link, x.product(model.weights) + model.intercepts)


@_predict.register
def _ordinal(model: ProportionalOddsModel, x: Design, to: ExportFormat) -> Values:
    edges = model.thresholds - (x.product(model.score.weights) + model.score.intercepts)
    one = constant(1, x.beside)
    widths = np.concatenate([[1], -np.expm1(-np.diff(model.thresholds)), [1]])[: len(model.order)]
    by_rank = side_by_side([one, sigmoid(-edges)]) * side_by_side([sigmoid(edges), one]) * widths
    return _normalised(by_rank @ np.eye(model.classes)[model.order] + MIN_PROBABILITY)


@_predict.register
def _single_tree(model: SingleTree, x: Values, to: ExportFormat) -> Values:
    return tree_scores(model.trees, x, model.trees.values.shape[1])


@_predict.register
def _forest(model: ForestModel, x: Values, to: ExportFormat) -> Values:
    trees = model.packed.unpacked(len(model.start))  # Whole votes add up exactly, so a tie between classes stays one.
    if len(model.start) == 2:  # The first class has the other votes, which halves the export.
        second = tree_sum(trees, x, trees.roots, trees.values[:, 1])
        votes = side_by_side([len(trees.roots) - second, second])
    else:
        votes = tree_scores(trees, x, len(model.start))
    return votes * model.factor + model.start


@_predict.register
def _boosting(model: BoostedTrees, x: Values, to: ExportFormat) -> Values:
    return _inverse_link(model.link, tree_scores(model.trees, x, len(model.start)) + model.start)


@_predict.register
def _gam(model: AdditiveModel, x: Values, to: ExportFormat) -> Values:
    entries = []
    for term in model.terms:
        first, *second = (bin_of(x[feature], edges) for feature, edges in zip(term.features, term.edges, strict=True))
        cells = first * term.shape[1] + second[0] if second else first
        entries.append(look_up(cells, term.values.reshape(len(model.intercept), -1).T))
    return _inverse_link(model.link, total(entries) + model.intercept)


@_predict.register
def _quantiles(model: QuantileModel, x: Columns, to: ExportFormat) -> Values:
    mean = predictions_of(model.mean, x, to)
    x = [*(x if model.offsets_see_columns else []), NumberColumn(mean)]
    quantiles = side_by_side(
        one.slope * mean + predictions_of(one.offset, x, to) + one.shift for one in model.quantiles
    )
    # Sorted, the value of a rank is the largest that has no more than so many below it.
    below = side_by_side(row_sums(where(quantiles < quantiles[index], 1, 0)) for index in range(quantiles.width))
    ranks = np.argsort(np.argsort([one.level for one in model.quantiles]))
    ordered = side_by_side(largest(where(below <= rank, quantiles, -np.inf)) for rank in ranks)
    return clip(ordered, low=0 if model.is_never_negative else None)


@_predict.register
def _blend(model: Blend, x: Columns, to: ExportFormat) -> Values:
    members = [predictions_of(member, x, to) for member in model.members]

    def weighted(terms: list[Values]) -> Values:
        return total([term * weight for term, weight in zip(terms, model.weights, strict=True)])

    baseline = model.baseline
    if baseline is None:
        return weighted(members)
    if len(baseline) == 1:
        return weighted([member - baseline for member in members]) + baseline
    offsets = weighted([apply("log", clip(member, low=MIN_BLEND_PROBABILITY) / baseline) for member in members])
    return _normalised(exp(offsets - largest(offsets)) * baseline)


@_predict.register
def _networks(model: NetworkEnsemble, x: Values, to: ExportFormat) -> Values:
    readout = model.readout
    scores = [network_outputs(member, x) * readout.scale + readout.centre for member in model.members]
    return total([_inverse_link(readout.loss.link, one) for one in scores]) / len(scores)


@_predict.register
def _pca(model: PcaModel, x: Values, to: ExportFormat) -> Values:
    variances = model.variances[: len(model.axes)]
    return x @ (model.axes.T / (np.sqrt(np.where(variances > 0, variances, np.inf)) if model.whiten else 1))


@_predict.register
def _kmeans(model: ClusterModel, x: Values, to: ExportFormat) -> Values:
    return position_of_largest(x @ (2 * model.centres.T) - squared_lengths(model.centres)) + 1
