"""The vector operations that attention adds to ``simd``. A lane, or a run of lanes, is a head."""

from collections.abc import Iterable
from math import factorial, log
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

# By width: bits of the fraction, the exponent's bias, and the Taylor terms that reach rounding.
_FORMATS = {32: (23, 127, 8), 64: (52, 1023, 14)}
# log(2) in two parts. The first has so few bits that its whole multiples are exact.
_LOG_2 = (0.693359375, -2.1219444005469058e-4)


def _pick(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    numbers = list(lanes)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), numbers)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, ir.Undefined), mask)


@intrinsic
def spread(_: Any, short: Any, like: Any) -> Any:
    """Each lane of ``short`` repeated in place, to the length of ``like``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        run = like.lanes // short.lanes
        return _pick(builder, args[0], (lane // run for lane in range(like.lanes)))

    return like(short, like), emit


@intrinsic
def repeat(_: Any, short: Any, like: Any) -> Any:
    """``short`` again and again, to the length of ``like``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pick(builder, args[0], (lane % short.lanes for lane in range(like.lanes)))

    return like(short, like), emit


@intrinsic
def fold(_: Any, long: Any, like: Any) -> Any:
    """The sums of equal runs of lanes, one for each lane of ``like``. Lengths are powers of two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while (lanes := vector.type.count) > like.lanes:
            halves = (_pick(builder, vector, range(first, lanes, 2)) for first in (0, 1))
            vector = builder.fadd(*halves)
        return vector

    return like(long, like), emit


@intrinsic
def where_greater(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """``chosen`` in the lanes where ``left > right``, and ``otherwise`` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return chosen(left, right, chosen, otherwise), emit


@intrinsic
def reciprocal(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fdiv(ir.Constant(args[0].type, [1.0] * vector.lanes), args[0])

    return vector(vector), emit


@intrinsic
def exp_of_negative(_: Any, vector: Any) -> Any:
    """``exp(x)`` for x <= 0, as ``2**n * exp(x - n log 2)``. LLVM's own takes a lane at a time.

    It gives zero in place of a denormal number, and NaN for NaN.
    """
    fraction_bits, bias, terms = _FORMATS[vector.dtype.bitwidth]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)

        def constant(value: float, kind: Any = x.type) -> Any:
            return ir.Constant(kind, [value] * vector.lanes)

        def multiply_add(left: Any, right: Any, addend: Any) -> Any:
            fused = ("contract",)
            return builder.fadd(builder.fmul(left, right, flags=fused), addend, flags=fused)

        least = constant((2 - bias) * log(2))
        bounded = builder.select(builder.fcmp_ordered(">", x, least), x, least)
        n = builder.fptosi(multiply_add(bounded, constant(1 / log(2)), constant(-0.5)), integers)
        rest = x
        for part in _LOG_2:
            rest = multiply_add(builder.sitofp(n, x.type), constant(-part), rest)
        series = constant(1 / factorial(terms - 1))
        for power in reversed(range(terms - 1)):
            series = multiply_add(series, rest, constant(1 / factorial(power)))
        exponent = builder.add(n, constant(bias, integers))
        scale = builder.bitcast(builder.shl(exponent, constant(fraction_bits, integers)), x.type)
        underflows = builder.fcmp_ordered("<", x, least)
        return builder.select(underflows, constant(0.0), builder.fmul(series, scale))

    return vector(vector), emit
