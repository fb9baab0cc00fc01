"""ONNX's own node test cases, in the form that a cleaned graph has."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper, version_converter

from edgekit.convert.graph.edit import copy_of, keep_only, opset_of
from edgekit.convert.tflite.lower import EXPANDED
from edgekit.convert.tflite.ops import HANDLERS

CLAIMED = sorted({*HANDLERS, *EXPANDED})


@cache
def _all_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases()


def cases_of(op):
    return [c for c in _all_cases() if [node.op_type for node in c.model.graph.node] == [op]]


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _narrowed(values, arrays):
    """Some ops have only float64 cases, and would otherwise go unchecked."""
    for value in values:
        if value.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return [a.astype(np.float32) if a.dtype == np.float64 else a for a in arrays]


def forms_of(case):
    """Each a model with its inputs and outputs: all inputs varying, and only the first.

    Real graphs hold weights, shapes and axes as constants, and the cases hold them as inputs.
    """
    given, wanted = ([_array(value) for value in values] for values in case.data_sets[0])
    model = copy_of(case.model)
    if not all(isinstance(value, np.ndarray | np.generic) for value in given):
        yield model, {}, {}
        return
    if opset_of(model) < 13:
        model = version_converter.convert_version(model, 13)
    if model.graph.node[0].op_type not in ("Cast", "CastLike"):  # their point is the type
        given, wanted = _narrowed(model.graph.input, given), _narrowed(model.graph.output, wanted)
    inputs = {v.name: np.asarray(a) for v, a in zip(model.graph.input, given, strict=True)}
    outputs = {v.name: np.asarray(a) for v, a in zip(model.graph.output, wanted, strict=True)}
    yield model, inputs, outputs
    if len(inputs) > 1:
        fixed, (first, *others) = copy_of(model), inputs
        fixed.graph.initializer.extend(numpy_helper.from_array(inputs[n], n) for n in others)
        keep_only(fixed.graph.input, [first])
        yield fixed, {first: inputs[first]}, outputs
