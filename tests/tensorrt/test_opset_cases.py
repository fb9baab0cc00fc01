"""Every rewrite against ONNX's own node test cases, whose expected outputs are the standard's."""

import warnings
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

from edgekit.convert.graph.clean import NEWEST_OPSET, set_ir_version
from edgekit.convert.graph.edit import copy_of, opset_of
from edgekit.convert.graph.expansions import EXPANSIONS
from edgekit.convert.graph.opset import lower_opset
from edgekit.convert.graph.rewrite import UnsupportedNode, rewrite

pytestmark = pytest.mark.slow  # ONNX computes all of its cases when they are collected
PLAIN = {np.dtype(name) for name in ("float32", "int64", "int32", "int8", "uint8", "bool")}


@pytest.fixture(scope="module")
def cases():
    """As a cleaned graph has them: one input, and the rest constants."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collected = collect_testcases()
    found = []
    for case in collected:
        inputs, outputs = case.data_sets[0]
        arrays = all(getattr(value, "dtype", "") in PLAIN for value in (*inputs, *outputs))
        if not (arrays and inputs and len(case.model.graph.node) == 1):
            continue
        model, op = copy_of(case.model), case.model.graph.node[0].op_type
        if model.graph.node[0].domain or op in ("Bernoulli", "Dropout", "RandomUniformLike"):
            continue
        for value, array in zip(model.graph.input[1:], inputs[1:], strict=True):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        del model.graph.input[1:]
        if op == "LayerNormalization":  # its cases also ask for statistics that only training uses
            del model.graph.output[1:], model.graph.node[0].output[1:]
            outputs = outputs[:1]
        model.opset_import[0].version = min(max(opset_of(model), 13), NEWEST_OPSET)
        set_ir_version(model)
        feed = {model.graph.input[0].name: np.asarray(inputs[0])}
        if fault(model, feed, outputs) is None:  # onnxruntime itself has the op right
            found.append((case.name, op, model, feed, outputs))
    return found


def fault(model, feed, expected):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        onnx.checker.check_model(model)
        actual = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4, strict=True)
    except Exception as error:
        return str(error)[:300]
    return None


@pytest.mark.parametrize("opset", [13, 15, 17, 19, 21])
def test_a_lowered_case_is_right_or_refused(cases, opset):
    faults, lowered = {}, 0
    for name, _, model, feed, outputs in cases:
        if opset_of(model) <= opset:
            continue
        try:
            old = lower_opset(model, opset)
        except UnsupportedNode:
            continue
        assert opset_of(old) == opset
        lowered += 1
        if found := fault(old, feed, outputs):
            faults[name] = found
    assert not faults, "\n".join(map(str, faults.items()))
    assert lowered > 200


def test_every_expansion_is_right(cases):
    faults, checked = {}, Counter()
    for name, op, model, feed, outputs in cases:
        if op not in EXPANSIONS:
            continue
        try:
            expanded = rewrite(model, EXPANSIONS[op])
        except UnsupportedNode:
            continue
        checked[op] += 1
        if found := fault(expanded, feed, outputs):
            faults[name] = found
    assert not faults, "\n".join(map(str, faults.items()))
    assert set(EXPANSIONS) - set(checked) <= {"CastLike"}  # its cases are all of rarer types
