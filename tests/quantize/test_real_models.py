import pytest

from edgekit.workflows.build import build
from tests.support.real import real_recipe

GOALS = {"resnet18": (0.99, 0.95), "vit": (0.99, 0.8)}
GOALS |= dict.fromkeys(("yolox", "yolov5n", "fastestdet"), (0.97, 0.7))
CASES = [(n, t) for n in GOALS for t in ("onnxruntime", "tflite") if (n, t) != ("vit", "tflite")]


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("name", "target"), CASES)
def test_int8_keeps_a_real_model_s_score(shared, tmp_path, name, target):
    floor, share = GOALS[name]
    recipe = real_recipe(name, tmp_path, accuracy={"min_retained": floor})
    built = build(recipe, target=target, precision="int8")
    assert built.accuracy["metric"] in ("top1", "mAP50-95")
    assert built.accuracy["retained"] >= floor
    assert built.details["quantization"]["int8_macs"] >= share
