"""Lets a wide int8 first convolution read two neighbouring pixels as one, with the same results.

onnxruntime's int8 kernel pays for each tap of a kernel, whatever its channels. Interleaved pixels
pair up without a copy, so a convolution of stride 2 can do with half as many taps.
"""

import numpy as np
import onnx
from onnx import helper

from edgekit.convert.graph.edit import (
    add_constant,
    attributes,
    constant,
    consumers,
    keep_only,
    producers,
    shape_of,
    tidy,
)

_LEAST_WIDTH = 5  # of the kernel; a narrower one gains less than its empty taps cost


def pair_pixels(graph: onnx.GraphProto) -> None:
    """Rewrite ``pixels -> Transpose -> DQ -> Conv`` in place. Any other graph stays as it is."""
    users, chain = consumers(graph), []
    tensor = graph.input[0].name
    for op in ("Transpose", "DequantizeLinear", "Conv"):
        if [node.op_type for node in users[tensor]] != [op]:
            return
        chain.append(users[tensor][0])
        tensor = chain[-1].output[0]
    transpose, _, conv = chain
    settings, stored = attributes(conv), producers(graph).get(conv.input[1])
    steps = constant(graph, stored.input[0]) if stored else None
    _, height, width, channels = (side or 0 for side in shape_of(graph.input[0]))
    down, across = settings.get("strides", [1, 1])
    plain = settings.get("auto_pad", "NOTSET") == "NOTSET" and settings.get("group", 1) == 1
    fits = across == 2 and width % 2 == 0 and max(settings.get("dilations", [1])) == 1
    if stored is None or steps is None or steps.shape[3] < _LEAST_WIDTH or not (plain and fits):
        return

    top, left, bottom, right = settings.get("pads", [0] * 4)
    columns = (width + left + right - steps.shape[3]) // 2 + 1
    lead = left % 2  # an empty tap, so that the kernel starts on a pair
    taps = -(-(steps.shape[3] + lead) // 2)
    left = (left + lead) // 2
    right = columns - 1 + taps - width // 2 - left
    if right < 0:
        return
    steps = np.pad(steps, [(0, 0)] * 3 + [(lead, 2 * taps - steps.shape[3] - lead)])
    steps = steps.reshape(*steps.shape[:3], taps, 2).transpose(0, 4, 1, 2, 3)
    steps = steps.reshape(len(steps), 2 * channels, -1, taps)
    name = f"{transpose.input[0]}/pairs"
    stored.input[0] = add_constant(graph, f"{name}/steps", steps)
    shape = add_constant(graph, f"{name}/shape", np.array([1, height, width // 2, 2 * channels]))
    graph.node.append(helper.make_node("Reshape", [transpose.input[0], shape], [name], name))
    transpose.input[0] = name
    del conv.attribute[:]
    conv.attribute.append(helper.make_attribute("strides", [down, 1]))
    conv.attribute.append(helper.make_attribute("pads", [top, left, bottom, right]))
    changed = {transpose.output[0], *conv.input[:2]}
    keep_only(graph.value_info, {value.name for value in graph.value_info} - changed)
    tidy(graph)
