"""A TFLite graph as plain data."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]

FLOAT = np.dtype("float32")
INT8 = np.dtype("int8")
INT32 = np.dtype("int32")
INT64 = np.dtype("int64")
BOOL = np.dtype("bool")

# Stands for a QuantizeLinear and its DequantizeLinear until `int8.make_int8` replaces it.
ROUNDING = "ROUNDING"
# These give back some of their first input's values, so they work on any scale.
MOVES = {"RESHAPE", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "PAD", "MIRROR_PAD", "GATHER"}
MOVES |= {"MAX_POOL_2D", "RESIZE_NEAREST_NEIGHBOR"}
# These take an input, weights and a bias, and the number is the weights' axis of output channels.
WEIGHTED = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 0}


class Unsupported(Exception):
    """The graph cannot be written for this runtime. The message says what stands in the way."""


class KernelMissing(Unsupported):
    """The graph is lowered, but this runtime lacks one of its TFLite ops."""


class Quant(NamedTuple):
    """``value = (stored - zero) * scale``, with one scale, or one for each index of `axis`."""

    scales: tuple[float, ...]
    zero: int = 0
    axis: int = 0


@dataclass(eq=False)
class Tensor:
    shape: Shape
    dtype: np.dtype
    data: np.ndarray | None = None
    quant: Quant | None = None
    name: str = ""
    # For a float constant that the quantizer rounded: the step of each element's grid.
    steps: np.ndarray | None = None
    maker: "Op | None" = field(default=None, repr=False)  # kept up only while ops are emitted

    @property
    def kind(self) -> str:
        """The type, as `kernels.KERNELS` names it."""
        return "quantized" if self.quant and self.dtype == INT8 else self.dtype.name


@dataclass(eq=False)
class Op:
    code: str  # a name from the schema's BuiltinOperator
    inputs: list[Tensor]
    outputs: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)  # fields of its options table
    origin: str = ""  # the ONNX node, for messages

    @property
    def data_input(self) -> Tensor:
        """The input whose type selects the kernel."""
        return self.inputs[{"TRANSPOSE_CONV": 2, "SELECT_V2": 1}.get(self.code, 0)]


@dataclass
class Graph:
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


def constant(data: Any, dtype: Any = None, quant: Quant | None = None) -> Tensor:
    array = np.asarray(data, dtype)
    return Tensor(array.shape, array.dtype, array, quant)


def readers(graph: Graph) -> dict[Tensor, list[Op | None]]:
    """The ops that read each tensor. None stands for the graph's caller."""
    found: dict[Tensor, list[Op | None]] = defaultdict(list)
    for op in graph.ops:
        for tensor in dict.fromkeys(op.inputs):
            found[tensor].append(op)
    for tensor in graph.outputs:
        found[tensor].append(None)
    return found


def drop_unused(graph: Graph) -> None:
    needed, kept = set(graph.outputs), []
    for op in reversed(graph.ops):
        if needed.intersection(op.outputs):
            needed.update(op.inputs)
            kept.append(op)
    graph.ops = kept[::-1]
