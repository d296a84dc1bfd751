"""A network's losses, epoch by epoch."""

import numpy as np

from mltool.core.learner import Exhibit
from mltool.render.charts import Axis, Series, draw_chart
from mltool.render.page import Page


def draw_losses(page: Page, exhibit: Exhibit) -> None:
    epochs, training, held_out = np.array([list(row.values()) for row in exhibit.rows], float).T
    curves = [Series(epochs, training, label="training"), Series(epochs, held_out, mark="o", label="held out")]
    is_steep = bool(training.max() > 20 * training.min() > 0)
    draw_chart(page, curves, Axis("epoch"), Axis("loss", log=is_steep))
