"""Ops that move values and compute nothing."""

from itertools import accumulate
from math import prod

import numpy as np

from edgekit.convert.tflite.builder import Builder
from edgekit.convert.tflite.graph import Unsupported
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.indexing import take
from edgekit.convert.tflite.ops.pieces import (
    cut,
    expand,
    join,
    pad_with_edge,
    pad_with_op,
    pad_with_value,
)
from edgekit.convert.tflite.views import View


def identity(b: Builder, node: Node) -> View:
    """Nothing. A Dropout in training mode is refused."""
    if node.has(2) and node.array(2, "training mode").any():
        raise Unsupported("is in training mode")
    return node[0]


def reshape(b: Builder, node: Node) -> View:
    """Nothing, until an op needs the new shape. Shapes and axes are constants."""
    x = node[0]
    if node.op == "Flatten":
        axis = node.get("axis", 1)
        return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))
    if node.op == "Reshape":
        shape = [n or x.shape[axis] for axis, n in enumerate(node.numbers(1, "shape"))]
        return x.reshape(*(x.size // -prod(shape) if n == -1 else n for n in shape))
    axes, dummy = node.numbers(1, "axes"), np.broadcast_to(0, x.shape)
    if node.op == "Squeeze":
        return x.reshape(*dummy.squeeze(tuple(axes) if axes else None).shape)
    return x.reshape(*np.expand_dims(dummy, tuple(axes)).shape)


def transpose(b: Builder, node: Node) -> View:
    """Nothing, until an op needs another order than the stored one."""
    x = node[0]
    if node.op == "Transpose":
        return b.transpose(x, node.get("perm", range(x.rank)[::-1]))
    (n, c, h, w), k = x.shape, node.get("blocksize")
    if node.op == "SpaceToDepth":
        x = b.transpose(x.reshape(n, c, h // k, k, w // k, k), (0, 3, 5, 1, 2, 4))
        return x.reshape(n, c * k * k, h // k, w // k)
    if node.get("mode") == "CRD":
        x = b.transpose(x.reshape(n, c // k**2, k, k, h, w), (0, 1, 4, 2, 5, 3))
    else:
        x = b.transpose(x.reshape(n, k, k, c // k**2, h, w), (0, 3, 4, 1, 5, 2))
    return x.reshape(n, c // k**2, h * k, w * k)


def slice_ranges(node: Node) -> dict[int, range]:
    starts, ends = node.numbers(1, "starts"), node.numbers(2, "ends")
    axes = node.numbers(3, "axes", range(len(starts)))
    steps = node.numbers(4, "steps", [1] * len(starts))
    ranges = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        length = node[0].shape[axis]
        # Unlike Python, ONNX clamps a start before the first element onto it.
        ranges[axis % node[0].rank] = range(length)[max(start, -length) : end : step]
    return ranges


def slice_(b: Builder, node: Node) -> View:
    """SLICE, or STRIDED_SLICE for steps. The bounds are constants."""
    return cut(b, node[0], slice_ranges(node))


def split(b: Builder, node: Node) -> list[View]:
    """A SLICE for each part that is used."""
    x, axis, count = node[0], node.axis(0), len(node.proto.output)
    total = x.shape[axis]
    lengths = node.numbers(1, "split") or [-(-total // count)] * count
    edges = [0, *accumulate(lengths)]
    return [cut(b, x, {axis: range(total)[edges[i] : edges[i + 1]]}) for i in range(count)]


def concat(b: Builder, node: Node) -> View:
    """CONCATENATION."""
    return join(b, node.inputs, node.axis(0))


def pad(b: Builder, node: Node) -> View:
    """PAD for zeros, which a convolution after it absorbs. Else MIRROR_PAD or CONCATENATION."""
    x, amounts, mode = node[0], node.numbers(1, "pads"), node.get("mode", "constant")
    pads = [(0, 0)] * x.rank
    axes = node.numbers(3, "axes", range(x.rank))
    for at, axis in enumerate(axes):
        pads[axis] = (amounts[at], amounts[at + len(axes)])
    kept = [range(max(-p, 0), n - max(-q, 0)) for n, (p, q) in zip(x.shape, pads, strict=True)]
    x, pads = cut(b, x, dict(enumerate(kept))), [(max(p, 0), max(q, 0)) for p, q in pads]
    if x.size == 0:
        raise Unsupported("crops everything away")
    value = node.array(2, "value").item() if node.has(2) and node[2].size else 0
    if mode == "constant":
        return pad_with_value(b, x, pads, value) if value else pad_with_op(b, x, pads)
    if mode == "edge":
        return pad_with_edge(b, x, pads)
    mirrors = all(max(pair) < length for pair, length in zip(pads, x.shape, strict=True))
    if mode == "reflect" and mirrors and b.dialect.has("MIRROR_PAD"):
        return pad_with_op(b, x, pads, "MIRROR_PAD", mode=0)
    for axis, pair in enumerate(pads):
        x = take(b, x, np.pad(np.arange(x.shape[axis]), pair, mode), axis)
    return x


def repeat(b: Builder, node: Node) -> View:
    """CONCATENATION of copies, or MUL by ones."""
    x = node[0]
    if node.op == "Expand":
        return expand(b, x, node.numbers(1, "shape"))
    for axis, count in enumerate(node.numbers(1, "repeats")):
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        x = expand(b, x.reshape(*before, 1, length, *after), (*before, count, length, *after))
        x = x.reshape(*before, count * length, *after)
    return x


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("Dropout", "Identity"), identity),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), reshape),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth", "Transpose"), transpose),
    **dict.fromkeys(("Expand", "Tile"), repeat),
    "Concat": concat,
    "Pad": pad,
    "Slice": slice_,
    "Split": split,
}
