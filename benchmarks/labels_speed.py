"""The whole default model beside plain scikit-learn one-vs-rest on bibtex, on one thread.

python benchmarks/labels_speed.py
"""

from label_data import load, print_header, print_row
from labels_solver import problem, scikit_learn, timed
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from calibrant.labels import BRRerank

SINGLE_ROWS = 50


def main():
    (train, test), (X, Y) = load("bibtex"), problem("bibtex")
    BRRerank().fit(train.X[:100], train.Y[:100]).predict(test.X)
    their_fit, theirs = timed(lambda: scikit_learn(X, Y))
    our_fit, ours = timed(lambda: BRRerank(n_jobs=1).fit(train.X, train.Y))
    single, rate = [], []
    for predict, rows in [
        (theirs.predict_proba, normalize(test.X)),
        (ours.predict_with_confidence, test.X),
    ]:
        singles = [rows[[row]] for row in range(SINGLE_ROWS)]
        single.append(timed(lambda p=predict, s=singles: list(map(p, s)))[0] / SINGLE_ROWS * 1000)
        rate.append(len(test) / timed(lambda p=predict, r=rows: p(r))[0])
    print_header("bibtex", "scikit-learn", "Calibrant", "Calibrant ÷ scikit-learn")
    print_row("Fit, s", f"{their_fit:.2f}", f"{our_fit:.2f}", f"{our_fit / their_fit:.2f}")
    print_row(
        "One row, ms", f"{single[0]:.1f}", f"{single[1]:.2f}", f"1/{single[0] / single[1]:.0f}"
    )
    print_row("Rows a second", f"{rate[0]:,.0f}", f"{rate[1]:,.0f}", f"{rate[1] / rate[0]:.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
