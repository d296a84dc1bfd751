"""Every algorithm, by name. An entry's module is imported only when the algorithm is used."""

from importlib import import_module
from typing import NamedTuple, TypeVar

from mltool.core.errors import UsageError, quoted, suggestion
from mltool.interfaces.algorithm import Algorithm

Kind = TypeVar("Kind", bound=Algorithm)


class Entry(NamedTuple):
    family: str
    path: str  # module:Class, below this package

    @property
    def command(self) -> str:
        """The one that runs it, known without importing it."""
        others = {"forecasting": "forecast", "reinforcement": "policy", "rules": "rules", "search": "evolve"}
        return others.get(self.family, "train")


REGISTRY = {
    # Ensembles
    "auto": Entry("ensembles", "ensembles.auto:Auto"),
    "bagging": Entry("ensembles", "ensembles.bagging:Bagging"),
    "stacking": Entry("ensembles", "ensembles.stacking:Stacking"),
    "weighted-average": Entry("ensembles", "ensembles.weighted_average:WeightedAverage"),
    "boosting": Entry("ensembles", "ensembles.boosting:Boosting"),
    "forest": Entry("ensembles", "ensembles.forest:Forest"),
    "extra-trees": Entry("ensembles", "ensembles.extra_trees:ExtraTrees"),
    "adaboost": Entry("ensembles", "ensembles.adaboost:AdaBoost"),
    # Trees
    "tree": Entry("trees", "trees.cart:Cart"),
    "stump": Entry("trees", "trees.stump:Stump"),
    "c50": Entry("trees", "trees.c50:C50"),
    "chaid": Entry("trees", "trees.chaid:Chaid"),
    "conditional-tree": Entry("trees", "trees.conditional:ConditionalTree"),
    # Linear
    "linear": Entry("linear", "linear.least_squares:LeastSquares"),
    "polynomial": Entry("linear", "linear.polynomial:Polynomial"),
    "ridge": Entry("linear", "linear.ridge:Ridge"),
    "lasso": Entry("linear", "linear.lasso:Lasso"),
    "elastic-net": Entry("linear", "linear.elastic_net:ElasticNet"),
    "lars": Entry("linear", "linear.lars:Lars"),
    "pcr": Entry("linear", "linear.pcr:Pcr"),
    "logistic": Entry("linear", "linear.logistic:Logistic"),
    "ordinal": Entry("linear", "linear.ordinal:Ordinal"),
    "sgd": Entry("linear", "linear.sgd:GradientDescent"),
    "perceptron": Entry("linear", "linear.perceptron:Perceptron"),
    # Discriminants
    "lda": Entry("discriminants", "discriminants.lda:Lda"),
    "qda": Entry("discriminants", "discriminants.qda:Qda"),
    "mda": Entry("discriminants", "discriminants.mda:Mda"),
    "fda": Entry("discriminants", "discriminants.fda:Fda"),
    # Bayes
    "naive-bayes": Entry("bayes", "bayes.naive:NaiveBayes"),
    "gaussian-nb": Entry("bayes", "bayes.gaussian:GaussianBayes"),
    "multinomial-nb": Entry("bayes", "bayes.multinomial:MultinomialBayes"),
    "aode": Entry("bayes", "bayes.aode:Aode"),
    "bayes-net": Entry("bayes", "bayes.network:BayesNet"),
    "bayesian-ridge": Entry("bayes", "linear.bayesian_ridge:BayesianRidge"),
    # Instances
    "knn": Entry("instances", "instances.knn:NearestNeighbours"),
    "lwl": Entry("instances", "instances.lwl:LocallyWeighted"),
    "lvq": Entry("instances", "instances.lvq:VectorQuantisation"),
    # Support vectors
    "linear-svm": Entry("svm", "svm.linear_svm:LinearSvm"),
    "svm": Entry("svm", "svm.svm:SupportVectorMachine"),
    # Semi-supervised
    "self-training": Entry("semi-supervised", "semisupervised.self_training:SelfTraining"),
    "label-spreading": Entry("semi-supervised", "semisupervised.label_spreading:LabelSpreading"),
    "seeded-kmeans": Entry("semi-supervised", "semisupervised.seeded_kmeans:SeededKMeans"),
    # Neural networks
    "mlp": Entry("neural", "neural.mlp:MultilayerPerceptron"),
    "rbf-network": Entry("neural", "neural.rbf:RadialBasisNetwork"),
    "cnn": Entry("neural", "neural.cnn:Convolutional"),
    "rnn": Entry("neural", "neural.rnn:SimpleRecurrent"),
    "lstm": Entry("neural", "neural.lstm:LongShortTermMemory"),
    "autoencoder": Entry("neural", "neural.autoencoder:Autoencoder"),
    "dbn": Entry("neural", "neural.dbn:DeepBeliefNetwork"),
    "dbm": Entry("neural", "neural.dbm:DeepBoltzmannMachine"),
    "hopfield": Entry("neural", "neural.hopfield:Hopfield"),
    # Forecasting
    "auto-forecast": Entry("forecasting", "forecasting.combination:Combination"),
    "naive": Entry("forecasting", "forecasting.naive:Naive"),
    "seasonal-naive": Entry("forecasting", "forecasting.naive:SeasonalNaive"),
    "theta": Entry("forecasting", "forecasting.theta:Theta"),
    "ets": Entry("forecasting", "forecasting.ets:Ets"),
    "arima": Entry("forecasting", "forecasting.arima:Arima"),
    "lagged": Entry("forecasting", "forecasting.lagged:Lagged"),
    # Reinforcement
    "q-learning": Entry("reinforcement", "reinforcement.q_learning:QLearning"),
    "sarsa": Entry("reinforcement", "reinforcement.sarsa:Sarsa"),
    "value-iteration": Entry("reinforcement", "reinforcement.value_iteration:ValueIteration"),
    # Others
    "baseline": Entry("baseline", "baseline.baseline:Baseline"),
    "eclat": Entry("rules", "rules.eclat:Eclat"),
    "apriori": Entry("rules", "rules.apriori:Apriori"),
    "fp-growth": Entry("rules", "rules.fp_growth:FpGrowth"),
    "kmeans": Entry("clustering", "clustering.kmeans:KMeans"),
    "hierarchical": Entry("clustering", "clustering.hierarchical:Hierarchical"),
    "gaussian-mixture": Entry("clustering", "clustering.gaussian_mixture:GaussianMixture"),
    "som": Entry("clustering", "clustering.som:SelfOrganisingMap"),
    "isolation-forest": Entry("anomalies", "anomalies.isolation_forest:IsolationForest"),
    "pca": Entry("projection", "projection.pca:Pca"),
    "sammon": Entry("projection", "projection.sammon:Sammon"),
    "ga": Entry("search", "search.genetic:Genetic"),
    "pso": Entry("search", "search.swarm:ParticleSwarm"),
    "aco": Entry("search", "search.ants:AntColony"),
    "bees": Entry("search", "search.bees:Bees"),
    "de": Entry("search", "search.differential:DifferentialEvolution"),
    "cma-es": Entry("search", "search.cma:CovarianceAdaptation"),
    "nsga2": Entry("search", "search.nsga2:NondominatedSorting"),
}

# These work on a block of rows or one column at a time, and so go on when a table has outgrown memory.
OUT_OF_CORE = (
    *("auto", "boosting", "linear", "ridge", "logistic", "sgd", "naive-bayes", "gaussian-nb", "multinomial-nb"),
    *("mlp", "baseline", "kmeans", "pca"),
)


def load(name: str, kind: type[Kind]) -> type[Kind]:
    """The class of an algorithm, which must be of the kind that the caller can run."""
    if name not in REGISTRY:
        raise UsageError(f"there is no algorithm {quoted(name)}. {suggestion(name, REGISTRY)}")
    module, class_name = REGISTRY[name].path.split(":")
    found: type[Algorithm] = getattr(import_module(f"{__package__}.{module}"), class_name)
    if not issubclass(found, kind):
        raise UsageError(f"{name} does another job. Try: {found.example} -a {name}")
    return found


def name_of(algorithm: Algorithm) -> str:
    path = f"{type(algorithm).__module__.removeprefix(f'{__package__}.')}:{type(algorithm).__name__}"
    return next(name for name, entry in REGISTRY.items() if entry.path == path)
