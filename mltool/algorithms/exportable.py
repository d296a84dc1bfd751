"""The algorithms whose models have an exact export, by format. exporting/models.py has the exports themselves."""

_TO_SQL = (
    *("auto", "bagging", "weighted-average", "boosting", "quantile-boosting", "forest", "extra-trees"),
    *("tree", "stump", "c50", "chaid", "conditional-tree"),
    *("linear", "polynomial", "ridge", "lasso", "elastic-net", "lars", "pcr", "logistic", "glm", "ordinal", "sgd"),
    *("perceptron", "bayesian-ridge", "linear-svm", "gam", "lda", "fda", "baseline", "kmeans", "pca"),
)
EXPORTABLE = {"sql": _TO_SQL, "onnx": (*_TO_SQL, "mlp")}
