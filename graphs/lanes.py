"""Explicit SIMD vectors for compiled code.

A `Lanes` value holds one number for each of several pixels, and LLVM lowers its arithmetic to
AVX-512, AVX2 or NEON, so no kernel depends on auto-vectorisation. Plain numbers are broadcast.
A lone float64 serves as one lane, so the same semirings and recurrences run on exact scalars.
The functions and protocols here exist only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import models, register_model

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

WIDTH = 16 if "+avx512f" in _FEATURES else 8
# Messages are computed four registers at a time, which hides the latency of a recurrence.
WIDE = 4 * WIDTH


class Mask(Protocol):
    """One truth value a lane."""


class Lanes(Protocol):
    """Some floats, as precise as the array that they came from. int32 lanes only index."""

    def __add__(self, other: Operand) -> Lanes: ...
    def __radd__(self, other: float) -> Lanes: ...
    def __sub__(self, other: Operand) -> Lanes: ...
    def __rsub__(self, other: float) -> Lanes: ...
    def __mul__(self, other: Operand) -> Lanes: ...
    def __rmul__(self, other: float) -> Lanes: ...
    def __truediv__(self, other: Operand) -> Lanes: ...
    def __rtruediv__(self, other: float) -> Lanes: ...
    def __abs__(self) -> Lanes: ...
    def __lt__(self, other: Operand) -> Mask: ...
    def __gt__(self, other: Operand) -> Mask: ...


class Vectors(Protocol):
    """An unchecked pointer to consecutive `Lanes` in an array."""

    def __getitem__(self, index: int) -> Lanes: ...
    def __setitem__(self, index: int, value: Operand) -> None: ...
    def __add__(self, offset: int) -> Vectors: ...


Operand = Lanes | float


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


class _VectorsType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: _LanesType) -> None:
        self.lanes = lanes
        super().__init__(f"{lanes}*")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


@register_model(_VectorsType)
class _VectorsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vectors: _VectorsType) -> None:
        vector = manager.lookup(vectors.lanes).get_value_type()
        super().__init__(manager, vectors, vector.as_pointer())


_INT = ir.IntType(32)
_FLOATS, _WIDE_FLOATS = _LanesType(types.float32, WIDTH), _LanesType(types.float32, WIDE)
_INTS = _LanesType(types.int32, WIDTH)


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


@lower_cast(types.Number, _LanesType)  # type: ignore[untyped-decorator]
def _broadcast(context: Any, builder: Any, number: Any, lanes: _LanesType, value: Any) -> Any:
    value = context.cast(builder, value, number, lanes.dtype)
    vector = builder.insert_element(context.get_value_type(lanes)(None), value, _INT(0))
    return _shuffle(builder, vector, vector, [0] * lanes.width)


def _primitive(
    typing: Callable[..., Any],
    emit: Callable[..., Any],
    function: Any = None,
    first: Any = types.Any,
) -> Any:
    """Define a new operation, or extend the operator `function` to a `first` operand of ours.

    `typing(*argument_types)` gives the signature, or None if it does not apply. Numba casts the
    arguments to it, and `emit(builder, *values)` writes the LLVM code.
    """

    def compiled_only(*_: Any) -> Any:
        raise TypeError("lanes exist only in compiled code")

    function = function or compiled_only

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, args: tuple[Any, ...], _: Any) -> Any:
            return typing(*args)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        emitted = emit(builder, *values)
        return context.get_dummy_value() if signature.return_type == types.none else emitted

    infer_global(function, types.Function(Template))
    lower_builtin(function, first, types.VarArg(types.Any))(lower)
    return function


def _lanes_among(args: tuple[Any, ...]) -> Any:
    return next((arg for arg in args if isinstance(arg, _LanesType)), None)


def _alike(*args: Any) -> Any:
    lanes = _lanes_among(args)
    return lanes and lanes(*[lanes] * len(args))


def _lanes_or_scalar(args: tuple[Any, ...]) -> Any:
    return _lanes_among(args) or types.float64


def _lanewise(*args: Any) -> Any:
    lanes = _lanes_or_scalar(args)
    return lanes(*[lanes] * len(args))


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _shaped(element: Any, like: Any) -> Any:
    """The LLVM type with as many of that element as the type `like` has."""
    return ir.VectorType(element, like.count) if isinstance(like, ir.VectorType) else element


def _comparing(*args: Any) -> Any:
    lanes = _lanes_among(args)
    return lanes and _LanesType(types.boolean, lanes.width)(lanes, lanes)


def _on_pointer(typing: Callable[..., Any]) -> Callable[..., Any]:
    return lambda first, *rest: typing(first) if isinstance(first, _VectorsType) else None


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        vector = values[0].type
        kind = ir.FunctionType(vector, [vector] * len(values))
        count = f"v{vector.count}" if isinstance(vector, ir.VectorType) else ""
        full_name = f"llvm.{name}.{count}{_element(vector).intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), values)

    return emit


# Arithmetic

for _operator, _emit in {
    operator.add: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
    abs: _llvm("fabs"),
}.items():
    _primitive(_alike, _emit, _operator, _LanesType)
_primitive(
    _comparing, lambda builder, a, b: builder.fcmp_ordered("<", a, b), operator.lt, _LanesType
)
_primitive(
    _comparing, lambda builder, a, b: builder.fcmp_ordered(">", a, b), operator.gt, _LanesType
)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


# Both give their second argument if the first is NaN.
minimum: Callable[[Operand, Operand], Lanes] = _primitive(_lanewise, _lesser)
maximum: Callable[[Operand, Operand], Lanes] = _primitive(_lanewise, _greater)
multiply_add: Callable[[Operand, Operand, Operand], Lanes] = _primitive(_lanewise, _llvm("fmuladd"))
where: Callable[[Mask, Operand, Operand], Lanes] = _primitive(
    lambda mask, *choices: (lanes := _lanes_or_scalar(choices))(mask, lanes, lanes),
    ir.IRBuilder.select,
)
# full_like(lanes, number)
full_like: Callable[[Lanes, float], Lanes] = _primitive(_lanewise, lambda builder, _, value: value)
as_int: Callable[[Lanes], Lanes] = _primitive(
    _INTS, lambda builder, floats: builder.fptosi(floats, ir.VectorType(_INT, WIDTH))
)


def _bits_of(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


def _across(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        while (half := lanes.type.count // 2) > 0:
            halves = (_shuffle(builder, lanes, lanes, range(i, i + half)) for i in (0, half))
            lanes = combine(builder, *halves)
        return builder.extract_element(lanes, _INT(0))

    return _primitive(lambda lanes: lanes.dtype(lanes), emit)


greatest: Callable[[Lanes], float] = _across(_greater)
least: Callable[[Lanes], float] = _across(_lesser)
lane_sum: Callable[[Lanes], float] = _across(ir.IRBuilder.fadd)
# These two are known when compiling, so a branch on them costs nothing.
lane_count: Callable[[Operand], int] = _primitive(
    types.intp, lambda _, lanes: cgutils.intp_t(getattr(lanes.type, "count", 1))
)
is_double: Callable[[Operand], bool] = _primitive(
    types.boolean, lambda _, lanes: cgutils.bool_t(_element(lanes.type) == ir.DoubleType())
)
# A uint64 with a bit for each lane.
bits_of: Callable[[Mask], Any] = _primitive(types.uint64, _bits_of)
# Where the lowest set bit of a uint64 is.
lowest_bit: Callable[[Any], int] = _primitive(
    types.int64, lambda builder, bits: builder.cttz(bits, cgutils.true_bit)
)


def _format(floats: Any) -> tuple[Any, int, int]:
    """The integers of the same size, the exponent's bias, and the bits of the fraction."""
    bits, bias, fraction = (64, 1023, 52) if _element(floats) == ir.DoubleType() else (32, 127, 23)
    return _shaped(ir.IntType(bits), floats), bias, fraction


