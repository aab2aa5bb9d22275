"""Sums of regression trees over pixels.

A shallow tree is padded to a complete one, and all its nodes are evaluated for a vector of pixels
with compares and selects. A deep tree is walked, by several pixels in step. Either way leaves are
added in float32, in the trees' order, as XGBoost adds them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, helper, kernel
from soilcube.kernels.decoding import copy_row
from soilcube.kernels.simd import (
    Pointer,
    VectorType,
    address,
    emit_load,
    emit_splat,
    instruction,
    load,
    store,
)

_LANES = 32
_BLOCK = 256
_ROW = _BLOCK + 16
_DEEPEST_UNROLLED = 6
_WALKERS = 8


class Forest(NamedTuple):
    """Trees laid out for evaluation. Build one with `lay_out`."""

    depths: NDArray[np.int64]
    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    """Where each node's feature starts in a block of pixels."""
    numbers: NDArray[np.float32]
    """A threshold or a leaf's value."""
    lefts: NDArray[np.int32]
    """In a walked tree, the left child; the right one follows it. A leaf is its own right child."""
    used: NDArray[np.int64]
    """For each row of a block: twice its feature's number, plus 1 if missing values go left."""


def lay_out(
    roots: NDArray[np.int32],
    children: NDArray[np.int32],
    feature: NDArray[np.int32],
    number: NDArray[np.float32],
    missing_left: NDArray[np.bool_],
) -> Forest:
    """Arrange trees that are known to be sound. A leaf's `children` are -1.

    A value goes left when it is less than the node's `number`.
    """
    is_leaf = children[:, 0] < 0
    keys = 2 * feature.astype(np.int64) + missing_left
    used = np.unique(keys[~is_leaf])
    # The row after the features' holds infinity, which sends every pixel right.
    row = np.where(is_leaf, len(used), np.searchsorted(used, keys)) * _ROW
    depths = _depths(roots, children)
    nodes, trees = _level_order(roots, children, depths)
    starts = np.searchsorted(trees, np.arange(len(roots)))
    splits, first = ~is_leaf[nodes], starts[trees]
    earlier: NDArray[np.int64] = np.cumsum(splits) - splits
    lefts = np.where(splits, 2 * (earlier - earlier[first]) + 1, np.arange(len(nodes)) - first - 1)
    return Forest(
        depths, starts, row[nodes].astype(np.int32), number[nodes], lefts.astype(np.int32), used
    )


def _depths(roots: NDArray[np.int32], children: NDArray[np.int32]) -> NDArray[np.int64]:
    """A lone leaf counts as a tree of depth 1."""
    depths = np.ones(len(roots), np.int64)
    nodes, trees, depth = roots, np.arange(len(roots)), 0
    while (splits := children[nodes, 0] >= 0).any():
        nodes, trees, depth = children[nodes[splits]].ravel(), trees[splits].repeat(2), depth + 1
        depths[trees] = depth
    return depths


def _level_order(
    roots: NDArray[np.int32], children: NDArray[np.int32], depths: NDArray[np.int64]
) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Nodes by tree and then by level, and the tree of each. Leaves repeat to fill shallow ones."""
    levels = [(roots, np.arange(len(roots)))]
    for depth in range(depths.max()):
        nodes, trees = levels[-1]
        padded = (depth < depths) & (depths <= _DEEPEST_UNROLLED)
        grows = (children[nodes, 0] >= 0) | padded[trees]
        below = children[nodes[grows]]
        below = np.where(below[:, :1] < 0, nodes[grows, None], below)
        levels.append((below.ravel(), trees[grows].repeat(2)))
    nodes, trees = map(np.concatenate, zip(*levels, strict=True))
    order = np.argsort(trees, kind="stable")
    return nodes[order], trees[order]


@instruction
def _complete_tree(_: Any, depth: Any, block: Any, rows: Any, numbers: Any) -> Any:
    """The leaves that a vector of pixels reach in a complete tree, stored level by level."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def outcome(node: int) -> Any:
            at = [ir.IntType(64)(node)]
            if node < (1 << depth.literal_value) - 1:
                left, right = outcome(2 * node + 1), outcome(2 * node + 2)
            number = emit_splat(builder, builder.load(builder.gep(values[3], at)), _LANES)
            if node >= (1 << depth.literal_value) - 1:
                return number
            row = builder.gep(values[1], [builder.load(builder.gep(values[2], at))])
            less = builder.fcmp_ordered("<", emit_load(builder, row, number.type), number)
            return builder.select(less, left, right)

        return outcome(0)

    return VectorType(types.float32, _LANES)(depth, block, rows, numbers), emit


