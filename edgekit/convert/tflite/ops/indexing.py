"""Ops that take or give indices."""

from dataclasses import replace
from math import prod

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

from edgekit.convert.tflite.builder import Builder, integers, literal
from edgekit.convert.tflite.graph import FLOAT, INT32, INT64, Tensor, Unsupported
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.broadcast import add, apply, mul, sub
from edgekit.convert.tflite.ops.pieces import cut, join
from edgekit.convert.tflite.views import View, order_ending_in, pick, stored_order, view_of

_MOST_SLICES = 4  # beyond this, one GATHER is the better way


def _gather(b: Builder, x: View, indices: View, axis: int) -> View:
    """The indices are int32 and not negative."""
    order = stored_order(x)
    lying, at = pick(x.shape, order), order.index(axis)
    outer, inner = prod(lying[:at]), prod(lying[at + 1 :])
    operands = [
        b.store(x, order, (outer, lying[at], inner)),
        b.store(indices, None, [indices.size]),
    ]
    result = b.emit("GATHER", operands, (outer, indices.size, inner), axis=1)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    view = view_of(result, (*before, indices.size, *after), order, x.dtype)
    return view.reshape(*before, *indices.shape, *after)


def take(b: Builder, x: View, indices: np.ndarray, axis: int) -> View:
    """As `numpy.take`. Indices in a few rows are slices, which XNNPACK and Arm NN run."""
    length = x.shape[axis]
    if indices.size == 0 or indices.min() < -length or indices.max() >= length:
        raise Unsupported("has no indices, or one outside its input")
    flat = indices.ravel() % length
    rows = np.split(flat, np.flatnonzero(np.diff(flat) != 1) + 1)
    if len(rows) > (_MOST_SLICES if b.dialect.has("GATHER") else 64):
        return _gather(b, x, literal(indices % length, INT32), axis)
    x = join(b, [cut(b, x, {axis: range(row[0], row[-1] + 1)}) for row in rows], axis)
    return x.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def _from_the_front(b: Builder, indices: View, lengths: int | np.ndarray) -> View:
    if indices.is_constant:
        return literal(indices.array % lengths, INT32)
    return apply(b, "FLOOR_MOD", b.cast(indices, INT32), lengths)


def gather(b: Builder, node: Node) -> View:
    """SLICE where constant indices lie in a row, otherwise GATHER."""
    x, indices, axis = node[0], node[1], node.axis(0)
    if indices.is_constant:
        return take(b, x, indices.array, axis)
    return _gather(b, x, _from_the_front(b, indices, x.shape[axis]), axis)


def _strides(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([prod(shape[axis + 1 :]) for axis in range(len(shape))], INT32)


def gather_elements(b: Builder, node: Node) -> View:
    """GATHER from the flattened input."""
    x, axis, shape = node[0], node.axis(0), node[1].shape
    strides, indices = _strides(x.shape), _from_the_front(b, node[1], x.shape[axis])
    others = np.indices(shape, sparse=True)
    base = np.zeros(shape, INT32) + sum(others[a] * strides[a] for a in range(x.rank) if a != axis)
    if indices.is_constant:
        return take(b, x.reshape(x.size), indices.array * strides[axis] + base, 0)
    return _gather(b, x.reshape(x.size), add(b, mul(b, indices, strides[axis]), base), 0)


def gather_nd(b: Builder, node: Node) -> View:
    """GATHER from the flattened input."""
    x, batch, (*shape, depth) = node[0], node.get("batch_dims", 0), node[1].shape
    lengths = x.shape[batch : batch + depth]
    indices, strides = _from_the_front(b, node[1], np.array(lengths)), _strides(lengths)
    base = np.arange(prod(x.shape[:batch])) * prod(lengths)
    base = base.reshape([*shape[:batch], *[1] * (len(shape) - batch)])
    x = x.reshape(prod(x.shape[: batch + depth]), *x.shape[batch + depth :])
    if indices.is_constant:
        return take(b, x, indices.array @ strides + base, 0)
    flat = literal(base, INT32)
    for at, stride in enumerate(strides):
        column = cut(b, indices, {len(shape): range(at, at + 1)}).reshape(*shape)
        flat = add(b, mul(b, column, stride), flat)
    return _gather(b, x, flat, 0)


def scatter_nd(b: Builder, node: Node) -> View:
    """GATHER from the input joined with the updates. Constant indices, and no `reduction`."""
    x, indices, updates = node[0], node.array(1, "indices"), node[2]
    if node.get("reduction", "none") != "none":
        raise Unsupported(f"has reduction={node.get('reduction')}, which is not lowered")
    lengths = x.shape[: indices.shape[-1]]
    rows, width = prod(lengths), x.size // prod(lengths)
    written = np.ravel((indices % lengths) @ _strides(lengths))
    sources = np.arange(rows)
    sources[written] = rows + np.arange(written.size)
    both = join(b, [x.reshape(rows, width), updates.reshape(written.size, width)], 0)
    return take(b, both, sources, 0).reshape(*x.shape)


def arg_extreme(b: Builder, node: Node) -> View:
    """ARG_MAX or ARG_MIN."""
    x, axis = node[0], node.axis(0)
    length, from_the_end = x.shape[axis], node.get("select_last_index")
    if from_the_end:
        x = cut(b, x, {axis: range(length)[::-1]})
    order = order_ending_in(x, axis)
    rows = b.store(x, order, (x.size // length, length))
    code = "ARG_MAX" if node.op == "ArgMax" else "ARG_MIN"
    found = b.emit(code, [rows, integers([1])], rows.shape[:1], INT32, outputType=TensorType.INT32)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    result = view_of(found, (*before, 1, *after), order)
    result = replace(sub(b, length - 1, result) if from_the_end else result, dtype=INT64)
    return result if node.get("keepdims", 1) else result.reshape(*before, *after)


def top_k(b: Builder, node: Node) -> list[View]:
    """TOPK_V2, with a constant `k`."""
    x, axis, (k,) = node[0], node.axis(-1), node.numbers(1, "k")
    sign = 1 if node.get("largest", 1) else -1
    if k == 0 or (sign < 0 and x.dtype != FLOAT):
        raise Unsupported("asks for nothing, or for the smallest integers")
    order = order_ending_in(x, axis)
    rows = b.store(mul(b, x, sign), order, (x.size // x.shape[axis], x.shape[axis]))
    values = b.emit("TOPK_V2", [rows, integers(k)], (rows.shape[0], k))
    indices = Tensor(values.shape, INT32)
    b.graph.ops[-1].outputs.append(indices)
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
    best = mul(b, view_of(values, shape, order, x.dtype), sign)
    return [best, view_of(indices, shape, order, INT64)]


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("ArgMax", "ArgMin"), arg_extreme),
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "ScatterND": scatter_nd,
    "TopK": top_k,
}
