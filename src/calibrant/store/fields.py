"""The words in which a stored class declares its fields.

    @storable("example")
    class Example:
        stored = fields.declare(
            names=fields.list_of(str, "labels"),
            weights=fields.array("float32", "features", "labels + 1"),
            order=fields.indices("features", into="labels"),
            scorer=fields.nested(Scorer, "labels", features="2 * features") | None,
            rate=float,
        )

        def check_stored(self, sizes: fields.Sizes) -> None:
            fields.require(len(set(self.names)) == sizes["labels"], "its names repeat")

A kind is one of the functions below, a plain type or class, None, or several joined by `|`. `float`
means a finite number, and `object` anything. A size's name holds within one object, and `nested`
ties it to a part's. A class has its bases' fields too. The optional `check_stored` runs once the
fields have passed and the object is built, and can tell of a further size with `sizes.match`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import NoneType, UnionType
from typing import Any, get_args

import numpy as np

from calibrant.arrays import Array, Sparse, is_sparse
from calibrant.store.sizes import Misfit, Size, Sizes, require

__all__ = ["Sizes", "require"]

type Like = Kind | type | UnionType | None

_DTYPES = {"float": ("float32", "float64"), "int": ("int32", "int64")}


@dataclass(frozen=True)
class Place:
    """Where a value is, with the sizes of its owner, and those of each built object by its id."""

    path: str
    sizes: Sizes
    built: Mapping[int, Sizes]

    def __truediv__(self, key: object) -> Place:
        return Place(f"{self.path}.{key}", self.sizes, self.built)

    def require(self, condition: object, complaint: str) -> None:
        require(condition, f"{self.path} {complaint}")

    def match_shape(self, declared: tuple[Size, ...], shape: tuple[int, ...]) -> None:
        self.require(len(shape) == len(declared), f"has {len(shape)} axes, not {len(declared)}")
        for axis, (size, found) in enumerate(zip(declared, shape, strict=True)):
            self.sizes.match(size, found, f"axis {axis} of {self.path}")


@dataclass(frozen=True)
class Kind:
    """What a field may hold. `fits` tells the kinds of a union apart, and `check` looks closer."""

    name: str
    fits: Callable[[Any], object]
    check: Callable[[Any, Place], None] = lambda value, place: None
    required: bool = True

    def __call__(self, value: Any, place: Place) -> None:
        if not self.fits(value):
            raise Misfit(f"{place.path} should be {self.name}, not {_described(value)}")
        self.check(value, place)

    def __or__(self, like: Like) -> Kind:
        other = _kind(like)
        return Kind(
            f"{self.name} or {other.name}",
            lambda value: self.fits(value) or other.fits(value),
            lambda value, place: (self if self.fits(value) else other).check(value, place),
        )

    def __ror__(self, like: Like) -> Kind:
        return _kind(like) | self


class Declaration(dict[str, Kind]):
    def check(self, state: dict[str, Any], place: Place) -> None:
        missing = [name for name, kind in self.items() if kind.required and name not in state]
        unknown = [name for name in state if name not in self]
        faults = [f"lacks {name!r}" for name in missing[:3]]
        faults += [f"has the unknown field {name!r}" for name in unknown[:3]]
        place.require(not faults, ", and ".join(faults))
        for name, kind in self.items():
            if name in state:
                kind(state[name], place / name)


def declare(**kinds: Like) -> Declaration:
    return Declaration({name: _kind(like) for name, like in kinds.items()})


def optional(like: Like) -> Kind:
    """A field that may be absent."""
    return replace(_kind(like), required=False)


def one_of(*choices: object) -> Kind:
    return Kind(
        " or ".join(map(repr, choices)),
        lambda value: any(type(value) is type(choice) and value == choice for choice in choices),
    )


def number(low: float = -math.inf, high: float = math.inf) -> Kind:
    """A number from `low` to `high`, both included even when infinite."""
    return Kind(
        f"a number from {low} to {high}",
        lambda value: type(value) in (int, float) and low <= value <= high,
    )


POSITIVE = Kind("a number above 0", lambda v: type(v) in (int, float) and 0 < v < math.inf)


def integer(low: float = 0, high: float = math.inf) -> Kind:
    return Kind(
        f"an integer from {low} to {high}",
        lambda value: type(value) is int and low <= value <= high,
    )


def size(name: Size) -> Kind:
    """An integer that states a size."""
    return replace(integer(), check=lambda value, at: at.sizes.match(name, value, at.path))


def array(
    dtype: str,
    *shape: Size,
    low: float = -math.inf,
    high: float = math.inf,
    infinite: bool = False,
    ascending: bool = False,
) -> Kind:
    """An array without NaN. "float" and "int" mean 32 or 64 bits, and "bool|int8" either."""

    def check(value: Array, place: Place) -> None:
        place.match_shape(shape, value.shape)
        if value.size and value.dtype.kind != "O":
            _check_range(value, place, low, high, infinite)
            place.require(not ascending or (value[1:] >= value[:-1]).all(), "is out of order")

    return Kind(f"an array of {dtype}", _holding(_is_array, dtype), check)


def indices(
    *shape: Size, into: Size, dtype: str = "int", low: int = 0, ascending: bool = False
) -> Kind:
    """An array of positions below `into`. Give `low=-1` where that stands for none."""
    plain = array(dtype, *shape, low=low, ascending=ascending)

    def check(value: Array, place: Place) -> None:
        plain.check(value, place)
        if value.size:
            last = int(value.max())
            complaint = f"holds the index {last}, which is out of range"
            place.sizes.when_known(into, lambda end: place.require(last < end, complaint))

    return replace(plain, check=check)


def offsets(groups: Size, *, into: Size, dtype: str = "int") -> Kind:
    """Where each group starts, and then the end: they rise from 0 to `into`."""
    plain = array(dtype, f"{groups} + 1", ascending=True)

    def check(value: Array, place: Place) -> None:
        plain.check(value, place)
        place.require(value[0] == 0, "does not start at 0")
        place.sizes.match(into, value[-1], f"the end of {place.path}")

    return replace(plain, check=check)


def csr(
    dtype: str, rows: Size, columns: Size, *, low: float = -math.inf, high: float = math.inf
) -> Kind:
    """A sparse matrix of finite values. The archive has checked its indices."""

    def check(value: Sparse, place: Place) -> None:
        place.match_shape((rows, columns), value.shape)
        if value.nnz:
            _check_range(value.data, place, low, high, infinite=False)

    return Kind(f"a sparse matrix of {dtype}", _holding(is_sparse, dtype), check)


def list_of(like: Like, length: Size = "_") -> Kind:
    """A list or tuple."""
    return _collection("a list", (list, tuple), enumerate, like, length)


def dict_of(like: Like, length: Size = "_") -> Kind:
    return _collection("a dict", (dict,), dict.items, like, length)


def record(**kinds: Like) -> Kind:
    """A dict with just these keys."""
    return Kind("a dict", lambda value: isinstance(value, dict), declare(**kinds).check)


def nested(cls: type | UnionType, *same: str, **renamed: Size) -> Kind:
    """An object whose sizes `same` are its owner's too. `renamed` maps its names to the owner's."""

    def check(value: Any, place: Place) -> None:
        if (part := place.built.get(id(value))) is not None:
            for name, size in ({name: name for name in same} | renamed).items():
                place.sizes.share(part, name, size, place.path)

    return replace(_kind(cls), check=check)


def _kind(like: Like) -> Kind:
    if isinstance(like, Kind):
        return like
    if isinstance(like, UnionType):
        first, *others = map(_kind, get_args(like))
        for other in others:
            first |= other
        return first
    if like is None or like is NoneType:
        return one_of(None)
    if like is float:
        return Kind("a finite number", lambda v: type(v) in (int, float) and math.isfinite(v))
    return Kind(like.__name__, lambda value: isinstance(value, like))


def _collection(
    name: str, types: tuple[type, ...], items: Callable[[Any], Any], like: Like, length: Size
) -> Kind:
    kind = _kind(like)

    def check(value: Any, place: Place) -> None:
        place.sizes.match(length, len(value), f"the length of {place.path}")
        for key, item in items(value):
            kind(item, place / key)

    return Kind(name, lambda value: isinstance(value, types), check)


def _holding(is_container: Callable[[Any], bool], dtype: str) -> Callable[[Any], bool]:
    allowed = {name for part in dtype.split("|") for name in _DTYPES.get(part, (part,))}
    return lambda value: is_container(value) and value.dtype.name in allowed


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _check_range(values: Array, place: Place, low: float, high: float, infinite: bool) -> None:
    for end in (values.min(), values.max()):  # Both are NaN if any value is.
        place.require(low <= end <= high and (infinite or np.isfinite(end)), f"holds {end}")


def _described(value: Any) -> str:
    if _is_array(value) or is_sparse(value):
        return f"an array of {value.dtype}"
    return f"{value!r:.40}" if isinstance(value, str | int | float | None) else type(value).__name__