@helper
def _add_shallow(
    depth: int, block: Pointer, rows: Pointer, numbers: Pointer, count: int, sums: Pointer
) -> None:
    for at in range(0, count, _LANES):
        here = address(block, at)
        if depth == 1:
            leaves = _complete_tree(1, here, rows, numbers)
        elif depth == 2:
            leaves = _complete_tree(2, here, rows, numbers)
        elif depth == 3:
            leaves = _complete_tree(3, here, rows, numbers)
        elif depth == 4:
            leaves = _complete_tree(4, here, rows, numbers)
        elif depth == 5:
            leaves = _complete_tree(5, here, rows, numbers)
        else:
            leaves = _complete_tree(6, here, rows, numbers)
        store(sums, at, load(sums, at, _LANES) + leaves)


@helper
def _add_deep(
    depth: int,
    block: Pointer,
    rows: Pointer,
    numbers: Pointer,
    lefts: Pointer,
    count: int,
    sums: Pointer,
) -> None:
    def step(node: int, pixel: int) -> int:
        return int(np.int64(lefts[node]) + (block[rows[node] + pixel] >= numbers[node]))

    for at in range(0, count, _WALKERS):
        a = b = c = d = e = f = g = h = 0
        for _ in range(depth):
            before = a + b + c + d + e + f + g + h
            a, b, c, d = step(a, at), step(b, at + 1), step(c, at + 2), step(d, at + 3)
            e, f, g, h = step(e, at + 4), step(f, at + 5), step(g, at + 6), step(h, at + 7)
            if a + b + c + d + e + f + g + h == before:
                break
        for walker, leaf in enumerate((a, b, c, d, e, f, g, h)):
            sums[at + walker] += numbers[leaf]


@kernel
def _sum_trees(
    forest: Forest,
    base: float,
    features: NDArray[np.float32],
    block: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    values, sums = address(block, 0), address(block, (len(block) - 1) * _ROW)
    for start in range(0, len(out), _BLOCK):
        count = min(_BLOCK, len(out) - start)
        for row, key in enumerate(forest.used):
            source = address(features, (key >> 1) * features.shape[1] + start)
            missing = np.float32(-np.inf if key & 1 else np.inf)
            for pixel in range(count):
                values[row * _ROW + pixel] = missing if np.isnan(source[pixel]) else source[pixel]
        for pixel in range(_BLOCK):
            sums[pixel] = base
        for tree in range(len(forest.depths)):
            depth, first = forest.depths[tree], forest.starts[tree]
            rows, numbers = address(forest.rows, first), address(forest.numbers, first)
            if depth <= _DEEPEST_UNROLLED:
                _add_shallow(depth, values, rows, numbers, count, sums)
            else:
                _add_deep(depth, values, rows, numbers, address(forest.lefts, first), count, sums)
        copy_row(sums, count, address(out, start))


def sum_trees(forest: Forest, base: float, features: NDArray[np.float32]) -> NDArray[np.float32]:
    """`base` plus every tree's leaf, for C-contiguous (feature, pixel) values. NaN is missing."""
    out = np.empty(features.shape[1], np.float32)
    block = aligned((len(forest.used) + 2, _ROW), np.float32, np.inf)
    _sum_trees(forest, base, features, block, out)
    return out
