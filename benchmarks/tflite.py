"""edgekit's TFLite files beside onnx2tf's, from the same ONNX file and on the same LiteRT."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.common import WORK, Goal, data, float_onnx, recipe, show
from edgekit.convert.tflite.reading import op_names, read_model
from edgekit.runtime.backends.tflite import TfliteBackend
from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.manifest import read_manifest
from edgekit.workflows.build import build
from tests.support.real import RECIPES
from tests.tflite.runtimes import onnx2tf_program

MODELS = ("resnet18", "yolov5n", "yolox", "fastestdet", "ultraface")
FOLDER = WORK / "tflite"
ROUNDS = 3  # of each conversion; a first one may also compile modules


def source_file(name: str) -> Path:
    """What a user would hand to either tool."""
    given = Path(RECIPES[name]["model"])
    return given if given.suffix == ".onnx" else float_onnx(recipe(name))[0]


def timed(*command: object, **options: object) -> float:
    start = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, capture_output=True, **options)
    return time.perf_counter() - start


def with_onnx2tf(model: Path, name: str) -> tuple[Path, float]:
    program = onnx2tf_program()
    shutil.copyfile(model, FOLDER / f"{name}.onnx")  # it overwrites its input
    seconds = timed(program, "-i", f"{name}.onnx", "-o", "onnx2tf", cwd=FOLDER)
    return FOLDER / "onnx2tf" / f"{name}_float32.tflite", seconds


def recipe_for(name: str, model: Path, **keys: object) -> Path:
    if name == "resnet18":  # what timm would have told
        keys["input"] = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    return recipe(name, model=str(model), validation=None, **keys)


def with_edgekit(model: Path, name: str) -> tuple[Path, float]:
    """The whole command with an empty cache, its check on seeded pictures included."""
    command = [sys.executable, "-m", "edgekit", "build", recipe_for(name, model, calibration=None)]
    command += ["--target", "tflite", "--precision", "fp32", "-o", FOLDER / name]
    shutil.rmtree(FOLDER / "home", ignore_errors=True)
    seconds = timed(*command, env=os.environ | {"EDGEKIT_HOME": str(FOLDER / "home")})
    return FOLDER / name / read_manifest(FOLDER / name).model_file, seconds


def latencies_ms(paths: list[Path], seconds: float, threads: int) -> list[float]:
    """The files take turns, so that all meet the same machine."""
    interpreters = [Interpreter(str(path), num_threads=threads) for path in paths]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
        given = interpreter.get_input_details()[0]
        values = np.random.default_rng(0).random(given["shape"]).astype(given["dtype"])
        interpreter.set_tensor(given["index"], values)
    times: list[list[float]] = [[] for _ in paths]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for interpreter, own in zip(interpreters, times, strict=True):
            interpreter.invoke()  # refills the caches, and lets the other's threads go to sleep
            start = time.perf_counter()
            interpreter.invoke()
            own.append(time.perf_counter() - start)
    return [median(own) * 1000 for own in times]


def speed(what: str, ours: Path, theirs: Path, seconds: float, least: float | None) -> list[Goal]:
    goals = []
    for threads in (1, 2):
        own, peer = latencies_ms([ours, theirs], seconds, threads)
        note = f"{own:.2f} ms against {peer:.2f} ms"
        goals.append(Goal(f"{what}, {threads} thread(s)", peer / own, least, note=note))
    return goals


def int8(name: str, model: Path, fp32: Path, seconds: float) -> Goal:
    """Whether it converts. What it retains is the accuracy benchmark's subject."""
    pictures = FOLDER / "pictures"
    pictures.mkdir(exist_ok=True)
    for picture in sorted(data("coco/images").iterdir())[:8]:
        shutil.copyfile(picture, pictures / picture.name)
    path = recipe_for(name, model, calibration=str(pictures), accuracy={"min_retained": 0.01})
    try:
        built = build(path, target="tflite", precision="int8")
    except EdgekitError as error:
        return Goal("converts to int8", 0, 1, unit="", note=str(error))
    own, in_float = latencies_ms([built.model_file, fp32], seconds / 2, 1)
    return Goal("converts to int8", 1, 1, unit="", note=f"{own:.2f} ms; fp32 {in_float:.2f} ms")


def compare(name: str, seconds: float) -> list[Goal]:
    model = source_file(name)
    rounds = [(*with_onnx2tf(model, name), *with_edgekit(model, name)) for _ in range(ROUNDS)]
    theirs, _, ours, _ = rounds[0]
    their_s, our_s = (median(row[column] for row in rounds) for column in (1, 3))
    goals = speed("runs faster", ours, theirs, seconds, 1.2 if name == "yolov5n" else 1)
    if name == "yolov5n":  # onnx2tf does far better once the graph is simplified for it
        cleaned, _ = with_onnx2tf(float_onnx(recipe(name))[0], "cleaned")
        goals += speed("than onnx2tf on edgekit's cleaned graph", ours, cleaned, seconds, None)
    note = f"{our_s:.1f} s against {their_s:.1f} s"
    goals.append(Goal("converts sooner", their_s / our_s, 3, note=note))
    counts = {
        "XNNPACK partitions": [
            TfliteBackend(str(p)).describe()["partitions"] for p in (ours, theirs)
        ],
        "transposes": [op_names(read_model(p)).count("TRANSPOSE") for p in (ours, theirs)],
    }
    limits = {("resnet18", "XNNPACK partitions"): 1, ("yolov5n", "transposes"): 6}
    for what, (own, peer) in counts.items():
        goals.append(
            Goal(what, own, most=limits.get((name, what)), unit="", note=f"against {peer}")
        )
    return [*goals, int8(name, model, ours, seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seconds", type=float, default=4, help="for each timing")
    args = parser.parse_args()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for name in args.models:
        show(f"{name} as TFLite, beside onnx2tf", compare(name, args.seconds))


if __name__ == "__main__":
    main()
