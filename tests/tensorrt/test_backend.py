"""Building, keeping and running engines, against the doubles."""

import json
import shutil
import signal

import numpy as np
import pytest

from edgekit.runtime.backends.nvidia.store import Stored, read_stored, write_stored
from tests.support.jetsons import JETSONS, ON_BOARD
from tests.support.models import color_classifier

NANO, XAVIER, ORIN = JETSONS["8.2"], JETSONS["8.5"], JETSONS["10.3"]


def engine_file(cache, found):
    return cache / found["prepared"]["shared"][0]


def told(cache, found):
    """What the double's builder was told: the first line of its plan."""
    return json.loads(read_stored(str(engine_file(cache, found))).payload.partition(b"\n")[0])


@pytest.mark.parametrize(
    ("release", "precision", "flags"),
    [
        ("8.2", "fp32", []),
        ("8.2", "fp16", ["FP16", "TF32"]),
        ("8.5", "int8", ["FP16", "INT8", "TF32"]),
        ("10.3", "int8", ["FP16", "INT8", "TF32"]),
        ("10.16", "fp16", ["FP16", "TF32"]),
        ("11", "fp16", ["TF32"]),
        ("11", "int8", ["TF32"]),
    ],
)
def test_an_engine_has_its_precision_and_answers(make, colors, tmp_path, release, precision, flags):
    jetson = JETSONS[release]
    pictures = [colors / name / "0.jpg" for name in ("red", "green", "blue")]
    found = jetson.stage(make(jetson, None, precision).bundle, tmp_path, *pictures)
    assert [outputs["logits"].argmax() for outputs in found["outputs"]] == [0, 1, 2]
    assert found["ran"].items() >= {"device": "gpu", "version": jetson.tensorrt}.items()
    plan = told(tmp_path, found)
    assert plan["flags"] == flags
    assert 128 << 20 <= plan["workspace"] <= jetson.profile().memory_mb << 18


def test_an_engine_is_built_once_and_serves_an_identical_board(make, tmp_path):
    bundle, first, second = make(NANO).bundle, tmp_path / "first", tmp_path / "second"
    assert NANO.stage(bundle, first)["prepared"]["built"]
    shutil.copytree(first / "engines", second / "engines")
    assert not NANO.stage(bundle, second, env={"DOUBLE_BUILD": "fails"})["prepared"]["built"]


def test_any_change_builds_again(make, tmp_path):
    bundle = make(XAVIER).bundle
    runs = [
        XAVIER.stage(bundle, tmp_path),
        XAVIER._replace(tensorrt="8.5.3.1").stage(bundle, tmp_path),
        XAVIER._replace(gpu="Orin").stage(bundle, tmp_path),
        XAVIER.stage(make(XAVIER, options={"workspace_mb": 300}).bundle, tmp_path),
        XAVIER.stage(make(XAVIER, color_classifier(seed=1)).bundle, tmp_path),  # under the old name
    ]
    assert all(found["prepared"]["built"] for found in runs)
    plans = [told(tmp_path, found) for found in runs]
    assert plans[3]["workspace"] == 300 << 20
    assert [plan["earlier_builds"] for plan in plans] == [0, 0, 0, 1, 2]  # the timing cache


def test_a_damaged_or_foreign_file_is_replaced(make, tmp_path):
    bundle = make(NANO).bundle
    path = engine_file(tmp_path, NANO.stage(bundle, tmp_path))
    whole, plan = path.read_bytes(), read_stored(str(path)).payload
    for damaged in (b"", whole[:-9], whole[:-1] + b"?", b"\0" * len(whole), b"[]\n"):
        path.write_bytes(damaged)
        assert read_stored(str(path)) is None
    next((tmp_path / "timing").iterdir()).write_bytes(b"")
    assert NANO.stage(bundle, tmp_path)["prepared"]["built"]
    write_stored(str(path), Stored(plan.replace(b"8.2.1.9", b"8.0.1.6"), {}))
    again = NANO.stage(bundle, tmp_path)
    assert again["prepared"]["built"] and "not compatible" in again["log"]


def test_a_killed_build_leaves_nothing_in_the_way(make, tmp_path):
    bundle = make(NANO).bundle
    done = NANO.run(*ON_BOARD, bundle, tmp_path, env={"DOUBLE_BUILD": "dies"})
    assert done.returncode == -signal.SIGKILL
    path = engine_file(tmp_path, NANO.stage(bundle, tmp_path))
    path.rename(path.with_name(f".{path.name}.x1.partial"))  # as if killed while writing
    assert NANO.stage(bundle, tmp_path)["prepared"]["built"]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"DOUBLE_BUILD": "wrong"}, "gives wrong answers on tensorrt 8.2"),
        ({"DOUBLE_BUILD": "fails"}, "insufficient workspace). If memory ran out"),
        ({"DOUBLE_FULL": "1"}, "out of memory. Close other programs"),
        ({"DOUBLE_TENSORRT": "11.4.0"}, "would not give it its precision"),
    ],
)
def test_a_fault_on_the_board_is_named(make, tmp_path, env, words):
    assert words in NANO.refusal(make(NANO, None, "fp16").bundle, tmp_path, env=env)


def test_a_bundle_for_a_newer_board_says_so(make, tmp_path):
    assert "built for TensorRT 10.3.0" in NANO.refusal(make(ORIN).bundle, tmp_path)


def test_the_dla_reports_what_falls_back(make, tmp_path):
    found = XAVIER.stage(make(XAVIER, None, "fp16", {"dla_core": 1}).bundle, tmp_path)
    assert found["ran"]["device"] == "dla" and told(tmp_path, found)["dla_core"] == 1
    assert found["ran"]["dla"]["layers"] == 2
    assert {"pool", "fc"} <= set(found["ran"]["dla"]["gpu_layers"])
    assert "These run on the GPU: pool" in found["log"]


SIBLINGS = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
import tensorrt
from edgekit.runtime.backends.base import RunOptions
from edgekit.runtime.model import Model, open_model

bundle, cache, *pictures = sys.argv[1:]
first = open_model(bundle, RunOptions(cache=cache))
models = [Model(first.backend.sibling(), first.task, first.feed) for _ in pictures]
first.close()
def work(model, picture):
    with model:
        return sorted({int(model.answer(picture).argmax()) for _ in range(40)})
with ThreadPoolExecutor(3) as pool:
    answers = list(pool.map(work, models, pictures))
print(json.dumps([answers, tensorrt.run.cuda.doubleHeld()]))
"""


@pytest.mark.parametrize(("jetson", "buffers"), [(NANO, "pinned"), (ORIN, "mapped")])
def test_siblings_run_at_once_and_free_everything(make, colors, tmp_path, jetson, buffers):
    bundle = make(jetson, options={"buffers": buffers}).bundle
    pictures = [colors / name / "0.jpg" for name in ("red", "green", "blue")]
    done = jetson.run("-c", SIBLINGS, bundle, tmp_path, *pictures)
    assert done.returncode == 0, done.stderr
    answers, still_held = json.loads(done.stdout)
    np.testing.assert_array_equal(answers, [[0], [1], [2]])
    assert still_held == 0
