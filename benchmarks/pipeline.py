"""The camera pipeline beside the plain loop and the model alone: ResNet-18 on the 720p clip."""

import csv
import statistics
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import onnxruntime as ort

import edgekit
from benchmarks.common import (
    Goal,
    clip,
    data,
    float_onnx,
    looping_reader,
    plain_fps,
    rate,
    recipe,
    show,
)
from edgekit.runtime.spec import InputSpec
from edgekit.workflows.bench import bench
from edgekit.workflows.build import build

ROUNDS = 11
SECONDS = 2


def plain_int8_fps(model: Path, spec: InputSpec) -> float:
    """The plain loop on the bundle's own file, which spares it the normalisation."""
    session, read = ort.InferenceSession(model), looping_reader(clip())
    given = session.get_inputs()[0]
    order = cv2.COLOR_BGR2BGRA if given.shape[-1] == 4 else cv2.COLOR_BGR2RGB

    def step() -> object:
        pixels = cv2.cvtColor(cv2.resize(read(), (spec.width, spec.height)), order)
        return session.run(None, {given.name: pixels[None]})[0].argmax()

    return rate(step, SECONDS)


def model_alone_fps(model: Path) -> float:
    session = ort.InferenceSession(model)
    given = session.get_inputs()[0]
    inputs = {given.name: np.random.default_rng(0).integers(0, 256, given.shape, np.uint8)}
    return rate(lambda: session.run(None, inputs), SECONDS)


def top1(bundle: Path) -> tuple[float, float]:
    """The bundle through its own preprocessing, and PyTorch through timm's."""
    import timm
    import torch
    from PIL import Image

    table = data("imagenet/validation.csv")
    with table.open() as file:
        rows = [(table.parent / row["image"], int(row["label"])) for row in csv.DictReader(file)]
    net = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    with torch.no_grad(), edgekit.load(bundle) as model:
        ours = [model(path)["classes"][0]["id"] == label for path, label in rows]
        theirs = [
            int(net(transform(Image.open(path).convert("RGB"))[None]).argmax()) == label
            for path, label in rows
        ]
    return statistics.mean(ours), statistics.mean(theirs)


def command_seconds(*args: object) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        command = [sys.executable, "-m", "edgekit", *map(str, args)]
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    path = recipe("resnet18", target="onnxruntime", precision="int8")
    built = build(path)
    fp32, spec = float_onnx(path)
    rounds = []
    for _ in range(ROUNDS):  # interleaved, so that a slow spell of the machine hits all four
        result = bench(
            built.bundle, device="local", source=str(clip()), seconds=SECONDS, unpaced=True
        )
        (board,) = result["boards"]
        assert board["dropped"] == 0
        peers = plain_fps(fp32, spec, SECONDS), plain_int8_fps(built.model_file, spec)
        rounds.append(
            (board["fps"], *peers, model_alone_fps(built.model_file), board["peak_rss_mb"])
        )
    table = np.array(rounds)
    fps, *_, memory = np.median(table, axis=0)

    def against(what: str, column: int, least: float) -> Goal:
        ratios = table[:, 0] / table[:, column]
        note = f"{np.median(table[:, column]):.0f} fps; from {min(ratios):.2f} to {max(ratios):.2f}"
        return Goal(what, float(np.median(ratios)), least, note=note)

    ours, theirs = top1(built.bundle)
    show(
        f"Pipeline: ResNet-18 int8 on onnxruntime, {fps:.0f} frames a second",
        [
            against("against the plain fp32 loop", 1, 3.0),
            against("against the plain int8 loop", 2, 1.5),
            against("of the model alone on all cores", 3, 0.75),
            Goal("of PyTorch's top-1", ours / theirs, 0.98, note=f"{ours:.2%} and {theirs:.2%}"),
            Goal("the agent's peak memory", memory, most=200, unit="MB"),
            Goal("an unchanged build", command_seconds("build", path), most=2, unit="s"),
            Goal("edgekit --help", command_seconds("--help"), most=0.3, unit="s"),
        ],
    )


if __name__ == "__main__":
    main()
