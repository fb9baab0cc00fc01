import argparse
import importlib
import shutil
import sys

import cv2
import numpy as np
import pytest

import edgekit
from edgekit.config.recipe import read_recipe
from edgekit.convert.sources.load import load_source
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import from_array
from edgekit.runtime.model import Model
from edgekit.runtime.preprocess import Preprocessor
from edgekit.runtime.spec import Feed, InputSpec
from edgekit.workflows.build import build
from edgekit.workflows.init import init
from tests.support import ROOT
from tests.support.models import color_picture, write_recipe
from tests.support.real import yolo11n

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

CODE = """
import torch
from layers import block

class Net(torch.nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.body = block()
        self.head = torch.nn.Linear(4, classes)

    def forward(self, images):
        return self.head(self.body(images).mean(dim=(2, 3)))
"""
LAYERS = """
from torch import nn

def block():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.5), nn.ReLU())
"""
PICTURE = color_picture("blue")
SIZE = {"width": 16, "height": 16}


def tensor(side=16):
    return (
        torch.tensor(cv2.resize(PICTURE, (side, side))[..., ::-1] / 255)
        .permute(2, 0, 1)[None]
        .float()
    )


@pytest.fixture
def net(tmp_path, monkeypatch):
    """The user's model, in training mode, with its code in `tmp_path`."""
    (tmp_path / "net.py").write_text(CODE)
    (tmp_path / "layers.py").write_text(LAYERS)
    monkeypatch.syspath_prepend(tmp_path)
    torch.manual_seed(1)
    net = importlib.import_module("net").Net()
    net(torch.rand(4, 3, 16, 16))  # gives BatchNorm statistics of its own
    yield net
    for name in ("net", "layers"):
        sys.modules.pop(name, None)


def assert_same_answers(net, folder, model, **keys):
    recipe = write_recipe(folder, model, task="raw", **({"input": SIZE} | keys))
    (actual,) = edgekit.load(build(recipe).bundle)(PICTURE)["outputs"].values()
    np.testing.assert_allclose(actual, net.eval()(tensor()).detach(), atol=1e-5)


def prefixed(prefix):
    return lambda state: {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        lambda state: {"epoch": 3, "model_state_dict": state, "optimizer": {"state": {}}},
        lambda state: {"weights_of_mine": state, "loss": 0.1},
        lambda state: {"state_dict": prefixed("model.")(state)},
        lambda state: {"model": state, "best": np.float32(1), "seen": np.int64(2)},
        lambda state: {"model": state, "args": argparse.Namespace(data=ROOT)},
        lambda state: {"model_ema": prefixed("module.")(state) | {"n_averaged": torch.tensor(9)}},
        prefixed("module."),
        prefixed("_orig_mod.module."),
    ],
)
def test_checkpoints_as_training_loops_save_them(net, tmp_path, wrap):
    torch.save(wrap(net.state_dict()), tmp_path / "w.pth")
    assert_same_answers(net, tmp_path, "net.py:Net", weights="w.pth")


def test_safetensors_with_a_module_by_name(net, tmp_path):
    pytest.importorskip("safetensors.torch").save_file(net.state_dict(), tmp_path / "w.safetensors")
    assert_same_answers(net, tmp_path, "net:Net", weights="w.safetensors")


def test_torchscript_saved_in_training_mode(net, tmp_path):
    torch.jit.script(net).save(tmp_path / "m.pt")
    assert_same_answers(net, tmp_path, "m.pt")


def test_a_trace_that_fixed_training_mode_is_refused(net, tmp_path):
    torch.jit.trace(net, tensor(), check_trace=False).save(tmp_path / "m.pt")
    with pytest.raises(InputError, match="training mode"):
        build(write_recipe(tmp_path, "m.pt", input=SIZE))


def test_an_exported_program_tells_its_size(net, tmp_path):
    torch.export.save(torch.export.export(net, (tensor(),)), tmp_path / "m.pt2")
    with pytest.raises(InputError, match="training mode"):
        build(write_recipe(tmp_path, "m.pt2"))
    torch.export.save(torch.export.export(net.eval(), (tensor(),)), tmp_path / "m.pt2")
    assert_same_answers(net, tmp_path, "m.pt2", input={})


