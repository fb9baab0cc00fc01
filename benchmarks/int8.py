"""What int8 keeps of real models' scores, how much of them is int8, and how long a build takes.

`python -m benchmarks.int8 [MODEL...] [--target T...]`. Every model on both targets takes about a
quarter of an hour, so the default is one classifier and one detector.
"""

import argparse
import os
import tempfile
import time

from benchmarks.common import Goal, recipe, show
from edgekit.convert.accuracy.verdict import AccuracyError
from edgekit.workflows.build import build

# The share of the score, the share of the multiply-adds, and the seconds for a build.
GOALS = {"resnet18": (0.99, 0.95, 60), "vit": (0.99, 0.8, None)}
GOALS |= dict.fromkeys(("yolox", "yolov5n", "fastestdet"), (0.97, 0.7, 300))


def measure(name: str, target: str) -> list[Goal]:
    floor, share, seconds = GOALS[name]
    path, start = recipe(name, accuracy={"min_retained": floor}), time.perf_counter()
    try:
        built = build(path, target=target, precision="int8")
    except AccuracyError as refused:
        built = refused
    took = time.perf_counter() - start
    found, done = built.accuracy, built.details["quantization"]
    low, high = found["interval"]
    scores = f"{found['value']:.3f} of {found['reference']:.3f}; interval {low:.1%} to {high:.1%}"
    floats = f"{len(done['float_layers'])} layers in float, {done['ranges']} ranges"
    return [
        Goal(
            f"{found['metric']} kept", 100 * found["retained"], 100 * floor, unit="%", note=scores
        ),
        Goal("multiply-adds in int8", 100 * done["int8_macs"], 100 * share, unit="%", note=floats),
        Goal("build, with its search and its check", took, most=seconds, unit="s"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(GOALS)}; or all")
    parser.add_argument("--target", nargs="+", default=["onnxruntime", "tflite"])
    args = parser.parse_args()
    names = list(GOALS) if args.models == ["all"] else args.models or ["resnet18", "yolox"]
    with tempfile.TemporaryDirectory() as home:
        os.environ["EDGEKIT_HOME"] = home  # nothing may come from the cache
        for name in names:
            for target in args.target:
                if name != "vit" or target == "onnxruntime":
                    show(f"int8: {name} on {target}", measure(name, target))


if __name__ == "__main__":
    main()
