"""The `explain` option of `predict` for an anomaly detector: the reasons for each flagged row."""

from collections.abc import Iterator

import numpy as np

from mltool.core.arrays import Floats
from mltool.inspection.anomaly_reasons import AnomalyExplainer
from mltool.inspection.named_values import NamedValues
from mltool.inspection.shap_scale import ShapScale
from mltool.interfaces.dataset import Column, Dataset
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.table import Table


class AnomalyColumns:
    """Makes the `reason_N`, `effect_N` and `usual_N` output columns, which are empty in rows that are not flagged."""

    meaning = ShapScale("occlusion", "score", {})

    def __init__(self, model: UnsupervisedModel, table: Table, count: int, run: Run) -> None:
        self._explainer = AnomalyExplainer(model)
        self._run = run
        self._count = min(count, len(model.schema.features))
        self._named_values = NamedValues(model.schema, table)
        self.names = [f"{stem}_{rank + 1}" for rank in range(self._count) for stem in ("reason", "effect", "usual")]
        self.as_typed = self._named_values.as_typed

    def columns(self, batch: Batch, features: list[Column], predictions: Floats) -> Iterator[arrow.Values]:
        """Yield the output columns for one batch, in the order of `names`."""
        dataset = Dataset.unlabelled(features, len(batch))
        flagged = np.flatnonzero(predictions[:, 1])
        parts = self._run.map(
            lambda block: self._explainer.reasons(dataset.take(flagged[block]), self._count),
            self._explainer.blocks(len(flagged)) if len(flagged) else [],
        )
        reasons = [row_reasons for part in parts for row_reasons in part]
        columns = np.zeros((self._count, len(batch)), np.int64)
        effects = np.zeros(columns.shape)
        usual_codes = np.full(columns.shape, -1, np.int32)
        usual_texts: dict[str, int] = {}
        for row, row_reasons in zip(flagged.tolist(), reasons, strict=True):
            for rank, reason in enumerate(row_reasons):
                columns[rank, row] = reason.column
                effects[rank, row] = reason.effect
                if reason.usual:
                    usual_codes[rank, row] = usual_texts.setdefault(reason.usual, len(usual_texts))
        usual = arrow.strings(list(usual_texts))
        for rank, named in enumerate(self._named_values.spell(batch, features, columns)):
            yield arrow.without(named, effects[rank] == 0)
            yield arrow.without(arrow.from_numpy(effects[rank]), effects[rank] == 0)
            yield arrow.take_or_null(usual, usual_codes[rank])
