"""Small graphs for the quantizer, written a layer at a time."""

from collections import Counter

import cv2
import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from edgekit.convert.graph.clean import clean
from tests.support.models import make_model


class Net:
    def __init__(self, shape=(1, 3, 32, 32), seed=0):
        self.shape, self.random = list(shape), np.random.default_rng(seed)
        self.nodes, self.constants = [], {}

    def op(self, kind, *inputs, name=None, **settings):
        """Inputs are tensors' names, or values that become constants."""
        name = name or f"{kind.lower()}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [name], name, **settings))
        return name

    def _constant(self, value):
        value, name = np.asarray(value), f"constant{len(self.constants)}"
        self.constants[name] = value.astype(np.float32) if value.dtype.kind == "f" else value
        return name

    def conv(self, x, inputs, outputs, size=3, gains=1.0, takes=1.0, group=1, **settings):
        """`gains` scales each output channel, and `takes` each input channel."""
        shape = (outputs, inputs // group, size, size)
        gains = np.broadcast_to(gains, outputs)
        weights = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        weights *= gains[:, None, None, None] * np.reshape(takes, (-1, 1, 1))
        bias = self.random.normal(0, 0.1, outputs) * gains
        return self.op("Conv", x, weights, bias, pads=[size // 2] * 4, group=group, **settings)

    def silu(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def model(self, *outputs):
        made = make_model(self.nodes, {"x": self.shape}, dict.fromkeys(outputs), self.constants)
        return clean(made, simplified=False)

    def inputs(self, count=8, seed=1):
        """A function that gives the same tensors, from 0 to 1, each time."""

        def tensors():
            random = np.random.default_rng(seed)
            return (random.random(self.shape, np.float32) for _ in range(count))

        return tensors


def run(model, tensor):
    return ort.InferenceSession(model.SerializeToString()).run(None, {"x": tensor})


def fused_ops(model, folder):
    """The ops that onnxruntime really runs."""
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(folder / "fused.onnx")
    options.log_severity_level = 3
    ort.InferenceSession(model.SerializeToString(), options)
    return Counter(node.op_type for node in onnx.load(folder / "fused.onnx").graph.node)


def write_scenes(folder, count, seed=0):
    """Smooth pictures of random colours."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for index in range(count):
        cells = random.integers(0, 256, (4, 4, 3), np.uint8)
        cv2.imwrite(str(folder / f"{index}.png"), cv2.resize(cells, (32, 32)))
    return folder
