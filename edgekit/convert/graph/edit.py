"""Small reads and edits that every ONNX rewrite needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def opset_of(model: onnx.ModelProto) -> int:
    return next((e.version for e in model.opset_import if e.domain in ("", "ai.onnx")), 0)


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """A node's attributes as Python values, with text decoded."""
    values = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def node_name(node: onnx.NodeProto) -> str:
    return str(node.name or node.output[0])


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Every node, those inside If, Loop and Scan included."""
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node uses, directly or from inside its subgraphs."""
    names = [name for name in node.input if name]
    for inner in subgraphs(node):
        names += [name for child in inner.node for name in reads(child)]
        names += [output.name for output in inner.output]
    return names


def producers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output if name}


def consumers(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    found: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in graph.node:
        for name in dict.fromkeys(reads(node)):
            found[name].append(node)
    return found


def constant(graph: onnx.GraphProto, name: str) -> np.ndarray | None:
    return next((numpy_helper.to_array(t) for t in graph.initializer if t.name == name), None)


def add_constant(graph: onnx.GraphProto, name: str, value: np.ndarray) -> str:
    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name


def shape_of(value: onnx.ValueInfoProto) -> list[int | None]:
    """None stands for an axis that is not fixed."""
    dims = value.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in dims]


def dtype_of(value: onnx.ValueInfoProto) -> np.dtype:
    return np.dtype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def keep_only(field: Any, names: Iterable[str]) -> None:
    """Drop the other entries of a repeated field, such as a graph's initializers."""
    wanted = set(names)
    for index in reversed(range(len(field))):
        if field[index].name not in wanted:
            del field[index]


def tidy(graph: onnx.GraphProto) -> None:
    """Sort the nodes so that each follows its inputs, and drop what no output needs."""
    nodes = list(graph.node)
    maker = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = [[maker[name] for name in reads(node) if name in maker] for node in nodes]
    live = {maker[output.name] for output in graph.output if output.name in maker}
    pending = list(live)
    while pending:
        fresh = set(needs[pending.pop()]) - live
        live |= fresh
        pending += fresh
    order: dict[int, None] = {}
    entered: set[int] = set()
    pending = sorted(live, reverse=True)  # nodes that are in order already stay so
    while pending:
        if pending[-1] in entered:
            order.setdefault(pending.pop())
        else:
            entered.add(pending[-1])
            pending += [index for index in reversed(needs[pending[-1]]) if index not in entered]
    del graph.node[:]
    graph.node.extend(nodes[index] for index in order)
    used = {name for node in graph.node for name in reads(node)} | {o.name for o in graph.output}
    keep_only(graph.initializer, used)
    keep_only(graph.value_info, used)
