"""QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnx
from onnx import helper

from edgekit.convert.tflite.builder import Builder, literal
from edgekit.convert.tflite.graph import FLOAT, ROUNDING, Quant, Unsupported
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.broadcast import add, clip, div, mul
from edgekit.convert.tflite.views import View


def _grid(node: Node, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The scale and the zero point, shaped to broadcast."""
    scale = node.array(1, "scale")
    if node.get("block_size") or scale.dtype != FLOAT:
        raise Unsupported("has scales in blocks, or not in float32, which are not lowered")
    zero = node.array(2, "zero point").astype(FLOAT) if node.has(2) else np.zeros_like(scale)
    shape = () if scale.size == 1 else (-1, *[1] * (rank - 1 - node.get("axis", 1) % rank))
    return scale.reshape(shape), zero.reshape(shape)


def _stored_type(node: Node) -> np.dtype:
    stated = helper.tensor_dtype_to_np_dtype(node.get("output_dtype") or onnx.TensorProto.UINT8)
    dtype = node[2].dtype if node.has(2) else np.dtype(stated)
    if dtype.name not in ("int8", "uint8"):
        raise Unsupported(f"quantizes to {dtype}, and only 8-bit integers are lowered")
    return dtype


def quantize(b: Builder, node: Node) -> View:
    """A pair with one scale makes an int8 tensor; uint8 is shifted. Otherwise arithmetic.

    8-bit activations only, and no blocks.
    """
    dtype, (scale, zero) = _stored_type(node), _grid(node, node[0].rank)
    steps = b.unary("ROUND", div(b, b.cast(node[0], FLOAT), scale))
    limits = np.iinfo(dtype)
    return b.cast(clip(b, add(b, steps, zero), limits.min, limits.max), dtype)


def dequantize(b: Builder, node: Node) -> View:
    x, (scale, zero) = node[0], _grid(node, node[0].rank)
    if x.dtype.kind not in "iu" and x.dtype.name not in ("int4", "uint4"):
        raise Unsupported(f"reads {x.dtype}, which is not lowered")
    if x.is_constant:
        result = literal((x.array.astype(np.float64) - zero) * scale)
        if x.dtype.itemsize == 1:
            result.tensor.steps = np.broadcast_to(scale, x.shape)
        return result
    first = node.scope.maker(node.proto.input[0], "QuantizeLinear")
    if first and scale.size == 1 and first[0].dtype == FLOAT:
        own_scale, own_zero = _grid(first, x.rank)
        if np.array_equal(own_scale, scale) and np.array_equal(own_zero, zero) and scale > 0:
            quant = Quant((float(scale),), int(zero) - (128 if x.dtype.kind == "u" else 0))
            return b.unary(ROUNDING, first[0], quant=quant)  # the arithmetic for `first` dies
    return mul(b, add(b, b.cast(x, FLOAT), -zero), scale)


dequantize.__doc__ = quantize.__doc__
HANDLERS: dict[str, Handler] = {"DequantizeLinear": dequantize, "QuantizeLinear": quantize}
