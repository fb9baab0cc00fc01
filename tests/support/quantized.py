"""Q/DQ graphs for tests of what reads them."""

import onnx

from edgekit.convert.quantize.calibrate import calibrate, mixed_graph


def quantize_graph(model, inputs, rules, keep_float=()):
    """Quantize with no search. `keep_float` names layers, by node or by output."""
    calibrated = calibrate(model, inputs, rules)
    int8 = [
        key
        for key, layer in calibrated.layers.items()
        if key.removesuffix("/even") not in keep_float and layer.name not in keep_float
    ]
    graph = mixed_graph(calibrated, int8, "min-max")
    return onnx.shape_inference.infer_shapes(graph, data_prop=True)
