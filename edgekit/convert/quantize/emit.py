"""Writes the Q/DQ graph for a choice of layers and ranges."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgekit.convert.graph.edit import add_constant, attributes, constant, copy_of, tidy
from edgekit.convert.job import QuantRules
from edgekit.convert.quantize.layers import Layer, Placement, data_inputs
from edgekit.convert.quantize.ranges import Grid, Range, grid_for
from edgekit.convert.quantize.weights import Rounded

_LEAST_TABLE = 1 << 12  # values; a smaller table is more likely a list of anchors


def _node(graph: onnx.GraphProto, op: str, inputs: list[str], output: str, **settings: Any) -> str:
    graph.node.append(helper.make_node(op, inputs, [output], output, **settings))
    return output


def _pair(graph: onnx.GraphProto, name: str, grid: Grid, given: str, result: str) -> None:
    operands = [
        add_constant(graph, f"{name}/scale", grid.scale),
        add_constant(graph, f"{name}/zero", grid.zero),
    ]
    steps = _node(graph, "QuantizeLinear", [given, *operands], f"{name}/int8")
    graph.node.append(
        helper.make_node("DequantizeLinear", [steps, *operands], [result], f"{name}/dq")
    )


def _stored(
    graph: onnx.GraphProto, name: str, steps: np.ndarray, scales: np.ndarray, axis: int
) -> str:
    operands = [
        add_constant(graph, f"{name}/steps", steps),
        add_constant(graph, f"{name}/scales", scales),
        add_constant(graph, f"{name}/zeros", np.zeros(np.shape(scales), steps.dtype)),
    ]
    return _node(
        graph, "DequantizeLinear", operands, name, **({"axis": axis} if scales.ndim else {})
    )


def _operands(
    graph: onnx.GraphProto, layer: Layer, rounded: Rounded, given: Grid, rules: QuantRules
) -> list[str]:
    key = layer.node.output[0]
    operands = [_stored(graph, f"{key}/weights", rounded.steps, rounded.scales, layer.out_axis)]
    if rounded.bias is None:
        return operands
    if not rules.quantize_bias:
        return [*operands, add_constant(graph, f"{key}/bias", rounded.bias.astype(np.float32))]
    scales = np.asarray(rounded.scales * given.scale)
    steps = np.clip(np.rint(rounded.bias / scales.astype(np.float64)), -(2**30), 2**30)
    return [*operands, _stored(graph, f"{key}/bias", steps.astype(np.int32), scales, 0)]


def _dynamic(graph: onnx.GraphProto, layer: Layer, rounded: Rounded, done: set[str]) -> None:
    """The pattern that onnxruntime fuses into one kernel with a float output."""
    given, key = layer.node.input[0], layer.node.output[0]
    parts = [f"{given}/dynamic/{part}" for part in ("steps", "scale", "zero")]
    if given not in done:
        done.add(given)
        graph.node.append(helper.make_node("DynamicQuantizeLinear", [given], parts, parts[0]))
    columns = np.moveaxis(rounded.steps, layer.out_axis, 1)
    weights = add_constant(graph, f"{key}/weights/steps", columns)
    zeros = add_constant(graph, f"{key}/weights/zeros", np.zeros(rounded.scales.shape, np.int8))
    scales = add_constant(graph, f"{key}/weights/scales", rounded.scales)
    sums = _node(graph, "MatMulInteger", [parts[0], weights, parts[2], zeros], f"{key}/sums")
    factors = [
        _node(graph, "Cast", [sums], f"{key}/cast", to=TensorProto.FLOAT),
        _node(graph, "Mul", [parts[1], scales], f"{key}/scales"),
    ]
    if rounded.bias is None:
        _node(graph, "Mul", factors, key)
    else:
        bias = add_constant(graph, f"{key}/bias", rounded.bias.astype(np.float32))
        _node(graph, "Add", [_node(graph, "Mul", factors, f"{key}/product"), bias], key)


def find_tables(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """The lookups in embedding tables."""
    tables = {
        tensor.name
        for tensor in graph.initializer
        if tensor.data_type == TensorProto.FLOAT
        and len(tensor.dims) == 2
        and tensor.dims[1] >= 16
        and tensor.dims[0] * tensor.dims[1] >= _LEAST_TABLE
    }
    lookups = (node for node in graph.node if node.op_type == "Gather" and node.input[0] in tables)
    return {node.output[0]: node for node in lookups if attributes(node).get("axis", 0) == 0}


def _lookup(graph: onnx.GraphProto, node: onnx.NodeProto) -> None:
    """An int8 table with a scale a row. Only the rows that are asked for become float."""
    table, key = constant(graph, node.input[0]), node.output[0]
    assert table is not None
    scales = np.maximum(np.abs(table).max(axis=1, keepdims=True), np.float32(1e-12)) / 127
    parts = {"steps": np.rint(table / scales).astype(np.int8), "scales": scales}
    steps, factors = (
        _node(
            graph,
            "Gather",
            [add_constant(graph, f"{key}/table/{n}", v), node.input[1]],
            f"{key}/{n}",
        )
        for n, v in parts.items()
    )
    values = _node(graph, "Cast", [steps], f"{key}/cast", to=TensorProto.FLOAT)
    _node(graph, "Mul", [values, factors], key)


def _is_implied(clamp: onnx.NodeProto, grid: Grid, constants: dict[str, TensorProto]) -> bool:
    ends = [0.0 if clamp.op_type == "Relu" else -np.inf, np.inf]
    for index, name in enumerate(clamp.input[1:]):
        if name:
            ends[index] = numpy_helper.to_array(constants[name]).item()
    slack = float(grid.scale) / 2
    return ends[0] - slack <= grid.span[0] and grid.span[1] <= ends[1] + slack


def write_qdq(
    model: onnx.ModelProto,
    layers: dict[str, tuple[Layer, Rounded]],
    placement: Placement,
    ranges: dict[str, Range],
    rules: QuantRules,
) -> onnx.ModelProto:
    """A copy of the model in which `layers` and the nodes of `placement` are int8."""
    result = copy_of(model)
    graph = result.graph
    del graph.node[:]
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    grids = {name: grid_for(span, rules) for name, span in ranges.items()}
    written = set(placement.written())
    # An int8 node's tensor keeps its name after the pair, and a float node's before it.
    for name, grid in grids.items():
        ends = (f"{name}/exact", name) if name in written else (name, f"{name}/rounded")
        _pair(graph, name, grid, *ends)
    implied = {
        name: clamp.output[0]
        for name, clamp in placement.clamps.items()
        if _is_implied(clamp, grids[clamp.output[0]], constants)
    }
    tables = find_tables(model.graph) if rules.dynamic_matmul else {}
    measured: set[str] = set()
    for original in model.graph.node:
        key = original.output[0]
        if key in tables:
            _lookup(graph, original)
        elif key in layers and layers[key][0].dynamic:
            _dynamic(graph, *layers[key], measured)
        elif key not in placement.nodes:
            graph.node.append(original)
        elif original.input[0] not in implied:
            node = graph.node.add()
            node.CopyFrom(original)
            for index, name in enumerate(data_inputs(original)):
                if name in grids and name not in written:
                    node.input[index] = f"{name}/rounded"
            for index, name in enumerate(original.output):
                if implied.get(name, name) in written:
                    node.output[index] = f"{implied.get(name, name)}/exact"
            if key in layers:
                del node.input[1:]
                node.input.extend(_operands(graph, *layers[key], grids[original.input[0]], rules))
    tidy(graph)
    return result
