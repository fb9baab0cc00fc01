"""Real detectors, from their files to `predict`, scored by pycocotools."""

import cv2
import numpy as np
import pytest

from edgekit.workflows.build import build
from edgekit.workflows.predict import predict
from tests.support.coco import judged_map
from tests.support.real import RECIPES, real_recipe


def coco_map(entries, labels):
    truth, found = [], []
    for image, entry in enumerate(entries):
        size = np.tile(cv2.imread(entry["image"]).shape[1::-1], 2)
        file = labels / entry["image"].rpartition("/")[2].replace(".jpg", ".txt")
        for line in file.read_text().splitlines() if file.exists() else []:
            kind, *box = map(float, line.split())
            x, y, w, h = box * size
            truth.append({"image_id": image, "category_id": int(kind), "iscrowd": 0})
            truth[-1] |= {"bbox": [x - w / 2, y - h / 2, w, h], "area": w * h}
        for each in entry["detections"]:
            x1, y1, x2, y2 = each["box"]
            found.append({"image_id": image, "category_id": each["id"], "score": each["score"]})
            found[-1]["bbox"] = [x1, y1, x2 - x1, y2 - y1]
    return judged_map(truth, found, len(entries), classes=80)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["onnxruntime", "tflite"])
@pytest.mark.parametrize(("name", "published"), [("yolox", 0.337), ("yolov5n", 0.328)])
def test_fp32_scores_as_the_source_does(shared, tmp_path, name, published, target):
    output = RECIPES[name]["output"] | {"threshold": 0.01, "iou": 0.65}
    recipe = real_recipe(name, tmp_path, output=output, calibration=None, validation=None)
    entries = predict(build(recipe, target=target).bundle, [shared / "coco/images"])
    assert coco_map(entries, shared / "coco/labels") == pytest.approx(published, abs=0.005)
