"""Lowers a model to a file and runs it, without a recipe around it."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

from edgekit.config.profile import Runtime
from edgekit.convert.targets import armnn, tflite
from edgekit.convert.tflite.flatbuffer import serialize
from edgekit.convert.tflite.lower import lower
from edgekit.convert.tflite.reading import op_names, read_model
from edgekit.convert.tflite.write import RULES
from edgekit.runtime.backends.tflite import TfliteBackend
from tests.support.quantized import quantize_graph

DIALECTS = {
    "litert": tflite.dialect_of(Runtime(wheel="ai-edge-litert")),
    "tflite-2.14": tflite.dialect_of(Runtime(wheel="tflite-runtime", version="2.14.0")),
    "tflite-2.7": tflite.dialect_of(Runtime(wheel="tflite-runtime", version="2.7.0")),
    "armnn-23.08": armnn.dialect_of(Runtime(version="23.08")),
    "armnn-20.08": armnn.dialect_of(Runtime(version="20.08")),
}


def write(model, path, dialect="litert", channels_last=True):
    path.write_bytes(serialize(lower(model, DIALECTS[dialect], channels_last), DIALECTS[dialect]))
    return path


def channels_last(inputs):
    return {
        name: np.ascontiguousarray(array.transpose(0, 2, 3, 1)) if array.ndim == 4 else array
        for name, array in inputs.items()
    }


def seeded_inputs(model, seed=0):
    random = np.random.default_rng(seed)
    shapes = {
        v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in model.graph.input
    }
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def on_onnxruntime(model, inputs):
    """Node by node: its fusions have faults of their own, and its int8 kernels saturate."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    arrays = ort.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return {value.name: array for value, array in zip(model.graph.output, arrays, strict=True)}


def quantized(model, **options):
    """With the one quantizer's Q/DQ, calibrated on seeded inputs."""
    batches = [seeded_inputs(model, seed)["x"] for seed in range(3)]
    model = onnx.shape_inference.infer_shapes(model)
    return quantize_graph(model, lambda: iter(batches), options.pop("rules", RULES), **options)


def on_litert(path, inputs):
    return TfliteBackend(str(path), 1).run(channels_last(inputs))


def ops_of(path):
    return Counter(op_names(read_model(path)))


def assert_close(actual, expected, within=1e-4):
    """`within` is a share of each output's largest value."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (wanted.shape, wanted.dtype), name
        largest = max(float(np.abs(wanted.astype(float)).max()), 0.1)
        np.testing.assert_allclose(
            actual[name], wanted, rtol=0, atol=within * largest, err_msg=name
        )


def lowered_alike(model, folder, dialect="litert", within=1e-4):
    """Check a model against onnxruntime, and give its file."""
    path, inputs = write(model, folder / "model.tflite", dialect), seeded_inputs(model)
    assert_close(on_litert(path, inputs), on_onnxruntime(model, inputs), within)
    return path
