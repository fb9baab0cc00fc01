"""Pooling, in NHWC."""

from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from edgekit.convert.tflite.builder import Builder, literal
from edgekit.convert.tflite.graph import MOVES, ROUNDING, Tensor, Unsupported
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.broadcast import mul
from edgekit.convert.tflite.ops.convolution import convolve
from edgekit.convert.tflite.ops.pieces import Pads, cut, pad_with_edge, pad_with_op
from edgekit.convert.tflite.ops.reductions import reduce_axes
from edgekit.convert.tflite.ops.windows import (
    NHWC,
    Window,
    as_picture,
    built_in_padding,
    like_input,
    picture_pads,
    windows_of,
)
from edgekit.convert.tflite.views import View, pick, view_of


def _pool(b: Builder, code: str, x: View, windows: list[Window], padding: int | None) -> View:
    """With no padding mode, `x` is padded already."""
    down, across = windows
    if down.kernel == across.kernel == 1:
        spans = [range(0, w.positions * w.stride, w.stride) for w in windows]
        return cut(b, x, {2: spans[0], 3: spans[1]})
    shape = (*x.shape[:2], down.positions, across.positions)
    options: dict[str, Any] = {"filterHeight": down.kernel, "filterWidth": across.kernel}
    options |= {"strideH": down.stride, "strideW": across.stride}
    options["padding"] = Padding.VALID if padding is None else padding
    return view_of(b.emit(code, [b.store(x, NHWC)], pick(shape, NHWC), **options), shape, NHWC)


def _pad_rows(b: Builder, x: View, pads: Pads) -> View:
    """XNNPACK pads one innermost row at a time, so those had better be long."""
    if not b.dialect.xnnpack:
        return pad_with_op(b, x, pads)
    (n, c, h, w), (left, right) = x.shape, pads[3]
    rows = view_of(b.store(x, NHWC)).reshape(n, h, w * c)
    rows = pad_with_op(b, rows, [(0, 0), pads[2], (left * c, right * c)])
    return view_of(rows.tensor, (n, c, rows.shape[1], rows.shape[2] // c), NHWC)


def _never_negative(tensor: Tensor) -> bool:
    op = tensor.maker
    if op is None:
        return False
    if op.code == ROUNDING and op.options["quant"].zero == -128:
        return True
    if op.code in MOVES or op.code == ROUNDING:
        return _never_negative(op.inputs[0])
    return op.code in ("RELU", "RELU6", "LOGISTIC")


def max_pool(b: Builder, node: Node) -> View:
    """MAX_POOL_2D, in 1 or 2 dimensions, without dilations or indices."""
    x, windows = as_picture(node[0]), windows_of(node, node.get("kernel_shape"))
    if any(w.reach != w.kernel or max(w.used) >= w.kernel for w in windows):
        raise Unsupported("has dilations, or windows of padding alone, which TFLite lacks")
    padding = built_in_padding(windows)
    if padding is None:
        # A copy of the edge changes no maximum, and XNNPACK cannot pad with minus infinity.
        pad = _pad_rows if _never_negative(x.tensor) else pad_with_edge
        x = pad(b, x, picture_pads(windows))
    return like_input(_pool(b, "MAX_POOL_2D", x, windows, padding), node[0])


def _counted(windows: list[Window], with_padding: bool) -> np.ndarray:
    """How many elements each window averages."""
    counts = []
    for w in windows:
        taps = (
            np.arange(w.positions)[:, None] * w.stride + np.arange(w.kernel) * w.dilation - w.before
        )
        low, high = (-w.before, w.length + w.after) if with_padding else (0, w.length)
        counts.append(((taps >= low) & (taps < high)).sum(axis=1))
    return np.outer(*counts)


def average_pool(b: Builder, node: Node) -> View:
    """AVERAGE_POOL_2D, in 1 or 2 dimensions, with a MUL where the borders count otherwise."""
    x, windows = as_picture(node[0]), windows_of(node, node.get("kernel_shape"))
    padding = built_in_padding(windows)
    wanted = _counted(windows, bool(node.get("count_include_pad")))
    kernel = [w.kernel for w in windows]
    divisor = np.full_like(wanted, np.prod(kernel))
    if not wanted.all():
        raise Unsupported("has windows of padding alone")
    if any(w.reach != w.kernel for w in windows):
        weights = literal(np.full((x.shape[1], 1, *kernel), 1 / np.prod(kernel)))
        result = convolve(b, x, weights, literal(np.zeros(x.shape[1])), windows)
    elif padding is not None and (wanted == _counted(windows, False)).all():
        result, divisor = _pool(b, "AVERAGE_POOL_2D", x, windows, padding), wanted
    else:
        x = _pad_rows(b, x, picture_pads(windows))
        result = _pool(b, "AVERAGE_POOL_2D", x, windows, None)
    if (divisor != wanted).any():
        result = mul(b, result, divisor / wanted)
    return like_input(result, node[0])


def global_pool(b: Builder, node: Node) -> View:
    """MEAN or REDUCE_MAX."""
    code = "MEAN" if node.op == "GlobalAveragePool" else "REDUCE_MAX"
    return reduce_axes(b, code, node[0], range(2, node[0].rank))


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), global_pool),
    "AveragePool": average_pool,
    "MaxPool": max_pool,
}
