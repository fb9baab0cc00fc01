"""Recipes for real models and photos. Tests that use them need the `shared` fixture."""

import yaml

from tests.support import ROOT, SHARED

_IMAGENET = {"validation": str(SHARED / "imagenet/validation.csv")}
_COCO = {"validation": str(SHARED / "coco")}
_LABELS = str(SHARED / "coco/labels.txt")


def _detector(file, decoder, labels=_LABELS, **inputs):
    output = {"decoder": decoder, "labels": labels, "threshold": 0.3}
    return {"model": str(SHARED / "models" / file), "input": inputs, "output": output}


RECIPES = {
    "resnet18": {"model": "timm:resnet18.a1_in1k"} | _IMAGENET,
    "vit": {"model": "hf:google/vit-base-patch16-224"} | _IMAGENET,
    "detr": {"model": "hf:facebook/detr-resnet-50", "input": {"width": 480, "height": 480}},
    "yolox": _COCO
    | _detector(
        "yolox-nano.onnx", "yolox", color="bgr", resize="letterbox", align="top-left", scale=1
    ),
    "yolov5n": _COCO | _detector("yolov5n-fp16.onnx", "yolov5", resize="letterbox"),
    "fastestdet": _COCO
    | _detector("fastestdet.onnx", f"{ROOT}/tests/support/cell_head.py:decode", color="bgr"),
    "ultraface": _detector(
        "ultraface-rfb-320.onnx", "ssd", ["background", "face"], scale=1, mean=127, std=128
    ),
}


def real_recipe(name, folder, **overrides):
    """Write one of `RECIPES` into a folder. An override of None removes that key."""
    keys = RECIPES[name] | {"calibration": str(SHARED / "imagenet/calibration")} | overrides
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.yaml"
    path.write_text(
        yaml.safe_dump({key: value for key, value in keys.items() if value is not None})
    )
    return path
