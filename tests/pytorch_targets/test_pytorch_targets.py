"""PyTorch Lite, ExecuTorch and torch2trt beyond the contract: graphs, kernels and old torch."""

import zipfile

import numpy as np
import pytest
from onnx import helper

from edgekit.config.profile import Runtime, read_profile
from edgekit.runtime.errors import EdgekitError, InputError
from edgekit.runtime.model import open_model
from edgekit.workflows.bench import bench
from edgekit.workflows.build import build
from edgekit.workflows.deploy import deploy
from tests.support.graphs import graph, modern, node, weights
from tests.support.jetsons import JETSONS, PACKAGES
from tests.support.models import write_color_pictures, write_recipe
from tests.support.pythons import packages_for
from tests.support.real import real_recipe
from tests.support.sshd import HOST_PACKAGES, loopback_board

NANO = JETSONS["8.2"]
NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm = torch.nn.Conv2d(3, 8, 4, 4), torch.nn.BatchNorm2d(8)
        self.block = torch.nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.norm.running_var.fill_(3)

    def forward(self, images):
        features = torch.nn.functional.pad(self.norm(self.conv(images)), (0, 1, 1, 0))
        tokens = self.block(features.flatten(2).transpose(1, 2))
        return {"tokens": tokens, "first": tokens[:, 0]}
