"""Scores against labels. Each keeps a little for every picture, so that it can be resampled."""

from collections import defaultdict
from typing import Any, Protocol

import numpy as np

from edgekit.convert.accuracy.data.masks import read_mask
from edgekit.convert.accuracy.data.samples import Boxes
from edgekit.runtime.decoders.boxes import box_iou
from edgekit.runtime.geometry import Geometry

_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_BOXES = 100  # of a class in a picture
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
        self._pictures = 0
        self._true: dict[int, list[int]] = defaultdict(list)  # by class: each object's picture
        self._found: dict[int, list[tuple[np.ndarray, ...]]] = defaultdict(list)

    def add(self, answer: np.ndarray, truth: Boxes, geometry: Geometry) -> None:
        true = truth.rows.astype(np.float64)
        if truth.relative:
            true[:, :4] *= (geometry.width, geometry.height) * 2
        for kind in true[true[:, 5] == 0, 4]:
            self._true[int(kind)].append(self._pictures)
        for kind in np.unique(answer[:, 5]):
            found = answer[answer[:, 5] == kind][:_MOST_BOXES].astype(np.float64)
            outcome = _match(found, true[true[:, 4] == kind])
            self._found[int(kind)].append(
                (found[:, 4], np.full(len(found), self._pictures), outcome)
            )
        self._pictures += 1

    def scores(self, counts: np.ndarray) -> np.ndarray:
        total, classes = np.zeros(len(counts)), np.zeros(len(counts))
        for kind, objects in self._true.items():
            true = counts[:, objects].sum(axis=1)
            classes += true > 0
            if self._found[kind]:
                parts = zip(*self._found[kind], strict=True)
                scores, pictures, outcomes = (np.concatenate(part, axis=-1) for part in parts)
                order = np.argsort(-scores, kind="stable")
                weights = counts[:, pictures[order]]
                total += sum(_average_precision(row, weights, true) for row in outcomes[:, order])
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
        self._two_classes = classes is not None and classes <= 2
        self._overlaps: list[np.ndarray] = []

    def add(self, answer: np.ndarray, truth: Any, geometry: Geometry) -> None:
        true = read_mask(truth, *answer.shape)
        if self._two_classes and not (true % _VOID).any():  # black and white
            true = true // _VOID
        counted = (true != _VOID) & (answer != np.iinfo(answer.dtype).max)
        self._overlaps.append(mask_overlap(answer[counted], true[counted]))

    def scores(self, counts: np.ndarray) -> np.ndarray:
        size = max(each.shape[1] for each in self._overlaps)
        padded = [np.pad(each, ((0, 0), (0, size - each.shape[1]))) for each in self._overlaps]
        both, either = (counts @ part for part in np.stack(padded, axis=1))
        seen = np.maximum((either > 0).sum(axis=1), 1)
        return np.asarray((both / np.maximum(either, 1)).sum(axis=1) / seen)
