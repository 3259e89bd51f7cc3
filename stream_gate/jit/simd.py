"""SIMD intrinsics, for the few loops that LLVM does not auto-vectorise.

Arithmetic, `&` and `|` are element-wise, and a scalar operand is broadcast to every lane.
Comparisons are unsigned and give 1 or 0 per lane. LLVM maps a vector to the available registers,
and the results are the same on every CPU.

`offset` is a flat, row-major index into an array of any shape. `count` must not be negative.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.types.misc import unliteral
from numba.extending import intrinsic, models, register_model, type_callable

LANE_COUNT = 16  # 32-bit lanes in the widest SIMD register.
_CACHE_LINE_BYTES = 64

Vector = Any
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic(prefer_literal=True)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        super().__init__(f"Vector({dtype} x {lane_count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element_type = manager[vector_type.dtype].get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


@_intrinsic
def load_vector(_typing_context: Any, array: Any, offset: Any, lane_count: Any) -> Any:
    """Load `lane_count` elements of `array` from `offset`. `lane_count` must be a literal."""
    if not isinstance(lane_count, types.IntegerLiteral):
        return None
    vector_type = _VectorType(array.dtype, lane_count.literal_value)

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_emit_address(context, builder, array, vector_type, *args), align=1)

    return vector_type(array, types.intp, lane_count), codegen


@_intrinsic
def load_record_field(_typing_context: Any, array: Any) -> Any:
    """Load all elements of `array`, a fixed-size array field of a record."""
    vector_type = _VectorType(array.dtype, array.nitems)

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        offset, count = cgutils.intp_t(0), cgutils.intp_t(vector_type.lane_count)
        return builder.load(
            _emit_address(context, builder, array, vector_type, *args, offset, count), align=1
        )

    return vector_type(array), codegen


@_intrinsic
def load_masked(_typing_context: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load up to `count` elements from `offset`, and zero the rest of the `LANE_COUNT` lanes."""
    vector_type = _VectorType(array.dtype, LANE_COUNT)

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = _emit_address(context, builder, array, vector_type, *args)
        zeros = context.get_value_type(vector_type)(None)
        operands = address, cgutils.int32_t(1), _emit_lane_mask(builder, args[2], LANE_COUNT), zeros
        return _emit_call(
            builder,
            f"llvm.masked.load.{_get_intrinsic_suffix(vector_type)}.p0",
            zeros.type,
            *operands,
        )

    return vector_type(array, types.intp, types.intp), codegen


@_intrinsic
def gather_elements(_typing_context: Any, array: Any, base: Any, offsets: Any) -> Any:
    """Load `array[base + offset]` for each of the tuple `offsets`, zero-padded to `LANE_COUNT`."""
    vector_type, element_type = _VectorType(array.dtype, LANE_COUNT), _VectorType(array.dtype, 1)

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector = context.get_value_type(vector_type)(None)
        for index, offset in enumerate(cgutils.unpack_tuple(builder, args[2])):
            address_args = args[0], builder.add(args[1], offset), cgutils.intp_t(1)
            element = builder.load(
                _emit_address(context, builder, array, element_type, *address_args), align=1
            )
            element = builder.extract_element(element, cgutils.int32_t(0))
            vector = builder.insert_element(vector, element, cgutils.int32_t(index))
        return vector

    return vector_type(array, types.intp, unliteral(offsets)), codegen


