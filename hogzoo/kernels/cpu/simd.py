"""Explicit vectors for Numba kernels.

LLVM will not keep a row of sums in registers across a loop over neighbours by itself. A value of
this type stays there, and LLVM splits it over whatever vector unit the processor has.

Nothing here checks bounds, and a matrix's columns must be adjacent in memory.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_I32 = ir.IntType(32)
_REORDER = ("reassoc", "contract", "nsz")


class Vector(types.Type):
    def __init__(self, dtype: types.Float, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes), None))


def _lane_numbers(lanes: int) -> Any:
    return ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))


def _call(builder: Any, name: str, vector: Vector, result: Any, *args: Any, **flags: Any) -> Any:
    full_name = name.format(f"v{vector.lanes}f{vector.dtype.bitwidth}")
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, full_name)
    return builder.call(function, args, **flags)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    offset = builder.mul(row, builder.extract_value(fields.strides, 0))
    return builder.gep(cgutils.pointer_add(builder, fields.data, offset), [column])


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    limit = _splat(builder, builder.trunc(count, _I32), lanes)
    return builder.icmp_signed("<", _lane_numbers(lanes), limit)


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, lanes: Any) -> Any:
    """A vector of ``lanes`` zeros, with the element type of the array ``like``."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(like.dtype, lanes.literal_value)
    return vector(like, lanes), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any, count: Any, fill: Any) -> Any:
    """``matrix[row, column : column + count]``, padded or cut to the length of ``fill``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        *where, count, padding = args
        pointer = _address(context, builder, matrix, *where)
        pointer = builder.bitcast(pointer, padding.type.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", count, count.type(fill.lanes))) as cases:
            with cases[0]:
                whole, whole_block = builder.load(pointer, align=4), builder.block
            with cases[1]:
                mask = _first_lanes(builder, count, fill.lanes)
                name = "llvm.masked.load.{0}.p0{0}"
                part = _call(builder, name, fill, padding.type, pointer, _I32(4), mask, padding)
                part_block = builder.block
        loaded = builder.phi(padding.type)
        loaded.add_incoming(whole, whole_block)
        loaded.add_incoming(part, part_block)
        return loaded

    return fill(matrix, types.intp, types.intp, types.intp, fill), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """Write at most ``count`` lanes of ``vector`` from ``matrix[row, column]`` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *where, count, value = args
        pointer = _address(context, builder, matrix, *where)
        pointer = builder.bitcast(pointer, value.type.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", count, count.type(vector.lanes))) as cases:
            with cases[0]:
                builder.store(value, pointer, align=4)
            with cases[1]:
                mask = _first_lanes(builder, count, vector.lanes)
                name = "llvm.masked.store.{0}.p0{0}"
                _call(builder, name, vector, ir.VoidType(), value, pointer, _I32(4), mask)

    return types.void(matrix, types.intp, types.intp, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Start fetching the cache line of ``array[row, column]``. Any position is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0i8")
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp, types.intp), emit


@intrinsic
def fma(_: Any, scale: Any, vector: Any, addend: Any) -> Any:
    """``scale * vector + addend``, where ``scale`` is a number or a vector."""
    is_number = not isinstance(scale, Vector)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factor = _splat(builder, args[0], vector.lanes) if is_number else args[0]
        return _call(builder, "llvm.fmuladd.{}", vector, factor.type, factor, *args[1:])

    return vector(vector.dtype if is_number else vector, vector, addend), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        name = "llvm.vector.reduce.fadd.{}"
        return _call(builder, name, vector, element, element(-0.0), args[0], fastmath=_REORDER)

    return vector.dtype(vector), emit


@intrinsic
def any_nonzero(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differs = builder.fcmp_unordered("!=", args[0], context.get_constant_null(vector))
        bits = builder.bitcast(differs, ir.IntType(vector.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector), emit


@intrinsic
def zero_unless_positive(_: Any, test: Any, vector: Any) -> Any:
    """``vector`` with zeros where ``test <= 0``. A NaN in ``test`` passes, so that it is seen."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = context.get_constant_null(vector)
        return builder.select(builder.fcmp_unordered(">", args[0], zero), args[1], zero)

    return vector(test, vector), emit


@intrinsic
def drop(_: Any, vector: Any, key: Any, threshold: Any) -> Any:
    """Zero each lane whose 32-bit hash of ``key + lane`` is below ``threshold``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def spread(scalar: Any) -> Any:
            return _splat(builder, scalar, vector.lanes)

        bits = builder.add(spread(args[1]), _lane_numbers(vector.lanes))
        for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
            bits = builder.xor(bits, builder.lshr(bits, spread(_I32(15))))
            bits = builder.mul(bits, spread(_I32(multiplier)))
        kept = builder.icmp_unsigned(">=", bits, spread(args[2]))
        return builder.select(kept, args[0], context.get_constant_null(vector))

    return vector(vector, types.uint32, types.uint32), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        is_number = not isinstance(right, Vector)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = _splat(builder, args[1], left.lanes) if is_number else args[1]
            return getattr(builder, instruction)(args[0], other, flags=("contract",))

        return left(left, left.dtype if is_number else left), emit

    @overload(operation, strict=False)
    def for_vectors(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
