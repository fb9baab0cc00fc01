"""A bundle's reference answers: recorded on the host, and demanded again of every board."""

import io
import os
from typing import Dict, Optional

import numpy as np

from edgekit.runtime.backends.base import Arrays
from edgekit.runtime.decoders.boxes import box_iou
from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.files import StrPath
from edgekit.runtime.manifest import read_manifest
from edgekit.runtime.model import Model, Picture

# Kernels round differently from one CPU or GPU to the next, and more so the fewer bits they have.
TOLERANCE = {"fp32": 0.01, "fp16": 0.05, "int8": 0.2}
SAMPLED_VALUES = 4096  # of each output: a detector's whole output would outweigh its model
_DECODED = "decoded"


def _summary(model: Model, picture: Picture) -> Arrays:
    tensor, geometry = model.prepare(model.read(picture))
    outputs = model.infer(tensor)
    summary = {}
    if not model.task.output.get("sorts_rows"):
        for index, name in enumerate(sorted(outputs)):
            values = outputs[name].reshape(-1)
            if values.size > SAMPLED_VALUES:
                # RandomState's stream is the same in every NumPy.
                values = values[np.random.RandomState(0).randint(values.size, size=SAMPLED_VALUES)]
            summary[f"output{index}"] = values.copy()
    if model.task.kind in ("classify", "detect"):
        summary[_DECODED] = model.decode(outputs, geometry)
    return summary


def record_answer(model: Model, picture: Picture) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **_summary(model, picture))  # type: ignore[arg-type]
    return buffer.getvalue()


def relative_error(expected: np.ndarray, actual: np.ndarray) -> float:
    """The norm of the difference over that of `expected`; for integers, the share that differ."""
    if expected.shape != actual.shape:
        return float("inf")
    if expected.size == 0:
        return 0.0
    if expected.dtype.kind != "f":
        return float(np.mean(expected != actual))
    if expected.dtype == actual.dtype == np.float32:
        with np.errstate(all="ignore"):
            pair = (expected - actual).ravel(), expected.ravel()
            off, size = (float(np.einsum("i,i", values, values)) ** 0.5 for values in pair)
        if np.isfinite(off + size):  # else a value or its square is not, and it takes the long way
            return off / max(size, 1e-6)
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    finite = np.isfinite(expected)
    if (finite != np.isfinite(actual)).any():
        return float("inf")
    expected, actual = expected[finite], actual[finite]
    return float(np.linalg.norm(expected - actual) / max(float(np.linalg.norm(expected)), 1e-6))


def _unmatched(boxes: np.ndarray, others: np.ndarray, least_score: float) -> int:
    sure = boxes[(boxes[:, 4] >= least_score) & (boxes[:, 2:4] > boxes[:, :2]).all(axis=1)]
    matches = (box_iou(sure, others) >= 0.4) & (sure[:, None, 5] == others[None, :, 5])
    return int((~matches.any(axis=1)).sum())


def _decoded_fault(
    model: Model, expected: np.ndarray, actual: np.ndarray, tolerance: float
) -> Optional[str]:
    if model.task.kind == "classify":
        shift = float(np.abs(expected - actual).max()) / max(1.0, float(np.abs(expected).max()))
        return None if shift <= 1.5 * tolerance else f"a class score is off by {shift:.2f}"
    # Boxes near the threshold, or near the end of a full list, may come and go.
    floor = model.task.output["threshold"]
    if len(expected) >= model.task.output["max_detections"]:
        floor = float(expected[-1, 4])
    least = floor + 0.05 + tolerance
    wrong = _unmatched(expected, actual, least) + _unmatched(actual, expected, least)
    # So may one in a crowd, where NMS is close to its own threshold.
    return f"{wrong} boxes are missing or new" if wrong > len(expected) // 10 else None


def check_references(folder: StrPath, model: Model) -> Dict[str, float]:
    """Run a bundle's reference inputs, and raise if the answers are not those of the host."""
    manifest = read_manifest(folder)
    tolerance = TOLERANCE[manifest.precision]
    worst = 0.0
    for reference in manifest.references:
        actual = _summary(model, os.path.join(folder, reference["image"]))
        with np.load(os.path.join(folder, reference["answer"])) as expected:
            for key in expected.files:
                if key == _DECODED:
                    fault = _decoded_fault(model, expected[key], actual[key], tolerance)
                else:
                    error = relative_error(expected[key], actual.get(key, np.empty(0)))
                    worst = max(worst, error)
                    fault = f"an output is off by {error:.1%}" if error > tolerance else None
                if fault:
                    ran = model.backend.describe()
                    raise EdgekitError(
                        f"{manifest.name} gives wrong answers on {ran['runtime']} "
                        f"{ran['version']}: on {reference['image']}, {fault}. "
                        "Build it with a higher --precision or another --target."
                    )
    return {"inputs": len(manifest.references), "worst_error": worst, "tolerance": tolerance}
