"""Recognises GELU and hard swish in the products that exporters write for them."""

from math import isclose, sqrt

from edgekit.convert.tflite.builder import Builder
from edgekit.convert.tflite.graph import FLOAT
from edgekit.convert.tflite.node import Node, Scope
from edgekit.convert.tflite.ops.broadcast import mul
from edgekit.convert.tflite.views import View


def fused_gate(b: Builder, node: Node) -> View | None:
    """The op for ``c * x * gate(x)``, with the factors in any order. The spelled-out ops die."""
    scope = node.scope
    if node[0].dtype != FLOAT:
        return None
    for depth in (1, 2):
        factor, names = _factors(scope, node.proto.output[0], depth)
        for x, gate in (names, names[::-1]) if len(names) == 2 else ():
            code, scale = _gate(scope, gate, x)
            if code and b.dialect.has(code):
                factor = 1 if _near(factor * scale, 1) else factor * scale
                result = mul(b, b.unary(code, scope.views[x]), factor)
                return result.with_rank(max(view.rank for view in node.inputs))
    return None


def _near(value: float | None, to: float) -> bool:
    return value is not None and isclose(value, to, rel_tol=1e-5)


def _factors(scope: Scope, name: str, depth: int) -> tuple[float, list[str]]:
    """A product as its constant factor and its other factors."""
    node = scope.maker(name, "Mul", "Div") if depth else None
    if node is None:
        return 1, [name]
    factor, names = 1.0, list[str]()
    for index, operand in enumerate(node.proto.input):
        divides, value = node.op == "Div" and index == 1, scope.scalar(operand)
        if divides and not value:
            return 1, [name]
        inner, more = _factors(scope, operand, depth - 1) if value is None else (value, [])
        factor, names = factor / inner if divides else factor * inner, names + more
    return factor, names


def _without(scope: Scope, name: str, addend: float) -> str:
    """The `y` of ``y + addend``, or an empty name."""
    node = scope.maker(name, "Add")
    names = list(node.proto.input) if node else []
    return next((names[1 - at] for at, n in enumerate(names) if _near(scope.scalar(n), addend)), "")


def _gate(scope: Scope, gate: str, x: str) -> tuple[str, float]:
    """The op such that ``x * gate = scale * op(x)``, and that scale."""
    if node := scope.maker(gate, "HardSigmoid"):
        usual = _near(node.get("alpha", 0.2), 1 / 6) and _near(node.get("beta", 0.5), 0.5)
        if usual and node.proto.input[0] == x:
            return "HARD_SWISH", 1
    if node := scope.maker(gate, "Clip"):
        bounds = [scope.scalar(name) for name in node.proto.input[1:] if name]
        if bounds == [0, 6] and _without(scope, node.proto.input[0], 3) == x:
            return "HARD_SWISH", 6
    if node := scope.maker(_without(scope, gate, 1), "Erf"):
        factor, names = _factors(scope, node.proto.input[0], 1)
        if names == [x] and _near(factor, sqrt(0.5)):
            return "GELU", 2
    return "", 0
