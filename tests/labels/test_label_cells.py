"""One set of labels, written as each producer writes it, is read as that set."""

import json
import logging
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.errors import CalibrantWarning, DataError
from calibrant.labels import read_dataset
from calibrant.labels.targets import decode_names

NAMES = ["C#", "oak", "red pine"]
SETS = [["C#"], ["oak"], ["red pine"], ["C#", "oak"], ["oak", "red pine"], NAMES]
TEXTS = [f"text of row {row}" for row in range(len(SETS))]


def flags(names):
    return [int(name in names) for name in NAMES]


def sets_of(data):
    return decode_names(data.Y, data.label_names)


@pytest.fixture
def read(tmp_path):
    def read(cells=None, name="a.csv", records=None, **options):
        path = tmp_path / name
        records = records or [{"text": f"row {at}", "labels": c} for at, c in enumerate(cells)]
        if path.suffix == ".csv":
            pd.DataFrame(records).to_csv(path, index=False)
        else:
            lines = "\n".join(map(json.dumps, records))
            path.write_text(lines if path.suffix == ".jsonl" else json.dumps(records, indent=1))
        return read_dataset(path, **options)

    return read


SPELLINGS = {
    "tuple": lambda s: str(tuple(s)),
    "set": lambda s: str(set(s)),
    "frozenset": lambda s: str(frozenset(s)),
    "numpy": lambda s: str(np.array(s)),
    "numpy's repr": lambda s: repr(np.array(s)),
    "numpy's strings": lambda s: str(list(np.array(s))),
    "R": lambda s: "c(" + ", ".join(map(json.dumps, s)) + ")" if s[1:] else s[0],
    "PostgreSQL": lambda s: "{" + ",".join(f'"{n}"' if " " in n else n for n in s) + "}",
    "Java": lambda s: f"[{', '.join(s)}]",
    "Java's map": lambda s: "{" + ", ".join(f"{n}={str(n in s).lower()}" for n in NAMES) + "}",
    "Stack Exchange": lambda s: "".join(f"<{name}>" for name in s),
    "bars around": lambda s: f"|{'|'.join(s)}|",
    "lines": "\r\n".join,
    "Chinese comma": "、".join,
    "two separators": lambda s: "|".join(s) if len(s) > 2 else ",".join(s),
    "shares": lambda s: str({name: 0.75 if name in s else 0.25 for name in NAMES}),
    "objects": lambda s: json.dumps([{"id": 7, "name": name} for name in s]),
    "choices": lambda s: json.dumps({"choices": s}) if s[1:] else s[0],
    "quotes alone": lambda s: ", ".join(map(json.dumps, s)),
    "JSON twice": lambda s: json.dumps(json.dumps(s)),
    "curly quotes": lambda s: "[" + ", ".join(f"“{name}”" for name in s) + "]",
    "Scala": lambda s: f"WrappedArray({', '.join(s)})",
    "SQL": lambda s: f"ARRAY{s}",
    "SharePoint": ";#".join,
    "pairs": lambda s: "|".join(f"{name}:{int(name in s)}" for name in NAMES),
    "underscores": lambda s: "|".join(s).replace(" ", "_" if len(s) == 3 else " "),
    "letter case": lambda s: "|".join(s).upper() if len(s) == 3 else "|".join(s),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_a_cell(read, spell):
    assert sets_of(read(map(spell, SETS))) == SETS


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda v: str(np.array(v, float)),
        lambda v: f"tensor({v})",
        lambda v: str(list(map(bool, v))),
        lambda v: ",".join(map(str, v)),
        lambda v: " ".join(map(str, v)),
        lambda v: "".join(map(str, v)),
        lambda v: str([2 * flag - 1 for flag in v]),
        lambda v: str(np.array([v])),
        list,
    ],
)
def test_vectors_name_labels_by_position(read, spell):
    data = read([spell(flags(names)) for names in SETS], "a.jsonl")
    assert data.label_names == ["0", "1", "2"]
    assert data.Y.toarray().tolist() == list(map(flags, SETS))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[0]", "[0, 1]", "[1]"], [["0"], ["0", "1"], ["1"]]),
        (["[0, 1]", "[1, 0]"], [["1"], ["0"]]),
        (["a#b", "a", "b", "b#rare"], [["a", "b"], ["a"], ["b"], ["b", "rare"]]),
        (["C#", "F#", "C"], [["C#"], ["F#"], ["C"]]),
        (["tax (VAT, duty),fee", "fee"], [["fee", "tax (VAT, duty)"], ["fee"]]),
        (["oak", "ｏａｋ", "Oak.", "oak"], [["oak"]] * 4),
        (["NA|EU", "NA"], [["EU", "NA"], ["NA"]]),
        (["US|us", "US"], [["US", "us"], ["US"]]),
        (["<18", ">65", "a) and b)"], [["<18"], [">65"], ["a) and b)"]]),
        (["tier:1|zone:2", "tier:0"], [["tier:1", "zone:2"], ["tier:0"]]),
        (["100", "101", "110"], [["100"], ["101"], ["110"]]),
        (["1.0", "1|2", "1"], [["1"], ["1", "2"], ["1"]]),
        (["[men's, kids']", "['wait ... what']"], [["kids'", "men's"], ["wait ... what"]]),
        (["UI/UX", "UI", "UX"], [["UI/UX"], ["UI"], ["UX"]]),
    ],
)
def test_names_that_only_look_special(read, cells, expected):
    assert sets_of(read(cells)) == expected


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["['a', 'b'", "a"], "line 2.*unmatched bracket"),
        (["a", "[1, 2]", "{'a': 3}"], "line 4.*'a' is 3"),
        (["[0, 1, 0]", "[1, 1, 0]", "[0, 0]"], "line 4.*2 values, but others have 3"),
        (['[[0, 4, "ORG"]]'], "span of the text"),
        (["{'a': 'maybe'}"], "'maybe' is no number"),
        (["a/b", "a", "b", "b/c", "c"], "line 2.*--separator '/'"),
        (["[0, 3, 0]", "[2, 2, 0]"], "line 2.*'1' is 3"),
        ([str(np.zeros(2000, int))], "shortened with '...'"),
        (list(map(str, range(20))), "none of its 20 rows shares a label"),
        ([f"a{at} b{at // 2}" for at in range(200)], "--separator ' '"),
        (["a b", "a", "b", "c(d,e)"], "--separator ' '"),
        (["a|b"] * 20, "all 20 rows have the labels"),
        (["a", "null", "b"], "line 3.*blank or 'null'"),
    ],
)
def test_what_looks_broken_is_named(read, cells, problem):
    with pytest.raises(DataError, match=problem):
        read(cells)


