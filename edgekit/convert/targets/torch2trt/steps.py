"""Writes a graph as the steps that `runtime.backends.nvidia.program` runs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from edgekit.convert.graph.rewrite import Site, Unsupported
from edgekit.convert.graph.sampling import is_torch_resize

_UNARY = "Abs Ceil Cos Exp Floor Log Neg Reciprocal Relu Sigmoid Sin Sqrt Tanh"
_PLAIN = {
    **{op: op.lower() for op in ("Add", "Div", "Mul", "Pow", "Sub")},
    **{op: f"torch.{op.lower()}" for op in _UNARY.split()},
    "Softplus": "functional.softplus",
    "Softsign": "functional.softsign",
}
_RESHAPES = ("Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


class Writer:
    """Call it as a rule on each node in turn. Axes are made positive, as torch2trt needs them."""

    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []
        self.weights: dict[str, np.ndarray] = {}

    def __call__(self, site: Site) -> None:
        op = site.node.op_type
        if site.kind(site.node.output[0]) not in (TensorProto.FLOAT, TensorProto.UNDEFINED):
            raise Unsupported("on other values than floats")
        if op in _PLAIN:
            result = self.add(
                _PLAIN[op], *(self.operand(site, i) for i in range(len(site.node.input)))
            )
        elif op in _RESHAPES:
            result = self.as_output(site, self.operand(site, 0))
        elif op == "Split":
            _split(self, site)
            return
        elif op in _WRITERS:
            result = _WRITERS[op](self, site)
        else:
            raise Unsupported("")
        self.name(site, result, 0)

    def name(self, site: Site, result: str, index: int) -> None:
        """Give the node's output to the last step, or to a new one if the node needed none."""
        if result == site.input(0):
            self.as_output(site, result)
        self.steps[-1]["output"] = site.node.output[index]

    def add(self, call: str, *inputs: str, **options: Any) -> str:
        output = f"edgekit/step{len(self.steps)}"
        self.steps.append({"call": call, "inputs": inputs, "options": options, "output": output})
        return output

    def store(self, values: np.ndarray) -> str:
        name = f"edgekit_weight{len(self.weights)}"
        self.weights[name] = np.ascontiguousarray(values, np.float32)
        return name

    def operand(self, site: Site, index: int) -> str:
        name = site.input(index)
        return self.store(site.constant(index, "values")) if site.is_constant(name) else name

    def stored(self, site: Site, *indices: int) -> list[str]:
        return [self.store(site.constant(i, "weights")) for i in indices if site.input(i)]

    def as_output(self, site: Site, tensor: str) -> str:
        return self.add("reshape", tensor, shape=site.shape(site.node.output[0]))


def _window(site: Site) -> tuple[list[int], list[int]]:
    """The padding before and after, for a node that slides over a picture."""
    if site.rank(site.input(0)) != 4 or site.attributes.get("auto_pad", "NOTSET") not in (
        "NOTSET",
        "VALID",
    ):
        raise Unsupported("that is not two-dimensional with explicit padding")
    pads = site.attributes.get("pads", [0] * 4)
    return pads[:2], pads[2:]


def _conv(writer: Writer, site: Site) -> str:
    settings, x, (before, after) = site.attributes, site.input(0), _window(site)
    options = {
        "in_channels": site.shape(x)[1],
        "out_channels": site.shape(site.node.output[0])[1],
        "kernel_size": site.shape(site.input(1))[2:],
        "stride": settings.get("strides", [1, 1]),
        "dilation": settings.get("dilations", [1, 1]),
        "groups": settings.get("group", 1),
        "bias": bool(site.input(2)),
    }
    if site.node.op_type == "ConvTranspose":
        if before != after or any(settings.get("output_padding", ())) or "output_shape" in settings:
            raise Unsupported("with uneven padding")
        return writer.add(
            "ConvTranspose2d", x, *writer.stored(site, 1, 2), padding=before, **options
        )
    if before != after:
        x, before = writer.add("pad", x, pads=[before[1], after[1], before[0], after[0]]), [0, 0]
    return writer.add("Conv2d", x, *writer.stored(site, 1, 2), padding=before, **options)


def _pool(writer: Writer, site: Site) -> str:
    settings, (before, after) = site.attributes, _window(site)
    if before != after or set(settings.get("dilations", [1])) != {1} or site.node.output[1:]:
        raise Unsupported("with uneven padding, dilation or indices")
    options = {
        "kernel_size": settings["kernel_shape"],
        "stride": settings.get("strides", [1, 1]),
        "padding": before,
        "ceil_mode": bool(settings.get("ceil_mode")),
    }
    if site.node.op_type == "MaxPool":
        return writer.add("functional.max_pool2d", site.input(0), **options)
    counted = bool(settings.get("count_include_pad"))
    return writer.add("functional.avg_pool2d", site.input(0), count_include_pad=counted, **options)


def _product(writer: Writer, site: Site) -> str:
    settings, (x, y, *_) = site.attributes, site.node.input
    if settings.get("transA") or (settings.get("alpha", 1), settings.get("beta", 1)) != (1, 1):
        raise Unsupported("with factors")
    if site.is_constant(y) and site.rank(y) == 2:
        weights = site.constant(1, "weights")
        weights = weights if settings.get("transB") else weights.T
        bias = site.constant(2, "biases") if site.input(2) else np.zeros(1)
        bias = np.broadcast_to(bias.ravel(), len(weights))
        rows = writer.add("reshape", x, shape=[-1, weights.shape[1]])  # TensorRT 10 wants two axes
        product = writer.add("functional.linear", rows, writer.store(weights), writer.store(bias))
        return writer.as_output(site, product)
    if (
        site.node.op_type == "Gemm"
        or site.is_constant(x)
        or site.is_constant(y)
        or site.rank(x) != site.rank(y)
    ):
        raise Unsupported("that broadcasts")
    return writer.add("torch.matmul", x, y)


