"""Folds constants, shape arithmetic and batch normalisation, with onnxruntime's optimiser."""

import math
import tempfile
from pathlib import Path

import onnx
import onnxruntime as ort

from edgekit.convert.graph.edit import attributes, opset_of, producers, tidy
from edgekit.convert.graph.idle import drop_copies

# onnxruntime's basic level writes standard ONNX. These parts of it suit only its own kernels.
_LEFT_OUT = [
    "MatMulAddFusion",  # wraps a transformer's every MatMul in a pair of Reshapes
    "MatMul_BatchNormalization_Fusion",
    "ReshapeFusion",  # gets some chains of Reshapes wrong
    "TransposeOptimizer",  # each target has its own idea of layout
    "SliceConcatToSpaceToDepthFusion",
    "GeluFusionL1",
    "LayerNormFusionL1",
    "DoubleQDQPairsRemover",  # a quantized source keeps its author's roundings
    "QDQPropagationTransformer",
    "WeightBiasQuantization",
]
_FIRST_WITH_HARD_SWISH = 14


def simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that computes the same in standard ops. `model` has a fixed input."""
    places = {name: at for at, node in enumerate(model.graph.node) for name in node.output}
    while True:
        # One call folds only so many rounds of shape arithmetic, and a deep transformer has more.
        before, model = len(model.graph.node), _optimised(model)
        nodes = model.graph.node
        if len(nodes) >= before or not any(node.op_type == "Shape" for node in nodes):
            break
    drop_copies(model)
    if opset_of(model) >= _FIRST_WITH_HARD_SWISH:
        _join_hard_swish(model.graph)
    # The source's order is the one in which its author knows the layers.
    model.graph.node.sort(key=lambda node: places.get(node.output[0], len(places)))
    tidy(model.graph)
    return model


def _optimised(model: onnx.ModelProto) -> onnx.ModelProto:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory(prefix="edgekit-graph-") as folder:
        path = Path(folder, "model.onnx")
        options.optimized_model_filepath = str(path)
        ort.InferenceSession(
            model.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=_LEFT_OUT,
            enable_fallback=False,  # it would try again with nothing left out
        )
        result = onnx.load_model_from_string(path.read_bytes())
    del result.opset_import[:]  # it lists every domain that onnxruntime knows
    result.opset_import.extend(model.opset_import)
    del result.graph.value_info[:]
    return result


def _join_hard_swish(graph: onnx.GraphProto) -> None:
    """onnxruntime spells it out, but the other runtimes have a kernel for it, in int8 too."""
    makers = producers(graph)
    for node in graph.node:
        for x, name in (node.input[:], node.input[::-1]) if node.op_type == "Mul" else ():
            gate = makers.get(name)
            if gate is None or gate.op_type != "HardSigmoid" or gate.input[0] != x:
                continue
            line = {"alpha": 0.2, "beta": 0.5} | attributes(gate)
            if math.isclose(line["alpha"], 1 / 6, rel_tol=1e-6) and line["beta"] == 0.5:
                node.op_type, node.input[:] = "HardSwish", [x]
                break
