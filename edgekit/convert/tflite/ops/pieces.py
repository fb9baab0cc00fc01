"""Cutting, joining and padding views, in the order in which their data already lies."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from edgekit.convert.tflite.builder import Builder, integers, literal, map_constant
from edgekit.convert.tflite.graph import FLOAT, ROUNDING, Unsupported
from edgekit.convert.tflite.ops.broadcast import mul
from edgekit.convert.tflite.views import View, group_axes, grouped, pick, stored_order, view_of

Pads = Sequence[tuple[int, int]]
_MOST_JOINED = 4  # inputs of a CONCATENATION that every XNNPACK takes


def _flatten_around(
    shape: Sequence[int], order: list[int], touched: set[int]
) -> tuple[list[list[int]], list[int | None]]:
    """Groups of positions in `order`, and for each group the touched axis that it is."""
    groups = group_axes(pick(shape, order), [None if a in touched else 0 for a in order])
    return groups, [order[g[0]] if g and order[g[0]] in touched else None for g in groups]


def cut(b: Builder, x: View, ranges: dict[int, range]) -> View:
    """Keep these indices of these axes."""
    ranges = {a: r for a, r in ranges.items() if r != range(x.shape[a])}
    shape = [len(ranges[a]) if a in ranges else n for a, n in enumerate(x.shape)]
    if not ranges:
        return x
    if 0 in shape:
        return literal(np.zeros(shape), x.dtype)
    if x.is_constant:
        index = np.ix_(*(ranges.get(a, range(n)) for a, n in enumerate(x.shape)))
        return view_of(map_constant(x.tensor, lambda array: array.reshape(x.shape)[index]))
    order = stored_order(x)
    inner = [a for a in order if x.shape[a] > 1][-1]
    if b.dialect.xnnpack and x.shape[inner] == 2 and shape[inner] == 1:
        # As in a channel shuffle. One transpose serves both halves, and beats copying by element.
        order = [inner, *(a for a in order if a != inner)]
    groups, axes = _flatten_around(x.shape, order, set(ranges))
    if len(groups) > 4:
        first, *others = ranges
        return cut(b, cut(b, x, {first: ranges[first]}), {a: ranges[a] for a in others})
    tensor = b.store(x, order, grouped(pick(x.shape, order), groups))
    spans = [range(n) if a is None else ranges[a] for a, n in zip(axes, tensor.shape, strict=True)]
    starts, lengths = [span.start for span in spans], [len(span) for span in spans]
    if all(span.step == 1 or len(span) == 1 for span in spans):
        result = b.emit("SLICE", [tensor, integers(starts), integers(lengths)], lengths)
    else:
        steps = [span.step if len(span) > 1 else 1 for span in spans]
        if min(steps) < 0 and not b.dialect.xnnpack:
            raise Unsupported(f"steps backwards, which {b.dialect.name} does not parse reliably")
        stops = [span[-1] + np.sign(step) for span, step in zip(spans, steps, strict=True)]
        to_start = sum(1 << at for at, stop in enumerate(stops) if stop < 0)
        operands = [tensor, integers(starts), integers(stops), integers(steps)]
        result = b.emit("STRIDED_SLICE", operands, lengths, endMask=to_start)
    return view_of(result, shape, order, x.dtype)


def join(b: Builder, parts: Sequence[View], axis: int) -> View:
    parts = [part for part in parts if part.size] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if len({part.tensor.dtype for part in parts}) > 1:
        parts = [b.cast(part, part.dtype) for part in parts]
    order = stored_order(max(parts, key=lambda part: (not part.is_constant, part.size)))
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    groups, axes = _flatten_around(shape, order, {axis})
    at = axes.index(axis)
    tensors = [b.store(part, order, grouped(pick(part.shape, order), groups)) for part in parts]
    whole = grouped(pick(shape, order), groups)
    if not b.dialect.xnnpack and not b.dialect.early_armnn and prod(whole[:at]) > 1:
        # Arm NN 23.08 has each part written straight into the result, and CpuAcc's arithmetic
        # ignores the gaps between its rows. It never does so if a part is constant.
        spare = literal(np.zeros((*whole[:at], 1, *whole[at + 1 :])), tensors[0].dtype).tensor
        longer = (*whole[:at], whole[at] + 1, *whole[at + 1 :])
        result = b.emit("CONCATENATION", [*tensors, spare], longer, axis=at)
        tensors = [b.emit("SLICE", [result, integers([0] * len(whole)), integers(whole)], whole)]
    most = _MOST_JOINED if b.dialect.xnnpack else len(tensors)
    while len(tensors) > 1:
        joined = list(tensors[0].shape)
        joined[at] = sum(tensor.shape[at] for tensor in tensors[:most])
        tensors[:most] = [b.emit("CONCATENATION", tensors[:most], joined, axis=at)]
    return view_of(tensors[0], shape, order, parts[0].dtype)


def pad_with_op(b: Builder, x: View, pads: Pads, code: str = "PAD", **options: Any) -> View:
    touched = [axis for axis, pair in enumerate(pads) if any(pair)]
    if not touched:
        return x
    rounded = x.tensor.maker and x.tensor.maker.code == ROUNDING
    if code == "PAD" and rounded and not b.dialect.has(code, "quantized"):
        return pad_with_value(b, x, pads, 0)
    order = stored_order(x)
    groups, axes = _flatten_around(x.shape, order, set(touched))
    if len(groups) > 4:
        for axis in touched:
            one = [pair if a == axis else (0, 0) for a, pair in enumerate(pads)]
            x = pad_with_op(b, x, one, code, **options)
        return x
    shape = [length + sum(pair) for length, pair in zip(x.shape, pads, strict=True)]
    tensor = b.store(x, order, grouped(pick(x.shape, order), groups))
    amounts = integers([(0, 0) if axis is None else pads[axis] for axis in axes])
    result = b.emit(code, [tensor, amounts], grouped(pick(shape, order), groups), **options)
    return view_of(result, shape, order, x.dtype)


def pad_with_value(b: Builder, x: View, pads: Pads, value: float) -> View:
    for axis, pair in enumerate(pads):
        shapes = [(*x.shape[:axis], amount, *x.shape[axis + 1 :]) for amount in pair]
        before, after = (literal(np.full(shape, value), x.dtype) for shape in shapes)
        x = join(b, [before, x, after], axis)
    return x


def pad_with_edge(b: Builder, x: View, pads: Pads) -> View:
    for axis, (before, after) in enumerate(pads):
        length = x.shape[axis]
        first = [cut(b, x, {axis: range(1)})] * before if before else []
        last = [cut(b, x, {axis: range(length - 1, length)})] * after if after else []
        x = join(b, [*first, x, *last], axis)
    return x


def expand(b: Builder, x: View, shape: Sequence[int]) -> View:
    shape = np.broadcast_shapes(x.shape, tuple(shape))
    x = x.with_rank(len(shape))
    if 0 in shape:
        return literal(np.zeros(shape), x.dtype)
    for axis, (have, want) in enumerate(zip(x.shape, shape, strict=True)):
        if have != want and x.dtype == FLOAT and want > _MOST_JOINED:
            x = mul(b, x, np.ones([want if a == axis else 1 for a in range(x.rank)]))
        elif have != want:
            x = join(b, [x] * want, axis)
    return x


def repeat_each(b: Builder, x: View, counts: Sequence[int]) -> View:
    """As `numpy.repeat`, along every axis."""
    order, shape = stored_order(x), list(x.shape)
    tensor = b.store(x, order)
    for at, axis in reversed(list(enumerate(order))):
        if counts[axis] > 1:
            inner = prod(pick(shape, order[at + 1 :]))
            rows = view_of(tensor, (prod(shape) // inner, inner))
            tensor = b.store(join(b, [rows] * counts[axis], 1))
            shape[axis] *= counts[axis]
    return view_of(tensor, shape, order, x.dtype)
