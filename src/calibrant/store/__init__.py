"""Model files: the archive, each stored type's declared fields, and migrations."""

from calibrant.store.archive import read_kind, read_model, storable, write_model

__all__ = ["read_kind", "read_model", "storable", "write_model"]
