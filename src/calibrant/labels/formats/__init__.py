"""Read label-set data from a file of any format that we know."""

from calibrant.labels.formats.reading import read_batches, read_dataset

__all__ = ["read_batches", "read_dataset"]
