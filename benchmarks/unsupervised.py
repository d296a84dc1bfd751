"""`pca`, clusters and maps against the shortest fair scikit-learn script for each."""

from pathlib import Path

from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, print_row, script

# Each peer standardises as mltool does, saves its model, and leaves its figure of quality in a file.
PEER = """
import pickle, sys, pandas as pd
x = pd.read_csv(sys.argv[1]).drop(columns="y").to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
{}
pickle.dump(model, open("peer.pickle", "wb"))
open("peer.txt", "w").write(str(quality))
"""
PCA = "from sklearn.decomposition import PCA; model = PCA({}).fit(x); quality = model.explained_variance_ratio_.sum()"
SCORES = PCA.format(2) + "; pd.DataFrame(model.transform(x)).to_csv('peer.csv', index=False)"
KMEANS = "from sklearn.cluster import KMeans; model = KMeans({}, random_state=0).fit(x); quality = model.inertia_"
WARD = """from sklearn.cluster import AgglomerativeClustering; model = AgglomerativeClustering(8).fit(x)
quality = sum(x[model.labels_ == k].var(axis=0).sum() * (model.labels_ == k).sum() for k in range(8))"""
MIXTURE = """from sklearn.mixture import GaussianMixture
model = GaussianMixture(8, random_state=0).fit(x); quality = model.lower_bound_"""
# scikit-learn has no Sammon map. Its metric MDS is the same method with every pair weighted alike.
MDS = """from sklearn.manifold import MDS; from scipy.spatial.distance import pdist
model = MDS(init="classical_mds").fit(x); true = pdist(x)
quality = ((pdist(model.embedding_) - true) ** 2 / true).sum() / true.sum()"""
BLOBS = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv
rows, columns, random = int(sys.argv[1]), int(sys.argv[2]), np.random.default_rng(0)
y = random.choice(12, rows, p=random.dirichlet(np.full(12, 2)))
x = random.normal(size=(columns, 12))[:, y] + random.normal(size=(columns, rows)) * random.uniform(0.5, 1.5, 12)[y]
pa.csv.write_csv(pa.table([*x.round(5), y], [*(f"x{i}" for i in range(columns)), "y"]), sys.argv[3])
"""


def _train(algorithm: str, *settings: str) -> list[str]:
    return ["train", "-a", algorithm, "-o", "model.json", *(f"--set={setting}" for setting in settings)]


_PCA = ["pca", "--model", "model.json"]
# The job, its table (rows alone mean the synthetic one), our command, the peer, the metric and the target.
JOBS = [
    ("pca, 1M", (1_000_000,), _PCA, PCA.format(""), "explained_variance_ratio", 2),
    (
        "pca, 1M, 2 scores to a file",
        (1_000_000,),
        [*_PCA, "-k2", "-oscores.csv"],
        SCORES,
        "explained_variance_ratio",
        2,
    ),
    ("pca, 100 x 20,000", (100, 20_000), [*_PCA, "-k10"], PCA.format(10), "explained_variance_ratio", 2),
    ("kmeans, 20 clusters, 1M", (1_000_000,), _train("kmeans", "clusters=20"), KMEANS.format(20), "inertia", 3),
    (
        "kmeans, 12 clusters, 200k blobs",
        (200_000, 20),
        _train("kmeans", "clusters=12"),
        KMEANS.format(12),
        "inertia",
        2,
    ),
    ("hierarchical, 5k blobs", (5000, 20), _train("hierarchical", "clusters=8"), WARD, "inertia", 2),
    (
        "gaussian-mixture, 200k blobs",
        (200_000, 20),
        _train("gaussian-mixture", "clusters=8"),
        MIXTURE,
        "log_likelihood",
        2,
    ),
    ("sammon, 1k blobs", (1000, 20), _train("sammon"), MDS, "stress", 2),
]


def run(bench: Bench) -> None:
    print_header(COMPARISON_HEADER)
    qualities = []
    for job, shape, (command, *options), peer, metric, target in JOBS:
        if bench.wants(job):
            table = bench.synthetic(*shape) if len(shape) == 1 else _blobs(bench, *shape)
            ours = [command, table, "--ignore", "y", *options]
            bench.compare(job, mltool(*ours), {"scikit-learn": script(PEER.format(peer), table)}, target)
            report = bench.report(*ours)
            own = sum(report[metric]) if metric in report else report["training_metrics"][metric]
            qualities.append([job, metric, f"{own:.7g}", f"{float((bench.work / 'peer.txt').read_text()):.7g}"])
    print()
    print_header(["job", "metric", "mltool", "scikit-learn"])
    for row in qualities:
        print_row(row)


def _blobs(bench: Bench, rows: int, columns: int) -> Path:
    """Twelve overlapping clusters of different sizes and spreads, numbered in `y`."""
    path = bench.work / f"blobs-{rows}-{columns}.csv"
    if not path.exists():
        bench.output(script(BLOBS, rows, columns, path))
    return path
