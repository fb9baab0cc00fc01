"""Arithmetic, comparisons and casts."""

from dataclasses import replace
from functools import reduce

import numpy as np
from onnx import helper

from edgekit.convert.tflite.builder import Builder, literal
from edgekit.convert.tflite.graph import BOOL, FLOAT, INT32, INT64, Unsupported
from edgekit.convert.tflite.kernels import KERNELS
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.broadcast import absolute, add, apply, div, mul, sub
from edgekit.convert.tflite.ops.gates import fused_gate
from edgekit.convert.tflite.views import View

_UNARY = {op: op.upper() for op in ("Ceil", "Cos", "Exp", "Floor", "Log", "Round", "Sin", "Sqrt")}
_UNARY |= {"Not": "LOGICAL_NOT", "Sigmoid": "LOGISTIC", "Tanh": "TANH"}
_FOLDED = {"Add": "ADD", "Sum": "ADD", "Sub": "SUB", "Max": "MAXIMUM", "Min": "MINIMUM"}
_FOLDED |= {"And": "LOGICAL_AND", "Or": "LOGICAL_OR", "Greater": "GREATER", "Less": "LESS"}
_FOLDED |= {"GreaterOrEqual": "GREATER_EQUAL", "LessOrEqual": "LESS_EQUAL"}


def unary(b: Builder, node: Node) -> View:
    """TFLite's op of the same meaning."""
    return b.unary(_UNARY[node.op], node[0])


def folded(b: Builder, node: Node) -> View:
    """TFLite's op of the same meaning, with broadcasting."""
    return reduce(lambda x, y: apply(b, _FOLDED[node.op], x, y), node.inputs)


def equality(b: Builder, node: Node) -> View:
    """EQUAL or NOT_EQUAL."""
    x, y = (b.cast(v, INT32) if v.dtype == BOOL else v for v in (node[0], node[-1]))
    return apply(b, "EQUAL" if node.op == "Equal" else "NOT_EQUAL", x, y)


def multiply(b: Builder, node: Node) -> View:
    """MUL. A GELU or a hard swish that is spelled out becomes one op."""
    return fused_gate(b, node) or mul(b, node[0], node[1])


def divide(b: Builder, node: Node) -> View:
    """DIV, or MUL by a constant's inverse. int64 only for indices from TopK or ArgMax."""
    if node[1].is_constant and node[1].dtype == FLOAT:
        if gate := fused_gate(b, node):
            return gate
        # An inverse is off by a rounding, which shows in a Floor. A power of two's is exact.
        exact = (np.abs(np.frexp(node[1].array)[0]) == 0.5).all()
        users = node.scope.users.get(node.proto.output[0], [])
        if exact or (users and all(user.op_type == "QuantizeLinear" for user in users)):
            with np.errstate(all="ignore"):
                inverse = 1 / node[1].array
            if np.isfinite(inverse).all():
                return mul(b, node[0], inverse)
    return div(b, node[0], node[1])


def modulo(b: Builder, node: Node) -> View:
    """FLOOR_MOD, for integers."""
    if node.get("fmod") and node[0].dtype != FLOAT:  # an integer DIV rounds towards zero
        return sub(b, node[0], mul(b, div(b, node[0], node[1]), node[1]))
    return apply(b, "FLOOR_MOD", node[0], node[1])


def power(b: Builder, node: Node) -> View:
    """MUL for a square or a cube, SQRT for a root, otherwise POW. The base is float."""
    x, exponent = node[0], node.scope.scalar(node.proto.input[1])
    if x.dtype != FLOAT:
        raise Unsupported(f"has a base of type {x.dtype}, and only float32 is lowered")
    x = x.with_rank(max(x.rank, node[1].rank))
    if exponent in (1, 2, 3):
        return reduce(lambda y, _: mul(b, y, x), range(int(exponent) - 1), x)
    return b.unary("SQRT", x) if exponent == 0.5 else apply(b, "POW", x, b.cast(node[1], FLOAT))


def composed(b: Builder, node: Node) -> View:
    """Written with simpler arithmetic."""
    x = node[0]
    if node.op == "Abs":
        return absolute(b, x)
    if node.op == "Neg":
        return mul(b, x, -1)
    if node.op == "Reciprocal":
        return div(b, 1, x)
    if node.op == "Sign":
        above, below = (b.cast(apply(b, code, x, 0), x.dtype) for code in ("GREATER", "LESS"))
        return sub(b, above, below)
    return mul(b, reduce(lambda y, z: add(b, y, z), node.inputs), 1 / len(node.inputs))


def where(b: Builder, node: Node) -> View:
    """SELECT_V2."""
    return apply(b, "SELECT_V2", *node.inputs)


def cast(b: Builder, node: Node) -> View:
    """CAST, among float32, int64, int32, int8, uint8 and bool."""
    x = node[0]
    like = node.op == "CastLike"
    dtype = node[1].dtype if like else np.dtype(helper.tensor_dtype_to_np_dtype(node.get("to")))
    if dtype.name not in KERNELS["CAST"][1]:
        raise Unsupported(f"casts to {dtype}, which is not lowered")
    if dtype == INT64 and x.tensor.dtype == INT32:
        return replace(x, dtype=INT64)
    return b.cast(x, dtype)


def shape(b: Builder, node: Node) -> View:
    """A constant, since every shape is fixed."""
    lengths = node[0].shape[node.get("start", 0) : node.get("end")]
    return literal(lengths if node.op == "Shape" else node[0].size, INT64)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_UNARY, unary),
    **dict.fromkeys(_FOLDED, folded),
    **dict.fromkeys(("Abs", "Mean", "Neg", "Reciprocal", "Sign"), composed),
    **dict.fromkeys(("Equal", "IsNaN", "Xor"), equality),
    **dict.fromkeys(("Cast", "CastLike"), cast),
    **dict.fromkeys(("Shape", "Size"), shape),
    "Div": divide,
    "Mod": modulo,
    "Mul": multiply,
    "Pow": power,
    "Where": where,
}
