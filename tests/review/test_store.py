"""Each test runs on SQLite and on PostgreSQL."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from calibrant.errors import DataError, SettingError
from calibrant.review import schema
from calibrant.review.labels.rows import RowForm
from calibrant.review.old_and_new import split_verdicts
from calibrant.review.records import Claim, ModelCard, Prediction, ReusedId, StoreError
from calibrant.review.status import status_of
from calibrant.review.store import Store

DETAILS = {"form": asdict(RowForm(["text"], False, [], ["text"], [], None)), "labels": ["a", "b"]}
CARD = ModelCard("one", "labels", "one.calibrant", [Claim("accuracy", 0.9, "90% right")], DETAILS)
NEXT = ModelCard("two", "labels", "two.calibrant", CARD.claims, DETAILS)


def text_of(number):
    letters = np.random.default_rng(number).choice(list("abcdefghij"), (14, 5))
    return " ".join(map("".join, letters))


def rows(numbers, decision="review", text=text_of):
    answer = {"labels": ["a"], "confidence": 0.9, "decision": decision, "reason": None}
    return [Prediction(str(n), {"text": text(n)}, answer={"id": str(n)} | answer) for n in numbers]


def verdicts(numbers, label):
    return [{"id": str(number), "labels": [label]} for number in numbers]


@pytest.fixture
def store(address):
    with Store(address, spot_check=0, seed=0) as opened:
        opened.take_up(CARD)
        yield opened


@pytest.fixture
def checking(store):
    store.spot_check = 1
    return store


def test_the_migrations_make_the_declared_tables(store):
    with store.database.reading() as connection:
        options = {"version_table": schema.VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []


def test_a_store_from_a_later_release_is_refused(store, address):
    with store.database.writing() as connection:
        connection.execute(sa.text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '99'"))
    with pytest.raises(StoreError, match="newer Calibrant"):
        Store(address)


def test_a_repeated_id_is_queued_once(store):
    assert store.add(CARD, [rows([1, 2, 2]), rows([2, 3])]) == [None, None]
    store.answer(verdicts([1], "a"))
    store.add_all(CARD, rows([1, 2, 3]))
    assert [item.id for item in store.hand_out(10, "ann")] == ["2", "3"]
    assert (status_of(store).totals["predictions"], status_of(store).waiting) == (3, 2)


def test_an_id_with_another_row_fails_only_its_own_request(store):
    store.add_all(CARD, rows([1]))
    first, second = store.add(CARD, [rows([5]) + rows([1], text=str), rows([2])])
    assert isinstance(first, ReusedId) and second is None
    assert [item.id for item in store.items()] == ["1", "2"]


def test_a_repeat_that_is_no_longer_accepted_reaches_a_person(store):
    store.add_all(CARD, rows([1], "accept"))
    store.take_up(NEXT)
    store.add_all(NEXT, rows([1]))
    assert [item.id for item in store.hand_out(10, "ann")] == ["1"]


def test_accepted_rows_keep_no_text_or_photo(store):
    (secret,) = rows([1], "accept", lambda _: "confidential")
    secret.photos["photo"] = b"confidential"
    store.add_all(CARD, [secret])
    with store.database.reading() as connection:
        everything = [connection.execute(t.select()).all() for t in schema.metadata.sorted_tables]
    assert "accept" in str(everything) and "confidential" not in str(everything)


def test_any_text_comes_back_as_it_went_in(store):
    odd = "'; DROP TABLE calibrant_items; --\0 %s :id 中文 😀"
    store.add_all(CARD, [Prediction(odd[:20], {"text": odd}, answer={"labels": [odd]})])
    store.answer([{"id": odd[:20], "labels": ["%s 中文"]}])
    (item,) = store.items()
    assert (item.row, item.verdict) == ({"text": odd}, ["%s 中文"])


def test_spot_checks_are_drawn_from_all_rows_and_a_backlog_does_not_bury_them(store):
    store.spot_check = 0.1
    store.add_all(CARD, rows(range(2000), text=str) + rows(range(2000, 4000), "accept", str))
    drawn = [int(item.id) for item in store.items() if item.spot_check]
    assert all(150 < count < 250 for count in np.bincount(np.array(drawn) // 2000))
    assert 30 < sum(item.spot_check for item in store.hand_out(100, "ann")) < 70


def test_two_servers_never_hand_out_the_same_item(store, address):
    with Store(address, spot_check=0.2) as other, ThreadPoolExecutor(6) as pool:
        stores = [store, other] * 15
        list(pool.map(lambda at: stores[at].add_all(CARD, rows(range(200), text=str)), range(4)))
        handed = list(pool.map(lambda at: stores[at].hand_out(7, f"person {at}"), range(30)))
    assert sorted(int(item.id) for items in handed for item in items) == list(range(200))


def test_an_item_stays_with_its_holder_until_the_time_is_up(store):
    store.add_all(CARD, rows(range(3)))
    assert [store.hand_out(1, name)[0].id for name in ("ann", "bob", "ann")] == ["0", "1", "0"]
    store.hand_out(1, "ann", seconds=0)
    store.skip("1")
    assert [item.id for item in store.hand_out(5, "bob")] == ["0", "2"]


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        ({"id": "9", "labels": []}, "No item .* has the id '9'"),
        ({"id": "1", "labels": "a"}, "id '1'.*list of names"),
        ({"id": "1"}, "list of names"),
        ({"id": "0", "labels": ["b"]}, "two verdicts"),
        ({"labels": []}, "record 2: it has no id"),
    ],
)
def test_verdicts_are_kept_all_or_none(store, faulty, message):
    store.add_all(CARD, rows(range(2)))
    with pytest.raises(DataError, match=message):
        store.answer([*verdicts([0], "a"), faulty])
    assert [item.verdict for item in store.items()] == [None, None]


def test_a_disproved_promise_stops_every_server_until_the_verdicts_are_undone(checking, address):
    checking.add_all(CARD, rows(range(100), "accept"))
    checking.answer(verdicts(range(20, 100), "a"))
    checking.answer(verdicts(range(8), "b"))
    assert status_of(checking).promise == "broken"
    with Store(address) as other:
        other.take_up(CARD)
        other.add_all(CARD, later := rows([100], "accept"))
    assert (later[0].answer["decision"], later[0].answer["reason"]) == ("review", "promise_broken")

    for number in range(8):
        checking.undo(str(number))
    assert (status_of(checking).promise, status_of(checking).waiting) == ("unknown", 21)
    checking.answer(verdicts(range(20), "a"))
    checking.add_all(CARD, later := rows([101], "accept"))
    assert (status_of(checking).promise, later[0].answer["decision"]) == ("holds", "accept")


def test_only_spot_checks_of_accepted_rows_are_evidence(store):
    store.add_all(CARD, rows(range(50)))
    store.spot_check = 1
    store.add_all(CARD, rows(range(50, 100)))
    store.answer(verdicts(range(100), "b"))
    assert status_of(store).promise == "unknown"


def test_a_late_verdict_counts_for_the_model_that_it_is_about(checking):
    checking.add_all(CARD, rows(range(30), "accept"))
    checking.take_up(NEXT)
    checking.add_all(NEXT, rows(range(30, 90), "accept"))
    assert int(checking.hand_out(1, "ann")[0].id) == 30
    checking.answer(verdicts(range(30), "b") + verdicts(range(30, 90), "a"))
    assert (status_of(checking).promise, status_of(checking, CARD).promise) == ("holds", "broken")


def test_near_copies_are_one_draw_however_they_are_spread_over_time(checking):
    checking.add_all(CARD, rows(range(80), "accept"))
    checking.answer(verdicts(range(80), "a"))
    for start in range(100, 130, 3):
        copies = rows(range(start, start + 3), "accept", lambda n: f"Re: {text_of(999)} no. {n}")
        checking.add_all(CARD, copies)
        checking.answer(verdicts(range(start, start + 3), "b"))
    status = status_of(checking)
    assert (status.promise, status.promises[0].evidence.draws) == ("holds", 81)


def test_it_no_longer_holds_once_people_stop_checking(checking):
    checking.add_all(CARD, rows(range(60), "accept"))
    checking.answer(verdicts(range(60), "a"))
    assert status_of(checking).promise == "holds"
    checking.add_all(CARD, rows(range(60, 600), "accept", str))
    assert status_of(checking).promise == "unknown"


def test_an_update_holds_out_the_latest_checks_with_those_that_were_passed_over(checking):
    checking.add_all(CARD, rows(range(100), text=str))
    checking.answer(verdicts({*range(60), 99} - {50}, "a"))
    found = split_verdicts(checking)
    assert [int(item.id) for item in found.held_out] == list(range(30, 60))
    assert [int(item.id) for item in found.to_learn] == [*range(30), 99]
    assert "1 of those have no verdict" in found.notes[0]


def test_a_full_disk_acknowledges_nothing(tmp_path):
    with Store(tmp_path / "queue.db") as store:
        store.take_up(CARD)
        store.add_all(CARD, rows([0]))
        with store.database.reading() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")  # as large as it now is
        with pytest.raises(StoreError, match="disk is full"):
            store.add_all(CARD, rows(range(1, 500)))
        assert status_of(store).totals["predictions"] == len(list(store.items())) == 1


def test_a_deleted_file_acknowledges_nothing(tmp_path):
    with Store(tmp_path / "queue.db") as store:
        store.take_up(CARD)
        (tmp_path / "queue.db").unlink()
        with pytest.raises(StoreError, match="deleted"):
            store.add_all(CARD, rows([0]))
        assert not store.is_usable()


def test_a_store_on_a_nearly_full_disk_is_not_ready(tmp_path, monkeypatch):
    with Store(tmp_path / "queue.db") as store:
        store.take_up(CARD)
        assert store.is_usable()
        nearly_full = shutil.disk_usage(tmp_path)._replace(free=1 << 20)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
        assert not store.is_usable()


def test_a_lost_connection_is_made_again_and_a_lost_database_is_an_error(postgres):
    with Store(postgres) as store, psycopg.connect(postgres, autocommit=True) as other:
        store.take_up(CARD)
        with store.database.reading() as connection:
            own = connection.scalar(sa.text("SELECT pg_backend_pid()"))
        other.execute("SELECT pg_terminate_backend(%s, 5000)", [own])
        store.add_all(CARD, rows([0]))
        other.execute("DROP TABLE calibrant_items")
        with pytest.raises(StoreError, match="does not exist"):
            store.add_all(CARD, rows([1]))
        assert status_of(store).totals["predictions"] == 1


def test_what_is_no_store_is_refused_and_left_alone(tmp_path):
    (notes := tmp_path / "notes.csv").write_text("id,text\n" * 100)
    with pytest.raises(StoreError, match="not a database"):
        Store(notes)
    with pytest.raises(StoreError, match="no such store"):
        Store(tmp_path / "typo.db", create=False)
    with pytest.raises(SettingError, match="mysql"):
        Store("mysql://localhost/queue")
    with pytest.raises(StoreError) as refused:
        Store(f"postgresql://ann:hunter2@/queue?host={tmp_path}")
    assert "hunter2" not in str(refused.value)
    assert [*tmp_path.iterdir()] == [notes] and notes.read_text() == "id,text\n" * 100


def test_a_store_of_the_first_version_still_opens(tmp_path):
    with sqlite3.connect(tmp_path / "queue.db") as connection:
        connection.executescript((Path(__file__).parent / "kept/first.sql").read_text())
    with Store(tmp_path / "queue.db") as store:
        assert [item.verdict for item in store.items()] == [["a"], None]
        store.answer(verdicts([1], "b"))
        assert status_of(store).promises[0].evidence.accuracy == 0.5
