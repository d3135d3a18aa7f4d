import bz2
import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from calibrant.errors import CalibrantWarning, DataError
from calibrant.labels import read_dataset
from calibrant.labels.formats import read_batches
from calibrant.labels.targets import decode_names

HEADER = """% A comment
@RELATION '{relation}'
@attribute cat {{0,1}}
@attribute 'big dog' {{1,0}}
@attribute\tweight\tnumeric
@attribute colour {{red,green,blue}}
@data
"""
DENSE = HEADER.format(relation="pets: -C 2") + "1,0,2.5,green\n\n0,1,?,red\n0,0,0,blue\n"
SPARSE = HEADER.format(relation="pets: -C 2") + "{0 1,1 0,2 2.5,3 green}\n{2 ?}\n{1 0,3 blue}\n"
XML = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="{}"/><label name="{}"/></labels>"""
TEXTS, SETS = ["one, two", "drei", "四"], [["NA", "b c"], [], ["b c"]]


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        pack = {"gz": gzip.compress, "bz2": bz2.compress}.get(name.rpartition(".")[2], bytes)
        (tmp_path / name).write_bytes(pack(text.encode()))
        return tmp_path / name

    return write


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def sets_of(data):
    return decode_names(data.Y, data.label_names)


@pytest.mark.parametrize("name", ["a.arff", "a.arff.gz", "a.arff.bz2", "a.txt"])
@pytest.mark.parametrize("text", [DENSE, SPARSE])
def test_arff_worked_case(file, name, text):
    data = read_dataset(file(name, text))
    assert sets_of(data) == [["cat"], ["big dog"], []]
    assert data.layout.features == ["weight", "colour=red", "colour=green", "colour=blue"]
    np.testing.assert_equal(dense(data.X), [[2.5, 0, 1, 0], [np.nan, 1, 0, 0], [0, 0, 0, 1]])


def test_mulans_xml_wins_over_mekas_count(file):
    file("pets.xml", XML.format("big dog", "cat"))
    path = file("pets-train.arff", DENSE.replace("-C 2", "-C -2"))
    assert read_dataset(path).label_names == ["cat", "big dog"]


def test_arff_columns_are_matched_by_name(file):
    train = read_dataset(file("train.arff", SPARSE))
    other = """@relation pets: -C -2
