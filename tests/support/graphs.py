"""Small graphs on a 16 x 16 picture."""

import numpy as np
import onnxruntime
from onnx import helper

from tests.support.models import make_model


def node(op, inputs, output, **settings):
    return helper.make_node(op, inputs.split(","), [output], f"/net/{output}", **settings)


def graph(nodes, constants=None, opset=17, **outputs):
    """`outputs` gives each one's element type; by default there is a float `y`."""
    shapes = dict.fromkeys(outputs or ["y"])
    model = make_model(nodes, {"x": [1, 3, 16, 16]}, shapes, constants, opset, ir_version=10)
    for output in model.graph.output:
        output.type.tensor_type.elem_type = outputs.get(output.name, 1)
    return model


def weights(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.5, shape).astype(np.float32)


def expected(model, tensor):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(
        zip([o.name for o in model.graph.output], session.run(None, {"x": tensor}), strict=True)
    )


def modern():
    """What today's exporters write, at opset 20: nearly every node needs a rewrite somewhere."""
    nodes = [
        node("Conv", "x,w", "conv", pads=[1] * 4),
        node("HardSwish", "conv", "swish"),
        node("Mish", "swish", "mish"),
        node("Trilu", "mish", "upper"),
        node("GridSample", "upper,grid", "sampled", mode="linear"),
        node("Resize", "sampled,,,sizes", "cubic", mode="cubic", axes=[2, 3]),
        node("Resize", "cubic,,half", "small", mode="linear", antialias=1),
        node("Pad", "small,pads,,last", "padded"),
        helper.make_node("Split", ["padded"], ["left", "right"], axis=3, num_outputs=2),
        node("Cast", "right", "mask", to=9),
        node("Where", "mask,left,right", "chosen"),
        node("LayerNormalization", "chosen,gain,shift", "normal"),
        node("Gelu", "normal", "gelu"),
        node("ReduceMean", "gelu,last", "mean", keepdims=0),
        node("Reshape", "mean,row", "flat", allowzero=1),
        node("Gemm", "flat,dense", "y"),
    ]
    constants = {
        "w": weights(4, 3, 3, 3),
        "grid": weights(1, 8, 8, 2, seed=1),
        "sizes": [12, 12],
        "half": np.float32([1, 1, 0.5, 0.5]),
        "pads": [3, -1],
        "last": [-1],
        "gain": weights(4, seed=2),
        "shift": weights(4, seed=3),
        "row": [1, 24],
        "dense": weights(24, 5, seed=4),
    }
    return graph(nodes, constants, opset=20)
