"""Convolutions, in NHWC."""

from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from edgekit.convert.tflite.builder import Builder, integers, literal, map_constant
from edgekit.convert.tflite.graph import FLOAT, Tensor, Unsupported
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.pieces import cut, join, pad_with_op
from edgekit.convert.tflite.ops.stems import Convolution, absorb_focus, absorb_pad, pair_pixels
from edgekit.convert.tflite.ops.windows import (
    NHWC,
    Window,
    as_picture,
    built_in_padding,
    like_input,
    picture_pads,
    windows_of,
)
from edgekit.convert.tflite.views import View, order_ending_in, pick, view_of


def _bias(node: Node, channels: int) -> View:
    """Always there: XNNPACK and Arm NN demand one."""
    return node.fixed(2, "bias") if node.has(2) else literal(np.zeros(channels))


def conv(b: Builder, node: Node) -> View:
    """CONV_2D or DEPTHWISE_CONV_2D, in 1 or 2 dimensions, with constant weights.

    Groups are split where the runtime lacks them.
    """
    weights = node.fixed(1, "weights")
    windows = windows_of(node, weights.shape[2:])
    plain = Convolution(as_picture(node[0]), as_picture(weights), windows)
    x, weights, windows = pair_pixels(b, absorb_focus(b, absorb_pad(plain)))
    return like_input(convolve(b, x, weights, _bias(node, weights.shape[0]), windows), node[0])


def convolve(b: Builder, x: View, weights: View, bias: View, windows: list[Window]) -> View:
    """`x` is N x C x H x W and `weights` are O x C/groups x H x W, as in ONNX."""
    padding = built_in_padding(windows)
    if padding is None:
        x = pad_with_op(b, x, picture_pads(windows))
        windows = [
            w._replace(length=length, before=0, after=0, ceil=False)
            for w, length in zip(windows, x.shape[2:], strict=True)
        ]
        padding = Padding.VALID
    outputs, each = weights.shape[:2]
    groups = x.shape[1] // each
    depthwise = each == 1 and groups > 1
    if groups > 1 and not depthwise and not b.dialect.has("CONV_2D", version=6):
        parts, size = [], outputs // groups
        for group in range(groups):
            own = {0: range(group * size, (group + 1) * size)}
            part = cut(b, x, {1: range(group * each, (group + 1) * each)})
            parts.append(convolve(b, part, cut(b, weights, own), cut(b, bias, own), windows))
        return join(b, parts, 1)

    down, across = windows
    options: dict[str, Any] = {"padding": padding, "strideH": down.stride, "strideW": across.stride}
    options["dilationHFactor"] = down.dilation if down.kernel > 1 else 1
    options["dilationWFactor"] = across.dilation if across.kernel > 1 else 1
    if depthwise:
        options["depthMultiplier"] = outputs // groups
    # A 1 x 1 kernel does not care how the pixels are ordered.
    pointwise = all(w.kernel == w.stride == 1 for w in windows)
    order = [0, *(a for a in order_ending_in(x, 1) if a)] if pointwise else list(NHWC)
    kernel = b.store(weights, (1, 2, 3, 0) if depthwise else NHWC)
    shape = (x.shape[0], outputs, down.positions, across.positions)
    code = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
    operands = [b.store(x, order), kernel, b.store(bias)]
    return view_of(b.emit(code, operands, pick(shape, order), **options), shape, order)


def _cropping(node: Node, windows: list[Window]) -> list[range]:
    """The part of a transposed convolution's full result that is its output."""
    count, mode = node[0].rank - 2, node.get("auto_pad", "NOTSET")
    extras = [0] * (2 - count) + node.get("output_padding", [0] * count)
    wanted = node.get("output_shape")
    wanted = [1] * (2 - count) + wanted[-count:] if wanted else [None, None]
    spans = []
    for w, extra, length in zip(windows, extras, wanted, strict=True):
        full = (w.length - 1) * w.stride + w.reach + extra
        if length is None and not mode.startswith("SAME"):
            spans.append(range(w.before, full - w.after))
            continue
        if length is None and full < w.length * w.stride:
            raise Unsupported("has SAME padding and a stride above its kernel: runtimes disagree")
        length = length or w.length * w.stride
        total = max(full - length, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        spans.append(range(before, before + length))
    return spans


def _convolve_spread(b: Builder, x: View, kernel: Tensor, bias: View, strides: list[int]) -> View:
    """A transposed convolution's full result: zeros between the pixels, and the kernel flipped."""
    (n, c, h, w), (down, across) = x.shape, strides
    gaps = [(0, 0)] * 3 + [(0, down - 1), (0, 0), (0, across - 1)]
    x = pad_with_op(b, x.reshape(n, c, h, 1, w, 1), gaps).reshape(n, c, h * down, w * across)
    flipped = map_constant(kernel, lambda array: array[:, ::-1, ::-1].transpose(0, 3, 1, 2))
    axes = zip(x.shape[2:], flipped.shape[2:], strides, strict=True)
    windows = [Window(n, side, before=side - 1, after=side - stride) for n, side, stride in axes]
    return convolve(b, x, view_of(flipped), bias, windows)


def conv_transpose(b: Builder, node: Node) -> View:
    """TRANSPOSE_CONV, in 1 or 2 dimensions, with constant weights.

    Groups and dilations are written out in the weights.
    """
    weights, groups = node.fixed(1, "weights"), node.get("group", 1)
    windows = windows_of(node, weights.shape[2:])
    x, weights, spans = as_picture(node[0]), as_picture(weights), _cropping(node, windows)
    # The kernel grows by zeros until the full result covers the output.
    sides = [
        max(w.reach, w.stride, span.stop - (w.length - 1) * w.stride)
        for w, span in zip(windows, spans, strict=True)
    ]
    inputs, each = weights.shape[:2]

    def dense(array: np.ndarray) -> np.ndarray:
        result = np.zeros((each * groups, *sides, inputs), FLOAT)
        taps = [slice(0, w.reach, w.dilation) for w in windows]
        for group, block in enumerate(np.split(array.reshape(weights.shape), groups)):
            rows = slice(group * each, (group + 1) * each)
            columns = slice(group * len(block), (group + 1) * len(block))
            result[rows, taps[0], taps[1], columns] = block.transpose(1, 2, 3, 0)
        return result

    kernel, bias = map_constant(weights.tensor, dense), _bias(node, each * groups)
    if b.dialect.early_armnn:  # its own op has no bias, and is wrong for most shapes
        result = _convolve_spread(b, x, kernel, bias, [w.stride for w in windows])
        return like_input(cut(b, result, {2: spans[0], 3: spans[1]}), node[0])
    axes = list(zip(windows, sides, spans, strict=True))
    same = all(
        span == range((side - w.stride) // 2, (side - w.stride) // 2 + w.length * w.stride)
        for w, side, span in axes
    )
    lengths = [len(span) if same else (w.length - 1) * w.stride + side for w, side, span in axes]
    shape = (x.shape[0], each * groups, *lengths)
    operands = [integers(pick(shape, NHWC)), kernel, b.store(x, NHWC), b.store(bias)]
    options = {"strideH": windows[0].stride, "strideW": windows[1].stride}
    options["padding"] = Padding.SAME if same else Padding.VALID
    tensor = b.emit("TRANSPOSE_CONV", operands, pick(shape, NHWC), x.dtype, **options)
    result = view_of(tensor, shape, NHWC)
    if not same:
        result = cut(b, result, {2: spans[0], 3: spans[1]})
    return like_input(result, node[0])


HANDLERS: dict[str, Handler] = {"Conv": conv, "ConvTranspose": conv_transpose}