@attribute colour {blue,red}
@attribute extra numeric
@attribute weight numeric
@attribute bird {0,1}
@attribute cat {0,1}
@data
{1 9,2 4,3 1,4 1}
"""
    test = read_dataset(file("test.arff", other), like=train)
    assert dense(test.X).tolist() == [[4, 0, 0, 1]]
    assert (test.label_names, sets_of(test)) == (["cat", "big dog", "bird"], [["cat", "bird"]])
    with pytest.warns(CalibrantWarning, match="weight"):
        fewer = read_dataset(file("fewer.arff", other.replace("weight", "other")), like=train)
    assert dense(fewer.X).tolist() == [[0, 0, 0, 1]]


def test_arff_strings_are_text(file):
    text = "@relation 'r: -C -1'\n@attribute body string\n@attribute y {0,1}\n@data\n'a, b',1\n?,0"
    assert read_dataset(file("a.arff", text)).X.values["body"].tolist() == ["a, b", ""]


@given(st.integers(0, 10_000), st.booleans())
def test_libsvm_reads_what_scikit_learn_writes(tmp_path_factory, seed, zero_based):
    random = np.random.default_rng(seed)
    X = random.normal(size=(6, 5)) * (random.random((6, 5)) < 0.3) * 10.0 ** random.integers(-9, 9)
    Y = random.random((6, 3)) < 0.3
    X[0], Y[0] = 1, True
    path = str(tmp_path_factory.getbasetemp() / "dumped")
    dump_svmlight_file(X, Y, path, zero_based=zero_based, multilabel=True)
    data = read_dataset(path)
    assert dense(data.X) == pytest.approx(X, rel=1e-12)
    assert np.array_equal(dense(data.Y), Y)


def test_libsvm_width_and_base_follow_the_training_file(file):
    train = read_dataset(file("train.svm", "1,10 0:1 3:2 # note\n \t \n\n2 qid:4 2:5 1:4\n"))
    assert train.label_names == ["1", "2", "10"]
    assert dense(train.X).tolist() == [[1, 0, 0, 2], [0, 4, 5, 0]]
    for line, expected in {"2 1:7": [0, 7, 0, 0], "2 3:7 9:1": [0, 0, 0, 7]}.items():
        assert dense(read_dataset(file("test.svm", line), like=train).X).tolist() == [expected]


def test_extreme_classification_header(file):
    data = read_dataset(file("a.txt", "2 4 2\n0,1 1:1\n 2:1\n"))
    assert dense(data.X).tolist() == [[0, 1, 0, 0], [0, 0, 1, 0]]
    assert sets_of(data) == [["0", "1"], []]


def test_fasttext_labels_may_stand_anywhere(file):
    data = read_dataset(
        file("a.train", "__label__a how to __label__b\xa0cook\n\nno x__label__y\n"), blank="none"
    )
    assert data.X.values["text"].tolist() == ["how to cook", "no x__label__y"]
    assert sets_of(data) == [["a", "b"], []]
    (plain,) = read_batches(file("new.txt", "first, line\nsecond\n"), data)
    assert plain.X.values["text"].tolist() == ["first, line", "second"]


@pytest.mark.parametrize("join", ["|".join, "; ".join, ",".join, str, json.dumps, list])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_every_table_format_and_way_to_join_labels(tmp_path, suffix, join):
    frame = pd.DataFrame({"Id": ["007", "8", "9"], "Text": TEXTS, "Labels": map(join, SETS)})
    path = tmp_path / f"a.{suffix}"
    {
        "csv": lambda: frame.to_csv(path, index=False),
        "tsv": lambda: frame.to_csv(path, sep="\t", index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(path),
        "xlsx": lambda: frame.to_excel(path, index=False),
    }[suffix]()
    data = read_dataset(path, blank="none")
    assert {name: column.tolist() for name, column in data.X.values.items()} == {"text": TEXTS}
    assert (sets_of(data), data.ids.tolist()) == (SETS, ["007", "8", "9"])


@pytest.mark.parametrize("labels", ["tag_a,tag_b", "tag_*", "Tag A..Tag B"])
def test_one_column_for_each_label(file, labels):
    data = read_dataset(file("a.csv", "x,tag_a,tag_b\n0.5,1,no\n,0,yes\n"), labels=labels)
    assert sets_of(data) == [["tag_a"], ["tag_b"]]
    np.testing.assert_equal(data.X.values["x"], [0.5, np.nan])
    test = read_dataset(file("b.csv", "TAG B,X,tag_a\n1,2,0\n"), like=data)
    assert sets_of(test) == [["tag_b"]]


def test_labels_that_differ_in_space_or_unicode_form_are_one(file):
    data = read_dataset(file("a.csv", "text,labels\na,café\nb, cafe\u0301 |x\n"))
    assert sets_of(data) == [["café"], ["café", "x"]]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.arff", DENSE[:-7], "line 11.*cut short"),
        ("a.arff", SPARSE[:-4], "line 10.*cut short"),
        ("a.arff", DENSE[:60], "line 4.*not valid ARFF"),
        ("a.arff", HEADER, "nothing says which attributes are labels"),
        ("a.arff", HEADER.format(relation="-C 1"), "no rows"),
        ("a.arff", DENSE.replace("green\n", "pink\n"), "line 8.*not among"),
        ("a.arff", DENSE.replace("-C 2", "-C -1"), "multi-target"),
        ("a.arff", SPARSE.replace("red,green,blue", ""), "lists no values"),
        ("a.arff", "<html>", "not valid ARFF"),
        ("a.svm", "1 1:2\n2 3:", "line 2.*not a LIBSVM row"),
        ("a.svm", "1 1:2\n2 3:1 3:2", "line 2.*twice"),
        ("a.svm", "1 1:2\n2 99999999999999:1", "line 2.*index is over"),
        ("a.txt", "3 4 2\n0 1:1\n", "counts 3 rows, but 1 follow"),
        ("a.txt", "1 400000000000 2\n0 1:1\n", "over 20,000,000 features"),
        ("a.csv", "text,a,b\nx,0,1\n", "no column 'labels'.*--labels 'a..b'"),
        ("a.csv", "id,labels\n1,a\n", "nothing to learn"),
        ("a.csv", 'text,labels\nx,a;b\ny,"c,d"\n', "line 2.*--separator"),
        ("a.csv", "text,labels\nx,a b\ny,a\nz,b\n", "line 2.*--separator ' '"),
    ],
)
def test_bad_files_are_refused_with_place_and_reason(file, name, text, reason):
    with pytest.raises(DataError, match=f"{name}.*{reason}"):
        read_dataset(file(name, text))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("csv_onehot_yeast.csv", {"labels": "Class*"}, (103, 14)),
        ("libsvm_yeast.txt", {}, (103, 13)),
        ("meka_posC_yeast.arff", {}, (103, 14)),
        ("meka_sparse_enron.arff", {}, (1001, 53)),
        ("mulan_nominal_flags.arff", {}, (43, 7)),
        ("mulan_nominal_foodtruck.arff", {}, (32, 12)),
        ("tsv_comma_ids_goemotions.tsv", {"columns": ["text", "labels", "id"]}, (1, 28)),
        ("tsv_comma_ids_goemotions.tsv", {}, "--columns"),
        ("csv_space_labels_planet.csv", {"separator": " "}, "nothing to learn"),
        ("meka_multitarget_solar_flare.arff", {}, "multi-target"),
        ("xmc_bibtex_test.txt", {}, "header counts 2,515 rows"),
    ],
)
def test_real_dialects(real_data, name, options, expected):
    path = real_data / "labels" / "dialects" / name
    if isinstance(expected, str):
        with pytest.raises(DataError, match=expected):
            read_dataset(path, **options)
    else:
        data = read_dataset(path, **options)
        assert (data.X.shape[1], data.Y.shape[1]) == expected


def test_real_rows_without_labels_are_kept(real_data):
    path = real_data / "labels" / "dialects" / "libsvm_labelless_delicious.txt"
    data, lines = read_dataset(path), path.read_text().splitlines()
    assert len(data) == len(lines)
    assert [not row for row in sets_of(data)] == [line.startswith(" ") for line in lines]


def test_matrices_have_the_32_bit_indices_that_scikit_learn_needs(file):
    for path in (file("a.arff", SPARSE), file("a.svm", "1 1:2\n")):
        data = read_dataset(path)
        assert data.X.indices.dtype == read_dataset(path, like=data).X.indices.dtype == np.int32


@pytest.mark.parametrize("rows", ["{}, {}, {}, {{2}}", "{{0 {}, 1 {}, 2 {}}}, {{0.5}}"])
def test_arff_escapes_dates_and_weights(file, rows):
    header = r"""@relation 'r: -C -1'
@attribute x numeric
@attribute seen date "yyyy-MM-dd HH:mm"
@attribute 'Ann\'s \"cat\"' {0,1}
@data
"""
    lines = [rows.format(x, f"'2024-03-0{x} 10:00'", x % 2) for x in (3, 4)]
    with pytest.warns(CalibrantWarning, match="line 6: the rows' weights are not used"):
        data = read_dataset(file("a.arff", header + "\n".join(lines)))
    assert (sets_of(data), dense(data.X).tolist()) == ([['Ann\'s "cat"'], []], [[3], [4]])
    assert np.diff(data.times) == 86_400


def test_a_backslash_is_an_escape_only_in_a_quoted_arff_name(tmp_path):
    (path := tmp_path / "a.arff").write_text(
        "@relation 'r: -C 2'\n@attribute caf\\'e {0,1}\n@attribute 'it\\'s' {0,1}\n"
        "@attribute x numeric\n@data\n1,0,0.5\n0,1,0.2\n"
    )
    assert read_dataset(path).label_names == ["caf\\'e", "it's"]
