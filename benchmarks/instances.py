"""`svm` and `knn` against scikit-learn, as whole processes that learn from one table and predict another."""

from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, script

PEER = """
import sys, pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.{module} import {name}
train = pd.read_csv(sys.argv[1])
y = train.pop("y")
model = make_pipeline(StandardScaler(), {name}({settings})).fit(train, y)
"""
SAVE = "import pickle; pickle.dump(model, open('peer.pickle', 'wb'))"
SCORE = "test = pd.read_csv(sys.argv[2]); truth = test.pop('y'); print((model.predict(test) == truth).mean())"
SVM = PEER.format(module="svm", name="SVC", settings="")
KNN = PEER.format(module="neighbors", name="KNeighborsClassifier", settings="n_jobs=-1")


def run(bench: Bench) -> None:
    print_header(COMPARISON_HEADER)
    if bench.wants(job := "`svm`, 20k rows"):
        train = bench.synthetic(20_000)
        ours = mltool("train", train, "-t", "y", "-a", "svm", "-o", "model.json")
        bench.compare(job, ours, {"scikit-learn, without probabilities": script(SVM + SAVE, train)}, 3)
    if bench.wants(job := "`knn`, 50k queries on 100k rows"):
        train, test = bench.synthetic(100_000), bench.synthetic(50_000, 1)
        settings = ["-s", "neighbours=5", "-s", "weighting=uniform"]
        ours = mltool("train", train, "-t", "y", "-a", "knn", *settings, "--validation", test)
        bench.compare(job, ours, {"scikit-learn": script(KNN + SCORE, train, test)}, 2.5)
