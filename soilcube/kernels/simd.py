"""Vector values for numba, as portable LLVM IR.

A vector has a fixed number of lanes, which LLVM spreads over whatever registers the CPU has.
Operators work lane by lane, and a scalar operand takes the vector's element type. Offsets count
elements from the start of a C-contiguous array or a pointer, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any
Pointer = Any
_I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        whole = ir.VectorType(element, vector.lanes)
        super().__init__(manager, vector, whole)  # type: ignore[no-untyped-call]


def instruction(typer: Callable[..., Any]) -> Any:
    """Declare an intrinsic. Counts of lanes must be constants."""
    return intrinsic(prefer_literal=True)(typer)


def emit_address(context: Any, builder: Any, holder: Any, value: Any, offset: Any) -> Any:
    """The address of an element of an array, or of what a pointer points to."""
    if isinstance(holder, types.Array):
        value = context.make_array(holder)(context, builder, value).data
    return builder.gep(value, [offset])


def emit_load(builder: Any, place: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(place, vector.as_pointer()), align=1)


def emit_store(builder: Any, place: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=1)


def emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _I32(0))
    return _emit_pick(builder, single, [0] * lanes)


def _emit_pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    like = next(kind for kind in kinds if isinstance(kind, VectorType))
    return [
        value
        if isinstance(kind, VectorType)
        else emit_splat(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _common(*kinds: Any) -> VectorType | None:
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _lanewise(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Teach numba a binary function on vectors. `emit` takes the builder, dtype and operands."""

    @type_callable(function)
    def _(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            vector = _common(left, right)
            return VectorType(types.boolean, vector.lanes) if vector and gives_mask else vector

        return typer

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = next(kind.dtype for kind in signature.args if isinstance(kind, VectorType))
        return emit(builder, dtype, *_as_vectors(context, builder, signature.args, values))

    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        name = on_floats if isinstance(dtype, types.Float) else on_integers
        if name == "ashr" and not dtype.signed:
            name = "lshr"
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, left, right)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, left, right)

    return emit


def _extreme(symbol: str) -> Callable[..., Any]:
    """As in Python's `min` and `max`, the left operand stands unless the right one beats it."""

    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        return builder.select(_comparison(symbol)(builder, dtype, right, left), right, left)

    return emit


for _plain, _in_place, _names in (
    (operator.add, operator.iadd, ("add", "fadd")),
    (operator.sub, operator.isub, ("sub", "fsub")),
    (operator.mul, operator.imul, ("mul", "fmul")),
    (operator.truediv, operator.itruediv, ("", "fdiv")),
    (operator.and_, operator.iand, ("and_",)),
    (operator.or_, operator.ior, ("or_",)),
    (operator.xor, operator.ixor, ("xor",)),
    (operator.lshift, operator.ilshift, ("shl",)),
    (operator.rshift, operator.irshift, ("ashr",)),
):
    _lanewise(_plain, _arithmetic(*_names))
    _lanewise(_in_place, _arithmetic(*_names))
for _test, _symbol in (
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.eq, "=="),
    (operator.ge, ">="),
    (operator.gt, ">"),
):
    _lanewise(_test, _comparison(_symbol), gives_mask=True)
_lanewise(min, _extreme("<"))
_lanewise(max, _extreme(">"))


@instruction
def address(_: Any, holder: Any, offset: Any) -> Any:
    """A pointer to an element. Indexing it skips numba's handling of negative indices."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_address(context, builder, holder, *values)

    return types.CPointer(holder.dtype)(holder, types.intp), emit


@instruction
def load(_: Any, holder: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = emit_address(context, builder, holder, *values[:2])
        return emit_load(builder, place, context.get_value_type(signature.return_type))

    return VectorType(holder.dtype, lanes.literal_value)(holder, types.intp, lanes), emit


@instruction
def store(_: Any, holder: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, emit_address(context, builder, holder, *values[:2]), values[2])

    return (types.void(holder, types.intp, vector), emit) if holder.dtype == vector.dtype else None


@instruction
def prefetch(_: Any, holder: Any, offset: Any) -> Any:
    """Start to bring an element's cache line in. The address need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = builder.bitcast(emit_address(context, builder, holder, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _I32(0), _I32(2), _I32(1)])

    return types.void(holder, types.intp), emit


@instruction
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    """A vector with `scalar` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_splat(builder, values[0], lanes.literal_value)

    return VectorType(types.unliteral(scalar), lanes.literal_value)(scalar, lanes), emit


@instruction
def select(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            values[0], *_as_vectors(context, builder, (chosen, other), values[1:])
        )

    vector = _common(chosen, other)
    return (vector(mask, chosen, other), emit) if vector else None


@instruction
def fused(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, rounded once on a CPU that can. CPUs may differ in the last bit."""
    vector = _common(left, right, addend)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _as_vectors(context, builder, signature.args, values)
        kind = ir.FunctionType(operands[0].type, [operands[0].type] * 3)
        name = f"llvm.fmuladd.v{signature.return_type.lanes}f{signature.return_type.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return (vector(left, right, addend), emit) if vector else None


@instruction
def root(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return vector(vector), emit


@instruction
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as another type, by C's rules."""
    old, new = vector.dtype, dtype.dtype
    narrows = new.bitwidth < old.bitwidth
    if isinstance(old, types.Float):
        name = ("fptrunc" if narrows else "fpext") if isinstance(new, types.Float) else "fptosi"
    elif isinstance(new, types.Float):
        name = "sitofp" if old.signed else "uitofp"
    else:
        name = "trunc" if narrows else "sext" if old.signed else "zext"

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = context.get_value_type(signature.return_type)
        return values[0] if target == values[0].type else getattr(builder, name)(values[0], target)

    return VectorType(new, vector.lanes)(vector, dtype), emit


@instruction
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    new = dtype.instance_type

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return VectorType(new, vector.lanes * vector.dtype.bitwidth // new.bitwidth)(
        vector, dtype
    ), emit


@instruction
def shuffle(_: Any, vector: Any, text: Any) -> Any:
    """The lanes whose numbers the constant `text` lists, with spaces between."""
    lanes = [int(lane) for lane in text.literal_value.split()]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_pick(builder, values[0], lanes)

    return VectorType(vector.dtype, len(lanes))(vector, text), emit


@instruction
def lane_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes, added in the same order on every CPU."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, half = values[0], vector.lanes // 2
        while half:
            halves = (_emit_pick(builder, sums, range(at, at + half)) for at in (0, half))
            sums, half = builder.fadd(*halves), half // 2
        return builder.extract_element(sums, _I32(0))

    return vector.dtype(vector), emit


@instruction
def pair_products(_: Any, left: Any, right: Any) -> Any:
    """Multiply int16 lanes, and add each pair of neighbouring products as one int32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(_I32, left.lanes)
        products = builder.mul(*(builder.sext(value, wide) for value in values))
        halves = (_emit_pick(builder, products, range(at, left.lanes, 2)) for at in (0, 1))
        return builder.add(*halves)

    return VectorType(types.int32, left.lanes // 2)(left, right), emit


@instruction
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address, with a tuple of arguments. It returns nothing."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.void(types.intp, arguments), emit
