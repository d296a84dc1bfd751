"""mltool's supervised algorithms as scikit-learn estimators."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401  (new in scikit-learn 1.6)
except ImportError as error:
    raise ImportError(
        "mltool.sklearn needs scikit-learn 1.6 or later. Run: pip install 'scikit-learn>=1.6'", name="sklearn"
    ) from error

from mltool.sklearn.estimators import Classifier, Regressor

__all__ = ["Classifier", "Regressor"]
