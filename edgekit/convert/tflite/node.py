"""One ONNX node, as the function that lowers it sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from edgekit.convert.graph.edit import attributes
from edgekit.convert.tflite.builder import Builder
from edgekit.convert.tflite.graph import Unsupported
from edgekit.convert.tflite.views import View


@dataclass
class Scope:
    """The ONNX graph, with the views of the tensors that are lowered so far."""

    views: dict[str, View]
    makers: dict[str, onnx.NodeProto]
    users: dict[str, list[onnx.NodeProto]]
    outputs: set[str]

    def maker(self, name: str, *ops: str) -> "Node | None":
        """The node that gives this tensor, if it is one of `ops`."""
        proto = self.makers.get(name)
        return Node(proto, self) if proto is not None and proto.op_type in ops else None

    def scalar(self, name: str) -> float | None:
        view = self.views[name]
        return float(view.array.item()) if view.is_constant and view.size == 1 else None


class Node:
    def __init__(self, proto: onnx.NodeProto, scope: Scope) -> None:
        self.proto, self.scope, self.op = proto, scope, proto.op_type
        self.attributes = attributes(proto)

    def __getitem__(self, index: int) -> View:
        return self.scope.views[self.proto.input[index]]

    @property
    def inputs(self) -> list[View]:
        return [self.scope.views[name] for name in self.proto.input if name]

    def has(self, index: int) -> bool:
        return index < len(self.proto.input) and bool(self.proto.input[index])

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def axis(self, default: int) -> int:
        return int(self.get("axis", default)) % self[0].rank

    def fixed(self, index: int, what: str) -> View:
        if not self[index].is_constant:
            raise Unsupported(f"takes its {what} from the input, and only a constant is lowered")
        return self[index]

    def array(self, index: int, what: str) -> np.ndarray:
        return self.fixed(index, what).array

    def numbers(self, index: int, name: str, default: Any = None) -> Any:
        """A list that is an input in some opsets and an attribute in others."""
        if self.has(index):
            return self.array(index, name).ravel().tolist()
        return self.get(name, default)


Handler = Callable[[Builder, Node], View | Sequence[View]]
