"""A Numba type for 32 floats that move together, so that one kernel solves 32 problems at once.

Numba keeps short arrays in memory. A `Lanes` value stays in vector registers, on any processor,
and has the arithmetic of a float: kernels read as if they solved a single problem.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from calibrant.arrays import Floats

LANES = 32

_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ("contract", "nnan", "nsz")

# An intrinsic is called without its first parameter, which Numba's own annotations do not say.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def zeros(rows: int) -> Floats:
    """Return a (rows, LANES) array in which no row straddles a cache line more than it must."""
    raw = np.zeros(rows * LANES + _CACHE_LINE, np.float32)
    start = -raw.ctypes.data % _CACHE_LINE // raw.itemsize
    return raw[start : start + rows * LANES].reshape(rows, LANES)


def padded(columns: Floats) -> Floats:
    """Return up to LANES columns, filled up with zeros. Bytes stay bytes."""
    if columns.dtype == np.uint8:
        return np.pad(columns, ((0, 0), (0, LANES - columns.shape[1])))
    array = zeros(len(columns))
    array[:, : columns.shape[1]] = columns
    return array


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)  # type: ignore[no-untyped-call]


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """`load(array, row)`: one row of a float32 array of shape (rows, LANES)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=4)

    return _lanes(array, types.intp), generate


@intrinsic
def load_from(_: Any, array: Any, start: Any) -> Any:
    """`load_from(array, start)`: LANES float32 values or bytes of a C array, from a flat index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), stored.as_pointer())
        values = builder.load(pointer, align=1)
        if array.dtype == types.float32:
            return values
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(values, _VECTOR)

    return _lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """`store(array, row, value)`: the reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """`spread(number)`: that number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, signature.args[0], arguments[0])

    return _lanes(value), generate


@intrinsic
def summed(_: Any, value: Any) -> Any:
    """`summed(lanes)`: their sum, by halves, so always with the same rounding."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count = arguments[0], LANES
        while count := count // 2:
            places = ir.VectorType(ir.IntType(32), count)
            halves = [places(list(range(start, start + count))) for start in (0, count)]
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, h) for h in halves))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(_lanes), generate


def _as_vector(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    if numba_type == _lanes:
        return value
    number = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _elementwise(emit: Callable[[Any, Any, Any], Any], *functions: Callable[..., Any]) -> None:
    """Teach Numba `functions` of two lanes values, or of one and a number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(signature.args, arguments, strict=True)
            return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

        return _lanes(left, right), generate

    def resolve(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if _lanes in (left, right) else None

    for function in functions:
        overload(function)(resolve)


_elementwise(lambda ir, a, b: ir.fadd(a, b, flags=_FLAGS), operator.add, operator.iadd)
_elementwise(lambda ir, a, b: ir.fsub(a, b, flags=_FLAGS), operator.sub)
_elementwise(lambda ir, a, b: ir.fmul(a, b, flags=_FLAGS), operator.mul, operator.imul)
_elementwise(lambda ir, a, b: ir.fdiv(a, b, flags=_FLAGS), operator.truediv)
_elementwise(lambda ir, a, b: ir.select(ir.fcmp_ordered(">", a, b), a, b), np.fmax)
_elementwise(lambda ir, a, b: ir.select(ir.fcmp_ordered("<", a, b), a, b), np.fmin)


@intrinsic
def _square_root(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return builder.call(root, arguments)

    return _lanes(_lanes), generate


@overload(np.sqrt)
def _resolve_square_root(value: Any) -> Any:
    def apply(value: Any) -> Any:
        return _square_root(value)

    return apply if value == _lanes else None