@pytest.mark.parametrize("mark", ["::", "~", " - ", " and ", "<br>", "\\n"])
def test_any_mark_that_joins_names_is_asked_about(read, mark):
    cells = list(map(mark.join, SETS))
    with pytest.raises(DataError, match=re.escape(f"with --separator '{mark}',")):
        read(cells)
    assert sets_of(read(cells, separator=mark)) == SETS


def test_a_later_file_takes_the_models_spelling(read):
    train = read(["Fees, late", "bug"], separator="|")
    later = read(["fees, LATE", "BUG|Fees, late"], like=train)
    assert sets_of(later) == [["Fees, late"], ["Fees, late", "bug"]]


@pytest.mark.parametrize(
    ("yes", "no"), [("x", ""), (1, ""), ("Y", "N"), (0.5, 0.49), ("60%", "0%")]
)
def test_a_column_for_each_label(read, caplog, yes, no):
    caplog.set_level(logging.INFO)
    logging.getLogger("calibrant").propagate = True
    rows = [{"text": "a"} | {name: yes if name in s else no for name in NAMES} for s in SETS]
    assert sets_of(read(records=rows, labels="C#..red pine")) == SETS
    assert ("0.5 or more" in caplog.text) == (yes in (0.5, "60%"))


@pytest.mark.parametrize("slots", ["Tag 1,Tag 2,Tag 3", "tags/0,tags/1,tags/2", "tag,tag.1,tag.2"])
def test_names_in_several_columns(read, slots):
    rows = [{"text": "a"} | dict(zip(slots.split(","), s, strict=False)) for s in SETS]
    data = read(records=rows)
    assert (sets_of(data), data.layout.features) == (SETS, ["text"])


def task(at, *annotations):
    return {
        "id": at,
        "created_at": "2021-03-09T21:52:49Z",
        "project": 3,
        "data": {"text": TEXTS[at]},
        "predictions": [{"result": [{"value": {"choices": ["wrong"]}}]}],
        "annotations": [
            {"result": [{"from_name": "tree", "type": "choices", "value": {"choices": names}}]}
            | more
            for names, more in annotations
        ],
    }


def flat_task(at, cell):
    about = {"annotator": 1 + at % 2, "annotation_id": 9 + at, "lead_time": 1.5 * at}
    return {"id": at, "text": TEXTS[at], "tree": cell} | about


def prodigy(at, **answer):
    return {"text": TEXTS[at], "_input_hash": -at, "_view_id": "x", "meta": {"a": 1}} | answer


