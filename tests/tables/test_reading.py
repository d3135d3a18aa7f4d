import csv
import gzip
import io
import json
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrant.errors import CalibrantWarning, DataError
from calibrant.tables import read_batches, read_table, request

COLUMNS = {
    "id": ["007", "NA", "3"],
    "text": ['café, "au" lait; chaud', "two\nlines", "plain"],
    "score": [0.7, None, -1.25],
    "right": [True, False, True],
}
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]


def delimited(rows=None, header=tuple(COLUMNS), above=(), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([*above, header, *(rows or ROWS)])
    return text.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on this export"])
    book.create_sheet("blank")
    sheet = book.create_sheet("data")
    for row in [[], ["A title"], list(COLUMNS), ROWS[0], [], *ROWS[1:]]:
        sheet.append([None, *row])
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet():
    table = pa.table(COLUMNS | {"score": pa.array(COLUMNS["score"], pa.float32())})
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


RECORDS = [{k: v for k, v in zip(COLUMNS, row, strict=True) if v is not None} for row in ROWS]
DECIMAL_COMMAS = [[*row[:2], str(row[2] or "").replace(".", ","), row[3]] for row in ROWS]
FILES = {
    "plain.csv": delimited(),
    "tabs.TSV": delimited(delimiter="\t"),
    "semicolons.csv": "sep=;\n" + delimited(DECIMAL_COMMAS, delimiter=";"),
    "quoted-commas.csv": delimited(DECIMAL_COMMAS, quoting=csv.QUOTE_ALL),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf-16.txt": delimited(delimiter="\t").encode("utf-16"),
    "cp1252.csv": delimited().encode("cp1252"),
    "old-mac.csv": delimited(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "title.csv": delimited(above=[["Export, May", "", "", ""], [], ["By", "me"]]),
    "empty-rows.csv": delimited([ROWS[0], [], [""] * 4, ["  "], *ROWS[1:], []]),
    "header.csv": delimited(header=[" ID", "Text ", "S CORE", "Right"]),
    "trailing.csv": delimited([[*row, ""] for row in ROWS]),
    "index.csv": delimited([[1, *row] for row in ROWS], header=["", *COLUMNS]),
    "packed.csv.gz": gzip.compress(delimited().encode(), mtime=0),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"count": 3, "items": RECORDS}),
    "lists.json": json.dumps(COLUMNS, indent=1),
    "lines.txt": "\n".join(map(json.dumps, RECORDS)),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(record)}\n" for record in RECORDS),
    "packed-inside.parquet.gz": parquet(),
    "book.xlsx": workbook(),
    "a[1].parquet": parquet(),
}


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("rows", [1, 2, 100])
@pytest.mark.parametrize("name", FILES)
def test_every_way_of_saving_gives_the_same_table(tmp_path, name, rows):
    parts = list(read_batches(saved(tmp_path, name, FILES[name]), ["text", "right"], rows=rows))
    assert len(parts) == -(-3 // rows)
    assert {len(part.columns) for part in parts} == {4}
    for column in ("id", "text"):
        assert [text for part in parts for text in part.texts(column)] == COLUMNS[column]
    np.testing.assert_equal(np.hstack([p.numbers("score") for p in parts]), [0.7, np.nan, -1.25])
    assert np.hstack([part.flags("right") for part in parts]).tolist() == COLUMNS["right"]


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("plain.csv", "line 5"),
        ("title.csv", "line 8"),
        ("lines.jsonl", "line 5"),
        ("list.json", "record 3"),
        ("book.xlsx", "sheet 'data', row 7"),
        ("a[1].parquet", "row 3"),
    ],
)
def test_places_are_those_of_the_file(tmp_path, name, place):
    table = read_table(saved(tmp_path, name, FILES[name]), ["text"], only=True)
    assert table.place(2) == f"{tmp_path / name}, {place}"
    assert table.columns == ["text"]


def test_lists_stay_lists(tmp_path):
    tags = [["a|b", "c"], []]
    pq.write_table(pa.table({"tags": tags}), tmp_path / "a.parquet")
    saved(tmp_path, "a.jsonl", '{"tags": ["a|b", "c"]}\n{"tags": []}')
    for table in map(read_table, tmp_path.iterdir()):
        assert table.cells("tags") == tags
        assert table.holds_lists("tags")
        assert not table.holds_numbers("tags")


