"""Holds a float build to its source's raw outputs, where a faulty conversion cannot hide."""

from collections.abc import Sequence

import numpy as np

from edgekit.convert.graph.edit import all_nodes
from edgekit.convert.job import Source
from edgekit.runtime.backends.base import Arrays
from edgekit.runtime.backends.onnxruntime import OnnxBackend
from edgekit.runtime.decoders.heads import HEADS
from edgekit.runtime.model import Model, Picture
from edgekit.runtime.references import TOLERANCE, relative_error

ALLOWED = TOLERANCE | {"fp32": 0.001}
_PICTURES = 4
_HALF_SOURCE = 0.02  # how far a source that computes in fp16 lies from its own float32 graph
_SORTING = ("TopK", "NonMaxSuppression")


def _sorts_rows(source: Source) -> bool:
    head = HEADS.get(source.task.output.get("decoder") or "")
    nodes = all_nodes(source.graph.graph) if source.graph else ()
    return bool(head and head.sorts_rows) or any(node.op_type in _SORTING for node in nodes)


def _worst(expected: Arrays, actual: Arrays, any_order: bool) -> tuple[float, str]:
    errors = []
    for name, values in expected.items():
        given = actual.get(name, np.empty(0))
        error = relative_error(values, given)
        if any_order and values.shape == given.shape:
            error = min(error, relative_error(np.sort(values, None), np.sort(given, None)))
        errors.append((error, name))
    return max(errors)


def raw_error(
    source: Source, model: Model, pictures: Sequence[Picture], precision: str
) -> tuple[float, str] | None:
    """The worst relative error, and its output.

    None for a detector that picks its own rows: rounding changes the pick, so only its decoded
    boxes can be compared.
    """
    any_order = _sorts_rows(source)
    if any_order and source.task.kind == "detect":
        return None
    original, widened = Model(source.backend, source.task, source.feed), None
    errors = []
    for picture in pictures[:_PICTURES]:
        image = original.read(picture)
        tensor = original.prepare(image)[0]
        expected, actual = original.infer(tensor), model.infer(model.prepare(image)[0])
        error = _worst(expected, actual, any_order)
        if error[0] > ALLOWED[precision] and source.graph:
            widened = widened or OnnxBackend(source.graph.SerializeToString())
            exact = widened.run({source.feed.name: tensor})
            if _worst(expected, exact, any_order)[0] <= _HALF_SOURCE:
                error = min(error, _worst(exact, actual, any_order))
        errors.append(error)
    return max(errors)
