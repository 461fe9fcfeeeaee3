"""Vectors of float32 that kernels keep in registers, for the loops that the compiler cannot vectorise itself.

They are LLVM's portable vectors, which it maps to AVX-512, AVX2 or NEON. Nothing here checks bounds, and
nothing fuses or reorders arithmetic, so a lane gets exactly what scalar code would.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector({count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.count))  # type: ignore[no-untyped-call]


def _operation(typed: Callable[..., Any]) -> Callable[..., Any]:
    """`typed` maps argument types to the result's type and a function that emits the instructions."""
    operation: Callable[..., Any] = intrinsic(typed)
    return operation


def _emits(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda _, builder, __, arguments: emit(builder, *arguments)


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    assert array_type.layout == "C"
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _FLOAT.as_pointer()), [at])


def _filled(builder: Any, values: list[Any]) -> Any:
    lanes = ir.Constant(ir.VectorType(_FLOAT, len(values)), None)
    for lane, value in enumerate(values):
        lanes = builder.insert_element(lanes, value, _INT(lane))
    return lanes


def _spread(builder: Any, value: Any, count: int) -> Any:
    first = _filled(builder, [value])
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, count), None))


@_operation
def vector(_: Any, values: Any) -> Any:
    """A vector of the float32 in a tuple."""
    signature = Vector(len(values))(types.UniTuple(types.float32, len(values)))
    return _emits(signature, lambda builder, values: _filled(builder, cgutils.unpack_tuple(builder, values)))


@_operation
def spread(_: Any, value: Any) -> Any:
    """One value in all the lanes."""
    return _emits(Vector(LANES)(types.float32), lambda builder, value: _spread(builder, value, LANES))


@_operation
def load(_: Any, array: Any, at: Any) -> Any:
    """`array[at : at + LANES]`, with the array's memory read as a row of float32."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(_FLOAT, LANES)
        address = builder.bitcast(_address(context, builder, array, *arguments), lanes.as_pointer())
        return builder.load(address, align=4)

    return Vector(LANES)(array, types.int64), emit


@_operation
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = _address(context, builder, array, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=4)

    return types.none(array, types.int64, lanes), emit


@_operation
def add_to(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """`array[at : at + len(lanes)] += lanes`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = _address(context, builder, array, *arguments[:2])
        address = builder.bitcast(address, arguments[2].type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=4), arguments[2]), address, align=4)

    return types.none(array, types.int64, lanes), emit


@_operation
def add_scaled(_: Any, total: Any, lanes: Any, factor: Any) -> Any:
    """`total + lanes * factor`."""

    def emit(builder: Any, total: Any, lanes: Any, factor: Any) -> Any:
        return builder.fadd(total, builder.fmul(lanes, _spread(builder, factor, lanes.type.count)))

    return _emits(total(total, total, types.float32), emit)


@_operation
def count_present(_: Any, counts: Any, lanes: Any) -> Any:
    """`counts`, plus 1 in each lane that holds anything but +0. A -0 is present."""

    def emit(builder: Any, counts: Any, lanes: Any) -> Any:
        bits = builder.bitcast(lanes, ir.VectorType(_INT, LANES))
        more = builder.fadd(counts, _spread(builder, _FLOAT(1), LANES))
        return builder.select(builder.icmp_unsigned("!=", bits, bits.type(None)), more, counts)

    return _emits(counts(counts, counts), emit)


@_operation
def larger(_: Any, best: Any, lanes: Any) -> Any:
    """The larger in each lane. A NaN in `lanes` loses."""
    return _emits(
        best(best, best), lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a)
    )


@_operation
def at_least(_: Any, lanes: Any, floor: Any) -> Any:
    """A bit for each lane that is at least `floor`."""

    def emit(builder: Any, lanes: Any, floor: Any) -> Any:
        passed = builder.fcmp_ordered(">=", lanes, _spread(builder, floor, LANES))
        return builder.zext(builder.bitcast(passed, ir.IntType(LANES)), ir.IntType(64))

    return _emits(types.int64(lanes, types.float32), emit)


@_operation
def bit_count(_: Any, bits: Any) -> Any:
    return _emits(types.int64(types.int64), lambda builder, bits: builder.ctpop(bits))


@_operation
def lowest_bit(_: Any, bits: Any) -> Any:
    return _emits(types.int64(types.int64), lambda builder, bits: builder.cttz(bits, cgutils.true_bit))


@_operation
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start fetching `array[at]` of a 32-bit array into the cache. It may lie past the end."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # to read, to keep, data

    return types.none(array, types.int64), emit
