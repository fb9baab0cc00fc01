"""Reads a .tflite file that something else wrote, and checks it against a runtime."""

import struct
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from edgekit.convert.tflite.flatbuffer import IDENTIFIER
from edgekit.convert.tflite.kernels import Dialect
from edgekit.convert.tflite.releases import NEWEST, first_release
from edgekit.runtime.errors import EdgekitError, InputError

DETECTION_OP = "TFLite_Detection_PostProcess"
CORAL_OP, CORAL_LIBRARY = "edgetpu-custom-op", "libedgetpu.so.1"
_CODES = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_OUTSIDE_WEIGHTS_SINCE = (2, 14)


def read_model(path: Path) -> schema.ModelT:
    content = path.read_bytes()
    if content[4:8] != IDENTIFIER:
        pointer = content.startswith(b"version https://git-lfs")
        remedy = (
            "Fetch it with `git lfs pull`" if pointer else "Check its extension, or copy it again"
        )
        raise InputError(f"{path} is not a TFLite file. {remedy}.")
    try:
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        graph = model.subgraphs[0]
        whole = all(buffer.offset + buffer.size <= len(content) for buffer in model.buffers)
        whole &= all(graph.tensors[index] for index in (*graph.inputs, *graph.outputs))
        whole &= bool(op_names(model))
    except (struct.error, IndexError, TypeError, ValueError, OverflowError, MemoryError):
        whole = False
    if not whole:
        raise InputError(f"{path} is cut off or damaged. Copy or download it again.")
    return model


def code_name(code: schema.OperatorCodeT) -> str:
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    name = _CODES.get(number, f"op {number}")
    return text(code.customCode) if name == "CUSTOM" else name


def op_names(model: schema.ModelT) -> list[str]:
    """Of the main graph, in order."""
    names = [code_name(code) for code in model.operatorCodes or []]
    return [names[op.opcodeIndex] for op in model.subgraphs[0].operators or []]


def text(field: Any) -> str:
    return field.decode(errors="replace") if isinstance(field, bytes) else field or ""


def scales_of(tensor: schema.TensorT) -> list[float]:
    given = tensor.quantization and tensor.quantization.scale is not None
    return [float(scale) for scale in tensor.quantization.scale] if given else []


def _faults(model: schema.ModelT, dialect: Dialect) -> list[str]:
    faults, graph = [], model.subgraphs[0]
    for code in model.operatorCodes:
        name = code_name(code)
        if dialect.only is not None and name not in dialect.only | {DETECTION_OP}:
            faults.append(name)
        elif first_release(name, code.version) > dialect.release:
            faults.append(f"version {code.version} of {name}")
    for name, op in zip(op_names(model), graph.operators, strict=True):
        inputs = [graph.tensors[index] for index in op.inputs if index >= 0]
        # Older runtimes load these whatever their op version says, and give wrong numbers.
        if name == "FULLY_CONNECTED" and len(scales_of(inputs[1])) > 1:
            if dialect.release < NEWEST:
                faults.append("FULLY_CONNECTED with a scale for each channel")
        elif name.startswith("RESIZE") and not dialect.samples_as(
            name, vars(op.builtinOptions or op)
        ):
            faults.append(f"{name} with half_pixel_centers or align_corners")
        elif name == "PAD" and scales_of(inputs[0]) and not dialect.has(name, "quantized"):
            faults += ["quantized PAD"] if inputs[0].quantization.zeroPoint.any() else []
        elif name == "DEQUANTIZE" and inputs[0].type == schema.TensorType.FLOAT16:
            faults += [] if dialect.half_weights else ["fp16 weights"]
    outside = any(buffer.offset > 1 for buffer in model.buffers)
    if outside and dialect.release < _OUTSIDE_WEIGHTS_SINCE:
        faults.append("weights outside the flatbuffer")
    return list(dict.fromkeys(faults))


def check_loads(path: Path, dialect: Dialect, name: str) -> None:
    if faults := _faults(read_model(path), dialect):
        other = "use --target tflite" if dialect.only is not None else "use a newer runtime"
        raise EdgekitError(
            f"{name} uses {', '.join(faults)}, which {dialect.name} lacks. Export the model for "
            f"that runtime or as ONNX, or {other}."
        )
