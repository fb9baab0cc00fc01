"""Turns the quantizer's roundings into real int8 tensors.

An op runs in int8 if its inputs are stored so, its weights were rounded, and its result is about
to be. Everything else stays float, between a DEQUANTIZE and a QUANTIZE.
"""

from dataclasses import replace

import numpy as np

from edgekit.convert.tflite.graph import (
    FLOAT,
    INT8,
    INT32,
    MOVES,
    ROUNDING,
    WEIGHTED,
    Graph,
    Op,
    Quant,
    Tensor,
    constant,
    drop_unused,
    readers,
)
from edgekit.convert.tflite.kernels import Dialect

# TFLite's kernels dictate these results' scales.
_FIXED = {"LOGISTIC": Quant((1 / 256,), -128), "TANH": Quant((1 / 128,), 0)}
# And these give the scale of their input, though they compute new values.
_AVERAGES = {"AVERAGE_POOL_2D", "RESIZE_BILINEAR"}
_LARGEST_BIAS = 2**30  # leaves the other half of an int32 to the sum of products


def make_int8(graph: Graph, dialect: Dialect) -> None:
    if any(op.code == ROUNDING for op in graph.ops):
        _Rewriter(graph, dialect).run()
        drop_unused(graph)


def take_int8_input(graph: Graph) -> None:
    """Where the graph starts by quantizing its one input, leave that to the preprocessor."""
    (given,) = graph.inputs
    first, *others = readers(graph)[given] or [None]
    if first and not others and first.code == "QUANTIZE":
        graph.ops.remove(first)
        graph.inputs = first.outputs
        first.outputs[0].name = given.name


class _Rewriter:
    """Each int8 result gets a DEQUANTIZE into its float tensor; those that nobody reads go."""

    def __init__(self, graph: Graph, dialect: Dialect) -> None:
        self._graph, self._dialect = graph, dialect
        self._users = readers(graph)
        self._stored: dict[Tensor, Tensor] = {}
        self._converted: dict[tuple[Tensor, Quant], Tensor] = {}
        self._ops: list[Op] = []

    def run(self) -> None:
        for op in self._graph.ops:
            result = self._round(op) if op.code == ROUNDING else self._in_int8(op)
            if result is None:
                self._ops.append(op)
            else:
                self._stored[op.outputs[0]] = result
                self._ops.append(Op("DEQUANTIZE", [result], op.outputs, {}, op.origin))
        self._graph.ops = self._ops

    def _round(self, op: Op) -> Tensor:
        stored = self._stored.get(op.inputs[0])
        if stored and stored.quant == _FIXED["LOGISTIC"] and self._is_sigmoid(op.inputs[0]):
            return stored  # rounding it again onto a calibrated grid would only add error
        return self._on_grid(op.inputs[0], op.options["quant"], op)

    def _is_sigmoid(self, tensor: Tensor) -> bool:
        while tensor.maker and tensor.maker.code in MOVES | {ROUNDING}:
            tensor = tensor.maker.inputs[0]
        return bool(tensor.maker and tensor.maker.code == "LOGISTIC")

    def _on_grid(self, tensor: Tensor, quant: Quant, op: Op) -> Tensor:
        if tensor.data is not None:
            return _rounded(tensor.data, quant)
        source = self._stored.get(tensor, tensor)
        if source.quant == quant:
            return source
        if (source, quant) not in self._converted:
            self._converted[source, quant] = result = Tensor(tensor.shape, INT8, quant=quant)
            self._ops.append(Op("QUANTIZE", [source], [result], {}, op.origin))
        return self._converted[source, quant]

    def _wanted(self, tensor: Tensor) -> Quant | None:
        """The one grid onto which every reader rounds this tensor."""
        grids = set()
        for user in self._users[tensor]:
            if user and user.code == ROUNDING:
                grids.add(user.options["quant"])
            elif user and user.code in MOVES | {"CONCATENATION"}:
                grids.add(self._wanted(user.outputs[0]))
            else:
                return None
        return grids.pop() if len(grids) == 1 else None

    def _in_int8(self, op: Op) -> Tensor | None:
        result = op.outputs[0]
        if not self._dialect.has(op.code, "quantized") or op.data_input.dtype != FLOAT:
            return None
        varying = [t for t in op.inputs if t.data is None and t.dtype == FLOAT]
        if not varying or not all(tensor in self._stored for tensor in varying):
            return None
        inputs = [self._stored.get(tensor, tensor) for tensor in op.inputs]
        own, quant = self._stored[varying[0]].quant, self._wanted(result)
        if op.code in MOVES or (op.code in _AVERAGES and quant):
            quant = own
        elif op.code in ("ARG_MAX", "ARG_MIN"):
            op.inputs = inputs
            return None
        elif op.code == "CONCATENATION":
            # Zero lies on every grid.
            alike = all(t.quant == own if t.data is None else not t.data.any() for t in inputs)
            quant = quant or (own if alike else None)
            inputs = [self._on_grid(tensor, quant, op) for tensor in op.inputs] if quant else []
        elif op.code in _FIXED:
            quant = _FIXED[op.code] if quant or self._gates_a_rounded_product(result) else None
        elif op.code in WEIGHTED and own and quant:
            inputs = _with_int8_weights(op, inputs, own, quant)
        else:
            inputs = [_operand(tensor) for tensor in inputs]
        if quant is None or not inputs or any(tensor.dtype == FLOAT for tensor in inputs):
            return None
        if not _scales_fit(op.code, inputs, quant):
            return None
        stored = Tensor(result.shape, INT8, quant=quant)
        self._ops.append(replace(op, inputs=inputs, outputs=[stored]))
        return stored

    def _gates_a_rounded_product(self, tensor: Tensor) -> bool:
        users = self._users[tensor]
        return all(user and user.code == "MUL" and self._wanted(user.outputs[0]) for user in users)


