"""Replaces nodes by others that compute the same: what opset lowering and its kin stand on."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgekit.convert.graph.edit import (
    all_nodes,
    attributes,
    copy_of,
    node_name,
    opset_of,
    shape_of,
    subgraphs,
    tidy,
)
from edgekit.runtime.errors import EdgekitError

_SHAPE_LIKE = 1024  # shape inference reads the values of no larger tensor


class Unsupported(Exception):
    """Raised by a rule. The text completes "node X is a Conv ...", as in "with antialiasing"."""


class UnsupportedNode(EdgekitError):
    """`what` names the node and its fault, for a caller that knows the runtime and the remedy."""

    def __init__(self, node: onnx.NodeProto, detail: str, opset: int) -> None:
        article = "an" if node.op_type[0] in "AEIO" else "a"
        self.node = node
        self.what = f"node {node_name(node)} is {article} {node.op_type} {detail}".rstrip()
        super().__init__(
            f"{self.what}, which opset {opset} lacks. "
            "Replace that operation, or build for a newer runtime or another --target."
        )


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def typed_values(model: onnx.ModelProto) -> dict[str, onnx.ValueInfoProto]:
    """The type and shape of every tensor that they can be inferred for, without copying weights."""
    graph = model.graph
    light = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    light.graph.CopyFrom(
        helper.make_graph(
            graph.node, "light", graph.input, graph.output, None, "", graph.value_info
        )
    )
    for tensor in graph.initializer:
        if np.prod(tensor.dims) <= _SHAPE_LIKE:
            light.graph.initializer.append(tensor)
        else:
            light.graph.input.append(_described(tensor))
    values: dict[str, onnx.ValueInfoProto] = {}
    for inner in all_graphs(onnx.shape_inference.infer_shapes(light, data_prop=True).graph):
        described = map(_described, inner.initializer)
        values |= {v.name: v for v in (*inner.value_info, *inner.input, *inner.output, *described)}
    return values


def tensors_of(model: onnx.ModelProto, kind: int) -> set[str]:
    """The names of the tensors of one element type."""
    values = typed_values(model)
    return {name for name, value in values.items() if value.type.tensor_type.elem_type == kind}


def _described(tensor: onnx.TensorProto) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)


class Site:
    """One node under a rule: what is known of it, and the nodes that will take its place."""

    def __init__(
        self,
        node: onnx.NodeProto,
        opset: int,
        values: dict[str, onnx.ValueInfoProto],
        constants: ChainMap[str, onnx.TensorProto],
    ) -> None:
        self.node = node
        self.opset = opset  # of the nodes to write
        self.attributes = attributes(node)
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []
        self.gone = False
        self._values, self._constants = values, constants

    def input(self, index: int) -> str:
        """Empty for one that is left out."""
        return self.node.input[index] if index < len(self.node.input) else ""

    def kind(self, name: str) -> int:
        """A TensorProto element type; UNDEFINED where inference found none."""
        return self._values[name].type.tensor_type.elem_type if name in self._values else 0

    def dtype(self, name: str) -> np.dtype:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.kind(name) or onnx.TensorProto.FLOAT))

    def dims(self, name: str) -> list[int | None] | None:
        """None for an unknown rank, or for an axis that is not fixed."""
        known = name in self._values and self._values[name].type.tensor_type.HasField("shape")
        return shape_of(self._values[name]) if known else None

    def shape(self, name: str) -> list[int]:
        dims = self.dims(name)
        if dims is None or None in dims:
            raise Unsupported("on a tensor whose shape is not fixed")
        return [size for size in dims if size is not None]

    def rank(self, name: str) -> int:
        dims = self.dims(name)
        if dims is None:
            raise Unsupported("on a tensor of unknown rank")
        return len(dims)

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def constant(self, index: int, what: str) -> np.ndarray:
        if not self.is_constant(self.input(index)):
            raise Unsupported(f"with computed {what}")
        return numpy_helper.to_array(self._constants[self.input(index)])

    def _fresh(self, word: str) -> str:
        name = f"{self.node.output[0]}/{word}_{len(self.nodes) + len(self.tensors)}"
        while name in self._values:
            name += "_"
        return name

    def operand(self, value: Any) -> str:
        """A name as it is; a number in the type of the node's first input; a list as int64."""
        if isinstance(value, str):
            return value
        if isinstance(value, list):
            value = np.array(value, np.int64)
        elif not isinstance(value, np.ndarray | np.generic):
            value = np.array(value, self.dtype(self.input(0)))
        self.tensors.append(numpy_helper.from_array(np.asarray(value), self._fresh("constant")))
        return self.tensors[-1].name

    def emit(self, op: str, *operands: Any, **settings: Any) -> str:
        """Add a node, and return its output."""
        names = [self.operand(value) for value in operands]
        result = self._fresh(op)
        self.nodes.append(helper.make_node(op, names, [result], result, **settings))
        return result

    def finish(self, op: str, *operands: Any, **settings: Any) -> None:
        """Add the node that takes over the original's name and outputs."""
        names = [self.operand(value) for value in operands]
        self.nodes.append(helper.make_node(op, names, self.node.output, self.node.name, **settings))

    def replace_by_constant(self, values: np.ndarray) -> None:
        self.tensors.append(numpy_helper.from_array(values, self.node.output[0]))
        self.gone = True

    def reduce(self, op: str, tensor: str, axes: list[int]) -> str:
        """A reduction that keeps its axes, which moved from an attribute to an input."""
        if self.opset >= (13 if op == "ReduceSum" else 18):
            return self.emit(op, tensor, axes)
        return self.emit(op, tensor, axes=axes)


Rule = Callable[[Site], None]


def _constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    return {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t
        for node in graph.node
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }


def _apply(rule: Rule, site: Site) -> None:
    try:
        rule(site)
    except Unsupported as fault:
        raise UnsupportedNode(site.node, str(fault), site.opset) from None


def rewrite(model: onnx.ModelProto, rule: Rule, opset: int | None = None) -> onnx.ModelProto:
    """A copy in which `rule` has seen every node. One for which it writes nothing stays.

    `opset` is what the rule writes, and what the copy is stamped with.
    """
    opset = opset or opset_of(model)
    values = typed_values(model)
    model = copy_of(model)

    def visit(graph: onnx.GraphProto, outer: ChainMap[str, onnx.TensorProto]) -> None:
        constants = outer.new_child(_constants(graph))
        nodes = []
        for node in graph.node:
            for inner in subgraphs(node):
                visit(inner, constants)
            site = Site(node, opset, values, constants)
            _apply(rule, site)
            nodes += site.nodes or ([] if site.gone else [node])
            graph.initializer.extend(site.tensors)
        del graph.node[:]
        graph.node.extend(nodes)

    visit(model.graph, ChainMap())
    for entry in model.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = opset
    tidy(model.graph)
    return model


def inspect(model: onnx.ModelProto, rule: Rule) -> None:
    """Show every node to a rule that only looks, and may refuse."""
    values = typed_values(model)
    constants = ChainMap(*map(_constants, all_graphs(model.graph)))
    for node in all_nodes(model.graph):
        _apply(rule, Site(node, opset_of(model), values, constants))
