"""Ops on each element of several tensors, in the order in which the largest already lies."""

from dataclasses import replace
from typing import Any

import numpy as np

from edgekit.convert.tflite.builder import Builder, literal
from edgekit.convert.tflite.graph import BOOL, FLOAT, INT32, INT64, Tensor, Unsupported
from edgekit.convert.tflite.views import (
    View,
    group_axes,
    grouped,
    pick,
    runs_by_axis,
    stored_order,
    view_of,
)

COMPARISONS = {"EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"}
# Their results fit wherever their operands do, so narrow indices stay narrow.
_NEVER_GROW = COMPARISONS | {"DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SELECT_V2"}


def apply(b: Builder, code: str, *operands: Any) -> View:
    """Broadcasts as NumPy does. An operand may be a number or an array."""
    dtype = next(v.dtype for v in reversed(operands) if isinstance(v, View))
    views = [v if isinstance(v, View) else literal(v, dtype) for v in operands]
    if any(view.size == 0 for view in views):
        raise Unsupported("works on an empty tensor")
    views = _in_one_width(b, code, views)
    shape = np.broadcast_shapes(*(view.shape for view in views))
    views = [view.with_rank(len(shape)) for view in views]
    lead = max(views, key=lambda view: (not view.is_constant, view.size))
    stored = BOOL if code in COMPARISONS else views[-1].tensor.dtype
    dtype = BOOL if code in COMPARISONS else dtype

    if lead.shape == shape and all(_follows(view, lead) for view in views):
        like = b.elements(lead)
        inputs = [_beside(b, view, like) for view in views]
        return replace(lead, tensor=b.emit(code, inputs, like.shape, stored), dtype=dtype)
    order = stored_order(lead)
    shapes = [pick(view.shape, order) for view in views]
    groups = group_axes(
        pick(shape, order), [*zip(*([n == 1 for n in s] for s in shapes), strict=True)]
    )
    if len(groups) > 4:
        raise Unsupported("broadcasts over more than four groups of axes")
    inputs = [b.store(v, order, grouped(s, groups)) for v, s in zip(views, shapes, strict=True)]
    result = b.emit(code, inputs, grouped(pick(shape, order), groups), stored)
    return view_of(result, shape, order, dtype)


def _follows(view: View, lead: View) -> bool:
    """It pairs up with the lead's stored tensor as it is, whatever order that lies in."""
    if view.size == 1 or (view.shape == lead.shape and view.runs == lead.runs):
        return True
    axes, stored = runs_by_axis(lead), lead.tensor.shape
    if not axes or view.size not in view.shape or len(view.runs) > 1 or len(stored) > 4:
        return False
    return axes[view.shape.index(view.size)] == [(view.size, 1)] and stored[-1] == view.size


def _beside(b: Builder, view: View, like: Tensor) -> Tensor:
    if view.size == np.prod(like.shape):
        return b.reshape(view.tensor, like.shape)
    return b.reshape(view.tensor, (*[1] * (len(like.shape) - 1), view.size))


def _in_one_width(b: Builder, code: str, views: list[View]) -> list[View]:
    def is_narrow(view: View) -> bool:
        if view.is_constant:
            return bool((view.array.astype(INT32) == view.array).all())
        return view.tensor.dtype == INT32

    wide = [view for view in views if view.dtype == INT64]
    width = INT32 if code in _NEVER_GROW and all(map(is_narrow, wide)) else INT64
    return [b.cast(view, width) if view.dtype == INT64 else view for view in views]


def add(b: Builder, x: Any, y: Any) -> View:
    return x if np.isscalar(y) and y == 0 else apply(b, "ADD", x, y)


def sub(b: Builder, x: Any, y: Any) -> View:
    return apply(b, "SUB", x, y)


def mul(b: Builder, x: Any, y: Any) -> View:
    return x if np.isscalar(y) and y == 1 else apply(b, "MUL", x, y)


def div(b: Builder, x: Any, y: Any) -> View:
    return apply(b, "DIV", x, y)


def clip(b: Builder, x: View, low: Any, high: Any) -> View:
    """Either bound may be None."""
    if x.dtype == FLOAT and np.isscalar(low) and low == 0:
        if np.isscalar(high) and high == 6:
            return b.unary("RELU6", x)
        x = b.unary("RELU", x)
    elif low is not None:
        x = apply(b, "MAXIMUM", x, low)
    return x if high is None else apply(b, "MINIMUM", x, high)


def absolute(b: Builder, x: View) -> View:
    if b.dialect.has("ABS", x.dtype.name):
        return b.unary("ABS", x)
    return apply(b, "MAXIMUM", x, mul(b, x, -1))