def test_a_pickled_module_needs_consent(net, tmp_path):
    torch.save(net, tmp_path / "m.pt")
    with pytest.raises(InputError, match="allow_pickle: true"):
        build(write_recipe(tmp_path, "m.pt", input=SIZE))
    assert_same_answers(net, tmp_path, "m.pt", allow_pickle=True)


def test_weights_that_do_not_fit_are_named(net, tmp_path):
    def refused(message, model="net.py:Net", **keys):
        with pytest.raises(InputError, match=message):
            build(write_recipe(tmp_path, model, input=SIZE, **keys))

    state, file = net.state_dict(), tmp_path / "w.pth"
    torch.save(state, file)
    refused(r"a state dict.*weights: w\.pth", "w.pth")
    refused(r"shape differs for head\.weight", weights="w.pth", arguments={"classes": 5})
    refused("has no attribute 'Nett'", "net.py:Nett")
    torch.save({f"module.{k}": v for k, v in state.items() if k != "head.bias"}, file)
    refused(r"it lacks head\.bias", weights="w.pth")
    file.write_bytes(file.read_bytes()[:500])
    refused("is cut off", weights="w.pth")


def test_a_script_that_exits_on_import_is_named(tmp_path):
    (tmp_path / "train.py").write_text("raise SystemExit(0)")
    with pytest.raises(InputError, match="__main__"):
        build(write_recipe(tmp_path, "train.py:Net", input=SIZE))


def test_init_finds_that_a_module_takes_grey_pictures(tmp_path):
    layers = torch.nn.Conv2d(1, 2, 3), torch.nn.Flatten(), torch.nn.Linear(2 * 26 * 26, 10)
    torch.jit.script(torch.nn.Sequential(*layers)).save(tmp_path / "m.pt")
    recipe = read_recipe(init(tmp_path / "m.pt", output=tmp_path / "r.yaml").recipe)
    assert (recipe.input.color, recipe.input.width, recipe.task) == ("gray", 28, "classify")


def test_a_change_in_imported_code_is_built_again(net, tmp_path):
    torch.save(net.state_dict(), tmp_path / "w.pth")
    del sys.modules["layers"]
    assert_same_answers(net, tmp_path, "net.py:Net", weights="w.pth")
    (tmp_path / "layers.py").write_text(LAYERS.replace("ReLU", "Sigmoid"))
    net.body[3] = torch.nn.Sigmoid()
    assert_same_answers(net, tmp_path, "net.py:Net", weights="w.pth")


def test_the_shipped_recipe_for_ones_own_model(tmp_path):
    folder = shutil.copytree(ROOT / "recipes/own-model", tmp_path / "own")
    code = {}
    exec((folder / "net.py").read_text(), code)
    net = code["Net"](2).eval()
    net.head.bias.data = torch.tensor([0.0, 9.0])
    torch.save(net.state_dict(), folder / "best.pth")
    best = edgekit.load(build(folder / "recipe.yaml").bundle)(PICTURE)["classes"][0]
    assert (best["label"], best["score"] > 0.99) == ("scratched", True)


def test_the_shipped_segmenter_with_weights_from_a_file(tmp_path):
    torch.manual_seed(0)
    models = pytest.importorskip("torchvision.models")
    net = models.get_model("lraspp_mobilenet_v3_large", weights_backbone=None)
    net.classifier.low_classifier.bias.data[15] = 99
    torch.save(net.state_dict(), tmp_path / "w.pth")
    text = (ROOT / "recipes/segmenter.yaml").read_text().replace("320", "64")
    (tmp_path / "r.yaml").write_text(text + "weights: w.pth\n")
    model = edgekit.load(build(tmp_path / "r.yaml").bundle)
    np.testing.assert_array_equal(model(PICTURE)["mask"], np.full((64, 96), 15))
    assert model.task.labels[15] == "person"


