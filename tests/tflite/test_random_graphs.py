"""Seeded random graphs give onnxruntime's numbers. EDGEKIT_TEST_SEEDS asks for more of them."""

import os

import pytest

from edgekit.convert.tflite.graph import Unsupported
from tests.tflite.lowering import (
    assert_close,
    on_litert,
    on_onnxruntime,
    quantized,
    seeded_inputs,
    write,
)
from tests.tflite.random_graphs import CNN_STEPS, random_graph

SEEDS = int(os.environ.get("EDGEKIT_TEST_SEEDS", 100))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_graph_keeps_its_numbers(seed, tmp_path):
    model = random_graph(seed)
    inputs = seeded_inputs(model, seed)
    expected = on_onnxruntime(model, inputs)
    for dialect in ("litert", "tflite-2.7", "armnn-23.08", "armnn-20.08"):
        try:
            path = write(model, tmp_path / f"{dialect}.tflite", dialect)
        except Unsupported as error:
            assert dialect.startswith("armnn") and "Arm NN" in str(error), error
        else:
            assert_close(on_litert(path, inputs), expected)


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_a_random_quantized_graph_keeps_its_numbers(seed, tmp_path):
    model = quantized(random_graph(seed, CNN_STEPS, length=4))
    inputs = seeded_inputs(model)
    actual = on_litert(write(model, tmp_path / "model.tflite"), inputs)
    assert_close(actual, on_onnxruntime(model, inputs), within=0.05)  # a few steps of 255
