"""Statistics of a graph's tensors over many inputs, in memory that does not grow with them."""

from collections.abc import Iterable

import numpy as np
import onnx

from edgekit.convert.graph.edit import copy_of
from edgekit.runtime.backends.onnxruntime import OnnxBackend

# A float's sign, exponent and first four mantissa bits are its bin. Such a histogram needs no range
# beforehand, so one pass is enough.
_SHIFT = 19
_BINS = 1 << (32 - _SHIFT)
_COUNTED = 1 << 16  # values of one tensor on one input; the extremes are always exact
_STRIDES = (1, 3, 7, 17, 31, 61)  # primes, which do not fall into step with rows


class Seen:
    """One tensor. The arrays have an entry a channel, or a single one if `axis` is None."""

    def __init__(self, axis: int | None) -> None:
        self.axis, self.inputs = axis, 0
        self.low = self.high = self._sum = self._squares = np.zeros(1)
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, values: np.ndarray) -> None:
        if not values.size:
            return
        if self.axis is None:
            rows = values.reshape(1, -1)
        else:
            rows = np.moveaxis(values, self.axis, 0).reshape(values.shape[self.axis], -1)
        low, high = rows.min(axis=1), rows.max(axis=1)
        if not np.isfinite([low, high]).all():
            return self.add(np.nan_to_num(values, posinf=0, neginf=0))
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        if self.axis is not None:
            self._sum = self._sum + rows.mean(axis=1)
            self._squares = self._squares + np.einsum("ij,ij->i", rows, rows) / rows.shape[1]
        stride = next((s for s in _STRIDES if values.size <= s * _COUNTED), _STRIDES[-1])
        bits = values.reshape(-1)[self.inputs % stride :: stride].view(np.uint32)
        self._counts += np.bincount(bits >> _SHIFT, minlength=_BINS)
        self.inputs += 1

    @property
    def extremes(self) -> tuple[float, float]:
        """They always include 0."""
        return float(self.low.min()), float(self.high.max())

    @property
    def mean(self) -> np.ndarray:
        return self._sum / self.inputs

    @property
    def power(self) -> np.ndarray:
        return self._squares / self.inputs

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising values, and the share of the tensor that lies at each."""
        bins = np.flatnonzero(self._counts).astype(np.uint32)
        values = ((bins << _SHIFT) | (1 << (_SHIFT - 1))).view(np.float32).astype(np.float64)
        order = np.argsort(values)
        return values[order], self._counts[bins[order]] / self._counts.sum()


def observe(
    model: onnx.ModelProto, axes: dict[str, int | None], inputs: Iterable[np.ndarray]
) -> dict[str, Seen]:
    """Watch the tensors that `axes` names, each with its channel axis if channels are wanted."""
    seen = {name: Seen(axis) for name, axis in axes.items()}
    if not seen:
        return seen
    probe = copy_of(model)
    feed = probe.graph.input[0].name
    known = {feed, *(value.name for value in probe.graph.output)}
    probe.graph.output.extend(onnx.ValueInfoProto(name=n) for n in axes if n not in known)
    backend = OnnxBackend(probe.SerializeToString())
    del probe
    for tensor in inputs:
        values = backend.run({feed: tensor}) | {feed: tensor}
        for name, statistics in seen.items():
            statistics.add(values.pop(name))
    return seen
