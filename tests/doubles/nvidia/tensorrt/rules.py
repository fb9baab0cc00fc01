"""What each release's parser refuses, written apart from the converter's own list."""

import onnx
from onnx import TensorProto, helper, numpy_helper

from .release import RELEASE

NEWEST_OPSET = 13 if RELEASE < (8, 5) else 17 if RELEASE < (10,) else 20
_NEVER = """
    AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow
    CenterCropPad Col2Im Compress ConcatFromSequence ConvInteger DFT Det DynamicQuantizeLinear
    HammingWindow HannWindow ImageDecoder MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
    Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement QLinearConv
    QLinearMatMul RegexFullMatch STFT SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap SoftmaxCrossEntropyLoss SplitToSequence StringConcat
    StringNormalizer StringSplit TfIdfVectorizer Unique"""
_BEFORE = {
    (8, 5): """GridSample HardSwish MeanVarianceNormalization Mod NonZero OneHot RandomNormal
        RandomNormalLike RoiAlign Shrink Trilu Xor""",
    (8, 6): "GroupNormalization IsInf LayerNormalization",
    (10,): "CastLike DeformConv Gelu Hardmax Mish",
}
LACKS = set(" ".join([_NEVER] + [ops for first, ops in _BEFORE.items() if first > RELEASE]).split())


def kinds_of(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.value_info, *graph.input, *graph.output]
    kinds = {value.name: value.type.tensor_type.elem_type for value in values}
    kinds.update((tensor.name, tensor.data_type) for tensor in graph.initializer)
    return kinds


def _quantization_fault(node, constants, kinds):
    if len(node.input) < 3 and RELEASE < (8, 6):
        return "This version of TensorRT requires 3 inputs"
    scale, zero = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
    if zero.any() or zero.dtype != "int8":
        return "only symmetric int8 quantization is supported"
    if not (scale > 0).all() or scale.size != zero.size:
        return "scales must be positive, and as many as the zero points"
    stored = node.input[0] in constants and kinds[node.input[0]] != TensorProto.FLOAT
    if stored and (RELEASE < (10,) or kinds[node.input[0]] == TensorProto.INT32):
        return "only activation types allowed as input to this layer"
    return None


def fault(node, opset, constants, kinds):
    """Why the parser would stop at this node, or None."""
    op = node.op_type
    settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    used = {kinds.get(name) for name in (*node.input, *node.output)}
    if op in LACKS or node.domain:
        return "Plugin not found, are the plugin name, version, and namespace correct?"
    if opset > NEWEST_OPSET:  # the real parser would misread the ops that have changed since
        return f"opset {opset} is newer than this parser"
    if op in ("QuantizeLinear", "DequantizeLinear"):
        return _quantization_fault(node, constants, kinds)
    if TensorProto.UINT8 in used and (op != "Cast" or RELEASE < (8, 5)):
        return "UINT8 can only be cast, at the network's edge"
    if op.endswith("Pool") and set(settings.get("dilations", [1])) != {1}:
        return "dilations other than 1 are not supported"
    if op == "Resize" and (settings.get("antialias") or node.input[-1] == ""):
        return "antialiasing and empty sizes are not supported"
    pads = constants.get(node.input[1]) if op == "Pad" else None
    if pads is not None and numpy_helper.to_array(pads).min() < 0:
        return "Failed to convert padding!"
    if op == "GridSample" and settings.get("mode") in (b"linear", b"cubic"):
        return "the real parser would sample the nearest pixel"
    if op == "Trilu" and "upper" not in settings:
        return "the real parser would keep the lower triangle"
    if RELEASE < (8, 5):
        if op == "Resize" and settings.get("mode") == b"cubic":
            return "cubic interpolation is not supported"
        if op == "Gemm" and node.input[1] in constants and len(node.input) < 3:
            return "a fully connected layer needs outputs"
        if op == "Cast" and settings["to"] == TensorProto.BOOL:
            return "an identity layer cannot give BOOL"
    return None
