"""How large each tensor of a graph gets."""

from collections.abc import Iterable

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from edgekit.convert.graph.edit import copy_of
from edgekit.convert.graph.rewrite import typed_values

_MEASURED = (TensorProto.FLOAT, TensorProto.INT64)
_TO_PEAK: dict[str, dict] = {
    "Cast": {"to": TensorProto.FLOAT},
    "Abs": {},
    "ReduceMax": {"keepdims": 0},
}


def literal_session(model: onnx.ModelProto) -> ort.InferenceSession:
    """A session that computes Q/DQ as it is written, not with this CPU's own int8 kernels."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _peak(values: np.ndarray) -> float:
    """Infinities are left out: a mask holds them on purpose, and every float type has them."""
    return float(np.abs(values[np.isfinite(values)].astype(np.float64)).max(initial=0))


def tensor_peaks(model: onnx.ModelProto, inputs: Iterable[np.ndarray]) -> dict[str, float]:
    """The largest magnitude of every float32 and int64 tensor, constants included."""
    values, probe = typed_values(model), copy_of(model)
    graph = probe.graph
    peaks = {
        t.name: _peak(numpy_helper.to_array(t))
        for t in graph.initializer
        if t.data_type in _MEASURED
    }
    names = [
        name
        for name in (graph.input[0].name, *(name for node in graph.node for name in node.output))
        if name in values and values[name].type.tensor_type.elem_type in _MEASURED
    ]
    # Reduced inside the graph: all of a large model's tensors would not fit in memory at once.
    del graph.output[:]
    for name in names:
        last = name
        for op, settings in _TO_PEAK.items():
            graph.node.append(helper.make_node(op, [last], [f"{name}/peak/{op}"], **settings))
            last = graph.node[-1].output[0]
        graph.output.append(helper.make_tensor_value_info(last, TensorProto.FLOAT, []))
    session = literal_session(probe)
    found = np.zeros(len(names))
    for tensor in inputs:
        found = np.fmax(found, session.run(None, {graph.input[0].name: tensor}))
    return peaks | dict(zip(names, found.tolist(), strict=True))
