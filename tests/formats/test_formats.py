"""What a release stored opens in every later one. The files in each `vN` folder never change."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import edgekit
from edgekit.agent.releases.release import read_part
from edgekit.agent.releases.state import read_state
from edgekit.config.lock import model_mark, read_lock
from edgekit.config.recipe import read_recipe
from edgekit.report.results import load_results
from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.manifest import bundle_id
from edgekit.runtime.references import check_references
from edgekit.workflows.report import report
from tests.support.models import color_picture

V1 = Path(__file__).parent / "v1"


def test_a_bundle_still_answers():
    model = edgekit.load(V1 / "bundle")
    assert bundle_id(V1 / "bundle") == "56e043f5fae11239"
    assert check_references(V1 / "bundle", model)["worst_error"] < 0.02
    assert model(color_picture("green"))["classes"][0]["label"] == "green"


def test_a_board_still_knows_its_releases():
    home = str(V1 / "board")
    state = read_state(home)
    assert (state.good, state.previous, state.stopped) == ("e29b67669c7a", "9891d2ba3c1b", True)
    assert read_part(home, state.previous, "release")["about"]["precision"] == "fp32"
    assert list(read_part(home, state.good, "settings")["sources"]) == ["camera"]


def test_results_still_make_a_report(tmp_path):
    results = {result["kind"]: result for result in load_results([V1 / "results"])}
    assert set(results) == {"build", "deploy", "bench", "tune"}
    report([V1 / "results"], output=[tmp_path / "r.csv", tmp_path / "r.html"])
    rates = [row["fps"] for row in csv.DictReader((tmp_path / "r.csv").read_text().splitlines())]
    assert str(results["bench"]["boards"][0]["fps"]) in rates


def test_a_lock_file_still_fits_its_recipe():
    recipe = read_recipe(V1 / "recipe.yaml")
    tuned = read_lock(recipe).boards["generic-x86_64"]
    assert (tuned.model, tuned.precision, tuned.plan.workers) == (model_mark(recipe), "int8", 2)


@pytest.mark.parametrize(
    ("pattern", "read"),
    [
        ("bundle/manifest.json", lambda path: edgekit.load(path.parent)),
        ("board/state.json", lambda path: read_state(str(path.parent))),
        ("results/*bench*.json", lambda path: load_results([path])),
    ],
)
def test_a_newer_format_is_refused(tmp_path, pattern, read):
    (path,) = shutil.copytree(V1, tmp_path / "copy").glob(pattern)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(EdgekitError, match=r"format 99.*[Uu]pgrade"):
        read(path)
