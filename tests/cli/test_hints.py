"""No row vanishes, and each hint in an error leads to success when it is followed."""

import csv
import re
import shlex

import pandas as pd
import pytest

ROWS = [("a tall oak tree here", "oak"), ("one low fir tree there", "fir")] * 6
TRAIN = "labels", "train", "--method", "br", "--out", "new"


def table(header, line, rows=ROWS):
    return header + "\n" + "".join(line.format(*row, at=at) + "\n" for at, row in enumerate(rows))


def hints(message):
    """Every option in a message that comes with a value."""
    value = r"'[^']+'|none|skip|cp\d+|log[\w-]+|\w+,[\w,]+"
    return [shlex.split(hint) for hint in re.findall(rf"--\w+ (?:{value})", message)]


@pytest.fixture
def predict(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.csv").write_text(table("text,labels", "{},{}"))
    cli(*TRAIN[:-1], "model", "train.csv")

    def predict(name, content, *options, model="model"):
        (tmp_path / name).write_text(content)
        run = cli("labels", "predict", model, name, "--out", "out.csv", *options)
        if run.status:
            return run.err
        with (tmp_path / "out.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    return predict


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (table("text,oak,fir", "{},{}", [(t, "1,0" if n == "oak" else "0,1") for t, n in ROWS]), 2),
        (
            table(
                "text,a,size,b", "{},{}", [(t, "1,7,0" if n == "oak" else "0,9,1") for t, n in ROWS]
            ),
            2,
        ),
        (table("", "{1},{0}"), 2),
        (table("text,labels", '{},"{}"', [*ROWS, *[("x", "Fees, late")] * 3]), 4),
        (table("text,labels", '{},"{}"', [*ROWS, ("x", "oak;fir"), ("y", "fir, young")]), 3),
        (table("text,labels", "{},{}", [*ROWS, ("x", "oak fir")]), 2),
        (table("text,labels", "{},{}", [*ROWS, ("x", "[0-9")]), 3),
        (table("text,labels", "{},{}", [*ROWS, ("x", "N/A")]), 2),
        (
            table("text,labels", "{},{}", [*ROWS, ("не пришла моя посылка", "oak")]).encode(
                "cp1251"
            ),
            2,
        ),
    ],
)
def test_hints_for_training(cli, tmp_path, monkeypatch, content, labels):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    refused = cli(*TRAIN, "a.csv")
    first, *others = (cli(*TRAIN, "a.csv", *hint) for hint in hints(refused.err))
    assert f"with {labels} labels" in first.err
    assert [run.status for run in (refused, first, *others)] == [2] + [0] * (1 + len(others))


MIXED = [*ROWS, *[("an oak by a fir", "oak|fir")] * 3] * 2
FILES = {
    "texts.csv": table("id,text,labels", "{at},{},{}", MIXED),
    "named.csv": table("key,body,trees", "k{at},{},{}", MIXED),
    "logs.csv": table("oak,fir,labels", "-0.{at}1,-1.{at},{1}", MIXED),
    "logits.csv": table("oak,fir,labels", "{at}.5,-1.{at},{1}", MIXED),
    "dated.csv": table(
        "text,seen,closed,labels",
        "{0},2023-0{2}-02,2024-0{3}-02,{1}",
        [(*row, 1 + at * 7 % 9, 1 + at * 3 % 7) for at, row in enumerate(MIXED)],
    ),
    "marks.csv": "p,gold,guess\n0.9,a,a\n0.6,a,b\n",
    "bare.csv": "0.9,1\n0.4,0\n",
    "gaps.csv": "confidence,truth,predicted\n-0.1,a,a\n-2,,b\n",
}
BR, SCORES = "labels train --method br --out new", "--method scores --out new.csv"


@pytest.mark.parametrize(
    ("command", "hint", "old", "new"),
    [
        (f"{BR} named.csv", "with --labels", "", "--labels trees"),
        (f"{BR} texts.csv --labels id", "with --labels", "s id", "s labels"),
        (f"{BR} texts.csv --for oak", "--precision or --recall", "", "--recall 0.5"),
        (f"{BR} texts.csv --encoder e", "Leave it out", "--encoder e", ""),
        (f"{BR} texts.csv --time text", "--time none", "time text", "time none"),
        (f"{BR} dated.csv", "--time 'seen'", "", "--time seen"),
        (f"labels train logs.csv {SCORES}", "--scores log-prob", "", "--scores log-probabilities"),
        (f"labels check logits.csv {SCORES}", "--scores logits", "", "--scores logits"),
        ("labels check dated.csv --out a.csv", "--time none", "", "--time none"),
        ("labels predict model named.csv --out a.csv", "with --text", "", "--text body"),
        ("labels predict model texts.csv --out a.csv --top 2", "Leave it out", "--top 2", ""),
        ("labels predict model texts.csv --out a.xlsx", "name in .csv", "xlsx", "csv"),
        ("labels evaluate model named.csv --text body", "with --labels", "", "--labels trees"),
        (
            "labels certify texts.csv train.csv --accuracy .5",
            "`train` wrote",
            "texts.csv train.csv",
            "model other.csv",
        ),
        ("labels certify model other.csv", "--accuracy, --precision", "", "--accuracy 0.5"),
        ("labels certify model train.csv --accuracy .5", "on new labelled rows", "train", "other"),
        ("audit marks.csv --confidence p", "with --predicted", "", "--predicted guess"),
        ("audit marks.csv --predicted guess", "with --confidence", "", "--confidence p"),
        (
            "audit bare.csv",
            "--confidence 1 --correct 2",
            "",
            "--no-header --confidence 1 --correct 2",
        ),
        ("audit gaps.csv --blank skip", "--scores log-prob", "", "--scores log-probabilities"),
        ("audit gaps.csv --scores logits", "--blank skip", "", "--blank skip"),
    ],
)
def test_hints_about_options(predict, follow, tmp_path, command, hint, old, new):
    other = table("text,labels", "{1} number {at},{1}")
    for name, content in (FILES | {"other.csv": other}).items():
        (tmp_path / name).write_text(content)
    follow(command, hint, old, new)


