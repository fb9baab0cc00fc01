"""Folds activations, and scales and shifts of each channel, into the op before them."""

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType

from edgekit.convert.tflite.graph import FLOAT, WEIGHTED, Graph, Op, Tensor, constant, readers

ACTIVATION = "fusedActivationFunction"
_TAKE_ACTIVATIONS = {"ADD", "SUB", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}


def fuse(graph: Graph) -> None:
    users = readers(graph)
    makers: dict[Tensor, Op] = {}
    kept = []
    for op in graph.ops:
        for tensor in op.inputs:
            before = makers.get(tensor)
            if before and users[tensor] == [op] and _absorb(before, op):
                before.outputs = op.outputs
                break
        else:
            before = op
            kept.append(op)
        makers[op.outputs[0]] = before
    graph.ops = kept


def _absorb(op: Op, after: Op) -> bool:
    result = op.outputs[0]
    if ACTIVATION in op.options or result.dtype != FLOAT or result.shape != after.outputs[0].shape:
        return False
    if after.code in ("RELU", "RELU6") and op.code in _TAKE_ACTIVATIONS:
        op.options[ACTIVATION] = getattr(ActivationFunctionType, after.code)
        return True
    if after.code not in ("ADD", "MUL") or op.code not in WEIGHTED.keys() & _TAKE_ACTIVATIONS:
        return False
    _, weights, bias = op.inputs
    by = next((tensor.data for tensor in after.inputs if tensor is not result), None)
    if by is None or by.size not in (1, by.shape[-1]) or not np.isfinite(by).all():
        return False
    assert weights.data is not None and bias.data is not None
    by = by.ravel()
    if after.code == "ADD":
        op.inputs[2] = constant(bias.data + by)
    elif weights.steps is None:
        shape = [-1 if axis == WEIGHTED[op.code] else 1 for axis in range(weights.data.ndim)]
        op.inputs[1:] = [constant(weights.data * by.reshape(shape)), constant(bias.data * by)]
    else:
        return False
    return True
