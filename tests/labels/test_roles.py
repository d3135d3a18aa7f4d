"""Dates, groups, row numbers, our own output, and columns that give the labels away."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from calibrant.errors import CalibrantWarning, DataError
from calibrant.labels import read_dataset
from calibrant.labels.features import Preparer, as_columns
from calibrant.labels.formats import read_batches

ROWS = 300
RANDOM = np.random.default_rng(0)
MOMENTS = [
    datetime(2023, 1, 1, tzinfo=UTC) + timedelta(hours=31 * int(n))
    for n in RANDOM.permutation(ROWS)
]
LABELS = RANDOM.choice(["bug", "refund", "bug|login", "login"], ROWS)


def frame(**columns):
    return pd.DataFrame(
        {"text": [f"note {row}" for row in range(ROWS)], "labels": LABELS, **columns}
    )


@pytest.fixture
def read(tmp_path):
    def read(table, suffix="csv", **options):
        write = {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[suffix]
        write(tmp_path / f"a.{suffix}", index=False)
        return read_dataset(tmp_path / f"a.{suffix}", **options)

    return read


def learned_from(table, **options):
    return Preparer.fit(as_columns(table.drop(columns="labels")), **options).columns


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%Y年%m月%d日",
        "%d.%m.%Y",
        "%d/%m/%y",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%a %b %d %H:%M:%S +0000 %Y",
    ],
)
def test_dates_are_read_as_strptime_reads_them_and_are_no_features(read, spelling):
    written = [moment.strftime(spelling) for moment in MOMENTS]
    data = read(frame(when=written))
    expected = [datetime.strptime(text, spelling).replace(tzinfo=UTC) for text in written]
    assert data.times.tolist() == [moment.timestamp() for moment in expected]
    assert list(data.X.values) == learned_from(frame(when=written)) == ["text"]


@pytest.mark.parametrize(
    ("suffix", "values"),
    [
        ("xlsx", [moment.replace(tzinfo=None) for moment in MOMENTS]),
        ("parquet", MOMENTS),
        ("parquet", [moment.date() for moment in MOMENTS]),
        ("csv", [moment.timestamp() * 1000 for moment in MOMENTS]),
        ("csv", [moment.timestamp() / 86400 + 25569 for moment in MOMENTS]),
        ("csv", [moment.strftime("%Y%m%d") for moment in MOMENTS]),
    ],
)
def test_typed_and_numeric_dates(read, suffix, values):
    data = read(frame(createdAt=values), suffix)
    assert np.array_equal(np.argsort(data.times), np.argsort(MOMENTS))
    assert list(data.X.values) == ["text"]


def test_zones_count(read):
    data = read(frame(at=["5 Jan 2024 09:00 +0900", "2024-01-04T19:00-05:00", "2024-01-06"] * 100))
    assert (data.times[:3] - data.times[0]).tolist() == [0, 0, 86400]


def test_day_and_month_are_settled_or_asked_about(read):
    days = [f"{day:02}/{month:02}/2024" for month in range(1, 11) for day in range(1, 11)]
    ordered = read(frame(date=np.repeat(days, 3)))
    assert ordered.layout.day_first and ordered.times[3] - ordered.times[0] == 86400
    shuffled = frame(date=RANDOM.permutation(days * 3))
    with pytest.raises(DataError, match=r"line \d+, column 'date'.*day or the month.*--time none"):
        read(shuffled)
    assert read(shuffled, time="none").times is None
    assert sorted(read(shuffled, like=ordered).times) == ordered.times.tolist()


def test_which_date_is_the_rows_own(read):
    dates, others = pd.Series(MOMENTS), pd.Series(MOMENTS[::-1])
    assert read(frame(date_of_birth=dates)).times is None
    data = read(frame(dob=others, renewal=others, received=dates))
    assert (data.layout.time_column, list(data.X.values)) == ("received", ["text"])
    with pytest.raises(DataError, match="--time 'first'"):
        read(frame(first=dates, second=others))
    assert read(frame(first=dates, second=others), time="second").layout.time_column == "second"
    assert read(frame(week=np.arange(ROWS) // 40)).layout.time_column == "week"
    assert read(frame(month=np.arange(ROWS) % 12)).times is None
    years = RANDOM.integers(2015, 2025, ROWS)
    data = read(frame(Year=years, year_built=years[::-1]))
    assert data.times.tolist() == years.tolist()
    assert list(data.X.values) == ["text", "year_built"]


def test_groups_and_times_follow_the_rows_and_later_files_may_lack_them(read, tmp_path):
    table = frame(thread=np.arange(ROWS) // 3, week=np.arange(ROWS) % 7)
    data = read(table, group="Thread", time="week")
    assert list(data.X.values) == ["text"]
    assert (data[5:7].groups.tolist(), data[5:7].times.tolist()) == (["1", "2"], [5, 6])
    assert read(table, like=data).groups.tolist() == data.groups.tolist()
    later = read(frame(), like=data)
    assert later.groups is None and later.times is None
    assert len(next(read_batches(tmp_path / "a.csv", data))) == ROWS


def test_arff_has_groups_and_row_numbers_and_libsvm_has_no_columns(tmp_path):
    names = "".join(f"@attribute {name} numeric\n" for name in ("y", "No", "user", "x"))
    rows = "".join(f"{row % 2},{row},{row // 5},{row % 3}.5\n" for row in range(20))
    (tmp_path / "a.arff").write_text(f"@relation 'r: -C 1'\n{names}@data\n{rows}")
    data = read_dataset(tmp_path / "a.arff", group="user")
    assert (data.layout.features, data.groups[4:6].tolist()) == (["x"], ["0", "1"])
    assert read_dataset(tmp_path / "a.arff", like=data).X.shape == (20, 1)
    (tmp_path / "a.svm").write_text("1 1:2\n")
    with pytest.raises(DataError, match="no columns for --group"):
        read_dataset(tmp_path / "a.svm", group="user")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Lfd", np.arange(ROWS)),
        ("Lfd", np.arange(ROWS)[::-1]),
        ("Lfd", RANDOM.permutation(ROWS)),
        ("Lfd", np.arange(ROWS) % 70),
        ("case", 5000 + RANDOM.integers(1, 9, ROWS).cumsum()),
        ("case", RANDOM.integers(1, 5000, ROWS).cumsum()),
        ("case", np.where(np.arange(ROWS) % 50, np.arange(ROWS) * 2, np.nan)),
        ("case", [f"Case {row}" for row in range(ROWS)]),
        ("orderId", RANDOM.integers(10**9, size=ROWS)),
        ("Ticket No.", np.arange(ROWS) // 3),
    ],
)
def test_row_numbers_are_no_features(read, name, values):
    table = frame(**{name: values})
    assert list(read(table).X.values) == learned_from(table) == ["text"]
    assert name in Preparer.fit(read(table, use=name).X).columns


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", RANDOM.random(ROWS)),
        ("x", RANDOM.integers(18, 90, ROWS)),
        ("x", RANDOM.integers(1000, size=ROWS)),
        ("x", RANDOM.normal(5e6, 1e6, ROWS).round()),
        ("x", RANDOM.lognormal(12, 1, ROWS).round()),
        ("salary", RANDOM.integers(20_000, 900_000, ROWS)),
    ],
)
def test_a_measurement_that_the_file_is_sorted_by_is_a_feature(name, values):
    assert name in learned_from(frame(**{name: np.sort(values)}))


def test_our_own_output_is_no_feature_but_a_users_column_of_the_same_name_is(read):
    chances = RANDOM.random(ROWS)
    ours = frame(
        decision=np.where(chances > 0.5, "accept", "review"),
        reason=np.where(chances < 0.1, "unfamiliar", ""),
        **dict.fromkeys(("confidence", "confidence_2", "p_bug"), chances),
        **dict.fromkeys(("labels_2", "sure_labels", "possible_labels"), LABELS[::-1]),
    )
    data = read(ours)
    assert learned_from(ours) == ["text"]
    assert list(data.X.values) == ["text", "p_bug"]
    assert Preparer.fit(data.X, label_names=data.label_names).columns == ["text"]
    outputs = read(ours, like=data)[:9].outputs
    assert outputs["decision"].tolist() == ours.decision[:9].tolist()
    assert outputs["confidence"] == pytest.approx(chances[:9])
    theirs = frame(p_value=chances, reason=["too big", "broken"] * 150, decision=["a", "b"] * 150)
    assert len(learned_from(theirs, label_names=data.label_names)) == 4


@pytest.mark.parametrize(
    "queue",
    [
        [f"desk of {labels}" for labels in LABELS],
        [len(labels) for labels in LABELS],
        [labels.split("|")[0] for labels in LABELS],
        np.where(np.arange(ROWS) % 30, LABELS, "bug"),
    ],
)
def test_a_column_that_gives_the_labels_away_is_named_and_left_out(read, queue):
    with pytest.warns(CalibrantWarning, match="'queue' alone gives the labels away.*--use 'queue'"):
        assert list(read(frame(queue=queue)).X.values) == ["text"]
    assert list(read(frame(queue=queue), use="queue").X.values) == ["text", "queue"]
    assert list(read(frame(queue=queue).drop(columns="text")).X.values) == ["queue"]


def test_a_strong_column_is_kept(read):
    product = np.where(RANDOM.random(ROWS) < 0.8, LABELS, LABELS[::-1])
    assert list(read(frame(product=product)).X.values) == ["text", "product"]
