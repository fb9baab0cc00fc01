import json

import jsonschema
import pytest
import yaml

from edgekit.config.profile import match_profile, profile_names, read_profile
from edgekit.runtime.errors import InputError
from edgekit.runtime.targets import TARGETS
from edgekit.workflows.schema import schema
from tests.support import ROOT


@pytest.mark.parametrize("name", profile_names())
def test_a_shipped_profile_can_run_its_default(name):
    profile = read_profile(name)
    assert profile.name == name
    assert profile.default.target in profile.targets
    assert profile.default.precision in TARGETS[profile.default.target].precisions
    document = yaml.safe_load((ROOT / "device_profiles" / f"{name}.yaml").read_text())
    jsonschema.validate(document, schema("profile"))


def test_real_device_trees_find_their_profiles(shared):
    boards = json.loads((shared / "boards/device-tree.json").read_text())
    expected = "jetson-nano xavier xavier-nx orin orin-nano rpi3 rpi5 rk3399 rk3588"
    assert [match_profile(board["compatible"]).name for board in boards] == expected.split()


@pytest.mark.parametrize(
    ("compatible", "name"),
    [
        (["raspberrypi,model-zero-2-w", "brcm,bcm2837"], "rpi-zero2"),
        (["raspberrypi,4-compute-module", "brcm,bcm2711"], "rpi4"),
        (["nvidia,p3768-0000+p3767-0000", "nvidia,tegra234"], "orin"),
        (["acme,widget"], "generic"),
    ],
)
def test_the_board_counts_before_its_chip(compatible, name):
    assert match_profile(compatible).name == name


def test_a_users_profile_keeps_version_numbers_as_typed(tmp_path):
    text = "name: mine\npython: 3.10\ntargets: {ONNXRuntime: {version: 1.20}}"
    (tmp_path / "mine.yaml").write_text(text)
    profile = read_profile(tmp_path / "mine.yaml")
    assert (profile.python, profile.targets["onnxruntime"].release) == ("3.10", (1, 20))


def test_a_misspelt_profile_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean xavier"):
        read_profile("xavir")
