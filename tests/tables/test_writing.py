import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.errors import OutputError
from calibrant.tables import read_table, write_table

texts = st.text(st.characters(codec="utf-8")).map(lambda text: f"a{text}z")
rows = st.lists(st.tuples(texts, st.floats(allow_nan=False, allow_infinity=False)), min_size=1)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl"])
@given(rows=rows)
def test_what_is_written_reads_back(tmp_path_factory, name, rows):
    path = tmp_path_factory.getbasetemp() / name
    with write_table(path, ["text", "number"]) as write:
        for text, number in rows:
            write({"number": np.array([number]), "text": [text]})
    table = read_table(path, ["text", "number"])
    assert list(zip(table.texts("text"), table.numbers("number"), strict=True)) == rows


def test_text_cannot_run_as_a_formula(tmp_path):
    cells = ["=1+1", " @SUM(A1)", "-2+3", "\tx", ["+a", "b"], "-5", "007", -0.5]
    with write_table(tmp_path / "a.csv", ["=x"]) as write:
        write({"=x": cells})
    with (tmp_path / "a.csv").open(newline="") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["'=x", "'=1+1", "' @SUM(A1)", "'-2+3", "'\tx", "'+a|b", "-5", "007", "-0.5"]
    assert read_table(tmp_path / "a.csv", ["'=x"]).cells("=x")[:5] == [*cells[:4], "+a|b"]


def test_an_interruption_keeps_the_previous_file(tmp_path):
    (tmp_path / "a.csv").write_text("before")
    with pytest.raises(KeyboardInterrupt), write_table(tmp_path / "a.csv", ["a"]) as write:
        write({"a": [1]})
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_a_format_that_we_do_not_write_is_refused(tmp_path):
    with pytest.raises(OutputError, match=r"\.csv"), write_table(tmp_path / "a.xlsx", ["a"]):
        pass
