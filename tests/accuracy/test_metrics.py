import cv2
import numpy as np
import pytest

from edgekit.convert.accuracy import metrics
from edgekit.convert.accuracy.agreement import box_loss, class_loss, mask_loss
from edgekit.convert.accuracy.data.samples import Boxes
from edgekit.convert.accuracy.metrics import MeanAveragePrecision, MeanIoU
from edgekit.runtime.errors import InputError
from edgekit.runtime.geometry import Geometry
from tests.support.coco import judged_map

FRAME = Geometry(200, 200, (0, 0, 200, 200), (0, 0, 200, 200))


def scene(random):
    """True boxes with some crowds, and detections: near them, doubled, misnamed and stray."""
    count = random.integers(0, 7)
    corners = random.uniform(0, 120, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(15, 80, (count, 2))])
    true = np.column_stack([boxes, random.integers(0, 4, count), random.random(count) < 0.15])
    near = np.repeat(true, 3, axis=0)
    stray = np.tile([50, 50, 110, 110, 0, 0], (3, 1))
    near = np.vstack([near, stray])
    kinds = np.where(random.random(len(near)) < 0.2, random.integers(0, 5, len(near)), near[:, 4])
    shifted = near[:, :4] + random.uniform(-6, 6, (len(near), 4))
    found = np.column_stack([shifted, random.random(len(near)), kinds]).astype(np.float32)
    return true, found[np.argsort(-found[:, 4])]


def coco_map(scenes):
    def entry(image, row, kind):
        x, y, right, bottom = map(float, row[:4])
        box = [x, y, right - x, bottom - y]
        return {"image_id": image, "bbox": box, "area": box[2] * box[3], "category_id": int(kind)}

    true = [entry(i, r, r[4]) | {"iscrowd": int(r[5])} for i, s in enumerate(scenes) for r in s[0]]
    found = [entry(i, r, r[5]) | {"score": float(r[4])} for i, s in enumerate(scenes) for r in s[1]]
    return judged_map(true, found, len(scenes), classes=5)


@pytest.mark.parametrize("seed", range(3))
def test_map_is_that_of_pycocotools_for_a_set_and_for_a_resample_of_it(seed, monkeypatch):
    monkeypatch.setattr(metrics, "_MOST_CELLS", 10 ** (2 * seed))
    random = np.random.default_rng(seed)
    scenes, metric = [scene(random) for _ in range(30)], MeanAveragePrecision()
    for true, found in scenes:
        metric.add(found, Boxes(true, relative=False), FRAME)
    counts = random.integers(0, 3, 30)
    drawn = [each for each, count in zip(scenes, counts, strict=True) for _ in range(count)]
    scores = metric.scores(np.stack([np.ones(30), counts]))
    assert scores == pytest.approx([coco_map(scenes), coco_map(drawn)], abs=1e-6)
    assert scores[0] > 0.1


def test_miou_leaves_void_pixels_out(tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.uint8([[0, 0, 1, 1], [2, 2, 255, 255]]))
    metric = MeanIoU(3)
    metric.add(np.uint8([[0, 1, 1, 1], [2, 2, 0, 1]]), tmp_path / "mask.png", FRAME)
    assert metric.scores(np.ones((1, 1))) == pytest.approx((1 / 2 + 2 / 3 + 1) / 3)


def miou(folder, classes, answer, *masks):
    metric = MeanIoU(classes)
    for mask in masks:
        cv2.imwrite(str(folder / "mask.png"), np.uint8([mask]))
        metric.add(np.uint8([answer]), folder / "mask.png", FRAME)
    return metric.scores(np.ones((1, len(masks))))[0]


def test_white_is_a_class_only_if_no_mask_of_the_set_has_class_1(tmp_path):
    assert miou(tmp_path, 2, [0, 1], [0, 255]) == 1
    assert miou(tmp_path, 2, [0, 0], [0, 255]) == pytest.approx(1 / 4)
    assert miou(tmp_path, 2, [0, 0], [0, 255], [0, 1]) == pytest.approx(1 / 3)


def test_a_mask_of_shades_in_place_of_ids_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds the value 128"):
        miou(tmp_path, 3, [0, 1, 2], [0, 128, 255])


def test_a_clipped_score_counts_though_the_class_is_right_and_a_near_tie_hardly_does():
    assert class_loss(np.array([0.98, 0.01, 0.01]), np.array([0.5, 0.25, 0.25]))[0] > 0.3
    assert class_loss(np.array([0.49, 0.48, 0.03]), np.array([0.48, 0.49, 0.03]))[0] < 0.02
    assert class_loss(np.array([0.9, 0.1]), np.array([np.nan, 0.1]))[0] == 1


@pytest.mark.parametrize(
    ("others", "least", "most"),
    [
        ([[0, 0, 100, 100, 0.9, 1]], 0, 0),
        ([[1, 0, 101, 100, 0.88, 1]], 0, 0.01),
        ([[0, 0, 100, 100, 0.3, 1]], 0.2, 1),
        ([[0, 0, 100, 100, 0.9, 2]], 0.8, 1),
        ([[40, 0, 140, 100, 0.9, 1]], 1, 1),
        ([], 1, 1),
    ],
)
def test_boxes_agree_by_place_score_and_class(others, least, most):
    lost, whole = box_loss(
        np.float32([[0, 0, 100, 100, 0.9, 1]]), np.float32(others).reshape(-1, 6)
    )
    assert least <= round(lost / whole, 6) <= most


def test_a_small_class_that_vanishes_from_a_mask_counts_for_more_than_its_area():
    mask = np.zeros((100, 100), np.uint8)
    mask[:15, :15] = 1
    lost, whole = mask_loss(mask, np.zeros_like(mask))
    assert lost / whole > 0.1
