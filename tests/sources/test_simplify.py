import numpy as np
import onnx
import pytest

from edgekit.convert.graph.clean import clean
from tests.support.graphs import graph, node, weights
from tests.tflite.lowering import assert_close, on_onnxruntime, quantized, seeded_inputs
from tests.tflite.random_graphs import CNN_STEPS, random_graph


def ops_left(model):
    cleaned, inputs = clean(model), seeded_inputs(model)
    onnx.checker.check_model(cleaned)
    assert_close(on_onnxruntime(cleaned, inputs), on_onnxruntime(model, inputs))
    return [each.op_type for each in cleaned.graph.node]


@pytest.mark.parametrize("seed", [*range(60), 1665])
def test_a_random_graph_keeps_its_numbers(seed):
    ops_left(random_graph(seed))


@pytest.mark.parametrize("seed", range(10))
def test_a_quantized_graph_keeps_its_roundings(seed):
    model = quantized(random_graph(seed, CNN_STEPS, length=4))
    roundings = sum(each.op_type == "QuantizeLinear" for each in model.graph.node)
    assert ops_left(model).count("QuantizeLinear") == roundings


def test_batch_normalisation_and_shape_arithmetic_are_folded():
    nodes = [
        node("Conv", "x,w", "conv"),
        node("BatchNormalization", "conv,gain,shift,mean,variance", "normal"),
        node("HardSwish", "normal", "swish"),
        node("Shape", "swish", "sides", end=2),
        node("Concat", "sides,rest", "shape", axis=0),
        node("Reshape", "swish,shape", "tokens"),
        node("MatMul", "tokens,dense", "product"),
        node("Add", "product,bias", "y"),
    ]
    constants = {name: weights(4, seed=n) for n, name in enumerate(["gain", "shift", "mean"])}
    constants |= {"w": weights(4, 3, 3, 3), "variance": np.float32([1, 2, 3, 4]), "rest": [-1]}
    constants |= {"dense": weights(196, 5), "bias": weights(5)}
    assert ops_left(graph(nodes, constants)) == ["Conv", "HardSwish", "Reshape", "MatMul", "Add"]


BOUNDS = {"zero": [0], "one": [1], "two": [2], "three": [3], "back": [-1], "far": [99]}
BOUNDS |= {"before": [-99], "none": [0] * 8, "shift": [0, 0, 0, 1, 0, 0, 0, -1]}
BOUNDS |= {"zeros": np.zeros(16, np.float32), "wider": np.zeros((2, 1, 1, 1), np.float32)}


@pytest.mark.parametrize(
    ("op", "operands", "settings", "left"),
    [
        ("Cast", "", {"to": 1}, 0),
        ("Concat", "", {"axis": 1}, 0),
        ("Slice", ",zero,far,one", {}, 0),
        ("Slice", ",back,before,one,back", {}, 2),
        ("Pad", ",none", {}, 0),
        ("Pad", ",shift", {}, 2),
        ("Add", ",zeros", {}, 0),
        ("Add", ",wider", {}, 1),
    ],
)
def test_only_a_node_that_does_nothing_is_dropped(op, operands, settings, left):
    nodes = [
        node(op, "x" + operands, "first", **settings),
        node("Tanh", "first", "middle"),
        node(op, "middle" + operands, "y", **settings),
    ]
    assert ops_left(graph(nodes, BOUNDS)).count(op) == left


@pytest.mark.parametrize(("axis", "slices"), [("two", 1), ("three", 2), ("back", 2)])
def test_slices_of_different_axes_become_one(axis, slices):
    nodes = [
        node("Slice", "x,one,far,three,two", "columns"),
        node("Slice", f"columns,back,before,{axis},back", "y"),
    ]
    assert ops_left(graph(nodes, BOUNDS)) == ["Slice"] * slices


def test_zeros_padded_before_a_maximum_still_count():
    nodes = [
        node("Pad", "x,pads", "padded"),
        node("MaxPool", "padded", "y", kernel_shape=[2, 2]),
    ]
    ops_left(graph(nodes, {"pads": [0, 0, 1, 1] * 2}))
