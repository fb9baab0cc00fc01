"""From a source model and its pictures to an int8 graph that keeps its answers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from edgekit.convert.accuracy.agreement import loss_for, raw_loss, score_loss
from edgekit.convert.job import QuantRules, Source
from edgekit.convert.quantize.calibrate import Calibrated, Inputs, calibrate, mixed_graph
from edgekit.convert.quantize.emit import find_tables
from edgekit.convert.quantize.search import Choice, Judge, rank_layers, search
from edgekit.runtime.backends.onnxruntime import OnnxBackend
from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.model import Model
from edgekit.runtime.preprocess import normalisation

# Without NMS, where a small change can put one box in another's place.
_CANDIDATES = {"threshold": 0.02, "iou": 1.0, "max_detections": 200}
_WORST = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Quantized:
    graph: onnx.ModelProto
    calibrated: Calibrated
    choice: Choice
    harms: dict[str, float]  # empty if nothing needed ranking


def make_judge(source: Source, pictures: Sequence[Path]) -> Judge:
    """Compares decoded answers with those of the float graph, which are computed once."""
    assert source.graph is not None
    task = source.task
    if task.kind == "detect":
        task = task._replace(output=task.output | _CANDIDATES)
    loss = score_loss if task.kind == "classify" else loss_for(task.kind, _CANDIDATES["threshold"])

    def opened(graph: onnx.ModelProto) -> Model:
        return Model(OnnxBackend(graph.SerializeToString()), task, source.feed)

    exact = opened(source.graph)
    expected = [exact.answer(picture) for picture in pictures]
    if task.kind == "detect":
        # Pictures that show something come first, because ranking uses only the first few.
        order = np.argsort([-rows[:, 4].max(initial=0) for rows in expected], kind="stable")
        pictures, expected = [pictures[i] for i in order], [expected[i] for i in order]
        if not any(len(rows) for rows in expected):
            log.warning(
                "The model finds nothing in the calibration pictures. Give it ones where it does."
            )
            task, loss = task._replace(kind="raw"), raw_loss
            pictures, exact = pictures[:8], opened(source.graph)
            expected = [exact.answer(picture) for picture in pictures]
    del exact

    def judge(graph: onnx.ModelProto, count: int) -> float:
        model = opened(graph)
        pairs = zip(expected[:count], pictures, strict=False)
        lost, whole = np.sum([loss(answer, model.answer(p)) for answer, p in pairs], axis=0)
        return float(lost / max(whole, 1e-30))

    return judge


def quantize(
    source: Source, rules: QuantRules, inputs: Inputs, pictures: Sequence[Path], allowed: float
) -> Quantized:
    """Calibrate on `inputs`, and search on `pictures` for a graph that loses at most `allowed`."""
    assert source.graph is not None
    gain, offset = normalisation(source.task.input)
    ends = [0, *offset, *(255 * gain + offset)]
    calibrated = calibrate(source.graph, inputs, rules, (float(min(ends)), float(max(ends))))
    if not calibrated.layers:
        raise EdgekitError(
            f"{source.name} has no convolution or matrix product with constant weights, so int8 "
            "has nothing to speed up. Use --precision fp32."
        )
    choice, harms = search(calibrated, make_judge(source, pictures), len(pictures), allowed)
    graph = mixed_graph(calibrated, choice.int8, choice.method)
    graph = onnx.shape_inference.infer_shapes(graph, data_prop=True)
    return Quantized(graph, calibrated, choice, harms)


def worst_layers(
    quantized: Quantized, source: Source, pictures: Sequence[Path]
) -> list[dict[str, Any]]:
    """Ranks the layers on `pictures` if the search had no need to."""
    calibrated, choice = quantized.calibrated, quantized.choice
    harms = quantized.harms or rank_layers(
        calibrated, choice.method, make_judge(source, pictures), len(pictures)
    )
    return [
        {
            "name": calibrated.layers[key].name,
            "harm": float(f"{harms[key]:.2g}"),
            "precision": "int8" if key in choice.int8 else "fp32",
        }
        for key in sorted(harms, key=lambda key: -harms[key])[:_WORST]
    ]


def record(quantized: Quantized) -> dict[str, Any]:
    """What was done, for the manifest."""
    calibrated, choice = quantized.calibrated, quantized.choice
    layers, rules = calibrated.layers, calibrated.rules
    return {
        "int8_macs": round(calibrated.share(choice.int8), 4),
        "int8_layers": len(choice.int8),
        "dynamic_layers": sum(layers[key].dynamic for key in choice.int8),
        "embedding_tables": len(find_tables(calibrated.model.graph)) * rules.dynamic_matmul,
        "float_layers": [layer.name for key, layer in layers.items() if key not in choice.int8],
        "ranges": choice.method,
        "equalised_tensors": calibrated.equalised,
        "bias_corrected": True,
        "search_loss": None if choice.loss is None else round(choice.loss, 5),
    }
