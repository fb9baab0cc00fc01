"""Matrix products."""

from math import prod

import numpy as np

from edgekit.convert.tflite.builder import Builder, literal
from edgekit.convert.tflite.graph import Unsupported
from edgekit.convert.tflite.node import Handler, Node
from edgekit.convert.tflite.ops.broadcast import add, mul
from edgekit.convert.tflite.ops.pieces import expand
from edgekit.convert.tflite.ops.reductions import reduce_axes
from edgekit.convert.tflite.views import View, order_ending_in, pick, view_of


def dense(b: Builder, x: View, weights: View, axis: int) -> View:
    """Replace an axis by its product with constant weights of shape outputs x inputs."""
    outputs, inputs = weights.shape
    order = order_ending_in(x, axis)
    rows = b.store(x, order, (x.size // inputs, inputs))
    operands = [rows, b.store(weights), literal(np.zeros(outputs)).tensor]
    result = b.emit("FULLY_CONNECTED", operands, (rows.shape[0], outputs))
    return view_of(result, (*x.shape[:axis], outputs, *x.shape[axis + 1 :]), order)


def _swapped(b: Builder, x: View) -> View:
    return b.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def product(b: Builder, x: View, y: View) -> View:
    """As `numpy.matmul`, for operands of two axes or more."""
    rank = max(x.rank, y.rank)
    x, y = x.with_rank(rank), y.with_rank(rank)
    if y.is_constant and prod(y.shape[:-2]) == 1:
        return dense(b, x, _swapped(b, y.reshape(*y.shape[-2:])), rank - 1)
    if x.is_constant and prod(x.shape[:-2]) == 1:
        return dense(b, y, x.reshape(*x.shape[-2:]), rank - 2)
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    shape = (*batch, x.shape[-2], y.shape[-1])
    x, y = (expand(b, view, (*batch, *view.shape[-2:])) for view in (x, y))
    # The second operand may lie either way round, as the keys of an attention do.
    turned = _swapped(b, y)
    adjoint = bool(turned.runs and turned.runs[-1][1] == 1 and y.runs[-1][1] != 1)
    y = turned if adjoint else y
    batch = batch if 0 < len(batch) <= 2 else (prod(batch),)
    operands = [b.store(view, None, (*batch, *view.shape[-2:])) for view in (x, y)]
    return view_of(b.emit("BATCH_MATMUL", operands, (*batch, *shape[-2:]), adjY=adjoint), shape)


def matmul(b: Builder, node: Node) -> View:
    """FULLY_CONNECTED for constant weights, with the bias fused. Otherwise BATCH_MATMUL."""
    x, y = node[0], node[1]
    result = product(b, x.with_rank(max(x.rank, 2)), y if y.rank > 1 else y.reshape(y.size, 1))
    *batch, rows, columns = result.shape
    return result.reshape(*batch, *[rows] * (x.rank > 1), *[columns] * (y.rank > 1))


def gemm(b: Builder, node: Node) -> View:
    """As MatMul."""
    if (node[0].rank, node[1].rank) != (2, 2):
        raise Unsupported("has an operand that is not a matrix")
    x, y = (_swapped(b, node[i]) if node.get("trans" + "AB"[i]) else node[i] for i in (0, 1))
    result, beta = mul(b, product(b, x, y), node.get("alpha", 1)), node.get("beta", 1)
    if not node.has(2):
        return result
    return add(b, result, node[2].array * beta if node[2].is_constant else mul(b, node[2], beta))


def einsum(b: Builder, node: Node) -> View:
    """As MatMul, for one or two operands, with no ellipsis and no repeated index in an operand."""
    left, arrow, out = node.get("equation").replace(" ", "").partition("->")
    terms = left.split(",")
    if "." in left or len(terms) > 2 or any(len(set(term)) < len(term) for term in terms):
        raise Unsupported(f"has the equation {node.get('equation')}, which is not lowered")
    out = out if arrow else "".join(sorted(i for i in left if i != "," and left.count(i) == 1))
    operands, lengths = [], dict[str, int]()
    for term, x in zip(terms, node.inputs, strict=True):
        alone = [at for at, i in enumerate(term) if i not in out and left.count(i) == 1]
        kept = [at for at in range(x.rank) if at not in alone]
        x = reduce_axes(b, "SUM", x, alone).reshape(*pick(x.shape, kept))
        operands.append((x, pick(term, kept)))
        for index, length in zip(pick(term, kept), x.shape, strict=True):
            if lengths.setdefault(index, length) != length:
                raise Unsupported("broadcasts an index, which is not lowered")

    def arranged(x: View, term: tuple, *groups: list[str]) -> View:
        x = b.transpose(x, [term.index(index) for group in groups for index in group])
        return x.reshape(*(prod(lengths[index] for index in group) for group in groups))

    result, indices = operands[0]
    if len(operands) == 2:
        (x, first), (y, second) = operands
        batch, summed = ([i for i in first if i in second and (i in out) == k] for k in (1, 0))
        rows, columns = [i for i in first if i not in second], [i for i in second if i not in first]
        x, y = arranged(x, first, batch, rows, summed), arranged(y, second, batch, summed, columns)
        indices = (*batch, *rows, *columns)
        result = product(b, x, y).reshape(*(lengths[index] for index in indices))
    return b.transpose(result, [indices.index(index) for index in out])


HANDLERS: dict[str, Handler] = {"Einsum": einsum, "Gemm": gemm, "MatMul": matmul}