@_intrinsic
def store_masked(_typing_context: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Store at most `count` lanes of `vector` in `array`, starting at `offset`."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = _emit_address(context, builder, array, vector, *args[:3])
        operands = (
            args[3],
            address,
            cgutils.int32_t(1),
            _emit_lane_mask(builder, args[2], vector.lane_count),
        )
        _emit_call(
            builder,
            f"llvm.masked.store.{_get_intrinsic_suffix(vector)}.p0",
            ir.VoidType(),
            *operands,
        )

    dtypes_match = vector.dtype == array.dtype
    return (types.none(array, types.intp, types.intp, vector), codegen) if dtypes_match else None


@_intrinsic
def broadcast_scalar(_typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in each of its `LANE_COUNT` lanes."""
    vector_type = _VectorType(unliteral(scalar), LANE_COUNT)
    return vector_type(scalar), lambda context, builder, _, args: _emit_broadcast(
        context, builder, vector_type, scalar, *args
    )


@_intrinsic
def to_float32(_typing_context: Any, vector: Any) -> Any:
    """Convert a vector of integers to float32."""
    vector_type = _VectorType(types.float32, vector.lane_count)
    return vector_type(vector), lambda context, builder, _, args: builder.sitofp(
        *args, context.get_value_type(vector_type)
    )


@_intrinsic
def multiply_add(_typing_context: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """Return `vector * factor + addend`, rounded once. `factor` is a scalar."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        factors = _emit_broadcast(context, builder, vector, factor, args[1])
        name = f"llvm.fma.{_get_intrinsic_suffix(vector)}"
        return _emit_call(builder, name, factors.type, args[0], factors, args[2])

    return vector(vector, factor, addend), codegen


@_intrinsic
def apply_relu(_typing_context: Any, vector: Any) -> Any:
    """Replace each negative lane of a float `vector` with zero."""

    def codegen(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        zeros = args[0].type(None)
        return builder.select(builder.fcmp_ordered("<", args[0], zeros), zeros, args[0])

    return vector(vector), codegen


@_intrinsic
def extract_lane(_typing_context: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, index), lambda _context, builder, _, args: builder.extract_element(
        *args
    )


@_intrinsic
def sum_lanes(_typing_context: Any, vector: Any) -> Any:
    """Return the sum of a float `vector`, by pairwise reduction of its two halves."""

    def codegen(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sums = args[0]
        while (half_count := sums.type.count // 2) > 0:
            mask_type = ir.VectorType(cgutils.int32_t, half_count)
            shuffle_masks = (
                mask_type(list(range(start, start + half_count))) for start in (0, half_count)
            )
            sums = builder.fadd(
                *(builder.shuffle_vector(sums, sums, mask) for mask in shuffle_masks)
            )
        return builder.extract_element(sums, cgutils.int32_t(0))

    return vector.dtype(vector), codegen


@_intrinsic
def to_uint64(_typing_context: Any, vector: Any) -> Any:
    """Reinterpret a `vector` of eight bytes as a little-endian integer."""
    return types.uint64(vector), lambda _context, builder, _, args: builder.bitcast(
        *args, ir.IntType(64)
    )


@_intrinsic
def to_bitmask(_typing_context: Any, vector: Any) -> Any:
    """Return an integer whose bit `i` is set if lane `i` of `vector` is non-zero."""

    def codegen(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        flags = builder.icmp_unsigned("!=", args[0], args[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.lane_count)), ir.IntType(64))

    return types.uint64(vector), codegen


@_intrinsic
def count_trailing_zeros(_typing_context: Any, _bits: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if no bit is set."""
    return types.int64(types.uint64), lambda _context, builder, _, args: builder.cttz(
        *args, cgutils.false_bit
    )


@_intrinsic
def count_set_bits(_typing_context: Any, _bits: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _, args: builder.ctpop(*args)


@_intrinsic
def select_branchless(_typing_context: Any, _condition: Any, if_true: Any, _if_false: Any) -> Any:
    """Return `if_true if _condition else _if_false` without a branch, to avoid mispredictions."""

    def codegen(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    result_type = unliteral(if_true)
    return result_type(types.boolean, result_type, result_type), codegen


@_intrinsic
def prefetch_element(_typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the CPU cache, without blocking."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        start = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        item_size = context.get_abi_sizeof(data.type.pointee)
        read_access, high_locality, data_cache = map(cgutils.int32_t, (0, 3, 1))
        for byte_offset in (0, item_size - 1) if _CACHE_LINE_BYTES % item_size else (0,):
            address = builder.gep(start, [cgutils.intp_t(byte_offset)])
            _emit_call(
                builder,
                "llvm.prefetch.p0",
                ir.VoidType(),
                address,
                read_access,
                high_locality,
                data_cache,
            )

    return types.none(array, types.intp), codegen


def _emit_address(
    context: Any, builder: Any, array: Any, vector_type: _VectorType, *args: Any
) -> Any:
    array_value, offset, count = args
    array_struct = context.make_array(array)(context, builder, array_value)
    if array.layout != "C":
        raise TypeError("a vector needs a contiguous array")
    if context.enable_boundscheck:
        lane_count = count.type(vector_type.lane_count)
        end = builder.add(
            offset, builder.select(builder.icmp_signed(">", count, lane_count), lane_count, count)
        )
        for bound in (offset, end):
            cgutils.do_boundscheck(
                context, builder, bound, builder.add(array_struct.nitems, offset.type(1))
            )
    address = builder.gep(array_struct.data, [offset])
    return builder.bitcast(address, context.get_value_type(vector_type).as_pointer())


def _emit_lane_mask(builder: Any, count: Any, lane_count: int) -> Any:
    intrinsic_name = f"llvm.get.active.lane.mask.v{lane_count}i1.i32"
    mask_type = ir.VectorType(ir.IntType(1), lane_count)
    return _emit_call(
        builder,
        intrinsic_name,
        mask_type,
        cgutils.int32_t(0),
        builder.trunc(count, cgutils.int32_t),
    )


def _get_intrinsic_suffix(vector_type: _VectorType) -> str:
    type_code = "f" if isinstance(vector_type.dtype, types.Float) else "i"
    return f"v{vector_type.lane_count}{type_code}{vector_type.dtype.bitwidth}"


def _emit_call(builder: Any, function_name: str, return_type: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(return_type, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, function_name), operands
    )


def _emit_broadcast(
    context: Any, builder: Any, vector_type: _VectorType, value_type: Any, value: Any
) -> Any:
    if isinstance(value_type, _VectorType):
        return value
    zeros = context.get_value_type(vector_type)(None)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    first_lane = builder.insert_element(zeros, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(
        first_lane, zeros, ir.VectorType(cgutils.int32_t, vector_type.lane_count)(None)
    )


def _register_operator(operation: Any, codegen: Callable[[Any, bool, Any, Any], Any]) -> None:
    """Overload `operation` for a vector and either a vector of the same type or a scalar."""

    def typer(left: Any, right: Any) -> Any:
        is_supported = isinstance(left, _VectorType) and (
            right == left or isinstance(right, types.Number)
        )
        return left if is_supported else None

    def lower_operation(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type, right_type = signature.args
        right = _emit_broadcast(context, builder, vector_type, right_type, args[1])
        return codegen(builder, isinstance(vector_type.dtype, types.Float), args[0], right)

    type_callable(operation)(lambda _context: typer)
    lower_builtin(operation, _VectorType, _VectorType)(lower_operation)
    lower_builtin(operation, _VectorType, types.Number)(lower_operation)


def _make_arithmetic_codegen(instruction: str) -> Callable[..., Any]:
    return lambda builder, is_float, *operands: getattr(builder, "f" * is_float + instruction)(
        *operands
    )


def _make_comparison_codegen(predicate: str) -> Callable[..., Any]:
    def codegen(builder: Any, _is_float: bool, left: Any, right: Any) -> Any:
        return builder.zext(builder.icmp_unsigned(predicate, left, right), left.type)

    return codegen


for _operator_name in ("add", "sub", "mul"):
    _register_operator(getattr(operator, _operator_name), _make_arithmetic_codegen(_operator_name))
_register_operator(operator.iadd, _make_arithmetic_codegen("add"))
_register_operator(operator.truediv, _make_arithmetic_codegen("div"))
_register_operator(operator.and_, _make_arithmetic_codegen("and_"))
_register_operator(operator.or_, _make_arithmetic_codegen("or_"))
_register_operator(operator.eq, _make_comparison_codegen("=="))
_register_operator(operator.lt, _make_comparison_codegen("<"))
