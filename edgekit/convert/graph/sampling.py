"""GridSample as arithmetic and gathers, and Resize as matrix products."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edgekit.convert.graph.ranges import literal_session
from edgekit.convert.graph.rewrite import Site, Unsupported

_WHICH_SIZES = ("axes", "keep_aspect_ratio_policy")


def _taps(site: Site, axis: int, size: int, count: int) -> list[tuple[str, str]]:
    """Along one axis, each neighbour's index and weight, both N x 1 x count."""
    emit, settings = site.emit, site.attributes
    place = emit("Reshape", emit("Slice", site.input(1), [axis], [axis + 1], [3]), [-1, 1, count])
    span = size - 1 if settings.get("align_corners") else size
    place = emit("Add", emit("Mul", place, span / 2), (size - 1) / 2)
    if settings.get("mode") == "nearest":
        neighbours = [(emit("Round", place), "")]
    else:
        low = emit("Floor", place)
        beyond = emit("Sub", place, low)
        neighbours = [(low, emit("Sub", 1, beyond)), (emit("Add", low, 1), beyond)]
    taps = []
    for index, weight in neighbours:
        inside = emit("Clip", index, 0, size - 1)
        if settings.get("padding_mode", "zeros") == "zeros":
            counts = emit("Cast", emit("Equal", inside, index), to=site.kind(site.input(0)))
            weight = emit("Mul", weight, counts) if weight else counts
        # Rows and columns are joined as integers: fp16 cannot count a picture's pixels.
        taps.append((emit("Cast", inside, to=TensorProto.INT64), weight))
    return taps


def grid_sample(site: Site) -> None:
    emit, settings = site.emit, site.attributes
    if site.rank(site.input(0)) != 4:
        raise Unsupported("on a volume")
    if "cubic" in settings.get("mode", "") or settings.get("padding_mode") == "reflection":
        raise Unsupported("with cubic interpolation or reflection")
    batch, channels, height, width = site.shape(site.input(0))
    _, rows, columns, _ = site.shape(site.input(1))
    count = rows * columns
    flat = emit("Reshape", site.input(0), [batch, channels, height * width])
    total = ""
    across, down = _taps(site, 0, width, count), _taps(site, 1, height, count)
    for (x, x_weight), (y, y_weight) in itertools.product(across, down):
        index = emit("Add", emit("Mul", y, np.int64(width)), x)
        term = emit("GatherElements", flat, emit("Expand", index, [batch, channels, count]), axis=2)
        if x_weight:
            term = emit("Mul", term, emit("Mul", x_weight, y_weight))
        total = emit("Add", total, term) if total else term
    site.finish("Reshape", total, [batch, channels, rows, columns])


def _resize_matrix(site: Site, axis: int) -> np.ndarray:
    """Old x new weights along one axis, found by resizing an identity matrix as the node would."""
    old, new = site.shape(site.input(0))[axis], site.shape(site.node.output[0])[axis]
    settings = {k: v for k, v in site.attributes.items() if k not in _WHICH_SIZES}
    if site.input(3):
        inputs, amount = ["x", "", "", "amount"], np.array([1, 1, old, new], np.int64)
    else:
        rank = site.rank(site.input(0))
        axes = [each % rank for each in site.attributes.get("axes", range(rank))]
        scale = site.constant(2, "scales")[axes.index(axis)]
        inputs, amount = ["x", "", "amount"], np.array([1, 1, 1, scale], np.float32)
    graph = helper.make_graph(
        [helper.make_node("Resize", inputs, ["y"], **settings)],
        "resize",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, old, old])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1, old, new])],
        [numpy_helper.from_array(amount, "amount")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    (weights,) = literal_session(model).run(None, {"x": np.eye(old, dtype=np.float32)[None, None]})
    return np.asarray(weights[0, 0])


def resize_by_products(site: Site) -> None:
    """Every interpolation is linear in the pixels and treats rows and columns apart."""
    settings, x = site.attributes, site.input(0)
    old, new = site.shape(x), site.shape(site.node.output[0])
    if (
        len(old) != 4
        or old[:2] != new[:2]
        or site.kind(x) != TensorProto.FLOAT
        or settings.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        or settings.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        raise Unsupported("of a rare kind")
    if old[3] != new[3]:
        x = site.emit("MatMul", x, _resize_matrix(site, 3))
    if old[2] != new[2]:
        site.finish("MatMul", _resize_matrix(site, 2).T.copy(), x)
    else:
        site.finish("Identity", x)


def is_torch_resize(site: Site) -> bool:
    """Whether PyTorch's `interpolate` has this node's way of placing and weighing pixels."""
    settings = site.attributes
    grid = settings.get("coordinate_transformation_mode", "half_pixel")
    if settings.get("mode", "nearest") == "nearest":
        return grid == "asymmetric" and settings.get("nearest_mode") == "floor"
    return (
        grid in ("align_corners", "half_pixel", "pytorch_half_pixel")
        and settings.get("cubic_coeff_a", -0.75) == -0.75
        and not settings.get("exclude_outside")
    )
