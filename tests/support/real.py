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


def yolo11n(path, side):
    """Save an untrained YOLO11n as Ultralytics' training does, and return the module."""
    import torch
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    net = DetectionModel("yolo11n.yaml", verbose=False)
    # With fresh BatchNorm statistics the signal dies out, and every output is just its bias.
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.data.fill_(0.5)
    with torch.no_grad():
        net.train()(torch.nn.functional.interpolate(torch.rand(8, 3, 6, 6), size=side))
    torch.save({"model": net.eval().half(), "train_args": {"imgsz": side}}, path)
    return net.float()
