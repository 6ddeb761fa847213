"""exp and log on lanes, to float32 precision, and control of subnormal numbers."""

import math
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..graphs.compiling import inlined
from ..graphs.lanes import Lanes, exponent, full_like, maximum, minimum, multiply_add, power_of_two

LN_2 = math.log(2)
# ln 2 in two parts, the first so short that its multiples are exact.
_LN_2_HIGH = 355 / 512
_LN_2_LOW = LN_2 - _LN_2_HIGH
_ROUNDER = 1.5 * 2**23  # adding and removing this rounds a float32 to a whole number


@inlined
def exp(x: Lanes) -> Lanes:
    """e ** x for x up to 88; exactly 0 below -88 and for NaN."""
    x = maximum(x, -127 * LN_2)
    whole = multiply_add(x, 1 / LN_2, _ROUNDER) - _ROUNDER
    rest = multiply_add(whole, -_LN_2_LOW, multiply_add(whole, -_LN_2_HIGH, x))
    series = full_like(x, 1 / 5040)
    for term in 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0:
        series = multiply_add(series, rest, term)
    return series * power_of_two(whole)


@inlined
def log1p(x: Lanes) -> Lanes:
    """ln(1 + x) for x in [0, 1], as 2 artanh(x / (2 + x))."""
    z = x / (x + 2.0)
    series = full_like(x, 2 / 13)
    for term in 2 / 11, 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0:
        series = multiply_add(series, z * z, term)
    return series * z


@inlined
def log(x: Lanes) -> Lanes:
    """ln x for normal positive x below 2 ** 127."""
    whole = exponent(x)
    return multiply_add(whole, LN_2, log1p(x * power_of_two(0.0 - whole) - 1.0))


@inlined
def soft_minimum(a: Lanes, b: Lanes) -> Lanes:
    """-ln(e ** -a + e ** -b), where either or both may be infinite."""
    return minimum(a, b) - log1p(exp(0.0 - abs(a - b)))


FLUSH_TO_ZERO = 0x8040


@intrinsic  # type: ignore[untyped-decorator]
def swap_subnormal_mode(_: Any, mode: Any) -> Any:
    """Set this thread's flush-to-zero bits and return the earlier ones.

    Small scaled probabilities become subnormal, and x86 processors slow down a lot on those.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return args[0]
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [word.as_pointer()])
        store, load = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}mxcsr")
            for name in ("st", "ld")
        )
        slot = cgutils.alloca_once(builder, word)
        builder.call(store, [slot])
        earlier = builder.load(slot)
        builder.store(builder.or_(builder.and_(earlier, word(~FLUSH_TO_ZERO)), args[0]), slot)
        builder.call(load, [slot])
        return builder.and_(earlier, word(FLUSH_TO_ZERO))

    return types.int32(types.int32), emit