def _reduce(writer: Writer, site: Site) -> str:
    op, rank = site.node.op_type, site.rank(site.input(0))
    axes = site.constant(1, "axes").tolist() if site.input(1) else site.attributes.get("axes")
    axes = [axis % rank for axis in axes or range(2 if op == "GlobalAveragePool" else 0, rank)]
    call = "torch.sum" if op == "ReduceSum" else "torch.mean"
    return writer.add(
        call, site.input(0), dim=axes, keepdim=bool(site.attributes.get("keepdims", 1))
    )


def _cut(writer: Writer, site: Site, cuts: dict[int, slice]) -> str:
    """torch2trt neither clamps a slice's ends nor counts them from the back."""
    shape = site.shape(site.input(0))
    cuts = {axis % len(shape): cut for axis, cut in cuts.items()}
    ranges = [cuts.get(axis, slice(None)).indices(size) for axis, size in enumerate(shape)]
    if any(step < 0 for *_, step in ranges):
        raise Unsupported("that goes backwards")
    return writer.add("slice", writer.operand(site, 0), ranges=ranges)


def _slice(writer: Writer, site: Site) -> str:
    starts, ends = (site.constant(index, "bounds").tolist() for index in (1, 2))
    axes = site.constant(3, "axes").tolist() if site.input(3) else range(len(starts))
    strides = site.constant(4, "steps").tolist() if site.input(4) else [1] * len(starts)
    return _cut(writer, site, dict(zip(axes, map(slice, starts, ends, strides), strict=True)))


def _split(writer: Writer, site: Site) -> None:
    axis, start = site.attributes.get("axis", 0), 0
    for index, name in enumerate(site.node.output):
        end = start + site.shape(name)[axis]
        writer.name(site, _cut(writer, site, {axis: slice(start, end)}), index)
        start = end


def _gather(writer: Writer, site: Site) -> str:
    index = site.constant(1, "indices")
    if index.size != 1:
        raise Unsupported("of several indices")
    cut = slice(index.item(), index.item() + 1 or None)
    return writer.as_output(site, _cut(writer, site, {site.attributes.get("axis", 0): cut}))


def _clip(writer: Writer, site: Site) -> str:
    x = site.input(0)
    for index, call in ((1, "clamp_min"), (2, "clamp_max")):
        if site.input(index):
            x = writer.add(call, x, bound=site.constant(index, "bounds").item())
    return x


def _pad(writer: Writer, site: Site) -> str:
    """Whatever it is asked, torch2trt pads the last two axes with zeros."""
    before, after = site.constant(1, "pads").reshape(2, -1).tolist()
    filled = site.input(2) and site.constant(2, "values").any()
    if (
        site.attributes.get("mode", "constant") != "constant"
        or filled
        or len(before) != 4
        or any(before[:2] + after[:2])
    ):
        raise Unsupported("that does more than put zeros around a picture")
    return writer.add("pad", site.input(0), pads=[before[3], after[3], before[2], after[2]])


def _resize(writer: Writer, site: Site) -> str:
    mode = {"nearest": "nearest", "linear": "bilinear"}.get(site.attributes.get("mode", "nearest"))
    if mode is None or not is_torch_resize(site) or site.rank(site.input(0)) != 4:
        raise Unsupported("that is cubic or places its pixels unusually")
    corners = site.attributes.get("coordinate_transformation_mode") == "align_corners"
    options = {"align_corners": corners} if mode == "bilinear" else {}
    size = site.shape(site.node.output[0])[2:]
    return writer.add("functional.interpolate", site.input(0), size=size, mode=mode, **options)


def _layer_norm(writer: Writer, site: Site) -> str:
    shape = site.shape(site.input(0))[site.attributes.get("axis", -1) :]
    eps = site.attributes.get("epsilon", 1e-5)
    return writer.add("layer_norm", site.input(0), *writer.stored(site, 1, 2), shape=shape, eps=eps)


def _concat(writer: Writer, site: Site) -> str:
    tensors = [writer.operand(site, index) for index in range(len(site.node.input))]
    return writer.add("cat", *tensors, dim=site.attributes["axis"] % site.rank(site.node.output[0]))


def _softmax(writer: Writer, site: Site) -> str:
    axis = site.attributes.get("axis", -1) % site.rank(site.input(0))
    return writer.add("functional.softmax", site.input(0), dim=axis)


def _transpose(writer: Writer, site: Site) -> str:
    order = site.attributes.get("perm") or list(range(site.rank(site.input(0))))[::-1]
    return writer.add("permute", site.input(0), order=order)


def _leaky_relu(writer: Writer, site: Site) -> str:
    slope = site.attributes.get("alpha", 0.01)
    return writer.add("functional.leaky_relu", site.input(0), negative_slope=slope)


_WRITERS: dict[str, Callable[[Writer, Site], str]] = {
    "AveragePool": _pool,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": _conv,
    "Gather": _gather,
    "Gemm": _product,
    "GlobalAveragePool": _reduce,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": _leaky_relu,
    "MatMul": _product,
    "MaxPool": _pool,
    "Pad": _pad,
    "ReduceMean": _reduce,
    "ReduceSum": _reduce,
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": _softmax,
    "Transpose": _transpose,
}
