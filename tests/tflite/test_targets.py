"""Builds and runs through the two targets: delegates, old runtimes and the fallback."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node as node

from edgekit.runtime.errors import EdgekitError, InputError
from edgekit.runtime.manifest import read_manifest
from edgekit.runtime.model import open_model
from edgekit.workflows.build import build
from tests.support.models import (
    COLORS,
    color_picture,
    make_model,
    write_color_pictures,
    write_recipe,
)
from tests.tflite.runtimes import onnx2tf_program

# A real external delegate that takes no op. Only the second field of TfLiteDelegate is called.
IDLE_DELEGATE = """
static int prepare(void *context, void *delegate) { return 0; }
static void *delegate[16] = {0, prepare};
void *tflite_plugin_create_delegate(void) { return delegate; }
void tflite_plugin_destroy_delegate(void *own) {}
"""


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_classifier_keeps_its_classes(precision, tmp_path):
    pictures = write_color_pictures(tmp_path / "pictures")
    recipe = write_recipe(tmp_path, calibration=str(pictures))
    with open_model(build(recipe, profile="rpi4", precision=precision).bundle) as model:
        assert [model(color_picture(name))["classes"][0]["label"] for name in COLORS] == [*COLORS]
        assert model.feed.dtype == ("int8" if precision == "int8" else "float32")
        assert model.backend.describe()["delegate"] == "XNNPACK"


def test_a_large_output_outlives_its_backend(tmp_path):
    model = make_model([node("Relu", ["x"], ["y"])], {"x": [1, 3, 128, 128]}, {"y": None})
    opened = open_model(build(write_recipe(tmp_path, model, task="raw"), target="tflite").bundle)
    tensor = np.random.default_rng(0).random((1, 128, 128, 3), np.float32)
    held = opened.infer(tensor * 2)
    held = opened.infer(tensor)["y"]  # runs while the first is still held
    del opened
    np.testing.assert_array_equal(held, tensor.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("target", ["tflite", "armnn"])
@pytest.mark.parametrize("fault", ["does not load", "took no op"])
def test_a_missing_or_idle_delegate_is_an_error(target, fault, tmp_path):
    library = tmp_path / "libidle.so"
    if fault == "took no op":
        compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
        command = [compiler, "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        subprocess.run(command, input=IDLE_DELEGATE, text=True, check=True)
    recipe = write_recipe(tmp_path, options={target: {"delegate": str(library)}})
    built = build(recipe, target=target, precision="fp32")
    with pytest.raises(EdgekitError, match=f"libidle.so {fault}"):
        open_model(built.bundle)


def test_what_an_old_arm_nn_lacks_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = make_model([node("Sqrt", ["x"], ["y"], "root")], {"x": [1, 3, 8, 8]}, {"y": None})
    recipe = write_recipe(tmp_path, model, task="raw")
    with pytest.raises(
        EdgekitError, match=r"node root \(Sqrt\) needs SQRT.*20.08.*--target tflite"
    ):
        build(recipe, profile="rpi4", target="armnn", precision="fp32")
    with pytest.raises(InputError, match="does not read fp16"):
        build(recipe, profile="rpi4", target="armnn", precision="fp16")
    assert build(recipe, target="armnn", precision="fp32").accuracy["raw_error"] < 1e-5


def _unlowered(folder):
    kernel = np.random.default_rng(0).normal(0, 0.1, (8, 3, 1, 1)).astype(np.float32)
    nodes = [node("Conv", ["x", "w"], ["c"]), node("Sinh", ["c"], ["head/y"], "odd")]
    model = make_model(nodes, {"x": [1, 3, 8, 8]}, {"head/y": None}, {"w": kernel})
    return write_recipe(folder, model, task="raw")


def test_an_unknown_op_is_named_with_the_way_to_onnx2tf(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EdgekitError, match=r"node odd \(Sinh\).*uv tool install.*onnx2tf"):
        build(_unlowered(tmp_path), target="tflite")


@pytest.mark.slow
def test_onnx2tf_converts_an_unknown_op_in_the_layout_of_the_source(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{onnx2tf_program().parent}:{os.environ['PATH']}")
    recipe = _unlowered(tmp_path)
    before = (tmp_path / "model.onnx").read_bytes()
    built = build(recipe, target="tflite")
    assert built.details["conversion"]["converter"] == "onnx2tf"
    assert built.accuracy["raw_error"] < 1e-4
    assert read_manifest(built.bundle).outputs == ["head/y"]
    assert (tmp_path / "model.onnx").read_bytes() == before


def test_a_converted_model_that_does_not_run_fails_the_build_clearly(tmp_path, monkeypatch):
    def broken(self, inputs):
        raise RuntimeError("kernel 7\nfailed")

    monkeypatch.setattr("edgekit.runtime.backends.tflite.TfliteBackend.run", broken)
    with pytest.raises(EdgekitError, match=r"does not run on .* \(kernel 7 failed\). Use another"):
        build(write_recipe(tmp_path, name="broken"), target="tflite", precision="fp32")