"""


@pytest.fixture
def own_module(tmp_path):
    import torch

    (tmp_path / "net.py").write_text(NET)
    exec(NET, scope := {})
    torch.save(scope["Net"]().state_dict(), tmp_path / "net.pth")
    size = {"width": 16, "height": 16}
    return write_recipe(tmp_path, "net.py:Net", task="raw", weights="net.pth", input=size)


def detector():
    """The ops of common backbones and heads, with the padding of a model from TensorFlow."""
    nodes = [
        node("Conv", "x,w1,b1", "stem", pads=[0, 0, 1, 1], strides=[2, 2]),
        node("Clip", "stem,zero,six", "relu6"),
        node("Conv", "relu6,w2", "depthwise", pads=[1] * 4, group=8),
        node("HardSwish", "depthwise", "swish"),
        node("Conv", "swish,w3", "point"),
        node("Add", "point,relu6", "residual"),
        node("MaxPool", "residual", "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "pool,w3", "mixed"),
        node(
            "Resize",
            "mixed,,twice",
            "up",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        node("Concat", "up,relu6", "joined", axis=-3),
        node("Conv", "joined,w4", "head"),
        node("Slice", "head,start,end,last,step", "thin"),
        helper.make_node("Split", ["thin"], ["boxes", "rest"], axis=1),
        node("GlobalAveragePool", "rest", "mean"),
        node("Flatten", "mean", "flat"),
        node("Gemm", "flat,dense", "scores"),
    ]
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (8, 8, 1, 1)}
    shapes |= {"w4": (8, 16, 1, 1), "dense": (4, 5)}
    constants = {name: weights(*shape, seed=len(shape)) for name, shape in shapes.items()}
    constants |= {"zero": np.float32(0), "six": np.float32(6), "twice": np.float32([1, 1, 2, 2])}
    constants |= {"start": [-7], "end": [2**63 - 1], "last": [-1], "step": [2]}
    return graph(nodes, constants, 14, boxes=1, scores=1)


def int8_recipe(folder):
    pictures = str(write_color_pictures(folder / "pictures"))
    return write_recipe(folder, detector(), task="raw", calibration=pictures)


@pytest.mark.parametrize(
    "target", ["torchlite", pytest.param("executorch", marks=pytest.mark.slow)]
)
def test_a_modern_graph_is_rebuilt(tmp_path, target):
    built = build(write_recipe(tmp_path, modern(), task="raw"), target=target, precision="fp32")
    assert built.accuracy["raw_error"] < 1e-4


@pytest.mark.parametrize(
    "target", ["torchlite", pytest.param("executorch", marks=pytest.mark.slow)]
)
def test_the_users_own_module_is_used(own_module, target):
    built = build(own_module, target=target, precision="fp32")
    assert built.details["conversion"]["module"] == "the source module"
    assert built.accuracy["raw_error"] < 1e-4


def test_lite_int8_runs_on_int8_kernels(tmp_path):
    built = build(int8_recipe(tmp_path), target="torchlite", precision="int8")
    with zipfile.ZipFile(built.model_file) as file:
        code = file.read(next(name for name in file.namelist() if name.endswith("bytecode.pkl")))
    assert b"quantized::conv2d" in code and b"quantized::add" in code
    assert built.accuracy["retained"] > 0.95


def test_executorch_int8_is_taken_by_xnnpack(tmp_path):
    built = build(int8_recipe(tmp_path), target="executorch", precision="int8")
    assert not [
        op for op in built.details["conversion"]["portable_ops"] if "conv" in op or "quant" in op
    ]
    assert built.accuracy["retained"] > 0.95
    with open_model(built.bundle) as model:
        assert model.backend.describe()["xnnpack_share"] > 0.9


def test_torch2trt_steps_compute_the_source(tmp_path, own_module):
    for recipe in (own_module, write_recipe(tmp_path / "onnx", detector(), task="raw")):
        built = build(recipe, profile="xavier", target="torch2trt", precision="fp32")
        assert built.accuracy["raw_error"] < 1e-4


def with_runtime(name, target, version):
    profile = read_profile(name)
    return profile.model_copy(update={"targets": {target: Runtime(version=version)}})


@pytest.mark.parametrize(
    ("target", "version", "words"),
    [
        ("torchlite", "1.8.0", "needs 1.10 or newer"),
        ("executorch", "0.7.0", "Install the same version on both"),
        ("torch2trt", "11.4.1", "Use --target tensorrt"),
    ],
)
def test_a_runtime_that_cannot_read_it_is_refused(tmp_path, target, version, words):
    with pytest.raises(InputError, match=words):
        build(
            write_recipe(tmp_path),
            profile=with_runtime("orin", target, version),
            target=target,
            precision="fp32",
        )


@pytest.mark.parametrize("target", ["torchlite", "torch2trt"])
def test_an_op_without_a_pytorch_form_is_named(tmp_path, target):
    recipe = write_recipe(tmp_path, graph([node("Det", "x", "y")]), task="raw")
    with pytest.raises(EdgekitError, match="node /net/y is a Det"):
        build(recipe, profile="xavier", target=target, precision="fp32")


def test_torch2trt_refuses_fp16_that_would_overflow(tmp_path):
    model = graph([node("Mul", "x,gain", "y")], {"gain": np.float32(1e5)})
    with pytest.raises(EdgekitError, match="/net/y has values that fp16 cannot hold"):
        build(
            write_recipe(tmp_path, model, task="raw"),
            profile="xavier",
            target="torch2trt",
            precision="fp16",
        )


def test_an_old_torch_gets_old_bytecode(own_module):
    built = build(own_module, profile="jetson-nano", target="torchlite", precision="fp32")
    assert built.details["conversion"] == {"bytecode": 7, "module": "rebuilt from ONNX"}


@pytest.mark.slow
@pytest.mark.timeout(1200)  # the first run downloads that torch
def test_the_nanos_own_torch_runs_them(tmp_path, own_module):
    python, packages = packages_for("3.6", "torch==1.10.0", *PACKAGES["3.6"])
    builds = [
        (own_module, "torchlite", "fp32"),
        (write_recipe(tmp_path / "modern", modern(), task="raw"), "torchlite", "fp32"),
        (int8_recipe(tmp_path / "int8"), "torchlite", "int8"),
        (own_module, "torch2trt", "fp32"),
        (write_recipe(tmp_path / "onnx", detector(), task="raw"), "torch2trt", "fp16"),
    ]
    for recipe, target, precision in builds:
        built = build(recipe, profile="jetson-nano", target=target, precision=precision)
        found = NANO.stage(built.bundle, tmp_path, python=python, path=[packages])
        assert found["ran"].get("torch", found["ran"]["version"]).startswith("1.10")
        assert found["references"]["worst_error"] < 0.02


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("target", ["executorch", "torchlite"])
def test_they_deploy_and_bench(tmp_path, target):
    pictures = str(write_color_pictures(tmp_path / "pictures"))
    recipe = write_recipe(tmp_path, calibration=pictures, source=f"{pictures}/red")
    with loopback_board(tmp_path, pythonpath=HOST_PACKAGES) as board:
        choice = {"target": target, "precision": "int8", "trial_s": 0.2}
        (entry,) = deploy(recipe, **choice, **board.options)["boards"]
        assert entry["status"] == "running", entry
        (result,) = bench(seconds=1, **board.options)["boards"]
    assert (result["target"], result["precision"]) == (target, "int8") and result["frames"] > 0


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("target", ["torchlite", "executorch"])
@pytest.mark.parametrize("name", ["resnet18", "yolox"])
def test_real_models_keep_their_accuracy(shared, tmp_path, name, target, precision):
    built = build(real_recipe(name, tmp_path), target=target, precision=precision)
    assert built.accuracy["retained"] > (0.999 if precision == "fp32" else 0.95)