def _rounded(values: np.ndarray, quant: Quant) -> Tensor:
    return constant(np.clip(np.rint(values / quant.scales[0]) + quant.zero, -128, 127), INT8, quant)


def _operand(tensor: Tensor) -> Tensor:
    """A float constant as int8, if the quantizer rounded it or if that loses nothing."""
    values = tensor.data
    if values is None or tensor.dtype != FLOAT or not np.isfinite(values).all():
        return tensor
    if tensor.steps is None and np.ptp(values) > 0:
        return tensor
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    scale = (high - low) / 255 or 1.0
    if tensor.steps is not None and np.ptp(tensor.steps) == 0:
        scale = float(tensor.steps.flat[0])
    zero = 0 if low >= -128 * scale and high <= 127 * scale else round(-128 - low / scale)
    return _rounded(values, Quant((scale,), zero))


def _scales_fit(code: str, inputs: list[Tensor], quant: Quant) -> bool:
    """Outside these ratios a kernel asserts, or XNNPACK fails the whole model."""
    ratios = [t.quant.scales[0] / quant.scales[0] for t in inputs if t.quant]
    if code in ("ADD", "SUB"):
        return all(2**-10 <= ratio < 2**8 for ratio in ratios)
    if code == "MUL":
        return 2**-16 <= ratios[0] * ratios[1] * quant.scales[0] < 2**8
    if code in ("MEAN", "HARD_SWISH"):
        return 2**-7 <= ratios[0] < 2**7
    return True


def _with_int8_weights(op: Op, inputs: list[Tensor], given: Quant, result: Quant) -> list[Tensor]:
    """Empty if the quantizer left the weights in float."""
    weights, axis = inputs[1], WEIGHTED[op.code]
    if weights.steps is None or weights.data is None:
        return []
    has_bias = op.code != "TRANSPOSE_CONV" or len(inputs) == 4
    bias = inputs[-1].data if has_bias else np.zeros(weights.shape[axis])
    assert bias is not None
    # Older runtimes take a scale for each row of a FULLY_CONNECTED and silently use the first.
    per_channel = op.code != "FULLY_CONNECTED"
    others = tuple(a for a in range(weights.data.ndim) if a != axis or not per_channel)
    scales = weights.steps.max(others, keepdims=True).astype(np.float64)
    # The quantizer's own grid, unless it was asymmetric, or so fine that the bias would overflow.
    needed = np.abs(weights.data).max(others, keepdims=True) / 127
    scales = np.where(needed > scales * 1.001, needed, scales)
    largest = np.abs(bias) if per_channel else np.abs(bias).max()
    scales = np.maximum(scales, np.reshape(largest, scales.shape) / given.scales[0] / _LARGEST_BIAS)
    gain = given.scales[0] / result.scales[0]
    scales = np.maximum(scales, 2**-31 / gain)
    # A channel of zeros may have been given any step.
    scales = np.where(needed == 0, np.minimum(scales, 2**-8 / gain), scales).astype(np.float32)
    if scales.max() * gain >= 256:
        return []
    quant = Quant(tuple(scales.ravel().tolist()), 0, axis if per_channel else 0)
    inputs[1] = constant(np.clip(np.rint(weights.data / scales), -127, 127), INT8, quant)
    if has_bias:
        steps = scales.ravel() * np.float32(given.scales[0])
        whole = np.rint(bias / steps.astype(np.float64))
        if np.abs(whole).max() > _LARGEST_BIAS * 1.01:
            return []
        inputs[-1] = constant(whole, INT32, Quant(tuple(steps.tolist())))
    return inputs