def _power_of_two(builder: Any, whole: Any) -> Any:
    (words, bias, fraction), ints = _format(whole.type), _shaped(_INT, whole.type)
    biased = builder.zext(builder.add(builder.fptosi(whole, ints), ints(bias)), words)
    return builder.bitcast(builder.shl(biased, words(fraction)), whole.type)


def _exponent(builder: Any, positive: Any) -> Any:
    (words, bias, fraction), ints = _format(positive.type), _shaped(_INT, positive.type)
    biased = builder.trunc(builder.lshr(builder.bitcast(positive, words), words(fraction)), ints)
    return builder.sitofp(builder.sub(biased, ints(bias)), positive.type)


# 2 ** n for whole n in the normal range, and 0 for the n just below that.
power_of_two: Callable[[Lanes], Lanes] = _primitive(_lanewise, _power_of_two)
# floor(log2(x)) for positive x.
exponent: Callable[[Lanes], Lanes] = _primitive(_lanewise, _exponent)


def _uniform(builder: Any, bits: Any, first: Any) -> Any:
    ints, floats = ir.VectorType(_INT, WIDTH), ir.VectorType(ir.FloatType(), WIDTH)

    def spread(word: Any) -> Any:
        vector = builder.insert_element(ints(None), builder.trunc(word, _INT), _INT(0))
        return _shuffle(builder, vector, vector, [0] * WIDTH)

    mixed = builder.mul(builder.add(spread(first), ints(list(range(WIDTH)))), ints(0x61C88647))
    for word, odd in (bits, 0x7FEB352D), (builder.lshr(bits, bits.type(32)), 0x2C1B3C6D):
        mixed = builder.add(mixed, spread(word))
        mixed = builder.mul(builder.xor(mixed, builder.lshr(mixed, ints(16))), ints(odd))
    mixed = builder.mul(builder.xor(mixed, builder.lshr(mixed, ints(15))), ints(0x297A2D39))
    odd = builder.or_(builder.lshr(mixed, ints(8)), ints(1))
    return builder.fmul(builder.sitofp(odd, floats), floats(2.0**-24))


