"""ONNX for ONNX Runtime on the board's CPU."""

import onnx

from edgekit.convert.graph.clean import NEWEST_OPSET
from edgekit.convert.graph.edit import opset_of
from edgekit.convert.graph.opset import lower_opset
from edgekit.convert.graph.pixels import fold_pixels
from edgekit.convert.job import Converted, Job, QuantRules
from edgekit.runtime.errors import InputError

MODEL_FILE = "model.onnx"
# The newest opset that each release reads.
_OPSETS = {(1, 6): 13, (1, 10): 15, (1, 12): 17, (1, 15): 19, (1, 19): 21, (1, 23): NEWEST_OPSET}
_X86_DOT_PRODUCTS = {"avx512_vnni", "avx_vnni"}


def quant_rules(job: Job) -> QuantRules:
    # Without VNNI, x86 adds pairs of products in 16 bits, which full-range weights overflow.
    saturates = job.profile.arch == "x86_64" and not _X86_DOT_PRODUCTS & {*job.profile.cpu.features}
    # With signed activations onnxruntime does not fuse its int8 kernels on x86.
    return QuantRules(signed=False, symmetric=False, dynamic_matmul=True, reduce_range=saturates)


def _newest_opset(job: Job) -> int:
    release = job.runtime.release or max(_OPSETS)
    readable = [opset for first, opset in _OPSETS.items() if first <= release]
    if not readable:
        raise InputError(
            f"{job.profile.name} has onnxruntime {job.runtime.version}, and edgekit needs 1.6 or "
            "newer. Upgrade it, or use another --target."
        )
    return max(readable)


def convert(job: Job) -> Converted:
    assert job.graph is not None
    if job.options:
        raise InputError(f"onnxruntime takes no options. Remove {', '.join(job.options)}.")
    model = lower_opset(job.graph, _newest_opset(job))
    model, feed = fold_pixels(model, job.source.task.input, job.source.feed)
    onnx.save(model, job.folder / MODEL_FILE)
    return Converted(MODEL_FILE, feed, details={"opset": opset_of(model)})