EXPORTS = {
    "studio.json": [
        task(at, (["wrong"], {"was_cancelled": True}), (s, {}), (NAMES, {}), (s, {}))
        for at, s in enumerate(SETS)
    ],
    "studio-truth.json": [
        task(at, (NAMES, {}), (s, {"ground_truth": True})) for at, s in enumerate(SETS)
    ],
    "studio-min.json": [
        flat_task(at, {"choices": s} if s[1:] else s[0]) for at, s in enumerate(SETS)
    ],
    "studio.csv": [flat_task(at, SPELLINGS["choices"](s)) for at, s in enumerate(SETS)],
    "studio-votes.csv": [
        flat_task(at, SPELLINGS["choices"](names))
        for at, s in enumerate(SETS)
        for names in (s, NAMES, s)
    ],
    "doccano.csv": [
        {"id": at, "text": TEXTS[at], "label": "|".join(s), "Comments": "unsure" * (at == 1)}
        for at, s in enumerate(SETS)
    ],
    "doccano.jsonl": [
        {"text": t, "label": s, "Comments": []} for t, s in zip(TEXTS, SETS, strict=True)
    ],
    "prodigy-choice.jsonl": [
        prodigy(at, options=[{"id": name} for name in NAMES], accept=s, answer="accept")
        for at, s in enumerate(SETS)
    ],
    "prodigy-numbered.jsonl": [
        prodigy(
            at,
            options=[{"id": number, "text": name} for number, name in enumerate(NAMES)],
            accept=list(map(NAMES.index, s)),
            answer="accept",
        )
        for at, s in enumerate(SETS)
    ],
    "prodigy-binary.jsonl": [
        prodigy(at, label=name, answer="accept" if name in s else "reject")
        for name in NAMES
        for at, s in enumerate(SETS)
    ],
    "spacy.json": [
        [t, {"cats": dict(zip(NAMES, flags(s), strict=True))}]
        for t, s in zip(TEXTS, SETS, strict=True)
    ],
}
EXPORTS["spacy.jsonl"] = EXPORTS["spacy.json"]


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_of_labelling_tools(read, name):
    data = read(name=name, records=EXPORTS[name])
    assert sets_of(data) == SETS
    assert {name: column.tolist() for name, column in data.X.values.items()} == {"text": TEXTS}


@pytest.mark.parametrize(
    "records",
    [
        [task(0, (["oak"], {})), task(1)],
        [prodigy(0, accept=["oak"], answer="accept"), prodigy(1, accept=[], answer="ignore")],
    ],
)
def test_a_task_without_an_answer_is_not_labelled(read, records):
    with pytest.warns(CalibrantWarning, match="1 of 2 rows is not labelled"):
        assert sets_of(read(name="a.jsonl", records=records)) == [["oak"]]


def test_doccanos_fasttext_is_quoted_as_csv(tmp_path):
    lines = ['__label__a __label__b yes, "that" one ', "__label__b two\nlines __comment__hm"]
    pd.Series(lines).to_csv(tmp_path / "a.txt", index=False, header=False)
    data = read_dataset(tmp_path / "a.txt")
    assert sets_of(data) == [["a", "b"], ["b"]]
    assert data.X.values["text"].tolist() == ['yes, "that" one', "two lines"]


def test_a_label_that_prodigy_never_asked_about_is_a_question(read):
    records = EXPORTS["prodigy-binary.jsonl"][1:]
    with pytest.raises(DataError, match="incomplete in 1 of 6 rows"):
        read(name="a.jsonl", records=records)
    assert sets_of(read(name="a.jsonl", records=records, blank="none")) == [*SETS[1:], []]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_hugging_faces_class_names(tmp_path, name):
    kind = {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "List"}
    table = pa.table(
        {"text": TEXTS, "labels": [list(map(NAMES.index, names)) for names in SETS]},
        metadata={"huggingface": json.dumps({"info": {"features": {"labels": kind}}})},
    )
    pq.write_table(table, tmp_path / "a.parquet")
    with pa.ipc.new_stream(tmp_path / "a.arrow", table.schema) as stream:
        stream.write(table)
    assert sets_of(read_dataset(tmp_path / name)) == SETS


PIECES = [*"[](){}<>'\",;|#:= \n\\01a", "0.5", "None", "set(", "np.", "choices", "label", "score"]


@pytest.mark.filterwarnings("ignore::calibrant.errors.CalibrantWarning")
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=1, max_size=4))
def test_any_cells_give_labels_or_our_own_error(cells):
    try:
        data = read_dataset([{"text": "a", "labels": cell} for cell in cells], blank="none")
        assert len(data) == len(cells) and all(data.label_names)
    except DataError as error:
        assert str(error).startswith("The data")
