"""ONNX for ONNX Runtime on the board's CPU."""

import onnx

from edgekit.convert.graph.clean import set_ir_version
from edgekit.convert.graph.edit import opset_of
from edgekit.convert.graph.pixels import fold_pixels
from edgekit.convert.job import Converted, Job, QuantRules

MODEL_FILE = "model.onnx"
# The first release that reads each opset.
_OPSETS = {(1, 6): 13, (1, 10): 15, (1, 12): 17, (1, 15): 19, (1, 19): 21, (1, 23): 23}


def quant_rules(job: Job) -> QuantRules:
    # With signed activations onnxruntime does not fuse its int8 kernels on x86.
    return QuantRules(signed=False, symmetric=False, dynamic_matmul=True)


def convert(job: Job) -> Converted:
    assert job.graph is not None
    model, feed = fold_pixels(job.graph, job.source.task.input, job.source.feed)
    set_ir_version(model)
    onnx.save(model, job.folder / MODEL_FILE)
    return Converted(MODEL_FILE, feed, details={"opset": opset_of(model)})
