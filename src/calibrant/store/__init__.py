"""Model files: the archive, each stored type's declared fields, and migrations."""

from calibrant.store import fields
from calibrant.store.archive import read_kind, read_model, write_model
from calibrant.store.digests import digest
from calibrant.store.registry import storable

__all__ = ["digest", "fields", "read_kind", "read_model", "storable", "write_model"]
