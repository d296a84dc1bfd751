"""What a supervised model was built to do, beyond predicting its target, which `train` and `inspect` both state."""

from typing import TYPE_CHECKING

from mltool.core.errors import listed, quoted
from mltool.render.page import Page

if TYPE_CHECKING:
    from mltool.jobs.inspect.model import ModelInspection
    from mltool.jobs.train.result import TrainResult


def draw_promises(page: Page, model: "TrainResult | ModelInspection") -> None:
    """Draw a line for any exposure, for any quantiles, and for each direction of the monotone constraints."""
    if model.exposure:
        page.line(f"Exposure: scores are of the rate per unit of {quoted(model.exposure)}; predict multiplies by it")
    if model.quantiles:
        page.line(f"Quantiles: {', '.join(map(str, model.quantiles))}; each one's coverage should be near its level")
    subject = "the prediction" if model.positive is None else f"the probability of {quoted(model.positive)}"
    for direction, verb in (("up", "falls"), ("down", "rises")):
        if names := [name for name, given in model.monotone.items() if given == direction]:
            page.line(f"Monotone {direction}: {subject} never {verb} with a rise in {listed(names, len(names))}")