# uniform(bits, first): hashes 64 random bits and each lane's number, from `first`, into (0, 1).
uniform: Callable[[Any, int], Lanes] = _primitive(
    lambda *_: _FLOATS(types.uint64, types.int64), _uniform
)


# Moving between lanes


def _join(builder: Any, *parts: Any) -> Any:
    halves = [_shuffle(builder, parts[i], parts[i + 1], range(2 * WIDTH)) for i in (0, 2)]
    return _shuffle(builder, halves[0], halves[1], range(WIDE))


def _split(builder: Any, wide: Any) -> Any:
    parts = [_shuffle(builder, wide, wide, range(i, i + WIDTH)) for i in range(0, WIDE, WIDTH)]
    return cgutils.pack_array(builder, parts)


def _pick(builder: Any, lanes: Any, indices: Any) -> Any:
    if WIDTH == 16 or "+avx2" in _FEATURES:  # LLVM does not find these by itself
        name = "llvm.x86.avx512.permvar.sf.512" if WIDTH == 16 else "llvm.x86.avx2.permps"
        kind = ir.FunctionType(lanes.type, [lanes.type, indices.type])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [lanes, indices])
    result = lanes.type(None)
    for lane in map(_INT, range(WIDTH)):
        chosen = builder.extract_element(lanes, builder.extract_element(indices, lane))
        result = builder.insert_element(result, chosen, lane)
    return result


def _permutation(order: list[int]) -> Any:
    return _primitive(_alike, lambda builder, lanes: _shuffle(builder, lanes, lanes, order))


def _rotation(step: int) -> Any:
    return _permutation([(lane + step) % WIDTH for lane in range(WIDTH)])


