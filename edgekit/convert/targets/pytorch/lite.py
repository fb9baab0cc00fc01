"""Traces, freezes and saves a module for the lite interpreter, with PyTorch's int8 kernels."""

import io
import re
import zipfile
from typing import Any

import onnx
import torch
from torch.ao.nn import quantized
from torch.jit import mobile

from edgekit.convert.graph.edit import attributes
from edgekit.convert.targets.pytorch.int8 import Kernels, Layer, Steps
from edgekit.convert.targets.pytorch.rebuild import Call

_NEEDLESS = (".debug_pkl", "debug_map.pkl", "debug_handles.pkl", "serialization_id")
_ADDRESS = re.compile(rb"\d{6,}(?=\.storage)")


def _unsigned(steps: Steps) -> tuple[float, int]:
    return steps.scale, steps.zero + 128


def _layer(layer: Layer) -> Any:
    outputs, inputs, *kernel = layer.weights.shape
    if layer.conv:
        module = quantized.Conv2d(inputs * layer.conv["groups"], outputs, kernel, **layer.conv)
    else:
        module = quantized.Linear(inputs, outputs)
    zeros = torch.zeros(outputs, dtype=torch.int64)
    weights = torch._make_per_channel_quantized_tensor(
        layer.weights, layer.scales.double(), zeros, 0
    )
    module.set_weight_bias(weights, None if layer.bias is None else layer.bias.contiguous())
    module.scale, module.zero_point = _unsigned(layer.gives)
    if layer.extra_padding:
        return torch.nn.Sequential(Call(torch.constant_pad_nd, layer.extra_padding), module)
    return module


def _other(node: onnx.NodeProto, given: list[Steps], gives: Steps) -> Any:
    settings = attributes(node)
    if node.op_type == "Add":
        return Call(_add, *_unsigned(gives))
    if node.op_type == "MaxPool" and given == [gives] and len(settings["kernel_shape"]) == 2:
        pads = settings.get("pads", [0] * 4)
        if (
            pads[:2] == pads[2:]
            and settings.get("auto_pad", "NOTSET") == "NOTSET"
            and not settings.get("ceil_mode")
        ):
            window = settings["kernel_shape"], settings.get("strides", 1), pads[:2]
            return Call(torch.nn.functional.max_pool2d, *window, settings.get("dilations", 1))
    return None


def _add(first: Any, second: Any, scale: float, zero: int) -> Any:
    if first.shape == second.shape:  # decided while tracing; the int8 kernel does not broadcast
        return torch.ops.quantized.add(first, second, scale, zero)
    total = first.dequantize() + second.dequantize()
    return torch.quantize_per_tensor(total, scale, zero, torch.quint8)


KERNELS = Kernels(
    quantize=lambda steps: Call(torch.quantize_per_tensor, *_unsigned(steps), torch.quint8),
    dequantize=lambda steps: Call(torch.dequantize),
    layer=_layer,
    other=_other,
)


def _repacked(data: bytes) -> bytes:
    """The same model in the same bytes every time, which torch 1.10 can load.

    Debug records hold this machine's paths, in a format that the older loader fails on. Tensors
    are named after their addresses in memory; a new name keeps its length, so the pickles hold.
    """
    slim, names = io.BytesIO(), dict[bytes, bytes]()

    def numbered(match: re.Match[bytes]) -> bytes:
        return names.setdefault(match[0], b"%0*d" % (len(match[0]), len(names)))

    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(slim, "w") as new:
        kept = [name for name in old.namelist() if not name.endswith(_NEEDLESS)]
        records = {name: old.read(name) for name in kept}
        for name in sorted(name for name in kept if name.endswith(".pkl")):
            records[name] = _ADDRESS.sub(numbered, records[name])
        renamed = {_ADDRESS.sub(numbered, name.encode()).decode(): name for name in kept}
        for name in sorted(renamed):
            new.writestr(zipfile.ZipInfo(name), records[renamed[name]])
    return slim.getvalue()


def save_lite(
    module: Any, example: Any, newest_bytecode: int | None
) -> tuple[bytes, int, set[str]]:
    """The file, its bytecode version and the ops that it calls.

    Freezing folds batch norms and constants. `optimize_for_mobile` is left out: it writes ops that
    only a torch built with XNNPACK has, and it has corrupted models that were not frozen first.
    """
    traced = torch.jit.trace(module, example, check_trace=False)
    frozen = torch.jit.freeze(traced.eval())
    data = frozen._save_to_buffer_for_lite_interpreter()
    version = mobile._get_model_bytecode_version(io.BytesIO(data))
    if newest_bytecode and version > newest_bytecode:
        data = mobile._backport_for_mobile_to_buffer(io.BytesIO(data), newest_bytecode)
        version = mobile._get_model_bytecode_version(io.BytesIO(data))
    return _repacked(data), version, set(torch.jit.export_opnames(frozen))
