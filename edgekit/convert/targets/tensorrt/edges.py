"""A graph's input and outputs, in the types that TensorRT can bind."""

import onnx
from onnx import TensorProto, helper

from edgekit.convert.graph.edit import all_nodes, consumers, copy_of, producers, shape_of
from edgekit.convert.graph.pixels import fold_pixels
from edgekit.convert.graph.rewrite import UnsupportedNode, typed_values
from edgekit.runtime.spec import Feed, InputSpec

_SMALL_INTEGERS = (TensorProto.INT8, TensorProto.INT16, TensorProto.UINT8, TensorProto.UINT16)
_VALUES = "edgekit/values"


def plain_edges(model: onnx.ModelProto, feed: Feed) -> tuple[onnx.ModelProto, Feed]:
    """Take floats in, and give int32 out where the source casts its answer to a smaller type."""
    graph = model.graph
    makers, users = producers(graph), consumers(graph)
    small = [
        place
        for place, output in enumerate(graph.output)
        if output.type.tensor_type.elem_type in _SMALL_INTEGERS
        and output.name in makers
        and makers[output.name].op_type == "Cast"
        and not users[output.name]
    ]
    if feed.dtype == "float32" and not small:
        return model, feed
    model = copy_of(model)
    graph = model.graph
    makers = producers(graph)
    for place in small:
        graph.output[place].type.tensor_type.elem_type = TensorProto.INT32
        cast = makers[graph.output[place].name]
        next(a for a in cast.attribute if a.name == "to").i = TensorProto.INT32
    graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
    del graph.value_info[:]
    return model, feed._replace(dtype="float32")


def take_pixels(
    model: onnx.ModelProto, spec: InputSpec, feed: Feed
) -> tuple[onnx.ModelProto, Feed]:
    """Normalise on the GPU. TensorRT can only cast uint8, so the transpose comes last."""
    model = copy_of(model)
    order = [0, 3, 1, 2] if feed.layout == "nchw" else [0, 1, 2, 3]
    planes = helper.make_node("Transpose", [_VALUES], [feed.name], f"{_VALUES}/planes", perm=order)
    model.graph.node.insert(0, planes)
    return fold_pixels(model, spec, feed._replace(name=_VALUES, layout="nhwc"))


def require_fixed_outputs(model: onnx.ModelProto, opset: int) -> None:
    """Buffers are allocated once, so no output's size may depend on the picture."""
    varying = (n for n in all_nodes(model.graph) if n.op_type in ("NonMaxSuppression", "NonZero"))
    if node := next(varying, None):
        values = typed_values(model)
        if any(None in shape_of(values[output.name]) for output in model.graph.output):
            raise UnsupportedNode(node, "that gives an output a varying size", opset)
