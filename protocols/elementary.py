"""exp and log on lanes, to their own precision, and control of subnormal numbers."""

import math
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..graphs.compiling import inlined
from ..graphs.lanes import (
    Lanes,
    exponent,
    full_like,
    is_double,
    maximum,
    minimum,
    multiply_add,
    power_of_two,
)

LN_2 = math.log(2)
# ln 2 in two parts, the first so short that its multiples are exact.
_LN_2_HIGH = 355 / 512
_LN_2_LOW = LN_2 - _LN_2_HIGH
# Each series has its float32 terms, and those that float64 needs before them. The highest is first.
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_EXP_FINE, _EXP_COARSE = _EXP[:7], _EXP[7:]
_ARTANH = tuple(2 / n for n in range(33, 0, -2))
_ARTANH_FINE, _ARTANH_COARSE = _ARTANH[:11], _ARTANH[11:]


@inlined
def _series(x: Lanes, fine: tuple[float, ...], coarse: tuple[float, ...]) -> Lanes:
    total = full_like(x, fine[0] if is_double(x) else fine[-1])
    if is_double(x):
        for term in fine[1:]:
            total = multiply_add(total, x, term)
    for term in coarse:
        total = multiply_add(total, x, term)
    return total


@inlined
def smallest(like: Lanes) -> float:
    """The least normal number of that precision."""
    return 2.0**-1022 if is_double(like) else 2.0**-126


@inlined
def exp(x: Lanes) -> Lanes:
    """e ** x for x up to 88, or 709 in float64; exactly 0 below minus that, and for NaN."""
    x = maximum(x, (-1023 if is_double(x) else -127) * LN_2)
    rounder = 1.5 * 2**52 if is_double(x) else 1.5 * 2**23  # adding this leaves no fraction
    whole = multiply_add(x, 1 / LN_2, rounder) - rounder
    rest = multiply_add(whole, -_LN_2_LOW, multiply_add(whole, -_LN_2_HIGH, x))
    return _series(rest, _EXP_FINE, _EXP_COARSE) * power_of_two(whole)


@inlined
def log1p(x: Lanes) -> Lanes:
    """ln(1 + x) for x in [0, 1], as 2 artanh(x / (2 + x))."""
    z = x / (x + 2.0)
    return _series(z * z, _ARTANH_FINE, _ARTANH_COARSE) * z


@inlined
def log(x: Lanes) -> Lanes:
    """ln x for normal positive x below half the largest number."""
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
