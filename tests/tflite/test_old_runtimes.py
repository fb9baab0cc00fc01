"""The files on real tflite-runtime 2.7 and 2.14, and on real Arm NN under emulation."""

import contextlib

import numpy as np
import pytest

from edgekit.config.profile import Profile, Runtime
from edgekit.convert.tflite.graph import Unsupported
from edgekit.runtime.backends.tflite import TfliteBackend
from edgekit.runtime.manifest import read_manifest
from edgekit.runtime.model import Model
from edgekit.workflows.build import build
from tests.support.models import color_classifier
from tests.support.real import real_recipe
from tests.tflite.lowering import (
    assert_close,
    channels_last,
    on_onnxruntime,
    quantized,
    seeded_inputs,
    write,
)
from tests.tflite.random_graphs import CNN_STEPS, random_graph
from tests.tflite.runtimes import run_files

WHEELS, ARM_NN = ["tflite-2.7", "tflite-2.14"], ["armnn-23.08", "armnn-20.08"]


@pytest.fixture(scope="module")
def graphs():
    floats = [(random_graph(seed, length=3), 1e-4) for seed in range(30)]
    return floats + [(quantized(random_graph(seed, CNN_STEPS, 4)), 0.05) for seed in range(10)]


@pytest.mark.parametrize(
    "runtime", [*WHEELS, *(pytest.param(name, marks=pytest.mark.slow) for name in ARM_NN)]
)
def test_random_graphs_keep_their_numbers(runtime, graphs, tmp_path):
    written = {}
    for index, (model, within) in enumerate(graphs):
        with contextlib.suppress(Unsupported):
            written[write(model, tmp_path / f"{index}.tflite", runtime)] = model, within
    assert len(written) >= (len(graphs) if runtime in WHEELS else 25)
    inputs = {path: [channels_last(seeded_inputs(model))] for path, (model, _) in written.items()}
    for path, result in run_files(runtime, inputs).items():
        assert not isinstance(result, str), (path.name, result)
        model, within = written[path]
        assert_close(result[0][0], on_onnxruntime(model, seeded_inputs(model)), within)


@pytest.mark.slow
def test_arm_nn_says_which_back_end_ran(tmp_path):
    path = write(color_classifier(), tmp_path / "model.tflite", "armnn-23.08")
    inputs = {path: [channels_last(seeded_inputs(color_classifier()))]}
    _, described = run_files("armnn-23.08", inputs, "GpuAcc,CpuAcc")[path]
    assert (described["backend"], described["passed_over"]) == ("CpuAcc", ["GpuAcc"])
    assert "has no GpuAcc here" in run_files("armnn-23.08", inputs, "GpuAcc")[path]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("runtime", WHEELS + ARM_NN)
def test_resnet18_gives_the_right_classes(runtime, precision, shared, tmp_path):
    target, version = runtime.split("-")
    profile = Profile(name=runtime, targets={target: Runtime(version=version)})
    recipe = real_recipe("resnet18", tmp_path, validation=None)
    built = build(
        recipe, profile=profile, target=target, precision=precision, output=tmp_path / "b"
    )
    manifest = read_manifest(built.bundle)
    model = Model(TfliteBackend(str(built.model_file)), manifest.task, manifest.feed)
    classes = {"000000000285.jpg": 294, "000000000785.jpg": 795}  # a brown bear, and skis
    photos = [model.read(shared / "coco/images" / name) for name in classes]
    batch = [{manifest.feed.name: model.prepare(photo)[0].copy()} for photo in photos]
    result = run_files(runtime, {built.model_file: batch})[built.model_file]
    assert not isinstance(result, str), result
    assert [np.argmax(*outputs.values()) for outputs in result[0]] == [*classes.values()]
