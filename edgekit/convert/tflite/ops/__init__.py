"""One function an ONNX op. Its docstring is its row in docs/tflite.md."""

from edgekit.convert.tflite.node import Handler
from edgekit.convert.tflite.ops import (
    activations,
    arithmetic,
    convolution,
    indexing,
    matrices,
    movement,
    pooling,
    quantized,
    reductions,
    resize,
)

HANDLERS: dict[str, Handler] = {
    **activations.HANDLERS,
    **arithmetic.HANDLERS,
    **convolution.HANDLERS,
    **indexing.HANDLERS,
    **matrices.HANDLERS,
    **movement.HANDLERS,
    **pooling.HANDLERS,
    **quantized.HANDLERS,
    **reductions.HANDLERS,
    **resize.HANDLERS,
}
# On rounded weights these run as they do on any tensor, which keeps the quantizer's grid known.
KEEP_GRID = {"DequantizeLinear", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose"}
KEEP_GRID |= {"Unsqueeze"}
