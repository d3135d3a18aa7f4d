"""First stages behind the reranker: a user's own, and another model's probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

from calibrant import load
from calibrant.datasets import make_documents
from calibrant.errors import CalibrantWarning, ModelFileError
from calibrant.labels import BRRerank, SetReranker, read_dataset, train
from calibrant.labels.metrics import exactly_right

NAMES = ["billing", "bug", "refund", "cancellation"]
ONLY_THE_LAST = [[0.03, 0.12, 0.04, 0.81]]


def scored_rows(columns=NAMES, rows=300):
    """Rows with one of the first three labels each, and a good model's scores for all four."""
    random = np.random.default_rng(0)
    chances = random.dirichlet([0.3] * 3, rows)
    labels = [[random.choice(NAMES[:3], p=row)] for row in chances]
    scores = np.column_stack([chances, random.uniform(0, 0.08, rows)])
    return pd.DataFrame(scores, columns=columns), labels


class BestThree(BRRerank):
    def _fit_scorer(self, rows, Y, penalty):
        scorer = super()._fit_scorer(rows, Y, penalty)

        def best_three(rows):
            logits = scorer(rows)
            return sparse.csr_array(logits * (logits >= np.sort(logits)[:, [-3]]))

        return best_three


def test_a_scorer_may_give_only_the_best_few_labels():
    fitting, new = (make_documents(1100, seed=seed, text=False) for seed in (0, 1))
    sets, confidence = BestThree().fit(fitting.X, fitting.Y).predict_sets(new.X)
    correct = exactly_right(new.Y, sets).mean()
    assert correct > BRRerank().fit(fitting.X, fitting.Y).score(new.X, new.Y) - 0.03
    assert confidence.mean() == pytest.approx(correct, abs=0.05)


def test_a_model_with_a_users_estimator_says_how_to_keep_it(tmp_path):
    model = BRRerank(GaussianNB()).fit(*scored_rows(rows=40))
    with pytest.raises(ModelFileError, match="pickle"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("style", ["{}", "p_{}", "{} score"])
def test_a_label_that_no_fitting_row_has_is_predicted_by_its_score(style):
    columns = [style.format(name) for name in NAMES]
    table, labels = scored_rows(columns)
    beside = {"weight": np.linspace(0.2, 1, 300), "vip": np.arange(300) % 9 == 0, "true_x": 0.0}
    with pytest.warns(CalibrantWarning, match="No row has 'cancellation', so"):
        model = SetReranker().fit(table.assign(**beside), labels)
    assert list(model.classes_) == NAMES
    new = pd.DataFrame(ONLY_THE_LAST, columns=columns)
    found, confidence = model.predict_with_confidence(new)
    assert found == [["cancellation"]]
    assert confidence[0] == pytest.approx(0.97 * 0.88 * 0.96 * 0.81, abs=0.05)
    assert model.predict_proba(new)[0, 3] == pytest.approx(0.81, abs=0.05)
    assert sum(chance for _, chance in model.predict_top(new, 20)[0]) <= 1
    assert model.set_params(decode="f1").predict(new) == [["cancellation"]]


def test_an_unseen_class_keeps_its_whole_name():
    table, labels = scored_rows()
    with pytest.warns(CalibrantWarning):
        model = SetReranker().fit(table, np.ravel(labels))
    assert model.predict(pd.DataFrame(ONLY_THE_LAST, columns=NAMES)).tolist() == ["cancellation"]


def test_a_score_that_was_often_high_and_never_right_is_not_believed():
    table, labels = scored_rows()
    scores, Y = table.to_numpy().copy(), np.array(labels) == NAMES
    assert SetReranker().fit(scores, Y).predict(ONLY_THE_LAST)[0, 3]
    scores[::10, 3] = 0.9
    assert SetReranker().fit(scores, Y).predict_proba(ONLY_THE_LAST)[0, 3] < 0.05


def test_an_unseen_label_survives_certifying_and_saving(tmp_path):
    table, labels = scored_rows([f"p_{name}" for name in NAMES])
    table.assign(labels=np.ravel(labels)).to_csv(tmp_path / "old.csv", index=False)
    new = pd.DataFrame(ONLY_THE_LAST, columns=table.columns).assign(labels="cancellation")
    new.to_csv(tmp_path / "new.csv", index=False)
    with pytest.warns(CalibrantWarning, match="cancellation") as caught:
        train(read_dataset(tmp_path / "old.csv"), "scores", 0.6).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert len(caught) == 1
    assert model.evaluate(read_dataset(tmp_path / "new.csv", like=model)).correct.all()
