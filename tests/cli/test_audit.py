import numpy as np
import pytest

from calibrant.calibration import certify_threshold, mece, summarize


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    confidence, classes = rng.random(12_000).round(4), rng.choice(["a", "b"], 12_000)
    correct = rng.random(12_000) < confidence
    confidence[11_000], correct[11_000] = 1, False
    lines = (
        f"row {at};{str(c).replace('.', ',')};{'Yes' if v else 'no'};{name}\n"
        for at, (c, v, name) in enumerate(zip(confidence, correct, classes, strict=True))
    )
    (tmp_path / "a.csv").write_text("Export\nid;Score;OK;kind\n" + "".join(lines))
    command = "audit", tmp_path / "a.csv", "--confidence", "score", "--correct", "ok"
    return command, confidence, correct, classes


def test_json_has_the_librarys_figures(cli, table):
    command, confidence, correct, classes = table
    plain = {"rows": 12_000, "accuracy": correct.mean(), **summarize(confidence, correct)}
    assert cli(*command, "--json").json == pytest.approx(plain)
    cut = certify_threshold(confidence, correct, 0.9)
    assert cli(*command, "--json", "--by", "kind", "--accuracy", 0.9).json == pytest.approx(
        plain
        | {
            "mece": mece(confidence, correct, classes),
            "threshold": cut.threshold,
            "accepted_share": cut.accepted_share,
            "accepted_accuracy": cut.right / cut.accepted,
        }
    )


def test_the_report_lists_the_surest_mistake_of_any_batch(cli, table, tmp_path):
    run = cli(*table[0], "--report", tmp_path / "page.html", "--accuracy", 0.9999)
    assert "No rows can be accepted" in run.out
    assert "row 11000" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("87,1", [], "line 3, column 'confidence': the confidence is 87.0, outside [0, 1]"),
        (",1", [], "line 3, column 'confidence': the confidence is missing"),
        ("0.5,maybe", [], "line 3, column 'correct': found 'maybe'"),
        ("0.5", [], "line 3: this row has 1 cells"),
        ("0.5,1", ["--by", "kind"], "Name the right one with --by"),
        ("0.5,1", ["--accuracy", "80"], "fraction between 0 and 1"),
        ("0.5,1", ["--report", "a.csv"], "one of the inputs"),
    ],
)
def test_mistakes_exit_2_with_their_place(cli, tmp_path, monkeypatch, row, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(f"confidence,correct\n0.5,1\n{row}\n")
    run = cli("audit", "a.csv", *options)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_a_published_models_scores(cli, real_data):
    file = real_data / "graphs/vrd/mfurln_top1.csv"
    found = cli("audit", file, "--by", "true_predicate", "--json").json
    expected = {"accuracy": 0.564546, "mse": 0.205138, "ece": 0.047885, "mece": 0.377588}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("content", "options", "confidence", "correct"),
    [
        ("y_true,y_pred,confidence\na|b,\"['b', 'A']\",0.9\na,a|b,0.4", "", [0.9, 0.4], [1, 0]),
        ("t,p,confidence\n2,2.0,0.9\n1,2.0,0.4", "--truth t --predicted p", [0.9, 0.4], [1, 0]),
        (
            "t,p,confidence\n[0 1],[1 0],0.9\n[1 1],[1 1],1",
            "--truth t --predicted p",
            [0.9, 1],
            [0, 1],
        ),
        ("t,confidence\n0,0.1\nyes,0.3\n1,0.8", "--truth t", [0.9, 0.7, 0.8], [1, 0, 1]),
        ("target,confidence\n0,0.1\n1,0.3", "--correct target", [0.9, 0.7], [1, 0]),
        ("y_true,y_pred,confidence\n0,0,0.1\n0,1,0.4", "", [0.9, 0.4], [1, 0]),
        ("y_true,y_pred,confidence\n0,0,0.9\n0,1,0.6", "", [0.9, 0.6], [1, 0]),
        ("truth,pred,confidence\n,,0.9\na,,0.6", "--blank none", [0.9, 0.6], [1, 0]),
        ("truth,pred,confidence\n,,0.9\na,,0.6\na,a,1", "--blank skip", [0.6, 1], [0, 1]),
        ("correct,confidence\n1,1.0000001\n0,-1e-9", "", [1, 0], [1, 0]),
        ("correct,confidence\n1,1000\n0,0", "--scores logits", [1, 0.5], [1, 0]),
        ("correct,confidence\n1,0\n0,-inf", "--scores log-probabilities", [1, 0], [1, 0]),
    ],
)
def test_other_models_outputs_as_they_come(cli, tmp_path, content, options, confidence, correct):
    (tmp_path / "a.csv").write_text(content)
    expected = {
        "rows": len(correct),
        "accuracy": np.mean(correct),
        **summarize(confidence, correct),
    }
    command = "audit", tmp_path / "a.csv", "--json"
    assert cli(*command, *options.split()).json == pytest.approx(expected)
    if options.startswith(("--blank", "--scores")):
        assert options in cli(*command).err
