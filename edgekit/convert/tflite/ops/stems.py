"""Cheaper forms of a convolution, chosen by what comes before it. Each gives the same numbers."""

from typing import NamedTuple

import numpy as np

from edgekit.convert.tflite.builder import Builder, map_constant
from edgekit.convert.tflite.graph import ROUNDING, Op, Tensor
from edgekit.convert.tflite.ops.windows import NHWC, Window
from edgekit.convert.tflite.views import View, pick, view_of

_FEW_CHANNELS = 4  # with no more, a kernel's inner loop is too short to fill its vectors


class Convolution(NamedTuple):
    x: View
    weights: View
    windows: list[Window]


def _maker(x: View) -> Op | None:
    """Of a picture that is stored as NHWC."""
    plain = x.tensor.shape == pick(x.shape, NHWC)
    return x.tensor.maker if plain and x.runs == view_of(x.tensor, x.shape, NHWC).runs else None


def _picture(tensor: Tensor) -> View:
    return view_of(tensor, pick(tensor.shape, (0, 3, 1, 2)), NHWC)


def _values(tensor: Tensor) -> np.ndarray:
    assert tensor.data is not None
    return tensor.data


def absorb_pad(conv: Convolution) -> Convolution:
    """Exports from TensorFlow spell SAME padding as a Pad."""
    op = _maker(conv.x)
    if not op or op.code != "PAD":
        return conv
    batch, *pads, channels = _values(op.inputs[1]).tolist()
    if any(batch + channels):
        return conv
    windows = [
        w._replace(length=w.length - p - q, before=w.before + p, after=w.after + q)
        for w, (p, q) in zip(conv.windows, pads, strict=True)
    ]
    return Convolution(_picture(op.inputs[0]), conv.weights, windows)


def _sampling(tensor: Tensor, op: Op) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The tensor of which this one is a strided slice, with the starts and the steps."""
    starts, steps = np.zeros(4, int), np.ones(4, int)
    while (maker := tensor.maker) and len(maker.inputs[0].shape) == 4:
        if maker.code == "STRIDED_SLICE":
            own = _values(maker.inputs[3])
            starts, steps = _values(maker.inputs[1]) + starts * own, steps * own
        elif maker.code != ROUNDING or maker.options != op.options:
            break
        tensor = maker.inputs[0]
    return tensor, starts, steps


def absorb_focus(b: Builder, conv: Convolution) -> Convolution:
    """YOLO's Focus layer stacks every second pixel. A kernel twice the size reads them in place."""
    x, weights, windows = conv
    first = _maker(x)
    join = first.inputs[0].maker if first and first.code == ROUNDING else first
    if not first or not join or join.code != "CONCATENATION" or join.options["axis"] != 3:
        return conv
    parts = [_sampling(tensor, first) for tensor in join.inputs]
    source, (n, c, h, w) = parts[0][0], x.shape
    corners = [tuple(starts) for _, starts, _ in parts]
    if (
        source.shape != (n, 2 * h, 2 * w, c / 4)
        or sorted(corners) != [(0, i, j, 0) for i in (0, 1) for j in (0, 1)]
        or any(tensor is not source or list(steps) != [1, 2, 2, 1] for tensor, _, steps in parts)
        or weights.shape[1] != c
        or any(window.dilation > 1 for window in windows)
    ):
        return conv

    def interleaved(array: np.ndarray) -> np.ndarray:
        blocks = np.split(array.reshape(weights.shape), 4, axis=1)
        result = blocks[0].repeat(2, axis=2).repeat(2, axis=3)
        for block, (_, i, j, _) in zip(blocks, corners, strict=True):
            result[:, :, i::2, j::2] = block
        return result

    x = _picture(source)
    return Convolution(
        x if first is join else b.unary(ROUNDING, x, **first.options),
        view_of(map_constant(weights.tensor, interleaved)),
        [
            Window(2 * v.length, 2 * v.kernel, 2 * v.stride, 1, 2 * v.before, 2 * v.after)
            for v in windows
        ],
    )


def pair_pixels(b: Builder, conv: Convolution) -> Convolution:
    """A first layer of stride 2 reads each two neighbours as one pixel with twice the channels.

    The data lies the same. An odd kernel gains a column of zeros, which pays only in int8.
    """
    x, weights, (down, across) = conv
    n, c, h, w = x.shape
    left = across.before % 2
    right = (across.kernel + left) % 2
    if (
        not b.dialect.xnnpack
        or not weights.shape[1] == c <= _FEW_CHANNELS
        or (across.stride % 2, w % 2, across.dilation) != (0, 0, 1)
        or across.kernel < 3
        or (left + right and weights.tensor.steps is None)
    ):
        return conv
    kernel = (left + across.kernel + right) // 2

    def paired(array: np.ndarray) -> np.ndarray:
        array = np.pad(array.reshape(weights.shape), [(0, 0)] * 3 + [(left, right)])
        array = array.transpose(NHWC).reshape(len(array), down.kernel, kernel, 2 * c)
        return array.transpose(0, 3, 1, 2)

    stride, before = across.stride // 2, (across.before + left) // 2
    after = (across.positions - 1) * stride + kernel - before - w // 2
    window = Window(w // 2, kernel, stride, 1, before, max(after, 0))
    if window.positions != across.positions:
        return conv
    x = _picture(b.store(x, NHWC, (n, h, w // 2, 2 * c)))
    return Convolution(x, view_of(map_constant(weights.tensor, paired)), [down, window])
