"""Decoded arrays as the named fields that `predict` and the sinks give."""

import base64
import math
from typing import Any, Dict

import cv2
import numpy as np

from edgekit.runtime.decoders.classes import best_classes
from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.spec import Task


def label_of(index: int, task: Task) -> str:
    return task.labels[index] if 0 <= index < len(task.labels) else str(index)


def answer_fields(decoded: Any, task: Task) -> Dict[str, Any]:
    """Name what `Model.decode` gave. A mask and raw outputs stay arrays."""

    def entry(index: int, score: float) -> Dict[str, Any]:
        return {"id": index, "label": label_of(index, task), "score": round(score, 6)}

    if task.kind == "classify":
        best = best_classes(decoded, task.output["top"])
        if not math.isfinite(decoded.max()):  # a NaN anywhere is the maximum
            raise EdgekitError(
                "The model gives class scores that are not finite. "
                "Check the recipe's input section, or build with a higher --precision."
            )
        pairs = zip(best.tolist(), decoded[best].tolist())
        return {"classes": [entry(*pair) for pair in pairs if math.isfinite(pair[1])]}
    if task.kind == "detect":
        return {
            "detections": [
                dict(entry(int(row[5]), row[4]), box=[round(edge, 2) for edge in row[:4]])
                for row in decoded.tolist()
            ]
        }
    return {"mask" if task.kind == "segment" else "outputs": decoded}


def encode_png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def _lists(array: np.ndarray) -> Any:
    finite = np.isfinite(array)
    # JSON has no NaN or infinity.
    return (
        array if finite.all() else np.where(finite, array.astype(object), np.array(None))
    ).tolist()


def json_fields(fields: Dict[str, Any]) -> Dict[str, Any]:
    """Fields without arrays: a mask becomes a PNG data URL, and outputs become nested lists."""
    if "mask" in fields:
        encoded = base64.b64encode(encode_png(fields["mask"])).decode()
        return dict(fields, mask="data:image/png;base64," + encoded)
    if "outputs" in fields:
        return dict(fields, outputs={name: _lists(a) for name, a in fields["outputs"].items()})
    return fields