@pytest.mark.parametrize("text", ["a, b\t4,27\nc, d\t1,2\n", 'a, b;"4,27"\nc, d;1,2\n'])
def test_a_table_without_a_header(tmp_path, text):
    path = saved(tmp_path, "a.csv", text)
    assert read_table(path, header=False).data == {"1": ["a, b", "c, d"], "2": ["4,27", "1,2"]}
    assert read_table(path, header=["text", "labels"]).texts("labels") == ["4,27", "1,2"]


def test_a_lone_column_is_not_split_at_its_commas(tmp_path):
    path = saved(tmp_path, "a.csv", 'text\n"a, b"\nc; d\n')
    assert read_table(path, ["text"]).texts("text") == ["a, b", "c; d"]


def test_a_cell_that_spells_a_column_does_not_become_the_header(tmp_path):
    path = saved(tmp_path, "a.csv", "country,size\nNL,1\nID,2\nDE,3\n")
    assert read_table(path, ["id", "text"]).texts("country") == ["NL", "ID", "DE"]


def test_full_rows_above_the_header_are_not_dropped_silently(tmp_path):
    with pytest.warns(CalibrantWarning, match="line 2 is the header"):
        assert len(read_table(saved(tmp_path, "a.csv", "1,2\na,b\n3,4\n"), ["a"])) == 1


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1e-3", " 2 ", "NA", "?"], [0.001, 2, np.nan, np.nan]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["57%", "−2", "３"], [0.57, -2, 3]),
        (["$1.5", "-$2", "3 $"], [1.5, -2, 3]),
        (["1,234.5", "1,000", "970"], [1234.5, 1000, 970]),
        (["1.234.567", "1.067", "0,5"], [1234567, 1067, 0.5]),
        (["1.067", "2.125", "3.500"], [1.067, 2.125, 3.5]),
        (["1.2"] * 30 + ["1.2.10"], None),
        (["555.010.4477", "030 123 456"], None),
        (["red", "3"], None),
        (["1_0", "2_0"], None),
        (["", "NA"], None),
    ],
)
def test_which_columns_hold_numbers(tmp_path, cells, numbers):
    table = read_table(saved(tmp_path, "a.csv", delimited([[c, "x"] for c in cells], ["a", "b"])))
    assert table.holds_numbers("a") == (numbers is not None)
    if numbers:
        np.testing.assert_equal(table.numbers("a"), numbers)


def test_a_spreadsheet_error_does_not_turn_numbers_into_text(tmp_path):
    assert read_table(saved(tmp_path, "a.csv", "a,b\n1,x\n#DIV/0!,x\ninf,x\n")).holds_numbers("a")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b\n1,2\n3\n", "line 3: this row has 1 cells"),
        ("a.csv", "a,b\n1,2\n0,5,1\n", "line 3: this row has 3 cells"),
        ("a.csv", 'a,b\n1,"open\n2,x\n', "line 2: a cell starts with a quote"),
        ("a.csv", "a,b\n1,2\nb,a\n3,4\n", "line 3: the header comes again"),
        ("a.csv", "a,a\n1,2\n", "2 columns are named 'a'"),
        ("a.csv", "A,A_\n1,2\n", "could be 'A', 'A_'"),
        ("a.csv", "aa;b\n1;2\n", "no column 'a'. It has 'aa', 'b'. Did you mean 'aa'"),
        ("a.csv", "a,b\n1,2\n12 kg,2\n", "line 3, column 'a': '12 kg' is not"),
        ("a.csv", "a,b\n$1,2\n€1,2\n", "one currency"),
        ("a.csv", "a,b\ninf,2\n", "'inf' is not"),
        ("a.csv", 'a,b\n"1,234",2\n', "decimals or thousands"),
        ("a.csv", "a;b\n1,5;2\n1.234;2\n", "decimals or thousands"),
        ("a.csv", "a;b\n970;2\n1.067;2\n", "line 3, column 'a': the point in '1.067'"),
        ("a.jsonl", '{"a": 1}\n{"a": ', "line 2: this is not valid JSON"),
        ("a.jsonl", '{"a": 1}\n3\n', "line 2: this is not an object"),
        ("a.parquet", "a,b\n1,2\n", "cannot read it as Parquet"),
        ("a.xlsx", "a,b\n1,2\n", "cannot read it as a workbook"),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read_table(saved(tmp_path, name, content), ["a"]).numbers("a")


