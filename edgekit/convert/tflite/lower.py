"""From a cleaned ONNX graph to a TFLite graph."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from edgekit.convert.graph.clean import NEWEST_OPSET
from edgekit.convert.graph.edit import (
    consumers,
    dtype_of,
    node_name,
    opset_of,
    producers,
    reads,
    shape_of,
)
from edgekit.convert.graph.expansions import EXPANSIONS
from edgekit.convert.graph.rewrite import Site, UnsupportedNode, rewrite
from edgekit.convert.tflite.builder import Builder, literal
from edgekit.convert.tflite.fuse import fuse
from edgekit.convert.tflite.graph import Graph, Tensor, Unsupported, drop_unused
from edgekit.convert.tflite.int8 import make_int8
from edgekit.convert.tflite.kernels import KERNELS, Dialect
from edgekit.convert.tflite.node import Node, Scope
from edgekit.convert.tflite.ops import HANDLERS, KEEP_GRID
from edgekit.convert.tflite.ops.windows import NHWC
from edgekit.convert.tflite.views import View, pick, view_of

EXPANDED = EXPANSIONS.keys() - HANDLERS.keys()


def lower(model: onnx.ModelProto, dialect: Dialect, channels_last: bool = False) -> Graph:
    """Outputs keep their names, shapes and types. With `channels_last`, NCHW inputs turn NHWC.

    The model has static shapes, sorted nodes and opset 13 or newer. Raises `Unsupported`.
    """
    _refuse_newer_attributes(model)
    model = _expanded(model)
    source, builder = model.graph, Builder(dialect)
    views = {t.name: literal(numpy_helper.to_array(t), None) for t in source.initializer}
    scope = Scope(views, producers(source), consumers(source), {o.name for o in source.output})
    for value in source.input:
        views[value.name] = _input(value, channels_last)
        builder.graph.inputs.append(views[value.name].tensor)
    for proto in source.node:
        builder.origin = _named(proto)
        try:
            results = _lower_node(builder, Node(proto, scope), opset_of(model))
            for name in proto.output[len(results) :]:
                if name and (scope.users.get(name) or name in scope.outputs):
                    raise Unsupported(f"has an optional output, {name}, which is not lowered")
        except Unsupported as error:
            raise Unsupported(f"{builder.origin} {error}") from None
        views.update(zip(proto.output, results, strict=False))
    for value in source.output:
        builder.origin = f"output {value.name}"
        builder.graph.outputs.append(_output(builder, views[value.name], value.name))
    graph = builder.graph
    drop_unused(graph)
    fuse(graph)
    make_int8(graph, dialect)
    return graph


def _refuse_newer_attributes(model: onnx.ModelProto) -> None:
    """An attribute that a later opset added would be ignored, and change the numbers."""
    for node in model.graph.node if opset_of(model) > NEWEST_OPSET else ():
        if onnx.defs.has(node.op_type, NEWEST_OPSET):
            known = onnx.defs.get_schema(node.op_type, NEWEST_OPSET).attributes
            if new := [a.name for a in node.attribute if a.name not in known]:
                raise Unsupported(f"{_named(node)} has {new[0]}, which is not lowered")


def _named(node: onnx.NodeProto) -> str:
    return f"node {node_name(node)} ({node.op_type})"


def _expanded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Ops with no function of their own, written in those that have one."""

    def rule(site: Site) -> None:
        if site.node.op_type in EXPANDED and site.node.domain in ("", "ai.onnx"):
            EXPANSIONS[site.node.op_type](site)

    try:
        return (
            rewrite(model, rule) if any(n.op_type in EXPANDED for n in model.graph.node) else model
        )
    except UnsupportedNode as error:
        raise Unsupported(f"{error.what}, which is not lowered") from None


def _input(value: onnx.ValueInfoProto, channels_last: bool) -> View:
    shape = tuple(length or 0 for length in shape_of(value))
    if not value.type.HasField("tensor_type") or 0 in shape:
        raise Unsupported(f"input {value.name} is not a tensor of a fixed size above 0")
    if dtype_of(value).name not in KERNELS["RESHAPE"][1]:
        raise Unsupported(f"input {value.name} is of type {dtype_of(value)}, which is not lowered")
    order = NHWC if channels_last and len(shape) == 4 else range(len(shape))
    return view_of(Tensor(pick(shape, order), dtype_of(value), name=value.name), shape, order)


def _output(builder: Builder, view: View, name: str) -> Tensor:
    if view.size == 0:
        raise Unsupported(f"output {name} is empty")
    tensor = builder.store(builder.cast(view, view.dtype), shape=view.shape)
    if tensor.name or tensor.data is not None:  # it has a role already, or no op would write it
        tensor = builder.copy(tensor, view.shape)
    tensor.name = name
    return tensor


def _lower_node(builder: Builder, node: Node, opset: int) -> Sequence[View]:
    standard, views = node.proto.domain in ("", "ai.onnx"), node.scope.views
    known = [views[name] for name in reads(node.proto) if name in views]
    if standard and all(view.is_constant for view in known):
        keeps = node.op == "DequantizeLinear" or any(v.tensor.steps is not None for v in known)
        if not (keeps and node.op in KEEP_GRID):
            return _evaluate(node, opset)
    if not standard or node.op not in HANDLERS:
        raise Unsupported("is an op that edgekit does not lower to TFLite")
    results = HANDLERS[node.op](builder, node)
    return [results] if isinstance(results, View) else results


def _evaluate(node: Node, opset: int) -> list[View]:
    """A node of constants is computed now."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and most graphs have none

    if node.op.startswith("Random") or node.op in ("Bernoulli", "Multinomial"):
        raise Unsupported("gives random numbers, which no conversion reproduces")
    views = node.scope.views
    feeds = {name: views[name].array for name in reads(node.proto) if name in views}
    values = [onnx.ValueInfoProto(name=name) for name in (*feeds, *filter(None, node.proto.output))]
    graph = onnx.helper.make_graph([node.proto], "fold", values[: len(feeds)], values[len(feeds) :])
    try:
        results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
        return [literal(np.asarray(result), None) for result in results]
    except Exception as error:
        raise Unsupported(f"has constant inputs, but could not be computed ({error})") from error
