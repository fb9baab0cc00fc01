"""ONNX tensors as views of TFLite tensors, so that Transpose and Reshape move no data.

A view's elements, in ONNX's order, are described by *runs*: nested loops over the stored tensor,
each a length and a stride, outermost first. A Reshape leaves the runs alone and a Transpose
reorders them. A convolution's NHWC result is thus an NCHW view like any other, no layout is ever
guessed from a shape, and a TRANSPOSE is written only when an op needs an order that is not there.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from edgekit.convert.tflite.graph import Shape, Tensor

Run = tuple[int, int]


@dataclass(frozen=True, eq=False)
class View:
    tensor: Tensor
    shape: Shape
    runs: tuple[Run, ...]
    dtype: np.dtype  # ONNX's: indices that it calls int64 may be stored as int32

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.tensor.data is not None

    @property
    def array(self) -> np.ndarray:
        """A constant's values. Constants are always stored in ONNX's order."""
        assert self.tensor.data is not None
        return self.tensor.data.reshape(self.shape)

    def reshape(self, *shape: int) -> "View":
        assert prod(shape) == self.size, (self.shape, shape)
        return replace(self, shape=tuple(map(int, shape)))

    def with_rank(self, rank: int) -> "View":
        return self.reshape(*(1,) * (rank - self.rank), *self.shape)


def merged(runs: Iterable[Run]) -> tuple[Run, ...]:
    """The same walk in the fewest runs."""
    result: list[Run] = []
    for length, stride in runs:
        if result and result[-1][1] == length * stride:
            result[-1] = (result[-1][0] * length, stride)
        elif length > 1:
            result.append((length, stride))
    return tuple(result)


def view_of(
    tensor: Tensor,
    shape: Sequence[int] | None = None,
    order: Sequence[int] | None = None,
    dtype: np.dtype | None = None,
) -> View:
    """The view of `shape` whose axes lie in `tensor` in `order`, outermost first."""
    shape = tuple(map(int, tensor.shape if shape is None else shape))
    assert prod(shape) == prod(tensor.shape), (shape, tensor.shape)
    order = list(range(len(shape)) if order is None else order)
    strides = {axis: prod(shape[a] for a in order[at + 1 :]) for at, axis in enumerate(order)}
    runs = merged((length, strides[axis]) for axis, length in enumerate(shape))
    return View(tensor, shape, runs, tensor.dtype if dtype is None else dtype)


def runs_by_axis(view: View) -> list[list[Run]] | None:
    """None if an axis ends in the middle of a run, where no stride describes it."""
    pending, axes = list(view.runs), []
    for rest in view.shape:
        own = []
        while rest > 1:
            length, stride = pending.pop(0)
            if length > rest and length % rest == 0:
                pending.insert(0, (length // rest, stride))
                length, stride = rest, stride * (length // rest)
            if rest % length:
                return None
            own.append((length, stride))
            rest //= length
        axes.append(own)
    return axes


def stored_order(view: View) -> list[int]:
    """The order of the axes that is nearest to how the data lies."""
    axes = runs_by_axis(view)
    if axes is None:
        return list(range(view.rank))
    long = sorted(
        (a for a, own in enumerate(axes) if own), key=lambda a: -min(s for _, s in axes[a])
    )
    single = [axis for axis, own in enumerate(axes) if not own]
    # Axes of length 1 can go anywhere. Where the stored tensor has its own, no RESHAPE is needed.
    stored = view.tensor.shape
    fits = len(stored) == view.rank and stored.count(1) == len(single)
    return [(single if n == 1 else long).pop(0) for n in (stored if fits else view.shape)]


def order_ending_in(view: View, axis: int) -> list[int]:
    return [a for a in stored_order(view) if a != axis] + [axis]


def pick(values: Sequence, order: Iterable[int]) -> tuple:
    return tuple(values[axis] for axis in order)


def group_axes(shape: Sequence[int], keys: Sequence[object], limit: int = 4) -> list[list[int]]:
    """Axes that can be treated as one, since most kernels stop at four.

    Neighbours with equal keys join, and a key of None joins nothing. Axes of length 1 drop out,
    unless their key is None. Nothing is grouped within the limit.
    """
    if len(shape) <= limit:
        return [[axis] for axis in range(len(shape))] or [[]]
    groups: list[list[int]] = []
    for axis, key in enumerate(keys):
        if key is not None and shape[axis] == 1:
            continue
        if groups and key is not None and keys[groups[-1][-1]] == key:
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return groups or [[]]


def grouped(shape: Sequence[int], groups: list[list[int]]) -> Shape:
    return tuple(prod(pick(shape, group)) for group in groups)
