"""Activation functions."""

from math import isclose, pi, sqrt
from typing import Any

import numpy as np

from edgekit.convert.tflite.builder import Builder
from edgekit.convert.tflite.graph import FLOAT
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.broadcast import absolute, add, apply, clip, div, mul, sub
from edgekit.convert.tflite.views import View

# erf(x) = tanh(x * p(x * x)) for |x| <= 4. A weighted least-squares fit, highest power first.
_ERF: tuple[float, ...] = (1.5897065e-7, -5.9858626e-6, 8.9713569e-5, -6.2572198e-4, -1.8438115e-4)
_ERF += (0.10276548, 1.1283797)


def relu(b: Builder, node: Node) -> View:
    """RELU or RELU6, fused into the op before it. Other bounds are MAXIMUM and MINIMUM."""
    if node.op == "Relu":
        return clip(b, node[0], 0, None)

    def bound(index: int) -> Any:
        if not node.has(index) or not node[index].is_constant:
            return node[index] if node.has(index) else None
        value = node[index].array.item()
        is_open = value * (-1) ** index >= np.finfo(FLOAT).max
        return None if is_open else value

    return clip(b, node[0], bound(1), bound(2))


def _leaky(b: Builder, x: View, slope: Any) -> View:
    return add(b, b.unary("RELU", x), mul(b, apply(b, "MINIMUM", x, 0), slope))


def leaky_relu(b: Builder, node: Node) -> View:
    """LEAKY_RELU, or PRELU for a slope on each channel."""
    x = node[0]
    slope = (
        node.get("alpha", 0.01) if node.op != "PRelu" else node.scope.scalar(node.proto.input[1])
    )
    if slope is not None:
        if slope == 0:
            return b.unary("RELU", x)
        return b.unary("LEAKY_RELU", x, alpha=slope) if 0 < slope < 1 else _leaky(b, x, slope)
    if node[1].is_constant and node[1].size in node[1].shape and b.dialect.has("PRELU"):
        result = apply(b, "PRELU", x, node[1])
        op = result.tensor.maker
        if op and len(result.tensor.shape) == 4 and op.inputs[1].shape[-1] == node[1].size:
            return result
    return _leaky(b, x, node[1])


def _elu(b: Builder, x: View, alpha: float, inner: float = 1) -> View:
    if alpha == inner == 1 and b.dialect.has("ELU"):
        return b.unary("ELU", x)
    below = b.unary("EXP", mul(b, apply(b, "MINIMUM", x, 0), inner))
    return add(b, b.unary("RELU", x), mul(b, add(b, below, -1), alpha))


def elu(b: Builder, node: Node) -> View:
    """ELU, or EXP and arithmetic."""
    if node.op == "Selu":
        return mul(b, _elu(b, node[0], node.get("alpha", 1.6732632)), node.get("gamma", 1.050701))
    alpha = node.get("alpha", 1)
    return _elu(b, node[0], alpha, 1 / alpha if node.op == "Celu" else 1)


def hard_sigmoid(b: Builder, node: Node) -> View:
    """ADD with a fused RELU6, and MUL."""
    gain = 6 * node.get("alpha", 0.2)
    x = mul(b, node[0], 1 if isclose(gain, 1, rel_tol=1e-6) else gain)
    return mul(b, b.unary("RELU6", add(b, x, 6 * node.get("beta", 0.5))), 1 / 6)


def hard_swish(b: Builder, node: Node) -> View:
    """HARD_SWISH."""
    return b.unary("HARD_SWISH", node[0])


def _tanh_of_odd_polynomial(b: Builder, x: View, coefficients: tuple[float, ...]) -> View:
    square = mul(b, x, x)
    total = add(b, mul(b, square, coefficients[0]), coefficients[1])
    for coefficient in coefficients[2:]:
        total = add(b, mul(b, total, square), coefficient)
    return b.unary("TANH", mul(b, total, x))


def _erf(b: Builder, x: View) -> View:
    return _tanh_of_odd_polynomial(b, clip(b, x, -4, 4), _ERF)


def erf(b: Builder, node: Node) -> View:
    """TANH of a polynomial, within 1e-6."""
    return _erf(b, node[0])


def gelu(b: Builder, node: Node) -> View:
    """GELU, or TANH of a polynomial where the runtime lacks it."""
    x, approximate = node[0], node.get("approximate") == "tanh"
    if b.dialect.has("GELU"):
        return b.unary("GELU", x, approximate=approximate)
    if approximate:
        gate = _tanh_of_odd_polynomial(b, x, (0.044715 * sqrt(2 / pi), sqrt(2 / pi)))
    else:
        gate = _erf(b, mul(b, x, sqrt(0.5)))
    return mul(b, mul(b, x, 0.5), add(b, gate, 1))


def smooth(b: Builder, node: Node) -> View:
    """Written with LOGISTIC, EXP, LOG and arithmetic, in forms that do not overflow."""
    x = node[0]
    if node.op == "Swish":
        return mul(b, x, b.unary("LOGISTIC", mul(b, x, node.get("alpha", 1))))
    if node.op == "Softsign":
        return div(b, x, add(b, absolute(b, x), 1))
    if node.op == "Mish":  # tanh(softplus(x)) = 2 s (1 - s / 2) / (1 + (1 - s)^2), s = sigmoid(x)
        s = b.unary("LOGISTIC", x)
        above = mul(b, s, sub(b, 2, s))
        return mul(b, x, div(b, above, sub(b, 2, above)))
    tail = b.unary("LOG", add(b, b.unary("EXP", mul(b, absolute(b, x), -1)), 1))
    return add(b, b.unary("RELU", x), tail)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("Clip", "Relu"), relu),
    **dict.fromkeys(("LeakyRelu", "PRelu"), leaky_relu),
    **dict.fromkeys(("Celu", "Elu", "Selu"), elu),
    **dict.fromkeys(("Mish", "Softplus", "Softsign", "Swish"), smooth),
    "Erf": erf,
    "Gelu": gelu,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": hard_swish,
}
