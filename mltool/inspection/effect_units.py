"""The scale of the SHAP values that `predict` gives as reasons."""

from msgspec import Struct

from mltool.core.errors import quoted


class EffectUnits(Struct, frozen=True):
    """How to read the effects of `--explain`."""

    method: str
    unit: str
    base: dict[str, float]  # What a row's effects are added to, by the class that they are for, or by the target.

    def in_words(self) -> str:
        if not self.base:
            return "each reason is one of the nearest training rows, and its effect is its distance."
        if len(self.base) > 1:
            return f"effects are on the {self.unit} of each prediction; --json has the bases that they add to."
        [(name, base)] = self.base.items()
        return f"effects are on the {self.unit} of {quoted(name)}, from a base of {base:.6g}."
