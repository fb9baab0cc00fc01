"""What each TensorRT's ONNX parser takes, from its list of operators and from its source."""

import numpy as np
from onnx import TensorProto

from edgekit.convert.graph.expansions import EXPANSIONS, crop_first
from edgekit.convert.graph.rewrite import Site, Unsupported
from edgekit.convert.graph.sampling import resize_by_products

Release = tuple[int, ...]

OLDEST = (8, 2)
_NEW_OPS = {
    (8, 2): """
        Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
        Cast Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum
        DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten
        Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool
        Greater GreaterOrEqual HardSigmoid Identity If InstanceNormalization IsNaN LRN LSTM
        LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool
        Mean Min Mul Neg Not Or PRelu Pad Pow QuantizeLinear RNN RandomUniform RandomUniformLike
        Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean
        ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence Round
        Scan ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus
        Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK
        Transpose Unsqueeze Where""",
    # Trilu is left out: 8.5 takes three axes at most, and has `upper` off by default.
    # 8.2 reads NonMaxSuppression too, but pads its result, which changes the answers.
    (8, 5): """
        GridSample HardSwish MeanVarianceNormalization Mod NonMaxSuppression NonZero OneHot
        RandomNormal RandomNormalLike RoiAlign Shrink Xor""",
    (8, 6): "IsInf LayerNormalization",
    (10, 1): "CastLike DeformConv Hardmax Mish",
}
# 10 claims opset 20, which renamed GridSample's modes. Its parser takes the new names for nearest.
_OPSETS = {(8, 2): 13, (8, 5): 17, (10, 1): 19}
_MOST_AXES, _MOST_TOP_K = 8, 3840
_TYPES = {
    getattr(TensorProto, name)
    for name in ("UNDEFINED", "BOOL", "DOUBLE", "FLOAT", "FLOAT16", "INT32", "INT64")
}
_INTEGERS = (TensorProto.INT32, TensorProto.INT64)
_NO_INTEGERS_ON_8 = {"ArgMax", "ArgMin", "Gemm", "MatMul", "Pow", "PRelu", "Relu", "Resize", "TopK"}
_NO_BOOLEANS_ON_8_2 = {"DepthToSpace", "Equal", "Gather", "GatherElements", "GatherND"}
_CONSTANT_INPUTS = {
    "Conv": {2: "biases"},
    "ConvTranspose": {2: "biases"},
    "CumSum": {1: "axis"},
    "ReduceSum": {1: "axes"},
    "Slice": {3: "axes"},
    "Squeeze": {1: "axes"},
    "TopK": {1: "K"},
    "Unsqueeze": {1: "axes"},
}
_RESIZE_GRIDS = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")


def newest_opset(release: Release) -> int:
    return max(opset for first, opset in _OPSETS.items() if first <= release)


def known_ops(release: Release) -> set[str]:
    return {op for first, ops in _NEW_OPS.items() if first <= release for op in ops.split()}


def expand(site: Site, release: Release, known: set[str]) -> None:
    """A rule that writes what this TensorRT lacks, or misreads, in terms that it has."""
    node = site.node
    while node.input and not node.input[-1]:  # the parser counts inputs, and empty ones with them
        node.input.pop()
    if node.domain not in ("", "ai.onnx"):
        raise Unsupported(f"from {node.domain}")
    if node.op_type not in known:
        if node.op_type not in EXPANSIONS:
            raise Unsupported("")
        EXPANSIONS[node.op_type](site)
    elif node.op_type == "Resize":
        _resize(site, release)
    elif node.op_type == "Pad":
        crop_first(site)
    elif release < (8, 5) and node.op_type == "Gemm":
        _full_bias(site)
    elif release < (8, 5) and node.op_type == "Cast":
        _cast_to_boolean(site)


def _full_bias(site: Site) -> None:
    """8.2 takes the number of outputs from the length of the bias."""
    bias = site.input(2)
    if site.is_constant(site.input(1)) and (not bias or site.dims(bias) in ([], [1])):
        width = site.shape(site.input(1))[0 if site.attributes.get("transB") else 1]
        values = np.full(width, site.constant(2, "biases") if bias else 0, np.float32)
        site.finish("Gemm", *site.node.input[:2], values, **site.attributes)


def _cast_to_boolean(site: Site) -> None:
    if site.attributes["to"] == TensorProto.BOOL and site.kind(site.input(0)) != TensorProto.BOOL:
        site.finish("Not", site.emit("Equal", site.input(0), 0))


def _resize(site: Site, release: Release) -> None:
    """What TensorRT cannot interpolate becomes a matrix product along each axis."""
    settings = site.attributes
    plain = (
        (release >= (8, 5) or settings.get("mode") != "cubic")
        and settings.get("coordinate_transformation_mode", "half_pixel") in _RESIZE_GRIDS
        and settings.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        and not settings.get("antialias")
        and not settings.get("exclude_outside")
    )
    if not plain:
        resize_by_products(site)


def check(site: Site, release: Release) -> None:
    """A rule that writes nothing: it refuses what the parser would refuse on the board."""
    node, op, settings = site.node, site.node.op_type, site.attributes
    for name in (*node.input, *node.output):
        quantized = op.endswith("uantizeLinear") and site.kind(name) == TensorProto.INT8
        if site.kind(name) not in _TYPES and not quantized:
            raise Unsupported(f"on {site.dtype(name)} values")
        if len(site.dims(name) or ()) > _MOST_AXES:
            raise Unsupported(f"on more than {_MOST_AXES} axes")
    for index, what in _CONSTANT_INPUTS.get(op, {}).items():
        if site.input(index) and not site.is_constant(site.input(index)):
            raise Unsupported(f"with computed {what}")
    if op.endswith("Pool") and set(settings.get("dilations", [1])) != {1}:
        raise Unsupported("with dilation")
    if op in ("LayerNormalization", "MaxPool") and any(node.output[1:]):
        raise Unsupported("with a second output")
    if op == "TopK" and site.constant(1, "K").item() > _MOST_TOP_K:
        raise Unsupported(f"of more than {_MOST_TOP_K} values")
    if op == "GridSample" and site.rank(site.input(0)) != 4:
        raise Unsupported("on a volume")
    if settings.get("reduction", "none") != "none" and (op == "ScatterND" or release < (10,)):
        raise Unsupported("with a reduction")
    if op in ("GRU", "LSTM", "RNN") and settings.get("layout"):
        raise Unsupported("with the batch first")
    if release < (10,):
        _check_on_8(site, release)


def _check_on_8(site: Site, release: Release) -> None:
    op, kind = site.node.op_type, site.kind(site.input(1 if site.node.op_type == "Where" else 0))
    if op in _NO_INTEGERS_ON_8 and kind in _INTEGERS:
        raise Unsupported("on integers")
    if op == "Einsum" and "..." in site.attributes["equation"]:
        raise Unsupported("with an ellipsis")
    if op == "InstanceNormalization" and not all(map(site.is_constant, site.node.input[1:])):
        raise Unsupported("with computed scales")
    if release < (8, 5):
        if kind == TensorProto.BOOL and op in (*_NO_BOOLEANS_ON_8_2, "Where"):
            raise Unsupported("on booleans")
        if op.startswith("Conv") and not site.is_constant(site.input(1)):
            raise Unsupported("with computed weights")
