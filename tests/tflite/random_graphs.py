"""Small random ONNX graphs, each the same for its seed.

Lengths are often equal on purpose, so that a mix-up of axes changes numbers and not shapes.
"""

import math
import random

import numpy as np
from onnx import helper

from edgekit.convert.graph.edit import tidy
from tests.support.models import make_model
from tests.tflite.lowering import on_onnxruntime


class Drawing:
    """Each public method appends a step to the tensor `x` of shape `s`, and gives the result."""

    def __init__(self, seed):
        self._draw, self._values = random.Random(seed), np.random.default_rng(seed)
        self._nodes, self._constants = [], {}
        self._input = [1, *(self._draw.choice([4, 4, 6, 6, 7, 8]) for _ in range(3))]
        self._shapes = {"x": tuple(self._input)}

    def _node(self, op, *inputs, outputs=1, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array, value = np.asarray(value), f"c{len(self._constants)}"
                self._constants[value] = array.astype("f4") if array.dtype.kind == "f" else array
            names.append(value)
        results = [f"t{len(self._nodes)}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(op, names, results, results[0], **attributes))
        return self._draw.choice(results)

    def _weights(self, *shape):
        return self._values.normal(size=shape) / math.sqrt(math.prod(shape[1:]))

    def _pick(self, *choices):
        return self._draw.choice(choices)

    def _some(self, count, *choices):
        return [self._pick(*choices) for _ in range(count)]

    def _axis(self, s):
        return self._draw.randrange(-len(s), len(s))

    def _window(self, s):
        kernel = [min(self._pick(1, 2, 3, 3), n) for n in s[2:]]
        pads = [self._draw.randrange(k) for k in kernel * 2]
        return {
            "kernel_shape": kernel,
            "pads": pads,
            "strides": self._some(len(kernel), 1, 1, 2, 3),
        }

    def conv(self, x, s):
        groups = self._pick(1, 1, s[1], math.gcd(s[1], 2))
        window, outputs = self._window(s), groups * (self._pick(1, 2) if groups > 2 else 4)
        weights = self._weights(outputs, s[1] // groups, *window["kernel_shape"])
        bias = self._pick([], [self._weights(outputs)])
        dilations = self._some(len(s) - 2, 1, 1, 2)
        return self._node("Conv", x, weights, *bias, group=groups, dilations=dilations, **window)

    def conv_transpose(self, x, s):
        groups, window = self._pick(1, math.gcd(s[1], 2)), self._window(s)
        weights = self._weights(s[1], 2, *window["kernel_shape"])
        window["output_padding"] = [self._draw.randrange(n) for n in window["strides"]]
        bias = self._pick([], [self._weights(2 * groups)])
        return self._node("ConvTranspose", x, weights, *bias, group=groups, **window)

    def pool(self, x, s):
        op = self._pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool")
        options = self._window(s) | {"ceil_mode": self._pick(0, 1)}
        if op == "AveragePool":  # older onnxruntimes divide wrongly with both
            options["count_include_pad"] = self._pick(0, 1 - options["ceil_mode"])
        return self._node(op, x, **({} if op.startswith("Global") else options))

    def activation(self, x, s):
        op = self._pick("Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid")
        op = self._pick(
            op, op, "Clip", "PRelu", "SiLU", self._pick("Elu", "Erf", "Abs", "Softplus")
        )
        if op == "SiLU":
            return self._node("Mul", x, self._node("Sigmoid", x))
        operands = {"Clip": self._pick([0.0, 6.0], [-0.5, 0.7])}
        operands["PRelu"] = [self._weights(s[1], *[1] * (len(s) - 2))]
        return self._node(op, x, *operands.get(op, []))

    def arithmetic(self, x, s):
        shape = [self._pick(1, n) for n in s][self._draw.randrange(len(s)) :]
        earlier = [name for name, other in self._shapes.items() if other == s]
        pooled = self._node("ReduceMean", x, axes=[self._axis(s)])
        other = self._pick(self._values.normal(size=shape), self._pick(*earlier), pooled)
        operands = self._draw.sample([x, other], 2)
        return self._node(self._pick("Add", "Add", "Mul", "Sub", "Max"), *operands)

    def transpose(self, x, s):
        return self._node("Transpose", x, perm=self._draw.sample(range(len(s)), len(s)))

    def reshape(self, x, s):
        rest, shape = math.prod(s), [1]
        for _ in range(self._pick(1, 2, 2, 3, 4)):
            shape.append(self._pick(*(n for n in (1, 2, 2, 3, 4, 6, 7) if rest % n == 0)))
            rest //= shape[-1]
        shape.insert(self._draw.randint(1, len(shape)), -1)
        return self._node("Reshape", x, shape)

    def shuffle(self, x, s):
        x = self._node("Reshape", x, [s[0], 2, -1, *s[2:]])
        x = self._node("Transpose", x, perm=[0, 2, 1, *range(3, len(s) + 1)])
        return self._node("Reshape", x, list(s))

    def blocks(self, x, s):
        if self._pick(0, 1):
            return self._node("SpaceToDepth", x, blocksize=2)
        return self._node("DepthToSpace", x, blocksize=2, mode=self._pick("DCR", "CRD"))

    def concat(self, x, s):
        earlier = [name for name, other in self._shapes.items() if other == s]
        others = self._some(self._pick(1, 2, 5), *earlier)
        return self._node("Concat", x, *others, axis=self._axis(s))

    def cut(self, x, s):
        axis, kind = self._axis(s), self._pick("Slice", "Split", "Gather")
        if kind == "Split":
            return self._node(kind, x, [1, s[axis] - 1], outputs=2, axis=axis)
        if kind == "Gather":
            indices = self._values.integers(-s[axis], s[axis], self._pick((), (2,), (6,)))
            return self._node(kind, x, indices, axis=axis)
        bounds = self._pick((0, 99, 2), (1, 99, 2), (1, -1, 1), (-1, -99, -1), (0, 3, 1))
        return self._node(kind, x, [bounds[0]], [bounds[1]], [axis], [bounds[2]])

    def pad(self, x, s):
        pads = [*[0, 0], *self._some(len(s) - 2, 0, 1, 2), *[0, 0], *self._some(len(s) - 2, 0, 1)]
        mode = self._pick("constant", "constant", "reflect", "edge")
        return self._node("Pad", x, pads, self._pick(0.0, 0.0, 1.5), mode=mode)

    def resize(self, x, s):
        sampling = self._pick("asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel")
        options = {
            "coordinate_transformation_mode": sampling,
            "mode": self._pick("nearest", "linear"),
        }
        options["nearest_mode"] = self._pick("floor", "floor", "round_prefer_floor")
        sizes = [self._pick(2 * n, 2 * n, 4 * n, 5) for n in s[2:]]
        return self._node("Resize", x, "", "", [*s[:2], *sizes], **options)

    def reduce(self, x, s):
        axes = self._draw.sample(range(len(s)), self._pick(1, 1, 2))
        op, keep = self._pick("ReduceMean", "ReduceMax", "ReduceSum"), self._pick(0, 1, 1)
        if op == "ReduceSum":
            return self._node(op, x, axes, keepdims=keep)
        return self._node(op, x, axes=axes, keepdims=keep)

    def normalise(self, x, s):
        op = self._pick("Softmax", "LayerNormalization", "BatchNormalization")
        if op == "Softmax":
            return self._node(op, x, axis=self._axis(s))
        if op == "LayerNormalization":
            return self._node(op, x, self._weights(s[-1]), self._weights(s[-1]), epsilon=0.1)
        return self._node(op, x, *self._values.uniform(0.5, 2, (4, s[1])))

    def matmul(self, x, s):
        if self._pick(0, 0, 1):
            turned = self._node("Transpose", x, perm=[*range(len(s) - 2), len(s) - 1, len(s) - 2])
            return self._node("MatMul", self._node("Tanh", x), turned)
        x = self._node("MatMul", x, self._weights(4, s[-1]).T)
        return self._node("Add", x, self._weights(4))

    def _model(self, outputs):
        shapes = dict.fromkeys(outputs)
        return make_model(self._nodes, {"x": self._input}, shapes, self._constants, opset=17)

    def _grow(self, x, steps):
        """The next tensor, or `x` again if the step that was drawn does not fit it."""
        count, zeros = len(self._nodes), {"x": np.zeros(self._input, np.float32)}
        step, shape = self._pick(*steps), self._shapes[x]
        if step in ("conv", "conv_transpose", "pool") and len(shape) not in (3, 4):
            return x
        result = getattr(self, step)(x, shape)
        try:
            array = on_onnxruntime(self._model([result]), zeros)[result]
        except Exception:
            array = np.zeros(0)
        if not 1 < array.size < 5000 or array.ndim < 2:
            del self._nodes[count:]
            return x
        self._shapes[result] = array.shape
        return result


STEPS = [name for name in vars(Drawing) if not name.startswith("_")]
STEPS += ["conv", "conv", "activation", "transpose", "reshape"]
CNN_STEPS = ["conv"] * 5 + ["activation"] * 3 + ["pool", "concat", "arithmetic", "resize", "cut"]
CNN_STEPS += ["pad", "shuffle", "matmul"]


def random_graph(seed, steps=STEPS, length=6):
    """Its outputs are the last tensor and one from the way there."""
    drawing, tensors = Drawing(seed), ["x"]
    for _ in range(100 * length):  # a few seeds reach a tensor that no step fits
        if (result := drawing._grow(tensors[-1], steps)) != tensors[-1]:
            tensors.append(result)
        if len(tensors) > length:
            break
    model = drawing._model([tensors[-1], drawing._pick(*tensors[1:-1])])
    tidy(model.graph)
    return model
