"""The whole default model on raw text beside its peers, in CPU time on one thread.

python benchmarks/labels_text_speed.py [NAME ...]

tib_en needs `pip install omikuji`. Each side runs in a process of its own, for its peak memory.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from label_data import folder, load, print_header, print_row
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from calibrant.labels import BRRerank, read_dataset
from calibrant.labels.metrics import exactly_right
from calibrant.labels.ranking import ranking_metrics
from calibrant.labels.sets import as_sets

NAMES = ("ohsumed", "goemotions", "cooking", "tib_en")
REPEATS = 5


def read(name):
    if name != "tib_en":
        return load(name)
    train = read_dataset(folder(name) / "train.jsonl.gz", ignore="date,type,domains,bk")
    return train, read_dataset(folder(name) / "test.jsonl.gz", like=train)


def texts(data):
    (column,) = data.X.values.values()
    return column.tolist()


def timed(work, repeats=1):
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return min(seconds), result


def calibrant(train, test, path):
    few = train[:150]
    BRRerank().fit(few.X, few.Y, few.label_names).predict(few.X)
    fit, model = timed(lambda: BRRerank(n_jobs=1).fit(train.X, train.Y, train.label_names))
    predict, (sets, _) = timed(lambda: model.predict_sets(test.X), REPEATS)
    model.save(path / "model")
    return fit, predict, sets, model.label_chances(test.X)


def scikit_learn(train, test, path):
    """Sublinear tf-idf of words and pairs, and a linear SVM for each label."""
    features = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2))
    model = make_pipeline(features, OneVsRestClassifier(LinearSVC(C=0.5)))
    fit, _ = timed(lambda: model.fit(texts(train), train.Y.toarray().astype(int)))
    predict, sets = timed(lambda: model.predict(texts(test)), REPEATS)
    scores = model.decision_function(texts(test))
    return fit, predict, as_sets(sets), sparse.csr_array(scores)


def omikuji(train, test, path):
    """Its three default trees on tf-idf of words. Writing its input file is not counted."""
    from omikuji import Model

    features = TfidfVectorizer(sublinear_tf=True)
    preparing, X = timed(lambda: features.fit_transform(texts(train)))
    X.sort_indices()
    with TemporaryDirectory() as scratch:
        lines = [f"{X.shape[0]} {X.shape[1]} {train.Y.shape[1]}"]
        for labels, row in zip(train.Y.tolil().rows, pairs(X), strict=True):
            lines.append(" ".join([",".join(map(str, labels)), *(f"{f}:{v:.5f}" for f, v in row)]))
        Path(scratch, "train").write_text("\n".join(lines))
        fit, model = timed(lambda: Model.train_on_data(f"{scratch}/train", n_threads=1))
    model.init_prediction_thread_pool(1)
    predict, found = timed(
        lambda: [model.predict(row, top_k=5) for row in pairs(features.transform(texts(test)))]
    )
    model.save(str(path / "model"))
    cells = [(row, label, score) for row, best in enumerate(found) for label, score in best]
    rows, labels, scores = zip(*cells, strict=True)
    chances = sparse.csr_array((scores, (rows, labels)), (len(found), train.Y.shape[1]))
    return preparing + fit, predict, None, chances


def pairs(X):
    ends = X.indptr[1:-1]
    for columns, values in zip(np.split(X.indices, ends), np.split(X.data, ends), strict=True):
        yield list(zip(columns.tolist(), values.tolist(), strict=True))


def measure(name, side):
    warnings.simplefilter("ignore")
    train, test = read(name)
    with threadpool_limits(1), TemporaryDirectory() as path:
        fit, predict, sets, chances = side(train, test, Path(path))
        size = sum(file.stat().st_size for file in Path(path).rglob("*") if file.is_file())
    ranking = ranking_metrics(test.Y, chances)
    return (
        f"{fit:.1f}",
        f"{len(test) / predict:,.0f}",
        "" if sets is None else f"{100 * exactly_right(test.Y, sets).mean():.1f}",
        *(f"{100 * ranking[key]:.1f}" for key in ("P@1", "R@5")),
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}",
        f"{size / 1e6:.0f}" if size else "",
    )


if __name__ == "__main__":
    columns = "Fit, s", "Rows a second", "Set accuracy", "P@1", "R@5", "Peak GB", "File, MB"
    print_header("Data", "Model", *columns)
    for name in sys.argv[1:] or NAMES:
        for side in (omikuji if name == "tib_en" else scikit_learn, calibrant):
            with ProcessPoolExecutor(1) as pool:
                print_row(name, side.__name__, *pool.submit(measure, name, side).result())
