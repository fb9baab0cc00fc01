"""The product as a stranger installs it: outside the checkout, with an empty home folder."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT
from tests.support.models import write_color_pictures, write_recipe
from tests.support.pythons import find_python

UV = [sys.executable, "-m", "uv"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_carries_the_data_folders(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    shipped = ["py.typed", "device_profiles/xavier.yaml", "recipes/resnet18.yaml"]
    shipped += [str(path.relative_to(ROOT)) for path in ROOT.glob("ansible/**/*.yml")]
    assert {f"edgekit/{name}" for name in shipped} <= names
    assert not [name for name in names if name.startswith("tests") or "__pycache__" in name]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("version", "origin"), [("3.10", "wheel"), ("3.11", "git"), ("3.12", "wheel"), ("3.13", "git")]
)
def test_the_base_install_does_the_main_job(wheel, tmp_path, version, origin):
    venv = tmp_path / "venv"
    subprocess.run([*UV, "venv", "-q", "--python", find_python(version), venv], check=True)
    wanted = wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*UV, "pip", "install", "-q", "--python", venv, wanted], check=True)
    files = [
        path for path in venv.glob("[bl]i[nb]/**/*") if path.is_file() and not path.is_symlink()
    ]
    assert sum(path.stat().st_size for path in files) < 600e6

    def edgekit(*args, status=0):
        env = {"HOME": str(tmp_path / "home"), "PATH": os.defpath}
        command = [venv / "bin/edgekit", *args, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    write_color_pictures(tmp_path / "photos")
    write_recipe(tmp_path, calibration="photos", source="photos")
    built = edgekit("build", "recipe.yaml", "--profile", "rpi4")
    assert (built["target"], built["precision"]) == ("tflite", "int8")
    assert edgekit("predict", built["bundle"], "photos/blue/0.jpg")[0]["classes"][0]["id"] == 2
    try:
        assert edgekit("deploy", "recipe.yaml", "-d", "local")["boards"][0]["status"] == "running"
        assert edgekit("bench", "-d", "local", "--seconds", "1")["boards"][0]["frames"] > 0
    finally:
        edgekit("stop", "-d", "local")
    edgekit("report")
    assert "onnxruntime" in (tmp_path / "report.html").read_text()
    assert "[torch]" in edgekit("init", "timm:resnet18", "-o", "new.yaml", status=2)["error"]
