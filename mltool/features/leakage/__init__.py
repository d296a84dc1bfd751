"""Target leakage: features that are the target in disguise."""

from mltool.features.leakage.detection import find_leaks
from mltool.features.leakage.leak import Leak

__all__ = ["Leak", "find_leaks"]
