"""The part of a report on principal components: their explained variance, and their loadings."""

import numpy as np

from mltool.core.option_names import option
from mltool.jobs.train.unsupervised import Spectrum
from mltool.render.diagrams import bars
from mltool.render.page import Page

MAX_COMPONENTS = 15
MAX_NOT_KEPT = 5
MAX_DESCRIBED = 8
MAX_LOADINGS = 4


def draw_spectrum(page: Page, spectrum: Spectrum) -> None:
    """Draw each component's explained variance with a scree chart, and then its largest loadings."""
    kept = len(spectrum.explained_variance)
    ratios = np.concatenate([spectrum.explained_variance_ratio, spectrum.later_variance_ratio])
    total = spectrum.explained_variance[0] / ratios[0]
    shown = ratios[: min(kept + MAX_NOT_KEPT, MAX_COMPONENTS)].tolist()
    rows = [
        (f"pc{index + 1}" + " (not kept)" * (index >= kept), float(ratio * total), ratio, float(cumulative), bar)
        for index, (ratio, cumulative, bar) in enumerate(zip(shown, np.cumsum(shown), bars(page, shown), strict=True))
    ]
    page.table(["component", "variance", "explained", "cumulative", "scree"], rows)
    if kept > len(shown):
        page.line(f"and {kept - len(shown):,} more; {option('json')} has them", "dim")
    page.heading("Largest loadings")
    names = list(spectrum.loadings)
    loadings = np.array([row[:MAX_DESCRIBED] for row in spectrum.loadings.values()])
    page.table(
        ["component", "columns"], [(f"pc{n}", _largest_loadings(names, axis)) for n, axis in enumerate(loadings.T, 1)]
    )


def _largest_loadings(names: list[str], axis: np.ndarray) -> str:
    order = np.argsort(-np.abs(axis).round(7), kind="stable")[:MAX_LOADINGS]
    return ", ".join(f"{axis[at]:+.2f} {names[at]}" for at in order if abs(axis[at]) > abs(axis[order[0]]) / 4)
