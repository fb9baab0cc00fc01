"""A PyTorch module from a cleaned ONNX graph, through onnx2torch."""

from collections.abc import Callable
from typing import Any

import onnx
import onnx2torch
import torch
from onnx import helper
from onnx2torch.node_converters.registry import add_converter, get_converter
from onnx2torch.utils.common import OperationConverterResult, onnx_mapping_from_node

from edgekit.convert.graph.edit import attributes, constant, copy_of, tidy
from edgekit.convert.graph.expansions import EXPANSIONS, crop_first
from edgekit.convert.graph.opset import lower_opset
from edgekit.convert.graph.rewrite import Site, Unsupported, rewrite, typed_values
from edgekit.convert.graph.sampling import is_torch_resize, resize_by_products

OPSET = 17  # the newest of which onnx2torch knows the common ops
_DOMAIN, _OWN = "edgekit", "Own"
_OURS = ("QuantizeLinear", "DequantizeLinear")


class Replacements:
    """A graph in which some nodes stand for modules that onnx2torch is not asked to make."""

    def __init__(self, model: onnx.ModelProto) -> None:
        values = typed_values(model)
        self.model = copy_of(model)
        graph = self.model.graph
        del graph.value_info[:]  # shape inference cannot see through a replaced node
        graph.value_info.extend(
            values[n] for node in graph.node for n in node.output if n in values
        )
        self.model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
        self.modules: dict[str, Any] = {}  # by output

    def put(self, node: onnx.NodeProto, inputs: list[str], module: Any) -> None:
        node.CopyFrom(helper.make_node(_OWN, inputs, node.output, domain=_DOMAIN))
        self.modules[node.output[0]] = module


class Call(torch.nn.Module):
    """A function of tensors, with fixed arguments after them."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        super().__init__()
        self.function, self.arguments = function, arguments

    def forward(self, *tensors: Any) -> Any:
        return self.function(*tensors, *self.arguments)


class _AsTuple(torch.nn.Module):
    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Any) -> tuple[Any, ...]:
        outputs = self.module(images)
        return tuple(outputs) if isinstance(outputs, list | tuple) else (outputs,)


@add_converter(operation_type=_OWN, version=1, domain=_DOMAIN)
def _placeholder(node: Any, graph: Any) -> Any:
    return OperationConverterResult(torch.nn.Identity(), onnx_mapping_from_node(node))


def _convertible(site: Site) -> None:
    node = site.node
    while node.input and not node.input[-1]:
        node.input.pop()
    if node.op_type == "Resize" and not is_torch_resize(site):
        resize_by_products(site)  # onnx2torch would only warn, and interpolate in its own way
    elif node.op_type == "Pad":
        crop_first(site)
    elif node.op_type == "Reshape" and site.attributes.get("allowzero"):
        site.finish("Reshape", *node.input)
    elif node.op_type not in _OURS:
        try:
            get_converter(node.op_type, site.opset, node.domain)
        except NotImplementedError:
            if node.op_type not in EXPANSIONS:
                raise Unsupported("") from None
            EXPANSIONS[node.op_type](site)


def convertible(model: onnx.ModelProto) -> onnx.ModelProto:
    """Raises `UnsupportedNode` for a node that has no PyTorch form."""
    return rewrite(lower_opset(model, OPSET), _convertible)


def _plain_pads(replacements: Replacements) -> None:
    """The traced form of F.pad is an op that torch has only from 1.12."""
    graph = replacements.model.graph
    for node in graph.node:
        if node.op_type == "Pad" and attributes(node).get("mode", "constant") == "constant":
            pads, *value = (constant(graph, name) for name in node.input[1:])
            if pads is not None and all(each is not None for each in value):
                from_last = pads.reshape(2, -1).T[::-1].ravel().tolist()
                fill = [each.item() for each in value if each is not None]
                replacements.put(
                    node, node.input[:1], Call(torch.constant_pad_nd, from_last, *fill)
                )


def rebuild(model: onnx.ModelProto, replace: Callable[[Replacements], None] | None = None) -> Any:
    """An eval-mode module from one tensor to a tuple. `replace` takes over the Q/DQ nodes."""
    replacements = Replacements(convertible(model))
    _plain_pads(replacements)
    if replace:
        replace(replacements)
    graph = replacements.model.graph
    for output in graph.output:  # onnx2torch returns whole nodes, not their single outputs
        graph.node.append(helper.make_node("Identity", [output.name], [f"{output.name}/output"]))
        output.name = graph.node[-1].output[0]
    tidy(graph)
    for place, node in enumerate(graph.node):
        node.name = f"n{place}"  # it becomes an attribute's name
    module = onnx2torch.convert(replacements.model, attach_onnx_mapping=True)
    # onnx2torch's own Identity copies its input.
    ours = {
        node.output[0]: torch.nn.Identity() for node in graph.node if node.op_type == "Identity"
    }
    ours |= replacements.modules
    for name, child in list(module.named_children()):
        if hasattr(child, "onnx_mapping"):
            setattr(module, name, ours.get(child.onnx_mapping.outputs[0], child))
    return _AsTuple(module).eval().requires_grad_(False)
