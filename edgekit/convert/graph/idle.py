"""Removes copies that exporters leave behind, and that onnxruntime's optimiser does not."""

import numpy as np
import onnx
from onnx import numpy_helper

from edgekit.convert.graph.edit import add_constant, producers, reads, shape_of, subgraphs
from edgekit.convert.graph.rewrite import typed_values

# They do nothing if their result has the type and shape of their first input.
_IDLE_IF_SAME = frozenset({"Add", "Cast", "Concat", "Expand", "Pad", "Reshape", "Slice", "Tile"})

Stored = dict[str, onnx.TensorProto]


def drop_copies(model: onnx.ModelProto) -> None:
    """The nodes are in order. Those that fall out of use are left for `tidy`."""
    graph, values = model.graph, typed_values(model)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    fixed = {name for node in graph.node if any(subgraphs(node)) for name in reads(node)}
    fixed |= {value.name for value in (*graph.input, *graph.output)} | stored.keys()
    makers = producers(graph)
    for node in list(graph.node):
        if _is_idle(node, values, stored):
            given, result = node.input[0], node.output[0]
            if not {given, result} <= fixed:
                graph.node.remove(node)
                _rename(graph, *((given, result) if result in fixed else (result, given)))
        elif node.op_type == "Slice" and node.input[0] in values:
            rank = len(shape_of(values[node.input[0]]))
            _join_slices(graph, makers.get(node.input[0]), node, rank, stored)


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            if old in names:
                names[:] = [new if name == old else name for name in names]


def _is_idle(node: onnx.NodeProto, values: dict[str, onnx.ValueInfoProto], stored: Stored) -> bool:
    def all_are(name: str, number: int) -> bool:
        return name in stored and bool((numpy_helper.to_array(stored[name]) == number).all())

    if node.op_type not in _IDLE_IF_SAME or node.domain:
        return False
    given, result = values.get(node.input[0]), values.get(node.output[0])
    if not given or not result or given.type != result.type:
        return False
    if not given.type.tensor_type.HasField("shape") or None in shape_of(given):
        return False
    if node.op_type == "Slice":  # or else it reverses
        return not any(node.input[4:]) or all_are(node.input[4], 1)
    return node.op_type not in ("Add", "Pad") or all_are(node.input[1], 0)


def _bounds(node: onnx.NodeProto | None, stored: Stored) -> np.ndarray | None:
    """A Slice's starts, ends, axes and steps, as rows."""
    if node is None or node.op_type != "Slice" or node.domain:
        return None
    names = [*node.input[1:], "", ""][:4]
    if any(name and name not in stored for name in names):
        return None
    count = stored[names[0]].dims[0]
    usual = [None, None, np.arange(count), np.ones(count, np.int64)]
    rows = [numpy_helper.to_array(stored[n]) if n else u for n, u in zip(names, usual, strict=True)]
    return np.array(rows, np.int64)


def _join_slices(
    graph: onnx.GraphProto,
    first: onnx.NodeProto | None,
    second: onnx.NodeProto,
    rank: int,
    stored: Stored,
) -> None:
    """``x[::2, ::2]`` is exported as a Slice for each axis."""
    earlier, later = _bounds(first, stored), _bounds(second, stored)
    if first is None or earlier is None or later is None or not rank:
        return
    bounds = np.hstack([earlier, later])
    if len(set(bounds[2] % rank)) == bounds.shape[1]:
        words = zip(("starts", "ends", "axes", "steps"), bounds, strict=True)
        names = [add_constant(graph, f"{second.output[0]}/{word}", row) for word, row in words]
        stored.update((tensor.name, tensor) for tensor in graph.initializer[-len(names) :])
        second.input[:] = [first.input[0], *names]
