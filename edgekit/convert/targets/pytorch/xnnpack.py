"""Lowers a module to ExecuTorch, with int8 written as the patterns that XNNPACK takes over."""

from collections import Counter
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.backend_debug import get_delegation_info
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch.fx.experimental.proxy_tensor import make_fx

from edgekit.convert.targets.pytorch.int8 import Kernels, Layer, Steps
from edgekit.convert.targets.pytorch.rebuild import Call

_OPS = torch.ops.quantized_decomposed


def _quantize(steps: Steps) -> Any:
    return Call(_OPS.quantize_per_tensor.default, *steps, -128, 127, torch.int8)


def _dequantize(steps: Steps) -> Any:
    return Call(_OPS.dequantize_per_tensor.default, *steps, -128, 127, torch.int8)


class _Int8Layer(torch.nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.conv, self.extra_padding = layer.conv, layer.extra_padding
        self.before, self.after = _dequantize(layer.given), _quantize(layer.gives)
        self.again = torch.nn.Sequential(_quantize(layer.given), _dequantize(layer.given))
        self.register_buffer("weights", layer.weights)
        self.register_buffer("scales", layer.scales)
        self.register_buffer("zeros", torch.zeros(len(layer.scales), dtype=torch.int64))
        self.register_buffer("bias", None if layer.bias is None else layer.bias.contiguous())

    def forward(self, steps: Any) -> Any:
        values = self.before(steps)
        if self.extra_padding:
            values = self.again(torch.constant_pad_nd(values, self.extra_padding))
        stored = self.weights, self.scales, self.zeros
        weights = _OPS.dequantize_per_channel.default(*stored, 0, -127, 127, torch.int8)
        if self.conv:
            return self.after(torch.nn.functional.conv2d(values, weights, self.bias, **self.conv))
        return self.after(torch.nn.functional.linear(values, weights, self.bias))


KERNELS = Kernels(_quantize, _dequantize, _Int8Layer)


def _fixed(module: Any, example: Any) -> Any:
    """onnx2torch reads shapes and bounds from tensors, which export takes for unknown values."""
    traced = make_fx(module, pre_dispatch=True, _error_on_data_dependent_ops=False)(example)
    graph = traced.graph
    for node in graph.find_nodes(op="call_function", target=_OPS.dequantize_per_tensor.default):
        for user in list(node.users)[1:]:  # a pattern must own its dequantizer
            with graph.inserting_before(user):
                user.replace_input_with(node, graph.node_copy(node))
    graph.eliminate_dead_code()
    traced.recompile()
    return traced


def save_program(module: Any, example: Any, rebuilt: bool) -> tuple[bytes, dict[str, Any]]:
    """The .pte file, and how much of it XNNPACK runs."""
    exported = torch.export.export(_fixed(module, example) if rebuilt else module, (example,))
    config = EdgeCompileConfig(_check_ir_validity=False, _skip_dim_order=True)
    edge = to_edge_transform_and_lower(
        exported, partitioner=[XnnpackPartitioner()], compile_config=config
    )
    split = get_delegation_info(edge.exported_program().graph_module)
    left = Counter({name: op.non_delegated for name, op in split.delegation_by_operator.items()})
    details = {
        "xnnpack_nodes": split.num_delegated_nodes,
        "partitions": split.num_delegated_subgraphs,
        "portable_ops": {
            name: count for name, count in sorted((+left).items()) if name != "getitem"
        },
    }
    return edge.to_executorch().buffer, details
