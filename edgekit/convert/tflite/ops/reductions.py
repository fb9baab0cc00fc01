"""Reductions, and the normalisations that are made of them."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from edgekit.convert.tflite.builder import Builder, integers
from edgekit.convert.tflite.graph import FLOAT, Unsupported, constant
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.broadcast import absolute, add, apply, div, mul, sub
from edgekit.convert.tflite.ops.windows import NHWC
from edgekit.convert.tflite.views import (
    View,
    group_axes,
    grouped,
    order_ending_in,
    pick,
    stored_order,
    view_of,
)

_REDUCERS = {"ReduceMean": "MEAN", "ReduceMax": "REDUCE_MAX", "ReduceMin": "REDUCE_MIN"}
_REDUCERS |= {"ReduceProd": "REDUCE_PROD", "ReduceSum": "SUM"}
_SUMS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
_MANY_ROWS = 64  # XNNPACK starts three kernels for each row of a SOFTMAX


def reduce_axes(b: Builder, code: str, x: View, axes: Iterable[int]) -> View:
    """The reduced axes stay, with length 1."""
    axes = {axis % x.rank for axis in axes if x.shape[axis] > 1}
    if not axes:
        return x
    x, count = b.cast(x, x.dtype), prod(pick(x.shape, axes))
    if code == "SUM" and x.dtype == FLOAT and not b.dialect.has("SUM"):
        return mul(b, reduce_axes(b, "MEAN", x, axes), count)
    if code == "REDUCE_MIN" and not b.dialect.has(code):
        return mul(b, reduce_axes(b, "REDUCE_MAX", mul(b, x, -1), axes), -1)
    order, shape = stored_order(x), [1 if a in axes else n for a, n in enumerate(x.shape)]
    if code == "REDUCE_MAX" and not b.dialect.has(code):
        order.sort(key=axes.__contains__)
        rows = b.store(x, order, (1, x.size // count, count, 1))
        options: dict[str, Any] = {
            "filterHeight": 1,
            "filterWidth": count,
            "strideH": 1,
            "strideW": 1,
        }
        pooled = (*rows.shape[:2], 1, 1)
        result = b.emit("MAX_POOL_2D", [rows], pooled, padding=Padding.VALID, **options)
        return view_of(result, shape, order)
    groups = group_axes(pick(x.shape, order), [axis in axes for axis in order])
    if len(groups) > 4:
        return reduce_axes(b, code, reduce_axes(b, code, x, [min(axes)]), axes)
    tensor = b.store(x, order, grouped(pick(x.shape, order), groups))
    reduced = integers([at for at, group in enumerate(groups) if order[group[0]] in axes])
    result = b.emit(code, [tensor, reduced], grouped(pick(shape, order), groups), keepDims=True)
    return view_of(result, shape, order)


def _log_sum_exp(b: Builder, x: View, axes: list[int]) -> tuple[View, View]:
    """As the largest value and the rest, which a sum would round away."""
    top = reduce_axes(b, "REDUCE_MAX", x, axes)
    return top, b.unary("LOG", reduce_axes(b, "SUM", b.unary("EXP", sub(b, x, top)), axes))


def reduce(b: Builder, node: Node) -> View:
    """MEAN, SUM, REDUCE_MAX, REDUCE_MIN or REDUCE_PROD, over constant axes."""
    x, op = node[0], node.op
    every = [] if node.get("noop_with_empty_axes") else range(x.rank)
    axes = [axis % x.rank for axis in node.numbers(1, "axes") or every]
    if op == "ReduceLogSumExp":
        result = add(b, *_log_sum_exp(b, x, axes))
    else:
        if op in ("ReduceL1", "ReduceL2", "ReduceSumSquare"):
            x = absolute(b, x) if op == "ReduceL1" else mul(b, x, x)
        result = reduce_axes(b, _REDUCERS.get(op, "SUM"), x, axes)
        if op in ("ReduceL2", "ReduceLogSum"):
            result = b.unary("SQRT" if op == "ReduceL2" else "LOG", result)
    kept = [length for axis, length in enumerate(x.shape) if axis not in axes]
    return result if node.get("keepdims", 1) else result.reshape(*kept)


def softmax(b: Builder, node: Node) -> View:
    """SOFTMAX, over any axis. Many pairs become LOGISTIC of their differences, which is faster."""
    x, axis = node[0], node.axis(-1)
    order = order_ending_in(x, axis)
    rows = (x.size // x.shape[axis], x.shape[axis])
    if b.dialect.xnnpack and rows[1] == 2 and rows[0] >= _MANY_ROWS:
        weights, bias = constant([[1, -1], [-1, 1]], FLOAT), constant([0, 0], FLOAT)
        differences = b.emit("FULLY_CONNECTED", [b.store(x, order, rows), weights, bias])
        return view_of(b.emit("LOGISTIC", [differences]), x.shape, order)
    tensor = b.store(x, order, None if x.rank <= 4 and b.dialect.xnnpack else rows)
    return view_of(b.emit("SOFTMAX", [tensor], beta=1.0), x.shape, order)


def log_softmax(b: Builder, node: Node) -> View:
    """REDUCE_MAX, EXP, SUM and LOG."""
    top, rest = _log_sum_exp(b, node[0], [node.axis(-1)])
    return sub(b, sub(b, node[0], top), rest)


def cumulative_sum(b: Builder, node: Node) -> View:
    """CUMSUM, along a constant axis."""
    x = b.cast(node[0], node[0].dtype)
    axis = node.numbers(1, "axis")[0] % x.rank
    tensor = b.store(x, None, (prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])))
    options: dict[str, Any] = {name: bool(node.get(name)) for name in ("exclusive", "reverse")}
    return view_of(b.emit("CUMSUM", [tensor, integers(1)], **options), x.shape)


def _inverse_deviation(b: Builder, x: View, axes: Iterable[int], node: Node) -> View:
    variance = reduce_axes(b, "MEAN", mul(b, x, x), axes)
    return b.unary("RSQRT", add(b, variance, node.get("epsilon", 1e-5)))


def layer_norm(b: Builder, node: Node) -> list[View]:
    """MEAN, RSQRT and arithmetic."""
    x, axes = node[0], range(node.axis(-1), node[0].rank)
    mean = reduce_axes(b, "MEAN", x, axes)
    if node.op == "LayerNormalization":
        x = sub(b, x, mean)
    inverse = _inverse_deviation(b, x, axes, node)
    result = mul(b, mul(b, x, inverse), node[1])
    return [add(b, result, node[2]) if node.has(2) else result, mean, inverse]


def group_norm(b: Builder, node: Node) -> View:
    """MEAN, RSQRT and arithmetic."""
    shape = node[0].shape
    groups = node.get("num_groups", shape[1])
    x = node[0].reshape(shape[0], groups, shape[1] // groups, prod(shape[2:]))
    x = sub(b, x, reduce_axes(b, "MEAN", x, (2, 3)))
    x = mul(b, x, _inverse_deviation(b, x, (2, 3), node))
    scale, bias = (node[i].reshape(groups, node[i].size // groups, 1) for i in (1, 2))
    return add(b, mul(b, x, scale), bias).reshape(*shape)


def batch_norm(b: Builder, node: Node) -> View:
    """Folded into the convolution before it, or else MUL and ADD. Not in training mode."""
    if node.get("training_mode"):
        raise Unsupported("is in training mode")
    shape = (-1, *[1] * (node[0].rank - 2))
    scale, bias, mean, variance = (
        node.array(index, "statistics").astype(np.float64).reshape(shape) for index in range(1, 5)
    )
    gain = scale / np.sqrt(variance + node.get("epsilon", 1e-5))
    return add(b, mul(b, node[0], gain), bias - mean * gain)


def lp_norm(b: Builder, node: Node) -> View:
    """SUM, SQRT and DIV."""
    x, axes = node[0], [node.axis(-1)]
    if node.get("p", 2) == 1:
        norm = reduce_axes(b, "SUM", absolute(b, x), axes)
    else:
        norm = b.unary("SQRT", reduce_axes(b, "SUM", mul(b, x, x), axes))
    return div(b, x, apply(b, "MAXIMUM", norm, np.finfo(FLOAT).tiny))


def local_response_norm(b: Builder, node: Node) -> View:
    """LOCAL_RESPONSE_NORMALIZATION, of an odd size."""
    x, size = node[0], node.get("size")
    if x.rank != 4 or size % 2 == 0:
        raise Unsupported("has an even size, or an input that is not a picture")
    options = {"alpha": node.get("alpha", 1e-4) / size, "beta": node.get("beta", 0.75)}
    options |= {"radius": size // 2, "bias": node.get("bias", 1.0)}
    result = b.emit("LOCAL_RESPONSE_NORMALIZATION", [b.store(x, NHWC)], **options)
    return view_of(result, x.shape, NHWC)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys((*_REDUCERS, *_SUMS), reduce),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), layer_norm),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), group_norm),
    "BatchNormalization": batch_norm,
    "CumSum": cumulative_sum,
    "LRN": local_response_norm,
    "LogSoftmax": log_softmax,
    "LpNormalization": lp_norm,
    "Softmax": softmax,
}
