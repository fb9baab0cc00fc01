"""GridSample as arithmetic and gathers."""

import itertools

import numpy as np
from onnx import TensorProto

from edgekit.convert.graph.rewrite import Site, Unsupported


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
        taps.append((emit("Cast", inside, to=TensorProto.INT32), weight))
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
        index = emit("Add", emit("Mul", y, np.int32(width)), x)
        term = emit("GatherElements", flat, emit("Expand", index, [batch, channels, count]), axis=2)
        if x_weight:
            term = emit("Mul", term, emit("Mul", x_weight, y_weight))
        total = emit("Add", total, term) if total else term
    site.finish("Reshape", total, [batch, channels, rows, columns])
