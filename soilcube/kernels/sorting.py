"""A sorting network that sorts every lane of a column of vectors at once.

Blocks of 64 slots go through one unrolled network. Longer columns are then merged bitonically: the
levels that span blocks in passes of up to three, and the last six again unrolled. The steps are a
table, so one compiled function serves every length.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numpy.typing import DTypeLike, NDArray

from soilcube.kernels.compiler import aligned, helper
from soilcube.kernels.simd import address, emit_address, emit_load, emit_store, instruction

_SLOT_BYTES = 32
_BLOCK = 64
_REGISTERS = 15
_SORT_BLOCK, _CLEAN_BLOCK = 0, 1

Comparators = list[tuple[int, int]]


def _odd_even_sort(slots: range) -> Comparators:
    """Batcher's network, depth first, which keeps few values alive at a time."""
    if len(slots) == 1:
        return []
    half = len(slots) // 2
    return _odd_even_sort(slots[:half]) + _odd_even_sort(slots[half:]) + _odd_even_merge(slots)


def _odd_even_merge(slots: range) -> Comparators:
    if len(slots) == 2:
        return [(slots[0], slots[1])]
    neighbours = list(zip(slots[1:-1:2], slots[2::2], strict=True))
    return _odd_even_merge(slots[::2]) + _odd_even_merge(slots[1::2]) + neighbours


def _bitonic(slots: range, fold: bool = False) -> Comparators:
    """Sort a bitonic sequence. With `fold`, merge two ascending halves."""
    if len(slots) == 1:
        return []
    low, high = slots[: len(slots) // 2], slots[len(slots) // 2 :]
    across = list(zip(low, high[::-1] if fold else high, strict=True))
    return across + _bitonic(low) + _bitonic(high)


def _clean_block() -> Comparators:
    """The last six levels of a merge, as eight columns of eight slots and then eight rows."""
    columns = [range(first, _BLOCK, 8) for first in range(8)]
    rows = [range(first, first + 8) for first in range(0, _BLOCK, 8)]
    return [pair for slots in columns + rows for pair in _bitonic(slots)]


def _network(comparators: Comparators) -> Any:
    """An intrinsic that applies comparators to wires that lie `stride` slots apart.

    The lower half of the wires starts at slot `low`, and the upper half at `high`. It puts values
    back when registers run out, since LLVM would spill them to a stack that is not aligned.
    """
    uses = [wire for pair in comparators for wire in pair]
    half = (max(uses) + 1) // 2

    def next_use(wire: int, now: int) -> int:
        return uses.index(wire, now) if wire in uses[now:] else len(uses)

    def apply(_: Any, keys: Any, low: Any, high: Any, stride: Any) -> Any:
        lanes = _SLOT_BYTES * 8 // keys.dtype.bitwidth

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            vector = ir.VectorType(context.get_value_type(keys.dtype), lanes)
            whole = values[1].type
            held: dict[int, Any] = {}

            def place(wire: int) -> Any:
                along = builder.mul(values[3], whole(wire % half))
                offset = builder.mul(builder.add(values[1 + wire // half], along), whole(lanes))
                return emit_address(context, builder, keys, values[0], offset)

            def put_back(wire: int) -> None:
                emit_store(builder, place(wire), held.pop(wire))
                # Without this barrier LLVM would keep the value for its next load.
                builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], True)

            for number, (lower, upper) in enumerate(comparators):
                for wire in sorted({lower, upper} - set(held)):
                    if len(held) == _REGISTERS:
                        put_back(max(held, key=lambda other: next_use(other, 2 * number)))
                    held[wire] = emit_load(builder, place(wire), vector)
                a, b = held[lower], held[upper]
                held[lower] = builder.select(builder.icmp_signed("<", a, b), a, b)
                held[upper] = builder.select(builder.icmp_signed(">", a, b), a, b)
                for wire in (lower, upper):
                    if wire not in uses[2 * number + 2 :]:
                        put_back(wire)

        return types.void(keys, types.intp, types.intp, types.intp), emit

    return instruction(apply)


_sort_64 = _network(_odd_even_sort(range(_BLOCK)))
_clean_64 = _network(_clean_block())
_fold_2 = _network(_bitonic(range(2)))
_fold_4, _clean_4 = (_network(_bitonic(range(4), fold)) for fold in (True, False))
_fold_8, _clean_8 = (_network(_bitonic(range(8), fold)) for fold in (True, False))


@helper
def sort_lanes(column: NDArray[Any], steps: NDArray[np.int64]) -> None:
    """Sort each lane of a column from `new_column`, by the steps from `sorting_steps`."""
    for step in range(len(steps)):
        kind, stride = steps[step, 0], steps[step, 2]
        keys = address(column, steps[step, 1] * column.shape[1])
        if kind == _SORT_BLOCK:
            _sort_64(keys, 0, _BLOCK // 2, 1)
        elif kind == _CLEAN_BLOCK:
            _clean_64(keys, 0, _BLOCK // 2, 1)
        elif kind == 4:
            for at in range(stride):
                _clean_4(keys, at, 2 * stride + at, stride)
        elif kind == 8:
            for at in range(stride):
                _clean_8(keys, at, 4 * stride + at, stride)
        elif kind == -2:
            for at in range(stride):
                _fold_2(keys, at, 2 * stride - 1 - at, stride)
        elif kind == -4:
            for at in range(stride):
                _fold_4(keys, at, 3 * stride - 1 - at, stride)
        else:
            for at in range(stride):
                _fold_8(keys, at, 5 * stride - 1 - at, stride)


def new_column(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Slots for `length` integer keys in each lane. Those past the end must keep their value."""
    kind: np.dtype[Any] = np.dtype(dtype)
    return aligned((_slots(length), _SLOT_BYTES // kind.itemsize), kind, np.iinfo(kind).max)


@lru_cache(maxsize=16)
def sorting_steps(length: int) -> NDArray[np.int64]:
    """Rows of (kind, first slot, stride). A pass's kind is its wires, negated if it folds."""
    return np.array(list(_sort_steps(0, _slots(length), length)), np.int64)


def _slots(length: int) -> int:
    return max(_BLOCK, 1 << (length - 1).bit_length())


def _sort_steps(start: int, size: int, length: int) -> Iterator[tuple[int, int, int]]:
    if size == _BLOCK:
        yield _SORT_BLOCK, start, 1
        return
    half = size // 2
    yield from _sort_steps(start, half, length)
    if start + half < length:
        yield from _sort_steps(start + half, half, length)
        yield from _merge_steps(start, size, length, fold=True)


def _merge_steps(start: int, size: int, length: int, fold: bool) -> Iterator[tuple[int, int, int]]:
    if size == _BLOCK:
        yield _CLEAN_BLOCK, start, 1
        return
    blocks = size // _BLOCK
    wires = 4 if blocks == 16 else min(blocks, 8)
    yield -wires if fold else wires, start, size // wires
    for part in range(start, min(start + size, length), size // wires):
        yield from _merge_steps(part, size // wires, length, fold=False)
