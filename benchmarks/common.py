"""What the benchmarks share: the clip, recipes for the real models, the plain loop, the table."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnx
import onnxruntime as ort

from edgekit.config.recipe import read_recipe
from edgekit.runtime.spec import InputSpec

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("EDGEKIT_TEST_DATA") or ROOT.parent / "shared" / "data")
WORK = ROOT / "build" / "benchmarks"
CLIP_FRAMES = 300

os.environ.setdefault("EDGEKIT_HOME", str(WORK / "home"))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # no tool is timed compiling its own modules


def data(name: str) -> Path:
    if not DATA.is_dir():
        sys.exit(f"The benchmarks need the test data in {DATA}. Set EDGEKIT_TEST_DATA.")
    return DATA / name


def clip() -> Path:
    """A 1280 x 720 MJPEG file, as a USB camera would send it."""
    path = WORK / "clip.avi"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        partial = WORK / f"clip.{os.getpid()}.avi"
        video = cv2.VideoCapture(str(data("video/people.mp4")))
        writer = cv2.VideoWriter(str(partial), cv2.VideoWriter.fourcc(*"MJPG"), 30, (1280, 720))
        for _ in range(CLIP_FRAMES):
            writer.write(cv2.resize(video.read()[1], (1280, 720)))
        writer.release()
        partial.rename(path)
    return path


def recipe(name: str, **overrides: Any) -> Path:
    """Write the recipe of resnet18, vit, detr, yolox, yolov5n, fastestdet or ultraface."""
    from tests.support.real import real_recipe

    data("")
    return real_recipe(name, WORK / "recipes", **overrides)


def float_onnx(recipe_path: Path) -> tuple[Path, InputSpec]:
    """A recipe's model as a plain fp32 ONNX file, and the input that it takes."""
    from edgekit.convert.sources.load import load_source

    source = load_source(read_recipe(recipe_path))
    path = WORK / f"{recipe_path.stem}.fp32.onnx"
    onnx.save(source.graph, path)
    return path, source.task.input


def rate(step: Callable[[], object], seconds: float) -> float:
    """Calls a second, after a warm-up."""
    for _ in range(10):
        step()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        step()
        count += 1
    return count / elapsed


def looping_reader(video: Path) -> Callable[[], np.ndarray]:
    capture = cv2.VideoCapture(str(video))

    def read() -> np.ndarray:
        ok, frame = capture.read()
        if not ok:
            capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            ok, frame = capture.read()
        return frame

    return read


def plain_step(
    model: Path, spec: InputSpec, finish: Callable[[list[np.ndarray]], object] | None = None
) -> Callable[[np.ndarray], object]:
    """What people write by hand for one frame: resize, normalise, onnxruntime's defaults."""
    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    mean, std = np.float32(spec.mean), np.float32(spec.std)

    def step(frame: np.ndarray) -> object:
        image = cv2.resize(frame, (spec.width, spec.height))
        if spec.color == "rgb":
            image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        values = (image.astype(np.float32) * np.float32(spec.scale) - mean) / std
        outputs = session.run(None, {name: np.ascontiguousarray(values.transpose(2, 0, 1)[None])})
        return finish(outputs) if finish else outputs[0].argmax()

    return step


def plain_fps(
    model: Path,
    spec: InputSpec,
    seconds: float,
    finish: Callable[[list[np.ndarray]], object] | None = None,
) -> float:
    """Frames a second of the plain loop on the clip."""
    read, step = looping_reader(clip()), plain_step(model, spec, finish)
    return rate(lambda: step(read()), seconds)


class Goal(NamedTuple):
    what: str
    value: float
    least: float | None = None
    most: float | None = None
    unit: str = "x"
    note: str = ""  # the figures behind a ratio


def show(title: str, goals: Iterable[Goal]) -> None:
    print(f"\n{title}")
    for goal in goals:
        limit, verdict = "", ""
        if goal.least is not None:
            limit, verdict = f">= {goal.least:g}", "met" if goal.value >= goal.least else "MISSED"
        elif goal.most is not None:
            limit, verdict = f"<= {goal.most:g}", "met" if goal.value <= goal.most else "MISSED"
        figure = (
            f"{goal.value:.3g} {goal.unit}"
            if goal.value < 1000
            else f"{goal.value:.0f} {goal.unit}"
        )
        print(f"  {goal.what:<58} {figure:>10}  {limit:<9} {verdict:<6} {goal.note}", flush=True)
