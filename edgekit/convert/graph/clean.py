"""Brings any ONNX model to the one form that the quantizer and the converters expect."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper, version_converter

from edgekit.convert.graph.edit import copy_of, keep_only, opset_of, subgraphs, tidy
from edgekit.convert.graph.simplify import simplify

LEAST_OPSET = 13  # the first with per-channel Q/DQ
NEWEST_OPSET = 23  # the newest that every supported host's onnxruntime reads


def set_ir_version(model: onnx.ModelProto) -> None:
    """onnx stamps its own newest IR, which older runtimes refuse whatever the graph holds."""
    model.ir_version = max(7, helper.find_min_ir_version_for(model.opset_import, True))


def loadable(model: onnx.ModelProto, input_shape: Sequence[int] | None = None) -> onnx.ModelProto:
    """The same computation, in a form that onnxruntime opens and with the input's shape fixed."""
    model = inliner.inline_local_functions(model) if model.functions else copy_of(model)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    keep_only(graph.input, {value.name for value in graph.input} - weights)
    tidy(graph)
    used = {"", "ai.onnx"} | {node.domain for node in graph.node}
    opsets = [entry for entry in model.opset_import if entry.domain in used]
    del model.opset_import[:]
    model.opset_import.extend(opsets)
    set_ir_version(model)
    if opset_of(model) > NEWEST_OPSET:
        model = version_converter.convert_version(model, NEWEST_OPSET)
        set_ir_version(model)
    if input_shape:
        graph = model.graph
        given = graph.input[0]
        kind = given.type.tensor_type.elem_type
        given.CopyFrom(helper.make_tensor_value_info(given.name, kind, input_shape))
        del graph.value_info[:]
        for output in graph.output:
            output.type.tensor_type.ClearField("shape")
    return model


def _widen_tensor(tensor: TensorProto) -> None:
    if tensor.data_type == TensorProto.FLOAT16:
        values = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def widen_to_float32(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        _widen_tensor(tensor)
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                _widen_tensor(attribute.t)
            elif attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
        for inner in subgraphs(node):
            widen_to_float32(inner)


def _constants_to_initializers(graph: onnx.GraphProto) -> None:
    outputs = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type != "Constant" or node.output[0] in outputs:
            continue
        attribute = node.attribute[0]
        value = helper.get_attribute_value(attribute)
        if attribute.name == "value":
            array = numpy_helper.to_array(value)
        elif attribute.name.startswith(("value_int", "value_float")):
            array = np.array(value, np.int64 if "int" in attribute.name else np.float32)
        else:
            continue
        graph.initializer.append(numpy_helper.from_array(array, node.output[0]))
        del graph.node[index]


def clean(model: onnx.ModelProto, simplified: bool = True) -> onnx.ModelProto:
    """From a `loadable` model with a fixed input to the form of `Source.graph`."""
    model = copy_of(model)
    widen_to_float32(model.graph)
    if opset_of(model) < LEAST_OPSET:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        model = version_converter.convert_version(model, LEAST_OPSET)
    set_ir_version(model)
    _constants_to_initializers(model.graph)
    if simplified:
        model = simplify(model)
    tidy(model.graph)
    set_ir_version(model)
    return onnx.shape_inference.infer_shapes(model, data_prop=True)