def test_hints_for_reviewing(cli, predict, follow, tmp_path):
    assert "make one when given --store" in cli("review", "status", "q.db").err
    predict("a.csv", "id,text\n1,oak\n2,fir\n", "--store", "q.db")
    follow("review export q.db --out e.txt", "name in .csv", "txt", "csv")
    assert "--all takes those too" in cli("review", "export", "q.db", "--out", "f.csv").err
    follow("review export q.db --all --out e.csv", "Name a new one", "e.csv", "f.csv")
    assert "Fill in the column `labels`" in cli("review", "import", "q.db", "f.csv").err
    sheet = pd.read_csv("f.csv").assign(labels="oak", note="проверено вчера вечером")
    sheet.to_csv("f.csv", index=False, encoding="cp1251")
    run = follow("review import q.db f.csv", "--encoding cp1251", "", "--encoding cp1251")
    assert "Kept 2 verdicts" in run.err
    follow("review export q.db --answered --out g.json", "name in .csv", "json", "csv")


def test_train_shows_what_it_read(cli, predict, tmp_path):
    (tmp_path / "a.csv").write_text(table("ticket_id,text,desk,labels", "T-{at},{},east,{}"))
    shown = cli(*TRAIN, "a.csv").err
    assert "Read 12 rows with 2 labels" in shown and "'fir' 6, 'oak' 6" in shown
    assert "'ticket_id' as ids; 'text' as text; 'desk' as categories" in shown


def test_hints_for_predicting(cli, predict, tmp_path):
    headless = "a tall oak tree here\tx\nlow fir\ty\n"
    (hint,) = hints(predict("a.tsv", headless))
    assert [row["labels"] for row in predict("a.tsv", headless, *hint)] == ["oak", "fir"]

    (tmp_path / "a.csv").write_text(table("body,desk,labels", "{},east,{}"))
    cli(*TRAIN, "a.csv", "--text", "body")
    (hint,) = hints(predict("b.csv", "body\noak\n", model="new"))
    cli(*TRAIN, "a.csv", "--text", "body", *hint)
    assert predict("b.csv", "body\noak\n", model="new")[0]["labels"] == "oak"


@pytest.mark.parametrize(
    ("name", "content", "options", "ids"),
    [
        ("a.csv", 'text\noak\n\nfir\n""\n\n', [], "1 2 3 4"),
        ("a.csv", "text,note\noak,a\n,\nfir,b\n,\n", [], "1 2 3"),
        ("a.csv", "id,text\n7,oak\n,\n9,\n", [], "7 9"),
        ("a.txt", "oak\n\nfir\n\n", [], "1 2 3"),
        ("a.txt", "key\tbody\n7\toak\n8\tfir\n", ["--text", "body"], "1 2"),
        ("a.csv", "customer_id,Case ID,text\n1,007,oak\n1,X-2,fir\n", [], "007 X-2"),
        ("a.csv", "id,text\n'=1,oak\n", [], "'=1"),
    ],
)
def test_one_row_out_for_each_row_in(predict, name, content, options, ids):
    assert [row["id"] for row in predict(name, content, *options)] == ids.split()


def test_keep_carries_columns_along(predict):
    (row,) = predict("a.csv", "text,labels,zip,other\noak,mine,007,x\n", "--keep", "labels,zip")
    assert list(row)[3:] == ["input_labels", "zip"]
    assert (row["labels"], row["input_labels"], row["zip"]) == ("oak", "mine", "007")


def test_outputs_never_replace_another_kind_of_file(cli, predict, tmp_path):
    (tmp_path / "a.csv").write_text(mine := table("text,labels", "{},{}"))
    for command in [
        (*TRAIN[:-1], "a.csv", "train.csv"),
        ("labels", "predict", "model", "train.csv", "--out", "a.csv"),
        ("labels", "evaluate", "model", "train.csv", "--report", "a.csv"),
        ("labels", "evaluate", "model", "train.csv", "--by-label", "a.csv"),
    ]:
        assert "so it is kept" in cli(*command).err
        assert (tmp_path / "a.csv").read_text() == mine
        assert [
            cli(*(str(word).replace("a.csv", "b.csv") for word in command)).status for _ in "12"
        ] == [0, 0]
        (tmp_path / "b.csv").unlink()


def test_a_word_in_a_users_file_does_not_make_it_ours(cli, predict, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "text": "precision, confidence, labels"}\n')
    for command, option in [("predict", "--out"), ("evaluate", "--by-label")]:
        words = "labels", command, "model", "train.csv", option
        assert "so it is kept" in cli(*words, "a.jsonl").err
        assert [cli(*words, f"{command}.jsonl").status for _ in "12"] == [0, 0]


def test_ctrl_c_inside_a_kernel_is_one_line(cli, predict, monkeypatch):
    def kernel(*_, **__):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("calibrant.labels.workflow.train", kernel)
    run = cli(*TRAIN, "train.csv")
    assert run.status == 130 and run.err.endswith("Stopped.\n")
