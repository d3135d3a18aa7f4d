"""Ask for memory before a kernel needs it. Sparse rows jump about, and would wait at each jump."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def _prefetch(_: Any, array: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, flag(0), flag(3), flag(1)])  # To read, and keep, as data.

    return types.void(array, types.intp), generate


# `prefetch(array, byte)` changes nothing, and is harmless even beyond the array's end.
prefetch: Any = _prefetch