def test_a_transformers_folder_brings_labels_and_preprocessing(tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "patch_size": 8}
    config = transformers.ViTConfig(
        image_size=16,
        num_hidden_layers=1,
        id2label={0: "a", 1: "b"},
        initializer_range=1.0,
        **sizes,
    )
    net = transformers.ViTForImageClassification(config).eval()
    net.save_pretrained(tmp_path / "vit")
    transformers.ViTImageProcessor(size=SIZE).save_pretrained(tmp_path / "vit")
    classes = edgekit.load(build(write_recipe(tmp_path, "hf:vit")).bundle)(PICTURE)["classes"]
    expected = net(tensor() * 2 - 1).logits.softmax(1)[0].tolist()
    scores = {entry["label"]: entry["score"] for entry in classes}
    assert scores == pytest.approx(dict(zip("ab", expected, strict=True)), abs=1e-4)


@pytest.mark.parametrize(
    "kind",
    [
        "ConvNext",
        "EfficientNet",
        "Levit",
        "MobileNetV2",
        "PoolFormer",
        "RTDetr",
        "Segformer",
    ],
)
def test_pictures_are_prepared_as_each_kind_of_image_processor_does(kind):
    processor = getattr(pytest.importorskip("transformers"), f"{kind}ImageProcessor")()
    from edgekit.convert.sources.pytorch.processors import processor_facts

    facts = processor_facts(processor, None)
    spec = InputSpec(**{key.removeprefix("input."): value for key, value in facts.items()})
    picture = cv2.resize(PICTURE[::16, ::16], (600, 400), interpolation=cv2.INTER_CUBIC)
    expected = processor(picture[..., ::-1].copy(), return_tensors="np")["pixel_values"]
    actual = Preprocessor(spec, Feed("x"))(from_array(picture))[0]
    assert np.abs(actual - expected).mean() < 0.005 * np.ptp(expected)


def test_an_ultralytics_classifier_as_training_leaves_it(tmp_path):
    pytest.importorskip("ultralytics")
    from ultralytics.data.augment import classify_transforms
    from ultralytics.nn.tasks import ClassificationModel
    from ultralytics.utils import DEFAULT_CFG

    net = ClassificationModel("yolo11n-cls.yaml", ch=1, nc=2, verbose=False).eval()
    net.transforms, net.args, net.names = classify_transforms(32), DEFAULT_CFG, {0: "a", 1: "b"}
    net.model[-1].linear.bias.data = torch.tensor([0.0, 9.0])
    torch.save({"model": None, "ema": net, "train_args": {"imgsz": 32}}, tmp_path / "last.pt")
    best = edgekit.load(build(write_recipe(tmp_path, "last.pt")).bundle)(PICTURE)["classes"][0]
    assert (best["label"], best["score"] > 0.99) == ("b", True)


@pytest.mark.slow
def test_an_ultralytics_transformer_gives_its_own_best_class(tmp_path):
    net = pytest.importorskip("ultralytics.nn.tasks").RTDETRDetectionModel(nc=3, verbose=False)
    for layer in net.model[-1].dec_score_head:
        layer.weight.data.zero_()
        layer.bias.data = torch.tensor([-3.0, -3.0, 1.0])
    torch.save({"model": net.eval(), "train_args": {"imgsz": 128}}, tmp_path / "best.pt")
    source = load_source(read_recipe(write_recipe(tmp_path, "best.pt")))
    found = Model(source.backend, source.task, source.feed)(PICTURE)["detections"]
    assert {(each["id"], round(each["score"], 2)) for each in found} == {(2, 0.73)}


def test_an_ultralytics_checkpoint_matches_in_raw_outputs(tmp_path):
    net = yolo11n(tmp_path / "best.pt", side=64)
    drafted = init(tmp_path / "best.pt", output=tmp_path / "drafted.yaml")
    recipe = read_recipe(drafted.recipe)
    assert (recipe.output.decoder, recipe.input.width, drafted.guessed) == ("yolov8", 64, {})
    expected = net(tensor(64))[0].detach()
    for target in ("onnxruntime", "tflite"):
        raw = write_recipe(tmp_path, "best.pt", task="raw", input={"resize": "stretch"})
        outputs = edgekit.load(build(raw, target=target).bundle)(PICTURE)["outputs"]
        np.testing.assert_allclose(outputs["output0"], expected, rtol=2e-3, atol=1e-3)
