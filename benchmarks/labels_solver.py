"""Seconds to fit every label's logistic regression, beside three peers, on one thread.

Rows have unit length and C is 10. Needs `pip install napkinxc libmultilabel`.

python benchmarks/labels_solver.py [NAME ...]
"""

import contextlib
import io
import sys
import tempfile
import time
import warnings

import numpy as np
from label_data import load, print_header, print_row
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from calibrant.labels import BinaryRelevance

C = 10.0
SPARSE = ("bibtex", "delicious", "rcv1", "ohsumed")
DENSE = ("yeast", "emotions")


def timed(work):
    """Return the best time of up to five runs, or of one slow one, and the result."""
    times = []
    while len(times) < 5 and sum(times) < 1.5:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def scikit_learn(X, Y, solver="liblinear"):
    return OneVsRestClassifier(LogisticRegression(alpha=1 / C, solver=solver)).fit(X, Y.toarray())


def napkinxc(X, Y):
    from napkinxc.models import BR

    with tempfile.TemporaryDirectory() as folder:
        BR(folder, liblinear_c=C, threads=1).fit(X, Y.astype(np.float32))


def libmultilabel(X, Y):
    from libmultilabel.linear import train_1vsrest

    with contextlib.redirect_stderr(io.StringIO()):
        train_1vsrest(Y, X, False, f"-s 0 -c {C} -B 1 -m 1 -q", verbose=False)


def objective(X, Y, weights, intercepts):
    margins = (2 * Y.toarray() - 1) * (X @ weights.T.astype(float) + intercepts)
    return C * np.logaddexp(0, -margins).sum() + np.sum(weights.astype(float) ** 2) / 2


def excess(X, Y, ours, theirs):
    """How far our objective lies above theirs. Constant labels have no minimum to compare."""
    fitted = [hasattr(model, "coef_") for model in theirs.estimators_]
    models = [model for model in theirs.estimators_ if hasattr(model, "coef_")]
    weights = np.vstack([model.coef_ for model in models])
    intercepts = np.concatenate([model.intercept_ for model in models])
    Y = Y[:, fitted]
    found = objective(X, Y, ours.coef_[fitted], ours.intercept_[fitted])
    return f"{found / objective(X, Y, weights, intercepts) - 1:+.2%}"


def problem(name):
    data, _ = load(name)
    X = TfidfVectorizer().fit_transform(data.X.values["text"]) if name == "ohsumed" else data.X
    # Peers want 32-bit indices, and labels wider than int8.
    Y = sparse.csr_matrix(data.Y, dtype=np.int64)
    if name in DENSE:
        return X, Y
    X = normalize(X)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape), Y


def compare(name):
    X, Y = problem(name)
    BinaryRelevance(C=C).fit(X[:50], Y[:50])
    seconds, ours = timed(lambda: BinaryRelevance(C=C, n_jobs=1).fit(X, Y))
    two, _ = timed(lambda: BinaryRelevance(C=C, n_jobs=2).fit(X, Y))
    liblinear, theirs = timed(lambda: scikit_learn(X, Y))
    if name in DENSE:
        peers = [min(liblinear, timed(lambda: scikit_learn(X, Y, "lbfgs"))[0]), np.nan, np.nan]
    else:
        peers = [
            liblinear,
            *(timed(lambda p=peer: p(X, Y))[0] for peer in (libmultilabel, napkinxc)),
        ]
    times = [f"{value:.3g}".replace("nan", "") for value in (*peers, seconds)]
    ratios = [f"{value / seconds:.0f}×" for value in (peers[0], np.nanmin(peers))]
    print_row(name, *times, *ratios, excess(X, Y, ours, theirs), f"{seconds / two:.2f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peers = ("scikit-learn", "LibMultiLabel", "napkinXC")
    results = ("Against scikit-learn", "Against the fastest", "Objective", "Two threads")
    print_header("Data", *peers, "Calibrant", *results)
    with threadpool_limits(1):
        for name in sys.argv[1:] or SPARSE + DENSE:
            compare(name)
