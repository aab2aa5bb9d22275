"""A sorting network that sorts every lane of a column of vectors at once.

Blocks of 64 slots go through one unrolled network. Longer columns are then merged by bitonic
steps, each of which takes 8 or 16 slots through 3 or 4 levels while they sit in registers. The
steps are a table, so one compiled function serves every length.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numpy.typing import DTypeLike, NDArray

from soilcube.kernels.compiler import aligned, helper, round_up
from soilcube.kernels.simd import address, emit_address, emit_load, emit_store, instruction

_SLOT_BYTES = 32
_BLOCK = 64
_SORT_BLOCK, _FOLD_8, _FOLD_16, _CLEAN_8, _CLEAN_16 = range(5)
_STEP_WIDTH = 17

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


def _network(comparators: Comparators, contiguous: bool = False) -> Any:
    """An intrinsic that applies comparators to the slots that a step names."""
    last_use = {wire: number for number, pair in enumerate(comparators) for wire in pair}

    def apply(_: Any, keys: Any, step: Any) -> Any:
        lanes = _SLOT_BYTES * 8 // keys.dtype.bitwidth

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            vector = ir.VectorType(context.get_value_type(keys.dtype), lanes)
            number_type = ir.IntType(64)

            def named(wire: int) -> Any:
                slot = builder.load(builder.gep(values[1], [number_type(wire)]))
                offset = builder.mul(builder.zext(slot, number_type), number_type(lanes))
                return emit_address(context, builder, keys, values[0], offset)

            first = named(0)
            places, held = {}, {}
            for number, (low, high) in enumerate(comparators):
                for wire in (low, high):
                    if wire not in held:
                        along = [number_type(wire * lanes)]
                        places[wire] = builder.gep(first, along) if contiguous else named(wire)
                        held[wire] = emit_load(builder, places[wire], vector)
                a, b = held[low], held[high]
                held[low] = builder.select(builder.icmp_signed("<", a, b), a, b)
                held[high] = builder.select(builder.icmp_signed(">", a, b), a, b)
                for wire in (low, high):
                    if last_use[wire] == number:
                        emit_store(builder, places[wire], held[wire])

        return types.void(keys, step), emit

    return instruction(apply)


_sort_block = _network(_odd_even_sort(range(_BLOCK)), contiguous=True)
_fold_8 = _network(_bitonic(range(8), fold=True))
_fold_16 = _network(_bitonic(range(16), fold=True))
_clean_8 = _network(_bitonic(range(8)))
_clean_16 = _network(_bitonic(range(16)))


@helper
def sort_lanes(keys: NDArray[Any], steps: NDArray[np.int32]) -> None:
    """Sort each lane of a column from `new_column`, by the steps from `sorting_steps`."""
    for number in range(len(steps)):
        kind = steps[number, 0]
        slots = address(steps, number * _STEP_WIDTH + 1)
        if kind == _SORT_BLOCK:
            _sort_block(keys, slots)
        elif kind == _FOLD_8:
            _fold_8(keys, slots)
        elif kind == _FOLD_16:
            _fold_16(keys, slots)
        elif kind == _CLEAN_8:
            _clean_8(keys, slots)
        else:
            _clean_16(keys, slots)


def new_column(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Slots for `length` integer keys in each lane. Those past the end must keep their value."""
    kind: np.dtype[Any] = np.dtype(dtype)
    shape = (round_up(length + 1, _BLOCK), _SLOT_BYTES // kind.itemsize)
    return aligned(shape, kind, np.iinfo(kind).max)


@lru_cache(maxsize=16)
def sorting_steps(length: int) -> NDArray[np.int32]:
    """One row for each step: its kind, then its slots."""
    size = max(_BLOCK, 1 << (length - 1).bit_length())
    steps = np.concatenate(list(_sort_steps(0, size, length)))
    # Every slot past the end holds the largest key, and one of them can stand for all.
    steps[:, 1:] = np.minimum(steps[:, 1:], length)
    return steps


def _sort_steps(start: int, size: int, length: int) -> Iterator[NDArray[np.int32]]:
    if size == _BLOCK:
        yield _rows(_SORT_BLOCK, np.array([[start]]))
        return
    half = size // 2
    yield from _sort_steps(start, half, length)
    if start + half < length:
        yield from _sort_steps(start + half, half, length)
        yield from _merge_steps(start, size, length, fold=True)


def _merge_steps(start: int, size: int, length: int, fold: bool) -> Iterator[NDArray[np.int32]]:
    levels = size.bit_length() - 1
    width = 16 if levels % 3 else 8
    stride = size // width
    slots = start + np.arange(size).reshape(width, stride).T
    if fold:
        slots[:, width // 2 :] = slots[::-1, width // 2 :]
    kinds = {8: _FOLD_8, 16: _FOLD_16} if fold else {8: _CLEAN_8, 16: _CLEAN_16}
    yield _rows(kinds[width], slots[slots[:, 1] < length])
    if stride > 1:
        for part in range(start, min(start + size, length - 1), stride):
            yield from _merge_steps(part, stride, length, fold=False)


def _rows(kind: int, slots: NDArray[Any]) -> NDArray[np.int32]:
    rows = np.zeros((len(slots), _STEP_WIDTH), np.int32)
    rows[:, 0] = kind
    rows[:, 1 : 1 + slots.shape[1]] = slots
    return rows
