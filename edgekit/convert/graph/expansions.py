"""Newer and rarer ops, written with the plain ones that every runtime has."""

import math

import numpy as np
from onnx import TensorProto

from edgekit.convert.graph.rewrite import Rule, Site, Unsupported
from edgekit.convert.graph.sampling import grid_sample


def crop_first(site: Site) -> None:
    """A Pad with negative amounts, which TensorRT and ExecuTorch refuse, becomes Slice and Pad."""
    if not site.is_constant(site.input(1)) or (pads := site.constant(1, "pads")).min() >= 0:
        return
    before, after = np.minimum(pads, 0).reshape(2, -1)
    axes = site.input(3) or list(range(len(before)))
    cropped = site.emit("Slice", site.input(0), -before, np.where(after, after, 2**31 - 1), axes)
    site.finish("Pad", cropped, np.maximum(pads, 0), *site.node.input[2:], **site.attributes)


def _hard_swish(site: Site) -> None:
    x = site.input(0)
    site.finish("Mul", x, site.emit("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def _mish(site: Site) -> None:
    x = site.input(0)
    site.finish("Mul", x, site.emit("Tanh", site.emit("Softplus", x)))


def _gelu(site: Site) -> None:
    """In the order that PyTorch exports, which runtimes know and fuse again."""
    x, emit = site.input(0), site.emit
    if site.attributes.get("approximate") == "tanh":
        cubic = emit("Add", x, emit("Mul", emit("Mul", emit("Mul", x, x), x), 0.044715))
        curve = emit("Tanh", emit("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = emit("Erf", emit("Div", x, math.sqrt(2)))
    site.finish("Mul", emit("Mul", x, emit("Add", curve, 1)), 0.5)


def _over_root_mean_square(site: Site, x: str, axes: list[int], epsilon: float) -> str:
    square = site.reduce("ReduceMean", site.emit("Pow", x, 2), axes)
    return site.emit("Div", x, site.emit("Sqrt", site.emit("Add", square, epsilon)))


def _standardised(site: Site, x: str, axes: list[int], epsilon: float) -> str:
    centred = site.emit("Sub", x, site.reduce("ReduceMean", x, axes))
    return _over_root_mean_square(site, centred, axes, epsilon)


def _trailing_axes(site: Site) -> list[int]:
    axis = site.attributes.get("axis", -1)
    return list(range(axis if axis < 0 else axis - site.rank(site.input(0)), 0))


def _layer_normalization(site: Site) -> None:
    if any(site.node.output[1:]):
        raise Unsupported("that also returns its statistics")
    del site.node.output[1:]
    epsilon = site.attributes.get("epsilon", 1e-5)
    normal = _standardised(site, site.input(0), _trailing_axes(site), epsilon)
    if site.input(2):
        site.finish("Add", site.emit("Mul", normal, site.input(1)), site.input(2))
    else:
        site.finish("Mul", normal, site.input(1))


def _rms_normalization(site: Site) -> None:
    epsilon = site.attributes.get("epsilon", 1e-5)
    normal = _over_root_mean_square(site, site.input(0), _trailing_axes(site), epsilon)
    site.finish("Mul", normal, site.input(1))


def _group_normalization(site: Site) -> None:
    shape, groups = site.shape(site.input(0)), site.attributes["num_groups"]
    grouped = site.emit("Reshape", site.input(0), [shape[0], groups, -1])
    normal = _standardised(site, grouped, [2], site.attributes.get("epsilon", 1e-5))

    def by_channel(index: int) -> np.ndarray:
        values = site.constant(index, "scales")  # opset 18 has one a group, and 21 one a channel
        return np.repeat(values, shape[1] // values.size).reshape(-1, *[1] * (len(shape) - 2))

    scaled = site.emit("Mul", site.emit("Reshape", normal, shape), by_channel(1))
    site.finish("Add", scaled, by_channel(2))


def _mean_variance_normalization(site: Site) -> None:
    x, axes = site.input(0), site.attributes.get("axes", [0, 2, 3])
    centred = site.emit("Sub", x, site.reduce("ReduceMean", x, axes))
    spread = site.emit("Sqrt", site.reduce("ReduceMean", site.emit("Pow", centred, 2), axes))
    site.finish("Div", centred, site.emit("Add", spread, 1e-9))


def _attention(site: Site) -> None:
    settings, emit = site.attributes, site.emit
    if any(site.node.input[4:]) or any(site.node.output[1:]) or settings.get("softcap"):
        raise Unsupported("with a cache or a soft cap")
    del site.node.output[1:]
    flat = site.rank(site.input(0)) == 3

    def by_head(index: int, count: str) -> tuple[str, list[int]]:
        name, shape = site.input(index), site.shape(site.input(index))
        if not flat:
            return name, shape
        batch, length, heads = *shape[:2], settings[count]
        split = emit("Reshape", name, [batch, length, heads, -1])
        return emit("Transpose", split, perm=[0, 2, 1, 3]), [
            batch,
            heads,
            length,
            shape[2] // heads,
        ]

    query, (batch, heads, length, size) = by_head(0, "q_num_heads")
    key, (_, key_heads, key_length, _) = by_head(1, "kv_num_heads")
    value, _ = by_head(2, "kv_num_heads")
    mask = site.input(3)
    if key_heads != heads or (mask and site.shape(mask)[-1] != key_length):
        raise Unsupported("with grouped heads or a short mask")
    query = emit("Mul", query, settings.get("scale", size**-0.5))
    scores = emit("MatMul", query, emit("Transpose", key, perm=[0, 1, 3, 2]))
    if mask:
        is_switch = site.kind(mask) == TensorProto.BOOL
        scores = emit("Where", mask, scores, -np.inf) if is_switch else emit("Add", scores, mask)
    if settings.get("is_causal"):
        future = np.triu(np.full((length, key_length), -np.inf, site.dtype(site.input(0))), 1)
        scores = emit("Add", scores, future)
    weights = emit("Softmax", scores, axis=3)
    if mask:  # a row that is wholly masked gives zeros
        weights = emit("Where", emit("IsNaN", weights), 0, weights)
    if flat:
        joined = emit("Transpose", emit("MatMul", weights, value), perm=[0, 2, 1, 3])
        site.finish("Reshape", joined, [batch, length, -1])
    else:
        site.finish("MatMul", weights, value)


def _cast_like(site: Site) -> None:
    if not site.kind(site.input(1)):
        raise Unsupported("to an unknown type")
    site.finish("Cast", site.input(0), to=site.kind(site.input(1)))


def _trilu(site: Site) -> None:
    x = site.input(0)
    offset = site.constant(1, "offset").item() if site.input(1) else 0
    triangle = np.triu if site.attributes.get("upper", 1) else np.tril
    kept = triangle(np.ones(site.shape(x)[-2:], bool), offset)
    if site.kind(x) == TensorProto.BOOL:
        site.finish("And", kept, x)
    else:
        site.finish("Where", kept, x, 0)


def _mod(site: Site) -> None:
    x, y = site.node.input
    emit, quotient = site.emit, site.emit("Div", x, y)
    if site.dtype(x).kind == "f":
        quotient = emit("Mul", emit("Sign", quotient), emit("Floor", emit("Abs", quotient)))
    product = emit("Mul", quotient, y)
    if site.dtype(x).kind == "i" and not site.attributes.get("fmod"):
        # Integer division rounds towards zero, and this remainder takes the divisor's sign.
        rest = emit("Sub", x, product)
        opposed = emit(
            "Or",
            emit("And", emit("Less", rest, 0), emit("Greater", y, 0)),
            emit("And", emit("Greater", rest, 0), emit("Less", y, 0)),
        )
        product = emit("Where", opposed, emit("Sub", product, y), product)
    site.finish("Sub", x, product)


def _xor(site: Site) -> None:
    x, y = site.node.input
    site.finish("And", site.emit("Or", x, y), site.emit("Not", site.emit("And", x, y)))


def _is_inf(site: Site) -> None:
    x = site.input(0)
    largest = np.finfo(site.dtype(x)).max
    above = largest if site.attributes.get("detect_positive", 1) else np.inf
    below = -largest if site.attributes.get("detect_negative", 1) else -np.inf
    site.finish("Or", site.emit("Greater", x, above), site.emit("Less", x, below))


def _shrink(site: Site) -> None:
    x, emit = site.input(0), site.emit
    bias, limit = site.attributes.get("bias", 0.0), site.attributes.get("lambd", 0.5)
    upper = emit("Where", emit("Greater", x, limit), emit("Sub", x, bias), 0)
    site.finish("Where", emit("Less", x, -limit), emit("Add", x, bias), upper)


def _positions(count: int, axis: int, rank: int) -> np.ndarray:
    return np.arange(count, dtype=np.int64).reshape(-1, *[1] * (rank - 1 - axis % rank))


def _hardmax(site: Site) -> None:
    x, axis = site.input(0), site.attributes.get("axis", -1)
    shape = site.shape(x)
    best = site.emit("ArgMax", x, axis=axis)
    hit = site.emit("Equal", best, _positions(shape[axis], axis, len(shape)))
    site.finish("Cast", hit, to=site.kind(x))


def _one_hot(site: Site) -> None:
    depth, (off, on) = int(site.constant(1, "depth").item()), site.constant(2, "values")
    axis, emit = site.attributes.get("axis", -1), site.emit
    places = _positions(depth, axis, site.rank(site.input(0)) + 1)
    index = emit("Unsqueeze", emit("Cast", site.input(0), to=TensorProto.INT64), [axis])
    hit = emit("Or", emit("Equal", index, places), emit("Equal", index, places - depth))
    site.finish("Where", hit, on, off)


def _global_max_pool(site: Site) -> None:
    axes = list(range(2, site.rank(site.input(0))))
    site.finish("Identity", site.reduce("ReduceMax", site.input(0), axes))


def _lp_normalization(site: Site) -> None:
    x, axis = site.input(0), site.attributes.get("axis", -1)
    norm = site.reduce(f"ReduceL{site.attributes.get('p', 2)}", x, [axis])
    site.finish("Div", x, site.emit("Clip", norm, 1e-30))


def _space_to_depth(site: Site) -> None:
    batch, channels, height, width = site.shape(site.input(0))
    size = site.attributes["blocksize"]
    rows, columns = height // size, width // size
    blocks = site.emit("Reshape", site.input(0), [batch, channels, rows, size, columns, size])
    moved = site.emit("Transpose", blocks, perm=[0, 3, 5, 1, 2, 4])
    site.finish("Reshape", moved, [batch, -1, rows, columns])


EXPANSIONS: dict[str, Rule] = {
    "Attention": _attention,
    "CastLike": _cast_like,
    "Gelu": _gelu,
    "GlobalMaxPool": _global_max_pool,
    "GridSample": grid_sample,
    "GroupNormalization": _group_normalization,
    "HardSwish": _hard_swish,
    "Hardmax": _hardmax,
    "IsInf": _is_inf,
    "LayerNormalization": _layer_normalization,
    "LpNormalization": _lp_normalization,
    "MeanVarianceNormalization": _mean_variance_normalization,
    "Mish": _mish,
    "Mod": _mod,
    "OneHot": _one_hot,
    "RMSNormalization": _rms_normalization,
    "Shrink": _shrink,
    "SpaceToDepth": _space_to_depth,
    "Trilu": _trilu,
    "Xor": _xor,
}
