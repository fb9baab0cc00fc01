"""Real old interpreters, for the code that runs on boards."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgekit-tests"


def find_python(version):
    """The interpreter for a version such as "3.6". Its absence skips a test, or in CI fails it."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [
        *pyenv.glob(f"versions/{version}.*/bin/python3"),
        CACHE / f"python{version}" / "bin" / "python3",
        shutil.which(f"python{version}"),
    ]
    for candidate in filter(None, candidates):
        runs = Path(candidate).exists()
        if runs and subprocess.run([candidate, "-V"], capture_output=True).returncode == 0:
            return Path(candidate)
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs Python {version}")


def packages_for(version, *requirements):
    """A cached folder for PYTHONPATH that holds these packages for that Python."""
    python = find_python(version)
    folder = CACHE / "packages" / "_".join([version, *requirements])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            command = [sys.executable, "-m", "uv", "pip", "install", "-q", "--only-binary=:all:"]
            exact = subprocess.check_output([python, "-V"], text=True).split()[1]
            command += ["--python", sys.executable, "--python-version", exact]
            subprocess.run([*command, "--target", partial, *requirements], check=True)
            partial.rename(folder)
    return python, folder