join: Callable[[Operand, Operand, Operand, Operand], Lanes] = _primitive(
    lambda *_: _WIDE_FLOATS(*[_FLOATS] * 4), _join
)
split: Callable[[Lanes], tuple[Lanes, Lanes, Lanes, Lanes]] = _primitive(
    types.UniTuple(_FLOATS, 4), _split
)
# pick(lanes, indices): each lane takes the value of the lane that it names.
pick: Callable[[Lanes, Lanes], Lanes] = _primitive(lambda *_: _FLOATS(_FLOATS, _INTS), _pick)
# transposed(a, b): of two couples, their first lanes together, and then their second.
transposed: Callable[[Lanes, Lanes], tuple[Lanes, Lanes]] = _primitive(
    lambda a, b: types.UniTuple(a, 2)(a, b),
    lambda builder, a, b: cgutils.pack_array(
        builder, [_shuffle(builder, a, b, [lane, lane + 2]) for lane in (0, 1)]
    ),
)
# Of four lanes: the two halves change places, or each lane does with its neighbour.
swapped_halves: Callable[[Lanes], Lanes] = _permutation([2, 3, 0, 1])
swapped_neighbours: Callable[[Lanes], Lanes] = _permutation([1, 0, 3, 2])
from_next_lane: Callable[[Lanes], Lanes] = _rotation(1)
from_previous_lane: Callable[[Lanes], Lanes] = _rotation(-1)


# Memory


def _address(builder: Any, array: Any, *index: Any) -> Any:
    address = builder.bitcast(array.data, cgutils.voidptr_t)
    for position, stride in zip(index, cgutils.unpack_tuple(builder, array.strides)):  # noqa: B905
        address = builder.gep(address, [builder.mul(position, stride)])
    return address


def _pointer(width: int) -> Any:
    def typing(array: Any, *index: Any) -> Any:
        return _VectorsType(_LanesType(array.dtype, width))(array, *[types.intp] * len(index))

    def emit(builder: Any, array: Any, *index: Any) -> Any:
        vector = ir.VectorType(array.data.type.pointee, width)
        return builder.bitcast(_address(builder, array, *index), vector.as_pointer())

    return _primitive(typing, emit)


def _pointer_like(builder: Any, lanes: Any, array: Any, *index: Any) -> Any:
    return builder.bitcast(_address(builder, array, *index), lanes.type.as_pointer())


def _gather(builder: Any, pointer: Any, offsets: Any) -> Any:
    vector = pointer.type.pointee
    base, result = builder.bitcast(pointer, vector.element.as_pointer()), vector(None)
    for lane in map(_INT, range(WIDTH)):
        address = builder.gep(base, [builder.extract_element(offsets, lane)])
        result = builder.insert_element(result, builder.load(address), lane)
    return result


def _prefetch(builder: Any, array: Any, index: Any) -> None:
    address = _address(builder, array, index)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # to read, nearest cache, data


# prefetch(array, index) starts loading an entry. Any index is harmless.
prefetch: Callable[[Any, Any], None] = _primitive(
    lambda array, _: types.none(array, types.intp), _prefetch
)
# vectors(array, *index) points at array[index], with zeros for any axes left over.
vectors: Callable[..., Vectors] = _pointer(WIDTH)
wide_vectors: Callable[..., Vectors] = _pointer(WIDE)
# These have the same sizes on every processor.
couples: Callable[..., Vectors] = _pointer(2)
quads: Callable[..., Vectors] = _pointer(4)
sixteens: Callable[..., Vectors] = _pointer(16)
# vectors_like(lanes, array, *index) points at vectors of as many numbers as those lanes.
vectors_like: Callable[..., Vectors] = _primitive(
    lambda lanes, array, *index: _VectorsType(lanes)(lanes, array, *[types.intp] * len(index)),
    _pointer_like,
)
# gather(pointer, offsets): each lane loads the number that many places past the pointer.
gather: Callable[[Vectors, Lanes], Lanes] = _primitive(lambda to, _: to.lanes(to, _INTS), _gather)

_primitive(
    _on_pointer(lambda to: to(to, types.intp)),
    lambda builder, pointer, offset: builder.gep(pointer, [offset]),
    operator.add,
    _VectorsType,
)
_primitive(
    _on_pointer(lambda to: to.lanes(to, types.intp)),
    lambda builder, pointer, index: builder.load(builder.gep(pointer, [index]), align=4),
    operator.getitem,
    _VectorsType,
)
_primitive(
    _on_pointer(lambda to: types.none(to, types.intp, to.lanes)),
    lambda builder, pointer, index, value: builder.store(value, builder.gep(pointer, [index]), 4),
    operator.setitem,
    _VectorsType,
)
