"""Real models give the source's answers as fp32 TFLite, in graphs that XNNPACK takes whole."""

import pytest

from edgekit.runtime.model import open_model
from edgekit.workflows.build import build
from tests.support.real import RECIPES, real_recipe

QUICK = ("yolov5n", "yolox", "fastestdet", "ultraface")


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in RECIPES]
)
def test_it_keeps_its_numbers_in_one_partition(name, shared, tmp_path):
    recipe = real_recipe(name, tmp_path, validation=None, calibration=None)
    built = build(recipe, target="tflite", precision="fp32")
    conversion = built.details["conversion"]
    assert conversion["converter"] == "edgekit"
    assert built.accuracy["raw_error"] < 1e-3
    assert open_model(built.bundle).backend.describe()["partitions"] == 1
    if name == "yolov5n":
        assert conversion["ops"]["TRANSPOSE"] <= 6
