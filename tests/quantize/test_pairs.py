import numpy as np
import onnxruntime as ort
import pytest

from edgekit.convert.graph.edit import copy_of
from edgekit.convert.graph.pairs import pair_pixels
from edgekit.convert.graph.pixels import fold_pixels
from edgekit.convert.job import QuantRules
from edgekit.runtime.spec import Feed, InputSpec
from tests.support.nets import Net, fused_ops
from tests.support.quantized import quantize_graph


@pytest.mark.parametrize(
    ("size", "pad", "width", "pairs"),
    [(6, 2, 32, True), (7, 3, 32, True), (5, 2, 32, True), (6, 0, 32, True), (7, 3, 31, False)],
)
def test_paired_pixels_give_the_very_same_numbers(tmp_path, size, pad, width, pairs):
    net = Net((1, 3, 24, width))
    weights = net.random.normal(0, 0.1, (16, 3, size, size))
    model = net.model(net.op("Conv", "x", weights, strides=[2, 2], pads=[pad] * 4))
    rules = QuantRules(signed=False, symmetric=False, reduce_range=True)
    spec = InputSpec(width, 24, mean=(0.4, 0.5, 0.6))
    folded, feed = fold_pixels(quantize_graph(model, net.inputs(), rules), spec, Feed("x"))
    paired = copy_of(folded)
    pair_pixels(paired.graph)
    assert (paired != folded) == pairs
    pixels = {feed.name: net.random.integers(0, 256, (1, 24, width, 4), np.uint8)}
    sessions = (ort.InferenceSession(each.SerializeToString()) for each in (folded, paired))
    np.testing.assert_array_equal(*(session.run(None, pixels)[0] for session in sessions))
    ops = fused_ops(paired, tmp_path)
    assert (ops["QLinearConv"], ops["Transpose"]) == (1, 1)  # the output's; none at the input