def test_tables_past_the_limits_are_refused(tmp_path):
    with pytest.raises(DataError, match="over 200,000 columns"):
        read_table(saved(tmp_path, "a.csv", ",".join(map(str, range(request.MAX_COLUMNS + 1)))))
    with pytest.raises(DataError, match="20,000 different keys"):
        read_table(saved(tmp_path, "a.jsonl", "".join(f'{{"{n}": 1}}\n' for n in range(20_000))))
    endless = gzip.compress(b"x" * (1 << 20)) * 2000
    with pytest.raises(DataError, match="line 1: it has over"):
        read_table(saved(tmp_path, "a.csv.gz", endless), encoding="utf-8")


def test_batches_keep_memory_flat(tmp_path):
    def peak(rows):
        path = saved(tmp_path, "a.csv", "a,b\n" + "some words,0.25\n" * rows)
        tracemalloc.start()
        assert sum(map(len, read_batches(path, rows=1000, encoding="utf-8"))) == rows
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(30_000) < 1.5 * peak(3000)


@pytest.mark.filterwarnings("ignore::calibrant.errors.CalibrantWarning")
@pytest.mark.parametrize("name", ["title.csv", "lines.jsonl", "book.xlsx", "a[1].parquet"])
@settings(max_examples=15)
@given(at=st.floats(0, 1), cut=st.integers(0, 9), junk=st.binary(max_size=4))
def test_damage_gives_rows_or_our_own_error(tmp_path_factory, name, at, cut, junk):
    whole = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    start = int(at * len(whole))
    path = saved(tmp_path_factory.getbasetemp(), name, whole[:start] + junk + whole[start + cut :])
    try:
        table = read_table(path, ["score"])
        assert len(table.numbers("score")) == len(table)
    except DataError as error:
        assert name in str(error)


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_stray_quotes_swallow_no_rows(tmp_path, separator, order):
    texts = ["first", '"never again', "between", 'a screen of 15"', "last", '"Blue" is its name']
    texts += ['"open to the end', "x"] * (separator == "\t")
    rows = [("id", "text"), *((str(at), text) for at, text in enumerate(texts))]
    path = saved(tmp_path, "a.csv", "\n".join(separator.join(row[order]) for row in rows))
    assert read_table(path, ["text"]).texts("text") == texts


def test_lines_that_each_have_a_comma_can_be_one_cell(tmp_path):
    text = "Hello, all\nit broke, again\nthanks"
    path = saved(tmp_path, "a.csv", delimited([[text, "bug"]], ["text", "labels"]))
    assert read_table(path).texts("text") == [text]


def test_the_header_of_a_joined_file_is_no_row(tmp_path):
    path = saved(
        tmp_path,
        "a.csv",
        FILES["bom.csv"] * 2 + delimited(header=["ID", "Text", "Score", "Right"]).encode(),
    )
    assert read_table(path, ["text"]).texts("id") == COLUMNS["id"] * 3


def test_every_visible_sheet_with_the_columns_is_read(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in {
        "old": [["text", "labels"], ["hidden", "x"]],
        "May": [["text", "labels"], ["one", "a"]],
        "legend": [["labels", "meaning"], ["a", "the first"]],
        "June": [["Export"], ["Labels", "note", "Text"], ["b", "new", "two"]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book["old"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx", ["text", "labels"])
    assert table.data == {"text": ["one", "two"], "labels": ["a", "b"], "note": ["", "new"]}
    assert table.place(1).endswith("sheet 'June', row 3")


@pytest.mark.parametrize(
    ("cell", "reason"), [("J900000", "row 900,000 and column 10"), ("XFD1048576", "limit")]
)
def test_a_far_stray_cell_is_refused_before_the_blanks_are_read(tmp_path, cell, reason):
    book = openpyxl.Workbook()
    book.active.append(["text", "labels"])
    book.active.append(["one", "a"])
    book.active[cell] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match=f"{reason}.*Delete stray rows and columns"):
        read_table(tmp_path / "a.xlsx")
    del book.active[cell]
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").data == {"text": ["one"], "labels": ["a"]}


@pytest.mark.parametrize("orient", ["columns", "table", "records", "split", "index"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    pd.DataFrame(COLUMNS).to_json(tmp_path / "a.json", orient=orient)
    assert read_table(tmp_path / "a.json", ["text"]).texts("text") == COLUMNS["text"]


def test_half_an_emoji_costs_no_file(tmp_path):
    path = saved(tmp_path, "a.jsonl", json.dumps({"text": "\\ud83d 😀 cut \ud83d"}))
    assert read_table(path).texts("text") == ["\\ud83d 😀 cut \ufffd"]
