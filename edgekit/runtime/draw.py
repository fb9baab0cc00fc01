"""Draws an answer onto its picture."""

from typing import Any, Dict, Tuple

import cv2
import numpy as np

Color = Tuple[int, int, int]
# Hues a golden angle apart keep neighbouring class ids distinct.
_HSV = np.stack([np.arange(256) * 69 % 180, np.full(256, 200), np.full(256, 230)], axis=1)
_PALETTE = cv2.cvtColor(_HSV.astype(np.uint8)[None], cv2.COLOR_HSV2BGR)[0]


def _color(index: int) -> Color:
    blue, green, red = _PALETTE[index % 256].tolist()
    return blue, green, red


def _caption(canvas: np.ndarray, entry: Dict[str, Any], x: int, y: int) -> int:
    """Write a label whose bottom left corner is near (x, y); return its height."""
    text = f"{entry['label']} {entry['score']:.2f}"
    size = max(0.4, max(canvas.shape) / 1400)
    (width, height), descent = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    height += descent + 2
    x, y = max(0, min(x, canvas.shape[1] - width)), max(y, height)
    cv2.rectangle(canvas, (x, y - height), (x + width, y), _color(entry["id"]), -1)
    cv2.putText(
        canvas, text, (x, y - descent), cv2.FONT_HERSHEY_SIMPLEX, size, (0, 0, 0), 1, cv2.LINE_AA
    )
    return height


def draw_answer(pixels: np.ndarray, fields: Dict[str, Any]) -> np.ndarray:
    """A copy of a full-size BGR picture with the classes, boxes or mask of `Model.__call__`."""
    canvas = pixels.copy()
    if "mask" in fields:
        mask = fields["mask"]
        tinted = cv2.addWeighted(canvas, 0.5, _PALETTE[mask.astype(np.uint8)], 0.5, 0)
        shown = (mask != 0) & (mask != np.iinfo(mask.dtype).max)
        canvas[shown] = tinted[shown]
    for entry in reversed(fields.get("detections", [])):
        x1, y1, x2, y2 = (round(edge) for edge in entry["box"])
        thickness = max(2, max(canvas.shape) // 500)
        cv2.rectangle(canvas, (x1, y1), (x2, y2), _color(entry["id"]), thickness)
        _caption(canvas, entry, x1, y1)
    line = 0
    for place, entry in enumerate(fields.get("classes", []), 1):
        line = _caption(canvas, entry, 0, place * line)
    return canvas
