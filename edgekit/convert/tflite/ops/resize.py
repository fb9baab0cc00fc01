"""Resize. Each axis is first worked out as a matrix, by ONNX's rules.

A TFLite op is used only if its own matrices are the same, so no table of modes can be wrong.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from edgekit.convert.tflite.builder import Builder, integers, literal
from edgekit.convert.tflite.graph import Unsupported
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.indexing import take
from edgekit.convert.tflite.ops.matrices import dense
from edgekit.convert.tflite.ops.pieces import repeat_each
from edgekit.convert.tflite.views import View, pick, stored_order, view_of

_SAMPLINGS: tuple[dict[str, Any], ...] = ({}, {"halfPixelCenters": True}, {"alignCorners": True})
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


class Axis(NamedTuple):
    before: int
    after: int
    scale: float


def _axes(node: Node) -> dict[int, Axis]:
    shape = node[0].shape
    axes = [axis % len(shape) for axis in node.get("axes", range(len(shape)))]
    lengths = np.array(pick(shape, axes))
    if node.has(3) and node[3].size:
        sizes = node.array(3, "sizes")
        scales, policy = sizes / lengths, node.get("keep_aspect_ratio_policy", "stretch")
        if policy != "stretch":
            scales[:] = scales.min() if policy == "not_larger" else scales.max()
            sizes = np.floor(scales * lengths + 0.5)
    else:
        scales = node.array(2, "scales")
        sizes = np.floor(scales * lengths.astype(np.float32))
        corners = node.get("coordinate_transformation_mode") == "align_corners"
        if corners and (np.abs(scales * lengths - sizes) > 1e-3).any():
            raise Unsupported("aligns corners at a fractional size, on which runtimes disagree")
    rows = zip(axes, lengths, sizes, scales, strict=True)
    return {a: Axis(int(n), int(m), float(s)) for a, n, m, s in rows if s != 1 or n != m}


def _positions(mode: str, axis: Axis) -> np.ndarray:
    """In float32, as onnxruntime has them: the last bit decides which pixel is the nearest."""
    at, scale = np.arange(axis.after, dtype=np.float32), np.float32(axis.scale)
    if mode == "asymmetric":
        return at / scale
    if mode == "align_corners":
        return at * (axis.before - 1) / max(axis.after - 1, 1)
    if mode == "pytorch_half_pixel" and axis.after == 1:
        return at
    centres = (at + 0.5) / scale - 0.5
    if mode == "half_pixel_symmetric":
        return centres + axis.before / 2 * (1 - axis.after / (axis.scale * axis.before))
    if mode in ("half_pixel", "pytorch_half_pixel"):
        return centres
    raise Unsupported(f"has coordinate_transformation_mode={mode}, which is not lowered")


def _one_hot(at: np.ndarray, length: int) -> np.ndarray:
    return np.eye(length)[np.clip(at, 0, length - 1).astype(int)]


def _interpolation(at: np.ndarray, axis: Axis, settings: dict[str, Any]) -> np.ndarray:
    cubic = settings.get("mode") == "cubic"
    zoom = min(axis.scale, 1) if settings.get("antialias") else 1
    radius = int(np.ceil((2 if cubic else 1) / zoom))
    taps = np.floor(at)[:, None] + np.arange(1 - radius, radius + 1)
    far = np.abs(taps - at[:, None]) * zoom
    weights = np.maximum(1 - far, 0)
    if cubic:
        a = settings.get("cubic_coeff_a", -0.75)
        outer = np.where(far < 2, a * (((far - 5) * far + 8) * far - 4), 0)
        weights = np.where(far <= 1, ((a + 2) * far - (a + 3)) * far**2 + 1, outer)
    if settings.get("exclude_outside"):
        weights = weights * ((taps >= 0) & (taps < axis.before))
    matrix = np.zeros((axis.after, axis.before))
    columns = np.clip(taps, 0, axis.before - 1).astype(int)
    np.add.at(matrix, (np.arange(axis.after)[:, None], columns), weights)
    return matrix / matrix.sum(axis=1, keepdims=True)


def _onnx_matrix(node: Node, axis: Axis) -> np.ndarray:
    at = _positions(node.get("coordinate_transformation_mode", "half_pixel"), axis)
    if node.get("mode", "nearest") == "nearest":
        return _one_hot(_ROUNDINGS[node.get("nearest_mode", "round_prefer_floor")](at), axis.before)
    return _interpolation(at, axis, node.attributes)


def _tflite_matrix(nearest: bool, sampling: dict[str, bool], after: int, before: int) -> np.ndarray:
    corners, half = "alignCorners" in sampling, 0.5 * ("halfPixelCenters" in sampling)
    ends = int(corners and after > 1)
    at = (np.arange(after, dtype=np.float32) + half) * np.float32((before - ends) / (after - ends))
    if nearest:
        return _one_hot(np.floor(at + 0.5 * corners), before)
    return _interpolation(at - half, Axis(before, after, after / before), {})


def _built_in(b: Builder, x: View, matrices: dict[int, np.ndarray], nearest: bool) -> View | None:
    if x.rank != 4 or len(matrices) > 2:
        return None
    order = next(
        (o for o in (stored_order(x), [0, 2, 3, 1], [0, 1, 2, 3]) if set(matrices) <= set(o[1:3])),
        None,
    )
    code = "RESIZE_NEAREST_NEIGHBOR" if nearest else "RESIZE_BILINEAR"
    for sampling in _SAMPLINGS if order else ():
        if not b.dialect.samples_as(code, sampling):
            continue
        own = (_tflite_matrix(nearest, sampling, *matrix.shape) for matrix in matrices.values())
        if all(np.abs(p - q).max() < 2e-4 for p, q in zip(own, matrices.values(), strict=True)):
            assert order is not None
            shape = [len(matrices[a]) if a in matrices else n for a, n in enumerate(x.shape)]
            operands = [b.store(x, order), integers(pick(shape, order[1:3]))]
            return view_of(b.emit(code, operands, pick(shape, order), **sampling), shape, order)
    return None


def _doubles(matrix: np.ndarray) -> bool:
    return np.array_equal(matrix, np.eye(matrix.shape[1]).repeat(2, axis=0))


def resize(b: Builder, node: Node) -> View:
    """RESIZE_BILINEAR or RESIZE_NEAREST_NEIGHBOR where they sample as the node does.

    Otherwise GATHER, or a matrix product on each axis. Not `tf_crop_and_resize`.
    """
    x, nearest = node[0], node.get("mode", "nearest") == "nearest"
    if node.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unsupported("crops as it resizes, which is not lowered")
    matrices = {at: _onnx_matrix(node, axis) for at, axis in _axes(node).items()}
    if b.dialect.xnnpack and all(map(_doubles, matrices.values())):
        # XNNPACK has no nearest resize, and would stop here and start again after it.
        counts = [2 if axis in matrices else 1 for axis in range(x.rank)]
        return repeat_each(b, x, counts)
    if matrices and (result := _built_in(b, x, matrices, nearest)):
        return result
    for axis, matrix in matrices.items():
        x = (
            take(b, x, matrix.argmax(axis=1), axis)
            if nearest
            else dense(b, x, literal(matrix), axis)
        )
    return x


HANDLERS: dict[str, Handler] = {"Resize": resize}
