"""Chooses each activation's range, and which activations share one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx

from edgekit.convert.graph.edit import attributes, consumers
from edgekit.convert.job import QuantRules
from edgekit.convert.quantize.layers import MOVES, Placement
from edgekit.convert.quantize.observe import Seen

Range = tuple[float, float]
_ANY = (-np.inf, np.inf)
_SIGMOID = (0.0, 255 / 256)  # the one range that TFLite allows it
_TAIL = 1e-5  # the share of values that `percentile` gives up at each end
_SHARES_WITHIN = 2  # times its own range: what a tensor may lose to spare a Concat's rescaling


class Grid(NamedTuple):
    """``value = (step - zero) * scale``; `zero` has the activations' type."""

    scale: np.ndarray
    zero: np.ndarray

    @property
    def span(self) -> Range:
        limits, zero, scale = np.iinfo(self.zero.dtype), int(self.zero), float(self.scale)
        return (limits.min - zero) * scale, (limits.max - zero) * scale


def grid_for(span: Range, rules: QuantRules) -> Grid:
    low, high = span if span[1] - span[0] > 1e-12 else (0.0, 1.0)
    if rules.symmetric:
        scale, zero = max(-low, high) / 127, 128
    else:
        scale = (high - low) / 255
        zero = round(-low / scale)
    typed = np.array(zero - 128, np.int8) if rules.signed else np.array(zero, np.uint8)
    return Grid(np.array(scale, np.float32), typed)


def _min_max(seen: Seen, span: Range) -> Range:
    return span


def _percentile(seen: Seen, span: Range) -> Range:
    values, shares = seen.histogram()
    low, high = values[np.searchsorted(np.cumsum(shares), [_TAIL, 1 - _TAIL])]
    return float(np.clip(low, span[0], 0)), float(np.clip(high, 0, span[1]))


def _least_error(seen: Seen, span: Range) -> Range:
    """The least squared error, of rounding and of clipping together."""
    values, shares = seen.histogram()
    values = np.clip(values, *span)
    lows, highs = (end * np.geomspace(1, 1 / 8, 25) for end in span)
    below = np.maximum(lows[:, None] - values, 0) ** 2 @ shares
    above = np.maximum(values - highs[:, None], 0) ** 2 @ shares
    rounded = shares[np.abs(values) > 1e-30].sum()  # zeros are exact on every grid
    errors = below[:, None] + above + rounded * ((highs - lows[:, None]) / 255) ** 2 / 12
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    return float(lows[row]), float(highs[column])


METHODS: dict[str, Callable[[Seen, Range], Range]] = {
    "least-error": _least_error,
    "min-max": _min_max,
    "percentile": _percentile,
}


def useful_range(name: str, users: dict[str, list[onnx.NodeProto]], outputs: set[str]) -> Range:
    """Beyond these ends, all that reads the tensor gives the same result."""
    readers = users[name]
    if name in outputs or not readers:
        return _ANY
    ops = sorted(node.op_type for node in readers)
    if len(readers) == 1 and ops[0] in ("Reshape", "Transpose", "Flatten"):
        return useful_range(readers[0].output[0], users, outputs)
    gate = min(readers, key=lambda node: node.op_type == "Mul")
    flat = {"Sigmoid": (-8.0, 8.0), "HardSwish": (-3.25, np.inf)}.get(gate.op_type, _ANY)
    if gate.op_type == "HardSigmoid":
        slope, offset = attributes(gate).get("alpha", 0.2), attributes(gate).get("beta", 0.5)
        if slope > 0 and 0 < offset < 1:
            flat = (-1.1 * offset / slope, 1.1 * (1 - offset) / slope)
    if len(readers) == 1:
        return flat
    gated = any(n.op_type == "Mul" and set(n.input) == {name, gate.output[0]} for n in readers)
    return (flat[0], np.inf) if gated and len(readers) == 2 else _ANY


def choose_ranges(
    graph: onnx.GraphProto, seen: dict[str, Seen], answers: set[str], method: str
) -> dict[str, Range]:
    """`answers` are what the last layers give. A clipped one is a wrong score, so they get room."""
    users, outputs = consumers(graph), {value.name for value in graph.output}
    ranges = {node.output[0]: _SIGMOID for node in graph.node if node.op_type == "Sigmoid"}
    pixels = {graph.input[0].name}
    for node in graph.node:
        if node.op_type in MOVES | {"Concat"} and node.input[0] in pixels:
            pixels.update(node.output)
    for name, statistics in seen.items():
        if name in ranges:
            continue
        least, most = useful_range(name, users, outputs)
        room = 1.1 + 2 / np.sqrt(max(statistics.inputs, 4)) if name in answers else 1
        low, high = statistics.extremes
        span = max(low * room, least), min(high * room, most)
        whole = name in answers or name in pixels or not statistics.inputs
        ranges[name] = span if whole else METHODS[method](statistics, span)
    return ranges


def share_ranges(placement: Placement, own: dict[str, Range]) -> dict[str, Range]:
    """The range of every int8 tensor, after those that must or may share one have been joined."""
    leader: dict[str, str] = {}
    spans = dict(own)

    def find(name: str) -> str:
        while name in leader:
            name = leader[name]
        return name

    clamped = {node.output[0]: node.op_type for node in placement.clamps.values()}
    for key, node in placement.nodes.items():
        if node.op_type in MOVES:
            leader.update(dict.fromkeys(node.output, node.input[0]))
        elif node.op_type == "Concat":
            for part in map(find, node.input):
                (low, high), (least, most) = spans[part], spans[key]
                joined = min(low, least), max(high, most)
                near = joined[1] - joined[0] <= _SHARES_WITHIN * (high - low)
                # A clamp is free only while its range does the clamping.
                free = part not in clamped or (joined[0] == 0 and clamped[part] == "Relu")
                fixed = spans[part] is _SIGMOID
                if part != key and near and free and not fixed:
                    leader[part], spans[key] = key, joined
                    if part in clamped:
                        clamped[key] = clamped[part]
    # A later input may have widened a Concat below 0 after a clamped one had joined it.
    for name, op in clamped.items():
        if name in leader and op == "Relu" and spans[find(name)][0] < 0:
            del leader[name]
    return {name: spans[find(name)] for name in (*placement.read(), *placement.written())}
