"""Target leakage: features that are the target in disguise."""

from mltool.columns.leak import Leak
from mltool.inspection.leakage.detection import find_leaks

__all__ = ["Leak", "find_leaks"]
