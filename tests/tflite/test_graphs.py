"""What the written graph looks like, with its numbers checked each time."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

from edgekit.convert.tflite.flatbuffer import serialize
from edgekit.convert.tflite.half import halve_weights
from edgekit.convert.tflite.lower import lower
from edgekit.convert.tflite.reading import op_names, read_model, scales_of
from edgekit.convert.tflite.write import RULES
from edgekit.runtime.backends.tflite import TfliteBackend
from tests.support.models import color_classifier, make_model
from tests.tflite.lowering import (
    DIALECTS,
    assert_close,
    lowered_alike,
    on_litert,
    on_onnxruntime,
    ops_of,
    quantized,
    seeded_inputs,
)


def weights(*shape):
    return np.random.default_rng(0).normal(0, 0.3, shape).astype(np.float32)


def graph(nodes, constants, shape=(1, 3, 20, 20)):
    return make_model(nodes, {"x": shape}, {"y": None}, constants)


def test_equal_channels_height_and_width_are_not_mixed_up(tmp_path):
    nodes = [node("Conv", ["x", "w"], ["c"]), node("Reshape", ["c", "to"], ["y"])]
    lowered_alike(graph(nodes, {"w": weights(20, 3, 1, 1), "to": [1, 20, 400]}), tmp_path)


def test_padding_normalisation_and_activation_join_their_convolution(tmp_path):
    nodes = [
        node("Pad", ["x", "pads"], ["p"]),
        node("Conv", ["p", "w"], ["c"], strides=[2, 2]),
        node("BatchNormalization", ["c", "b", "b", "b", "v"], ["n"]),
        node("Relu", ["n"], ["r"]),
        node("Transpose", ["r"], ["y"], perm=[0, 2, 3, 1]),
    ]
    constants = {"pads": [0] * 6 + [1, 1], "w": weights(8, 3, 3, 3), "b": weights(8)}
    model = graph(nodes, constants | {"v": weights(8) ** 2 + 1})
    assert ops_of(lowered_alike(model, tmp_path)) == {"CONV_2D": 1}


@pytest.mark.parametrize("int8", [False, True])
def test_a_focus_layer_is_one_convolution(int8, tmp_path):
    corners = {"a": [0, 0], "b": [1, 0], "c": [0, 1], "d": [1, 1]}
    nodes = [node("Slice", ["x", f"at_{k}", "end", "axes", "step"], [k]) for k in corners]
    nodes += [node("Concat", list(corners), ["s"], axis=1)]
    nodes += [node("Conv", ["s", "w"], ["y"], pads=[1] * 4)]
    constants = {"end": [99, 99], "axes": [2, 3], "step": [2, 2], "w": weights(8, 12, 3, 3)}
    model = graph(nodes, constants | {f"at_{k}": at for k, at in corners.items()})
    path = lowered_alike(
        quantized(model) if int8 else model, tmp_path, within=0.02 if int8 else 1e-4
    )
    assert not {"STRIDED_SLICE", "CONCATENATION"} & set(ops_of(path))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_spelled_out_gelu_is_one_op_only_where_the_runtime_has_it(dialect, tmp_path):
    nodes = [node("Div", ["x", "root"], ["u"]), node("Erf", ["u"], ["e"])]
    nodes += [node("Add", ["e", "one"], ["g"]), node("Mul", ["x", "g"], ["m"])]
    nodes += [node("Mul", ["m", "half"], ["y"])]
    constants = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    ops = ops_of(lowered_alike(graph(nodes, constants, (1, 64)), tmp_path, dialect, within=1e-5))
    assert (ops == {"GELU": 1}) == (dialect in ("litert", "tflite-2.14"))


@pytest.mark.parametrize(("dialect", "convolutions"), [("tflite-2.14", 1), ("tflite-2.7", 2)])
def test_groups_are_split_for_a_runtime_without_them(dialect, convolutions, tmp_path):
    model = graph(
        [node("Conv", ["x", "w"], ["y"], group=2)], {"w": weights(4, 3, 3, 3)}, (1, 6, 8, 8)
    )
    assert ops_of(lowered_alike(model, tmp_path, dialect))["CONV_2D"] == convolutions


def test_indices_survive_an_end_to_end_head(tmp_path):
    nodes = [node("TopK", ["x", "k"], ["top", "at"]), node("Div", ["at", "n"], ["row"])]
    nodes += [node("Mod", ["at", "n"], ["id"]), node("GatherElements", ["x", "row"], ["g"], axis=1)]
    nodes += [node("Cast", ["id"], ["f"], to=TensorProto.FLOAT)]
    nodes += [node("Concat", ["top", "g", "f"], ["y"], axis=0)]
    lowered_alike(graph(nodes, {"k": [5], "n": 7}, (1, 70)), tmp_path, "tflite-2.7")


@pytest.mark.parametrize("signed", [True, False])
def test_int8_is_one_partition_with_one_scale_for_dense_weights(signed, tmp_path):
    rules = replace(RULES, signed=signed, per_channel_matmul=True)  # as in a user's own Q/DQ file
    path = lowered_alike(quantized(color_classifier(), rules=rules), tmp_path, within=0.03)
    model = read_model(path)
    ops = dict(zip(op_names(model), model.subgraphs[0].operators, strict=True))
    tensors = model.subgraphs[0].tensors
    scales = [scales_of(tensors[ops[name].inputs[1]]) for name in ("CONV_2D", "FULLY_CONNECTED")]
    assert [len(own) for own in scales] == [8, 1]
    assert ops_of(path)["QUANTIZE"] == ops_of(path)["DEQUANTIZE"] == 1
    described = TfliteBackend(str(path)).describe()
    assert (described["partitions"], described["delegated"]) == (1, described["ops"])


def test_a_layer_that_the_quantizer_keeps_in_float_stays_so(tmp_path):
    nodes = [node("Conv", [a, "w"], [b], b) for a, b in ("xa", "ab", "by")]
    model = quantized(graph(nodes, {"w": weights(3, 3, 3, 3)}), keep_float={"b"})
    model = read_model(lowered_alike(model, tmp_path, within=0.03))
    ops, tensors = model.subgraphs[0].operators, model.subgraphs[0].tensors
    layers = [op for name, op in zip(op_names(model), ops, strict=True) if name == "CONV_2D"]
    assert [bool(scales_of(tensors[op.inputs[1]])) for op in layers] == [True, False, True]


@pytest.mark.parametrize("gain", [1e6, 1e-7])
def test_weights_outside_the_range_of_fp16_stay_fp32(gain, tmp_path):
    nodes = [node("Conv", ["x", "w"], ["a"]), node("Conv", ["a", "far"], ["y"])]
    model = graph(nodes, {"w": weights(3, 3, 3, 3), "far": weights(3, 3, 3, 3) * np.float32(gain)})
    lowered, path = lower(model, DIALECTS["litert"], True), tmp_path / "model.tflite"
    assert halve_weights(lowered) == 1
    path.write_bytes(serialize(lowered, DIALECTS["litert"]))
    inputs = seeded_inputs(model)
    actual, expected = on_litert(path, inputs), on_onnxruntime(model, inputs)
    assert_close({"y": actual["y"] / gain}, {"y": expected["y"] / gain}, within=2e-3)


@pytest.mark.parametrize("axis", [1, -1])
def test_a_softmax_over_many_pairs_is_a_logistic(tmp_path, axis):
    nodes = [node("Mul", ["x", "k"], ["m"]), node("Softmax", ["m"], ["y"], axis=axis)]
    ops = ops_of(lowered_alike(graph(nodes, {"k": np.float32(60)}, (1, 2, 50, 2)), tmp_path))
    assert "LOGISTIC" in ops and "SOFTMAX" not in ops
