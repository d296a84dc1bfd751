"""Principal components: their variances with a scree chart, and what each is made of."""

import numpy as np

from mltool.jobs.train.unsupervised import Spectrum
from mltool.render.diagrams import bars
from mltool.render.page import Page

MOST_COMPONENTS = 15
MOST_NOT_KEPT = 5
MOST_DESCRIBED = 8
MOST_LOADINGS = 4


def draw_spectrum(page: Page, spectrum: Spectrum) -> None:
    kept = len(spectrum.explained_variance)
    ratios = np.concatenate([spectrum.explained_variance_ratio, spectrum.later_variance_ratio])
    total, shown = (
        spectrum.explained_variance[0] / ratios[0],
        ratios[: min(kept + MOST_NOT_KEPT, MOST_COMPONENTS)].tolist(),
    )
    rows = [
        (f"pc{index + 1}" + " (not kept)" * (index >= kept), float(ratio * total), ratio, float(so_far), bar)
        for index, (ratio, so_far, bar) in enumerate(zip(shown, np.cumsum(shown), bars(page, shown), strict=True))
    ]
    page.table(["component", "variance", "share", "cumulative", "scree"], rows)
    if kept > len(shown):
        page.line(f"and {kept - len(shown):,} more; --json has them", "dim")
    page.heading("Leading loadings")
    names, loadings = list(spectrum.loadings), np.array([row[:MOST_DESCRIBED] for row in spectrum.loadings.values()])
    page.table(["component", "columns"], [(f"pc{n}", _leading(names, axis)) for n, axis in enumerate(loadings.T, 1)])


def _leading(names: list[str], axis: np.ndarray) -> str:
    order = np.argsort(-np.abs(axis).round(7), kind="stable")[:MOST_LOADINGS]
    return ", ".join(f"{axis[at]:+.2f} {names[at]}" for at in order if abs(axis[at]) > abs(axis[order[0]]) / 4)
