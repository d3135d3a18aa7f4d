"""Read CSV, TSV, JSON Lines, Parquet and workbooks; write CSV, TSV and JSON Lines."""

from calibrant.tables.reading import is_table, read_batches, read_table
from calibrant.tables.table import Table
from calibrant.tables.writing import write_table

__all__ = ["Table", "is_table", "read_batches", "read_table", "write_table"]
