"""Which ops, types and op versions a runtime has."""

from dataclasses import dataclass
from typing import Any

from edgekit.convert.tflite.graph import KernelMissing, Op, Tensor, Unsupported
from edgekit.convert.tflite.releases import NEWEST, Release, first_release

_F, _Q = {"float32": 1}, {"float32": 1, "quantized": 2}
_WHOLE = {"int32": 1, "int64": 1}
_MOVED = _Q | _WHOLE | {"uint8": 1, "int8": 2}
_CAST = dict.fromkeys(("float32", "int32", "int64", "uint8", "bool"), 1)

# Each op that the lowering writes: its options table, and the op version for each input type.
KERNELS: dict[str, tuple[str, dict[str, int]]] = {
    "ADD": ("Add", _Q | {"int32": 1, "int64": 4}),
    "ARG_MAX": ("ArgMax", _F | {"int32": 1, "uint8": 1, "quantized": 2}),
    "ARG_MIN": ("ArgMin", _F | {"int32": 1, "uint8": 1, "quantized": 2}),
    "AVERAGE_POOL_2D": ("Pool2D", _Q),
    "BATCH_MATMUL": ("BatchMatMul", _Q),
    "CAST": ("", _CAST | {"int8": 3}),
    "CONCATENATION": ("Concatenation", _MOVED | {"bool": 1}),
    "CONV_2D": ("Conv2D", _F | {"quantized": 3}),
    "CUMSUM": ("Cumsum", _F | _WHOLE),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2D", _F | {"quantized": 3}),
    "DEQUANTIZE": ("", {"quantized": 2, "float16": 3}),
    "DIV": ("Div", _F | {"int32": 1}),
    "FLOOR_MOD": ("", _WHOLE),
    "FULLY_CONNECTED": ("FullyConnected", _F | {"quantized": 4}),
    "GATHER": ("Gather", _MOVED | {"bool": 3}),
    "GELU": ("Gelu", _F),
    "HARD_SWISH": ("", _F | {"quantized": 1}),
    "LEAKY_RELU": ("LeakyRelu", _Q),
    "LOCAL_RESPONSE_NORMALIZATION": ("LocalResponseNormalization", _F),
    "MAX_POOL_2D": ("Pool2D", _Q),
    "MEAN": ("Reducer", _Q),
    "MIRROR_PAD": ("MirrorPad", _Q | _WHOLE),
    "MUL": ("Mul", _Q | {"int32": 1, "int64": 5}),
    "PAD": ("Pad", _Q | _WHOLE),
    "QUANTIZE": ("", {"float32": 1, "quantized": 2}),
    "RESHAPE": ("Reshape", dict.fromkeys([*_MOVED, "bool"], 1)),
    "RESIZE_BILINEAR": ("ResizeBilinear", _Q),
    "RESIZE_NEAREST_NEIGHBOR": ("ResizeNearestNeighbor", _Q),
    "SELECT_V2": ("", _F | _WHOLE),
    "SLICE": ("", _MOVED | {"bool": 1}),
    "SOFTMAX": ("Softmax", _F),
    "STRIDED_SLICE": ("StridedSlice", _MOVED | {"bool": 3}),
    "SUB": ("Sub", _Q | {"int32": 1, "int64": 4}),
    "TOPK_V2": ("", _F | _WHOLE),
    "TRANSPOSE": ("", _MOVED | {"bool": 3}),
    "TRANSPOSE_CONV": ("TransposeConv", _Q),
}
for _codes, _table, _kinds in (
    ("ABS CEIL COS ELU EXP FLOOR LOG POW PRELU ROUND RSQRT SIN SQRT", "", _F),
    ("LOGISTIC RELU RELU6 TANH", "", _Q),
    ("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL MAXIMUM MINIMUM NOT_EQUAL", "", _F | _WHOLE),
    ("LOGICAL_AND LOGICAL_NOT LOGICAL_OR", "", {"bool": 1}),
    ("REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", "Reducer", _F | _WHOLE),
):
    KERNELS |= dict.fromkeys(_codes.split(), (_table, _kinds))


# Arm NN 20.08 lacks these int8 kernels on CpuAcc, and pads with 0 and not the zero point.
_NOT_IN_EARLY_INT8 = {"HARD_SWISH", "LEAKY_RELU", "MEAN", "PAD"}


@dataclass(frozen=True)
class Dialect:
    """What one runtime reads."""

    name: str = "LiteRT"
    release: Release = NEWEST  # of TensorFlow Lite
    only: frozenset[str] | None = None  # for Arm NN, the ops that its parser knows
    early_armnn: bool = False  # before 23.08

    @property
    def xnnpack(self) -> bool:
        return self.only is None

    @property
    def transpose_rank(self) -> int:
        return 5 if self.xnnpack else 4

    @property
    def half_weights(self) -> bool:
        return not self.early_armnn

    def samples_as(self, code: str, options: dict[str, Any]) -> bool:
        """Arm NN's parser drops some of a resize's options without a word."""
        dropped = {"halfPixelCenters"}
        dropped |= {"alignCorners"} if code == "RESIZE_NEAREST_NEIGHBOR" else set()
        return self.xnnpack or not any(options.get(name) for name in dropped)

    def has(self, code: str, kind: str = "float32", version: int = 1) -> bool:
        known = code in KERNELS and kind in KERNELS[code][1]
        if not known or (self.only is not None and code not in self.only):
            return False
        if self.early_armnn and kind == "quantized" and code in _NOT_IN_EARLY_INT8:
            return False
        return first_release(code, max(version, KERNELS[code][1][kind])) <= self.release

    def version_of(self, op: Op) -> int:
        """The lowest op version that describes `op`, if this runtime has it."""
        kind = op.data_input.kind
        version = max(KERNELS[op.code][1].get(kind, 1), _version_for_features(op))
        if kind not in KERNELS[op.code][1]:
            raise Unsupported(f"{op.origin} needs {op.code} on {kind}, which is not lowered")
        if not self.xnnpack and _rank(op.outputs) > 5:
            raise KernelMissing(
                f"{op.origin} has more than 5 axes, which {self.name} does not parse"
            )
        if not self.has(op.code, kind, version):
            what = op.code if version == 1 else f"version {version} of {op.code}"
            raise KernelMissing(f"{op.origin} needs {what}, which {self.name} lacks")
        return version


def _rank(tensors: list[Tensor]) -> int:
    return max(len(tensor.shape) for tensor in tensors)


def _version_for_features(op: Op) -> int:
    code, options = op.code, op.options
    if code == "CONV_2D" and op.inputs[0].shape[3] != op.inputs[1].shape[3]:
        return 6  # groups
    if code == "DEPTHWISE_CONV_2D" and options["dilationHFactor"] * options["dilationWFactor"] > 1:
        return 2
    if code == "TRANSPOSE_CONV" and len(op.inputs) == 4:
        return 3  # a bias
    if code == "TRANSPOSE" and _rank(op.inputs) > 4:
        return 4
    if code.startswith("RESIZE") and options.get("halfPixelCenters"):
        return 3
    if code == "RESIZE_NEAREST_NEIGHBOR" and options.get("alignCorners"):
        return 3
    if code == "CAST":
        return KERNELS[code][1].get(op.outputs[0].kind, 1)
    return 1
