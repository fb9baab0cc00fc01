"""Tiny real models and pictures, made from seeds."""

import cv2
import numpy as np
import onnx
import yaml
from onnx import TensorProto, helper, numpy_helper

COLORS = {"red": (0, 0, 255), "green": (0, 255, 0), "blue": (255, 0, 0)}  # BGR


def make_model(nodes, inputs, outputs, constants=None, opset=13, ir_version=8):
    """`inputs` and `outputs` map names to shapes of float32 tensors; a shape may be None."""

    def values(shapes):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]

    tensors = [numpy_helper.from_array(np.asarray(v), n) for n, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", values(inputs), values(outputs), tensors)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def color_classifier(size=32, seed=0, width=8):
    """Conv, Relu, pooling and Gemm. It tells red (0), green (1) and blue (2) apart, given RGB."""
    random = np.random.default_rng(seed)
    kernel = random.normal(0, 0.01, (width, 3, 3, 3))
    kernel[:3] += np.eye(3)[:, :, None, None] / 9
    dense = random.normal(0, 0.05, (3, width)) + 6 * np.eye(3, width)
    constants = {"w": kernel, "b": np.zeros(width), "fc": dense, "fc_b": np.zeros(3)}
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["conv"], "conv", pads=[1] * 4, strides=[2, 2]),
        helper.make_node("Relu", ["conv"], ["relu"], "relu"),
        helper.make_node("GlobalAveragePool", ["relu"], ["pool"], "pool"),
        helper.make_node("Flatten", ["pool"], ["flat"], "flat"),
        helper.make_node("Gemm", ["flat", "fc", "fc_b"], ["logits"], "fc", transB=1),
    ]
    constants = {name: value.astype(np.float32) for name, value in constants.items()}
    return make_model(nodes, {"x": [1, 3, size, size]}, {"logits": [1, 3]}, constants)


def color_picture(name, seed=0, width=96, height=64):
    """A noisy BGR picture in which one colour prevails."""
    noise = np.random.default_rng(seed).uniform(0, 100, (height // 8, width // 8, 3))
    return (np.array(COLORS[name]) * 0.6 + cv2.resize(noise, (width, height))).astype(np.uint8)


def write_color_pictures(folder, each=8, seed=0):
    """Class folders: folder/red/0.jpg and so on."""
    for offset, name in enumerate(COLORS):
        (folder / name).mkdir(parents=True)
        for index in range(each):
            picture = color_picture(name, seed * 10_000 + offset * 1000 + index)
            cv2.imwrite(str(folder / name / f"{index}.jpg"), picture)
    return folder


def write_recipe(folder, model=None, file="recipe.yaml", **keys):
    """Write a recipe. `model` is a ModelProto to save beside it, or the text of that key."""
    folder.mkdir(parents=True, exist_ok=True)
    if model is None:
        model = color_classifier()
        keys.setdefault("output", {"labels": list(COLORS)})
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "model.onnx")
        model = "model.onnx"
    (folder / file).write_text(yaml.safe_dump({"model": str(model), **keys}))
    return folder / file
