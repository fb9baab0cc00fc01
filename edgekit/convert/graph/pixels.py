"""Folds normalisation and layout into a graph, so that it takes the camera's own uint8 pixels."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgekit.convert.graph.edit import (
    add_constant,
    attributes,
    constant,
    consumers,
    copy_of,
    producers,
    tidy,
)
from edgekit.runtime.preprocess import feed_shape, normalisation
from edgekit.runtime.spec import Feed, InputSpec

PIXELS = "edgekit/pixels"

_Step = tuple[str, list[str], dict]  # an op, its further inputs and its attributes
_TO_PLANES: _Step = ("Transpose", [], {"perm": [0, 3, 1, 2]})


def fold_pixels(
    model: onnx.ModelProto, spec: InputSpec, feed: Feed
) -> tuple[onnx.ModelProto, Feed]:
    """A copy of the model whose input is 1 x H x W x C uint8, with the feed that goes with it."""
    model = copy_of(model)
    graph = model.graph
    folded = Feed(PIXELS, "nhwc", "uint8", pixels=True)
    if spec.color != "gray" and feed.layout == "nchw" and _fold_into_int8_conv(graph, spec, feed):
        folded = folded._replace(color="bgra")
    else:
        _normalise_in_graph(graph, spec, feed)
    shape = feed_shape(spec, folded)
    graph.input[0].CopyFrom(helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, shape))
    tidy(graph)
    return model, folded


def _chain(graph: onnx.GraphProto, steps: list[_Step], end: str) -> None:
    tensor = PIXELS
    for index, (op, operands, settings) in enumerate(steps, 1):
        result = end if index == len(steps) else f"{PIXELS}/{op}"
        graph.node.append(helper.make_node(op, [tensor, *operands], [result], result, **settings))
        tensor = result


def _normalise_in_graph(graph: onnx.GraphProto, spec: InputSpec, feed: Feed) -> None:
    planar = feed.layout == "nchw"
    steps: list[_Step] = []
    if planar:  # before the cast: a quarter of the bytes move
        steps.append(_TO_PLANES)
    steps.append(("Cast", [], {"to": TensorProto.FLOAT}))
    for op, values, neutral in zip(("Mul", "Add"), normalisation(spec), (1, 0), strict=True):
        if (values != neutral).any():
            values = (
                values[0] if np.ptp(values) == 0 else values[:, None, None] if planar else values
            )
            operand = add_constant(graph, f"{PIXELS}/{op}/by", np.asarray(values, np.float32))
            steps.append((op, [operand], {}))
    if feed.dtype != "float32":
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(feed.dtype))
        steps.append(("Cast", [], {"to": kind}))
    _chain(graph, steps, feed.name)


def _fold_into_int8_conv(graph: onnx.GraphProto, spec: InputSpec, feed: Feed) -> bool:
    """Rewrite ``input -> Q -> DQ -> Conv`` to read BGRA pixels with no arithmetic before it.

    The gain goes into the weights and most of the mean into the zero point. The rest of the mean
    cannot go into the bias, because it must not count where the kernel hangs over the border. So it
    becomes the weights of the constant fourth channel, which is padded like the others. Four
    channels also open onnxruntime's fastest int8 kernel to this layer.
    """
    users, makers = consumers(graph), producers(graph)
    tensor = feed.name
    for op in ("QuantizeLinear", "DequantizeLinear", "Conv"):
        if [node.op_type for node in users[tensor]] != [op]:
            return False
        conv = users[tensor][0]
        tensor = conv.output[0]
    weights = _dequantized(graph, makers, conv.input[1])
    if weights is None or attributes(conv).get("group", 1) != 1:
        return False
    has_bias = len(conv.input) > 2 and conv.input[2]
    bias = _dequantized(graph, makers, conv.input[2]) if has_bias else None
    gain, offset = normalisation(spec)
    black = -offset / gain  # the pixel values that normalise to 0
    zero = int(np.rint(black.mean()))
    if (has_bias and bias is None) or not 0 <= zero <= 192:
        return False

    weights = weights * gain[:, None, None]
    rest = (weights * (zero - black)[:, None, None]).sum(axis=1, keepdims=True) / (255 - zero)
    weights = np.concatenate([weights[:, ::-1] if spec.color == "rgb" else weights, rest], axis=1)
    steps = constant(graph, makers[conv.input[1]].input[0])
    assert steps is not None
    limit = max(63, int(np.abs(steps.astype(int)).max()))  # keeps a 7-bit range 7-bit
    scales = np.abs(weights).max(axis=(1, 2, 3)) / limit
    if bias is not None:
        scales = np.maximum(scales, np.abs(bias) / 2**30)
    scales = np.maximum(scales, 1e-20).astype(np.float32)
    conv.input[1] = _quantized(graph, "weights", weights, scales, np.int8)
    if bias is not None:
        conv.input[2] = _quantized(graph, "bias", bias, scales, np.int32)
    conv.input[0] = f"{PIXELS}/values"
    operands = [
        add_constant(graph, f"{PIXELS}/scale", np.array(1, np.float32)),
        add_constant(graph, f"{PIXELS}/zero", np.array(zero, np.uint8)),
    ]
    # onnxruntime cancels this transpose against its own.
    _chain(graph, [_TO_PLANES, ("DequantizeLinear", operands, {})], conv.input[0])
    return True


def _dequantized(
    graph: onnx.GraphProto, makers: dict[str, onnx.NodeProto], name: str
) -> np.ndarray | None:
    node = makers.get(name)
    if node is None or node.op_type != "DequantizeLinear":
        return None
    steps, scales, *zero = (constant(graph, operand) for operand in node.input if operand)
    if steps is None or scales is None or any(z is None or z.any() for z in zero):
        return None
    if scales.size > 1 and attributes(node).get("axis", 1) != 0:
        return None
    return np.asarray(steps * scales.astype(np.float64).reshape(-1, *[1] * (steps.ndim - 1)))


def _quantized(
    graph: onnx.GraphProto, name: str, values: np.ndarray, scales: np.ndarray, dtype: type
) -> str:
    name = f"{PIXELS}/{name}"
    steps = np.rint(values / scales.reshape(-1, *[1] * (values.ndim - 1))).astype(dtype)
    operands = [
        add_constant(graph, f"{name}/steps", steps),
        add_constant(graph, f"{name}/scales", scales),
        add_constant(graph, f"{name}/zeros", np.zeros(len(scales), dtype)),
    ]
    graph.node.append(helper.make_node("DequantizeLinear", operands, [name], name, axis=0))
    return name
