"""Scores against labels. Each keeps a little for every picture, so that it can be resampled."""

from collections import defaultdict
from typing import Any, Protocol

import numpy as np

from edgekit.convert.accuracy.data.masks import read_mask
from edgekit.convert.accuracy.data.samples import Boxes
from edgekit.runtime.decoders.boxes import box_iou
from edgekit.runtime.errors import InputError
from edgekit.runtime.geometry import Geometry

_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_BOXES = 100  # of a class in a picture
_MOST_CELLS = 1 << 18  # of resamples x boxes at a time, which bounds the memory
_FOUND = np.dtype(
    [("kind", "i4"), ("score", "f4"), ("picture", "i4"), ("outcome", "i1", len(_OVERLAPS))]
)
_VOID = 255


class Metric(Protocol):
    name: str

    def add(self, answer: Any, truth: Any, geometry: Geometry) -> None: ...

    def scores(self, counts: np.ndarray) -> np.ndarray:
        """A score for each row of `counts`, which says how often each picture counts."""


class Top1:
    name = "top1"

    def __init__(self) -> None:
        self._right: list[bool] = []

    def add(self, answer: np.ndarray, truth: frozenset[int], geometry: Geometry) -> None:
        # A lone score is that of class 1.
        best = int(answer[0] > 0.5) if len(answer) == 1 else int(answer.argmax())
        self._right.append(best in truth and bool(np.isfinite(answer).all()))

    def scores(self, counts: np.ndarray) -> np.ndarray:
        return np.asarray(counts @ np.array(self._right, float) / counts.sum(axis=1))


def _match(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """For each overlap and box of one class: 1 for a hit, 0 for a miss, -1 for one in a crowd."""
    outcome = np.zeros((len(_OVERLAPS), len(found)), np.int8)
    crowds, single = true[true[:, 5] > 0], true[true[:, 5] == 0]
    if len(crowds):
        low = np.maximum(found[:, None, :2], crowds[:, :2])
        inside = np.maximum(np.minimum(found[:, None, 2:4], crowds[:, 2:4]) - low, 0).prod(axis=-1)
        areas = np.maximum((found[:, 2:4] - found[:, :2]).prod(axis=1), 1e-9)
        outcome[inside.max(axis=1) / areas >= _OVERLAPS[:, None]] = -1
    overlaps = box_iou(found, single)
    free = np.ones((len(_OVERLAPS), len(single)), bool)
    for index in np.flatnonzero(overlaps.max(axis=1, initial=0) >= _OVERLAPS[0]):
        left = overlaps[index] * free
        hits = np.flatnonzero(left.max(axis=1) >= _OVERLAPS)
        outcome[hits, index] = 1
        free[hits, left.argmax(axis=1)[hits]] = False
    return outcome


def _average_precision(outcome: np.ndarray, counts: np.ndarray, true: np.ndarray) -> np.ndarray:
    """`outcome` is best first; `counts` is rows x boxes, and `true` the objects in each row."""
    hits = outcome == 1
    right = np.cumsum(counts[:, hits], axis=1)
    said = np.cumsum(counts * (outcome >= 0), axis=1)[:, hits]
    best_ahead = np.maximum.accumulate((right / np.maximum(said, 1))[:, ::-1], axis=1)[:, ::-1]
    reached = np.searchsorted(_RECALLS, right / np.maximum(true, 1)[:, None], side="right")
    return np.asarray((best_ahead * np.diff(reached, prepend=0)).sum(axis=1) / len(_RECALLS))


class MeanAveragePrecision:
    """COCO's, over overlaps from 0.5 to 0.95."""

    name = "mAP50-95"

    def __init__(self) -> None:
        self._true: dict[int, list[int]] = defaultdict(list)  # by class: each object's picture
        self._found: list[np.ndarray] = []  # by picture: a `_FOUND` for each box

    def add(self, answer: np.ndarray, truth: Boxes, geometry: Geometry) -> None:
        true = truth.rows.astype(np.float64)
        if truth.relative:
            true[:, :4] *= (geometry.width, geometry.height) * 2
        for kind in true[true[:, 5] == 0, 4]:
            self._true[int(kind)].append(len(self._found))
        found = np.zeros(len(answer), _FOUND)
        found["kind"], found["score"], found["picture"] = (
            answer[:, 5],
            answer[:, 4],
            len(self._found),
        )
        counted = np.zeros(len(answer), bool)
        for kind in np.unique(answer[:, 5]):
            rows = np.flatnonzero(answer[:, 5] == kind)[:_MOST_BOXES]
            outcome = _match(answer[rows].astype(np.float64), true[true[:, 4] == kind])
            found["outcome"][rows], counted[rows] = outcome.T, True
        self._found.append(found[counted])

    def scores(self, counts: np.ndarray) -> np.ndarray:
        total, classes = np.zeros(len(counts)), np.zeros(len(counts))
        every = np.concatenate(self._found)
        for kind, objects in self._true.items():
            true = counts @ np.bincount(objects, minlength=len(self._found))
            classes += true > 0
            found = every[every["kind"] == kind]
            found = found[np.argsort(-found["score"], kind="stable")]
            step = max(1, _MOST_CELLS // max(len(found), 1))
            for part in (slice(start, start + step) for start in range(0, len(counts), step)):
                weights = counts[part, found["picture"]]
                for outcome in found["outcome"].T:
                    total[part] += _average_precision(outcome, weights, true[part])
        return total / len(_OVERLAPS) / np.maximum(classes, 1)


def mask_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """2 x classes: the pixels that both give each class, and those that either does."""
    size = int(max(first.max(initial=0), second.max(initial=0))) + 1
    both = np.bincount(first[first == second], minlength=size)
    each = np.bincount(first, minlength=size) + np.bincount(second, minlength=size)
    return np.stack([both, each - both])


class MeanIoU:
    name = "mIoU"

    def __init__(self, classes: int | None = None) -> None:
        self._classes = classes
        self._overlaps: list[np.ndarray] = []
        # Masks for two classes that only ever hold 0 and 255 are black and white, with no void.
        self._if_white: list[np.ndarray] | None = [] if classes in (1, 2) else None

    def add(self, answer: np.ndarray, truth: Any, geometry: Geometry) -> None:
        true = read_mask(truth, *answer.shape)
        highest = true[true != _VOID].max(initial=0)
        if self._classes and highest >= (count := max(self._classes, 2)):
            raise InputError(
                f"{truth} holds the value {highest}, and the model's classes are 0 to {count - 1}. "
                f"Save the masks as PNGs of class ids, with {_VOID} for pixels to ignore."
            )
        seen = answer != np.iinfo(answer.dtype).max
        counted = seen & (true != _VOID)
        self._overlaps.append(mask_overlap(answer[counted], true[counted]))
        if highest:
            self._if_white = None
        elif self._if_white is not None:
            self._if_white.append(mask_overlap(answer[seen], true[seen] // _VOID))

    def scores(self, counts: np.ndarray) -> np.ndarray:
        overlaps = self._if_white or self._overlaps
        size = max(each.shape[1] for each in overlaps)
        padded = [np.pad(each, ((0, 0), (0, size - each.shape[1]))) for each in overlaps]
        both, either = (counts @ part for part in np.stack(padded, axis=1))
        seen = np.maximum((either > 0).sum(axis=1), 1)
        return np.asarray((both / np.maximum(either, 1)).sum(axis=1) / seen)
