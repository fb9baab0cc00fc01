"""fp16: which nodes cannot bear it, the graph that has it, and what that graph would compute."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgekit.convert.graph.clean import widen_to_float32
from edgekit.convert.graph.edit import attributes, consumers, copy_of, reads, subgraphs, tidy
from edgekit.convert.graph.rewrite import tensors_of

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
LARGEST = 65504 / 4  # the pictures that were tried are not the worst that a camera will see
SMALLEST = 2.0**-14  # below this fp16 loses its digits, and then becomes 0
WHOLE = 2048  # fp16 counts no further without gaps
QDQ = ("QuantizeLinear", "DequantizeLinear")
# Inputs that are settings, and that ONNX wants in float32 whatever the data's type.
_SETTINGS = {"Resize": 1, "Dropout": 1, "QuantizeLinear": 1, "DequantizeLinear": 1}
# ONNX has no fp16 form of these, or it is said in an attribute.
_FLOAT_ONLY = {"Celu", "Constant", "ConstantOfShape", "EyeLike", "NonMaxSuppression", "Range"}
_MOVES = {
    "Concat",
    "Flatten",
    "Gather",
    "MaxPool",
    "Relu",
    "Reshape",
    "Slice",
    "Split",
    "Transpose",
}


def _data(node: onnx.NodeProto) -> list[str]:
    return list(node.input[: _SETTINGS.get(node.op_type)])


def out_of_range(model: onnx.ModelProto, peaks: dict[str, float]) -> set[int]:
    """The places of the nodes that read or write values which fp16 cannot hold."""
    floats, counts, found = tensors_of(model, FLOAT), set[str](), set[int]()
    for place, node in enumerate(model.graph.node):
        # A Clip's bounds are often float32's own limits, and mean no bound.
        inputs = node.input[:1] if node.op_type == "Clip" else _data(node)
        from_integer = node.op_type == "Cast" and node.input[0] not in floats
        if from_integer or counts.intersection(inputs):
            counts |= {
                name for name in node.output if name in floats and peaks.get(name, 0) > WHOLE
            }
        for name in floats.intersection((*inputs, *node.output)):
            if name in counts or peaks.get(name, 0) > LARGEST or 0 < peaks.get(name, 0) < SMALLEST:
                found.add(place)
    return found


def normalisations(model: onnx.ModelProto) -> set[int]:
    """The places of a written-out variance and its use. Squares overflow from 256 on."""
    nodes, users = list(model.graph.node), consumers(model.graph)
    places = {node.output[0]: place for place, node in enumerate(nodes)}
    found = set()
    for node in nodes:
        if node.op_type == "Pow" or (node.op_type == "Mul" and node.input[0] == node.input[1]):
            chain = [node]
            for op in ("ReduceMean", "Add", "Sqrt", "Div"):
                if [user.op_type for user in users[chain[-1].output[0]]] == [op]:
                    chain += users[chain[-1].output[0]]
            if len(chain) > 1 and chain[1].op_type == "ReduceMean":
                found |= {places[link.output[0]] for link in chain}
    return found


def _narrowed(values: np.ndarray) -> np.ndarray:
    limit = np.finfo(np.float16).max
    return np.where(np.isinf(values), values, np.clip(values, -limit, limit)).astype(np.float16)


def to_half(model: onnx.ModelProto, kept: set[int]) -> onnx.ModelProto:
    """A copy that computes in fp16, but for the nodes at `kept`. Its input and outputs stay."""
    floats, model = tensors_of(model, FLOAT), copy_of(model)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    forms: dict[tuple[str, int], str] = {
        (name, FLOAT): name for name in (*constants, *(value.name for value in graph.input))
    }
    nodes = []

    def form(name: str, kind: int) -> str:
        """The tensor in that type: float32 under its own name, fp16 under a longer one."""
        if name not in floats:
            return name
        if (name, kind) not in forms:
            forms[name, kind] = new = f"{name}/fp16" if kind == HALF else name
            if name in constants:
                values = _narrowed(numpy_helper.to_array(constants[name]))
                graph.initializer.append(numpy_helper.from_array(values, new))
            else:
                other = forms[name, FLOAT if kind == HALF else HALF]
                nodes.append(helper.make_node("Cast", [other], [new], f"{new}/cast", to=kind))
        return forms[name, kind]

    for place, node in enumerate(graph.node):
        fixed = node.op_type in _FLOAT_ONLY or node.op_type.startswith("Random")
        kind = FLOAT if place in kept or fixed or any(subgraphs(node)) else HALF
        if kind == FLOAT:
            for name in reads(node):
                if (name, HALF) in forms:
                    form(name, FLOAT)
        else:
            count = len(_data(node))
            node.input[:] = [
                form(n, HALF if i < count else FLOAT) for i, n in enumerate(node.input)
            ]
            if node.op_type == "Cast" and attributes(node)["to"] == FLOAT:
                next(a for a in node.attribute if a.name == "to").i = HALF
        for index, name in enumerate(node.output):
            if name in floats:
                forms[name, kind] = node.output[index] = f"{name}/fp16" if kind == HALF else name
        nodes.append(node)
    for output in graph.output:
        form(output.name, FLOAT)
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    tidy(graph)
    return model


def emulate_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """A float32 graph that rounds and overflows wherever `model` holds an fp16 tensor.

    Given the fp16 graph itself, onnxruntime's CPU kernels would quietly stay in float32.
    """
    halves, model = tensors_of(model, HALF), copy_of(model)
    graph = model.graph
    widen_to_float32(graph)
    for node in list(graph.node):
        for index, name in enumerate(node.output):
            if name in halves and node.op_type not in _MOVES:
                node.output[index], narrow = f"{name}/exact", f"{name}/rounded"
                graph.node.append(helper.make_node("Cast", [node.output[index]], [narrow], to=HALF))
                graph.node.append(helper.make_node("Cast", [narrow], [name], to=FLOAT))
    tidy(graph)
    return model
