"""Our comparison methods beside scikit-multilearn-ng's: same features and settings, one thread.

CALIBRANT_DATA=... OMP_NUM_THREADS=1 python benchmarks/label_method_speed.py
"""

import time
import warnings

from label_data import load, print_header, print_row
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from skmultilearn import problem_transform as theirs
from skmultilearn.adapt import MLkNN
from skmultilearn.ensemble import RakelO

from calibrant.labels.features import Preparer
from calibrant.labels.methods import make_method
from calibrant.labels.metrics import exactly_right
from calibrant.labels.sets import as_sets

SPARSE = [False, True]


def pairs(labels):
    """Its own probabilistic chain tries all 2^L sets, so its greedy chain stands in for it."""
    logistic = LogisticRegression(alpha=0.1, solver="liblinear")
    return {
        "br": ({"C": 10.0}, theirs.BinaryRelevance(logistic, SPARSE)),
        "2br": ({"C": 10.0}, theirs.ClassificationHeterogeneousFeature(logistic, SPARSE)),
        "pcc": ({"C": 10.0}, theirs.ClassifierChain(logistic, SPARSE)),
        "powerset": ({"C": 1.0}, theirs.LabelPowerset(LinearSVC(), SPARSE)),
        "rakel": ({"k": 3}, RakelO(LinearSVC(), 2 * labels, 3, SPARSE)),
        "mlknn": ({"k": 10}, MLkNN(k=10, ignore_first_neighbours=1)),
    }


def measure(model, X, Y, X_test, Y_test):
    started = time.process_time()
    predicted = model.fit(X, Y).predict(X_test)
    return time.process_time() - started, exactly_right(Y_test, as_sets(predicted)).mean()


warnings.simplefilter("ignore")
print_header("Data", "Method", "Ours, s", "Theirs, s", "Ratio", "Set accuracy: ours, theirs")
for name in ("bibtex", "yeast"):
    train, test = load(name)
    prepare = Preparer.fit(train.X)
    X, X_test = (sparse.csr_matrix(prepare(data.X)) for data in (train, test))
    for method, (settings, peer) in pairs(train.Y.shape[1]).items():
        ours = make_method(method, n_jobs=1, **settings)
        measure(ours, train.X[:200], train.Y[:200], test.X[:9], test.Y[:9])  # Load the kernels.
        fast, right = measure(ours, train.X, train.Y, test.X, test.Y)
        slow, their_right = measure(peer, X, sparse.csr_matrix(train.Y, dtype=int), X_test, test.Y)
        times = f"{fast:.2f}", f"{slow:.2f}", f"{slow / fast:.1f}"
        print_row(name, f"`{method}`", *times, f"{right:.1%}, {their_right:.1%}")
