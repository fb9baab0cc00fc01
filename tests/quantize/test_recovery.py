import cv2
import numpy as np
import pytest

from edgekit.convert.accuracy.verdict import AccuracyError
from edgekit.runtime.model import open_model
from edgekit.workflows.build import build
from tests.support.models import write_recipe
from tests.support.nets import Net, write_scenes


def fragile(folder, **keys):
    """One cheap layer has a huge channel that nothing needs, behind a SiLU that bars equalising."""
    net, gains = Net(), np.array([3000.0] + [1] * 7)
    x = net.silu(net.conv(net.silu(net.conv("x", 3, 16)), 16, 8, 1, gains=gains, name="loud"))
    x = net.silu(net.conv(x, 8, 8, 1, takes=gains == 1, name="after"))
    x = net.silu(net.conv(net.silu(net.conv(x, 8, 32)), 32, 32))
    write_scenes(folder / "scenes", 24)
    model = net.model(net.conv(x, 32, 4, 1))
    return write_recipe(folder, model, task="raw", calibration="scenes", **keys)


def test_the_search_keeps_just_the_harmful_layers_in_float(tmp_path):
    built = build(fragile(tmp_path), precision="int8")
    done = built.details["quantization"]
    assert done["float_layers"] == ["loud", "after"]
    assert done["int8_macs"] > 0.95
    assert {layer["name"] for layer in done["worst_layers"][:2]} == {"loud", "after"}
    assert built.accuracy["retained"] > 0.93
    assert done["calibration_images"] + done["search_images"] + built.accuracy["samples"] == 24


def test_a_floor_out_of_reach_fails_with_the_figures_and_the_worst_layers(tmp_path):
    recipe = fragile(tmp_path, accuracy={"min_retained": 0.99999})
    with pytest.raises(AccuracyError, match=r"(?s)min_retained.*worst layers.*loud") as caught:
        build(recipe, precision="int8", output=tmp_path / "bundle")
    assert 0.9 < caught.value.accuracy["retained"] < 0.99999
    assert caught.value.details["quantization"]["int8_macs"] >= 0.25
    assert not (tmp_path / "bundle").exists()


def test_the_same_recipe_gives_the_same_bundle(tmp_path, monkeypatch):
    ids = set()
    for name in ("one", "two"):
        monkeypatch.setenv("EDGEKIT_HOME", str(tmp_path / name / "home"))
        ids.add(build(fragile(tmp_path / name), precision="int8").id)
    assert len(ids) == 1


@pytest.mark.parametrize("target", ["onnxruntime", "tflite"])
def test_detections_survive_a_head_that_joins_pixels_with_scores(tmp_path, target):
    net = Net()
    x = net.op("Conv", "x", np.tile(np.eye(3)[:, :, None, None] / 64, (1, 1, 8, 8)), strides=[8, 8])
    rows, columns = np.mgrid[4:32:8, 4:32:8]
    grid = np.stack([columns, rows, rows * 0 + 8, rows * 0 + 8])[None] * 1.0
    boxes = net.op("Add", net.conv(x, 3, 4, 1), grid)
    far = net.op("Mul", boxes, np.where((rows == 28) & (columns == 28), 20.0, 1.0))  # up to 560
    red = np.reshape([[8, -8, -8], [8, -8, -8]], (2, 3, 1, 1)) * 1.0
    scores = net.op("Sigmoid", net.op("Conv", x, red, np.array([-1.0, 0.0])))
    cells = net.op("Reshape", net.op("Concat", far, scores, axis=1), [1, 6, 16])
    model = net.model(net.op("Transpose", cells, perm=[0, 2, 1]))
    write_scenes(tmp_path / "scenes", 40)
    keys = {"task": "detect", "output": {"decoder": "yolov5"}, "calibration": "scenes"}
    recipe = write_recipe(tmp_path, model, **keys)
    picture = np.zeros((32, 32, 3), np.uint8)
    cv2.rectangle(picture, (8, 8), (15, 15), (0, 0, 110), -1)
    exact, built = (build(recipe, target=target, precision=p) for p in ("fp32", "int8"))
    expected, actual = (open_model(each.bundle).answer(picture) for each in (exact, built))
    assert len(expected) == 1
    np.testing.assert_allclose(actual[:, :4], expected[:, :4], atol=0.2)
    np.testing.assert_allclose(actual[:, 4:], expected[:, 4:], atol=0.03)
    assert built.accuracy["metric"] == "agreement"
    assert built.details["quantization"]["int8_macs"] > 0.9
