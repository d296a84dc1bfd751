"""The tables in which a model describes itself."""

import numpy as np

from mltool.core.learner import Exhibit
from mltool.render.charts import Axis, Series, draw_chart
from mltool.render.page import Page


def _draw_losses(page: Page, exhibit: Exhibit) -> None:
    epochs, training, held_out = np.array([list(row.values()) for row in exhibit.rows], float).T
    curves = [Series(epochs, training, label="training"), Series(epochs, held_out, mark="o", label="held out")]
    is_steep = bool(training.max() > 20 * training.min() > 0)
    draw_chart(page, curves, Axis("epoch"), Axis("loss", log=is_steep))


def draw_exhibits(page: Page, exhibits: list[Exhibit]) -> None:
    for exhibit in (exhibit for exhibit in exhibits if exhibit.rows and exhibit.shown):
        page.heading(exhibit.title)
        if exhibit.key == "losses":
            _draw_losses(page, exhibit)
            continue
        page.table(
            [key.replace("_", " ") for key in exhibit.rows[0]],
            [list(row.values()) for row in exhibit.rows],
            exhibit.shown,
        )
