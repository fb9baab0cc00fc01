"""An arm64 board with no network: a real kernel, aarch64 wheels, a V4L2 driver, a power cut.

The machine is emulated and slow, so the tests share it, and nothing here says anything of speed.
"""

import json
import subprocess
import sys

import pytest

from edgekit.workflows.deploy import deploy
from edgekit.workflows.provision import provision
from edgekit.workflows.status import status
from tests.boards.images import vm_root
from tests.boards.machines import Vm, booted, wait_until
from tests.boards.releases import HOME, next_result, recipe

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600)]

CAMERA = "/dev/video0#size=320x180,fps=5"
PATIENCE_S = 900
PATTERNS = {"red": 7, "green": 8, "blue": 9}  # in the menu of vivid's test pattern control


def show(vm, color):
    set_control = f"0xC008561C, struct.pack('Ii', 0xF0F000, {PATTERNS[color]})"  # VIDIOC_S_CTRL
    vm.sh(f'''python3 -c "import fcntl, struct; fcntl.ioctl(open('/dev/video0'), {set_control})"''')


def sees(vm, color):
    """The first result that names the colour which the camera now shows."""
    show(vm, color)

    def named():
        result = next_result(vm, PATIENCE_S)
        return result["classes"][0]["label"] == color and result

    return wait_until(named, f"a {color} frame", PATIENCE_S)


def state(vm):
    return json.loads(vm.sh(f"cat {HOME}/state.json"))


@pytest.fixture(scope="module")
def vm(tmp_path_factory):
    with booted(Vm(vm_root(), tmp_path_factory.mktemp("vm"))) as machine:
        yield machine


@pytest.fixture(scope="module")
def provisioned(vm):
    options = vm.options(edgekit_profile="rpi4", edgekit_swap_mb=64)
    return provision(**options, offline=True, become_password_file=vm.password_file)["boards"][0]


@pytest.fixture(scope="module")
def deployed(vm, provisioned):
    made = recipe(vm.folder, 0, CAMERA)
    (board,) = deploy(made, **vm.options(), timeout_s=PATIENCE_S)["boards"]
    assert board["status"] == "running", board
    return board["release"]


def test_what_needs_no_network_is_provisioned(vm, provisioned):
    assert provisioned["status"] == "changed", provisioned
    assert "python3-picamera2" in " ".join(provisioned["notes"])
    assert "/var/edgekit.swap" in vm.sh("cat /proc/swaps")


def test_aarch64_wheels_read_the_camera(vm, deployed):
    for color in PATTERNS:
        result = sees(vm, color)
        assert (result["release"], result["width"], result["height"]) == (deployed, 320, 180)
    (board,) = status(**vm.options())["boards"]
    mode = board["cameras"][0]["mode"]
    assert mode["asked"]["format"] == "MJPG" != mode["format"]  # vivid has no MJPG to grant
    assert "aarch64-linux-gnu.so" in vm.sh(f"grep onnxruntime /proc/{board['pid']}/maps")


def test_it_serves_again_after_a_power_cut_during_a_deploy(vm, deployed):
    second = recipe(vm.folder, 1, f"{CAMERA},format=YUYV")  # what most USB cameras give
    command = [sys.executable, "-m", "edgekit", "deploy", second, *vm.flags()]
    with subprocess.Popen([*command, "--trial-seconds=20", f"--timeout={PATIENCE_S}"]) as host:
        try:
            trial = wait_until(lambda: host.poll() or state(vm)["trial"], "a trial", PATIENCE_S)
            vm.cut_power()
        finally:
            host.kill()  # the board is on its own
    assert isinstance(trial, dict)
    vm.boot()
    settled = wait_until(lambda: not (now := state(vm))["trial"] and now, "a verdict", PATIENCE_S)
    # The trial has an attempt left, and what it needs was on the disk before it began.
    assert (settled["good"], settled["previous"]) == (trial["release"], deployed), settled
    assert sees(vm, "red")["release"] == trial["release"]
    (board,) = status(**vm.options())["boards"]
    assert (board["status"], board["cameras"][0]["mode"]["format"]) == ("running", "YUYV")
    assert "/var/edgekit.swap" in vm.sh("cat /proc/swaps")
