"""Brings a graph down to an older opset, which onnx's own version converter mostly cannot."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, defs, helper

from edgekit.convert.graph.clean import LEAST_OPSET, set_ir_version
from edgekit.convert.graph.edit import copy_of, opset_of
from edgekit.convert.graph.expansions import EXPANSIONS
from edgekit.convert.graph.rewrite import Rule, Site, Unsupported, rewrite
from edgekit.convert.graph.sampling import resize_by_products

# Attributes that say nothing about float32 and 8-bit tensors, or that repeat a known type.
_IDLE = {"output_dtype", "precision", "saturate", "stash_type"}
# Values that an attribute gained later than the attribute itself, with the opset that has them.
_NEW_VALUES = {"max": 18, "min": 18}


def lower_opset(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """A copy of a cleaned graph at no more than `opset`, with the oldest IR version that fits.

    Raises `UnsupportedNode` for a node that cannot be written there.
    """
    if opset < LEAST_OPSET:
        raise ValueError(f"opset {opset} is below {LEAST_OPSET}")
    source = opset_of(model)
    if source > opset:
        model = rewrite(model, lambda site: _lower(site, source), opset)
    else:
        model = copy_of(model)
    set_ir_version(model)
    return model


def _schema(op: str, opset: int) -> defs.OpSchema | None:
    try:
        schema = defs.get_schema(op, opset)
    except defs.SchemaError:
        return None
    return None if schema.deprecated else schema


def _lower(site: Site, source: int) -> None:
    op = site.node.op_type
    if site.node.domain not in ("", "ai.onnx"):
        return
    old, new = _schema(op, site.opset), _schema(op, source)
    if old is None or new is None:
        if op not in EXPANSIONS:
            raise Unsupported("")
        EXPANSIONS[op](site)
    elif old.since_version != new.since_version:
        if op in _CHANGES:
            _CHANGES[op](site)
        if not site.nodes:
            _fit(site, old, new)
            _check_types(site, old)


def _fit(site: Site, old: defs.OpSchema, new: defs.OpSchema) -> None:
    """Write the node back from `site.attributes`, without what the old op does not know."""
    node = site.node
    while node.input and not node.input[-1]:
        node.input.pop()
    if len(node.input) > old.max_input:
        raise Unsupported(f"with the input {new.inputs[old.max_input].name}")
    kept = []
    for name, value in site.attributes.items():
        if name in old.attributes:
            if isinstance(value, str) and _NEW_VALUES.get(value, 0) > site.opset:
                raise Unsupported(f"with {name}={value}")
            kind = int(old.attributes[name].type)  # type: ignore[call-overload]
            kept.append(helper.make_attribute(name, value, attr_type=kind))
        elif name not in _IDLE and not _is_default(name, value, new):
            raise Unsupported(f"with {name}={value}")
    del node.attribute[:]
    node.attribute.extend(kept)


def _is_default(name: str, value: Any, schema: defs.OpSchema) -> bool:
    if name == "dilations":
        return bool(np.all(np.equal(value, 1)))
    default = schema.attributes[name].default_value
    text = value.encode() if isinstance(value, str) else value
    return bool(default.type) and helper.get_attribute_value(default) == text


def _check_types(site: Site, old: defs.OpSchema) -> None:
    for formals, names in ((old.inputs, site.node.input), (old.outputs, site.node.output)):
        for formal, name in zip(formals, names, strict=False):
            kind = TensorProto.DataType.Name(site.kind(name)).lower()
            if site.kind(name) and f"tensor({kind})" not in formal.types:
                raise Unsupported(f"on {kind} values")


def _set_input(site: Site, index: int, value: object) -> None:
    site.node.input.extend([""] * (index + 1 - len(site.node.input)))
    site.node.input[index] = site.operand(value)


def _reduce(site: Site) -> None:
    if site.opset >= 18 or "axes" in site.attributes:
        return
    axes = site.constant(1, "axes").ravel().tolist() if site.input(1) else []
    if site.attributes.pop("noop_with_empty_axes", 0) and not axes:
        # Reducing over an axis of one leaves what the op does to each value, such as Abs for L1.
        wider = site.emit("Unsqueeze", site.input(0), [0])
        site.finish(site.node.op_type, wider, axes=[0], keepdims=0)
    elif axes:
        site.attributes["axes"] = axes
    del site.node.input[1:]


def _reshape(site: Site) -> None:
    if site.opset < 14 and site.attributes.pop("allowzero", 0):
        fixed = site.is_constant(site.input(1))
        sizes = site.constant(1, "shape") if fixed else site.dims(site.node.output[0])
        if sizes is not None and 0 in sizes:
            raise Unsupported("to an empty tensor")


def _shape(site: Site) -> None:
    if site.opset < 15 and site.attributes:
        start, end = site.attributes.get("start", 0), site.attributes.get("end", 2**31 - 1)
        site.finish("Slice", site.emit("Shape", site.input(0)), [start], [end])


def _split(site: Site) -> None:
    if site.opset < 18 and (count := site.attributes.pop("num_outputs", None)):
        dims = site.dims(site.input(0))
        size = dims[site.attributes.get("axis", 0)] if dims else None
        if size is None:
            raise Unsupported("along an axis whose size is not fixed")
        each = -(-size // count)
        _set_input(site, 1, [max(0, min(each, size - each * part)) for part in range(count)])


def _wrapped(size: int, before: int, after: int) -> np.ndarray:
    kept = np.arange(max(0, -before), size - max(0, -after))  # negative pads crop first
    return np.pad(kept, (max(0, before), max(0, after)), "wrap")


def _pad(site: Site) -> None:
    x = site.input(0)
    wraps = site.opset < 19 and site.attributes.get("mode") == "wrap"
    if not (wraps or (site.opset < 18 and site.input(3))):
        return
    pads = np.zeros((2, site.rank(x)), np.int64)
    axes = site.constant(3, "axes") if site.input(3) else slice(None)
    pads[:, axes] = site.constant(1, "pads").reshape(2, -1)
    if wraps:
        for axis, (size, before, after) in enumerate(zip(site.shape(x), *pads, strict=True)):
            if before or after:
                x = site.emit("Gather", x, _wrapped(size, before, after), axis=axis)
        site.finish("Identity", x)
    else:
        _set_input(site, 1, pads.ravel())
        del site.node.input[3:]


def _resize(site: Site) -> None:
    settings, x = site.attributes, site.input(0)
    symmetric = settings.get("coordinate_transformation_mode") == "half_pixel_symmetric"
    if (symmetric and site.opset < 19) or (settings.get("antialias") and site.opset < 18):
        resize_by_products(site)
        return
    axes = settings.pop("axes", None) if site.opset < 18 else None
    if axes is None:
        return
    if settings.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unsupported("that crops along chosen axes")
    index = 3 if site.input(3) else 2
    whole = np.array(site.shape(x)) if index == 3 else np.ones(site.rank(x), np.float32)
    whole[axes] = site.constant(index, "sizes")
    _set_input(site, index, whole)


def _grid_sample(site: Site) -> None:
    if site.opset < 20:
        if site.rank(site.input(0)) != 4:
            raise Unsupported("on a volume")
        mode = site.attributes.get("mode", "linear")
        site.attributes["mode"] = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)


def _roi_align(site: Site) -> None:
    key = "coordinate_transformation_mode"
    if site.opset < 16 and site.attributes.pop(key, "half_pixel") == "half_pixel":
        raise Unsupported("with aligned corners")


def _quantize(site: Site) -> None:
    if site.opset < 21 and site.attributes.get("output_dtype") and not site.input(2):
        _set_input(site, 2, np.zeros(site.shape(site.input(1)), site.dtype(site.node.output[0])))


def _dft(site: Site) -> None:
    if site.opset < 20:
        site.attributes["axis"] = site.constant(2, "axis").item() if site.input(2) else -2
        del site.node.input[2:]


_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
# Each edits the node's inputs and `site.attributes`, or writes other nodes in its place.
_CHANGES: dict[str, Rule] = {
    **{f"Reduce{kind}": _reduce for kind in _REDUCTIONS},
    "DFT": _dft,
    "GridSample": _grid_sample,
    "Pad": _pad,
    "QuantizeLinear": _quantize,
    "Reshape": _reshape,
    "Resize": _resize,
    "RoiAlign": _roi_align,
    "Shape": _shape,
    "Split": _split,
}
