import gzip
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calibrant.errors import DataError
from calibrant.tables import read_batches, read_table
from calibrant.tables.decoders import decode

CELLS = [
    (pa.float32(), 0.7, "0.7"),
    (pa.uint64(), 2**63 + 5, 2**63 + 5),
    (pa.decimal128(5, 2), Decimal("1.50"), "1.50"),
    (pa.date32(), date(2020, 1, 2), "2020-01-02"),
    (pa.time64("us"), time(3, 4), "03:04:00"),
    (pa.timestamp("us"), datetime(2020, 1, 2, 3, 4, 50, 250000), "2020-01-02 03:04:50.25"),
    (pa.timestamp("ms", "Europe/Paris"), 1577934240000, "2020-01-02 03:04:00+00"),
    (pa.binary(), "é".encode(), "é"),
    (pa.uuid(), UUID(int=5).bytes, str(UUID(int=5))),
    (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
    (pa.large_list(pa.string()), ["a", None], ["a", None]),
    (pa.struct({"a": pa.int8()}), {"a": 1}, {"a": 1}),
    (pa.map_(pa.string(), pa.float64()), [("a", 0.5)], {"a": 0.5}),
]


@pytest.mark.parametrize(("kind", "written", "read"), CELLS, ids=[str(c[0]) for c in CELLS])
def test_each_type_and_its_null(tmp_path, kind, written, read):
    pq.write_table(pa.table({"a": pa.array([written, None], kind)}), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").cells("a") == [read, None]


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "brotli", "lz4"])
def test_batches_cross_row_groups(tmp_path, compression):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"a": range(11_000)}), path, 3000, compression=compression)
    parts = list(read_batches(path, rows=5000))
    assert [part.positions[0] for part in parts] == [1, 5001, 10_001]
    assert [cell for part in parts for cell in part.cells("a")] == list(range(11_000))


def test_packed_and_cut_files(tmp_path, capfd):
    pq.write_table(pa.table({"a": [1, 2]}), path := tmp_path / "a.parquet")
    (packed := tmp_path / "a.parquet.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert read_table(packed).cells("a") == [1, 2]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="its end is missing"):
        read_table(path)
    assert not capfd.readouterr().err


def test_a_decoder_that_aborts_takes_nothing_with_it(tmp_path, capfd):
    (tmp_path / "script.py").write_text("import os\ndef decode(_):\n yield 1\n os.abort()")
    found = decode(str(tmp_path / "script"), str(tmp_path / "script.py"), "a table", "")
    assert next(found) == 1
    with pytest.raises(DataError, match="it is damaged"):
        next(found)
    assert not capfd.readouterr().err
