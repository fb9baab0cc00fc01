"""Emits TFLite ops for views, and moves data only where an op needs another order."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from edgekit.convert.tflite.graph import FLOAT, INT32, Graph, Op, Shape, Tensor, constant
from edgekit.convert.tflite.kernels import Dialect
from edgekit.convert.tflite.views import (
    View,
    merged,
    pick,
    runs_by_axis,
    stored_order,
    view_of,
)


def integers(values: Any) -> Tensor:
    return constant(values, INT32)


def literal(values: Any, dtype: Any = FLOAT) -> View:
    return view_of(constant(values, dtype))


def map_constant(tensor: Tensor, change: Any) -> Tensor:
    """Rearrange a constant's values, and with them their grid."""
    result = constant(change(tensor.data))
    result.steps = None if tensor.steps is None else change(tensor.steps)
    return result


class Builder:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.graph = Graph()
        self.origin = ""  # the node that is being lowered
        self._made: dict[tuple, Tensor] = {}

    def emit(
        self,
        code: str,
        inputs: Sequence[Tensor],
        shape: Sequence[int] | None = None,
        dtype: np.dtype | None = None,
        **options: Any,
    ) -> Tensor:
        """Add an op whose result has the first input's shape and type, unless they are given."""
        shape = inputs[0].shape if shape is None else tuple(map(int, shape))
        result = Tensor(shape, inputs[0].dtype if dtype is None else dtype)
        result.maker = Op(code, list(inputs), [result], options, self.origin)
        self.graph.ops.append(result.maker)
        return result

    def copy(self, tensor: Tensor, shape: Shape) -> Tensor:
        return self.emit("RESHAPE", [tensor, integers(shape)], shape, newShape=list(shape))

    def reshape(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        shape = tuple(map(int, shape))
        if tensor.shape != shape and tensor.maker and tensor.maker.code == "RESHAPE":
            tensor = tensor.maker.inputs[0]
        if tensor.shape == shape:
            return tensor
        if tensor.data is not None:
            return map_constant(tensor, lambda array: array.reshape(shape))
        if (key := (tensor, "shape", shape)) not in self._made:
            self._made[key] = self.copy(tensor, shape)
        return self._made[key]

    def transpose(self, view: View, order: Sequence[int]) -> View:
        """Usually free."""
        order, shape = list(order), pick(view.shape, order)
        if order == sorted(order):
            return view
        if view.is_constant:
            moved = map_constant(view.tensor, lambda a: a.reshape(view.shape).transpose(order))
            return view_of(moved)
        axes = runs_by_axis(view)
        if axes is None:
            return self.transpose(view_of(self.store(view), view.shape, None, view.dtype), order)
        return replace(view, shape=shape, runs=merged(run for a in order for run in axes[a]))

    def store(
        self, view: View, order: Sequence[int] | None = None, shape: Sequence[int] | None = None
    ) -> Tensor:
        """A tensor that holds the view with its axes in `order`, reshaped to `shape` if given."""
        view = view if order is None else self.transpose(view, order)
        shape = (view.shape or (1,)) if shape is None else shape
        if len(view.runs) < 2:
            return self.reshape(view.tensor, shape)
        if (key := (view.tensor, "runs", view.runs)) not in self._made:
            self._made[key] = self._reorder(view)
        return self.reshape(self._made[key], shape)

    def _reorder(self, view: View) -> Tensor:
        order, early = stored_order(view), self.dialect.early_armnn
        as_stored = view.rank <= 4 and pick(view.shape, order) == view.tensor.shape
        if as_stored and not early and view_of(view.tensor, view.shape, order).runs == view.runs:
            return self._permute(view.tensor, np.argsort(order))
        lying = sorted(view.runs, key=lambda run: -run[1])
        if len(lying) <= self.dialect.transpose_rank and not early:
            tensor = self.reshape(view.tensor, [length for length, _ in lying])
            return self._permute(tensor, [lying.index(run) for run in view.runs])
        # Too many axes for one op: bring the first misplaced run forward, and go on from there.
        to = next(at for at, run in enumerate(view.runs) if run != lying[at])
        at = lying.index(view.runs[to])
        if early:  # Arm NN 20.08 hands CpuAcc a wrong order for all but NHWC to NCHW and back
            parts, swap = [lying[:to], [], lying[to:at], lying[at:]], [0, 3, 1, 2]
        else:
            parts, swap = [lying[:to], lying[to:at], [lying[at]], lying[at + 1 :]], [0, 2, 1, 3]
        tensor = self.reshape(view.tensor, [prod(length for length, _ in part) for part in parts])
        if early and not (tensor.maker and tensor.maker.code == "RESHAPE"):
            tensor = self.copy(tensor, tensor.shape)  # or its optimiser moves the op up, wrongly
        order = [view.runs.index(run) for part in pick(parts, swap) for run in part]
        lengths = [length for length, _ in view.runs]
        return self.store(view_of(self._permute(tensor, swap), lengths, order))

    def _permute(self, tensor: Tensor, order: Any) -> Tensor:
        return self.emit("TRANSPOSE", [tensor, integers(order)], pick(tensor.shape, order))

    def unary(self, code: str, view: View, **options: Any) -> View:
        """An op on each element, which leaves the data lying as it does."""
        return replace(view, tensor=self.emit(code, [self.elements(view)], **options))

    def elements(self, view: View) -> Tensor:
        """The stored tensor, with a number of axes that every kernel takes."""
        tensor = view.tensor
        return tensor if 0 < len(tensor.shape) <= 4 else self.reshape(tensor, [view.size])

    def cast(self, view: View, dtype: np.dtype) -> View:
        if view.tensor.dtype == dtype:
            return replace(view, dtype=dtype)
        if view.is_constant:
            return literal(view.array, dtype)
        tensor = self.emit("CAST", [self.elements(view)], dtype=dtype)
        return replace(view, tensor=tensor, dtype=dtype)
