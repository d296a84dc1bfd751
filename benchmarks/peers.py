"""Each supervised algorithm's counterpart in scikit-learn, with its default hyperparameters."""

import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks import scikit


class Peer(NamedTuple):
    """Expressions such as `svm.SVC()`, in which a bare first name is a module of scikit-learn."""

    classifier: str | None = None
    regressor: str | None = None
    rows: int = 100_000  # The larger timed table; fewer where the cost is quadratic.
    scaling: str = "preprocessing.StandardScaler()"
    settings: tuple[str, ...] = ()  # For mltool, where its default would be another job.
    labelled: float = 1.0  # The share of training rows that keep their label.
    most_columns: int = 10_000  # Public tables that are wider once encoded are left out.
    most_classes: int = 10_000  # And so are those with more classes.

    @property
    def target_options(self) -> list[str]:
        return ["-t", "y", "--task", "classification" if self.classifier else "regression"]

    @property
    def set_options(self) -> list[str]:
        return [f"--set={setting}" for setting in self.settings]

    def command(self, table: Path) -> list[str]:
        return [sys.executable, scikit.__file__, str(table), self.classifier or self.regressor, self.scaling]


SCALED_TARGET = "compose.TransformedTargetRegressor({}, transformer=preprocessing.StandardScaler())"


def _of_members(kind: str, more: str = "") -> Peer:
    members = "[('a', ensemble.HistGradientBoostingClassifier()), ('b', linear_model.LogisticRegression())]"
    classifier = f"ensemble.{kind}Classifier({members}{more})"
    return Peer(
        classifier, settings=("members=boosting:learning_rate=0.1:trees=100:leaves=31:early_stopping=false,logistic",)
    )


PEERS = {
    # Ensembles
    "boosting": Peer("ensemble.HistGradientBoostingClassifier()", "ensemble.HistGradientBoostingRegressor()"),
    "bagging": Peer("ensemble.BaggingClassifier(n_jobs=-1)", "ensemble.BaggingRegressor(n_jobs=-1)"),
    "stacking": _of_members("Stacking"),
    "weighted-average": _of_members("Voting", ", voting='soft'"),
    # Trees
    "forest": Peer("ensemble.RandomForestClassifier(n_jobs=-1)", "ensemble.RandomForestRegressor(n_jobs=-1)"),
    "extra-trees": Peer("ensemble.ExtraTreesClassifier(n_jobs=-1)", "ensemble.ExtraTreesRegressor(n_jobs=-1)"),
    "adaboost": Peer("ensemble.AdaBoostClassifier()", "ensemble.AdaBoostRegressor()"),
    "tree": Peer("tree.DecisionTreeClassifier()", "tree.DecisionTreeRegressor()"),
    "stump": Peer("tree.DecisionTreeClassifier(max_depth=1)", "tree.DecisionTreeRegressor(max_depth=1)"),
    "c50": Peer("tree.DecisionTreeClassifier(criterion='entropy')"),
    "chaid": Peer("tree.DecisionTreeClassifier()"),
    "conditional-tree": Peer("tree.DecisionTreeClassifier()", "tree.DecisionTreeRegressor()"),
    # Linear
    "linear": Peer(regressor="linear_model.LinearRegression()"),
    "ridge": Peer(regressor="linear_model.RidgeCV()"),
    "polynomial": Peer(
        regressor="pipeline.make_pipeline(preprocessing.PolynomialFeatures(), linear_model.LinearRegression())",
        most_columns=60,
    ),
    "lasso": Peer(regressor="linear_model.LassoCV()"),
    "elastic-net": Peer(regressor="linear_model.ElasticNetCV()"),
    "lars": Peer(regressor="linear_model.LarsCV()"),
    "pcr": Peer(regressor="pipeline.make_pipeline(decomposition.PCA(0.99), linear_model.LinearRegression())"),
    "logistic": Peer("linear_model.LogisticRegression()"),
    # With two classes the models are the same, and scikit-learn has none for more.
    "ordinal": Peer("linear_model.LogisticRegression()", most_classes=2),
    "sgd": Peer("linear_model.SGDClassifier('log_loss')", "linear_model.SGDRegressor()"),
    "perceptron": Peer("linear_model.Perceptron()"),
    # Discriminants
    "lda": Peer("discriminant_analysis.LinearDiscriminantAnalysis()"),
    # With no shrinkage, scikit-learn refuses one-hot columns, which are collinear.
    "qda": Peer("discriminant_analysis.QuadraticDiscriminantAnalysis(solver='eigen', shrinkage=0.01)"),
    "mda": Peer("discriminant_analysis.LinearDiscriminantAnalysis()"),  # The nearest that scikit-learn has.
    "fda": Peer(
        "pipeline.make_pipeline("
        "preprocessing.PolynomialFeatures(), discriminant_analysis.LinearDiscriminantAnalysis())",
        rows=20_000,
        most_columns=60,
    ),
    # Bayes
    "naive-bayes": Peer("naive_bayes.GaussianNB()"),
    "gaussian-nb": Peer("naive_bayes.GaussianNB()"),
    "multinomial-nb": Peer("naive_bayes.MultinomialNB()", scaling="preprocessing.MinMaxScaler(clip=True)"),
    # scikit-learn has neither of these two, so their peer is its naive Bayes on binned numbers.
    **dict.fromkeys(
        ["aode", "bayes-net"],
        Peer(
            "naive_bayes.CategoricalNB(min_categories=10)",
            scaling="preprocessing.KBinsDiscretizer(10, encode='ordinal')",
        ),
    ),
    "bayesian-ridge": Peer(regressor="linear_model.BayesianRidge()"),
    # Instances
    "knn": Peer("neighbors.KNeighborsClassifier()", "neighbors.KNeighborsRegressor()"),
    "lwl": Peer(regressor="neighbors.KNeighborsRegressor()"),
    "lvq": Peer("neighbors.KNeighborsClassifier()"),
    # Support vectors
    "linear-svm": Peer("svm.LinearSVC()", SCALED_TARGET.format("svm.LinearSVR()")),
    "svm": Peer("svm.SVC()", SCALED_TARGET.format("svm.SVR()"), rows=20_000),
    # Semi-supervised
    "self-training": Peer("semi_supervised.SelfTrainingClassifier(linear_model.LogisticRegression())", labelled=0.1),
    "label-spreading": Peer("semi_supervised.LabelSpreading('knn')", labelled=0.1),
    # Neural networks
    "mlp": Peer("neural_network.MLPClassifier()", "neural_network.MLPRegressor()"),
}
UNSUPERVISED_PEERS = {
    "kmeans": Peer("cluster.KMeans(8)", settings=("clusters=8",)),
    "gaussian-mixture": Peer("mixture.GaussianMixture(8)", settings=("clusters=8",)),
    "isolation-forest": Peer("ensemble.IsolationForest(contamination=0.01)"),
}
