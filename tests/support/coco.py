"""pycocotools, as the judge of mAP."""

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def judged_map(true, found, images, classes):
    """mAP50-95 of COCO-style entries. Images and classes are numbered from 0."""
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": index} for index in range(classes)],
        "annotations": [each | {"id": index} for index, each in enumerate(true, 1)],
    }
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(found), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return judge.stats[0]
