import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from scipy import sparse

from calibrant.errors import CalibrantWarning, DataError, SettingError
from calibrant.labels import BinaryRelevance, read_dataset
from calibrant.labels.targets import decode_names


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text)
        return read_dataset(tmp_path / name, **options)

    return read


def sets_of(data):
    return dict(zip(data.ids.tolist(), decode_names(data.Y, data.label_names), strict=True))


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.jsonl", '{"text":"x","labels":["a"]}\n{"text":"y"}\n{"text":"z","labels":[]}', {}),
        ("a.json", '[{"x":1,"tag":"a"},{"x":2,"tag":null},{"x":1,"tag":"[]"}]', {}),
        ("a.jsonl", '{"x":1,"a":1,"b":0}\n{"x":1,"a":1}\n{"x":1,"a":0,"b":0}', {"labels": "a,b"}),
        (
            "a.arff",
            "@relation 'r: -C 1'\n@attribute a {0,1}\n@attribute x real\n@data\n1,1\n?,1\n0,1",
            {},
        ),
    ],
)
def test_null_is_not_labelled_and_an_empty_list_is_the_empty_set(read, name, text, options):
    with pytest.warns(CalibrantWarning, match="1 of 3 rows is not labelled"):
        assert sets_of(read(name, text, blank="none", **options)) == {1: ["a"], 3: []}


def test_parquet_nulls(tmp_path):
    table = pd.DataFrame({"text": list("xyz"), "labels": [["a"], None, []]})
    table.to_parquet(tmp_path / "a.parquet")
    with pytest.warns(CalibrantWarning, match="1 of 3"):
        assert sets_of(read_dataset(tmp_path / "a.parquet")) == {1: ["a"], 3: []}


@pytest.mark.parametrize(
    ("name", "text", "options", "line"),
    [
        ("a.csv", "text,labels\nx,a\ny, \n", {}, 3),
        ("a.csv", "text,labels\nx,['a']\ny,\n", {}, 3),
        ("a.csv", "text,a,b\nx,1,0\ny,,\n", {"labels": "a,b"}, 3),
        ("a.csv", "text,a,b\nx,1,\ny,,\n", {"labels": "a,b"}, 3),
        ("a.txt", "__label__a x\ny\n", {}, 2),
    ],
)
def test_blanks_are_asked_about_and_the_answer_is_remembered(read, name, text, options, line):
    with pytest.raises(DataError, match=f"line {line}.*1 of 2 rows.*--blank none.*--blank skip"):
        read(name, text, **options)
    none = read(name, text, blank="none", **options)
    assert sets_of(none) == sets_of(read(name, text, like=none)) == {1: ["a"], 2: []}
    with pytest.warns(CalibrantWarning, match="1 of 2"):
        skip = read(name, text, blank="skip", **options)
        assert sets_of(skip) == sets_of(read(name, text, like=skip)) == {1: ["a"]}
    assert len(read(name, text, like=skip, blank="none")) == 2


def test_a_few_blanks_are_told_of_and_settle_nothing_for_later_files(read):
    with pytest.warns(CalibrantWarning, match="1 of 51 rows"):
        data = read("a.csv", "text,labels\n" + "x,a\n" * 50 + "y,\n")
    assert sets_of(data)[51] == []
    with pytest.raises(DataError, match="--blank"):
        read("b.csv", "text,labels\n" + "x,a\n" * 49 + "y,\n", like=data)


def test_refusals(read):
    with pytest.raises(DataError, match="no row is labelled"):
        read("a.jsonl", '{"text":"x","labels":null}')
    with pytest.raises(SettingError, match=r"none.*skip"):
        read("a.csv", "text,labels\nx,a\n", blank="empty")


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    book = Workbook()
    rows = [["Export"], ["text", "labels"], ["u", "a"], ["v"], [], ["w"], ["x", "b"], ["y"]]
    for row, cells in enumerate(rows, 3):
        for column, cell in enumerate(cells, 2):
            book.active.cell(row, column, cell)
    for cells in ("B3:C3", "C5:C8", "C9:C10"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert list(sets_of(read_dataset(tmp_path / "a.xlsx")).values()) == [["a"]] * 3 + [["b"]] * 2


@pytest.mark.parametrize("X", [["x", "y", "z"], np.eye(3), sparse.eye_array(3)])
@pytest.mark.parametrize(
    "Y",
    [
        [["a"], None, []],
        pd.Series([["a"], np.nan, []]),
        pd.DataFrame({"a": [1, None, 0], "b": [0, None, 0]}),
        np.array([[1, 0], [np.nan, np.nan], [0, 0]]),
    ],
)
def test_python_rows_without_labels(X, Y):
    with pytest.warns(CalibrantWarning, match="1 of 3"):
        model = BinaryRelevance().fit(X, Y)
        assert model.score(X, Y) == model.score(X, Y, sample_weight=[1, 99, 1])
    assert (len(model.training_keys_), model.label_counts_.sum()) == (2, 1)
